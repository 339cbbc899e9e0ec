"""Finding the source and the flags of a prebuilt kernel."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tileviz as tv
from tests.iron.designs import array, call, one_worker
from tileviz.cli import main
from tileviz.iron import native
from tileviz.iron.sources import project

pytestmark = pytest.mark.skipif(not native.compiler(), reason="there is no C++ compiler")

DESIGN = """
import argparse
import numpy as np
import aie.iron as iron
from tests.iron.designs import array, call, one_worker

parser = argparse.ArgumentParser()
parser.add_argument("-n", dest="size", type=int, default=8)
parser.add_argument("--negate", action="store_true")
parser.add_argument("--symbol", default="f")
parser.add_argument("--object", default="f.o")
args = parser.parse_args()
line = array(args.size)
kernel = iron.Kernel(args.symbol, args.object, [line, line])
print(call(iron, one_worker(iron, kernel, line), np.arange(args.size, dtype=np.int32)).tolist())
"""
SOURCE = """#ifndef N
#define N 8
#endif
extern "C" void f(int *x, int *out) { for (int i = 0; i < N; i++) out[i] = x[i] + N; }
"""
MAKEFILE = """
srcdir := $(shell dirname $(realpath $(firstword $(MAKEFILE_LIST))))
include ${srcdir}/../../makefile-common
VPATH = ../kernels
length ?= 16
other ?= 16
ifeq ($(sign),minus)
FLAGS += -DNEGATE
ARGS += --negate
endif
all: build/f.o
\tpython3 design.py -n $(length) $(ARGS) > aie.mlir
build/%.o: %.cc
\tcd $(@D) && clang++ -O2 -DN=$(length) -DOTHER=$(other) $(FLAGS) -c ../$< -o $(@F)
"""


@pytest.fixture
def tree(tmp_path):
    """Write a repository whose script is app/design.py, and return the script."""

    def write(files):
        for name, text in {".git/HEAD": "", "app/design.py": DESIGN, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / "app/design.py"

    return write


def found(script, *args):
    """Return a script's kernel, and what is said about it."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        design = tv.iron.load(script, *args)
    sources = tv.simulate(design, data=False).sources
    return design.kernels[0], " ".join([*sources, *(str(warning.message) for warning in said)])


def run(script, *args):
    result = CliRunner().invoke(main, ["run", str(script), "--", *args])
    return " ".join(result.output.split())


def test_the_command_line_runs_the_source_and_names_it(tree):
    output = run(tree({"app/Makefile": MAKEFILE, "kernels/f.cc": SOURCE}), "-n", "4")
    assert "../kernels/f.cc with -DN=4 -DOTHER=16 (by Makefile and length=4)" in output
    assert "[4, 5, 6, 7]" in output


@pytest.mark.parametrize(
    ("args", "flags"),
    [
        (["-n", 16], "-DN=16 -DOTHER=16 (by Makefile)"),
        ([], "-DN=8 -DOTHER=16 ("),
        (["--negate", "-n32"], "-DN=32 -DOTHER=16 -DNEGATE ("),
    ],
    ids=["the Makefile's", "the script's default", "a switch"],
)
def test_the_flags_follow_the_scripts_arguments(tree, args, flags):
    assert flags in found(tree({"app/Makefile": MAKEFILE, "kernels/f.cc": SOURCE}), *args)[1]


def test_the_flags_follow_the_name_of_the_object(tree):
    makefile = "m = 4\nn = 4\nf_$(m)x$(n).o: f.cc\n\tcc -DM=$m -DN=$n -c $< -o $@"
    script = tree({"app/Makefile": makefile, "app/f.cc": SOURCE})
    assert "-DM=4 -DN=8 " in found(script, "--object", "f_4x8.o")[1]


def test_a_size_that_cannot_be_followed_is_pointed_out(tree):
    script = tree({"app/Makefile": MAKEFILE.replace("$(length)", "4"), "kernels/f.cc": SOURCE})
    assert "That is for size = 4, and this run has 8" in found(script)[1]


