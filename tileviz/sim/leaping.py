"""Leaps over the steady state of a long transfer, in a run that computes no values.

One shim channel sets the pace: now and then it pauses until the array is at rest. If the array is
then as it was at an earlier pause, only later, it will go on repeating that period for as long as
the transfers last. So the clocks are moved on by many periods at once, and the transfers are cut by
as much. The trace is exactly that of a run that took every step.
"""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tileviz import limits
from tileviz.machine import Channel, Machine, Processor, TileChannel
from tileviz.sim.descriptors import bytes_per_round
from tileviz.sim.scheduler import Pause, Scheduler, Task, Tokens, frame_of
from tileviz.sim.streams import Step, Wire
from tileviz.sim.unrolling import Repeat, Unrolled

STRIDE = 48  # objects between two pauses; a multiple of the usual depths
_PAUSES = 64  # before the search is given up
_SHORTEST = 4 * STRIDE


class _Transfer(NamedTuple):
    steps: Iterator[Step]  # those that remain
    size: int  # the bytes of each


class _Moment(NamedTuple):
    """The array at rest."""

    now: int
    places: Any  # where each worker is in its Program
    transfers: Mapping[int, _Transfer]
    tokens: Sequence[int]  # asked for, by semaphore
    spare: Sequence[int]  # given, less asked for
    bursts: Sequence[int]  # by wire


