"""How a launch's loads and stores reach tensors of tiles, and the host's code that makes those.

TT-Lang copies only whole tiles. A slice that is made of those is copied from its own tensor, which
stays on the device between launches. The host rearranges any other slice into a tensor of its own.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tileviz.ir.python_source import Code, Names, assign, call, literal
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice
from tileviz.layout import Shape
from tileviz.targets.kernel_export import HostTensors, axes_of, flattened, sliced, sum_of
from tileviz.targets.wormhole.ttlang.layouts import SIDE, Geometry, Layout


class TileAccess(NamedTuple):
    """A load or a store, as indices of an array whose last two dimensions lie in tiles."""

    part: TensorSlice  # its tensor is empty for indices and numbers, which the host makes
    array: str  # the host's code for that array
    ranges: tuple[AffineIndex, ...]
    layout: Layout
    reach: Shape  # the least that the array must be padded to
    is_short: bool
    is_rearranged: bool = False

    @property
    def name(self) -> str:
        return self.part.tensor or ("index" if self.part.axes else "const")

    def subscript(self, shape: Shape, geometry: Geometry, blocks: Mapping[Axis, str]) -> str:
        """Return the tiles of a block, in a tensor of `shape` whose matrices are stacked."""
        *batch, columns = self.ranges
        rows = AffineIndex()
        for index, size in zip(batch, shape, strict=False):
            rows = AffineIndex().plus(rows, size).plus(index)
        unit, spans = SIDE if batch else SIDE**2, []
        indices = (rows, columns) if batch else (columns, rows)
        for index, count in zip(indices, geometry.shape(self.layout), strict=True):
            steps = {blocks[a]: k * geometry.side(a) // unit for a, k in index.steps if a in blocks}
            first, stop = (sum_of(steps, index.start // unit + more) for more in (0, count))
            spans.append(first if count == 1 else f"{first} : {stop}")
        return f"[{', '.join(spans)}]"


def tile_access(
    part: TensorSlice,
    array: str,
    dtype: str,
    geometry: Geometry,
    extents: Mapping[Axis, int],
    *,
    writes: bool = False,
) -> TileAccess:
    """Return how a slice of `array` is copied. Blocks cover `extents` indices of each axis."""
    # A block that is written must not run on into the elements of the next digit.
    is_exact = _is_whole(part) and all(
        extents[axis] == axis.size for index in part.ranges for axis, _ in index.steps[1:]
    )
    if _is_in_tiles(part, geometry) and (is_exact or not writes):
        is_vector, is_rearranged = len(part.shape) == 1, False
        ranges = (AffineIndex(), *part.ranges) if is_vector else part.ranges
        array, shape = (f"{array}[None]", (1, *part.shape)) if is_vector else (array, part.shape)
        rows, columns = (i.axis if i.axis in geometry.tiles else None for i in ranges[-2:])
        layout: Layout = rows, columns
    else:
        axes, layout = axes_of(part), geometry.layout(part.axes)
        matrix = layout[:1] if geometry.wraps and axes else layout
        order = (*(axis for axis in axes if axis not in layout), *matrix)
        ranges = tuple(AffineIndex.along(axis) if axis else AffineIndex() for axis in order)
        shape = tuple(axis.size if axis else 1 for axis in order)
        whole, array = array, _arranged(sliced(array, "np", part), axes, order)
        is_rearranged = array != whole and bool(part.tensor)
    ends = (1 + i.start + sum((extents[a] - 1) * step for a, step in i.steps) for i in ranges)
    units = (*[1] * len(shape[2:]), SIDE, SIDE) if shape[1:] else (SIDE**2,)
    sides = zip(map(max, ends, shape), units, strict=True)
    reach = tuple(side + -side % unit for side, unit in sides)
    return TileAccess(part, array, ranges, layout, reach, dtype == "bfloat16", is_rearranged)


def _is_in_tiles(part: TensorSlice, geometry: Geometry) -> bool:
    """Return whether each block of a slice is whole tiles of its tensor."""
    if (
        (geometry.wraps and part.axes)
        or part.axes != axes_of(part)
        or any(map(any, part.overhangs))
    ):
        return False
    for at, index in enumerate(reversed(part.ranges)):
        unit, steps = SIDE if at < 2 else 1, index.steps
        if at < 2 and index.step == 1 and index.axis in geometry.tiles:
            steps = steps[:-1]
        if index.start % unit or any(a in geometry.tiles or k < 0 or k % unit for a, k in steps):
            return False
    return True


def _is_whole(part: TensorSlice) -> bool:
    """Return whether a slice is just the elements of its tensor, in order."""
    flat = flattened(part)
    return bool(flat and [i.elements for i in flat.ranges] == [*map(range, part.shape)])


def _arranged(array: str, axes: Sequence[Axis], order: Sequence[Axis | None]) -> str:
    """Return a view of `array`, which has `axes`, in an order in which None is a new axis."""
    moved = [axes.index(axis) for axis in order if axis]
    if moved != sorted(moved):
        array += f".transpose{tuple(moved)}"
    if all(order):
        return array
    return f"{array}[..., {', '.join(':' if axis else 'None' for axis in order[-2:])}]"


def to_tiles(name: str, array: str | None, block: Shape, *, is_short: bool) -> Code:
    """Return the line that makes a tensor on the device, which has zeros if there is no `array`."""
    function, *given = ("to_tiles", array) if array else ("new_tiles",)
    dtype = "ttnn.bfloat16" if is_short else None
    return assign(name, call(function, *given, literal(block), "device", dtype=dtype))


class DeviceTensors:
    """The tensors on the device, each known by its array, and the host's lines that move them."""

    def __init__(self, host: HostTensors, accesses: Iterable[TileAccess], names: Names) -> None:
        self.host, self.lines = host, list[Code]()
        self.names: dict[str, str] = {}
        self.shapes: dict[str, Shape] = {}
        for each in accesses:
            if (array := each.array) not in self.names:
                self.names[array] = names(f"{each.name}_tiles")
            self.shapes[array] = tuple(map(max, self.shapes.get(array, each.reach), each.reach))
        self._on_host = {*host.read, *host.written}  # the tensors that have an array
        self._on_device: dict[str, str] = {}  # the tensor of each array that is up to date there
        self._newer: dict[str, TileAccess] = {}  # stores that the host does not have yet

    def to_host(self, tensor: str) -> None:
        """Bring the host's array of a tensor up to date."""
        if tensor in self.host.types and tensor not in self._on_host:
            self._on_host.add(tensor)
            made = f"np.zeros({self.host.types[tensor].shape}, np.float32)"
            made = self.host.constant(tensor) if tensor in self.host.constants else made
            self.lines.append(f"{self.host.arrays[tensor]} = {made}")
        if store := self._newer.pop(tensor, None):
            shape = literal(self.shapes[store.array])
            self.lines.append(call("from_tiles", self.names[store.array], shape, store.array))

    def to_device(self, loads: Iterable[TileAccess]) -> None:
        """Bring the tensors of some loads up to date on the device."""
        stale = {load.array: load for load in loads if load.array not in self._on_device}
        for load in stale.values():
            self.to_host(load.part.tensor)
        self._explain([load for load in stale.values() if load.is_rearranged], "reads")
        for array, load in stale.items():
            self._on_device[array] = load.part.tensor
            name, shape = self.names[array], self.shapes[array]
            self.lines.append(to_tiles(name, array, shape, is_short=load.is_short))

    def forget(self, tensor: str) -> None:
        """Note that what the device has of a tensor is out of date."""
        self._on_device = {array: own for array, own in self._on_device.items() if own != tensor}

    def stored(self, store: TileAccess) -> None:
        """Note that a launch has written a slice. Only a whole tensor stays on the device."""
        part, (tensor, shape, _) = store.part, store.part
        self.forget(tensor)
        if _is_whole(part) and not store.is_rearranged:
            self._on_device[store.array], self._newer[tensor] = tensor, store
            return
        if _is_whole(part):
            self._newer.pop(tensor, None)
        self.to_host(tensor)
        self._explain([store], "writes")
        array, view = self.host.arrays[tensor], store.array
        padded = f"np.pad({array}, {part.overhangs})"
        if overhangs := view.startswith(padded):
            self.lines.append(f"{array} = {padded}")
            view = array + view.removeprefix(padded)
        padding = literal(self.shapes[store.array])
        self.lines.append(call("from_tiles", self.names[store.array], padding, view))
        if overhangs:
            self.lines.append(f"{array} = {array}[{', '.join(f':{size}' for size in shape)}]")

    def _explain(self, accesses: Sequence[TileAccess], verb: str) -> None:
        if accesses:
            self.lines.append(f"# These {verb} are not whole tiles, so the host rearranges them.")
