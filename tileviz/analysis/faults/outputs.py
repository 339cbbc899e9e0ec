"""What is wrong with the host's transfers and outputs, in a run that ended."""

from collections.abc import Iterator

import numpy as np

from tileviz.findings import Finding, error, listed, plural, warning
from tileviz.machine import HostChannel, Machine
from tileviz.sim import HostTransfer, Run, Trace
from tileviz.sim.liveness import written_tensors


def host_channels(
    machine: Machine, trace: Trace
) -> Iterator[tuple[HostChannel, str, dict[int, HostTransfer]]]:
    """Each shim channel with its fifo, and its transfers by their number in the run."""
    by_channel: dict[int, dict[int, HostTransfer]] = {}
    for number, transfer in enumerate(trace.transfers):
        by_channel.setdefault(transfer.channel, {})[number] = transfer
    for at, channel in enumerate(machine.actors):
        if isinstance(channel, HostChannel):
            yield channel, machine.streams[channel.stream].fifo, by_channel.get(at, {})


def unfinished_drains(machine: Machine, trace: Trace) -> Iterator[Finding]:
    """A drain is safe only if the host awaited it, or a later one on its channel.

    Many working designs await only a tensor's last drain. That is a warning if it works here too.
    """
    last_awaited = {
        transfer.tensor: number
        for number, transfer in enumerate(trace.transfers)
        if transfer.awaited_after
    }
    for channel, fifo, drains in host_channels(machine, trace):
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
                drain.done_at <= trace.end and number < last_awaited.get(drain.tensor, 0)
                for number, drain in drains.items()
                if drain.awaited_after is None
            )
            report = warning if is_lucky else error
            yield report("unfinished", message, [loose[0].tensor, fifo], loose[0].source)


def overfull_queues(machine: Machine, trace: Trace) -> Iterator[Finding]:
    """Whether a queue overflows depends on timing, so this goes by what the host can know."""
    for channel, fifo, transfers in host_channels(machine, trace):
        pending: list[float] = []
        for count, (number, transfer) in enumerate(transfers.items(), 1):
            pending = [done_after for done_after in pending if done_after > number]
            if len(pending) >= channel.queue_depth:
                kind = "Fill" if channel.sends else "Drain"
                message = (
                    f"{kind} {count} of '{fifo}' is pushed while {len(pending)} may be queued. "
                    "Compilers that do not poll the queue drop it, and the run hangs. Use one "
                    f"transfer with an outer dimension, or wait after every {channel.queue_depth}."
                )
                yield warning("protocol", message, [fifo, transfer.tensor], transfer.source)
                break
            dates = (transfer.awaited_after, transfer.forgotten_after)
            pending.append(min((date for date in dates if date), default=len(trace.transfers)))


def undefined_outputs(run: Run, machine: Machine, trace: Trace) -> Iterator[Finding]:
    written = written_tensors(machine)
    for name, cell in (run.tensors or {}).items():
        if name in written and (count := int(np.count_nonzero(cell.mask()))):
            amount = f"'{name}' has {plural(count, 'element')} (of {cell.flat.size:,})"
            first = f"The first is element {cell.mask().argmax():,}."
            culprits = trace.leftovers or trace.careless
            if trace.leftovers:
                cause = (
                    f"this run did not write, and the previous run left values in "
                    f"{listed(culprits)}. Initial values are set only once, so reset that state at "
                    "the top of the worker"
                )
            elif culprits:
                cause = (
                    f"nothing wrote. They begin in the output of {listed(culprits)}: write all of "
                    "each object (`out[:] = ...`, not `out = ...`), and give buffers initial values"
                )
            else:
                cause = (
                    "nothing wrote. Write all of the tensor, or pass it in with its other values"
                )
            source = run.design.by_name[next(iter(culprits), name)].source
            message = f"{amount} from memory that {cause}. {first}"
            yield warning("undefined", message, [name, *culprits], source)
