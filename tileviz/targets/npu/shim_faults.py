"""Faults of a shim's DMA that only a run shows: overfull queues, and reused descriptors."""

import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.analysis.races import host_channels
from tileviz.findings import Finding, Note, error, warning
from tileviz.ir.nodes import Finish, Transfer
from tileviz.ir.walk import statements
from tileviz.machine import HOST, HostChannel, Machine, Tile, TileChannel
from tileviz.sim import EventLog, HostTransfer
from tileviz.sim.race_detector import ClockedLog
from tileviz.targets.npu.patterns import shim_tasks


def overfull_queues(machine: Machine, log: EventLog) -> Iterator[Finding]:
    """Report queues that may overflow in some timing, going by what the host can know."""
    for channel, fifo, transfers in host_channels(machine, log):
        pending: list[float] = []
        for count, (number, transfer) in enumerate(transfers.items(), 1):
            pending = [done_after for done_after in pending if done_after > number]
            item = transfer.nbytes // transfer.pattern.length
            pushes = len(shim_tasks(transfer.pattern, item))
            if (ahead := len(pending) + pushes - 1) >= channel.queue_depth:
                kind = "Fill" if channel.sends else "Drain"
                message = (
                    f"{kind} {count} of '{fifo}' is pushed while {ahead} may be queued. "
                    "Compilers that do not poll the queue drop it, and the run hangs. Use one "
                    f"transfer with an outer dimension, or wait after every {channel.queue_depth}."
                )
                yield warning("protocol", message, [fifo, transfer.tensor], transfer.source)
                break
            dates = (transfer.awaited_after, transfer.forgotten_after)
            pending += [min((date for date in dates if date), default=len(log.transfers))] * pushes


class _Queued(NamedTuple):
    """A fill or drain, at the point where the host writes its descriptor."""

    transfer: HostTransfer
    channel: HostChannel
    ordinal: int  # among its channel's transfers, from 1
    written_at: int  # the cycle


def reused_descriptors(machine: Machine, log: EventLog) -> Iterator[Finding]:
    """Report descriptors that the host rewrites before it knows that their transfers have ended.

    It is an error if the transfer was still under way in this run, and otherwise a warning. A fifo
    gets at most one finding.
    """
    order: _HappensBefore | None = None
    found: dict[int, Finding] = {}
    for old, new in _unawaited_reuses(machine, log):
        at, done_at = old.transfer.channel, old.transfer.done_at
        if done_at > new.written_at:
            if at not in found or found[at].severity != "error":
                found[at] = _reuse_finding(machine, old, new, in_flight=True)
        elif at not in found:
            order = order or _HappensBefore(machine, log)
            if not order.host_knows(at, done_at, new.written_at):
                found[at] = _reuse_finding(machine, old, new, in_flight=False)
    yield from found.values()


def _unawaited_reuses(machine: Machine, log: EventLog) -> Iterator[tuple[_Queued, _Queued]]:
    """Yield each transfer that was not awaited, with the one that takes over its descriptor.

    The compiler gives a transfer the lowest free descriptor of its shim. Awaiting a transfer frees
    its descriptor, and so does finishing its group.
    """
    steps = list(statements(machine.host.program.body)) if log.transfers else []
    only_awaited = {step.group for step in steps if isinstance(step, Finish) and not step.free}

    def is_freed(transfer: HostTransfer, number: int) -> bool:
        step = steps[transfer.statement]
        assert isinstance(step, Transfer)
        is_finished = transfer.forgotten_after is not None and transfer.forgotten_after <= number
        return is_finished and (step.wait or step.group not in only_awaited)

    shims: dict[Tile | None, list[_Queued]] = defaultdict(list)
    for number, new in enumerate(_queued(machine, log)):
        holders = shims[new.channel.tile]
        free = next((at for at, old in enumerate(holders) if is_freed(old.transfer, number)), None)
        if free is None:
            holders.append(new)
            continue
        old, holders[free] = holders[free], new
        if old.transfer.awaited_after is None or old.transfer.awaited_after > number:
            yield old, new


def _queued(machine: Machine, log: EventLog) -> Iterator[_Queued]:
    counts: Counter[int] = Counter()
    for transfer in log.transfers:
        channel = machine.actors[transfer.channel]
        assert isinstance(channel, HostChannel)
        # The descriptor is written before the host asks for a place in the channel's queue.
        number = log.dependencies[channel.places].earlier + counts[transfer.channel]
        written_at = log.tokens[channel.places].asked[number] - log.origin
        counts[transfer.channel] += 1
        yield _Queued(transfer, channel, counts[transfer.channel], written_at)


