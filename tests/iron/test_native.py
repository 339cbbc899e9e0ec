"""How a kernel's C++ is built, cached and called."""

import _thread
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tileviz as tv
from tileviz.iron import native
from tileviz.iron.native import compilers, diagnostics, runner, sections
from tileviz.layout import ArrayType

pytestmark = pytest.mark.skipif(not native.compiler(), reason="there is no C++ compiler")

SOURCE = r"""#include <stdio.h>
#include <stdlib.h>
static int table[4] = {10, 20, 30, 40}, *next = table;
inline int calls;
extern "C" {
void step(int *out) { out[0] = *next++; out[1] = ++calls; }
void peek(int *out) { out[0] = *next; out[1] = calls; }
void round_to(int *out, int mode) { out[0] = get_rnd(); set_rnd(mode); }
void address(int *x, int *out) { out[0] = (unsigned)x % 64; }
void smear(int *x, int *out, int n) { for (int i = 0; i < n; i++) out[i] = x[i]; }
void edge(volatile int *x, int *out, int used) { int v = x[-9] + x[70]; *out = used ? v : *x; }
void widths(long *x, long int *out, size_t n) {
  out[0] = sizeof(unsigned long) + sizeof(long long) + sizeof "long";
  out[1] = x[1] + n;
}
void halved(int *x, int bits) { *x = (*x + (1 << (bits - 1))) >> bits; }
void say(int *out, int n) { printf("n is %d", n); if (n < 0) abort(); }
void spin(volatile int *x) { while (!*x) {} }
void counted(int *out) { tileviz::count(tileviz::Kind::store, 512); *out = 1; }
void keep(int *x) { static int *first; first = first ? first : x; *x = *first + 1; }
int round(int x) { return 7; }
void rounded(int *out) { *out = round(*out); }
}
"""


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache with spaces")


@pytest.fixture(autouse=True)
def cache(shared_cache, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: shared_cache)


def ints(*values):
    return np.array(values, np.int32)


def kernel(symbol, *args, text=SOURCE, flags=(), **options):
    types = tuple(ArrayType(np.shape(arg), "int32") for arg in args)
    return native.Compiled(symbol, text, (*native.chip_flags("aie2"), *flags), types, **options)


def run(symbol, *args, core=None, **options):
    """Call a kernel, and return its last array."""
    kernel(symbol, *args, **options).on_core({} if core is None else core).call(*args)
    return [arg for arg in args if np.shape(arg)][-1].tolist()


def finding(symbol, *args, **options):
    with pytest.raises(tv.DesignError) as refused:
        run(symbol, *args, **options)
    return refused.value.findings[0]


def test_statics_are_per_core_and_outlive_a_crash(each_compiler):
    first, second = {}, {}
    assert [run("step", ints(0, 0), core=core) for core in (first, first, second)] == [
        [10, 1],
        [20, 2],
        [10, 1],
    ]
    assert 'crashed after it printed "n is -1"' in finding("say", ints(0), -1).message
    assert [run("peek", ints(0, 0), core=core) for core in (first, second)] == [[30, 2], [20, 1]]


def test_object_files_share_a_cores_modes_but_not_their_statics(each_compiler):
    core, other = {}, {"flags": ["-O1"], "object_file": "other.o"}
    assert run("round_to", ints(9), 12, core=core) == [0]
    assert run("round_to", ints(9), 12, core=core, **other) == [12]
    assert run("round_to", ints(9), 12, **other) == [0]
    assert run("step", ints(0, 0), core=core) == run("step", ints(0, 0), core=core, **other)


def test_long_has_32_bits_and_a_kernels_names_are_its_own(each_compiler):
    assert run("widths", ints(1, -2), ints(0, 0), 5) == [17, 3]
    assert run("rounded", ints(0)) == [7]
    assert "defines no" in finding("abs", ints(0)).message


def test_rounding_off_no_bits_changes_nothing():
    assert [run("halved", ints(7), bits) for bits in (0, 1, 2)] == [[7], [4], [2]]


def test_a_slice_keeps_its_alignment_and_its_overlap():
    whole = np.arange(32, dtype=np.int32)
    assert [run("address", whole[at:], ints(0)) for at in (0, 3, 16)] == [[0], [12], [0]]
    assert run("smear", whole[:4], whole[1:5], 4) == [0, 0, 0, 0]
    assert "writes outside its argument 2" in finding("smear", whole[8:], whole[:4], 5).message


def test_a_read_past_an_array_is_refused_only_if_it_changes_a_result():
    x = np.full(64, 5, np.int32)
    assert run("edge", x, ints(0), 0) == [5]
    assert "reads outside its argument 1" in finding("edge", x, ints(0), 1).message


def test_a_pointer_to_an_earlier_argument_never_reads_other_data():
    core = {}
    assert run("keep", ints(4), core=core) == [5]
    assert "between calls" in finding("keep", ints(7), core=core).message


