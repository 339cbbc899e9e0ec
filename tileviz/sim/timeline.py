"""Writes a run's Trace from its EventLog. Each table is worked out when it is first read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tileviz.ir.printer import numbered_lines
from tileviz.layout import Array
from tileviz.machine import HOST, Actor, Channel, Core, HostChannel, Machine
from tileviz.sim.log import EventLog
from tileviz.trace import (
    CAUSES,
    DDR,
    KERNEL,
    LAUNCH,
    NEVER,
    PASSAGES,
    PHASES,
    STREAM,
    SYNC,
    BarrierEvents,
    Carrier,
    Cause,
    CauseSpans,
    Counter,
    Instructions,
    Intervals,
    LaunchSpan,
    Medium,
    Occupancy,
    Phase,
    Spans,
    TokenEvents,
    Trace,
    Track,
    Traffic,
    WakeEdges,
    concatenated,
)
from tileviz.trace.intervals import groups

_BARRIER, _CACHE, _IDLE = map(PHASES.index, ("barrier", "cache", "idle"))
_CAUSES_OF_WORK = {
    "compute": KERNEL,
    "load": DDR,
    "store": DDR,
    "exchange": STREAM,
    "issue": LAUNCH,
}
_MEDIA: dict[Phase, Medium] = {"load": "dram", "store": "dram", "exchange": "link"}


class _Route(NamedTuple):
    """Traffic that crosses the same carriers, and the cycles for which a unit of it holds each."""

    traffic: Intervals
    costs: dict[int, float]


class SimulatedTrace(Trace):
    """The Trace of a simulated run."""

    def __init__(self, machine: Machine, log: EventLog) -> None:
        self.name, self.chip, self.end = machine.name, machine.chip, log.end
        self.dependencies, self._machine, self._log = log.dependencies, machine, log

    @cached_property
    def tracks(self) -> Sequence[Track]:  # type: ignore[override]
        return [_track(self._machine, actor) for actor in self._machine.actors]

    @cached_property
    def launches(self) -> Sequence[LaunchSpan]:  # type: ignore[override]
        groups, end = self._machine.launches, self.end
        times = [*self._log.launched, *[end] * (len(groups) + 1)]  # a hang leaves some unstarted
        return [
            LaunchSpan(each.name, each.actors, start, min(start + each.cycles, stop), stop)
            for each, start, stop in zip(groups, times, times[1:], strict=False)
        ]

    @cached_property
    def statements(self) -> Sequence[str]:  # type: ignore[override]
        if not self._log.instructions:
            return ()
        lines, places = numbered_lines(self._machine.host.program)
        return [lines[at].strip() for at in places]

    @cached_property
    def _work(self) -> Array:
        return np.concatenate([np.zeros((6, 0), np.int64), *self._log.instructions], axis=1)

    @cached_property
    def instructions(self) -> Instructions:  # type: ignore[override]
        return Instructions(*self._work[:5])

    @cached_property
    def tokens(self) -> TokenEvents:  # type: ignore[override]
        logs, firsts = self._log.tokens, [each.earlier for each in self.dependencies]
        counts = [
            max(log.given, log.wanted) - first for log, first in zip(logs, firsts, strict=True)
        ]
        given, wanted = columns = np.full((2, sum(counts)), NEVER)
        row = 0
        for log, first, count in zip(logs, firsts, counts, strict=True):
            for column, times in (
                (given, log.posted[first : log.given]),
                (wanted, log.asked[first : log.wanted]),
            ):
                column[row : row + len(times)] = times
            row += count
        if origin := self._log.origin:
            columns[columns < NEVER] = (columns[columns < NEVER] - origin).clip(0)
        return TokenEvents(np.repeat(np.arange(len(counts), dtype=np.int32), counts), given, wanted)

    @cached_property
    def _acquirers(self) -> Array:
        return np.array([each.acquirer or HOST for each in self.dependencies], np.int32)

    @cached_property
    def _launched(self) -> Array:
        """The tracks that take some cycles to start, at each call."""
        processors = self._machine.processors.items() if self.chip.costs.start else ()
        started = (at for at, each in processors if each.done is not None and each.start is None)
        return np.fromiter(started, np.int64)

    @cached_property
    def spans(self) -> Spans:  # type: ignore[override]
        track, phase, statement, start, _, worked = self._work
        ended = {at: time for at, time in self._log.finished.items() if time < self.end}
        tracks, times = np.array([[*ended], [*ended.values()]], np.int64)
        parts: list[Sequence[Array | int]] = [
            (track, phase, start, worked, -1, statement),
            self._barrier_spans(),
            (tracks, _IDLE, times, self.end, -1, -1),
            (self._launched, _IDLE, 0, self.chip.costs.start, -1, -1),
        ]
        others = concatenated(Spans, parts)
        others = others._replace(end=others.end.clip(max=self.end))
        others, waits = Spans(*(each[others.start < others.end] for each in others)), self._waits()
        both = zip(waits, others, strict=True)
        spans = Spans(*(np.append(w, o.astype(w.dtype)) for w, o in both))
        return self._idle_between_launches(spans) if self.launches else spans

    def _idle_between_launches(self, spans: Spans) -> Spans:
        """Cut spans to their launches. A track that is not on the chip waits for nothing."""
        tracks, (first, last) = np.arange(len(self.tracks)), self.lifetimes.T
        start = np.maximum(spans.start, first[spans.track])
        own = spans._replace(start=start, end=np.minimum(spans.end, last[spans.track]))
        before, after = (tracks, _IDLE, 0, first, -1, -1), (tracks, _IDLE, last, self.end, -1, -1)
        every = concatenated(Spans, [own, before, after])
        return Spans(*(column[every.start < every.end] for column in every))

    def _waits(self) -> Spans:
        """Return the waits for tokens, but for those at barriers that were passed."""
        dependency, given, wanted = self.tokens
        rows = np.flatnonzero((wanted < given) & (wanted < self.end))
        phases = np.array([PHASES.index(each.wait) for each in self.dependencies], np.int8)
        at_barrier = np.flatnonzero(phases[dependency[rows]] == _BARRIER)
        # A barrier that was passed is in `barriers`. The host may be at one that never will be.
        is_host = self._acquirers[dependency[rows[at_barrier]]] == HOST
        events = self.barriers
        last = events.released[events.track[events.first] == HOST].max(initial=-1)
        waits = rows[at_barrier]
        is_passed = np.where(is_host, wanted[waits] < last, given[waits] <= self.end)
        rows = np.delete(rows, at_barrier[is_passed])
        dependency, given = dependency[rows], given[rows]
        phase, track = phases[dependency], self._acquirers[dependency]
        if HOST in self._log.finished:
            # The work is done, so to wait for what never comes is to be idle.
            is_over = given > self.end
            phase[is_over], dependency[is_over] = _IDLE, -1
        unknown = np.full(len(rows), -1, np.int32)
        return Spans(track, phase, wanted[rows], given.clip(max=self.end), dependency, unknown)

    def _barrier_spans(self) -> Spans:
        """Return the waits at barriers. Only those who ask for a barrier are held at it."""
        events = self.barriers
        passage, statement, dependency, released = (
            each.repeat(events.size)
            for each in (events.passage, events.statement, events.dependency, events.released)
        )
        is_first = np.zeros(len(passage), bool)
        is_first[events.first] = True
        is_hosts = (events.track[events.first] == HOST).repeat(events.size)
        is_group = (passage == PASSAGES.index("sync")) & ~is_hosts
        rows = (is_first | is_group) & (passage != PASSAGES.index("cache"))
        columns = events.track, events.arrived, released, dependency, statement
        track, start, end, dependency, statement = (each[rows] for each in columns)
        known = statement if self._log.instructions else np.full(len(track), -1)
        return Spans(track, np.full(len(track), _BARRIER), start, end, dependency, known)

    @cached_property
    def barriers(self) -> BarrierEvents:  # type: ignore[override]
        logged, origin = self._log.barriers, self._log.origin
        heads = [
            (
                PASSAGES.index(e.passage),
                e.statement,
                e.dependency,
                e.released - origin,
                len(e.actors),
            )
            for e in logged
        ]
        none = np.zeros(0, np.int64)
        tracks = np.concatenate([none, *(event.actors for event in logged)])
        arrived = np.concatenate([none, *(event.arrived for event in logged)]) - origin
        parts = [(*np.array(heads, np.int64).reshape(-1, 5).T, tracks, arrived.clip(0))]
        track, phase, statement, start, end = self.instructions
        rows = np.flatnonzero(phase == _CACHE)
        caches = np.broadcast_arrays(PASSAGES.index("cache"), statement[rows], -1, end[rows], 1)
        parts.append((*caches, track[rows], start[rows]))
        locks = (at for at, each in enumerate(self.dependencies) if each.wait == "barrier")
        parts += [self._lock_events(at) for at in locks if self._log.tokens[at].givers]
        return BarrierEvents(*map(np.concatenate, zip(*parts, strict=True)))

    def _lock_events(self, at: int) -> tuple[Array, ...]:
        """Return one actor's waits for a lock. If it finds the lock ready, it meets nobody."""
        rows = self.tokens.rows_of(at)
        times = np.stack([self.tokens.wanted[rows], self.tokens.given[rows]], axis=1)
        times = times[times.max(axis=1) <= self.end]
        givers = self._givers(at)[: len(times)]
        pairs = np.stack([np.full(len(times), self._acquirers[at]), givers], axis=1)
        is_there = np.stack([np.ones(len(times), bool), times[:, 1] > times[:, 0]], axis=1)
        heads = np.broadcast_arrays(PASSAGES.index("lock"), -1, at, times.max(axis=1))
        return (*heads, is_there.sum(axis=1), pairs[is_there], times[is_there])

    def _givers(self, at: int) -> Array:
        return np.array(self._log.tokens[at].givers[self.dependencies[at].earlier :], np.int64)

    @cached_property
    def edges(self) -> WakeEdges:  # type: ignore[override]
        dependency, given, wanted = self.tokens
        # The edges of a group's barrier come from its events.
        is_own = [each.wait != "barrier" or each.releaser is not None for each in self.dependencies]
        rows = np.flatnonzero((wanted < given) & (given <= self.end))
        rows = rows if all(is_own) else rows[np.array(is_own)[dependency[rows]]]
        dependency, end = dependency[rows], given[rows]
        releasers = [
            d.acquirer or HOST if d.releaser is None else d.releaser for d in self.dependencies
        ]
        track, source = self._acquirers[dependency], np.array(releasers, np.int64)[dependency]
        cause = np.full(len(rows), STREAM)
        edges = WakeEdges(track, dependency, end, end.copy(), source, end.copy(), cause)
        for at in (at for at, log in enumerate(self._log.tokens) if log.givers):
            mine = dependency == at
            source[mine] = self._givers(at)[rows[mine] - self.tokens.rows_of(at).start]
        self._follow_streams(edges, rows)
        self._follow_copies(edges)
        barriers = self._barrier_edges()
        return concatenated(WakeEdges, [edges, barriers]) if len(barriers.track) else edges

    def _barrier_edges(self) -> WakeEdges:
        """Return an edge from the last of a group to come to a barrier, to each of the group."""
        events = self.barriers
        is_group = (events.passage == PASSAGES.index("sync")) & (events.track[events.first] != HOST)
        rows = is_group.repeat(events.size)
        each = (events.dependency, events.released, events.last, events.came)
        dependency, end, source, sent = (column.repeat(events.size)[rows] for column in each)
        columns = np.broadcast_arrays(events.track[rows], dependency, end, end, source, sent, SYNC)
        return WakeEdges(*(column[events.arrived[rows] < end] for column in columns))

    def _follow_streams(self, edges: WakeEdges, tokens: Array) -> None:
        """Date each receiver's edge by its object's last byte, which left a latency earlier."""
        for at, stream in enumerate(self._machine.streams):
            for _, rows, lengths in self._receptions(at):
                waits = slice(*np.searchsorted(tokens, (rows.start, rows.stop)))
                edges.resumed[waits] += lengths[tokens[waits] - rows.start]
                edges.sent[waits] = (edges.resumed[waits] - stream.latency).clip(0)

    def _follow_copies(self, edges: WakeEdges) -> None:
        """Date each wait for a core's own copies by the issue of the one that ends last."""
        logs = defaultdict(list)
        for log in self._log.copies:
            logs[log.actor].append(log)
        rows = np.flatnonzero(edges.source == edges.track)
        for actor, mine in groups(edges.track[rows]):
            if entries := [log.entries for log in logs[actor]]:
                issued, done = (np.concatenate([each[at::3] for each in entries]) for at in (0, 1))
                order, waits = np.argsort(done), rows[mine]
                last = order[np.searchsorted(done[order], edges.end[waits])]
                causes = [DDR if log.on_chip is None else STREAM for log in logs[actor]]
                edges.sent[waits] = issued[last]
                edges.cause[waits] = np.repeat(causes, [len(each) // 3 for each in entries])[last]

    def _receptions(self, stream: int) -> Iterator[tuple[int, slice, Array]]:
        """Yield each receiver's dependency of arrivals, its tokens' rows, and their cycles."""
        bandwidth = self._machine.streams[stream].bandwidth
        for at, ends in self._log.streams[stream].ends.items():
            rows, first = self.tokens.rows_of(at), self.dependencies[at].earlier
            lengths = np.diff(np.array(ends, np.int64) // bandwidth, prepend=0)
            yield at, rows, lengths[first:][: rows.stop - rows.start]

    def _bursts(self, stream: int) -> Intervals:
        """Return when a stream's sender was sending."""
        log, bandwidth = self._log.streams[stream], self._machine.streams[stream].bandwidth
        ends = np.array(log.times[1:], np.int64) - self._log.origin
        return Intervals.of(0, ends - np.diff(np.array(log.positions, np.int64) // bandwidth), ends)

    @cached_property
    def causes(self) -> CauseSpans:  # type: ignore[override]
        track, phase, _, start, end = self.instructions
        of_phase = np.array([_CAUSES_OF_WORK.get(each, SYNC) for each in PHASES])
        events = self.barriers
        is_hosts = (events.passage == PASSAGES.index("sync")) & (events.track[events.first] == HOST)
        issued = concatenated(
            CauseSpans,
            [
                (track, of_phase[phase], start, end),
                (HOST, SYNC, events.came[is_hosts], events.released[is_hosts]),
            ],
        )
        order = np.argsort(issued.start, kind="stable")
        parts: list[Sequence[Array | int]] = [[column[order] for column in issued]]
        parts.append((self._launched, LAUNCH, 0, self.chip.costs.start))
        for at, channel in self._machine.channels.items():
            if isinstance(channel, HostChannel):
                parts += [(at, *each) for each in self._transfer_causes(at, channel)]
        return concatenated(CauseSpans, parts)

    def _transfer_causes(self, at: int, channel: HostChannel) -> Iterator[tuple[int, Array, Array]]:
        """Yield the time that a host's channel spent on its stream, and on starting and ending."""
        _, given, wanted = self.tokens
        costs = self.chip.costs
        if channel.sends:
            _, starts, ends, _ = self._bursts(channel.stream)
            yield STREAM, starts, ends
            tasks = self.tokens.rows_of(channel.tasks)
            begun = np.maximum(given[tasks], wanted[tasks]).clip(max=self.end)
            yield LAUNCH, begun, begun + costs.read_start
            return
        for dependency, rows, lengths in self._receptions(channel.stream):
            if self._acquirers[dependency] == at:
                begun = np.maximum(given[rows], wanted[rows]).clip(max=self.end)
                yield STREAM, begun, begun + lengths
        done = np.array([t.done_at for t in self._log.transfers if t.channel == at], np.int64)
        yield LAUNCH, done[done < NEVER] - costs.write_end, done[done < NEVER]

    @cached_property
    def occupancy(self) -> Occupancy:  # type: ignore[override]
        """The full buffers of each of the Machine's pools, and then each queue's instructions."""
        (_, given, wanted), rows_of = self.tokens, self.tokens.rows_of
        counters, parts = list[Counter | None](), []
        for at, pool in enumerate(self._machine.pools):
            if pool.free is None or pool.full is None:
                counters.append(None)
                continue
            name = f"{pool.node}[{pool.offset}:]" if pool.offset else pool.node
            counters.append(Counter(name, pool.node, pool.tile, pool.depth))
            full, free = self.dependencies[pool.full], self.dependencies[pool.free]
            before = full.earlier - free.earlier + free.initial
            parts.append(Intervals.of(at, np.zeros(1, np.int64), NEVER, before))
            parts.append(Intervals.of(at, given[rows_of(pool.full)], NEVER, 1))
            parts.append(Intervals.of(at, given[rows_of(pool.free)], NEVER, -1))
        for queue in self._machine.queues.values():
            issued, begun = given[rows := rows_of(queue.tasks)], wanted[rows]
            parts.append(Intervals.of(len(counters), issued, np.maximum(issued, begun)))
            counters.append(Counter(queue.name, None, queue.tile, None))
        return Occupancy(counters, Intervals.joined(parts))

    @cached_property
    def traffic(self) -> Traffic:  # type: ignore[override]
        """The load on the Machine's streams, then on its buses, then on cores that move data."""
        sent = [self._bursts(stream) for stream in range(len(self._machine.streams))]
        routes = [_Route(each, _stream_costs(self._machine, at)) for at, each in enumerate(sent)]
        routes += [*self._transfer_routes(sent), *self._copy_routes()]
        carriers = list(_carriers(self._machine))
        track, phase, _, start, end = self.instructions
        for work, medium in _MEDIA.items():
            rows = np.flatnonzero(phase == PHASES.index(work))
            for at, mine in groups(track[rows]):
                actor, mine = self._machine.actors[at], rows[mine]
                routes.append(_Route(Intervals.of(0, start[mine], end[mine]), {len(carriers): 1}))
                carriers.append(Carrier(f"{work} by {actor.name}", medium, None, tile=actor.tile))
        costs = np.zeros((len(carriers), len(routes)))
        for at, route in enumerate(routes):
            costs[list(route.costs), at] = list(route.costs.values())
        numbered = (r.traffic._replace(lane=r.traffic.lane + at) for at, r in enumerate(routes))
        return Traffic(carriers, Intervals.joined(numbered), costs)

    def _transfer_routes(self, sent: list[Intervals]) -> Iterator[_Route]:
        """Yield the fills and drains. Each holds its bus while its bytes are on the stream."""
        machine, every = self._machine, self._log.transfers
        for at, rows in groups(np.array([each.channel for each in every], np.int64)):
            channel, transfers = machine.actors[at], [every[row] for row in rows]
            assert isinstance(channel, HostChannel)
            bandwidth, moving = machine.streams[channel.stream].bandwidth, sent[channel.stream]
            per_byte = np.array([each.bus_cycles / each.nbytes for each in transfers])
            owners = np.searchsorted([each.done_at for each in transfers[:-1]], moving.end)
            first = len(machine.streams)
            yield _Route(moving._replace(rate=per_byte[owners]), {first + channel.bus: bandwidth})
            if (wider := machine.buses[channel.bus].within) is not None:
                yield _Route(moving, {first + wider: bandwidth / machine.buses[wider].bandwidth})

    def _copy_routes(self) -> Iterator[_Route]:
        """Yield the copies. Each loads its buses evenly, from its issue until it is done."""
        machine = self._machine
        for actor, _, is_read, page_bytes, entries, on_chip in self._log.copies:
            paths = machine.processors[actor].paths_of(is_read) if on_chip is None else [on_chip]
            issued, done = (np.array(entries[column::3], np.int64) for column in (0, 1))
            boxes = entries[2::3]
            copies = np.repeat(np.arange(len(boxes)), list(map(len, boxes)))
            for bank, pages in groups(np.frombuffer(b"".join(map(bytes, boxes)), np.uint8)):
                rows, counts = np.unique(copies[pages], return_counts=True)
                rates = counts * page_bytes / (done - issued).clip(1)[rows]
                path = paths[bank]
                crossed = (bus for leg in path for bus in (leg.bus, *leg.onward))
                costs = {
                    len(machine.streams) + at: 1 / machine.buses[at].bandwidth for at in crossed
                }
                yield _Route(Intervals.of(0, issued[rows], done[rows], rates), costs)


def _track(machine: Machine, actor: Actor) -> Track:
    part = machine.part_of(actor)
    if isinstance(actor, Channel):
        phase: Phase = "exchange"
        if isinstance(actor, HostChannel):
            phase = "load" if actor.sends else "store"
        cause: Cause = CAUSES[_CAUSES_OF_WORK[phase]]
        track = Track(actor.name, "channel", actor.tile, part, phase, cause)
        return track._replace(sends=actor.sends, number=actor.number)
    assert isinstance(actor, Core)
    # A core that loads or stores is busy only to issue its copies; their own time is an edge's.
    cause = "kernel" if actor.work == "compute" else "launch"
    unit = "core" if actor.tile else "host"
    return Track(actor.name, unit, actor.tile, part, actor.work, cause, actor.instance)  # type: ignore[arg-type]


def _stream_costs(machine: Machine, at: int) -> dict[int, float]:
    """Return the part of each carrier that a stream takes while it sends."""
    stream, first = machine.streams[at], len(machine.streams)
    links = {first + bus: stream.bandwidth / machine.buses[bus].bandwidth for bus in stream.buses}
    return {at: 1, **links}


def _carriers(machine: Machine) -> Iterator[Carrier]:
    for stream in machine.streams:
        yield Carrier(stream.fifo, "link", stream.bandwidth, stream.hops, fifo=stream.fifo)
    yield from map(Carrier.of, machine.buses)