def rule(flags, script="design.py"):
    return f"all: f.o\n\tpython3 {script}\nf.o: f.cc\n\tcc {flags} -c $<"


def test_of_several_makefiles_the_one_that_runs_the_script_counts(tree):
    files = {"app/Makefile": rule("-DN=1", "other.py"), "app/Makefile.mine": rule("-DN=2")}
    assert "-DN=2 (by Makefile.mine)" in found(tree({**files, "app/f.cc": SOURCE}))[1]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"one/a.cc": SOURCE, "two/b.cc": f"{SOURCE};"}, "../one/a.cc with no flags or from"),
        ({"app/Makefile": rule("-DN=1"), "app/Makefile.b": rule("-DN=2")}, "-DN=2"),
        ({"app/Makefile": rule("-DN=$(shell ./size)")}, "-DN for f.cc depends on a command"),
        ({"app/Makefile": "a = $(a)\nf.o: $(a)"}, "Makefile cannot be read"),
        ({"a.cc": "void f(int *, int *); // void f() {}"}, "No source under"),
    ],
    ids=["sources", "flags", "shell", "unreadable", "none"],
)
def test_a_doubt_stops_only_the_values_and_can_be_settled(tree, tmp_path, files, words):
    script = tree(files | ({"app/f.cc": SOURCE} if "app/Makefile" in files else {}))
    design = tv.iron.load(script)
    assert tv.simulate(design, data=False).ok
    assert "error[unmodelled]" in (output := run(script))
    assert words in output
    (tmp_path / "mine.txt").write_text(SOURCE)
    tv.iron.model("f", source=tmp_path / "mine.txt", flags=["-D", "N=2"])
    assert "-DN=2" in found(script)[0].model.function.flags


def test_a_stated_source_keeps_its_makefiles_flags_and_the_reverse(tree, tmp_path):
    script = tree({"app/Makefile": rule("-DN=3"), "app/f.cc": SOURCE, "new/f.cc": SOURCE})
    tv.iron.model("f", source=tmp_path / "new/f.cc")
    assert "../new/f.cc with -DN=3" in found(script)[1]
    tv.iron.model("f", flags="-DN=5")
    assert "from f.cc with -DN=5" in found(script)[1]


def test_without_a_makefile_the_nearest_definition_counts(tree):
    _, said = found(tree({"app/cpp/a.cc": SOURCE, "far/b.cc": f"{SOURCE};"}))
    assert "a.cc with no flags. No Makefile builds it, so check that its defaults fit: N=8" in said


def test_a_makefile_beside_the_source_counts_and_an_unrelated_one_does_not(tree):
    makefile = "all: f.o\nf.o: f.cc ; cc -DN=3 -c $<"
    script = tree({"cpp/f.cc": SOURCE, "cpp/Makefile": makefile, "Makefile": "ifdef docs"})
    assert "-DN=3 (by ../cpp/Makefile)" in found(script)[1]


def test_a_kernel_built_for_other_sizes_is_not_silently_wrong(tree):
    small = run(tree({"app/Makefile": rule("-DN=4"), "app/f.cc": SOURCE}))
    assert "[undefined]" in small
    assert "error[bounds]" in run(tree({"app/Makefile": rule("-DN=16")}))


def test_a_shell_script_gives_flags_too(tree):
    build = 'cd "$(dirname "$0")"\nN=${SIZE:-8}\n"$PEANO/clang++" -DN=$N -c f.cc -o out/f.o'
    assert "-DN=8 (by build.sh)" in found(tree({"app/build.sh": build, "app/f.cc": SOURCE}))[1]


def test_the_search_stays_in_the_project_and_is_bounded(tree, tmp_path, monkeypatch):
    script = tree({"app/.git": "", "f.cc": SOURCE, "app/a/b/c/d/e.txt": ""})
    (tmp_path / "app/link").symlink_to(tmp_path)
    assert found(script)[0].model.function is None
    monkeypatch.setattr(project, "_MOST_ENTRIES", 5)
    assert project.Project(script.parent).files == [script.parent / ".git", script]


