"""Gauges: what a heatmap can show as shares from 0 to 1, such as a state or a resource."""

import itertools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from tileviz.analysis import over_time, trace_of
from tileviz.analysis.units import in_bytes
from tileviz.drawing.palette import CAUSE_COLOURS, STATE_COLOURS
from tileviz.drawing.text import MEANINGS
from tileviz.findings import refusal
from tileviz.layout import Array
from tileviz.machine import MEMORY, Machine, Usage
from tileviz.sim import Run, traced
from tileviz.trace import NEVER, STATES, Counter, Intervals, Medium, State, Trace
from tileviz.views.floor import memory_at
from tileviz.views.rows import BANDS, Row, heatmap_rows

Resource = Literal["memory", "fifos", "links", "dram"]
RESOURCES: tuple[Resource, ...] = get_args(Resource)

_STRONG = {"starved": "#d9a21b", "idle": "#6b7685"}  # whose usual colours are too pale for a scale
_FULLNESS = "#c2571a"
_MOST_ROWS, _BUSIEST = 128, 24
_MOST_ALIKE = 16  # rows of a group that are never banded


class Gauge(NamedTuple):
    """A quantity from 0 to 1, measured over time for each of some things."""

    title: str
    note: str
    colour: str
    rows: Sequence[Row]  # one for each thing that is measured
    over_time: Callable[[int, float, float], Array]  # from bins, start and end, to (thing, bin)
    bands: int | None = None  # for rows on many tiles alike; otherwise only the busiest are drawn
    is_sparse: bool = False  # whether its shares may all be too small to see

    def summed_up(self, start: float, end: float) -> tuple[list[Row], str]:
        """Return few enough rows to read, and a note that says how they were chosen."""
        if self.bands:
            alike = (list(rows) for _, rows in itertools.groupby(self.rows, lambda row: row.group))
            return [row for rows in alike for row in _banded(rows, self.bands)], self.note
        if len(self.rows) <= _MOST_ROWS:
            return list(self.rows), self.note
        means = self.means(start, end)
        busiest = sorted(self.rows, key=lambda row: -means[list(row.actors)].mean())[:_BUSIEST]
        return busiest, f"{self.note} These are the {_BUSIEST} highest of {len(self.rows):,}."

    def means(self, start: float, end: float) -> Array:
        return self.over_time(1, start, end)[:, 0]


def gauge(subject: Run | Trace, show: str, channels: bool = True, bands: int = BANDS) -> Gauge:
    """Return the gauge of a state or a resource. Raises for a resource that the run lacks."""
    trace = trace_of(subject)
    if show in STATES:
        return _state(trace, show, heatmap_rows(trace, channels, bands))
    if show not in RESOURCES:
        raise refusal(
            f"A heatmap cannot show {show!r}. Use one of {', '.join((*STATES, *RESOURCES))}."
        )

    def measured(resource: str) -> Gauge | None:
        if resource == "memory":  # what is set aside is no part of a Trace
            found = _memory(subject) if isinstance(subject, Run) else None
        else:
            found = {"fifos": _fifos, "links": _links, "dram": _dram}[resource](trace)
        return found if found and found.rows else None

    if not (found := measured(show)):
        offered = ", ".join((*STATES, *filter(measured, RESOURCES)))
        where = f"'{trace.name}' on {trace.chip.name}"
        raise refusal(f"{where} has no {show} to show. Use one of {offered}.")
    return found._replace(bands=found.bands and bands)


def memory_usages(machine: Machine) -> list[Usage]:
    return [usage for usage in machine.usage if usage.resource == MEMORY and usage.need]


