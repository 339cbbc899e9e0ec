"""What is wrong with the outputs of a run that ended."""

from collections.abc import Iterator

from tileviz.findings import Finding, error, plural, warning
from tileviz.machine import Channel, Machine
from tileviz.sim import Run, Trace


def unfinished_drains(machine: Machine, trace: Trace) -> Iterator[Finding]:
    """A drain is safe only if the host awaited it, or a later one on its channel."""
    for at, channel in enumerate(machine.actors):
        if isinstance(channel, Channel) and not channel.sends:
            drains = [transfer for transfer in trace.transfers if transfer.channel == at]
            if loose := [drain for drain in drains if not drain.awaited]:
                fifo = machine.streams[channel.stream].fifo
                message = (
                    f"The run can end before '{loose[0].tensor}' is written: of "
                    f"{plural(len(drains), 'drain')} from '{fifo}', the host awaits "
                    f"{f'only the first {len(drains) - len(loose)}' if drains != loose else 'none'}"
                    ". Drain with wait=True, and finish its group."
                )
                yield error("unfinished", message, [loose[0].tensor, fifo], loose[0].source)


def undefined_outputs(run: Run, trace: Trace) -> Iterator[Finding]:
    drained = {
        transfer.tensor
        for transfer in trace.transfers
        if run.machine and not getattr(run.machine.actors[transfer.channel], "sends", True)
    }
    for name, cell in (run.tensors or {}).items():
        if name in drained and (count := int(cell.mask().sum())):
            first = int(cell.mask().argmax())
            message = (
                f"{count:,} of the {cell.flat.size:,} elements of '{name}' hold values that nothing "
                f"wrote, from element {first:,} on. Have each worker write all of its output."
            )
            yield warning("undefined", message, [name], run.design.by_name[name].source)
