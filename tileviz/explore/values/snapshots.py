"""A tensor of a design of supersteps, after each of its compute sets."""

from dataclasses import replace

import numpy as np

from tileviz.analysis import traced
from tileviz.api import complete
from tileviz.findings import DesignError
from tileviz.layout import Array
from tileviz.sim import NEVER, Engine, Run
from tileviz.sim.trace import PHASES


class Snapshots:
    """The simulator does a set for all tiles at once, so its values land when the last tile ends.

    It can stand in for a Witness.
    """

    slot, since, until = 0, 0, NEVER

    def __init__(self, run: Run, pool: int) -> None:
        machine, trace = traced(run)
        assert machine.supersteps
        self.pool, self._run, self._steps = pool, run, machine.supersteps
        ends = trace.spans.end[trace.spans.phase == PHASES.index("compute")]
        tiles = [np.count_nonzero(each.cycles[self._steps.tiles]) for each in self._steps.sets]
        latest = np.maximum.accumulate(np.append(0, ends))
        self.times: list[int] = latest[np.cumsum(tiles, dtype=int)].tolist()

    def held_at(self, cycle: int) -> tuple[Array, Array]:
        """From a run of just the sets that had ended."""
        sets = self._steps.sets[: np.searchsorted(self.times, cycle, "right")]
        machine = replace(traced(self._run)[0], supersteps=replace(self._steps, course=tuple(sets)))
        again = complete(Engine(machine).call(self._run.inputs))
        if again.tensors is None:
            raise DesignError(*again.findings)
        cell = again.tensors[machine.design.tensors[self.pool].name]
        return cell.data, cell.mask()
