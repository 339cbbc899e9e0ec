"""The pipeline as a user's script calls it: `tv.compile`, `tv.simulate`, `tv.check`, `tv.Device`.

The command line runs a script inside a ScriptContext, which overrides the target and the data of
these calls and records their results. tileviz's own runs call `tileviz.api`, and so escape both.
"""

import os
import re
import runpy
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import structs

from tileviz import api
from tileviz.api import Sides, Switch
from tileviz.compiler import Synchronisation
from tileviz.compiler.schedule import CHOICES
from tileviz.design import Design
from tileviz.design.announce import announce, listening
from tileviz.design.schedule import Schedule
from tileviz.findings import Finding
from tileviz.machine import Chip
from tileviz.sim import Inputs, Run, Slices
from tileviz.targets import chip, target_named


@dataclass
class ScriptContext:
    """The overrides for a user's script, and the record of the designs and runs that it makes."""

    data: bool = True
    target: str | None = None
    checking: bool = False  # a design that cannot run without its data gets only a warning
    changes: Mapping[str, Any] = field(default_factory=dict)  # to the parameters of any target
    runs: list[Run] = field(default_factory=list)
    designs: list[Design] = field(default_factory=list)

    def target_for(self, own: str | Chip) -> str:
        """Return the target to use in place of the one that the script names."""
        target = self.target or own
        return str(chip(target, **self.changes) if self.changes else target)

    def for_trial(self, target: str | None = None, /, **changes: Any) -> "ScriptContext":
        """Return a context with this one's chip, or another, and a record of its own."""
        return ScriptContext(target=target or self.target, changes={**self.changes, **changes})

    @contextmanager
    def applied(self) -> Iterator["ScriptContext"]:
        """Make this the current context for the length of a `with` block."""
        token = _context.set(self)
        try:
            with listening(self.designs.append):
                yield self
        finally:
            _context.reset(token)


_context: ContextVar[ScriptContext] = ContextVar("script context")


def script_context() -> ScriptContext:
    """Return the current context. Outside any, it is one that overrides and keeps nothing."""
    return _context.get(ScriptContext())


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
    """Compile a NumPy function or a kernel for a target, and return the Design.

    The compiler makes each choice that is left out. A choice holds for the whole program, or for
    some of its operations if it is a dict by their names. `design.schedule` shows the outcome.

    Args:
        kernel: A function of NumPy arrays, or one that is marked `@tv.kernel`.
        *args: Its arguments. Arrays give only their shapes and types, and the rest are constants.
        target: The chip to compile for.
        tile: The side of a tile, a side for each of a result's last axes, or a dict by axis.
        cores: The most cores to use, their rows and columns, or a dict by axis.
        depth: The number of copies of each local buffer.
        sync: With "manual", a coprocessor gets only the kernel's own synchronisation.
        mapping: The tiles on which each tensor lies, on a chip that keeps tensors on its tiles.
        stationary: The tensor whose blocks each core fetches only once.
        multicast: Whether cores that need the same block get it from one read.
        fuse: With False, each operation writes its result to DRAM. A dict says of some tensors
            whether they stay in the cores.
        vectorize: With False, the cores of an NPU compute one element at a time.
        schedule: The schedule of an earlier design, to follow without a search.
        **named: Its keyword arguments. Pass one that is named like an option by position.

    Example:
        >>> a = np.ones((64, 32), np.float32)
        >>> design = tv.compile(tv.examples.kernels.row_sum, a, a[:, 0], target="npu1")
        >>> float(tv.simulate(design, {"a": a})["out"][0])
        32.0
    """
    target = script_context().target_for(target)
    values = tile, cores, depth, stationary, multicast, fuse, vectorize
    choices: dict[str, Any] = {
        key: value for key, value in zip(CHOICES, values, strict=True) if value is not None
    }
    named.update(target=target, sync=sync, mapping=mapping, schedule=schedule)
    design = api.compile(kernel, *args, **choices, **named)
    notes = list(_unused(choices, design))
    shadowed = api.shadowed_parameters(kernel, len(args))
    notes += [api.shadowing(each.name) for each in shadowed if each.name in choices]
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return announce(design)


