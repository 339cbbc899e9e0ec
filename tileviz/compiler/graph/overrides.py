"""Turns the options that a user gave into constraints on each operation, or refuses them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.search import Constraints
from tileviz.compiler.schedule import Options
from tileviz.findings import DesignError, listed, plural, refusal
from tileviz.ir.tensor import Axis
from tileviz.layout import as_shape


def fusion_wishes(graph: KernelGraph, options: Options) -> dict[str, bool]:
    """Return whether to fuse each operation that the user named, by the name of its tensor."""
    inner = [op for op in graph.ops if op.name not in graph.outputs]
    # An operation that ends in a reshape goes by the name of the one before that too.
    names = {part: op.name for op in inner for part in op.parts[-1:]}
    names |= {op.name: op.name for op in inner}
    wishes = options.named.get("fuse", {})
    if unknown := [name for name in wishes if name not in names]:
        known = f"Name one of {_all(names)}." if names else "It has none, so leave fuse= out."
        raise refusal(
            f"fuse= names {unknown[0]!r}, which is no intermediate tensor of {graph.name}. {known}"
        )
    return {names[name]: wish for name, wish in wishes.items()}


def general_constraints(op: TensorOp, options: Options) -> tuple[Constraints, list[str]]:
    """Return what the options for the whole program ask of an operation, and what it cannot do."""
    tiles, unkept = _tiles(op, options.tile)
    shares, unshared = _shares(op, options.grid)
    stationary = options.stationary if options.stationary in (op.name, *op.inputs) else None
    choices = options.cores, options.depth, stationary, options.multicast
    fixed = Constraints(tiles, *choices, options.vectorize is not False, shares)
    return fixed, unkept + unshared


def constraints(
    op: TensorOp, graph: KernelGraph, unfused: KernelGraph, options: Options
) -> tuple[Constraints, list[str]]:
    """Return all that the options ask of one of a fused graph's operations, and what it cannot do.

    What is asked by name is never among the second, but is refused.
    """
    fixed, warnings = general_constraints(op, options)
    for option, values in options.named.items():
        if option == "fuse":
            continue
        by_axis = {
            key: value for key, value in values.items() if _is_axis(graph, option, key, value)
        }
        own = {
            key: value
            for key, value in values.items()
            if key not in by_axis and op in _groups_of(graph, key)
        }
        if any(value != next(iter(own.values())) for value in own.values()):
            raise _fused_away(f"{option}= differs for {listed(own)}", op, own)
        names = {axis.name for axis in op.all_axes}
        fixed = _with(fixed, op, option, {key: v for key, v in by_axis.items() if key in names})
        for name, value in own.items():
            is_by_place = isinstance(value, tuple) or (option == "tile" and isinstance(value, int))
            if (
                is_by_place
                and name in unfused.types
                and unfused.types[name].shape != op.target.shape
            ):
                raise _fused_away(f"{option}= gives the sides of '{name}'", op, [name])
            fixed = _with(fixed, op, option, value)
    return fixed, warnings


def require_known_names(graph: KernelGraph, options: Options) -> None:
    """Refuse options that name what a fused graph lacks."""
    if options.stationary is not None:
        _require_moved(options.stationary, graph.name, graph.types)
    rank = max(len(op.target.shape) for op in graph.ops) if graph.ops else 0
    if rank and options.tile is not None and len(sides := as_shape(options.tile)) > rank:
        raise refusal(
            f"tile has {len(sides)} sides, and the results have {plural(rank, 'dimension')} at "
            f"most. To cut a reduction too, name the axes, as in {_example(graph.ops[-1], 'tile')}."
        )
    for option, values in options.named.items():
        for key, value in values.items() if option != "fuse" else ():
            if not (_is_axis(graph, option, key, value) or _groups_of(graph, key)):
                axes = sorted({axis.name for op in graph.ops for axis in op.all_axes})
                also = f", or one of the axes {_all(axes)}" if option in ("tile", "cores") else ""
                raise refusal(
                    f"{option}= names {key!r}, which {graph.name} does not compute. Name one of "
                    f"the groups {_all(op.name for op in graph.ops)} or an operation in it{also}. "
                    "design.schedule shows them."
                )


def _all(names: Any) -> str:
    return ", ".join(map(repr, names))


def _groups_of(graph: KernelGraph, name: str) -> list[TensorOp]:
    named = [op for op in graph.ops if op.name == name]
    return named or [op for op in graph.ops if name in op.parts]


def _is_axis(graph: KernelGraph, option: str, key: str, value: Any) -> bool:
    axes = (axis.name for op in graph.ops for axis in op.all_axes)
    return option in ("tile", "cores") and isinstance(value, int) and key in axes


def _with(fixed: Constraints, op: TensorOp, option: str, value: Any) -> Constraints:
    """Return constraints with the value that an option has for this operation."""
    if isinstance(value, Mapping):
        if unknown := value.keys() - {axis.name for axis in op.all_axes}:
            axes = _all(axis.name for axis in op.all_axes)
            raise refusal(f"'{op.name}' has no axis {min(unknown)!r}. Its axes are {axes}.")
        if option == "tile":
            return fixed._replace(tiles={**fixed.tiles, **value})
        return fixed._replace(shares={**fixed.shares, **value}) if value else fixed
    if option == "tile" or isinstance(value, tuple):
        by_axis, unkept = (_tiles if option == "tile" else _shares)(op, value)
        if option == "tile" and len(as_shape(value)) > len(op.target.shape):
            unkept = [
                f"'{op.name}' has {plural(len(op.target.shape), 'dimension')}, not {len(value)}."
            ]
        if unkept:
            raise refusal(f"{unkept[0]} Name its axes instead, as in {_example(op, option)}.")
        fixed = fixed._replace(cores=math.prod(value)) if option == "cores" else fixed
        return _with(fixed, op, option, by_axis)
    if option == "stationary":
        _require_moved(value, op.name, (*op.inputs, op.name))
    return fixed._replace(**{option: value})


def _tiles(op: TensorOp, tile: Any) -> tuple[dict[str, int], list[str]]:
    """Return the tile of each axis, given sides for the result's last dimensions."""
    sides = () if tile is None else as_shape(tile)
    tiles, unkept = {}, []
    for axes, side in _last_dimensions(op, sides * 2 if len(sides) == 1 else sides):
        axis, cause = axes[-1], ""
        if axis in _scanned(op) and side < axis.size:
            cause = "a running sum needs all of it"
        elif len(axes) > 1 and axis.size % side:
            cause = f"its tiles must divide {axis.size:,}"
        if cause:
            unkept.append(f"tile= cannot cut axis {axis.name} of '{op.name}', because {cause}.")
        else:
            tiles[axis.name] = side
    return tiles, unkept


