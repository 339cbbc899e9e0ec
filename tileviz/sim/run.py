"""A Run: the values, the trace and the findings of one call of a design."""

from collections.abc import Mapping
from dataclasses import dataclass

from tileviz.design import Design
from tileviz.findings import DesignError, Finding, errors, plural, refusal
from tileviz.layout import Array
from tileviz.machine import Machine
from tileviz.sim.memory import Cell
from tileviz.sim.trace import Trace


@dataclass(frozen=True, eq=False)
class Run:
    """A design that was refused has no trace, and one that could not be placed has no machine."""

    design: Design
    findings: tuple[Finding, ...]
    machine: Machine | None = None
    trace: Trace | None = None
    tensors: Mapping[str, Cell] | None = None  # None after a run without data

    @property
    def ok(self) -> bool:
        return not errors(self.findings)

    @property
    def cycles(self) -> int:
        """From the start of the host sequence to its end. An estimate: see `machine.chip`."""
        self._require_ok()
        assert self.trace
        return self.trace.end

    @property
    def seconds(self) -> float:
        """The cycles at the chip's clock, plus the overhead of a launch."""
        cycles = self.cycles
        assert self.machine
        return cycles / self.machine.chip.clock_hz + self.machine.chip.launch_seconds

    def __getitem__(self, name: str) -> Array:
        """A tensor as the run left it."""
        return self._cell(name).data

    def defined(self, name: str) -> Array:
        """Which elements of a tensor hold a defined value."""
        cell = self._cell(name)
        return ~cell.mask().reshape(cell.data.shape)

    def _cell(self, name: str) -> Cell:
        self._require_ok()
        if self.tensors is None:
            raise refusal("This run has no values. Simulate again without data=False.")
        if name not in self.tensors:
            raise refusal(f"There is no tensor {name!r}. The design has {', '.join(self.tensors)}.")
        return self.tensors[name]

    def _require_ok(self) -> None:
        if not self.ok:
            raise DesignError(*errors(self.findings))

    def __repr__(self) -> str:
        outcome = plural(self.cycles, "cycle") if self.ok else "failed"
        lines = [f"<Run of {self.design.name!r} on {self.design.target}: {outcome}>"]
        return "\n".join([*lines, *map(str, self.findings)])
