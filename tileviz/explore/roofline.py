"""A run's arithmetic against its traffic, and the ceilings that each of them sets."""

import math
from typing import NamedTuple

from tileviz.analysis.activity import computing
from tileviz.machine import Machine
from tileviz.sim import Run, traced


class Roof(NamedTuple):
    """A ceiling on the rate of operations or of bytes."""

    name: str
    rate: float  # in a second
    is_peak: bool = False  # of the chip, whatever the design


class Roofline(NamedTuple):
    """A run's operations, bytes and time on the chip, with its roofs: its own, then the peak."""

    operations: int
    bytes: int
    medium: str  # that the bytes go through
    seconds: float
    compute: list[Roof]  # of operations
    bandwidth: list[Roof]  # of bytes

    @property
    def intensity(self) -> float:
        return self.operations / self.bytes if self.bytes else float("inf")

    @property
    def rate(self) -> float:
        return self.operations / self.seconds if self.seconds else 0


def roofline(run: Run) -> Roofline:
    """Return the roofline of a run that is ok. docs/profiling.md says what an operation is."""
    cycles, (machine, trace) = run.cycles, traced(run)
    clock, count, found = machine.chip.clock_hz, run.operations, trace.traffic
    moved = run.traffic("network" if machine.lockstep else "dram")
    medium = "exchange" if machine.lockstep else "DRAM"
    busy = computing(run)
    busiest = sum(int(busy[each.tracks].max(initial=0)) for each in trace.periods)
    compute = [Roof("these kernels, never waiting", count * clock / busiest)] if busiest else []
    compute.append(Roof("the chip's peak", _peak(machine) * clock, is_peak=True))

    spans = ((each.start, each.end) for each in trace.periods)
    held = sum(found.shares(start, end).max(initial=0) * (end - start) for start, end in spans)
    bandwidth = [Roof("these transfers, never waiting", moved * clock / held)] if held else []
    if peak := _peak_bandwidth(machine):
        bandwidth.append(Roof(f"{medium}'s peak", peak * clock, is_peak=True))
    return Roofline(count, moved, medium, cycles / clock, compute, bandwidth)


def _peak(machine: Machine) -> float:
    """Return the chip's most operations in a cycle, on the type of the narrowest tensor."""
    chip, unit = machine.chip, machine.chip.vector_unit
    types = (tensor.type for tensor in machine.tensors if tensor.role != "scratch")
    narrowest = min(types, key=lambda type: type.itemsize, default=None)
    queues = [queue.costs for queue in machine.queues.values()]
    macs = [costs.macs or 0 for costs in (chip.costs, *queues)]
    macs.append(unit.macs.get(narrowest.dtype, 0) if narrowest else 0)
    if narrowest and unit.issue and (rate := unit.issue.rates.get(f"mac_{narrowest.dtype}")):
        macs.append(math.ceil(rate.size / rate.cycles))
    lanes = unit.vector_bytes / unit.width_of(narrowest.itemsize if narrowest else 1)
    scalar = max(costs.lanes / costs.operation for costs in (chip.costs, *queues))
    return chip.cores * max(2 * max(macs), lanes, scalar)


def _peak_bandwidth(machine: Machine) -> float:
    """Return the bytes per cycle of all memories. A bus within a wider one adds nothing."""
    return sum(bus.bandwidth for bus in machine.buses if not bus.hop and bus.within is None)