def _shares(op: TensorOp, grid: Any) -> tuple[dict[str, int], list[str]]:
    """Return the cores of each axis, given rows and columns for the result's last dimensions."""
    counts = (math.prod(grid),) if grid and len(op.target.shape) == 1 else grid or ()
    shares = {axes[0]: cores for axes, cores in _last_dimensions(op, counts)}
    bound = {term.bound_axis for term in op.reductions} | _scanned(op)
    if math.prod(shares.values()) == math.prod(grid or ()) and all(
        cores == 1 or (axis not in bound and cores <= axis.size) for axis, cores in shares.items()
    ):
        return {axis.name: cores for axis, cores in shares.items()}, []
    return {}, [
        f"cores= cannot deal '{op.name}' to {'×'.join(map(str, grid))} cores as rows and columns, "
        "because it has too few of those that can be computed apart."
    ]


def _last_dimensions(op: TensorOp, values: tuple[int, ...]) -> Iterator[tuple[list[Axis], int]]:
    """Yield the axes of each of a result's last dimensions, with the value that goes with it."""
    for index, value in zip(op.target.ranges[::-1], values[::-1], strict=False):
        if index.steps:
            yield [axis for axis, _ in index.steps], value


def _scanned(op: TensorOp) -> set[Axis]:
    return {term.detail for term in op.terms if term.op == "cumsum"}


def _require_moved(name: str, owner: str, tensors: Any) -> None:
    if name not in tensors:
        raise refusal(
            f"stationary= names {name!r}, which {owner} does not read or write. "
            f"Name one of {_all(tensors)}."
        )


def _example(op: TensorOp, option: str) -> str:
    axes = op.all_axes if option == "tile" else op.axes[:1]
    values = {axis.name: min(axis.size, 32 if option == "tile" else 4) for axis in axes}
    return f"{option}={ {op.name: values}!r}"


def _fused_away(problem: str, op: TensorOp, names: Any) -> DesignError:
    first = next(name for name in (*op.parts, op.name) if name in names)
    return refusal(
        f"{problem}, but '{first}' is fused into the group '{op.name}'. Name that group, or keep "
        f"the two apart with fuse={ {first: False}!r}."
    )
