"""What the exports of a compiled kernel share: its launches, and Python for their terms."""

import base64
import itertools
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tileviz.compiler import Grid, LoopSchedule, Options, TracedKernel
from tileviz.compiler.graph.blocking import Blocking, Split
from tileviz.compiler.graph.loop_tree import operands_of
from tileviz.compiler.graph.model import Gather, TensorOp
from tileviz.compiler.indexing import scattered_across_steps
from tileviz.compiler.partition import partition
from tileviz.compiler.raise_to_tensors import raise_to_tensors
from tileviz.design import Design
from tileviz.findings import unsupported
from tileviz.ir.affine import UNBOUNDED
from tileviz.ir.printer import Text
from tileviz.ir.python_source import INDENT, Names
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term
from tileviz.layout import DTYPES, ArrayType
from tileviz.targets import target_named
from tileviz.targets.scheduler import Scheduler, blocking_of

_LONGEST_OPERAND = 48  # characters that stay in line
_SWEPT = '''\
def swept(indices, *sizes):
    """Gives the subscript that a function of some axes sweeps."""
    return indices(*np.indices(sizes, sparse=True))
'''


def require_target(design: Design, language: str, target: str) -> None:
    if design.target != target:
        raise unsupported(
            f"{language} is written from a function or a @tv.kernel that is compiled with "
            f"target='{target}', and this design is for {design.target}."
        )


def is_graph(design: Design) -> bool:
    """Return whether a design was compiled as a graph of operations, and not as one loop nest."""
    return bool(design.origin and design.origin.schedule is not None)


def schedule_for(design: Design, language: str) -> LoopSchedule:
    """Return the schedule of a design that was compiled as one loop nest."""
    schedule = LoopSchedule.of(design)
    grid = schedule.tiling.grid
    scattered = scattered_across_steps(grid)
    if store := next((a for a in grid.accesses if a.writes and a.tensor in scattered), None):
        name = grid.name(store.tensor)
        message = (
            f"This scatters to '{name}', and tileviz does not write indexed copies in {language}. "
            "Write the rows in order, and scatter them on the host."
        )
        raise unsupported(message, name, store.statement.source)
    return schedule


def launches_of(design: Design, language: str) -> list[Blocking]:
    """Return a compiled design's launches in order, with operations that `storing` made."""
    if not (design.origin and is_graph(design)):
        return [_nest_blocking(schedule_for(design, language))]
    parts, schedule = partition(TracedKernel.of(design)), design.origin.schedule
    assert schedule is not None
    for part in (each for each in parts if not each.graph):
        raise unsupported(
            f"This loop cannot be written as operations on whole blocks, which {language} needs "
            "of a kernel with several grids. Compile and export each grid as a kernel of its own.",
            at=part.kernel.program.body[0].source,
        )
    scheduler = Scheduler(target_named(design.target), parts, Options().following(schedule))
    found = {part: list[Blocking]() for part in parts}
    for group, record in zip(scheduler.groups, schedule.groups, strict=True):
        op = (blocking := blocking_of(group, record)).op
        found[group.part].append(replace(blocking, op=storing(op, {op.target: op.value})))
    return [blocking for part in parts for blocking in found[part]]


def storing(op: TensorOp, results: Mapping[TensorSlice, Term]) -> TensorOp:
    """Return an operation whose value has a `store` term for each slice, as a loop nest needs."""

    def term(name: str, args: Sequence[Term], part: TensorSlice) -> Term:
        fields = part, frozenset(part.axes), UNBOUNDED, args[0].depth, op.source
        return Term(name, tuple(args), args[0].dtype, *fields)

    stores = [term("store", [value], part) for part, value in results.items()]
    return replace(op, value=term("results", stores, op.target))


def results_of(op: TensorOp) -> dict[TensorSlice, Term]:
    """Return the value of each slice that an operation stores."""
    return {store.detail: store.args[0] for store in op.value.args}


def tensors_of(blocking: Blocking) -> tuple[Iterable[str], Iterable[str]]:
    """Return the tensors that a launch reads, and those that it writes."""
    return blocking.op.inputs, [part.tensor for part in results_of(blocking.op)]


def block_terms(op: TensorOp) -> set[Term]:
    """Return the terms that have blocks. The multiplication inside a matrix product has none."""
    found, pending = set[Term](), list(op.value.args)
    while pending:
        if (term := pending.pop()) not in found:
            found.add(term)
            pending += operands_of(op, term)
    return found


