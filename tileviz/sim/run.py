"""A Run: the values, the trace and the findings of one call of a design."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import overload

from numpy.typing import ArrayLike

from tileviz.design import Design
from tileviz.findings import DesignError, Finding, errors, plural, refusal
from tileviz.ir.nodes import Call
from tileviz.ir.walk import statements
from tileviz.layout import Array
from tileviz.machine import Machine
from tileviz.machine.omissions import applicable
from tileviz.sim.accuracy import label
from tileviz.sim.energy import energy_by_part
from tileviz.sim.engine import Engine, Outcome, Slices
from tileviz.sim.log import EventLog
from tileviz.sim.memory import BufferState
from tileviz.sim.state import Probes
from tileviz.sim.timeline import SimulatedTrace
from tileviz.sim.traffic import TrafficTable, count_traffic
from tileviz.sim.work import Operation, count_operations
from tileviz.trace import Trace


class NoValues(DesignError):
    """A tensor was asked of a run that computed none."""


@dataclass(frozen=True, eq=False)
class Run:
    """A design that was refused has no trace, and one that could not be placed has no machine."""

    design: Design
    findings: tuple[Finding, ...]
    machine: Machine | None = None
    log: EventLog | None = None
    tensors: Mapping[str, BufferState] | None = None  # None after a run without data
    inputs: Mapping[str, ArrayLike] = field(default_factory=dict)  # as given, for running again

    @classmethod
    def of(cls, design: Design, machine: Machine, outcome: Outcome) -> "Run":
        return cls(design, outcome.findings, machine, outcome.log, outcome.tensors, outcome.inputs)

    @cached_property
    def trace(self) -> Trace | None:
        """What each actor did when. A run that hung has one too."""
        return SimulatedTrace(self.machine, self.log) if self.machine and self.log else None

    @property
    def ok(self) -> bool:
        return not errors(self.findings)

    @property
    def cycles(self) -> int:
        """From the start of the host sequence to its end. An estimate: see `machine.chip`."""
        self.require_ok()
        if self.log is None:
            raise DesignError(*self.findings)
        return self.log.end

    @property
    def seconds(self) -> float:
        """The cycles at the chip's clock, plus the overhead of a launch."""
        cycles = self.cycles
        assert self.machine
        return cycles / self.machine.chip.clock_hz + self.machine.chip.launch_of(cycles)

    @overload
    def traffic(self) -> TrafficTable: ...

    @overload
    def traffic(self, level: str, tensor: str | None = None) -> int: ...

    def traffic(self, level: str | None = None, tensor: str | None = None) -> TrafficTable | int:
        """Return the bytes read and written at one level of memory, or else the whole table.

        Args:
            level: "dram", "shared" (memory tiles), "network" or "local" (the cores' memories).
            tensor: The one tensor to count. Partial results count towards their output.

        Example:
            >>> tv.simulate(tv.examples.split_join(), data=False).traffic("dram", "a")
            192
        """
        if level is None and tensor is None:
            return self._traffic
        return self._traffic.total(str(level), tensor)

    @property
    def operations(self) -> int:
        """The arithmetic operations on data. A multiply-accumulate counts as two."""
        return self._operations.total()

    @property
    def energy(self) -> float:
        """An estimate in joules, from the traffic, the operations and the chip's parameters."""
        return sum(self.energy_by_part.values())

    @cached_property
    def energy_by_part(self) -> dict[str, float]:
        """The joules at each level of `traffic`, in "arithmetic", and in "static" power."""
        return energy_by_part(logged(self)[0].chip, self._traffic, self._operations, self.seconds)

    @cached_property
    def _traffic(self) -> TrafficTable:
        self.require_ok()
        return count_traffic(self.design, *logged(self))

    @cached_property
    def _operations(self) -> Counter[Operation]:
        self.require_ok()
        return count_operations(self.design, *logged(self), self.inputs)

    @property
    def accuracy(self) -> str:
        """The clock behind the times, and how far to trust them."""
        if self.machine is None:
            return ""
        chip = self.machine.chip
        text = f"{chip.clock_hz / 1e9:g} GHz, {label(chip.calibrations, self.design)}"
        if self.design.measured and (names := _with_measured_cost(self.design)):
            text += f"; with the measured cost for {', '.join(names)}"
        if self.uncosted:
            return f"{text}; a lower bound, with no cost for {', '.join(self.uncosted)}"
        return text

    @property
    def uncosted(self) -> list[str]:
        """The kernels whose calls were taken to cost nothing."""
        unknown = {k.name for k in self.design.kernels if not k.stock and k.model.cycles is None}
        bodies = (statements(worker.program.body) for worker in self.design.workers)
        calls = (s for body in bodies for s in body if isinstance(s, Call) and s.cycles is None)
        return sorted(unknown.intersection(call.kernel for call in calls))

    @property
    def sources(self) -> tuple[str, ...]:
        """The source file and flags that were found for each object file of prebuilt kernels."""
        origins = (k.model.origin for k in self.design.kernels if k.model.function)
        return tuple(dict.fromkeys(filter(None, origins)))

    @property
    def unchecked(self) -> tuple[str, ...]:
        """What could still be wrong on the chip, however clean the findings.

        It lists what the chip or its runtime enforces or rounds and the simulator does not, as far
        as that applies to this design.
        """
        design, items = self.design, []
        if design.workers:
            silent = ", ".join(kernel.name for kernel in design.kernels if kernel.stack is None)
            stack = f"stack use (not declared by {silent})" if silent else "stack use"
            items += ["program size", stack]
        if opaque := [k.name for k in design.kernels if not k.stock and not k.model.function]:
            items.append(f"the inside of {', '.join(opaque)}")
        if self.machine:
            items += applicable(self.machine.chip.omissions, self.design)
        if self.tensors is None:
            items.append("values, and so never-written elements")
            if design.buffers and (models := [k.name for k in design.kernels if not k.stock]):
                items.append(f"races on the buffers that {', '.join(models)} may write")
        return tuple(items)

    def __getitem__(self, name: str) -> Array:
        """Return a tensor as the run left it."""
        data, wide = self._cell(name).data, getattr(self.design.by_name[name], "host_dtype", None)
        return data.astype(wide) if wide else data

    def defined(self, name: str) -> Array:
        """Return which elements of a tensor hold a defined value."""
        cell = self._cell(name)
        return ~cell.mask().reshape(cell.data.shape)

    def _cell(self, name: str) -> BufferState:
        self.require_ok()
        if self.tensors is None:
            message = "This run has no values. Simulate again without data=False."
            raise NoValues(*refusal(message).findings)
        if name not in self.tensors:
            names = ", ".join(each.name for each in self.design.tensors if each.role != "scratch")
            raise refusal(f"There is no tensor {name!r}. The design has {names}.")
        return self.tensors[name]

    def require_ok(self) -> None:
        """Raise the run's errors, if it has any."""
        if not self.ok:
            raise DesignError(*errors(self.findings))

    def __repr__(self) -> str:
        outcome = plural(self.cycles, "cycle") if self.ok and self.trace else "no result"
        if self.ok and self.trace and self.uncosted:
            outcome += " or more"
        lines = [f"<Run of {self.design.name!r} on {self.design.target}: {outcome}>"]
        return "\n".join([*lines, *map(str, self.findings)])


def _with_measured_cost(design: Design) -> list[str]:
    """Return the kernels that were timed on a chip, and whose calls still have a stated cost."""
    steps = (step for worker in design.workers for step in statements(worker.program.body))
    stated = {step.kernel for step in steps if isinstance(step, Call) and step.cycles is not None}
    return [name for name in design.measured if name in stated]


def logged(run: Run) -> tuple[Machine, EventLog]:
    """Return a run's Machine and log. Raises for a design that was refused before it ran."""
    if run.machine is None or run.log is None:
        raise DesignError(*errors(run.findings))
    return run.machine, run.log


def traced(run: Run) -> tuple[Machine, Trace]:
    """Return a run's Machine and Trace. Raises for a design that was refused before it ran."""
    machine, _ = logged(run)
    assert run.trace
    return machine, run.trace


def rerun(run: Run, probes: Probes, *, data: bool = False) -> Slices[Run]:
    """Run a run's Machine again from a fresh chip, on the same inputs, with probes."""
    machine, _ = logged(run)
    outcome = yield from Engine(machine, data=data, probes=probes).call(run.inputs)
    return Run.of(run.design, machine, outcome)
