"""Which of a kernel's source and its stock model runs, and what each may touch."""

import warnings

import numpy as np
import pytest
from click.testing import CliRunner
from ml_dtypes import bfloat16

import tileviz as tv
from tests.iron.designs import array, bound, call, one_worker, refusal
from tileviz.cli import main
from tileviz.iron import native

pytestmark = pytest.mark.skipif(not native.compiler(), reason="there is no C++ compiler")

LINE = array(16)
RAMP = np.arange(16, dtype=np.int32)
VECTOR_CODE = "void f() { aie::zeros<int, 8>(); }"
CAPPED = """extern "C" void passThroughLine(int *x, int *out, int n) {
  for (int i = 0; i < n; i++) out[i] = x[i] < 6 ? x[i] : 6;
}
"""


@pytest.fixture
def library(iron, tmp_path):
    """Declare a kernel whose source is in a folder with the name of the library's."""

    def declare(symbol, text, types, *flags, file="mine.cc"):
        path = tmp_path / "aie_kernels" / file
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return iron.ExternalFunction(symbol, None, path, None, types, None, flags)

    return declare


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*no compiler")
        yield


def copier(iron, library, text, *flags, line=LINE, count=16):
    kernel = library("passThroughLine", text, [line, line, np.int32], *flags)
    return one_worker(iron, lambda x, out: kernel(x, out, count), line)


def stand_ins(design):
    run = tv.simulate(tv.iron.load(design), data=False)
    return [item for item in run.unchecked if "stood in" in item]


@pytest.mark.parametrize(
    ("text", "flags"),
    [(CAPPED, []), (f"#ifdef SCALAR\n{CAPPED}#else\n{VECTOR_CODE}\n#endif\n", ["-DSCALAR"])],
    ids=["plain", "chosen by a flag"],
)
def test_a_scalar_source_wins_over_the_stock_model_and_keeps_a_cost(iron, library, text, flags):
    design = copier(iron, library, text, *flags)
    assert call(iron, design, RAMP).tolist() == np.minimum(RAMP, 6).tolist()
    assert stand_ins(design) == []
    assert tv.simulate(tv.iron.load(design), data=False).uncosted == []


def test_a_slip_in_a_scalar_source_is_not_hidden_by_the_stock_model(iron, library):
    finding = refusal(iron, copier(iron, library, CAPPED.replace("6;", "6")), RAMP)
    assert (finding.code, "does not compile" in finding.message) == ("unmodelled", True)


def test_a_stock_model_that_stands_in_for_lack_of_a_compiler_is_named(iron, library, no_compiler):
    design = copier(iron, library, VECTOR_CODE)
    assert call(iron, design, RAMP).tolist() == RAMP.tolist()
    assert stand_ins(design) == [
        "the code of passThroughLine (mine.cc), for which a stock model stood in"
    ]


def test_a_model_of_your_own_is_named_too(iron, library):
    tv.iron.model("passThroughLine", lambda x, out, n: np.copyto(out, x))
    assert stand_ins(copier(iron, library, CAPPED)) == [
        "the code of passThroughLine (mine.cc), for which your model stood in"
    ]


def test_the_command_line_names_a_stand_in(script):
    path = script("""
        import numpy as np
        import aie.iron as iron
        from tests.iron.designs import call, one_worker

        kernel = iron.kernels.passthrough(8)
        call(iron, one_worker(iron, lambda x, out: kernel(x, out, 8)), range(8))
    """)
    result = CliRunner().invoke(main, ["run", str(path)])
    assert result.exit_code == 0
    assert "passThroughLine (passThrough.cc), for which a stock" in " ".join(result.output.split())


BY_WIDTH = """#if BIT_WIDTH == 16
using word = short;
#else
using word = int;
#endif
extern "C" void passThroughLine(word *x, word *out, int n) { while (n--) out[n] = x[n]; }
"""