def _nest_blocking(schedule: LoopSchedule) -> Blocking:
    """Return a loop nest as one operation, with its cores shared among the grid's axes."""
    tiling, kernel = schedule.tiling, schedule.kernel
    blocks = raise_to_tensors(tiling.grid)
    written = (axis for part in blocks.results for axis in part.axes)
    axes = tuple(dict.fromkeys((*blocks.axes.values(), *written)))
    shape, ranges = tuple(axis.size for axis in axes), tuple(map(AffineIndex.along, axes))
    whole = TensorSlice(kernel.program.name, shape, ranges)
    op = storing(TensorOp(whole, blocks.terms.const(0, "int"), (), kernel.source), blocks.results)
    outer = [Split(axis, tiling.sides[var]) for var, axis in blocks.axes.items()]
    inner = [Split(axis, tiling.trips or axis.size) for axis in op.all_axes if axis.is_inner]
    return Blocking(
        op, (*with_cores(outer, schedule.cores), *inner), schedule.depth, schedule.depth
    )


def with_cores(splits: list[Split], cores: int) -> list[Split]:
    """Return some splits with up to `cores` in all, so dealt that each takes the fewest trips."""
    ways = sorted(_shared(splits, cores), key=lambda way: -math.prod(s.cores for s in way))
    return min(ways, key=lambda way: math.prod(split.trips for split in way))


