"""Gets designs and runs out of whatever FILE is: a design file, a script, or a function in one."""

import contextlib
import importlib.util
import io
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tileviz import api, scripting
from tileviz.cli.files import BadOption, Outputs
from tileviz.compiler import KernelFunction
from tileviz.design import Design, edits, load
from tileviz.design.announce import listening
from tileviz.explore.sweep_points import BadName, Maker
from tileviz.findings import DesignError, Finding, error, errors, is_users_file
from tileviz.kernels import Kernel
from tileviz.scripting import ScriptContext, as_script, execute, script_context
from tileviz.sim import Inputs, NoValues, Run, ramps
from tileviz.sim.inputs import fits_with_data
from tileviz.values import has_saved_values, values_of

if TYPE_CHECKING:
    from tileviz.iron.models import Given


_AT_OUTPUTS = "The script stopped at its outputs, which were not computed."
_IRON_MODULES = ("aie", "pyxrt")
# Faults of a script itself, which the values of its outputs do not cause.
_MISTAKES = NameError, ImportError, SyntaxError, AttributeError, TypeError, OSError, DesignError


@dataclass(frozen=True)
class Models:
    """The models that a `--models` file gives, and which of them take effect."""

    path: Path | None = None
    kernels: Mapping[str, Kernel] = field(default_factory=dict)  # from @tv.model, by name
    symbols: Mapping[str, "Given"] = field(default_factory=dict)  # from tv.iron.model

    @classmethod
    def read(cls, path: Path | None) -> "Models":
        """Run the file, if there is one."""
        if path is None:
            return cls()
        before = dict(_iron_models())
        names = runpy.run_path(str(path))
        kernels = {k.name: k for k in names.values() if isinstance(k, Kernel) and not k.stock}
        symbols = {k: given for k, given in _iron_models().items() if given is not before.get(k)}
        return cls(path, kernels, symbols)

    def bind(self, design: Design) -> Design:
        return edits.bind(design, **{name: self.kernels[name] for name in self._bindable(design)})

    def require_unneeded(self, simulated: Design) -> None:
        """Refuse an @tv.model for a design that a script has already simulated without it."""
        if names := self._bindable(simulated):
            raise BadOption.saying(
                f"--models cannot give '{names[0]}' a model, as the script simulates for itself. "
                f"Call tv.bind(design, {names[0]}=function) in it, or only build the design there."
            )

    def notes(self, designs: Sequence[Design], *, is_script: bool) -> Iterator[str]:
        """Say which models took no effect on these designs."""
        if self.path is None:
            return
        if not (self.kernels or self.symbols):
            yield f"--models: {self.path.name} has no @tv.model function or tv.iron.model call."
        bound = {name for design in designs for name in self._bindable(design)}
        linked = {k.external.symbol for design in designs for k in design.kernels if k.external}
        for name in sorted(self.kernels.keys() - bound):
            if not any(given.function is self.kernels[name] for given in self.symbols.values()):
                yield f"--models: '{name}' was not used, as no kernel of that name takes a model."
        for symbol, given in self.symbols.items():
            unused = f"--models: '{symbol}' was not used, as"
            if not is_script:
                yield f"{unused} a design file takes @tv.model functions, not tv.iron.model calls."
            elif symbol not in linked:
                yield f"{unused} no kernel has that symbol."
            elif _iron_models().get(symbol) is not given:
                yield f"{unused} the script gives it a model of its own."

    def _bindable(self, design: Design) -> list[str]:
        return [k.name for k in design.kernels if not k.stock and k.name in self.kernels]


def _iron_models() -> Mapping[str, "Given"]:
    from tileviz.iron.models import GIVEN  # loads the NPU's target

    return GIVEN


@dataclass
class FileOutcome:
    """What came of running FILE."""

    runs: list[Run] = field(default_factory=list)
    unrun: list[Design] = field(default_factory=list)  # built by the script, and never run
    last: Design | None = None  # built or run
    refusals: list[Finding] = field(default_factory=list)  # that belong to no run
    failed: bool = False  # the script itself
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.failed and not errors(self.refusals) and all(run.ok for run in self.runs)


