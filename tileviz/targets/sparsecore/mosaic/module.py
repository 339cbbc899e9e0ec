"""The function of a Mosaic kernel: one step, with the grid and the windows as its attributes."""

import dataclasses
import warnings
from contextlib import suppress

from msgspec.structs import replace

from tileviz.compiler import Grid, Options, Tiling, TracedKernel, tilings
from tileviz.compiler.nests import all_of, apply, counting, extent, peel, substituted, wrap
from tileviz.design import Design
from tileviz.findings import DesignError, unsupported
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.mlir import MlirRegion, element_type, string
from tileviz.ir.ops import OPS
from tileviz.ir.scalar import scalar_form
from tileviz.ir.walk import variables
from tileviz.layout import ArrayType
from tileviz.targets.kernel_export import is_graph, require_target, require_types, schedule_for
from tileviz.targets.sparsecore import SPARSECORE
from tileviz.targets.sparsecore.chip import LANES
from tileviz.targets.sparsecore.mosaic.lanes import VectorWriter
from tileviz.targets.sparsecore.windows import (
    BlockSpec,
    WindowedKernel,
    cut_into_windows,
    require_subcore_room,
)

_DIVISIONS = {"floor_divide": "floordiv", "remainder": "mod"}


def write(design: Design) -> str:
    tiling = _tiling(design)
    grid, rule = tiling.grid, SPARSECORE.rule
    if tiling.indexed and 2 * dataclasses.replace(tiling, indexed=()).local_bytes > rule.memory:
        tiling = next(tilings(grid, rule, None, 2))  # here a gathered axis is held whole
    require_types(grid, ("int32", "float32"), f"a vector of {LANES} lanes holds")
    has_slices = any(grid.typed.facts.type_of(access.ref).shape for access in grid.accesses)
    cut = cut_into_windows(grid if grid.kernel.windows or has_slices else _by_tiles(tiling))
    program, scratch = scalar_form(cut.typed.program, cut.typed.types)
    require_subcore_room(grid, cut.typed.types, sum(type.nbytes for type in scratch.values()))
    facts = facts_of(program, (*cut.typed.types, *scratch.values()))
    loops, step = peel(program.body, cut.rank)
    body, lanes = MlirRegion(), VectorWriter(facts)
    ids = [body.value("i32", loop.label.name) for loop in cut.loops]
    for name, window in cut.windows.items():
        lanes.values[name] = body.value(_memref(window.type), f"{name}_ref")
    for name, type in scratch.items():
        memref = _memref(type)
        lanes.values[name] = body.define(f"memref.alloca() : {memref}", memref, "scratch")
    for loop, id in zip(loops, ids, strict=True):
        lanes.values[loop.var] = body.define(f"arith.index_cast {id} : i32 to index")
    lanes.write(step, body)
    body.line("func.return")
    arguments = [*ids, *(lanes.values[name] for name in cut.windows)]
    module = MlirRegion(body)
    for window in cut.windows.values():
        module.line(f"// {'output' if window.is_output else 'input'} {string(window.tensor)}")
    module.line("func.func @main(")
    for at, argument in enumerate(arguments, 1):
        module.line(f"    {argument}: {argument.type}{',' if at < len(arguments) else ''}")
    module.line(") attributes {")
    for line in _attributes(cut, grid):
        module.line(f"    {line}")
    module.enclose("}", body)
    return module.text()


def _tiling(design: Design) -> Tiling:
    """Return a kernel's tiles. One that was compiled as a graph is tiled anew, as a loop nest."""
    require_target(design, "Mosaic", "sparsecore")
    if not is_graph(design):
        return schedule_for(design, "Mosaic").tiling
    kernel = TracedKernel.of(design)
    if not (kernel.is_function or kernel.scratch):
        with suppress(DesignError):
            tiled = SPARSECORE.compile(kernel, Options())
            warnings.warn(
                "The Mosaic follows the kernel's own loops, so its time is that of the design that "
                "vectorize=False gives, and not of this one.",
                stacklevel=2,
            )
            return schedule_for(tiled, "Mosaic").tiling
    raise unsupported(
        "Mosaic is written only from a @tv.kernel that is one tv.grid. Export this as 'pallas', "
        "which JAX lowers to Mosaic.",
        at=kernel.program.body[0].source,
    )


def _by_tiles(tiling: Tiling) -> Grid:
    """Return a grid with a step for each tile, whose rows are whole vectors."""
    grid = tiling.grid
    loops, step = peel(grid.typed.body)
    fresh, outer, inner = grid.typed.fresh_variables(), [], []
    values: dict[int, n.Expr] = {}
    guards: list[n.Expr] = []
    for loop in loops:
        size, side, local = extent(loop), tiling.sides[loop.var], next(fresh)
        side = min(side, size)
        side += -side % LANES if loop is loops[-1] else 0
        outer.append(replace(loop, stop=n.Const(-(-size // side))))
        if side > 1:
            inner.append(counting(local, side, loop.source))
            values[loop.var] = apply("add", apply("multiply", n.Var(loop.var), side), n.Var(local))
            if size % side:
                guards.append(apply("less", values[loop.var], size))
    step = substituted(step, values)
    step = (n.If(all_of(guards), step, source=loops[0].source),) if guards else step
    return Grid(grid.kernel, grid.typed.with_body(wrap([*outer, *inner], step)))


def _memref(type: ArrayType) -> str:
    sides = "".join(f"{side}x" for side in type.shape)
    return f"memref<{sides}{element_type(type.dtype)}, #tpu.memory_space<vmem>>"


def _attributes(cut: WindowedKernel, grid: Grid) -> list[str]:
    names = {loop.var: loop.label.name for loop in cut.loops}

    def affine(expr: n.Expr, window: BlockSpec) -> str:
        match expr:
            case n.Const():
                return str(expr.number)
            case n.Var():
                return names[expr.id]
            case n.Apply("negative", (value,)):
                return f"(-{affine(value, window)})"
            case n.Apply(op, (left, right)) if (
                op in ("add", "subtract")
                or (op == "multiply" and not (variables(left) and variables(right)))
                or (op in _DIVISIONS and isinstance(right, n.Const) and right.number > 0)
            ):
                word = _DIVISIONS.get(op, OPS[op].symbol)
                return f"({affine(left, window)} {word} {affine(right, window)})"
        first = next(a for a in grid.accesses if grid.name(a.tensor) == window.tensor)
        message = (
            f"The window of '{window.tensor}' is chosen by more than +, -, and *, // or % by a "
            "constant, which is all that an affine map has."
        )
        raise unsupported(message, window.tensor, first.statement.source)

    kinds = ("parallel" if loop.parallel else "arbitrary" for loop in cut.loops)
    blocks = (
        ", ".join(affine(b, window) for b in window.position) for window in cut.windows.values()
    )
    maps = [f"affine_map<({', '.join(names.values())}) -> ({block})>" for block in blocks]
    return [
        "tpu.core_type = #tpu.core_type<sc_vector_subcore>,",
        f"iteration_bounds = array<i64: {', '.join(str(extent(loop)) for loop in cut.loops)}>,",
        f"dimension_semantics = [{', '.join(f'#tpu.dimension_semantics<{k}>' for k in kinds)}],",
        "window_params = [",
        *",\n".join(f"  {{transform_indices = {each}}}" for each in maps).splitlines(),
        "]",
    ]
