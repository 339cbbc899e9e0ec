"""The rows of the views of time: a Trace's tracks, grouped, and their states as an image."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, TypeVar

import numpy as np

from tileviz.analysis import breakdown
from tileviz.design.model import WorkerRole
from tileviz.drawing.palette import STATE_COLOURS, opacity_of, rgb
from tileviz.drawing.text import tile_name
from tileviz.findings import plural, refusal
from tileviz.layout import Array
from tileviz.machine import Chip, Tile
from tileviz.trace import IDLE, STATES, Phase, Spans, Trace, Track, no_rows

ROLES: dict[Phase, WorkerRole] = {"load": "reader", "store": "writer"}  # any other computes
BANDS = 8
MOST_ROWS = 48  # tracks that each have a row; more are shown in bands
_MOST_CHANNELS = 56  # DMA channels that each have a row of a heatmap
_ROOM = 32  # rows of a timeline in which every track is in a band
_FEWEST_BANDS = 2  # for one family of tracks
_MOST_SINGLED_OUT = 3
_FINE = 2  # lines of an image to one pixel
_STATE_INKS = np.array([(*rgb(STATE_COLOURS[s]), 255 * opacity_of(s)) for s in STATES], np.uint8)

Key = TypeVar("Key")


class Row(NamedTuple):
    """One row of a view of time, which shows one track or the mean of several."""

    actors: tuple[int, ...]  # positions in the tracks, or among whatever else is measured
    group: str  # the rows of one group stand together
    tiles: tuple[Tile, ...]
    label: str
    node: str | None  # the worker or fifo that all of them serve
    unit: str = "core"
    turns: float = 1  # its tracks for each core or channel, which several launches use in turn

    @classmethod
    def single(cls, at: int, group: str, tile: Tile | None, label: str, node: str | None) -> "Row":
        return cls((at,), group, (tile,) if tile else (), label, node)

    @classmethod
    def of(cls, trace: Trace, members: Sequence[int], group: str) -> "Row":
        tracks = [trace.tracks[at] for at in members]
        parts = {track.part for track in tracks}
        tiles = tuple(dict.fromkeys(track.tile for track in tracks if track.tile))
        label = _label(trace.chip, tracks, tiles)
        node = parts.pop() if len(parts) == 1 else None
        return cls(tuple(members), group, tiles, label, node, tracks[0].unit)

    @property
    def size(self) -> int:
        """The number of cores or channels that it shows."""
        return round(len(self.actors) / self.turns)

    @property
    def place(self) -> str:
        if self.size > 1:
            return plural(self.size, self.unit)
        return tile_name(self.tiles[0]) if self.tiles else ""


def heatmap_rows(trace: Trace, channels: bool = True, bands: int = BANDS) -> list[Row]:
    """Return rows for the cores, then the DMA channels of tiles where none runs, then the host.

    A worker that runs on many cores has at most `bands` rows, each for some neighbours.
    """
    if trace.launches:
        return _across_launches(trace, lambda merged: heatmap_rows(merged, channels, bands))
    tracks, title, rows = trace.tracks, trace.chip.titles["core"], []
    cores = _positions(trace, "core")
    for part, members in _grouped(cores, lambda at: _replicated(tracks[at])).items():
        if part is None:
            rows += _worker_rows(trace, members, bands)
        else:
            count = plural(len(members), title)
            group = count if part == f"{title}s" else f"{part}, on {count}"
            rows += [Row.of(trace, band, group) for band in _bands(trace, members, bands)]
    if channels:
        rows += _channel_rows(trace, {tracks[at].tile for at in cores}, bands)
    return rows + [Row((at,), "host", (), "sequence", None) for at in _positions(trace, "host")]


def _worker_rows(trace: Trace, members: list[int], bands: int) -> list[Row]:
    """Return rows for cores that each have a worker of their own, in the order of their stages.

    Of many in a long chain, such as a systolic array, those of one stage share a row.
    """
    stage, group = _stages(trace), f"{trace.chip.titles['core']}s"
    roles = _grouped(members, lambda at: trace.tracks[at].phase)
    if len(members) < MOST_ROWS or len(members) <= 4 * bands:
        is_one_role = len(roles) == 1
        in_order = sorted(members, key=stage.__getitem__) if is_one_role else members
        return [Row.of(trace, [at], group) for at in in_order]
    stages = _grouped(sorted(members, key=stage.__getitem__), stage.__getitem__)
    if len(roles) > 1 or len(stages) < BANDS:
        return [
            Row.of(trace, band, f"{group} that {phase}" if len(roles) > 1 else group)
            for phase, alike in roles.items()
            for band in _bands(trace, alike, bands if len(roles) > 1 else 4 * bands)
        ]
    rows, numbers = [], list(stages)
    size = -(-len(numbers) // (4 * bands))
    for first, *rest in (numbers[at : at + size] for at in range(0, len(numbers), size)):
        band = [at for number in (first, *rest) for at in stages[number]]
        label = f"stages {first}…{rest[-1]}" if rest else f"stage {first}"
        row = Row.of(trace, band, f"{group}, by stage (how many cores the data passes before them)")
        rows.append(row._replace(label=label))
    return rows


def _channel_rows(trace: Trace, occupied: Collection[Tile | None], bands: int) -> list[Row]:
    """Return rows for the DMA channels of tiles where no worker runs. Many are shown in bands."""
    chip, moving = trace.chip, []
    for at in _positions(trace, "channel"):
        name, _, tile, part, *_ = track = trace.tracks[at]
        if tile and tile not in occupied:
            label = f"{'send' if track.sends else 'receive'} {part}" if part else name
            row = Row.single(at, f"{chip.title_of(tile)} DMA", tile, label, part)
            moving.append(((chip.tiles[tile] == "interface", tile, track.sends), row))
    rows = {row.actors[0]: row for _, row in sorted(moving)}
    if len(rows) <= max(_MOST_CHANNELS, bands):
        return list(rows.values())
    alike = _grouped(rows, lambda at: (rows[at].group, trace.tracks[at].sends))
    return [
        Row.of(trace, band, group)
        for (group, _), members in alike.items()
        for band in _bands(trace, members, max(bands // 2, 1))
    ]


def timeline_rows(
    trace: Trace, tiles: Collection[Tile] | None, notable: Iterable[int]
) -> list[Row]:
    """Return rows for the host, then for the tracks on `tiles` in the order that data reaches them.

    The first few `notable` tracks get a row to themselves, where a band would hide them.
    """
    if trace.launches:
        return _across_launches(trace, lambda merged: timeline_rows(merged, tiles, ()))
    tracks, hosts = trace.tracks, _positions(trace, "host")
    wanted = None if tiles is None else {tuple(np.ravel(tile).tolist()) for tile in tiles}
    shown = [
        at
        for at, track in enumerate(tracks)
        if at not in hosts and (wanted is None or track.tile in wanted)
    ]
    if wanted is not None and not shown:
        raise refusal("No actor is on those tiles. Give (column, row) pairs, as the array shows.")
    shown.sort(key=_depths(trace).__getitem__)
    rows = [Row.of(trace, [at], "host") for at in hosts]
    if len(shown) < MOST_ROWS:
        # Workers that share a core stand together, where there are several on each.
        is_stacked = len({tracks[at].instance for at in shown}) < len(shown)
        for at in sorted(shown, key=lambda at: tracks[at].instance or 0):
            rows.append(Row.of(trace, [at], f"core {tracks[at].instance}" if is_stacked else ""))
        return rows

    families = _grouped(shown, lambda at: _family(trace.chip, tracks[at]))
    # Cores that each run code of their own have a row each, unless they are too many.
    own = len(families.get("", ()))
    own = own if own < MOST_ROWS else 0
    room, others = (MOST_ROWS - own, len(families) - 1) if own else (_ROOM, len(families))
    bands = max(room // max(others, 1), _FEWEST_BANDS)
    alone = [at for at in dict.fromkeys(notable) if at not in hosts][:_MOST_SINGLED_OUT]
    for family, members in families.items():
        for band in _bands(trace, members, own if own and not family else bands):
            if rest := [at for at in band if at not in alone]:
                rows.append(Row.of(trace, rest, family))
            rows += [Row.of(trace, [at], family) for at in band if at in alone]
    return rows


def _across_launches(trace: Trace, rows_of: Callable[[Trace], list[Row]]) -> list[Row]:
    """Return the rows for a chip's cores and channels, each with the tracks of every launch."""
    units = _grouped(range(len(trace.tracks)), trace.units.item)
    firsts = sorted(units, key=lambda at: (trace.tracks[at].tile or ())[::-1])
    firsts.sort(key=lambda at: trace.tracks[at].unit == "channel")
    cores = [trace.tracks[at] for at in firsts if trace.tracks[at].unit == "core"]
    numbers = {tile: at for at, tile in enumerate(dict.fromkeys(core.tile for core in cores))}

    def merged(track: Track) -> Track:
        if track.unit == "channel":
            name = f"{'out' if track.sends else 'in'} {track.number} of {track.tile}"
            return track._replace(name=name, part=None)
        if track.unit == "host":
            return track
        role, number = ROLES.get(track.phase, "compute"), numbers[track.tile]
        if len(cores) == len(numbers):
            return track._replace(name=f"core[{number}]", part=None, instance=None)
        return track._replace(name=f"{role}[{number}]", part=role, instance=number)

    def expanded(row: Row) -> Row:
        actors = tuple(track for at in row.actors for track in units[firsts[at]])
        return row._replace(actors=actors, node=None, turns=len(actors) / len(row.actors))

    tracks = [merged(trace.tracks[at]) for at in firsts]
    return [*map(expanded, rows_of(Trace(trace.name, trace.chip, 0, tracks, no_rows(Spans))))]


