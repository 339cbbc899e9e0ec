"""What can be checked of the block languages with no outside judge.

To accept a change in a golden text, delete its file and run this twice.
"""

import ast
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import tileviz as tv
from tests.targets.judging.cases import TILED, WINDOWED, Case, emitted, random_cases, refusal_of
from tileviz.examples import kernels
from tileviz.findings import Source
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice
from tileviz.targets.kernel_export import sliced

FOLDER = Path(__file__).parent / "golden_kernels"
TARGETS = {"ttlang": "wormhole", "pallas": "sparsecore", "mosaic": "sparsecore"}
CASES = TILED | WINDOWED


def text_of(name, format, **options):
    return tv.emit(CASES[name].compiled(TARGETS[format], **options)[0], format)


@pytest.mark.parametrize(
    ("name", "format"),
    [
        *[(name, "ttlang") for name in ("matmul", "softmax")],
        *[(name, "pallas") for name in ("matmul", "offsets", "ordered")],
        *[(name, "mosaic") for name in ("add", "offsets")],
    ],
)
def test_the_text_is_unchanged(name, format):
    text, file = text_of(name, format), FOLDER / f"{name}.{format}.txt"
    if not file.exists():
        file.write_text(text, encoding="utf-8")
        pytest.fail(f"Wrote {file.name}. Read it, and run this again.")

    assert text == file.read_text(encoding="utf-8")


def test_tt_lang_has_the_designs_cores_depth_and_tile():
    text = text_of("add", "ttlang", cores=3, depth=4, tile=(32, 64))

    assert "@ttl.operation(grid=(3, 1))" in text
    assert text.count("shape=(1, 2), block_count=4") == 3


def test_pallas_has_the_designs_subcores():
    assert "num_cores=4,\n    num_subcores=16" in text_of("offsets", "pallas")


def test_pallas_says_why_it_has_no_sparsecore_form():
    text = text_of("matmul", "pallas")

    assert "def sparsecore" not in text
    assert "JAX cannot lower a matrix product" in text


@pytest.mark.parametrize("format", TARGETS)
def test_a_saved_design_gives_the_same_text(format, tmp_path):
    design, _ = TILED["two outputs"].compiled(TARGETS[format])
    tv.save(design, tmp_path / "kernel.tileviz.json")

    assert tv.emit(tv.load(tmp_path / "kernel.tileviz.json"), format) == tv.emit(design, format)


@pytest.mark.parametrize("format", ["ttlang", "pallas"])
def test_a_function_keeps_its_launches_and_names_through_a_file(format, tmp_path):
    name = '"""; import evil  # {0} \\'

    def function(x):
        return {name: np.exp(x) * np.cos(np.arange(8, dtype="float32"))}

    design = tv.compile(function, np.ones((4, 8), "float32"), target=TARGETS[format], fuse=False)
    tv.save(design, tmp_path / "function.tileviz.json")
    text = tv.emit(tv.load(tmp_path / "function.tileviz.json"), format)

    assert text == tv.emit(design, format)
    assert text.count("@ttl.operation" if format == "ttlang" else "= Call(") == 2
    assert ast.parse(text).body[-1].body[-1].value.keys[0].value == name


def test_mosaic_refuses_a_function_and_names_pallas():
    design = tv.compile(lambda x: x + 1, np.ones(8, "float32"), target="sparsecore")

    assert "'pallas'" in refusal_of(design, "mosaic").message


@pytest.mark.parametrize("format", TARGETS)
def test_a_design_for_another_target_is_refused(format):
    assert f"target='{TARGETS[format]}'" in refusal_of(tv.examples.split_join(), format).message


@pytest.mark.filterwarnings("ignore:The Mosaic follows")
@pytest.mark.parametrize("format", TARGETS)
def test_random_kernels_are_written_or_refused_with_a_line(format):
    designs = (
        tv.compile(c.kernel, *c.arrays.values(), target=TARGETS[format]) for c in random_cases(40)
    )
    texts = [emitted(design, format) for design in designs]

    assert None in texts
    assert any(texts)
    for text in filter(None, texts if format != "mosaic" else []):
        compile(text, "emitted", "exec")