def _unused(choices: Mapping[str, Any], design: Design) -> Iterator[str]:
    """Yield a warning for each choice that a design does not follow."""
    target = target_named(design.target)
    is_graph = bool(design.origin and design.origin.schedule)
    for option, reason in target.unused_options(design).items():
        # To switch off what a loop nest never does is to get what was asked.
        is_kept = choices.get(option) is False and option not in target.lacking_options
        # `vectorize` also chooses between a kernel's loops and its graph.
        is_kept |= option == "vectorize" and choices.get(option) == is_graph
        if option in choices and not is_kept:
            yield f"{option}= has no effect on {design.target}, because {reason}."
    yield from (note for group in design.schedule or () for note in group.explanation.warnings)


class Device(api.Simulator):
    """A design loaded onto a simulated chip. As on a real one, state carries over between runs.

    Args:
        design: The design to load.
        data: With False, runs give the same cycles sooner, and no values.

    Example:
        >>> device = tv.Device(tv.examples.split_join())
        >>> [int(device.run({"a": np.full(48, n)})["c"][0]) for n in (1, 5)]
        [2, 6]
    """

    def __init__(self, design: Design, *, data: bool = True) -> None:
        context = script_context()
        super().__init__(_retargeted(design), data=data and context.data, checking=context.checking)

    def slices(self, inputs: Inputs | None = None) -> Slices[Run]:
        run = yield from super().slices(inputs)
        script_context().runs.append(run)
        return run


def simulate(design: Design, inputs: Inputs | None = None, *, data: bool = True) -> Run:
    """Run a design once, on a fresh chip.

    Args:
        design: The design to run.
        inputs: An array for each input tensor, by name.
        data: With False, the run gives the same cycles sooner, and no values.

    Example:
        >>> run = tv.simulate(tv.examples.split_join(), {"a": np.arange(48)})
        >>> run["c"][:3].tolist()
        [1, 2, 3]
    """
    return Device(design, data=data).run(inputs)


def check(design: Design) -> tuple[Finding, ...]:
    """Return all that can be found wrong with a design without its data.

    Args:
        design: The design to check.

    Example:
        >>> tv.check(tv.examples.split_join())
        ()
    """
    run = api.dry_run(_retargeted(design))
    script_context().runs.append(run)
    return run.findings


def _retargeted(design: Design) -> Design:
    api.require_design(design)
    return structs.replace(design, target=script_context().target_for(design.target))


@contextmanager
def as_script(path: str | os.PathLike[str], arguments: Sequence[str] = ()) -> Iterator[None]:
    """Set the arguments and the import path as `python script.py` would, for a `with` block.

    Afterwards it forgets the script's neighbours, whose names another script may also use.
    """
    folder = Path(path).resolve().parent
    root = folder.parent if _is_module(path) else folder
    argv, search, known = sys.argv, sys.path, set(sys.modules)
    sys.argv, sys.path = [os.fspath(path), *arguments], [str(root), *search]
    try:
        yield
    finally:
        sys.argv, sys.path = argv, search
        for name in set(sys.modules) - known:
            top = root / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if file.is_relative_to(top) or file == top.with_suffix(".py"):
                del sys.modules[name]


def execute(path: str | os.PathLike[str], run_name: str = "__main__") -> dict[str, Any]:
    """Run a script inside `as_script`, and return its globals."""
    if _is_module(path):
        file = Path(path).resolve()
        return runpy.run_module(f"{file.parent.name}.{file.stem}", run_name=run_name)
    return runpy.run_path(os.fspath(path), run_name=run_name)


def _is_module(path: str | os.PathLike[str]) -> bool:
    """Return whether a script has relative imports, and so needs `python -m folder.script`."""
    return bool(re.search(rb"^from \.", Path(path).read_bytes(), re.MULTILINE))