def row_of_track(trace: Trace, rows: Sequence[Row]) -> Array:
    """Return the position of each track's row, or -1 if it has none."""
    found = np.full(len(trace.tracks), -1)
    for at, row in enumerate(rows):
        found[list(row.actors)] = at
    return found


def by_row(rows: Sequence[Row], by_track: Array) -> Array:
    """Return the mean over each row's tracks."""
    return np.array([by_track[list(row.actors)].mean(axis=0) for row in rows])


def state_shares(trace: Trace, rows: Sequence[Row]) -> Array:
    """Return the share of the whole run that each row spent in each of STATES."""
    cycles = by_row(rows, breakdown(trace)) * np.array([row.turns for row in rows])[:, None]
    cycles[:, IDLE] -= [(row.turns - 1) * trace.end for row in rows]
    return np.asarray(cycles.clip(0) / max(trace.end, 1))


def stacked_image(shares: Array, tops: list[int], pitch: int, inks: Array = _STATE_INKS) -> Array:
    """Return an RGBA image of rows, in which each state takes its share of a row's height.

    `shares` has axes (row, state, bin). The image has two lines to the pixel.
    """
    lines = _FINE * (pitch - 2)
    heights = (np.arange(lines, 0, -1)[:, None] - 0.5) / lines
    image = np.zeros((_FINE * (tops[-1] + pitch), shares.shape[2], 4), np.uint8)
    for top, reached in zip(tops, shares.cumsum(axis=1)[:, :-1], strict=True):
        image[_FINE * top :][:lines] = inks[(reached[:, None] < heights).sum(axis=0)]
    return image