@dataclass(frozen=True)
class Subject:
    """FILE, with the options that say how to run it."""

    path: Path
    function: str
    settings: Mapping[str, Any]
    script_args: Sequence[str]
    device: str | None
    models: Path | None
    outputs: Outputs
    changes: Mapping[str, Any] = field(default_factory=dict)  # to the chip's parameters
    designs: Sequence[str] = ()  # for the xclbins that it loads

    @property
    def is_script(self) -> bool:
        return self.path.suffix.lower() == ".py"

    def run(self, *, data: bool, inputs: Inputs) -> FileOutcome:
        """Run FILE, and then each design that it only builds or holds."""

        def simulate(design: Design, outcome: FileOutcome) -> Run:
            given = _completed(design, inputs, outcome.notes) if data else inputs
            return api.simulate(design, given, data=data)

        outcome = self._execute(data)
        if inputs:
            self._prepare_for_inputs(outcome, data)
        return self._finish(outcome, simulate)

    def check(self) -> FileOutcome:
        return self._finish(
            self._execute(data=False, checking=True), lambda design, _: api.dry_run(design)
        )

    def last_design(self) -> tuple[Design, list[str]]:
        """Return the design that was built or run last, and any notes on the options."""
        with contextlib.redirect_stdout(sys.stderr):
            outcome = self._execute(data=False, checking=True)
        if outcome.refusals or outcome.failed or outcome.last is None:
            raise DesignError(*outcome.refusals)
        return outcome.last, outcome.notes

    def unused_models(self, design: Design) -> Iterator[str]:
        """Say which models of the --models file take no effect on a design of a sweep."""
        with _iron_on_demand(), contextlib.redirect_stdout(io.StringIO()):
            return Models.read(self.models).notes([design], is_script=self.is_script)

    def design(self, index: int, /, target: str | None = None, **varied: Any) -> Design:
        """Return one point of a sweep. A script stops at design `index`, and prints nothing."""
        context = script_context().for_trial(target or self.device, **self.changes)
        context.data = False
        with (
            context.applied(),
            _iron_on_demand(),
            contextlib.redirect_stdout(io.StringIO()),
            self.outputs.guarded(),
        ):
            models = Models.read(self.models)
            if not self.is_script:
                design = Maker(load(self.path)).design(varied)
            elif self.function:
                with as_script(self.path, self.script_args):
                    maker = Maker(self._function(), fixed=self.settings).recognising(varied)
                    maker.require(varied)
                    design = maker.design(varied)
            else:
                from tileviz.iron import Script

                design = Maker(Script(self.path, *self.script_args, index=index)).design(varied)
        return models.bind(design)

    @staticmethod
    def _finish(outcome: FileOutcome, action: Callable[[Design, FileOutcome], Run]) -> FileOutcome:
        for design in () if outcome.failed or errors(outcome.refusals) else outcome.unrun:
            try:
                outcome.runs.append(action(design, outcome))
            except DesignError as refusal:
                outcome.runs.append(Run(design, refusal.findings))
        return outcome

    def _prepare_for_inputs(self, outcome: FileOutcome, data: bool) -> None:
        """Make sure that --input reaches a run, and say where it does not."""
        if self.function and outcome.last and not outcome.unrun:
            outcome.unrun.append(outcome.last)
        if outcome.runs and not outcome.unrun:
            raise BadOption.saying(
                f"--input cannot reach {self.path.name}, which simulates on arrays of its own. "
                "Load the file there with np.load, or name a function that returns the design, "
                f"as {self.path.name}:function."
            )
        if outcome.runs:
            outcome.notes.append("The script's own runs used its own arrays, and not --input.")
        if not data:
            outcome.notes.append("With --no-data, --input matters only where it steers the run.")

    def _execute(self, data: bool, checking: bool = False) -> FileOutcome:
        context = ScriptContext(data, self.device, checking, self.changes)
        outcome, models = FileOutcome(context.runs), Models()
        built: list[tuple[Design, int]] = []  # each with the number of runs before it
        with (
            context.applied(),
            listening(lambda design: built.append((design, len(context.runs)))),
            _iron_on_demand(),
            _reporting(outcome, data),
            self.outputs.guarded(),
        ):
            models = Models.read(self.models)
            with self._xclbins():
                if chosen := self._open():
                    built[:] = [(chosen, len(context.runs))]
            if self.designs and not outcome.runs:
                outcome.notes.append(f"--design: {self.path.name} ran no xclbin.")
        for run in outcome.runs:
            models.require_unneeded(run.design)
            outcome.last = run.design
        for made, runs_before in built:
            try:
                target = context.target_for(made.target)
            except DesignError as refused:
                raise BadOption.saying(f"--chip: {refused.findings[0].message}") from None
            design = models.bind(replace(made, target=target))
            if design not in outcome.unrun and all(design != run.design for run in outcome.runs):
                outcome.unrun.append(design)
            if runs_before == len(outcome.runs):
                outcome.last = design
        if designs := [*(run.design for run in outcome.runs), *outcome.unrun]:
            outcome.notes += models.notes(designs, is_script=self.is_script)
        elif not (outcome.refusals or outcome.failed):
            message = (
                f"{self.path.name} yields no design. It must build or run one; or name a function "
                f"that returns one, as {self.path.name}:function."
            )
            outcome.refusals.append(error("structure", message))
        return outcome

    def _xclbins(self) -> contextlib.AbstractContextManager[None]:
        if not self.designs:
            return contextlib.nullcontext()
        from tileviz.iron.scripts import loaded_from

        return loaded_from(self.designs)

    def _open(self) -> Design | None:
        """Load or run FILE. Return the design that the file holds or that its function returns."""
        if not self.is_script:
            return load(self.path)
        with as_script(self.path, self.script_args):
            if not self.function:
                execute(self.path)
                return None
            function = self._function()
            maker = Maker(function, fixed=self.settings).recognising({})
            if isinstance(maker.source, KernelFunction):
                return scripting.compile(maker.source, **self.settings)
            made = getattr(function, "generate_mlir", function)(**self._arguments(function))
        design = getattr(made, "design", made)
        return design if isinstance(design, Design) else None

    def _arguments(self, function: Any) -> Mapping[str, Any]:
        """Return what --set gives a function, and the chip if one is named and it takes one."""
        chosen = Maker(function).arguments(self.settings) if self.device or self.changes else {}
        return {**self.settings, **chosen}

    def _function(self) -> Any:
        if not callable(function := execute(self.path, self.path.stem).get(self.function)):
            message = f"{self.path.name} has no function '{self.function}'."
            raise BadName(error("structure", message))
        return function


