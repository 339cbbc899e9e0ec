"""Findings for data races: accesses to one element, at least one a write, that nothing orders.

The vector clocks that detect them during a run are in `sim/race_detector.py`. This module puts
those races into words, and adds those that the host's transfers alone show: drains that
overlap, and drains that race with the end of the run.
"""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from tileviz import limits
from tileviz.design import Fifo
from tileviz.findings import Finding, Note, capitalised, error, plural, warning
from tileviz.ir.nodes import Multicast
from tileviz.ir.walk import statements
from tileviz.machine import Channel, HostChannel, Machine, Processor
from tileviz.sim import EventLog, HostTransfer, MemoryAccess, Race, Run, logged


def race_findings(run: Run) -> Iterator[Finding]:
    """Yield one finding for each memory on which actors race, however many they are."""
    machine, log = logged(run)
    sizes = {tensor.name: tensor.stored.size for tensor in machine.tensors}
    races = (*log.races, *_overlapping_drains(machine, log, sizes))
    for memory, element, *accesses, _ in {race.memory: race for race in reversed(races)}.values():
        if isinstance(fifo := run.design.by_name.get(memory), Fifo):
            element %= fifo.type.size  # of whichever buffer
        actions = [
            f"{_who(machine, a.actor)} {'writes' if a.writes else 'reads'}" for a in accesses
        ]
        remedy = "Pass the values through a fifo, or have the reader wait at a barrier first."
        cores = [machine.processors.get(access.actor) for access in accesses]
        if memory in sizes and any(cores):
            remedy = (
                "Give each worker its own part of the tensor, or have the second wait for a "
                "semaphore that the first sets after its copy."
            )
        elif any(core and _multicasts_to(core, memory) for core in cores):
            remedy = (
                "The sender must wait for a semaphore that says there is room, and the receiver "
                "for one that is set after the copy. Set each back to 0 before the next round."
            )
        elif memory in sizes:
            remedy = "Await the first transfer before queueing the second, or keep them apart."
        message = (
            f"Nothing orders two accesses to element {element:,} of '{memory}': {actions[0]} it "
            f"and {actions[1]} it. Which comes first on the chip is luck. {remedy}"
        )
        parts = (machine.part_of(machine.actors[access.actor]) for access in accesses)
        nodes = [memory, *filter(None, parts)]
        notes = tuple(
            Note(f"{capitalised(action)} here.", access.source.file, access.source.line)
            for action, access in zip(actions, accesses, strict=True)
        )
        yield replace(error("race", message, nodes, accesses[1].source), notes=notes)


def _multicasts_to(core: Processor, memory: str) -> bool:
    multicasts = (step for step in statements(core.program.body) if isinstance(step, Multicast))
    return any(core.bound[str(t.base)].node == memory for each in multicasts for t in each.targets)


def _who(machine: Machine, at: int) -> str:
    actor = machine.actors[at]
    node = machine.part_of(actor)
    if not isinstance(actor, Channel):
        return f"worker '{node}'" if node else actor.name if actor.tile else "the host"
    return f"the fill of '{node}'" if actor.sends else f"the drain of '{node}'"


def _overlapping_drains(
    machine: Machine, log: EventLog, sizes: Mapping[str, int]
) -> Iterator[Race]:
    """Yield, for each tensor, a race between drains on different channels, if it has one."""
    by_tensor: dict[str, dict[int, HostTransfer]] = {}
    for channel, _, transfers in host_channels(machine, log):
        for number, drain in transfers.items() if not channel.sends else ():
            by_tensor.setdefault(drain.tensor, {})[number] = drain
    for name, drains in by_tensor.items():
        size = sizes[name]
        # A tensor of more elements has no values to get wrong, and would take too much to mark.
        if len({drain.channel for drain in drains.values()}) > 1 and size <= limits.TENSOR_BYTES:
            yield from itertools.islice(_write_conflicts(dict(sorted(drains.items())), size), 1)


def _write_conflicts(drains: dict[int, HostTransfer], size: int) -> Iterator[Race]:
    """Yield drains that write an element before the host has awaited its last writer."""
    written = np.zeros(size, bool)
    for drain in drains.values():
        drain.pattern.view(written)[...] = True
    if np.count_nonzero(written) == sum(drain.pattern.length for drain in drains.values()):
        return
    last_writer = np.full(size, -1, np.int32)
    for number, drain in drains.items():
        for earlier in np.unique(drain.pattern.view(last_writer)).tolist():
            other = drains.get(earlier, drain)
            if other.channel != drain.channel and (other.awaited_after or number + 1) > number:
                visited = drain.pattern.indices()
                element = int(visited[last_writer[visited] == earlier][0])
                first, second = (
                    MemoryAccess(each.channel, True, each.source) for each in (other, drain)
                )
                yield Race(drain.tensor, element, first, second)
        drain.pattern.view(last_writer)[...] = number


def host_channels(
    machine: Machine, log: EventLog
) -> Iterator[tuple[HostChannel, str, dict[int, HostTransfer]]]:
    """Yield each host's channel with its fifo, and its transfers by their number in the run."""
    by_channel: dict[int, dict[int, HostTransfer]] = {}
    for number, transfer in enumerate(log.transfers):
        by_channel.setdefault(transfer.channel, {})[number] = transfer
    for at, channel in enumerate(machine.actors):
        if isinstance(channel, HostChannel):
            yield channel, machine.streams[channel.stream].fifo, by_channel.get(at, {})


def unfinished_drains(machine: Machine, log: EventLog) -> Iterator[Finding]:
    """Yield a finding for each channel with drains that may outlast the run.

    A drain is safe only if the host awaited it, or a later one on its channel.
    Many working designs await only a tensor's last drain. That is a warning if it works here too.
    """
    last_awaited = {
        transfer.tensor: number
        for number, transfer in enumerate(log.transfers)
        if transfer.awaited_after
    }
    for channel, fifo, drains in host_channels(machine, log):
        loose = [drain for drain in drains.values() if drain.awaited_after is None]
        if loose and not channel.sends:
            awaited = len(drains) - len(loose)
            message = (
                f"The run can end before '{loose[0].tensor}' is written: of "
                f"{plural(len(drains), 'drain')} from '{fifo}', the host awaits "
                f"{f'only the first {awaited}' if awaited else 'none'}. Drain with wait=True and "
                "finish every group: a wait takes one token, the oldest on its channel."
            )
            is_lucky = all(
                drain.done_at <= log.end and number < last_awaited.get(drain.tensor, 0)
                for number, drain in drains.items()
                if drain.awaited_after is None
            )
            report = warning if is_lucky else error
            yield report("unfinished", message, [loose[0].tensor, fifo], loose[0].source)