class Leaper:
    def __init__(
        self,
        machine: Machine,
        semaphores: Sequence[Tokens],
        wires: Sequence[Wire],
        scheduler: Scheduler,
        tasks: Mapping[int, Task],
    ) -> None:
        self.machine, self.semaphores, self.wires = machine, semaphores, wires
        self.scheduler, self.tasks = scheduler, tasks
        self.tokens_skipped = 0
        self._transfers: dict[int, _Transfer] = {}  # by actor
        self._is_paced = False
        self._repeats: dict[int, list[Repeat]] = defaultdict(list)  # by the identity of a log

    def paced(self, actor: int, step: Step, size: int, count: int) -> Iterator[Step]:
        """`count` of a shim's `step`, less those that are leapt over."""
        steps = itertools.repeat(step, count)
        self._transfers[actor] = _Transfer(steps, size)
        if not self._is_paced:
            self._is_paced = True
            yield from self._searching(actor, steps)
            self._is_paced = False
        yield from steps
        del self._transfers[actor]

    def times(self, log: list[int]) -> Sequence[int]:
        """A log with the periods that were leapt over."""
        repeats = self._repeats.get(id(log))
        return Unrolled(log, repeats, is_current=True) if repeats else log

    def positions(self, log: list[int]) -> Sequence[int]:
        repeats = self._repeats.get(id(log))
        return Unrolled(log, repeats, is_current=False) if repeats else log

    def sent(self, wire: Wire) -> int:
        skipped = (each.step * each.periods for each in self._repeats.get(id(wire.positions), ()))
        return wire.positions[-1] + sum(skipped)

    def _searching(self, actor: int, steps: Iterator[Step]) -> Iterator[Step]:
        """Each pause is compared with the last one whose number was a power of two."""
        earlier: _Moment | None = None

        def pause(now: int, me: Task) -> Pause:
            nonlocal earlier
            self.scheduler.wait_turn(now, actor, me)
            yield
            if self.scheduler.heap:
                return now
            moment = self._moment(now)
            if earlier and (leap := self._leap(earlier, moment)):
                earlier = None
                return now + leap
            earlier = earlier if number & (number - 1) else moment
            return now

        for number in range(1, _PAUSES):  # noqa: B007
            if operator.length_hint(steps) < _SHORTEST:
                return
            yield from itertools.islice(steps, STRIDE)
            yield Step(gate=pause)

    def _moment(self, now: int) -> _Moment:
        actors = enumerate(self.machine.actors)
        return _Moment(
            now,
            [_place(self.tasks[at]) for at, actor in actors if isinstance(actor, Processor)],
            dict(self._transfers),
            [len(tokens.asked) for tokens in self.semaphores],
            [len(tokens.posted) - len(tokens.asked) for tokens in self.semaphores],
            [len(wire.times) for wire in self.wires],
        )

    def _leap(self, earlier: _Moment, later: _Moment) -> int:
        """Returns the cycles leapt over: none, unless the two are one state."""
        if (earlier.places, earlier.transfers, earlier.spare) != (
            later.places,
            later.transfers,
            later.spare,
        ):
            return 0
        period = later.now - earlier.now
        tokens = list(map(operator.sub, later.tokens, earlier.tokens))
        bursts = list(map(operator.sub, later.bursts, earlier.bursts))
        moved = [
            w.positions[-1] - w.positions[-1 - n] for w, n in zip(self.wires, bursts, strict=True)
        ]
        if not (
            self._pools_come_round(tokens)
            and self._channels_come_round(moved)
            and self._holds_all_under_way(tokens, later.spare, bursts)
        ):
            return 0
        times, positions = self._logs(tokens, bursts, moved)
        stretches = [(log, width, period) for log, width in times] + positions
        if not all(_repeats(*stretch) for stretch in stretches):
            return 0
        count = self._cut_transfers(moved, sum(tokens))
        for log, width, step in stretches:
            self._repeats[id(log)].append(Repeat(len(log), width, step, count))
        for log, width in times:
            log[-width:] = [time + period * count for time in log[-width:]]
        self.tokens_skipped += count * sum(tokens)
        return period * count

    def _pools_come_round(self, tokens: Sequence[int]) -> bool:
        return all(
            tokens[pool.free] == tokens[pool.full] and not tokens[pool.full] % pool.depth
            for pool in self.machine.pools
            if pool.free is not None and pool.full is not None
        )

    def _channels_come_round(self, moved: Sequence[int]) -> bool:
        """One that counts its rounds, or is not within a transfer, cannot repeat for long."""
        for at, actor in enumerate(self.machine.actors):
            if isinstance(actor, Channel) and (count := moved[actor.stream]):
                size = self._transfers[at].size if at in self._transfers else 0
                if isinstance(actor, TileChannel) and not actor.rounds:
                    size = bytes_per_round(actor, self.machine)
                if not size or count % math.lcm(size, self.machine.streams[actor.stream].bandwidth):
                    return False
        return True

    def _holds_all_under_way(
        self, tokens: Sequence[int], spare: Sequence[int], bursts: Sequence[int]
    ) -> bool:
        """Only the period's entries are moved on, so no earlier one may be waiting to be read."""
        return all(
            left <= width for width, left in zip(tokens, spare, strict=True) if width
        ) and all(
            wire.positions[-1 - width] <= (tap.ends or [0])[-1]
            for wire, width in zip(self.wires, bursts, strict=True)
            for tap in (wire.taps if width else ())
        )

    def _logs(
        self, tokens: Sequence[int], bursts: Sequence[int], moved: Sequence[int]
    ) -> tuple[list[tuple[list[int], int]], list[tuple[list[int], int, int]]]:
        """Those that grew in the period, by how many entries; and for positions, by how far."""
        widths = dict(zip(self.semaphores, tokens, strict=True))
        times = [(log, n) for each, n in widths.items() if n for log in (each.posted, each.asked)]
        positions = []
        for wire, width, count in zip(self.wires, bursts, moved, strict=True):
            if width:
                times.append((wire.times, width))
                positions.append((wire.positions, width, count))
                positions += [(tap.ends, widths[tap.rooms], count) for tap in wire.taps]
        return times, positions

    def _cut_transfers(self, moved: Sequence[int], tokens: int) -> int:
        """By as many periods as all of them still have. Returns that number."""
        actors = self.machine.actors
        cuts = [
            (steps, count // size)
            for at, (steps, size) in self._transfers.items()
            if isinstance(actor := actors[at], Channel) and (count := moved[actor.stream])
        ]
        given = self.tokens_skipped + sum(len(each.posted) for each in self.semaphores)
        # A run that is too long is left to be found so.
        allowed = max(limits.EVENTS - given, 0) // tokens
        periods = min(allowed, *(operator.length_hint(steps) // each for steps, each in cuts))
        for steps, each in cuts:
            next(itertools.islice(steps, periods * each, periods * each), None)
        return periods


def _place(processor: Task) -> object:
    """Where it is in its Program, and the indices of its loops."""
    frame = frame_of(processor)
    names = frame.f_locals.items()
    return frame.f_lasti, {k: value for k, value in names if k[0] == "v" and k[1:].isdigit()}


def _repeats(log: list[int], width: int, step: int) -> bool:
    """Whether a log's last `width` entries are the ones before them, moved on by `step`."""
    last, before = log[-width:], log[-2 * width : -width]
    return width > 0 and last == [entry + step for entry in before]
