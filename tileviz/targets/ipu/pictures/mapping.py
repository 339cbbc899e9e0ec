"""The mapping view: a tensor's blocks, and the tiles that hold them, in the same colours."""

import itertools

import numpy as np

from tileviz.analysis.units import in_bytes
from tileviz.design import Tensor
from tileviz.design.edits import find
from tileviz.design.model import TileMap
from tileviz.drawing.arrange import heading, paragraph, side_by_side, stacked
from tileviz.drawing.canvas import Box, Canvas
from tileviz.drawing.palette import LIGHT, rgb, text_on
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import sides, width_of
from tileviz.findings import plural
from tileviz.layout import Array
from tileviz.sim import Run
from tileviz.targets.ipu.pictures.die import Die, Paint, fill_boxes, in_supersteps
from tileviz.targets.ipu.tensor_mapping import elements_on, owners, tiles_of

_SIDE, _PITCH = 230, 8
_HUES = 48
_RAMP = ("#5b48b0", "#2f74c0", "#1a9aa3", "#58b86a", "#c4c63c", "#f6cf65")  # ever lighter
_FINEST = 1.2  # pixels; blocks that would be thinner are sampled
_THINNEST = 14  # of a whole tensor


def mapping(run: Run, tensor: str | None = None) -> Picture:
    """Draw where one tensor lies on the die, or each of the design's tensors."""
    _, steps = in_supersteps(run)
    design, pictures = run.design, []
    for each in design.tensors if tensor is None else [find(design, tensor, Tensor)]:
        assert each.mapping
        blocks = blocks_picture(each.mapping, _SIDE)
        plan = Die(steps, _PITCH).painted(_paints(each.mapping))
        both = side_by_side(Picture(blocks.marks, _SIDE, blocks.height, ""), plan)
        title = heading(each.name, f"{each.type}: {spread(each)}", both.width)
        pictures.append(stacked(title, both, gap=8).standing_for(each.name))
    note = (
        "A block has the colour of its tile. The hues follow the tiles' numbers, which snake up "
        "and down the die."
    )
    picture = stacked(*pictures, paragraph(note, size=10.5))
    return picture.described(f"The mapping of {tensor or design.name} to tiles")


def spread(tensor: Tensor, *, briefly: bool = False) -> str:
    """Return how a tensor is spread over the tiles, in a few words."""
    assert tensor.mapping
    held = elements_on(tensor.mapping, 0) * tensor.type.itemsize
    if len(tiles := np.flatnonzero(held)) == 1:
        return f"all on tile {tiles[0]:,}"
    least, most = int(held[tiles].min()), int(held.max())
    amount = in_bytes(most)
    if least < most:
        amount = f"≤ {amount}" if briefly else f"{in_bytes(least)} to {amount}"
    return f"{amount} on each of {plural(len(tiles), 'tile')}"


def block_shape(mapping: TileMap) -> str:
    """Return the shape of a mapping's largest block, as text."""
    return sides(int(np.diff(ends, prepend=0).max()) for ends in mapping.edges)


def blocks_picture(mapping: TileMap, side: float) -> Picture:
    """Draw a tensor's blocks. Of more than two axes, it shows the two that are cut most."""
    edges, paints, canvas = mapping.edges, _paints(mapping), Canvas()
    shown = sorted(sorted(range(len(edges)), key=lambda axis: (len(edges[axis]), axis))[-2:])
    down, across = (edges[axis] for axis in shown) if len(shown) == 2 else ((1,), edges[0])
    scale = side / max(down[-1], across[-1])
    height, width = (max(ends[-1] * scale, _THINNEST) for ends in (down, across))
    height = height if len(shown) == 2 else _THINNEST
    rows, columns = _cuts(down, height), _cuts(across, width)
    index: list[int | Array] = [0] * len(edges)
    for axis, starts in zip(shown[::-1], np.ix_(rows[:-1], columns[:-1])[::-1], strict=False):
        index[axis] = starts
    tiles = np.broadcast_to(owners(mapping, index), (len(rows) - 1, len(columns) - 1))
    spans = (_spans(rows * height / down[-1]), _spans(columns * width / across[-1]))
    boxes = [Box(x, y, wide, high) for (y, high), (x, wide) in itertools.product(*spans)]
    cells = list(zip(boxes, tiles.ravel().tolist(), strict=True))
    fill_boxes(canvas, ((box, paints[tile]) for box, tile in cells))
    if min(box.height for box in boxes) > 11 and len(cells) <= 256:
        for box, tile in cells:
            if width_of(str(tile), 9) + 3 < box.width:
                ink = text_on(paints[tile].colour)
                canvas.text((box.centre, box.middle), str(tile), 9, ink, anchor="middle")
    canvas.rect(Box(0, 0, width, height), stroke=LIGHT.rule, stroke_width=0.5)
    return Picture(canvas, width, height, "")


def _cuts(ends: tuple[int, ...], pixels: float) -> Array:
    most = int(pixels / _FINEST)
    if len(ends) <= most:
        return np.array([0, *ends])
    return np.array([0, *ends])[np.arange(most + 1) * len(ends) // most]


def _spans(cuts: Array) -> list[tuple[float, float]]:
    """Return each block's start and length: apart if wide, and else overlapping to hide seams."""
    lengths = np.diff(cuts)
    gap = min(lengths.min() / 6, 1) if lengths.min() > 3 else -0.3
    return list(zip((cuts[:-1] + gap / 2).tolist(), (lengths - gap).tolist(), strict=True))


def _paints(mapping: TileMap) -> dict[int, Paint]:
    tiles = np.unique(tiles_of(mapping)).tolist()
    hues = [Paint(_hue(at / _HUES)) for at in range(_HUES)]
    return {tile: hues[at * _HUES // len(tiles)] for at, tile in enumerate(tiles)}


def _hue(share: float) -> str:
    stops = np.linspace(0, 1, len(_RAMP))
    channels = (np.interp(share, stops, each) for each in zip(*map(rgb, _RAMP), strict=True))
    return "#" + bytes(map(round, channels)).hex()