def _reuse_finding(machine: Machine, old: _Queued, new: _Queued, *, in_flight: bool) -> Finding:
    fifos = [machine.streams[each.channel.stream].fifo for each in (old, new)]
    first, second = (
        f"{'fill' if each.channel.sends else 'drain'} {each.ordinal} of '{fifo}'"
        for each, fifo in zip((old, new), fifos, strict=True)
    )
    state = "which has not ended" if in_flight else "which ended in time here only by luck"
    message = (
        f"The host writes {second} over the descriptor of {first}, {state}. On the chip that "
        "hangs or moves the wrong data. Finishing a group frees its descriptors, but waits only "
        f"for transfers with wait=True. Wait for {first} in that way, or finish its group later."
    )
    report, source = error if in_flight else warning, old.transfer.source
    finding = report("race", message, list(dict.fromkeys(fifos)), new.transfer.source)
    note = Note(f"The host queues {first} here.", source.file, source.line)
    return replace(finding, notes=(note,))


class _HappensBefore:
    """How far each actor must have come by a point in the host's sequence, whatever the timing.

    A token that an actor took shows that its giver had come as far as giving it. So a drain that
    the host awaited vouches for the fills that fed it. The search goes back through the log,
    latest actor first, and only as far as each question needs.
    """

    def __init__(self, machine: Machine, log: EventLog) -> None:
        self._log, self._instant = log, _instant_channels(machine)
        self._reached: dict[int, float] = defaultdict(lambda: -math.inf)  # in the logs' time
        self._frontier: list[tuple[float, int]] = []
        self._arrivals = {at: flow for flow in log.streams for at in flow.ends}
        self._taken: dict[int | None, list[int]] = defaultdict(list)
        for at, each in enumerate(log.dependencies):
            # Only some compilers wait for a place in a shim's queue, so that proves nothing.
            is_place = each.acquirer == HOST and each.initial > 0
            if not is_place and not log.tokens[at].givers and each.releaser is not None:
                self._taken[each.acquirer].append(at)

    def host_knows(self, actor: int, cycle: int, now: int) -> bool:
        """Return whether `actor` reaches `cycle` before the host reaches `now`, in any timing."""
        time = cycle + self._log.origin
        self._reach(HOST, now + self._log.origin)
        while self._reached[actor] < time and self._frontier and -self._frontier[0][0] >= time:
            negated, latest = heapq.heappop(self._frontier)
            if -negated == self._reached[latest]:
                before = -negated + 1 if latest in self._instant else -negated
                for semaphore in self._taken[latest]:
                    self._follow(semaphore, before)
        return self._reached[actor] >= time

    def _reach(self, actor: int, time: float) -> None:
        if time > self._reached[actor]:
            self._reached[actor] = time
            heapq.heappush(self._frontier, (-time, actor))

    def _follow(self, semaphore: int, time: float) -> None:
        """Credit the giver of the last token of `semaphore` that was taken before `time`."""
        giver = self._log.dependencies[semaphore].releaser
        tokens, flow = self._log.tokens[semaphore], self._arrivals.get(semaphore)
        count = bisect_left(tokens.asked, int(time) if flow else time, hi=tokens.wanted)
        while count and (count > tokens.given or _entry(tokens.posted, count - 1) >= time + 1):
            count -= 1
        if giver is None or giver == HOST or not count:
            return
        if flow:
            burst = bisect_left(flow.positions, flow.ends[semaphore][count - 1])
            self._reach(giver, _entry(flow.times, burst))
        else:
            # A receiver makes room in the very cycle in which it takes a buffer, and after it.
            is_room = semaphore + 1 in self._arrivals
            self._reach(giver, _entry(tokens.posted, count - 1) + (0.5 if is_room else 0))


def _instant_channels(machine: Machine) -> set[int]:
    """Return the channels whose objects are so small that one can pass in no cycles at all."""
    channels = {at: each for at, each in machine.channels.items() if isinstance(each, TileChannel)}
    streams = {
        channel.stream
        for channel in channels.values()
        for descriptor in channel.descriptors
        if machine.pools[descriptor.pool].type.nbytes < machine.streams[channel.stream].bandwidth
    }
    return {at for at, channel in channels.items() if channel.stream in streams}


def _entry(log: Sequence[int], at: int) -> int:
    """Read a log without its counting as an acquire in the chip's next run."""
    return list.__getitem__(log, at) if isinstance(log, ClockedLog) else log[at]