def _completed(design: Design, inputs: Inputs, notes: list[str]) -> Inputs:
    """Return `inputs`, with the design's saved values or else ramps for the rest, and say so."""
    saved = {
        tensor.name: values_of(tensor)
        for tensor in (design.tensors if fits_with_data(design) else ())
        if tensor.name not in inputs and has_saved_values(tensor)
    }
    made_up = {name: ramp for name, ramp in ramps(design) if name not in {*inputs, *saved}}
    if saved:
        notes.append(f"Ran on the saved values of {', '.join(saved)}; see --input.")
    if made_up:
        notes.append(f"Ran on 0, 1, 2, ... for {', '.join(made_up)}; see --input.")
    return {**made_up, **saved, **inputs}


@contextlib.contextmanager
def _iron_on_demand() -> Iterator[None]:
    """Provide IRON's `aie` package, but load it and its target only if a script imports it."""
    with contextlib.ExitStack() as stack:

        def install() -> None:
            stack.enter_context(importlib.import_module("tileviz.iron").installed())

        class Finder:
            def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
                if name not in _IRON_MODULES:
                    return None
                sys.meta_path.remove(self)
                install()
                return importlib.util.find_spec(name)

        finder = Finder()
        if "tileviz.iron" in sys.modules:
            install()
        else:
            sys.meta_path.insert(0, finder)
        try:
            yield
        finally:
            sys.meta_path[:] = [each for each in sys.meta_path if each is not finder]


@contextlib.contextmanager
def _reporting(outcome: FileOutcome, data: bool) -> Iterator[None]:
    """Turn however a script ends into part of the outcome."""
    try:
        yield
    except BadOption:
        raise
    except (Exception, SystemExit) as stop:
        if isinstance(stop, SystemExit) and not stop.code:
            return
        if not data and outcome.runs and isinstance(stop, SystemExit | AssertionError | NoValues):
            outcome.notes.append(_AT_OUTPUTS)
        elif not data and outcome.runs and _has_iron() and not isinstance(stop, _MISTAKES):
            # IRON's outputs are plain arrays, which keep the values that they had.
            outcome.notes.append(f"{_AT_OUTPUTS} It raised {type(stop).__name__}: {stop}")
        elif isinstance(stop, DesignError):
            known = {finding for run in outcome.runs for finding in run.findings}
            outcome.refusals += [finding for finding in stop.findings if finding not in known]
        else:
            outcome.failed = True
            print(_described(stop), end="", file=sys.stderr)


def _has_iron() -> bool:
    return any(name in sys.modules for name in _IRON_MODULES)


def _described(stop: BaseException) -> str:
    """Return what Python would print, without the frames that are not the user's."""
    if isinstance(stop, SystemExit):
        return "" if isinstance(stop.code, int) else f"{stop.code}\n"
    summary = traceback.TracebackException.from_exception(stop)
    own = [f for f in summary.stack if is_users_file(f.filename) and "<frozen" not in f.filename]
    summary.stack = traceback.StackSummary.from_list(
        [f for f in own if f.filename != contextlib.__file__]
    )
    return "".join(summary.format())
