"""The bottleneck of a run: what limits it, in words.

Stalls for want of a buffer or at barriers are blamed first, if they leave even the busiest part
at rest for long. Otherwise the largest cause on the critical path is blamed. docs/profiling.md
gives the rules.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from tileviz.analysis.activity import computing, over_time, trace_of
from tileviz.analysis.critical_path import critical_path
from tileviz.analysis.units import in_rate, in_seconds, percent
from tileviz.findings import listed, plural
from tileviz.layout import Array
from tileviz.machine import HOST, HostChannel
from tileviz.sim import Run, logged
from tileviz.trace import BUSY, DDR, KERNEL, LAUNCH, STREAM, SYNC, Carrier, LaunchSpan, Trace, Track

LimitKind = Literal[
    "kernel", "stream", "DDR", "launch", "launches", "buffering", "imbalance", "sync", "unknown"
]

_CULPRITS: dict[LimitKind, str] = {
    "kernel": "the kernel",
    "stream": "a stream or link",
    "DDR": "DDR",
    "launch": "launching transfers",
    "launches": "its launches",
    "buffering": "buffering",
    "imbalance": "imbalance",
    "sync": "synchronisation",
    "unknown": "something unknown",
}
_SATURATED = 0.7  # of the time; a resource that is busier has little left to give
_NOTABLE = 0.2  # the smallest loss that is blamed for anything
_UNEVEN = 2 / 3  # the mean core's work against the busiest one's
_LEVEL = 0.95  # of the busiest; what is as busy as this is no less a limit
_NAMED = 3  # parts in one sentence


class Limit(NamedTuple):
    """What limits a run, why, and where to look."""

    kind: LimitKind
    reason: str
    nodes: tuple[str, ...] = ()  # the workers or fifos to look at
    on_chip: "Limit | None" = None  # where the launch takes longer than the cycles: their limit

    @property
    def of_cycles(self) -> "Limit":
        """The limit of the cycles alone, without the launch, which no edit shortens."""
        return self.on_chip or self

    @property
    def culprit(self) -> str:
        return "the launch" if self.on_chip else _CULPRITS[self.kind]

    @property
    def title(self) -> str:
        return "The limit is unknown" if self.kind == "unknown" else f"Limited by {self.culprit}"

    def __repr__(self) -> str:
        text, inner = f"{self.title}: {self.reason}", self.on_chip
        return f"{text} On the chip, by {inner.culprit}: {inner.reason}" if inner else text


def limit(subject: Run | Trace) -> Limit:
    """Return what most of a run's time goes on, its launch included. A Run must be ok."""
    trace = trace_of(subject)
    if isinstance(subject, Run) and subject.uncosted:
        return _unknown(subject)
    found = _limit_of_cycles(subject, trace)
    launch = trace.chip.launch_of(trace.end)
    seconds = trace.end / trace.chip.clock_hz + launch
    if launch <= seconds / 2:
        return found
    reason = f"{in_seconds(launch)} of {in_seconds(seconds)} passes before the first cycle."
    return Limit("launch", reason, found.nodes, found)


def _limit_of_cycles(subject: Run | Trace, trace: Trace) -> Limit:
    """Return the limit on the chip. Of several launches, that is the limit of the longest."""
    longest = max(trace.periods, key=lambda launch: launch.end - launch.ready)
    starting = sum(launch.ready - launch.start for launch in trace.launches)
    causes = critical_path(subject).cycles.sum(axis=0)
    if starting > max(causes[KERNEL], causes[STREAM] + causes[DDR]):
        count, share = len(trace.launches), percent(starting / trace.end)
        return Limit("launches", f"{share} of the run goes on changing between {count:,} of them.")
    found = _Bottleneck(subject, longest).limit()
    if not trace.launches[1:]:
        return found
    share = percent((longest.end - longest.start) / (trace.end or 1))
    opening = f"the longest launch, '{longest.name}', takes {share} of the run. In it,"
    return found._replace(reason=f"{opening} {found.reason}")


def _unknown(run: Run) -> Limit:
    """Return the verdict on a run that calls kernels with no cost, any of which may limit it."""
    names = run.uncosted
    reason = (
        f"{listed(names)} {'has' if len(names) == 1 else 'have'} no cost, so no edit can be judged "
        f'either. State one, as in tv.iron.model("{names[0]}", cycles=500) for an IRON script, '
        "or with @tv.model(cycles=500)."
    )
    return Limit("unknown", reason)