def test_a_design_may_have_more_kinds_of_call_than_stay_ready(monkeypatch):
    monkeypatch.setattr(runner, "_MAX_FRAMES", 2)
    monkeypatch.setattr(runner, "_RUNNERS", {})
    for size in (1, 2, 3, 4) * 2:
        x = np.arange(size, dtype=np.int32) + size
        assert run("smear", x, np.zeros_like(x), size) == x.tolist()


def test_printf_reaches_the_user_once(capsys):
    run("say", ints(0), 3)
    assert capsys.readouterr().out == "n is 3"


def test_an_endless_loop_can_be_interrupted(request):
    # A job in the background starts with interrupts ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    assert run("spin", ints(1)) == [1]
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        run("spin", ints(0))
    assert run("spin", ints(1)) == [1]


def test_counts_are_those_of_one_call():
    out = ints(0)
    counts = [kernel("counted", out).counts(out) for _ in range(2)][1]
    assert (np.argwhere(counts).tolist(), counts.sum(), out[0]) == ([[1, 9]], 1, 0)


def test_several_sources_and_a_header_that_hides_another(tmp_path):
    near, far = tmp_path / "my kernels", tmp_path / "dépôt"
    near.mkdir()
    far.mkdir()
    (near / "table.c").write_text("#include <value.h>\nint value() { return VALUE; }")
    text = 'extern "C" { int value(); void f(int *out) { *out = value(); } }'
    options = {"text": text, "flags": [f"-I{near}", "-I", str(far)]}
    assert "does not link" in finding("f", ints(0), **options).message
    for value, folder in enumerate((far, near)):
        (folder / "value.h").write_text(f"#define VALUE {value}")
        assert run("f", ints(9), others=(near / "table.c",), **options) == [value]


def test_builds_at_the_same_time_do_not_disturb_each_other():
    text = 'extern "C" void f(int *out) { *out = 4; }'
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: run("f", ints(0), text=text), range(3))) == [[4]] * 3


@pytest.mark.skipif(sys.platform == "win32", reason="the broken compiler is a shell script")
def test_zig_takes_over_from_a_broken_compiler(tmp_path, monkeypatch):
    pytest.importorskip("ziglang")
    (tmp_path / "c++").write_text("#!/bin/sh\nexit 1")
    (tmp_path / "c++").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    assert run("f", ints(0), text='extern "C" void f(int *out) { *out = 5; }') == [5]
    monkeypatch.setenv("CXX", "c++")
    assert "pip install ziglang" in finding("f", ints(0), text="int f;").message


def test_a_command_on_windows_keeps_its_backslashes():
    command = r'"C:\Program Files\LLVM\clang++.exe" --sysroot=D:\mingw'
    assert compilers.split_command(command, "win32") == [
        r"C:\Program Files\LLVM\clang++.exe",
        r"--sysroot=D:\mingw",
    ]


def test_the_variables_of_a_library_for_macos_are_found(tmp_path, monkeypatch):
    zig = Path(pytest.importorskip("ziglang").__file__).with_name("zig")
    monkeypatch.setenv("CXX", f"'{zig}' c++ -target aarch64-macos")
    (tmp_path / "a.cc").write_text('char text[] = "a variable", zeros[50000];')
    [cross] = compilers.compilers("darwin")
    compilers.run(*cross.compile, "-c", tmp_path / "a.cc", "-o", tmp_path / "a.o")
    compilers.run(*cross.link, tmp_path / "a.o", "-o", tmp_path / "a.so")
    library = (tmp_path / "a.so").read_bytes()
    [(start, size)] = sections.variable_sections(library)
    assert b"a variable" in library[start : start + size] and size > 50000


STUB = "namespace aie { template <class T> struct vector {}; }\n"


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (STUB + "void f() { aie::quux(1); }", "unsupported", "uses aie::quux at k.cc:2"),
        (STUB + "void f(aie::vector<int> v) { v.quux(); }", "unsupported", "uses quux at k.cc:2"),
        ("void f() { mul_3x9_9x3(1); }", "unsupported", "uses mul_3x9_9x3 at k.cc:1"),
        ("#include <aie_api/quux.hpp>", "unsupported", "uses aie_api/quux.hpp at k.cc:1"),
        (STUB + "void f() { aie::broadcst(1); }", "unmodelled", "Did you mean broadcast?"),
        ("void f() { aie::add(1, 2); }", "unmodelled", "#include <aie_api/aie.hpp>"),
        ('\n#include "mine.h"', "unmodelled", "includes mine.h at k.cc:2"),
        ("\n\nint f() { return total; }", "unmodelled", "does not compile at k.cc:3"),
    ],
)
def test_a_missing_feature_is_told_from_a_mistake(each_compiler, tmp_path, text, code, words):
    found = finding("f", ints(0), text=text, file=tmp_path / "k.cc")
    assert (found.code, words in found.message) == (code, True), found.message


def test_an_error_on_windows_names_its_file():
    printed = r"C:\my work\k.cc:12:3: error: expected ';' after expression"
    assert "k.cc:12: expected ';'" in diagnostics.explained(printed)[1]
