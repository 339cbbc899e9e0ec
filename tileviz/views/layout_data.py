"""What a layout view draws: when each element of a tensor is first visited, and how often."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tileviz.compiler import LoopSchedule, StagedBox
from tileviz.design import Design, End, Fifo, Tensor
from tileviz.design.sequence import host_sequence
from tileviz.drawing.canvas import Box
from tileviz.drawing.text import sides
from tileviz.explore.buffers import copied_boxes
from tileviz.findings import listed, plural, refusal
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.interpreter import value_of
from tileviz.ir.walk import statements
from tileviz.layout import Array, Pattern, Shape, ShapeLike, as_shape, clipped
from tileviz.layout.tiles import Tiles
from tileviz.machine import Machine, TileChannel
from tileviz.sim import Run
from tileviz.targets import placed

_MOST_STEPS = 2**17  # loop trips and branches of a host sequence that are followed
NEVER = np.iinfo(np.int32).max
LARGEST = 2**25  # elements, visits or boxes
Region = tuple[slice, slice]  # rows and columns
WHOLE: Region = (slice(None), slice(None))

_MOST_CELLS = (128, 192)
_FEWEST_CELLS = 8  # a thin tensor keeps this many across, though its cells are then not square
_LONGEST_ROW = 32  # of a vector that is not folded


class Accesses(NamedTuple):
    """All the patterns that walk one tensor or object, in order."""

    detail: str
    patterns: tuple[Pattern, ...]
    shape: Shape


def transferred(design: Design) -> set[tuple[str, bool]]:
    """Return each tensor that the host transfers, paired with whether it is drained or filled."""
    sequence = host_sequence(design)
    bound = design.bound(sequence)
    return {
        (tensor.name, step.direction == "drain")
        for step in statements(sequence.program.body)
        if isinstance(step, n.Transfer) and isinstance(tensor := bound[step.tensor], Tensor)
    }


def transfers_of(subject: Design | Run, tensor: Tensor, *, drains: bool) -> Accesses:
    """Return every drain into a tensor, or every fill from it, in the order of the sequence."""
    direction = "drain" if drains else "fill"
    patterns = tuple(
        pattern
        for name, step, pattern in _issued(subject)
        if name == tensor.name and step.direction == direction
    )
    detail = f"{tensor.type}, {'written' if drains else 'read'} by "
    return Accesses(detail + plural(len(patterns), direction), patterns, tensor.type.shape)


def layout_of(machine: Machine | None, fifo: Fifo, end: End) -> Accesses:
    """Return what the DMA at one end of a fifo does to an object, which is to walk each slice.

    With no machine, that is the layout as it was declared.
    """
    assert end.layout
    sends, type = end is fifo.producer, fifo.type_at(end)
    detail = f"as it {'leaves' if sends else 'enters'} {end.node}"
    for channel in machine.actors if machine else ():
        if not (machine and isinstance(channel, TileChannel) and channel.layout):
            continue
        carried = machine.streams[channel.stream].fifo
        if (carried, channel.node, channel.sends) != (fifo.name, end.node, sends):
            continue
        pools = dict.fromkeys(descriptor.pool for descriptor in channel.descriptors)
        lengths = (machine.pools[at].type.nbytes // type.itemsize for at in pools)
        *starts, total = itertools.accumulate(lengths, initial=0)
        layout = channel.layout
        patterns = tuple(Pattern(layout.sizes, layout.strides, layout.offset + at) for at in starts)
        if starts[1:]:
            detail += f", in {len(starts)} slices"
        # A link's buffer may hold several of the fifo's objects.
        rows, spare = divmod(total, math.prod(type.shape[1:]))
        return Accesses(detail, patterns, (total,) if spare else (rows, *type.shape[1:]))
    return Accesses(detail, (end.layout,), type.shape)


def _issued(subject: Design | Run) -> Iterator[tuple[str, n.Transfer, Pattern]]:
    """Yield the tensor, statement and pattern of each transfer in the whole host sequence."""
    design = subject.design if isinstance(subject, Run) else subject
    sequence = host_sequence(design)
    # A run that failed stopped early, so its trace has only some of the transfers.
    if isinstance(subject, Run) and subject.ok and subject.log:
        steps = list(statements(sequence.program.body))
        for transfer in subject.log.transfers:
            step = steps[transfer.statement]
            assert isinstance(step, n.Transfer)
            yield transfer.tensor, step, transfer.pattern
        return
    scope = facts_of(sequence.program, design.parameter_types(sequence)).scope
    bound, budget = design.bound(sequence), iter(range(_MOST_STEPS))
    variables: dict[int, Any] = {}

    def load(ref: n.Ref) -> None:
        raise refusal(
            "The host's transfers depend on values. Pass tv.views.layout a run that is ok.",
            "unsupported",
        )

    def value(expr: n.Expr) -> Any:
        return value_of(expr, scope, variables, load)

    def unrolled(block: n.Block) -> Iterator[n.Transfer]:
        if next(budget, None) is None:
            message = f"The host sequence takes over {_MOST_STEPS:,} steps. Draw a smaller case."
            raise refusal(message, "limit")
        for step in block:
            match step:
                case n.Transfer():
                    yield step
                case n.Let():
                    variables[step.var] = value(step.value)
                case n.If():
                    yield from unrolled(step.body if value(step.condition) else step.otherwise)
                case n.For():
                    for index in range(int(value(step.start)), int(value(step.stop)), step.step):
                        variables[step.var] = index
                        yield from unrolled(step.body)
                case n.Forever():
                    while True:
                        yield from unrolled(step.body)

    for step in unrolled(sequence.program.body):
        if tensor := bound[step.tensor]:
            yield tensor.name, step, Pattern(step.sizes, step.strides, int(value(step.offset)))


@dataclass(frozen=True, eq=False)
class Survey:
    """When each element is first visited, and how often. A step is one element, or one box."""

    title: str
    detail: str
    tiles: Tiles  # of the whole tensor, where it has none
    first: Array  # the step that first visits each element, or NEVER
    visits: Array
    steps: int
    is_stored_in_tiles: bool = False
    cores: Array | None = None  # for each step
    patterns: tuple[Pattern, ...] = ()  # one after another, where a step is an element
    warning: str = ""
    siblings: tuple[str, ...] = ()  # the names of the other layouts of the same tensor or fifo

    @property
    def pattern(self) -> Pattern | None:
        """The pattern, if there is only one."""
        return self.patterns[0] if len(self.patterns) == 1 else None


def survey(
    subject: Pattern | Design | Run | ShapeLike,
    of: ShapeLike | str | None = None,
    tile: ShapeLike | None = None,
    face: ShapeLike | None = None,
) -> Survey:
    if isinstance(subject, Design | Run):
        if tile is not None or face is not None or not isinstance(of, str | None):
            raise refusal("A design has its own tiles. Give just the name of a tensor or a fifo.")
        return _named(subject, of)
    if isinstance(subject, Pattern):
        if isinstance(of, str):
            raise refusal(f"A pattern needs the shape that it walks over, not {of!r}.")
        shape = as_shape(subject.last + 1 if of is None else of)
        return _of_patterns([subject], Tiles.of(shape, shape if tile is None else tile, face))
    if tile is None or of is not None:
        raise refusal(
            "A layout is of a pattern and a shape, of a shape and tile=, or of a design "
            "and the name of a tensor."
        )
    return _of_tiling(Tiles.of(subject, tile, face))


def layouts_in(subject: Design | Run) -> dict[str, Callable[[], Survey]]:
    """Return every layout of a design by name, each ready to be surveyed.

    A tensor's own name stands for its writes, or else its reads, and a fifo's for its first end
    that has a layout. Any others are named as in "c (read)" and "rows (into worker)".
    """
    design = subject.design if isinstance(subject, Run) else subject
    schedule = LoopSchedule.of(design) if design.origin and design.origin.tile else None
    if schedule:
        tiling = schedule.tiling
        used = {(tiling.grid.name(box.tensor), True) for box in tiling.boxes if box.is_written}
        used |= {(tiling.grid.name(box.tensor), False) for box in tiling.boxes if box.is_read}
    else:
        used = transferred(design)

    def of_tensor(tensor: Tensor, writes: bool) -> Survey:
        if schedule and tensor.name in map(schedule.tiling.grid.name, schedule.tiling.indexed):
            return _of_rows(subject, schedule, tensor, writes)
        if schedule:
            return _of_boxes(design, schedule, tensor, writes)
        return _of_accesses(transfers_of(subject, tensor, drains=writes))

    def of_end(fifo: Fifo, end: End) -> Survey:
        return _of_accesses(layout_of(placed(subject).machine, fifo, end))

    found: dict[str, Callable[[], Survey]] = {}

    def add(name: str, makers: dict[str, Callable[[], Survey]]) -> None:
        names = [f"{name} ({which})" if at else name for at, which in enumerate(makers)]
        for title, make in zip(names, makers.values(), strict=True):
            found[title] = partial(_titled, make, title, names)

    for tensor in design.tensors:
        ways = {"written": True, "read": False}.items()
        add(
            tensor.name,
            {way: partial(of_tensor, tensor, w) for way, w in ways if (tensor.name, w) in used},
        )
    for fifo in () if schedule else design.fifos:
        ends = (end for end in fifo.ends if end.layout and not design.is_host(end))
        add(fifo.name, {f"into {end.node}": partial(of_end, fifo, end) for end in ends})
    return found


def corners(schedule: LoopSchedule, box: StagedBox) -> Array:
    """Return where a box starts, with axes (group in the order of dealing, trip, tensor's axis)."""
    tiling = schedule.tiling
    axes = list(tiling.grid.axes)
    moving = [axes[axis] for axis in schedule.order]
    moving += [tiling.loop.var] if tiling.loop and tiling.is_streamed(box) else []
    counts = [tiling.groups[var] for var in moving]
    _require_small(math.prod(counts), "boxes")
    index = dict(zip(moving, np.indices(counts, sparse=True), strict=True))
    starts = [
        np.broadcast_to(reach.low + sum(k * index[var] for var, k in reach.factors.items()), counts)
        for reach in box.reach
    ]
    return np.stack(starts, axis=-1).reshape(tiling.group_count, -1, len(starts))


def _named(subject: Design | Run, name: str | None) -> Survey:
    """Survey a design's layout by its name, or with no name its last tensor's."""
    design = subject.design if isinstance(subject, Run) else subject
    layouts = layouts_in(subject)
    if not layouts:
        raise refusal(
            f"'{design.name}' was not cut into tiles, and has no transfers or layouts to draw. "
            "Compile a tv.grid kernel for a target that tiles it, or try tv.views.mapping.",
            "unsupported",
        )
    if name is None:
        name = [*layouts, *(t.name for t in design.tensors if t.name in layouts)][-1]
    if name not in layouts:
        raise refusal(f"The design has no layout named '{name}'. It has {listed(layouts)}.")
    return layouts[name]()


def _titled(make: Callable[[], Survey], title: str, names: Sequence[str]) -> Survey:
    return replace(make(), title=title, siblings=tuple(name for name in names if name != title))


def _require_small(count: int, noun: str, most: int = LARGEST) -> None:
    if count > most:
        message = f"This has {count:,} {noun}, and a layout view draws {most:,} at most."
        raise refusal(f"{message} Draw a smaller case.", "limit")


def _unvisited(shape: Shape) -> tuple[Array, Array]:
    _require_small(math.prod(shape), "elements")
    return np.full(shape, NEVER, np.int32), np.zeros(shape, np.int32)


def _of_accesses(accesses: Accesses) -> Survey:
    found = _of_patterns(accesses.patterns, Tiles.of(accesses.shape, accesses.shape))
    detail = f"{accesses.detail}: {found.pattern}" if found.pattern else accesses.detail
    return replace(found, detail=detail)


def _of_patterns(patterns: Sequence[Pattern], tiles: Tiles) -> Survey:
    """Survey patterns that are walked one after another."""
    *starts, steps = itertools.accumulate((pattern.length for pattern in patterns), initial=0)
    times = Counter(patterns)
    _require_small(steps, "visits", NEVER)
    _require_small(sum(math.prod(_moving_sizes(pattern)) for pattern in times), "distinct visits")
    _require_small(math.prod(tiles.padded), "elements")
    size = math.prod(tiles.shape)
    # One more element takes the visits that fall outside.
    first, visits = np.full(size + 1, NEVER, np.int32), np.zeros(size + 1, np.int32)
    # A repeat, of a whole pattern or by a stride of 0, only multiplies the counts.
    for pattern, start in dict(zip(patterns[::-1], starts[::-1], strict=True)).items():
        sizes = _moving_sizes(pattern)
        touched = np.minimum(Pattern(sizes, pattern.strides, pattern.offset).indices(), size)
        places = tuple(math.prod(pattern.sizes[at + 1 :]) for at in range(len(sizes)))
        np.minimum.at(first, touched, Pattern(sizes, places, start).indices().astype(np.int32))
        np.add.at(visits, touched, np.int32(times[pattern] * pattern.length // len(touched)))
    padding = [(0, more - real) for more, real in zip(tiles.padded, tiles.shape, strict=True)]
    last = max((pattern.last for pattern in times), default=0)
    outside = f"Out of bounds: {plural(int(visits[-1]), 'visit')}, up to element {last:,}."
    return Survey(
        f"{plural(steps, 'visit')} to {sides(tiles.shape)} elements",
        "".join(map(str, patterns[:1])),
        tiles,
        np.pad(first[:-1].reshape(tiles.shape), padding, constant_values=NEVER),
        np.pad(visits[:-1].reshape(tiles.shape), padding),
        steps,
        patterns=tuple(patterns),
        warning=outside if visits[-1] else "",
    )


def _moving_sizes(pattern: Pattern) -> Shape:
    return tuple(size if stride else 1 for size, stride in pattern.dimensions)


def _of_tiling(tiles: Tiles) -> Survey:
    size, real = math.prod(tiles.padded), math.prod(tiles.shape)
    _require_small(size, "elements")
    faces = f", each of {sides(tiles.face)} faces" if tiles.has_faces else ""
    padding = f"; padded to {sides(tiles.padded)}, with {plural(size - real, 'more element')}"
    return Survey(
        f"{sides(tiles.shape)} in tiles of {sides(tiles.tile)}",
        f"{sides(tiles.counts)} tiles{faces}{padding if size > real else ''}",
        tiles,
        tiles.address(np.indices(tiles.padded, np.int32, sparse=True)),
        np.broadcast_to(np.int32(1), tiles.padded),
        size,
        is_stored_in_tiles=True,
    )


def _of_boxes(design: Design, schedule: LoopSchedule, tensor: Tensor, writes: bool) -> Survey:
    tiling = schedule.tiling
    boxes = [box for box in tiling.boxes if tiling.grid.name(box.tensor) == tensor.name]
    boxes = [box for box in boxes if (box.is_written if writes else box.is_read)]
    pages = _pages(design, tensor)
    pitch = [
        max(map(abs, reach.factors.values()), default=0) or side
        for reach, side in zip(boxes[0].reach, boxes[0].type.shape, strict=True)
    ]
    tiles = pages or Tiles.of(tensor.type.shape, pitch)
    first, visits = _unvisited(tiles.padded)
    found = sorted((*each, at) for at, box in enumerate(boxes) for each in _places(schedule, box))
    for step, (_, _, corner, count, at) in reversed(list(enumerate(found))):
        there, _ = clipped(corner, boxes[at].type.shape, boxes[at].within)
        first[there] = step
        visits[there] += count
    window = tiling.grid.kernel.windows.get(boxes[0].tensor)
    shapes = ", ".join(dict.fromkeys(sides(box.type.shape) for box in boxes))
    shapes += f", within windows of {sides(window)}," if window else ""
    verb = "written" if writes else "read"
    return Survey(
        tensor.name,
        f"{tensor.type} on {design.target}, {verb} in boxes of {shapes} "
        f"by {plural(schedule.cores, 'core')}",
        tiles,
        first,
        visits,
        len(found),
        is_stored_in_tiles=bool(pages),
        cores=np.array([group % schedule.cores for group, *_ in found]),
    )


def _of_rows(subject: Design | Run, schedule: LoopSchedule, tensor: Tensor, writes: bool) -> Survey:
    """Survey a tensor that is gathered or scattered. Only a run knows which rows those are."""
    design = subject.design if isinstance(subject, Run) else subject
    is_known = isinstance(subject, Run) and subject.ok
    copies = copied_boxes(subject, tensor.name) if isinstance(subject, Run) and is_known else []
    copies = [each for each in copies if (each.copy.direction == "write") == writes]
    shape = tensor.type.shape[:1] if tensor.type.size > LARGEST else tensor.type.shape
    first, visits = _unvisited(shape)
    for step, each in reversed(list(enumerate(copies))):
        first[each.part[: len(shape)]] = step
        visits[each.part[: len(shape)]] += 1
    verb = "scattered" if writes else "gathered"
    detail = f"{tensor.type} on {design.target}, {verb} by {plural(schedule.cores, 'core')}"
    if not is_known:
        detail += ". Draw a run to see which rows"
    elif shape != tensor.type.shape:
        detail += ", with a row drawn as one element"
    tiles, cores = Tiles.of(shape, shape), np.array([each.core for each in copies] or [0])
    return Survey(tensor.name, detail, tiles, first, visits, len(cores), cores=cores)


def _pages(design: Design, tensor: Tensor) -> Tiles | None:
    """Return the tiles in which the chip stores a tensor, or None for row-major order."""
    machine, shape = placed(design).machine, tensor.type.shape
    if not (machine and (interleaving := machine.interleaving).is_tiled(tensor.name)):
        return None
    return Tiles.of(
        shape, interleaving.page_shape(shape), interleaving.face if len(shape) > 1 else None
    )


def _places(schedule: LoopSchedule, box: StagedBox) -> list[tuple[int, int, list[int], int]]:
    """Return each place of a box: its first group and trip, its corner, and how many take it."""
    starts = corners(schedule, box)
    flat = starts.reshape(-1, starts.shape[-1])
    low = flat.min(axis=0)
    keys = np.ravel_multi_index(tuple((flat - low).T), flat.max(axis=0) - low + 1)
    _, earliest, counts = np.unique(keys, return_index=True, return_counts=True)
    groups, trips = np.divmod(earliest, starts.shape[1])
    columns = (each.tolist() for each in (groups, trips, flat[earliest], counts))
    return list(zip(*columns, strict=True))


@dataclass(frozen=True, eq=False)
class Cells:
    """A Survey reduced for drawing. A cell is one element, or a block known by its first."""

    survey: Survey
    rows: range  # the first of each cell
    columns: range
    first: Array  # the earliest in each cell
    visits: Array  # the most
    covered: Array  # the share of its elements that are visited

    @classmethod
    def of(cls, survey: Survey, region: Region = WHOLE) -> "Cells":
        rows, columns = _ranges(plane_of(survey), region)

        def cut(values: Array, filler: int) -> Array:
            return _laid_flat(survey, values, filler)[
                rows.start : rows.stop, columns.start : columns.stop
            ]

        def reduced(ufunc: np.ufunc, values: Array) -> Array:
            bands = [
                ufunc.reduce(values[at : at + rows.step]) for at in range(0, len(values), rows.step)
            ]
            return np.asarray(ufunc.reduceat(bands, range(0, values.shape[1], columns.step), 1))

        first, visits = cut(survey.first, NEVER), cut(survey.visits, 0)
        sizes = np.outer(*(np.diff(each, append=each.stop) for each in (rows, columns)))
        covered = reduced(np.add, visits > 0) / sizes
        return cls(
            survey, rows, columns, reduced(np.minimum, first), reduced(np.maximum, visits), covered
        )

    @property
    def is_reduced(self) -> bool:
        return self.rows.step * self.columns.step > 1

    @cached_property
    def element(self) -> Array:
        """The row-major position in the padded tensor; -1 past the end of a folded vector."""
        flat = np.add.outer(np.multiply(self.rows, plane_of(self.survey)[1]), self.columns)
        return np.where(flat < self.survey.first.size, flat, -1)

    @cached_property
    def index(self) -> tuple[Array, ...]:
        return np.unravel_index(self.element.clip(0), self.survey.tiles.padded)

    @cached_property
    def is_padding(self) -> Array:
        beyond = [at >= size for at, size in zip(self.index, self.survey.tiles.shape, strict=True)]
        return np.asarray(np.any(beyond, axis=0))

    @property
    def address(self) -> Array:
        """The address of each cell, or -1 for padding that is not stored."""
        tiles = self.survey.tiles
        if self.survey.is_stored_in_tiles:
            return tiles.address(self.index)
        return np.where(self.is_padding, -1, np.ravel_multi_index(self.index, tiles.shape, "clip"))

    @property
    def core(self) -> Array:
        """The core that first takes each cell, or -1."""
        cores = np.append([] if self.survey.cores is None else self.survey.cores, -1).astype(int)
        return np.asarray(cores[self.first.clip(0, len(cores) - 1)])


def plane_of(survey: Survey) -> tuple[int, int]:
    """Return the rows and columns in which a tensor is drawn. A long vector is folded."""
    *others, width = survey.tiles.padded
    if not others and width > _LONGEST_ROW:
        aim, (side,) = math.sqrt(width), survey.tiles.tile
        width = side
        while width > 1.5 * aim and width % 2 == 0:
            width //= 2
        width = width if width < 4 * aim else 1
        while width < 0.75 * aim:
            width *= 2
    return -(-survey.first.size // width), width


def rectangles(mask: Array) -> Iterator[Box]:
    """Yield boxes, measured in cells, that cover just the true cells."""
    top = 0
    for edges, same in itertools.groupby(
        np.diff(mask, prepend=False, append=False), np.ndarray.tobytes
    ):
        height = sum(1 for _ in same)
        for start, stop in np.flatnonzero(np.frombuffer(edges, bool)).reshape(-1, 2).tolist():
            yield Box(start, top, stop - start, height)
        top += height


def _laid_flat(survey: Survey, values: Array, filler: int) -> Array:
    plane = plane_of(survey)
    if spare := math.prod(plane) - values.size:
        values = np.pad(values, (0, spare), constant_values=filler)
    return values.reshape(plane)


def _ranges(plane: tuple[int, int], region: Region) -> tuple[range, range]:
    is_pair = isinstance(region, tuple) and [type(part) for part in region] == [slice, slice]
    spans = [range(size)[part] for size, part in zip(plane, region, strict=True)] if is_pair else []
    if not spans or not all(span and span.step == 1 for span in spans):
        raise refusal(
            f"Give a region within the {plane[0]:,} rows and {plane[1]:,} columns, "
            "as in region=np.s_[:32, :64]."
        )
    needs = [_power_of_two(len(s) / most) for s, most in zip(spans, _MOST_CELLS, strict=True)]
    rows, columns = (
        range(
            span.start,
            span.stop,
            max(need, min(max(needs), _power_of_two(len(span) / _FEWEST_CELLS / 2))),
        )
        for span, need in zip(spans, needs, strict=True)
    )
    return rows, columns


def _power_of_two(least: float) -> int:
    return 1 << (math.ceil(least) - 1).bit_length()