@pytest.mark.parametrize("kind", ["compiled", "stock"])
@pytest.mark.parametrize(
    ("flags", "count", "fits"),
    [
        ([], 32, False),
        (["-DBIT_WIDTH=16", "-UBIT_WIDTH"], 32, False),
        (["-DBIT_WIDTH=32"], 16, True),
        (["-D", "BIT_WIDTH=16"], 32, True),
    ],
)
def test_a_copy_counts_in_its_own_width(iron, library, request, kind, flags, count, fits):
    if kind == "stock":
        request.getfixturevalue("no_compiler")
    design = copier(iron, library, BY_WIDTH, *flags, line=array(32, bfloat16), count=count)
    values = np.arange(32).astype(bfloat16)
    if fits:
        assert call(iron, design, values).tolist() == values.tolist()
    else:
        assert refusal(iron, design, values).code == "bounds"


@pytest.mark.usefixtures("no_compiler")
def test_an_integer_kernel_sees_the_bits_of_floats(iron, library):
    line = array(16, np.float32)
    scale = library("vector_scalar_mul_vector", VECTOR_CODE, [line, line, array(1), np.int32])
    factor = iron.Buffer(initial_value=np.array([3], np.int32))
    design = one_worker(iron, lambda x, out, k: scale(x, out, k, 16), line, None, factor)
    values = RAMP.astype(np.float32)
    assert call(iron, design, values).tobytes() == (values.view(np.int32) * 3).tobytes()


TILE = array(1024, np.int16)
TILE_FLAGS = ["-DDIM_M=32", "-DDIM_K=32", "-DDIM_N=32"]


@pytest.mark.parametrize(
    ("symbol", "file", "types", "flags"),
    [
        ("matmul_i16_i16", "mm.cc", [TILE] * 3, TILE_FLAGS[:2]),
        ("zero_i16", "mm.cc", [TILE], []),
        (
            "matvec_vectorized_i16_i32",
            "mv.cc",
            [TILE, array(32, np.int16), array(32)],
            ["-DDIM_K=64"],
        ),
    ],
)
@pytest.mark.usefixtures("no_compiler")
def test_a_kernel_built_for_larger_tiles_goes_past_them(iron, library, symbol, file, types, flags):
    with pytest.raises(tv.DesignError) as refused:
        bound(iron, library(symbol, VECTOR_CODE, types, *flags, file=file))
    assert refused.value.findings[0].code == "bounds"
    assert bound(iron, library(symbol, VECTOR_CODE, types, *TILE_FLAGS, file=file)).stock


@pytest.mark.parametrize("flags", [["-DB_COL_MAJ=1"], ["-D", "B_COL_MAJ"]])
@pytest.mark.usefixtures("no_compiler")
def test_a_layout_flag_counts_however_it_is_spelled(iron, library, flags):
    kernel = library("matmul_i16_i16", VECTOR_CODE, [TILE] * 3, *TILE_FLAGS, *flags, file="mm.cc")
    assert dict(bound(iron, kernel).options)["b_col_major"]


@pytest.mark.usefixtures("no_compiler")
def test_a_product_that_the_library_cannot_compile_is_refused(iron):
    assert bound(iron, iron.kernels.mm(16, 8, 16, bfloat16, bfloat16)).stock
    with pytest.raises(tv.DesignError, match=r"multiples of \(16, 8, 16\)"):
        bound(iron, iron.kernels.mm(8, 8, 16, bfloat16, bfloat16))


CONVOLUTION = [*[array(256, np.int8)] * 3, array(576, np.int8), array(256, np.uint8)]


@pytest.mark.parametrize(
    ("symbol", "file", "types", "flags", "words"),
    [
        ("zero_i16", "mm.cc", [TILE], ["-DDIM_M=16", "-DDIM_N=16"], "arrays of 256 elements"),
        ("bf16_relu", "relu.cc", [array(1024, bfloat16)] * 2, ["-DCAP=6"], "with CAP"),
        (
            "matmul_i8_i16",
            "mm.cc",
            [array(4096, np.int8)] * 2 + [array(4096, np.int16)],
            ["-DC_COL_MAJ"],
            "ignores C_COL_MAJ",
        ),
        (
            "conv2dk3_i8",
            "conv2dk3.cc",
            CONVOLUTION + [np.int32] * 8,
            ["-DBORDER_REPLICATE"],
            "BORDER",
        ),
    ],
)
@pytest.mark.usefixtures("no_compiler")
def test_a_flag_that_the_model_lacks_leaves_none(iron, library, symbol, file, types, flags, words):
    kernel = library(symbol, f"{VECTOR_CODE} int cap = CAP;", types, *flags, file=file)
    with pytest.warns(UserWarning, match=words):
        assert bound(iron, kernel).stock is None


