"""The `aie` dialect's own operations. `test_mlir_tools` runs the standard ones."""

import re

import numpy as np
import pytest

import tileviz as tv
from tests.emit import designs
from tileviz.kernels.kernel import External, Kernel
from tileviz.layout import ArrayType
from tileviz.targets.npu.export import mlir


def lines_of(design):
    return [line.strip() for line in tv.emit(design, "mlir").splitlines()]


def test_the_join_is_spelled_as_the_reference_has_it(shared):
    notes = (shared / "reference" / "iron-api.md").read_text(encoding="utf-8")
    (spelled,) = re.findall(r"```mlir\n(.*?)```", notes, re.S)
    # Each comment there stands for lines that are left out.
    pattern = r"(?:.*\n)+".join(map(re.escape, re.split(r" *//.*\n", spelled)))

    assert re.fullmatch(pattern, tv.emit(designs.empty_join(), "mlir", pin=False))


@pytest.mark.parametrize("make", [*designs.EXAMPLES, *designs.FEATURES])
def test_every_name_is_defined_once_before_it_is_used(make):
    scopes, symbols = [set()], set()
    for line in lines_of(make()):
        if line.startswith("}"):
            scopes.pop()
        results = re.findall(r"^(%[\w-]+) = ", line)
        arguments = re.findall(r"scf.for (%\w+)", line) + re.findall(r"(%\w+): ", line)
        symbols.update(re.findall(r"(?:aie.objectfifo|private) (@\w+)", line))
        symbols.update(f"@{name}" for name in re.findall(r'sym_name = "(\w+)"', line))
        known = set().union(*scopes)

        assert known.isdisjoint(results + arguments), line
        assert set(re.findall(r"%[\w-]+", line)) <= known.union(results, arguments), line
        assert set(re.findall(r"@\w+", line)) <= symbols, line
        scopes[-1].update(results)
        if line.endswith("{"):
            scopes.append(set(arguments))


def test_an_external_kernel_is_declared_as_its_author_did():
    parameters = (ArrayType((32,), "uint8"), ArrayType((), "int16"))
    blur = Kernel("blur", external=External("blur<3>", 'my "k".o', parameters=parameters))

    def body(x, out):
        for i in tv.range(2):
            blur(x, i)

    lines = lines_of(designs.mapped(body, "uint8", (4, 8)))

    assert (
        'func.func private @"blur<3>"(memref<32xui8>, i16) '
        'attributes {link_with = "my \\22k\\22.o"}'
    ) in lines
    assert (
        "%collapse_shape = memref.collapse_shape %2 [[0, 1]] : memref<4x8xui8> into memref<32xui8>"
    ) in lines
    assert 'func.call @"blur<3>"(%collapse_shape, %5) : (memref<32xui8>, i16) -> ()' in lines


def test_a_kernel_that_has_only_a_model_is_left_to_the_linker():
    @tv.model(cycles=10)
    def sort(x, out):
        out[:] = np.sort(x)

    assert (
        'func.func private @sort(memref<8xi32>, memref<8xi32>) attributes {link_with = "sort.o"}'
    ) in lines_of(designs.mapped(sort))


def test_a_design_that_does_not_fit_still_prints():
    design = designs.mapped(designs.double, size=100_000)

    assert "memory" in [finding.code for finding in tv.check(design)]
    assert "memref<100000xi32>" in tv.emit(design, "mlir")


def test_a_name_cannot_become_code():
    def plain(design):
        return re.sub(r'[@%"][\w-]+"?', "name", tv.emit(design, "mlir"))

    design = designs.parameters()

    assert plain(designs.renamed(design, designs.HOSTILE)) == plain(design)


def test_tiles_are_those_of_the_simulation_unless_they_are_left_to_amd():
    design = tv.examples.split_join()
    placement = tv.simulate(design, data=False).machine.placement

    def cores(**options):
        return re.findall(r"<CoreTile>(\(.*\))", tv.emit(design, "mlir", **options))

    assert cores() == [str(placement[worker.name]) for worker in design.workers]
    assert cores(pin=False) == ["(?, ?)"] * 3


def test_scratch_buffers_that_do_not_fit_are_refused():
    def reverse(x, out):
        out[:] = x
        out[:] = out[::-1]

    design = designs.mapped(reverse, size=4000)

    assert tv.simulate(design, data=False).ok
    with pytest.raises(tv.DesignError, match="intermediate arrays") as refusal:
        tv.emit(design, "mlir")
    assert [finding.code for finding in refusal.value.findings] == ["unsupported", "memory"]


@pytest.mark.parametrize(
    ("name", "readers"),
    [("x_cons", 1), ("x_1_cons", 2), ("x_1", 2), ("x_buff_0", 1), ("x_shim_alloc", 1), ("main", 1)],
)
def test_no_symbol_meets_one_that_the_compiler_makes(name, readers):
    g = tv.Builder()
    x, other = g.fifo(8, name="x"), g.fifo(8, name=name)
    g.input("a", 8, into=x)
    for at, into in enumerate([other, None][:readers]):
        g.output(f"c{at}", g.map(designs.double, x, into=into))

    symbols = re.findall(r"aie.objectfifo @(\w+)", tv.emit(g.build(), "mlir"))

    assert "x" in symbols
    assert name not in symbols


def test_a_program_prints_as_written_where_its_export_is_refused():
    g = tv.Builder()
    g.output("c", g.forward(g.forward(g.input("a", 16, chunk=8))))

    assert mlir.as_written(g.build(), "main").count("aie.objectfifo.link") == 2
    with pytest.raises(tv.DesignError, match="only one link"):
        tv.emit(g.build(), "mlir")
