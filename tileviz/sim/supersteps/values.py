"""The values of a run. Once syncs order the exchanges, it is no matter which tile has a step, so
each compute set is worked out for the whole chip at once."""

import functools
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from tileviz.compiler.nests import Typed
from tileviz.findings import DesignError, error
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.layout import ArrayType
from tileviz.machine import HOST, Costs
from tileviz.machine.supersteps import ComputeSet, Lookup
from tileviz.sim.codegen.actor import FILE_NAME, compile_plan
from tileviz.sim.codegen.plan import Plan
from tileviz.sim.faults import Fault
from tileviz.sim.memory import Cell
from tileviz.sim.scheduler import Scheduler
from tileviz.sim.supersteps.branches import without_branches
from tileviz.sim.supersteps.fabric import NOTHING, exchanged

_FREE = Costs(0, 0, 0, 0, 0, 0)
_SELECTORS = ArrayType((2,), "int64")


class Memory:
    """The tensors, by the positions of their parameters."""

    def __init__(self, cells: Sequence[Cell], names: Sequence[str]) -> None:
        self.cells, self.names = cells, names
        self.blind: set[tuple[int, int]] = set()  # as in a Trace
        self.selected: list[int] = []  # the sender of each lookup so far
        self._prepared = functools.cache(_prepared)

    def run(self, work: ComputeSet) -> None:
        """Raises DesignError for an index that is out of bounds."""
        received = [self._look_up(work, work.lookup)] if work.lookup else []
        self._compute(self._prepared(work), received, work)

    def _compute(self, typed: Typed, extra: list[Cell], work: ComputeSet) -> None:
        compiled, scheduler = compile_plan(_plan(typed)), Scheduler()
        blind: set[tuple[int, int]] = set()
        context: Any = ([*self.cells, *extra], self.names, {}, None, {}, blind, None, None, None)
        task = compiled.start(scheduler, None, HOST, 0, *context)
        scheduler.start(task)
        try:
            with np.errstate(all="ignore"):
                while scheduler.advance(1):
                    pass
        except Fault as fault:
            frames = traceback.extract_tb(fault.__traceback__)
            line = next(frame.lineno or 0 for frame in frames if frame.filename == FILE_NAME)
            source = list(statements(typed.body))[compiled.statement_at[line] or 0].source
            message = f"A tile {fault.text}"
            raise DesignError(error(fault.code, message, fault.nodes, source)) from None
        finally:
            task.close()
        self.blind |= {(HOST, work.statement)} if blind else set()

    def _look_up(self, work: ComputeSet, lookup: Lookup) -> Cell:
        table, selectors = self.cells[lookup.table], Cell.holding(_SELECTORS)
        self._compute(_selecting(work, lookup), [selectors], work)
        row, start = selectors.flat.tolist()
        if problem := _bad_selection(lookup, table, selectors):
            name, source = self.names[lookup.table], work.program.body[0].source
            message = (
                f"This lookup in '{name}' {problem} The chip would give other words, silently."
            )
            raise DesignError(error("bounds", message, [name], source))
        width, holder = table.data.shape[1], int(lookup.holders[row])
        self.selected.append(holder)
        # Every sender adds the same offset to the address of its own part of the table.
        base = np.count_nonzero(lookup.holders[:row] == holder) * width + start
        senders, words = exchanged(lookup, holder)
        received = Cell.holding(work.types[-1])
        for sender in set(senders.tolist()) - {NOTHING}:
            rows = np.flatnonzero(lookup.holders == sender)
            at = np.flatnonzero((senders == sender) & (base + words < len(rows) * width))
            local, column = np.divmod(base + words[at], width)
            flat = rows[local] * width + column
            received.flat[at], received.own_mask()[at] = table.flat[flat], table.mask()[flat]
        received.settle()
        return received


def _prepared(work: ComputeSet) -> Typed:
    return without_branches(Typed(work.program, work.types))


def _plan(typed: Typed) -> Plan:
    nothing, everything = frozenset[int](), frozenset(range(len(typed.facts.statements)))
    return Plan(*typed, _FREE, (), everything, nothing, nothing, nothing, False, False, None)


def _selecting(work: ComputeSet, lookup: Lookup) -> Typed:
    """A Program that stores the row and the start in its last parameter."""
    name, source = work.program.params[-1].name, work.program.body[0].source
    body = tuple(
        n.Store(n.Ref(name, (n.Const(at),)), value, source=source)
        for at, value in enumerate((lookup.row, lookup.start))
    )
    return Typed(Program("select", work.program.params, body), (*work.types[:-1], _SELECTORS))


def _bad_selection(lookup: Lookup, table: Cell, selectors: Cell) -> str | None:
    (row, start), (rows, width) = selectors.flat.tolist(), table.data.shape
    if selectors.unset is not None:
        return "has a row or an offset that nothing wrote."
    if not 0 <= row < rows:
        return f"selects row {row:,}, and its tiles hold rows 0 to {rows - 1:,}."
    if not 0 <= start <= width - lookup.count:
        return (
            f"takes elements {start:,} to {start + lookup.count - 1:,} of a row, and tile "
            f"{lookup.holders[row]:,} holds elements 0 to {width - 1:,}."
        )
    return None
