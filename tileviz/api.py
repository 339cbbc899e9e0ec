"""The pipeline: kernel, to Design, to Machine, to Run, to findings.

These functions depend on their arguments alone. Users call them through `tileviz.scripting`.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from tileviz.analysis.event_bound import excess_events
from tileviz.compiler import KernelFunction, Options, Stage, Synchronisation, TracedKernel
from tileviz.compiler.function import NumPyFunction
from tileviz.compiler.schedule import CHOICES
from tileviz.design import Design
from tileviz.design.schedule import Schedule
from tileviz.findings import Finding, errors, listed, not_a, refusal
from tileviz.ir.tracer import function_name
from tileviz.machine import Chip
from tileviz.sim import Engine, Inputs, Run, Slices, complete
from tileviz.targets import compiled, placed, target_named

Sides = int | Sequence[int]
Switch = bool | Mapping[str, bool] | None
OPTIONS = ("target", *CHOICES, "sync", "mapping", "schedule")  # the keywords of `compile`


def compile(
    kernel: Callable[..., object],
    /,
    *args: Any,
    target: str | Chip = "npu1",
    tile: Sides | Mapping[str, Sides | Mapping[str, int]] | None = None,
    cores: Sides | Mapping[str, Sides | Mapping[str, int]] | None = None,
    depth: int | Mapping[str, int] | None = None,
    sync: Synchronisation = "auto",
    mapping: Mapping[str, Any] | None = None,
    stationary: str | Mapping[str, str] | None = None,
    multicast: Switch = None,
    fuse: Switch = None,
    vectorize: Switch = None,
    schedule: Schedule | None = None,
    **named: Any,
) -> Design:
    """Trace a function or a kernel, and compile it for a target."""
    choices = dict(
        zip(CHOICES, (tile, cores, depth, stationary, multicast, fuse, vectorize), strict=True)
    )
    options = Options.parsed(sync, mapping, schedule, **choices)
    return compiled(traced(kernel, args, named), target, options)


def traced(
    kernel: Callable[..., object], args: Sequence[Any], named: Mapping[str, Any]
) -> TracedKernel:
    """Trace a function or a kernel. Refuse one whose argument was taken for an option."""
    if not callable(kernel):
        raise refusal(f"tv.compile needs a function, {not_a(kernel)}")
    for parameter in shadowed_parameters(kernel, len(args)):
        if parameter.default is parameter.empty:
            raise refusal(shadowing(parameter.name))
    function = kernel if isinstance(kernel, KernelFunction) else NumPyFunction(kernel)
    taken = inspect.signature(function).parameters.values()
    if all(each.kind != each.VAR_KEYWORD for each in taken) and (
        unknown := named.keys() - {each.name for each in taken}
    ):
        raise refusal(
            f"{function_name(kernel)}{inspect.signature(function)}: got an unexpected keyword "
            f"argument {min(unknown)!r}. The options of tv.compile are {listed(OPTIONS)}."
        )
    return function.trace(*args, **named)


def shadowed_parameters(kernel: Callable[..., object], count: int) -> list[inspect.Parameter]:
    """Return the parameters, after `count` given by position, that are named as options are."""
    given = getattr(kernel, "keywords", {})  # by functools.partial
    parameters = [*inspect.signature(kernel).parameters.values()][count:]
    return [each for each in parameters if each.name in OPTIONS and each.name not in given]


def shadowing(name: str) -> str:
    """Return the message for an argument that has the name of an option."""
    return (
        f"{name}= is an option of tv.compile, so it does not reach the function's own '{name}'. "
        f"Pass that by position, or compile functools.partial(function, {name}=...)."
    )


def passes(design: Design) -> list[Stage]:
    """Return a compiled design's function or kernel, and then its Program after each pass.

    Args:
        design: A design that `tv.compile` made.

    Example:
        >>> len(tv.passes(tv.examples.GALLERY["npu_softmax"].make())) > 1
        True
    """
    target = target_named(require_design(design).target)
    if design.origin and design.origin.schedule:
        from tileviz.targets.block_passes import graph_stages  # which compiling does not need

        return graph_stages(design)
    return target.stages(design)


class Simulator:
    """A design that is checked, lowered to a Machine and loaded into a simulator.

    With `checking`, a design that cannot be simulated gets a warning in place of an error.
    """

    def __init__(self, design: Design, *, data: bool = True, checking: bool = False) -> None:
        self.design, self.data, self._checking = require_design(design), data, checking
        self._loaded = loaded = placed(design, keep_stale=True)
        self.machine, self.findings = loaded.machine, loaded.findings
        runnable = self.machine and not errors(self.findings)
        self._engine = Engine(self.machine, data=data) if self.machine and runnable else None

    def run(self, inputs: Inputs | None = None) -> Run:
        """Run the design once more, from the state that the last run left.

        Args:
            inputs: An array for each input tensor, by name.

        Example:
            >>> tv.Device(tv.examples.split_join()).run({"a": np.arange(48)}).ok
            True
        """
        return complete(self.slices(inputs))

    def slices(self, inputs: Inputs | None = None) -> Slices[Run]:
        """Do the same as `run`, a little at a time. Stop iterating to cancel.

        The generator yields a growing count of the work done, and returns the Run.

        Args:
            inputs: An array for each input tensor, by name.

        Example:
            >>> for _ in tv.Device(tv.examples.split_join(), data=False).slices():
            ...     pass
        """
        inputs = {} if inputs is None else inputs
        run = replace(self._loaded, findings=(), inputs=inputs)
        if self._engine and self.machine:
            if excess := excess_events(run.design, self.machine):
                run = replace(run, findings=(excess,))
            else:
                run = Run.of(run.design, self.machine, (yield from self._engine.call(inputs)))
            if run.ok:
                found = target_named(run.design.target).diagnose(run)
                run = replace(run, findings=run.findings + found)
            if run.log is None and self._checking:
                run = replace(run, findings=tuple(map(_as_skipped, run.findings)))
        run = replace(run, findings=self.findings + run.findings)
        if self.data and run.tensors is None and not run.ok:
            run = replace(run, tensors={})  # so that a repair is tried with values too
        return run


def simulate(design: Design, inputs: Inputs | None = None, *, data: bool = True) -> Run:
    """Run a design once, on a fresh chip."""
    return Simulator(design, data=data).run(inputs)


def dry_run(design: Design, inputs: Inputs | None = None) -> Run:
    """Run a design without data. One that needs its data gets a warning, and no trace."""
    return Simulator(design, data=False, checking=True).run(inputs)


def require_design(design: Design) -> Design:
    """Return its argument, or raise an error if that is not a Design."""
    if not isinstance(design, Design):
        raise refusal(f"This needs a Design, {not_a(design)}")
    return design


def _as_skipped(obstacle: Finding) -> Finding:
    message = f"It was checked but not run. {obstacle.message}"
    return structs.replace(obstacle, severity="warning", message=message)