ARCHIVE = """
k.a: one.o two.o three.o helper.o
\tar rvs $@ $^
one.o: f.cc ; cc -DN=1 -Df=f_one -c $< -o $@
two.o: f.cc ; cc -DN=2 -c $< -o $@ && llvm-objcopy --redefine-sym f=f_two $@
"""


def test_a_member_of_an_archive_is_told_by_its_symbol(tree):
    three = 'int helper(int);\nextern "C" void g(int *x, int *y) { *y = helper(4); y[1] = x[1]; }'
    helper = "int helper(int x) { return x * x; }"
    files = {"Makefile": ARCHIVE, "f.cc": SOURCE, "three.cc": three, "helper.cc": helper}
    script = tree({f"app/{name}": text for name, text in files.items()})
    assert "-DN=1" in found(script, "--object=k.a", "--symbol=f_one")[1]
    assert "[2, 3]" in run(script, "-n2", "--object=k.a", "--symbol=f_two")
    assert "[16, 1]" in run(script, "-n2", "--object=k.a", "--symbol=g")


PRODUCT = """
m ?= 64
kernels = mm_$(m)
KERNEL_DEFINES = -DDIM_M=$m -DDIM_K=$m -DDIM_N=$m -DB_COL_MAJ
include ../makefile-common
build/mm_$(m).o: $(kernels_dir)/mm.cc
\t$(KERNEL_CC) $(KERNEL_DEFINES) -c $< -o $@
"""


def test_a_prebuilt_product_of_the_library_gets_its_layout(tree):
    design = DESIGN.replace("array(args.size)", "array(256, np.int16)").partition("print")[0]
    design = design.replace("[line, line]", "[line] * 3")
    design += "one_worker(iron, lambda a, c: kernel(a, a, c), line).as_mlir()"
    script = tree({"app/Makefile": PRODUCT, "app/design.py": design})
    kernel, _ = found(script, "--symbol=matmul_i16_i16", "--object=mm_16.o")
    options = dict(kernel.options)
    assert (kernel.stock, options["r"], options["b_col_major"]) == ("matmul", 4, True)


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Make an mlir-aie that the environment names, and return its folder of kernels."""
    folder = tmp_path / "mlir-aie/aie_kernels/aie2"
    folder.mkdir(parents=True)
    (tmp_path / "mlir-aie/aie_runtime_lib").mkdir()
    monkeypatch.setenv("MLIR_AIE_DIR", str(tmp_path / "mlir-aie"))
    return folder


def test_a_library_kernel_runs_the_source_at_hand_at_its_measured_cost(iron, request):
    def passing():
        kernel = iron.kernels.passthrough(8)
        return one_worker(iron, lambda x, out: kernel(x, out, 8))

    def cycles():
        return tv.simulate(tv.iron.load(passing()), data=False).cycles

    assert call(iron, passing(), range(8))[1] == 1
    measured = cycles()
    edited = SOURCE.replace("f(int *x, int *out", "passThroughLine(int *x, int *out, int")
    (request.getfixturevalue("library") / "passThrough.cc").write_text(edited)
    assert (call(iron, passing(), range(8))[1], cycles()) == (9, measured)


def test_a_script_reads_and_adds_to_a_copy_of_the_library(iron, tmp_path, library):
    from aie.iron.kernels import _default_source_path

    (library / "theirs.cc").write_text(SOURCE)
    mine = Path(shutil.copy(_default_source_path("theirs.cc"), _default_source_path("mine.cc")))
    assert mine.read_text() == SOURCE
    assert not mine.is_relative_to(tmp_path)
    assert not mine.is_relative_to(Path(tv.__file__).parent)


def test_two_functions_may_not_share_a_symbol(iron):
    small, large = (iron.kernels.mm(m, 16, 16).zero for m in (16, 32))
    spare = iron.Buffer(array(512, np.int16))

    def body(x, out, spare):
        small(out)
        large(spare)

    with pytest.raises(tv.DesignError, match="declared only once"):
        tv.iron.load(one_worker(iron, body, array(256, np.int16), None, spare))
