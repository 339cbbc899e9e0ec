"""Gets designs and runs out of whatever FILE is: a design file, a script, or a function in one."""

import contextlib
import io
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tileviz import api, iron
from tileviz.design import Design, edits, load
from tileviz.design.announce import announce
from tileviz.explore.sweeps.makers import BadName, Maker
from tileviz.findings import DesignError, Finding, error, errors, is_users_file
from tileviz.iron.scripts import Script, as_script, execute
from tileviz.kernels import Kernel
from tileviz.sim import Inputs, NoValues, Run, ramps


@dataclass
class Outcome:
    runs: list[Run] = field(default_factory=list)
    unrun: list[Design] = field(default_factory=list)  # built by the script, and never run
    refusals: list[Finding] = field(default_factory=list)  # that belong to no run
    failed: bool = False  # the script itself
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.failed and not errors(self.refusals) and all(run.ok for run in self.runs)


@dataclass(frozen=True)
class Subject:
    path: Path
    function: str
    settings: Mapping[str, Any]
    script_args: Sequence[str]
    device: str | None
    models: Path | None

    def run(self, *, data: bool, inputs: Inputs) -> Outcome:
        """A design that its script only builds is run on `inputs`, and on ramps for the rest."""

        def simulate(design: Design, outcome: Outcome) -> Run:
            needed = ramps(design) if data else ()
            made_up = {name: ramp for name, ramp in needed if name not in inputs}
            if made_up:
                outcome.notes.append(f"Ran on 0, 1, 2, ... for {', '.join(made_up)}; see --input.")
            return api.simulate(design, {**made_up, **inputs}, data=data)

        return self._finish(self._execute(data), simulate)

    def check(self) -> Outcome:
        return self._finish(
            self._execute(data=False, checking=True), lambda design, _: api.dry_run(design)
        )

    def last_design(self) -> Design:
        with contextlib.redirect_stdout(sys.stderr):
            outcome = self._execute(data=False, checking=True)
        designs = [*(run.design for run in outcome.runs), *outcome.unrun]
        if outcome.refusals or outcome.failed or not designs:
            raise DesignError(*outcome.refusals)
        return designs[-1]

    def design(self, index: int, /, target: str | None = None, **varied: Any) -> Design:
        """One point of a sweep. A script stops at its design number `index`, and prints nothing."""
        target = target or self.device
        with (
            api.Watch(False, target).applied(),
            iron.installed(),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            models, settings = self._models(), varied | ({"target": target} if target else {})
            if self.path.suffix != ".py":
                design = Maker(load(self.path)).design(settings)
            elif self.function:
                with as_script(self.path, self.script_args):
                    maker = Maker(self._function(), fixed=self.settings)
                    maker.require(settings)
                    design = maker.design(settings)
            else:
                design = Maker(Script(self.path, *self.script_args, index=index)).design(settings)
        return _bound(design, models)

    @staticmethod
    def _finish(outcome: Outcome, action: Callable[[Design, Outcome], Run]) -> Outcome:
        for design in () if outcome.failed or errors(outcome.refusals) else outcome.unrun:
            try:
                outcome.runs.append(action(design, outcome))
            except DesignError as refusal:
                outcome.runs.append(Run(design, refusal.findings))
        return outcome

    def _execute(self, data: bool, checking: bool = False) -> Outcome:
        watch = api.Watch(data, self.device, checking)
        outcome, models = Outcome(watch.runs), dict[str, Kernel]()
        with watch.applied(), iron.installed(), _reporting(outcome, data):
            models = self._models()
            self._open(watch)
        for built in watch.designs:
            design = replace(built, target=self.device or built.target)
            if design not in outcome.unrun and all(design != run.design for run in outcome.runs):
                outcome.unrun.append(_bound(design, models))
        if not (outcome.runs or outcome.unrun or outcome.refusals or outcome.failed):
            message = (
                f"{self.path.name} yields no design. It must build or run one; or name a function "
                f"that returns one, as {self.path.name}:function."
            )
            outcome.refusals.append(error("structure", message))
        return outcome

    def _open(self, watch: api.Watch) -> None:
        if self.path.suffix != ".py":
            load(self.path)
            return
        with as_script(self.path, self.script_args):
            if not self.function:
                execute(self.path)
                return
            function = self._function()
            is_jit = hasattr(function, "generate_mlir")
            made = function if is_jit else function(**self.settings)
            if hasattr(made, "design") or is_jit:
                made = iron.load(made, **(self.settings if is_jit else {}))
            if isinstance(made, Design):
                watch.designs.clear()
                announce(made)

    def _function(self) -> Any:
        if not callable(function := execute(self.path, self.path.stem).get(self.function)):
            message = f"{self.path.name} has no function '{self.function}'."
            raise BadName(error("structure", message))
        return function

    def _models(self) -> dict[str, Kernel]:
        names = runpy.run_path(str(self.models)) if self.models else {}
        return {value.name: value for value in names.values() if isinstance(value, Kernel)}


def _bound(design: Design, models: Mapping[str, Kernel]) -> Design:
    wanted = {kernel.name for kernel in design.kernels if not kernel.stock}
    return edits.bind(design, **{name: models[name] for name in wanted & models.keys()})


@contextlib.contextmanager
def _reporting(outcome: Outcome, data: bool) -> Iterator[None]:
    """Turns however a script ends into part of the outcome."""
    try:
        yield
    except (Exception, SystemExit) as stop:
        if isinstance(stop, SystemExit) and not stop.code:
            return
        if not data and outcome.runs and isinstance(stop, SystemExit | AssertionError | NoValues):
            outcome.notes.append("The script stopped at its outputs, which were not computed.")
        elif isinstance(stop, DesignError):
            known = {finding for run in outcome.runs for finding in run.findings}
            outcome.refusals += [finding for finding in stop.findings if finding not in known]
        else:
            outcome.failed = True
            print(_described(stop), end="", file=sys.stderr)


def _described(stop: BaseException) -> str:
    """What Python would print, without the frames that are not the user's."""
    if isinstance(stop, SystemExit):
        return "" if isinstance(stop.code, int) else f"{stop.code}\n"
    summary = traceback.TracebackException.from_exception(stop)
    own = [f for f in summary.stack if is_users_file(f.filename) and "<frozen" not in f.filename]
    summary.stack = traceback.StackSummary.from_list(
        [f for f in own if f.filename != contextlib.__file__]
    )
    return "".join(summary.format())
