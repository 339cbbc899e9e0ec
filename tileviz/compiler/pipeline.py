"""Passes, and the runner that applies a target's list of them to a kernel."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from tileviz.compiler.grid import require_writes
from tileviz.compiler.nests import Typed
from tileviz.compiler.schedule import LoopSchedule
from tileviz.compiler.tiling import Tiling
from tileviz.findings import DesignError
from tileviz.ir import to_python
from tileviz.ir.verify import verify


class Pass(NamedTuple):
    """One step of a compiler. It rewrites the Program, makes a decision, or does both.

    Attributes:
        name: What `tv.passes` calls it.
        describe: The sentence that says what it did, or a function that gives it.
        rewrite: Returns a Program that computes the same values.
        decide: Returns a decision about the rewritten Program. Later passes find that in
            `schedule.decisions`, under this pass's name. One that is there already is kept.
        unchanged: The sentence to use instead if the Program is as it was.
        applies: Whether the pass runs, and so is listed, at all.
    """

    name: str
    describe: str | Callable[[LoopSchedule], str]
    rewrite: Callable[[Typed, LoopSchedule], Typed] = lambda typed, _: typed
    decide: Callable[[Typed, LoopSchedule], Any] | None = None
    unchanged: str | None = None
    applies: Callable[[Typed, LoopSchedule], bool] = lambda *_: True

    @classmethod
    def tiled(
        cls,
        rewrite: Callable[[Typed, Tiling], Typed],
        describe: str | Callable[[Tiling], str],
        unchanged: str | None = None,
    ) -> "Pass":
        """Return a pass, named for its function, that needs a tiling and is skipped without one."""
        return cls(
            rewrite.__name__,
            lambda schedule: describe(schedule.tiling) if callable(describe) else describe,
            lambda typed, schedule: rewrite(typed, schedule.tiling),
            unchanged=unchanged,
            applies=lambda _, schedule: schedule.is_tiled,
        )


class Stage(NamedTuple):
    """The kernel after one pass."""

    name: str
    change: str  # in a sentence or two
    typed: Typed
    decision: Any = None  # what the pass decided besides the Program

    def __repr__(self) -> str:
        return f"# {self.name}: {self.change}\n{to_python(self.typed.program)}"


def run_passes(passes: Iterable[Pass], schedule: LoopSchedule) -> list[Stage]:
    """Return a schedule's kernel, and then a verified Stage for each pass that applies to it."""
    require_writes(schedule.kernel)
    typed = schedule.tiling.grid.typed if schedule.is_tiled else schedule.kernel.typed
    stages = [Stage("kernel", "The kernel as it was written.", typed)]
    if schedule.kernel.is_function:
        stages = [
            Stage("function", "The function as it was traced, with its helpers' steps.", typed)
        ]
    for each in passes:
        if not each.applies(typed, schedule):
            continue
        before, typed = typed, each.rewrite(typed, schedule)
        try:
            verify(*typed)
        except DesignError as invalid:
            invalid.add_note(f"This is in the Program that the pass '{each.name}' made.")
            raise
        if each.decide and each.name not in schedule.decisions:
            decisions = {**schedule.decisions, each.name: each.decide(typed, schedule)}
            schedule = replace(schedule, decisions=decisions)
        change = each.unchanged if each.unchanged and typed == before else each.describe
        sentence = change(schedule) if callable(change) else change
        stages.append(Stage(each.name, sentence, typed, schedule.decisions.get(each.name)))
    return stages