def _banded(rows: list[Row], most: int) -> list[Row]:
    size = -(-len(rows) // most) if len(rows) > _MOST_ALIKE else 1

    def banded(first: int) -> Row:
        head, *rest = band = rows[first : first + size]
        things, label = tuple(row.actors[0] for row in band), f"[{first}:{first + len(band)}]"
        return head._replace(actors=things, tiles=(), label=label) if rest else head

    return [banded(first) for first in range(0, len(rows), size)]


def _state(trace: Trace, state: State, rows: list[Row]) -> Gauge:
    def shares(bins: int, start: float, end: float) -> Array:
        of_all = over_time(trace, bins, start, end, [row.actors for row in rows])
        return of_all[:, STATES.index(state)]

    numbered = [row._replace(actors=(at,) * len(row.actors)) for at, row in enumerate(rows)]
    note = f"The share of the time in which each was {MEANINGS[state]}."
    colour = _STRONG.get(state, STATE_COLOURS[state])
    return Gauge(f"Time spent {state}", note, colour, numbered, shares)


def _memory(run: Run) -> Gauge:
    machine, trace = traced(run)
    usages = memory_usages(machine)
    places = {usage.tile: at for at, usage in enumerate(usages)}
    launches = [(each.machine, each.pools) for each in machine.launches]
    launches = launches or [(machine, range(len(machine.pools)))]

    def shares(bins: int, start: float, end: float) -> Array:
        objects = trace.occupancy.objects.binned(len(trace.occupancy.counters), bins, start, end)
        held = np.zeros((len(usages), bins))
        for period, (own, pools) in zip(trace.periods, launches, strict=True):
            span = Intervals.of(
                0, np.array([period.ready]), period.end if trace.launches else NEVER
            )
            (present,) = span.binned(1, bins, start, end)
            for usage in memory_usages(own):
                held[places[usage.tile]] += usage.need * present
            for at, pool in zip(pools, own.pools, strict=True):
                if pool.full is not None and (tile := memory_at(machine.chip, pool.tile)) in places:
                    empty = (pool.depth * present - objects[at]).clip(0) * pool.type.nbytes
                    held[places[tile]] -= empty
        return np.asarray(held / np.array([usage.limit for usage in usages])[:, None])

    kinds = [machine.chip.title_of(usage.tile) for usage in usages]
    rows = [
        Row.single(
            at, f"{kinds[at]}s of {in_bytes(each.limit)}", each.tile, in_bytes(each.need), None
        )
        for at, each in enumerate(usages)
    ]
    rows.sort(key=lambda row: row.group)
    note = "The share of a tile's memory that holds data: what is set aside, less empty buffers."
    return Gauge("Memory in use", note, "#2f8f5b", rows, shares, BANDS, is_sparse=True)


def _fifos(trace: Trace) -> Gauge:
    counters, objects = trace.occupancy
    counted = {at: counter for at, counter in enumerate(counters) if counter}
    longest = max((objects.most(at) for at, c in counted.items() if not c.capacity), default=0)
    capacities = np.array([(each and each.capacity) or longest or 1 for each in counters])
    is_replicated = any(track.instance is not None for track in trace.tracks)
    is_banded = is_replicated and not trace.launches

    def row(at: int, counter: Counter) -> Row:
        name, part, tile, capacity = counter
        if not (capacity and part and tile):
            return Row.single(at, "instructions", tile, name, part)
        group = part if is_banded else trace.chip.title_of(tile)
        return Row.single(at, group, tile, f"{name} ×{capacity}", part)

    def shares(bins: int, start: float, end: float) -> Array:
        return np.asarray(objects.binned(len(counters), bins, start, end) / capacities[:, None])

    rows = sorted((row(*each) for each in counted.items()), key=lambda row: row.group)
    if not any(counter.capacity for counter in counted.values()):
        note = (
            f"Instructions issued and not begun. 100% is the longest queue of the run, {longest:,}."
        )
        return Gauge("Queue lengths", note, _FULLNESS, rows, shares)
    note = (
        "The share of each pool's buffers that are written, and not yet released by their reader."
    )
    return Gauge("Fifo occupancy", note, _FULLNESS, rows, shares, BANDS if is_banded else None)


def _carried(
    trace: Trace, medium: Medium
) -> tuple[list[Row], Callable[[int, float, float], Array]]:
    found, rows = trace.traffic, []
    for at, carrier in enumerate(found.carriers):
        if carrier.kind == medium:
            group = "streams" if carrier.fifo else {"link": "links", "dram": "DRAM"}[medium]
            tile = carrier.hops[0][0] if carrier.fifo and carrier.hops else carrier.tile
            rows.append(Row.single(at, group, tile, carrier.name, carrier.fifo))
    return rows, found.over_time


def _links(trace: Trace) -> Gauge:
    note = "The share of the time in which each was carrying data."
    bands = BANDS if trace.instructions.track.size else None
    return Gauge("Link traffic", note, "#1668c4", *_carried(trace, "link"), bands)


def _dram(trace: Trace) -> Gauge:
    note = "The share of the time in which each was being read or written."
    return Gauge("DRAM traffic", note, CAUSE_COLOURS["DDR"], *_carried(trace, "dram"))
