"""Tries repairs, and offers only those that work."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

from tileviz.api import Device, Watch, complete, dry_run
from tileviz.design import Design
from tileviz.explore.mending.hang_repairs import for_hang, for_unfinished
from tileviz.explore.mending.proposals import Ladder, Proposal, instruction_for
from tileviz.explore.mending.queue_repairs import for_queues
from tileviz.explore.mending.refusal_repairs import for_refusal
from tileviz.findings import DesignError, Finding, Source, errors, plural, refusal
from tileviz.sim import Run, ramp

_MOST_TRIES = 100
_MOST_TURNS = 1_500_000  # over all the tries: a second or two
_MOST_OFFERS = 3  # for one finding


class Repair(NamedTuple):
    """`design` was simulated: `finding` is gone from it, and nothing new is wrong."""

    finding: Finding
    description: str
    design: Design
    source: Source
    change: str  # what to do there, in the language of the script

    def __repr__(self) -> str:
        return f"{self.description} {self.instruction}".strip()

    @property
    def instruction(self) -> str:
        return instruction_for(self.source, self.change)


class Repairs(list[Repair]):
    def __repr__(self) -> str:
        numbered = (
            f"[{at}] {each.description}\n    {each.instruction}" for at, each in enumerate(self)
        )
        return "\n".join(numbered) or "No repair was found."


def repairs(run: Run | Design) -> Repairs:
    """The smallest edits found that clear an error of `run` and add no finding, the best first."""
    run = dry_run(run) if isinstance(run, Design) else run
    trials, found = _Trials(run), Repairs()
    for code in dict.fromkeys(finding.code for finding in errors(run.findings)):
        finding, *alike = (each for each in errors(run.findings) if each.code == code)
        for proposal, after in itertools.islice(
            trials.working(run, finding), 1 if alike else _MOST_OFFERS
        ):
            # One slip often shows on every core, and mending one core would help nobody.
            further = 0
            while (others := [each for each in errors(after.findings) if each.code == code]) and (
                step := next(trials.working(after, others[0]), None)
            ):
                after, further = step[1], further + 1
            text = proposal.description + f" Mend {plural(further, 'other')} likewise." * bool(
                further
            )
            change = proposal.change(Source(finding.file, finding.line))
            found.append(Repair(finding, text, after.design, proposal.source, change))
    return found


class _Trials:
    def __init__(self, run: Run) -> None:
        self.run, self.tries, self.turns = run, 0, 0

    def working(self, run: Run, finding: Finding) -> Iterator[tuple[Proposal, Run]]:
        """The first step of each ladder that clears `finding`, with its run."""
        propose: Callable[[Run, Finding], Iterable[Ladder]] = {
            "deadlock": for_hang,
            "unfinished": for_unfinished,
        }.get(finding.code, for_refusal)
        if run.machine and run.machine.command_queues:
            propose = for_queues
        allowed = kinds_of(run.findings) - kinds_of([finding])
        tried = [run.design]
        for ladder in propose(run, finding):
            # An edit that cannot be made, or cannot be tried in time, ends its ladder.
            with contextlib.suppress(DesignError):
                for proposal in (each for each in ladder if each.design not in tried):
                    if self.tries >= _MOST_TRIES or self.turns >= _MOST_TURNS:
                        return
                    tried.append(proposal.design)
                    after = self._simulate(proposal.design)
                    if kinds_of(after.findings) <= allowed and finding not in after.findings:
                        yield proposal, after
                        break

    def _simulate(self, design: Design) -> Run:
        """Inputs are given in case they steer the run. One that the edit resized is made up."""
        types = {tensor.name: tensor.type for tensor in self.run.design.tensors}
        inputs = {
            tensor.name: self.run.inputs[tensor.name]
            if tensor.type == types[tensor.name]
            else ramp(tensor.type)
            for tensor in design.tensors
            if tensor.name in self.run.inputs
        }
        # A trial is not one of a script's runs.
        with Watch(checking=True).applied():
            run = complete(self._within_budget(Device(design, data=False).slices(inputs)))
        self.tries += 1
        return run

    def _within_budget(self, slices: Generator[int, None, Run]) -> Generator[int, None, Run]:
        before = self.turns
        try:
            while self.turns < _MOST_TURNS:
                self.turns = before + next(slices)
                yield self.turns
        except StopIteration as end:
            run: Run = end.value
            return run
        raise refusal("There is no time left to try this repair.", "limit")


def kinds_of(findings: Iterable[Finding]) -> Counter[tuple[str, str]]:
    return Counter((finding.code, finding.severity) for finding in findings)