class _Bottleneck:
    """Finds the limit of the cycles from a Trace. A Run only adds details about its transfers."""

    def __init__(self, subject: Run | Trace, launch: LaunchSpan) -> None:
        self.path, self.trace = critical_path(subject), trace_of(subject)
        self.launch, self.whole = launch, "the launch" if self.trace.launches[1:] else "the run"
        if self.trace.launches:
            self.path = self.path.between(launch.ready, launch.end)
        self.run = subject if isinstance(subject, Run) else None
        self.traffic, self.cycles = self.trace.traffic, (launch.end - launch.ready) or 1
        self.shares = self.path.cycles.sum(axis=0) / self.cycles  # by cause

    def limit(self) -> Limit:
        if not self.trace.end:
            return Limit("launch", "there are none, and nothing else to do.")
        shares, (for_buffers, for_syncs) = self.shares, self._waits()
        if (lost := self._lost_between(for_buffers)) >= max(_NOTABLE, shares[LAUNCH]):
            return self._buffering(for_buffers, lost)
        if (lost := self._lost_between(for_syncs)) >= max(_NOTABLE, shares[LAUNCH]):
            barriers = plural(self.trace.barriers.syncs, "barrier")
            reason = f"{barriers} make the host and its queues take turns, {self._resting(lost)}"
            return Limit("sync", reason)
        _, explain = max(
            (shares[KERNEL], self._computing),
            (shares[STREAM] + shares[DDR], self._moving),
            (shares[LAUNCH], self._launching),
            (shares[SYNC], self._synchronising),
            key=lambda pair: pair[0],
        )
        return explain()

    def _waits(self) -> tuple[Array, Array]:
        """Return the steps of the path that begin as a buffer comes free, and as a sync ends."""
        buffers, syncs = [], []
        # A rendezvous waits for the other end to be ready, and no buffer could be added to it.
        pools = self.run.machine.pools if self.run and self.run.machine else ()
        rendezvous = {pool.node for pool in pools if pool.is_rendezvous}
        for at, (node, wait, acquirer, *_) in enumerate(self.trace.dependencies):
            if node in rendezvous:
                continue
            if acquirer == HOST and wait == "barrier" and self.trace.barriers.syncs:
                syncs.append(at)
            # A channel that sends is blocked by its stream, and the host by a queue.
            elif acquirer and wait == "blocked" and not self.trace.tracks[acquirer].sends:
                buffers.append(at)
        waited = self.path.dependency
        return np.flatnonzero(np.isin(waited, buffers)), np.flatnonzero(np.isin(waited, syncs))

    def _lost_between(self, steps: Array) -> float:
        """Return the share of the run for which even the busiest part rests between some steps."""
        starts = self.path.start[steps].tolist()
        if len(set(starts)) < 2:
            return 0
        first, last = starts[0], starts[-1]
        loads = over_time(self.trace, 1, first, last)[:, BUSY, 0], self.traffic.shares(first, last)
        return float((1 - np.concatenate(loads).max()) * (last - first) / self.cycles)

    def _buffering(self, waits: Array, lost: float) -> Limit:
        counts = Counter(self.path.dependency[waits].tolist()).most_common()
        names = tuple(dict.fromkeys(self.trace.dependencies[at].node for at, _ in counts))
        # A command queue is a core that runs no worker, and its tokens belong to no fifo.
        waiter = self.trace.tracks[self.trace.dependencies[counts[0][0]].acquirer or HOST]
        who = f"the two ends of {_some(names)}" if waiter.part else "the queues"
        return Limit(
            "buffering", f"{who} take turns for want of a free buffer, {self._resting(lost)}", names
        )

    def _computing(self) -> Limit:
        chip, share, names = self.trace.chip, self.shares[KERNEL], tuple(self._parts(KERNEL))
        reason = f"{percent(share)} of the critical path is computing in {_some(names)}"
        cores = [at for at in self.launch.tracks if _is_worker(self.trace.tracks[at])]
        if not cores:
            return Limit("kernel", f"{reason}.", names)
        busy, title = computing(self.trace)[cores] / self.cycles, chip.titles["core"]
        on_path = self.path.by_track(self.trace)[cores, KERNEL]  # which settles a tie
        busiest = self.trace.tracks[cores[np.lexsort((on_path, busy))[-1]]]
        # Between barriers, a different core may be the slowest each time.
        most = share if self.trace.barriers.syncs else busy.max()
        if busy.mean() < _UNEVEN * most:
            who = f"the slowest {title} of each phase" if most > busy.max() else f"'{busiest.name}'"
            reason = (
                f"{who} computes for {percent(most)} of {self.whole}, and the average of the "
                f"{plural(len(cores), title)} for {percent(busy.mean())}."
            )
            return Limit("imbalance", reason, (busiest.part or busiest.name,))
        available = chip.cores
        reason += f", with {len(cores):,} of {plural(available, title)} in use"
        if busy.max() < _SATURATED * share:
            reason += f" and none busy for over {percent(busy.max())} of {self.whole}"
        elif (level := np.count_nonzero(busy >= _LEVEL * busy.max())) > 1:
            reason += f" and {'all' if level == len(cores) else f'{level:,}'} about as busy"
        return Limit("kernel", f"{reason}.", names)

    def _moving(self) -> Limit:
        start, carriers = self.launch.ready, self.traffic.carriers
        loads = self.traffic.shares(start, start + self.cycles)
        moving, highest = self.shares[STREAM] + self.shares[DDR], loads.max(initial=0)
        names = tuple(dict.fromkeys((*self._parts(DDR), *self._parts(STREAM))))
        opening = f"{percent(moving)} of the critical path is moving data"
        if highest < _SATURATED * moving:
            most = percent(max(highest, 0.01))
            slack = f"Nothing that carries it is busy for over {most} of {self.whole}"
            if self.shares[DDR] > self.shares[STREAM]:
                reason = (
                    f"{opening} for {_some(names)}. {slack}: the wait is latency, not bandwidth."
                )
                return Limit("DDR", reason, names)
            names = tuple(self._parts(STREAM))
            return Limit("stream", f"{opening} through {_some(names)} in turn. {slack}.", names)
        # A full memory holds its streams back, so it is blamed even if one of them is as busy.
        parts = self.path.by_part(self.trace)
        level = np.flatnonzero(loads >= _LEVEL * highest).tolist()

        def blame(at: int) -> tuple[bool, int, float]:
            return carriers[at].kind == "dram", parts.get(carriers[at].fifo or "", 0), loads[at]

        at = max(level, key=blame)
        carrier, load = carriers[at], percent(loads[at])
        reason = f"{opening}, and {self._carrier(carrier)} is busy for {load} of {self.whole}."
        if carrier.kind == "dram":
            return Limit("DDR", reason + self._waste(at), names)
        others = [carriers[other] for other in level if other != at]
        fifos = [each.fifo for each in others if each.fifo]
        if others:
            are_named = len(fifos) == len(others) <= _NAMED
            who = listed(fifos) if are_named else plural(len(others), "other")
            reason += f" So {'is' if len(others) == 1 else 'are'} {who}."
        return Limit("stream", reason, (carrier.fifo, *fifos) if carrier.fifo else names)

    def _waste(self, carrier: int) -> str:
        """Say how much of a bus's time goes on more than its bytes need, if that is notable."""
        if not self.run:
            return ""
        machine, log = logged(self.run)
        channels, bus = machine.channels.items(), carrier - len(machine.streams)
        on_bus = {at for at, each in channels if isinstance(each, HostChannel) and each.bus == bus}
        on_bus.intersection_update(self.launch.tracks)
        jobs = [job for job in log.transfers if job.channel in on_bus and job.bus_cycles]
        if not jobs:
            return ""
        moved = sum(job.nbytes for job in jobs)
        waste = 1 - moved / machine.buses[bus].bandwidth / sum(job.bus_cycles for job in jobs)
        return (
            f" Short or scattered rows cost {percent(waste)} of that." if waste > _NOTABLE else ""
        )

    def _launching(self) -> Limit:
        transfers = "transfers"
        if self.run and (log := self.run.log):
            own = self.launch.tracks
            copies = sum(len(each.entries) // 3 for each in log.copies if each.actor in own)
            transfers = plural(sum(t.channel in own for t in log.transfers) + copies, "transfer")
        work = f"starting and finishing {transfers}, not moving their data"
        if self.trace.chip.costs.start:
            work = f"starting the cores, and {work}"
        reason = f"{percent(self.shares[LAUNCH])} of the critical path is {work}."
        return Limit("launch", reason, tuple(self._parts(LAUNCH)))

    def _synchronising(self) -> Limit:
        reason = (
            f"{percent(self.shares[SYNC])} of the critical path is the cost of "
            f"{plural(self.trace.barriers.syncs, 'barrier')} and what goes with them."
        )
        return Limit("sync", reason)

    def _parts(self, cause: int) -> list[str]:
        """Return the parts with the most of a cause on the path, down to a tenth of the most."""
        only = self.path._replace(cycles=self.path.cycles[:, [cause]])
        parts = only.by_part(self.trace)
        most = max(parts.values(), default=0)
        return [name for name, cycles in parts.items() if cycles >= most / 10]

    def _carrier(self, carrier: Carrier) -> str:
        if carrier.bandwidth is None:
            return f"the {carrier.name}"
        rate = in_rate(carrier.bandwidth * self.trace.chip.clock_hz, "B")
        name = f"'{carrier.name}'"
        return f"the {rate} stream of {name}" if carrier.fifo else f"{name} ({rate})"

    def _resting(self, lost: float) -> str:
        return f"so even the busiest part stands still for {percent(lost)} of {self.whole}."


def _is_worker(track: Track) -> bool:
    """Return whether a track is there to compute, and could share that work with another."""
    return track.unit == "core" and track.part is not None and track.cause == "kernel"


def _some(names: Sequence[str]) -> str:
    if len(names) <= _NAMED:
        return listed(names) if names else "the host's program"
    return f"'{names[0]}' and {len(names) - 1:,} others"