@pytest.mark.parametrize("format", TARGETS)
@pytest.mark.parametrize("name", ['"""\nimport evil  # {0} \\', "ttl", "jnp", "run", "for", "9"])
def test_names_stay_names(format, name):
    design, _ = TILED["add"].compiled(TARGETS[format])
    tensors = (*design.tensors[:2], replace(design.tensors[2], name=name))
    text = tv.emit(replace(design, name=name, tensors=tensors), format)

    if format == "mosaic":
        assert len(text.splitlines()) == len(tv.emit(design, format).splitlines())
        return
    tree, plain = ast.parse(text), ast.parse(tv.emit(design, format))
    assert [type(node) for node in ast.walk(tree)] == [type(node) for node in ast.walk(plain)]
    assert tree.body[-1].body[-1].value.keys[0].value == name
    bound = [
        node.id
        for node in ast.walk(tree)
        if isinstance(getattr(node, "ctx", 0), ast.Store) and isinstance(node, ast.Name)
    ]
    assert not {"ttl" if format == "ttlang" else "jnp", "run"} & set(bound)


@tv.kernel
def gather(a, out):
    for i in tv.grid(40):
        out[i] = a[np.clip(a[i].astype("int32"), 0, 39)]


@tv.kernel
def horner(a, out):
    for i in tv.grid(40):
        for k in tv.range(40):
            out[i] = out[i] * 2 + a[k]


@tv.kernel
def precise(a, out):
    for i in tv.grid(40):
        out[i] = a[i].astype("float64") / 3


@tv.kernel
def wide_mean(a, out):
    for i in tv.grid(40):
        out[i] = a[:].sum() // 40


@tv.kernel
def modulo(a, out):
    for i in tv.grid(40):
        out[i] = a[i] % a[39 - i]


@tv.kernel
def backwards(a, out):
    for t in tv.grid(5):
        out.window(8, t)[:] = a.window(8, t)[::-1]


@tv.kernel
def squared_window(a, out):
    for t in tv.grid(3):
        out.window(8, t)[:] = a.window(8, t * t)


@tv.kernel
def some_windows(a, out):
    for t in tv.grid(2):
        out.window(8, t)[:] += a.window(8, t)


@pytest.mark.parametrize(
    ("format", "kernel", "dtype", "reason", "line"),
    [
        ("ttlang", gather, "float32", "index on axis 0 of 'a'", "np.clip"),
        ("ttlang", horner, "float32", "needs the last one's 'out'", "* 2"),
        ("ttlang", modulo, "float32", "no np.remainder", "%"),
        ("ttlang", modulo, "int32", "'a' holds int32", "%"),
        ("ttlang", precise, "float32", "float64", "/ 3"),
        ("pallas", gather, "float32", "index on axis 0 of 'a'", "np.clip"),
        ("pallas", wide_mean, "int32", "64 bits", "// 40"),
        ("pallas", backwards, "int32", "cannot run backwards", "::-1"),
        ("pallas", some_windows, "int32", "only in some windows", "+="),
        ("mosaic", modulo, "int32", "needs a constant", "%"),
        ("mosaic", precise, "float32", "float64", "/ 3"),
        ("mosaic", precise, "int16", "'a' holds int16", "/ 3"),
        ("mosaic", wide_mean, "float32", "reduces across lanes", "sum()"),
        ("mosaic", squared_window, "int32", "affine map", "t * t"),
    ],
)
def test_a_refusal_names_the_construct_and_the_line(format, kernel, dtype, reason, line):
    finding = refusal_of(Case(kernel, [(40,)] * 2, dtype).compiled(TARGETS[format])[0], format)

    assert reason in finding.message
    assert line in Source(finding.file, finding.line).text


def test_mosaic_windows_must_fit_in_a_subcore():
    design, _ = Case(kernels.matmul, [(8, 1024), (1024, 128), (8, 128)]).compiled("sparsecore")

    assert "a subcore has 524,288" in refusal_of(design, "mosaic").message


def test_pallas_has_no_sparsecore_form_for_blocks_that_overfill_a_subcore():
    design, _ = TILED["stencil"]._replace(shapes=[(256, 256)] * 2).compiled("sparsecore", tile=128)

    assert "no SparseCore form: JAX cannot lower blocks of" in tv.emit(design, "pallas")


@given(st.integers(-4, 12), st.integers(-3, 3), st.integers(1, 6), st.integers(1, 9))
def test_a_view_is_the_elements_that_its_index_sweeps(start, step, count, size):
    run = AffineIndex(start, ((Axis(False, "i", count), step),) if step else ())
    array = np.arange(1, size + 1)
    swept = eval(sliced("a", "np", TensorSlice("a", (size,), (run,))), {"np": np, "a": array})

    assert np.ravel(swept).tolist() == [array[at] if 0 <= at < size else 0 for at in run.elements]