def _shared(splits: list[Split], cores: int) -> Iterator[list[Split]]:
    """Yield each way to give up to some cores to the axes of some splits."""
    if not splits:
        yield []
        return
    for count in range(min(cores, splits[0].trips), 0, -1):
        for rest in _shared(splits[1:], cores // count):
            yield [splits[0]._replace(cores=count), *rest]


def launch_names(design: Design, launches: Sequence[Blocking], names: Names) -> dict[Blocking, str]:
    """Return the name of a function for each launch. One that is repeated has one name."""
    distinct = dict.fromkeys(launches)
    return {
        each: names(f"{design.name}_{each.op.name}" if len(distinct) > 1 else design.name)
        for each in distinct
    }


class HostTensors(NamedTuple):
    """The tensors of an export's function `run`."""

    types: dict[str, ArrayType]
    arrays: dict[str, str]  # the identifier of each
    read: list[str]  # those that it takes
    written: list[str]  # those that it returns
    constants: dict[str, str]  # the code of each one's values

    @classmethod
    def of(cls, design: Design, names: Names) -> "HostTensors":
        """Return a design's tensors, of which none is read or written yet."""
        types = {tensor.name: tensor.type for tensor in design.tensors}
        constants = {t.name: _constant(t.initial, t.type) for t in design.tensors if t.initial}
        return cls(types, {name: names(name) for name in types}, [], [], constants)

    def used_by(
        self, design: Design, launches: Iterable[tuple[Iterable[str], Iterable[str]]]
    ) -> "HostTensors":
        """Return them as they are used by launches that each read some, and write some."""
        read, written = set[str](), set[str]()
        for inputs, outputs in launches:
            read |= {*inputs} - written
            written |= {*outputs}
        if design.origin and design.origin.is_function:  # `run` takes just what the function does
            read |= {tensor.name for tensor in design.tensors if tensor.role == "input"}
        own = [tensor.name for tensor in design.tensors if tensor.role != "scratch"]
        return self._replace(
            read=[name for name in own if name in read],
            written=[name for name in own if name in written],
        )

    def constant(self, name: str) -> str:
        """Return Python for the values of a constant tensor."""
        return f'CONSTANTS["{self.arrays[name]}"]'

    def definitions(self, run: str) -> list[str]:
        """Return the helper and the constants that the text of `run` needs."""
        found = [_SWEPT] if "swept(" in run else []
        if items := [f'"{self.arrays[name]}": {code},\n' for name, code in self.constants.items()]:
            found.append(f"CONSTANTS = {{\n{textwrap.indent(''.join(items), INDENT)}}}\n")
        return found


def _constant(data: bytes, type: ArrayType) -> str:
    """Return Python for a constant tensor. NumPy has no bfloat16, so that is widened."""
    values = np.frombuffer(data, DTYPES[type.dtype])
    values = values.astype(np.float32) if type.dtype == "bfloat16" else values
    text = base64.b64encode(values.tobytes()).decode()
    lines = "".join(f'{INDENT}"{text[at : at + 88]}"\n' for at in range(0, len(text), 88))
    return f'np.frombuffer(base64.b64decode(\n{lines}), "{values.dtype}").reshape({type.shape})'


def require_types(grid: Grid, dtypes: Sequence[str], reason: str) -> None:
    for access in grid.accesses:
        name = grid.name(access.tensor)
        if (dtype := grid.kernel.tensors[name].dtype) not in dtypes:
            message = f"'{name}' holds {dtype}, and {reason} {' or '.join(dtypes)}."
            raise unsupported(message, name, access.statement.source)


def called(function: str, *args: object) -> Text:
    return Text(f"{function}({', '.join(map(str, args))})")


def named_if_needed(text: Text, lines: list[Any], names: Names, *, is_shared: bool) -> Text:
    """Return `text`, or a name that a new line gives it if it is used twice or is long."""
    if text.code.isidentifier() or not (is_shared or len(text.code) > _LONGEST_OPERAND):
        return text
    lines.append(f"{(name := names('value'))} = {text}")
    return Text(name)


def gathered(gather: Gather, arrays: Mapping[str, str], numpy: str) -> str:
    """Return Python for the rows that a gather copies."""
    indices = sliced(arrays[gather.indices.tensor], numpy, gather.indices)
    return (
        f"{arrays[gather.table.tensor]}[{':, ' * gather.dimension}{indices}.astype({numpy}.int32)]"
    )


def axes_of(part: TensorSlice) -> tuple[Axis, ...]:
    """Return the axes of the array that `sliced` gives."""
    return tuple(dict.fromkeys(part.axes))


def sliced(array: str, numpy: str, part: TensorSlice) -> str:
    """Return Python for a slice of `array`, which is first padded if the slice overhangs it."""
    if any(map(any, part.overhangs)):
        array = f"{numpy}.pad({array}, {part.overhangs})"
    axes = axes_of(part)
    sizes = tuple(axis.size for axis in axes)
    if axes == part.axes and (flat := flattened(part)):
        return array + subscript(flat) + ("" if flat == part else f".reshape({sizes})")
    names = dict(zip(axes, map(Names(()), (axis.name for axis in axes)), strict=True))
    indices = (
        sum_of({names[axis]: step for axis, step in index.steps}, index.start + before)
        for index, (before, _) in zip(part.ranges, part.overhangs, strict=True)
    )
    function = f"lambda {', '.join(names.values())}: ({', '.join(indices)})"
    return f"{array}[{called('swept', function, *sizes)}]"


def flattened(part: TensorSlice) -> TensorSlice | None:
    """Return a slice with one axis for each dimension's digits, or None if they are not digits."""
    ranges = []
    for index in part.ranges:
        pairs = itertools.pairwise(index.steps)
        if any(outer != axis.size * step for (_, outer), (axis, step) in pairs):
            return None
        whole = Axis(False, "", math.prod(axis.size for axis, _ in index.steps))
        ranges.append(index._replace(steps=((whole, index.step),)) if index.steps[1:] else index)
    return part._replace(ranges=tuple(ranges))


def sum_of(multiples: Mapping[str, int], start: int = 0) -> str:
    """Return Python for a number plus multiples of some variables."""
    parts = [name if times == 1 else f"{times} * {name}" for name, times in multiples.items()]
    return " + ".join([*parts, *([str(start)] if start or not parts else [])])


def subscript(part: TensorSlice) -> str:
    """Return the subscript of a slice in its padded tensor, or nothing for the whole tensor."""
    items = list(map(_item, part.ranges, part.shape))
    if not part.axes:
        items.append("...")
    return "" if set(items) == {":"} else f"[{', '.join(items)}]"


def _item(indices: AffineIndex, size: int) -> str:
    before, after = indices.overhang(size)
    start, step, padded = indices.start + before, indices.step, before + size + after
    if not indices.axis:
        return str(start)
    stop = indices.elements[-1] + before + (1 if step > 0 else -1)
    first, last = (0, padded) if step > 0 else (padded - 1, -1)
    ends = f"{start if start != first else ''}:{stop if stop != last else ''}"
    return ends if step == 1 else f"{ends}:{step}"
