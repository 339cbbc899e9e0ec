"""What a layout view draws: when each element of a tensor is first visited, and how often."""

import math
from dataclasses import dataclass

import numpy as np

from tileviz.compiler import Box, Schedule
from tileviz.design import Design, Tensor, edits
from tileviz.findings import plural, refusal
from tileviz.layout import Array, Pattern, Shape, ShapeLike, as_shape, clipped
from tileviz.layout.tiles import Tiles
from tileviz.sim import Run
from tileviz.targets import lower
from tileviz.views.drawing.text import sides

NEVER = np.iinfo(np.int32).max
LARGEST = 2**25  # elements, visits or boxes


@dataclass(frozen=True, eq=False)
class Survey:
    """`first` and `visits` have the padded shape. A step is one element, or one box."""

    title: str
    detail: str
    tiles: Tiles  # of the whole tensor, where it has none
    first: Array  # the step that first visits each element, or NEVER
    visits: Array
    steps: int
    is_stored_in_tiles: bool = False
    cores: Array | None = None  # for each step
    pattern: Pattern | None = None
    warning: str = ""


def survey(
    subject: Pattern | Design | Run | ShapeLike,
    of: ShapeLike | str | None = None,
    tile: ShapeLike | None = None,
    face: ShapeLike | None = None,
) -> Survey:
    if isinstance(subject, Design | Run):
        if tile is not None or face is not None or not isinstance(of, str | None):
            raise refusal("A compiled design has its own tiles. Give just the name of a tensor.")
        return _of_tensor(subject if isinstance(subject, Design) else subject.design, of)
    if isinstance(subject, Pattern):
        if isinstance(of, str):
            raise refusal(f"A pattern needs the shape that it walks over, not {of!r}.")
        shape = as_shape(subject.last + 1 if of is None else of)
        return _of_pattern(subject, Tiles.of(shape, shape if tile is None else tile, face))
    if tile is None or of is not None:
        raise refusal(
            "A layout is of a pattern and a shape, of a shape and tile=, or of a compiled design "
            "and the name of a tensor."
        )
    return _of_tiling(Tiles.of(subject, tile, face))


def touched_tensors(design: Design) -> list[str]:
    grid = Schedule.of(design).tiling.grid
    touched = {grid.name(access.tensor) for access in grid.accesses}
    return [tensor.name for tensor in design.tensors if tensor.name in touched]


def corners(schedule: Schedule, box: Box) -> Array:
    """Where a box starts, with axes (group in the order of dealing, trip, axis of the tensor)."""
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


def _require_small(count: int, noun: str) -> None:
    if count > LARGEST:
        message = f"This has {count:,} {noun}, and a layout view draws {LARGEST:,} at most."
        raise refusal(f"{message} Draw a smaller case.", "limit")


def _unvisited(shape: Shape) -> tuple[Array, Array]:
    _require_small(math.prod(shape), "elements")
    return np.full(shape, NEVER, np.int32), np.zeros(shape, np.int32)


def _of_pattern(pattern: Pattern, tiles: Tiles) -> Survey:
    _require_small(pattern.length, "visits")
    _require_small(math.prod(tiles.padded), "elements")
    size = math.prod(tiles.shape)
    # One more element takes the visits that fall outside.
    touched = pattern.indices()
    np.minimum(touched, size, out=touched)
    first, visits = np.full(size + 1, NEVER, np.int32), np.bincount(touched, minlength=size + 1)
    np.minimum.at(first, touched, np.arange(pattern.length, dtype=np.int32))
    padding = [(0, more - real) for more, real in zip(tiles.padded, tiles.shape, strict=True)]
    outside = f"Out of bounds: {plural(int(visits[-1]), 'visit')}, up to element {pattern.last:,}."
    return Survey(
        f"{plural(pattern.length, 'visit')} to {sides(tiles.shape)} elements",
        str(pattern),
        tiles,
        np.pad(first[:-1].reshape(tiles.shape), padding, constant_values=NEVER),
        np.pad(visits[:-1].astype(np.int32).reshape(tiles.shape), padding),
        pattern.length,
        pattern=pattern,
        warning=outside if visits[-1] else "",
    )


def _of_tiling(tiles: Tiles) -> Survey:
    size, real = math.prod(tiles.padded), math.prod(tiles.shape)
    _require_small(size, "elements")
    faces = f", each of {sides(tiles.face)} faces" * tiles.has_faces
    padding = f"; padded to {sides(tiles.padded)}, with {plural(size - real, 'more element')}"
    return Survey(
        f"{sides(tiles.shape)} in tiles of {sides(tiles.tile)}",
        f"{sides(tiles.counts)} tiles{faces}{padding * (size > real)}",
        tiles,
        tiles.address(np.indices(tiles.padded, np.int32, sparse=True)),
        np.broadcast_to(np.int32(1), tiles.padded),
        size,
        is_stored_in_tiles=True,
    )


def _of_tensor(design: Design, name: str | None) -> Survey:
    """A tensor that is written shows its writes, and any other its reads."""
    schedule = Schedule.of(design)
    tensor = edits.find(design, touched_tensors(design)[-1] if name is None else name, Tensor)
    tiling = schedule.tiling
    boxes = [box for box in tiling.boxes if tiling.grid.name(box.tensor) == tensor.name]
    boxes = [box for box in boxes if box.is_written] or boxes
    if not boxes:
        raise refusal(f"The kernel never touches '{tensor.name}'. Name another tensor.")
    pages = _pages(design, tensor.type.shape)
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
    verb = "written" if boxes[0].is_written else "read"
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


def _pages(design: Design, shape: Shape) -> Tiles | None:
    """How the chip stores a tensor, if not in row-major order."""
    machine = lower(design).machine
    if not (machine and (banking := machine.banking) and banking.page):
        return None
    return Tiles.of(shape, banking.page_shape(shape), banking.face if len(shape) > 1 else None)


def _places(schedule: Schedule, box: Box) -> list[tuple[int, int, list[int], int]]:
    """Each place of a box: the group and trip that first take it, its corner, and how many do."""
    starts = corners(schedule, box)
    flat = starts.reshape(-1, starts.shape[-1])
    low = flat.min(axis=0)
    keys = np.ravel_multi_index(tuple((flat - low).T), flat.max(axis=0) - low + 1)
    _, earliest, counts = np.unique(keys, return_index=True, return_counts=True)
    groups, trips = np.divmod(earliest, starts.shape[1])
    columns = (each.tolist() for each in (groups, trips, flat[earliest], counts))
    return list(zip(*columns, strict=True))