def shaded_image(inks: Array, tops: list[int], pitch: int) -> Array:
    """Return an image as `stacked_image` does, from one colour for each row and bin."""
    image = np.zeros((_FINE * (tops[-1] + pitch), inks.shape[1], 4), np.uint8)
    for top, line in zip(tops, np.rint(255 * inks), strict=True):
        image[_FINE * top :][: _FINE * (pitch - 2)] = line
    return image


def _positions(trace: Trace, unit: str) -> list[int]:
    return [at for at, track in enumerate(trace.tracks) if track.unit == unit]


def _grouped(members: Iterable[int], key: Callable[[int], Key]) -> dict[Key, list[int]]:
    groups: dict[Key, list[int]] = {}
    for at in members:
        groups.setdefault(key(at), []).append(at)
    return groups


def _replicated(track: Track) -> str | None:
    """Return the worker of a track that is one of many to run it, or None."""
    return None if track.instance is None else track.part


def _family(chip: Chip, track: Track) -> str:
    """Return a name that the tracks which may share a row have in common."""
    if track.unit == "channel" and track.tile:
        return f"{'out of' if track.sends else 'into'} {chip.title_of(track.tile)}"
    return _replicated(track) or ""


def _bands(trace: Trace, members: list[int], most: int) -> list[list[int]]:
    """Divide tracks into at most `most` runs of neighbours, of one size if that is possible."""
    groups = [[at] for at in members]
    if trace.tracks[members[0]].unit == "channel":
        # A tile's channels stay together, so that a band can be opened by tile.
        by_tile = _grouped(members, lambda at: trace.tracks[at].tile or ())
        groups = [by_tile[tile] for tile in sorted(by_tile)]
    least = -(-len(groups) // most)
    size = next((even for even in range(least, 2 * least) if len(groups) % even == 0), least)
    starts = range(0, len(groups), size)
    return [[at for group in groups[first : first + size] for at in group] for first in starts]


def _label(chip: Chip, tracks: Sequence[Track], tiles: Sequence[Tile]) -> str:
    """Name some tracks. From `reader[8]` to `reader[15]` is `reader[8…15]`."""
    first, last = tracks[0], tracks[-1]
    if len(tracks) == 1:
        return first.name
    if first.unit == "channel" and len(tiles) == 1:
        return f"{_family(chip, first)} {tiles[0]}"
    if first.unit == "channel" and tiles:
        return f"{'out of' if first.sends else 'into'} {tiles[0]}…{tiles[-1]}"
    stem = re.sub(r"\d[\d_]*]?$", "", first.name)
    return f"{first.name.removesuffix(']')}…{last.name.removeprefix(stem)}"


def _takers(trace: Trace) -> dict[int, set[int]]:
    """Return the tracks that each track hands data to."""
    takers = dict[int, set[int]]()
    for _, wait, acquirer, releaser, *_ in trace.dependencies:
        if wait == "starved" and acquirer and releaser:
            takers.setdefault(releaser, set()).add(acquirer)
    return takers


def _stages(trace: Trace) -> dict[int, int]:
    """Return, for each core, the most cores that data passes before it.

    In a graph with cycles, what goes to a core that was declared earlier is taken as feedback.
    """
    takers, cores = _takers(trace), _positions(trace, "core")
    feeders: dict[int, set[int]] = {core: set() for core in cores}
    for core in cores:
        seen, reached = set[int](), takers.get(core, set())
        while reached:
            seen |= reached
            reached = {
                to for at in reached if at not in feeders for to in takers.get(at, ())
            } - seen
        for fed in seen & feeders.keys():
            feeders[fed].add(core)
    try:
        order = list(TopologicalSorter(feeders).static_order())
    except CycleError:
        order = cores
    stages: dict[int, int] = {}
    for core in order:
        stages[core] = max((stages[at] + 1 for at in feeders[core] if at in stages), default=0)
    return stages


def _depths(trace: Trace) -> list[int]:
    """Return, for each track, the handovers between it and the nearest that needs no input."""
    count, takers = len(trace.tracks), _takers(trace)
    level = set(range(count)).difference(*takers.values())
    depths: dict[int, int] = {}
    while level:
        depths |= dict.fromkeys(level, len(set(depths.values())))
        level = {taker for at in level for taker in takers.get(at, ())} - depths.keys()
    return [depths.get(at, count) for at in range(count)]
