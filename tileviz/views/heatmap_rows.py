"""The rows of a heatmap: which actors, under which names, and their pixels."""

from typing import NamedTuple

import numpy as np

from tileviz.analysis import STATES
from tileviz.layout import Array
from tileviz.machine import Channel, Machine, Tile
from tileviz.views.palette import IDLE_OPACITY, STATE_COLOURS

_FINE = 2  # lines of the image to one pixel


class Row(NamedTuple):
    actor: int  # a position in machine.actors, and so in what analysis.over_time returns
    group: str
    tile: Tile | None
    label: str
    node: str | None  # the worker or fifo that it stands for


def heatmap_rows(machine: Machine, channels: bool = True) -> list[Row]:
    """Workers, then the DMA channels of tiles that have no core, then the host."""
    chip, workers, moving, host = machine.chip, [], [], []
    for at, actor in enumerate(machine.actors):
        if actor.tile is None:
            host.append(Row(at, "host", None, "sequence", None))
        elif not isinstance(actor, Channel):
            workers.append(Row(at, f"{chip.titles['core']}s", actor.tile, actor.name, actor.node))
        elif channels and (kind := chip.tiles[actor.tile]) != "core":
            fifo = machine.streams[actor.stream].fifo
            label = f"{'send' if actor.sends else 'receive'} {fifo}"
            order = kind == "interface", actor.tile, actor.sends, actor.number
            moving.append((order, Row(at, f"{chip.titles[kind]} DMA", actor.tile, label, fifo)))
    return [*workers, *(row for _, row in sorted(moving)), *host]


def stacked_image(shares: Array, tops: list[int], pitch: int) -> Array:
    """RGBA, two lines to the pixel and clear between rows. `shares` has axes (row, state, bin).

    Each state takes its share of a row's height, so that no colour is a mixture.
    """
    inks = np.array([(*bytes.fromhex(STATE_COLOURS[state][1:]), 255) for state in STATES], np.uint8)
    inks[STATES.index("idle"), 3] = 255 * IDLE_OPACITY
    lines = _FINE * (pitch - 2)
    heights = (np.arange(lines, 0, -1)[:, None] - 0.5) / lines
    image = np.zeros((_FINE * (tops[-1] + pitch), shares.shape[2], 4), np.uint8)
    for top, reached in zip(tops, shares.cumsum(axis=1)[:, :-1], strict=True):
        image[_FINE * top :][:lines] = inks[(reached[:, None] < heights).sum(axis=0)]
    return image