def test_a_stock_model_does_not_write_past_a_smaller_output():
    g = tv.Builder("npu1")
    g.output(
        "c", g.map(tv.kernels.aie.floats.relu, g.input("a", 64, "bfloat16", chunk=64), shape=32)
    )
    run = tv.simulate(g.build(), {"a": np.ones(64)})
    assert [finding.code for finding in run.findings] == ["bounds"]


def looping(iron, statement, *flags):
    text = (
        f'extern "C" void f(int *x, int *out, int n) {{ for (int i = 0; i < n; i++) {statement}; }}'
    )
    types = [LINE, LINE, np.int32]
    return iron.ExternalFunction("f", source_string=text, arg_types=types, compile_flags=flags)


@pytest.mark.parametrize(
    ("statement", "count", "words"),
    [
        ("out[i] = x[i]", 1000, "writes outside its argument 2"),
        ("out[i] = x[i]", 17, "writes outside its argument 2"),
        ("out[i - 1] = x[i]", 16, "writes outside its argument 2"),
        ("out[i] = x[i + 1]", 16, "reads outside its argument 1"),
        ("out[i] = x[i - 1]", 16, "reads outside its argument 1"),
        ("out[i] = x[i + 100000]", 16, "reads outside its argument 1"),
    ],
)
def test_compiled_code_may_not_go_outside_an_array(iron, statement, count, words):
    kernel = looping(iron, statement)
    finding = refusal(iron, one_worker(iron, lambda x, out: kernel(x, out, count), LINE), RAMP)
    assert (finding.code, words in finding.message) == ("bounds", True)


def test_a_flag_that_changes_the_language_reaches_the_compiler(iron):
    kernel = looping(iron, "out[i] = char(-x[i])", "-funsigned-char", "-O3")
    design = one_worker(iron, lambda x, out: kernel(x, out, 16), LINE)
    assert call(iron, design, RAMP).tolist() == (-RAMP % 256).tolist()


COUNTER = """int calls;
extern "C" void skip(int *x, int *out) { calls += 10; }
extern "C" void count(int *x, int *out) {
  calls++;
  for (int i = 0; i < 16; i++) out[i] = x[i] + calls;
}
"""


def test_each_core_of_each_fresh_chip_has_its_own_static_variables(iron):
    count = iron.ExternalFunction("count", "both.o", source_string=COUNTER, arg_types=[LINE] * 2)
    skip = iron.Kernel("skip", "both.o", [LINE] * 2)

    def body(source, result):
        x, out = source.acquire(1), result.acquire(1)
        count(x, out)
        skip(x, out)
        source.release(1)
        result.release(1)

    def host(a, c, feed, take):
        feed.fill(a)
        take.drain(c, wait=True)

    fifos = [iron.ObjectFifo(LINE, name=name) for name in "xyz"]
    workers = [iron.Worker(body, [fifos[at].cons(), fifos[at + 1].prod()]) for at in range(2)]
    runtime = iron.Runtime(host, [array(48), array(48), fifos[0].prod(), fifos[2].cons()])
    design = tv.iron.load(
        iron.Program(iron.get_current_device(), runtime, workers).resolve_program()
    )
    inputs, device = {"a": np.zeros(48, np.int32)}, tv.Device(design)
    runs = [device.run(inputs), device.run(inputs), tv.simulate(design, inputs)]
    assert [run["c"][::16].tolist() for run in runs] == [[2, 24, 46], [68, 90, 112], [2, 24, 46]]
    assert all(run.findings == () for run in runs)
