"""The Target protocol: all that the core asks of a chip."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import structs

from tileviz.analysis import diagnose
from tileviz.compiler import (
    LoopSchedule,
    Options,
    Pass,
    Stage,
    TracedKernel,
    run_passes,
    with_accumulators,
    with_staging_limit,
)
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.cost import CostModel
from tileviz.compiler.graph.model import TensorOp
from tileviz.compiler.nests import peel
from tileviz.design import Design
from tileviz.design.launches import joined_launches, split_launches
from tileviz.design.model import Element
from tileviz.design.structure import check_structure
from tileviz.findings import DesignError, Finding, Source, error, errors, refusal
from tileviz.ir import to_python
from tileviz.ir.nodes import Copy, Multicast
from tileviz.ir.walk import statements
from tileviz.machine import Chip, Lowering, Machine
from tileviz.machine.launches import joined_machines
from tileviz.machine.parameters import Parameters
from tileviz.sim import Run
from tileviz.trace.measured import TraceFormat

# The views that a target may draw in its own way. "layout" also takes a tensor's name.
USUAL_VIEWS = ("graph", "array", "memory", "layout")


class Export(NamedTuple):
    """A language that designs can be written out in."""

    title: str  # as a menu shows it
    suffix: str  # of a file's name
    write: Callable[..., str]  # takes a Design
    is_vendors: bool = True  # whether it is meant for the real chip
    can_pin: bool = False  # whether `write` takes `pin`, to state our placement or leave it out


class InputControl(NamedTuple):
    """A field of the Studio that sets an input of one element, in the terms of the chip."""

    section: str
    label: str
    tensor: str
    choices: Sequence[int]  # what the field shows when the input is 0, 1, 2...
    excluded: Mapping[int, str] = {}  # what a number is, if it is in range and yet no choice


def program_text(design: Design) -> str:
    """Return the one Program of a design that has no workers, with all its synchronisation."""
    if not (design.sequence and design.is_one_program):
        message = (
            f"'{design.name}' is a graph of workers, not one program. Use the format 'python'."
        )
        raise refusal(message, "unsupported")
    return to_python(design.sequence.program)


class Proposal(NamedTuple):
    """An edit that might mend a design or speed it up, and has not been simulated yet."""

    description: str
    design: Design  # with the edit made
    source: Source
    python: str  # what to do at `source`, in a script that uses tileviz's own interface
    iron: str = ""  # what to do in an IRON script, if that differs


def _network_uses(design: Design) -> Iterator[tuple[Element, str]]:
    """Yield each part that needs cores which reach other memories themselves, and say why."""
    for worker in design.workers:
        for step in statements(worker.program.body):
            if isinstance(step, Multicast) or (isinstance(step, Copy) and step.shape):
                yield worker, "uses tv.copy"
    yield from ((each, "is a semaphore") for each in design.barriers if each.is_semaphore)
    if not design.is_one_program:
        yield from ((each, "is sharded") for each in design.tensors if each.mapping)


def lazy(name: str) -> Callable[..., Any]:
    """Return a function, named as "module:function", whose module loads at its first call."""
    return lambda *args, **options: pkgutil.resolve_name(name)(*args, **options)


class Target(ABC):
    """A chip that designs can be compiled for and simulated on.

    A subclass gives its `chip`, compiles kernels, and lowers designs to Machines. The simulator,
    the analyses, the views and the Studio then work for it.
    """

    chip: Chip
    passes: Sequence[Pass] = ()  # in the order in which `compile` runs them
    options: tuple[str, ...] = ()  # the fields of Options that mean something here
    why_not: Mapping[str, str] = {}  # why another option has no effect, as a warning says it
    takes_graphs = False  # whether it runs any graph of workers, and not only what it compiled
    takes_several_grids = False  # whether `compile` spreads any sequence of grids over the cores
    workers_copy = False  # whether a user's workers may have roles, and copy for themselves
    exports: Mapping[str, Export] = {}  # by the name that `tv.emit` takes, the usual one first
    # Functions from a Run to a Picture, by name. Each replaces one of USUAL_VIEWS, or adds a view.
    pictures: Mapping[str, Callable[..., Any]] = {}
    trace_formats: Sequence[TraceFormat] = ()  # of the files in which the real chip records a run
    # The columns of the real chip at which a design's column 0 may lie, the likeliest first.
    first_columns: Sequence[int] = (0,)

    @abstractmethod
    def __init__(self, parameters: Parameters) -> None:
        """Make the target of a chip with those parameters, which a user may have changed."""

    @abstractmethod
    def compile(self, kernel: TracedKernel, options: Options) -> Design:
        """Return a design that computes a kernel. Raises DesignError if there can be none."""

    @abstractmethod
    def lower(self, design: Design) -> Lowering:
        """Check, place and route a design whose structure is sound."""

    @cached_property
    def cost_model(self) -> CostModel:
        """What the compiler goes by, when it fuses and tiles the operations of a function."""
        return CostModel(self.chip, self.chip.core_memory)

    @property
    def maps_blocks(self) -> bool:
        """Whether it has a `map_blocks`, and so can compile a graph of operations."""
        return type(self).map_blocks is not Target.map_blocks

    def map_blocks(self, blocking: Blocking, outline: Design) -> Design:
        """Return the design of one blocked operation, given one that has only its tensors."""
        raise refusal(f"{self.chip.name} takes only functions marked @tv.kernel.", "unsupported")

    def may_overwrite(self, op: TensorOp) -> bool:
        """Return whether a block that only one core needs is read for that core alone."""
        return True

    def map_loops(self, kernel: TracedKernel, outline: Design, options: Options) -> Design:
        """Return a design for `join` that runs one grid, which could not be raised to a graph."""
        raise refusal(f"{self.chip.name} cannot run this grid among others.", "unsupported")

    def launch_errors(self, launch: Design) -> Sequence[Finding]:
        """Return what rules out a design of `map_blocks`, so that another blocking is tried."""
        return errors(self.load(launch).findings)

    def join(self, outline: Design, launches: Mapping[str, Design], options: Options) -> Design:
        """Return a design that runs those of `map_blocks` in order. `outline` has the tensors."""
        return joined_launches(outline, launches)

    def join_stages(
        self, outline: Design, launches: Mapping[str, Design], options: Options
    ) -> list[Stage]:
        """Return the stages of the passes that `join` runs, if it runs any."""
        return []

    def schedule_of(self, design: Design) -> LoopSchedule:
        """Return the choices that a design was compiled with. Raises DesignError if it was not."""
        return LoopSchedule.of(design)

    def stages(self, design: Design) -> list[Stage]:
        """Return the kernel of a design that it compiled, and then the Program after each pass."""
        return run_passes(self.passes, self.schedule_of(design))

    def options_of(self, design: Design) -> Options:
        """Return the options that compile a design's kernel to the same design again."""
        return Options.of(design.origin) if design.origin else Options()

    @cached_property
    def lacking_options(self) -> dict[str, str]:
        """The options that have no effect on this chip, each with the reason."""
        lacking = [option for option in ("tile", "cores", "depth") if option not in self.options]
        lacking += [] if self.maps_blocks and self.cost_model.can_multicast else ["multicast"]
        lacking += [] if self.chip.vector_unit.issue else ["vectorize"]
        return {option: self.why_not.get(option, "it has no such choice") for option in lacking}

    def unused_options(self, design: Design) -> dict[str, str]:
        """Return the options that played no part in compiling a design, each with the reason."""
        origin, reasons = design.origin, dict[str, str]()
        if origin and not origin.schedule:
            nest = "this kernel is compiled as one loop nest"
            reasons = dict.fromkeys(("stationary", "multicast", "fuse", "vectorize"), nest)
            if not origin.tile:
                reasons["depth"] = "this kernel is not cut into tiles, so it has no buffers to copy"
            if not (
                origin.blocks or (origin.tile and (origin.trips or peel(origin.program.body)[0]))
            ):
                reasons["tile"] = "this kernel is not one tv.grid that is cut into tiles"
        return reasons | self.lacking_options

    def diagnose(self, run: Run) -> tuple[Finding, ...]:
        """Return what is wrong with a run that no fault stopped."""
        return diagnose(run)

    def further_pictures(self, run: Run) -> tuple[str, ...]:
        """Return the names of the `pictures` to show beside the usual views of a placed design."""
        return tuple(name for name in self.pictures if name not in USUAL_VIEWS)

    def input_controls(self, design: Design, machine: Machine) -> tuple[InputControl, ...]:
        """Return the fields that the Studio offers for the inputs that steer a placed design."""
        return ()

    def marked_lines(self, run: Run) -> tuple[str, ...]:
        """Return the beginnings of the lines to mark when a run's design is shown as code."""
        return ()

    def repairs(self, run: Run, finding: Finding) -> Iterable[Proposal]:
        """Return its own edits for one of a run's errors. `tv.repairs` offers those that work."""
        return ()

    def load(self, design: Design) -> Run:
        """Check and lower any design. The Run that this returns has not started."""
        if errors(found := tuple(check_structure(design))):
            return Run(design, found)
        if not (self.workers_copy or design.origin) and (use := next(_network_uses(design), None)):
            part, deed = use
            message = (
                f"'{part.name}' {deed}, which tileviz does not support on "
                f"{self.chip.name}. Choose a target with a network on chip, or "
                f"{'use fifos instead' if self.takes_graphs else 'compile a kernel'}."
            )
            return Run(design, (error("unsupported", message, [part.name], part.source),))
        held = with_accumulators(design)
        machine, more = self._lower_launches(held) if held.launches else self.lower(held)
        if machine and held.tensors != design.tensors:
            # A tensor that the chip holds in a wider type still has its own on the host.
            pairs = zip(machine.tensors, design.tensors, strict=True)
            tensors = tuple(structs.replace(wide, type=own.type) for wide, own in pairs)
            machine, held = (
                replace(machine, tensors=tensors),
                structs.replace(held, tensors=design.tensors),
            )
        return Run(held if held.workers else design, found + more, machine)

    def _lower_launches(self, design: Design) -> Lowering:
        lowered = {name: self.lower(each) for name, each in split_launches(design).items()}
        found = tuple(dict.fromkeys(f for each in lowered.values() for f in each.findings))
        machines = {name: each.machine for name, each in lowered.items() if each.machine}
        if len(machines) < len(lowered):
            return Lowering(None, found)
        return Lowering(joined_machines(design, machines, self.cost_model.launch_cycles), found)

    def require_fit(self, design: Design) -> Design:
        """Return a design as the chip holds it, or raise its errors."""
        loaded = self.load(design)
        if found := errors(loaded.findings):
            if design.origin and design.origin.tile:
                raise DesignError(*with_staging_limit(LoopSchedule.of(design).tiling, found))
            raise DesignError(*found)
        return loaded.design
