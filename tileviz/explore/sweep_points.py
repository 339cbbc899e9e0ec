"""One point of a sweep: its settings, and what its design takes or why it was refused."""

import dataclasses
import functools
import hashlib
import inspect
import io
import math
import pickle
import sysconfig
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from tileviz import api
from tileviz.compiler import KernelFunction
from tileviz.compiler.function import NumPyFunction
from tileviz.compiler.schedule import CHOICES
from tileviz.design import Design, edits
from tileviz.design.schedule import Schedule
from tileviz.findings import (
    DesignError,
    Finding,
    error,
    errors,
    here,
    is_users_file,
    listed,
    plural,
    refusal,
    running,
)
from tileviz.machine import MEMORY, Chip, Machine, parameters
from tileviz.scripting import script_context
from tileviz.sim import Inputs, Run
from tileviz.targets import TARGETS, is_parameter, target_named

_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")

_MOST_PICKLED = 2**20  # bytes
_MOST_KEPT = 2**16  # bytes, once compressed
_OF_THE_CHIP = "chip."  # begins a setting that is the chip's, whatever the source takes
Status = Literal["ok", "refused", "not run"]


Settings = Mapping[str, Any]
InputsFor = Inputs | Callable[[Design], Inputs] | None


class BadName(DesignError):
    """A wrong name, which no value can mend, so that trying further points is useless."""


class NotTaken(BadName):
    """A source turned out, once it was called, not to take some of its settings."""

    def __init__(self, *findings: Finding, names: Iterable[str] = ()) -> None:
        super().__init__(*findings)
        self.names = tuple(names)


@dataclass(frozen=True)
class Maker:
    """Makes a design from some settings. `args` and `fixed` go with every call of `source`.

    A setting that `source` does not take, and that is a parameter of a chip, changes the chip.
    """

    source: Any
    args: tuple[Any, ...] = ()
    fixed: Settings = field(default_factory=dict)
    inputs: InputsFor = None

    def __post_init__(self) -> None:
        if not (callable(self.source) or isinstance(self.source, Design)):
            raise refusal(
                "This needs a function that returns a Design, a kernel or a Design, not a "
                f"{type(self.source).__name__}. For a script, pass tv.iron.Script(path)."
            )
        if not (self.inputs is None or callable(self.inputs) or isinstance(self.inputs, Mapping)):
            raise refusal(
                "inputs takes arrays by name, or a function from a design to them. To vary a "
                'parameter of that name, write points=[{"inputs": 1}, {"inputs": 2}].'
            )

    def recognising(self, settings: Settings) -> "Maker":
        """Return a maker that compiles `source` if that is a NumPy function, given some settings.

        It is one if it takes an array, and either can be traced or is given the compiler's options.
        """
        source, given = self.source, {**self.fixed, **settings}
        has_arrays = any(getattr(each, "shape", ()) for each in (*self.args, *given.values()))
        if (
            not has_arrays
            or isinstance(source, Design | KernelFunction)
            or hasattr(source, "generate_mlir")
        ):
            return self
        compiling = dataclasses.replace(self, source=NumPyFunction(source))
        own = {name: each for name, each in given.items() if not compiling._is_chips(name)}
        taken = self._signature.parameters
        takes_any = any(each.kind == each.VAR_KEYWORD for each in taken.values())
        if not takes_any and any(name in api.OPTIONS[1:] and name not in taken for name in own):
            return compiling
        named = {k: v for k, v in own.items() if k not in api.OPTIONS and (takes_any or k in taken)}
        try:
            with script_context().for_trial().applied(), _as_findings():
                api.traced(source, self.args, named)
        except DesignError:
            return self
        return compiling

    @property
    def name(self) -> str:
        source = self.source.func if isinstance(self.source, functools.partial) else self.source
        name = getattr(source, "name", None) or getattr(source, "__name__", "")
        return name if isinstance(name, str) and name not in ("", "<lambda>") else "a design"

    @property
    def defaults(self) -> Settings:
        """The value that each setting has if it is left out, where that is known."""
        taken = self._signature.parameters.values()
        own = {each.name: each.default for each in taken if each.default is not each.empty}
        target = str(self._target(self.fixed) or getattr(self.source, "target", ""))
        stock = TARGETS[target].chip.parameters.values() if target in TARGETS else ()
        of_chip = {start + each.name: each.value for each in stock for start in ("", _OF_THE_CHIP)}
        return {name: value for name, value in of_chip.items() if self._is_chips(name)} | own

    def require(self, names: Iterable[str]) -> None:
        """Refuse a misspelt or missing name once, and not at every point."""
        settings, _ = self._split({**self.fixed, **dict.fromkeys(names)})
        if not self._takes_target:
            settings.pop("target", None)
        try:
            self._signature.bind(*self.args, **settings)
            if isinstance(self.source, KernelFunction):
                own = {name: None for name in settings if name not in api.OPTIONS}
                inspect.signature(self.source).bind(*self.args, **own)
        except TypeError as problem:
            taken = listed(self._parameters or ["target"])
            message = (
                f"Cannot call {self.name}: {problem}. It takes {taken}, and any parameter of its "
                "chip."
            )
            raise BadName(error("structure", message, at=here())) from None

    def design(self, settings: Settings) -> Design:
        """Make the design for some settings, and move it to their chip if `source` does not."""
        own, changes = self._split({**self.fixed, **settings})
        try:
            return self._design(own, changes)
        except NotTaken as found:
            if not all(map(is_parameter, found.names)):
                raise
            changes |= {name: own.pop(name) for name in found.names}
        return self._design(own, changes)

    def arguments(self, settings: Settings) -> dict[str, Any]:
        """Return the keywords for `source`, with the script context's chip if it takes a target."""
        own = {name: value for name, value in settings.items() if name != "target"}
        if self._takes_target and (target := self._target(settings)):
            name = script_context().target_for(target)
            own["target"] = target_named(name).chip if isinstance(target, Chip) else name
        return own

    def _design(self, settings: Settings, changes: Settings) -> Design:
        # What a trial builds and runs is not among a script's own designs and runs.
        context = script_context().for_trial(str(settings.get("target") or ""), **changes)
        with context.applied(), _as_findings():
            made = self._function(*self.args, **self.arguments(settings))
        design = getattr(made, "design", made)
        if isinstance(design, np.ndarray | tuple | dict) and any(
            hasattr(a, "shape") for a in self.args
        ):
            api.traced(
                self.source, self.args, self.arguments(settings)
            )  # which says why it was not compiled
        if not isinstance(design, Design):
            hint = " End it with `return g.build()`." if hasattr(made, "build") else ""
            raise refusal(f"It returned a {type(made).__name__}, not a Design.{hint}")
        return replace(design, target=context.target_for(design.target))

    def inputs_for(self, design: Design) -> Inputs:
        with _as_findings():
            return (self.inputs(design) if callable(self.inputs) else self.inputs) or {}

    def run(self, settings: Settings) -> Run:
        """Make the design for some settings, and run it without data."""
        design = self.design(settings)
        return api.simulate(design, self.inputs_for(design), data=False)

    @property
    def _function(self) -> Callable[..., Any]:
        if isinstance(self.source, Design):
            return functools.partial(edited, self.source)
        if isinstance(self.source, KernelFunction):
            return functools.partial(api.compile, self.source)
        function: Callable[..., Any] = getattr(self.source, "generate_mlir", self.source)
        return function

    @property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._function)

    @property
    def _parameters(self) -> list[str]:
        if isinstance(self.source, KernelFunction):
            own = list(inspect.signature(self.source).parameters)[len(self.args) :]
            return [*own, "target", *CHOICES]
        return list(self._signature.parameters)

    @property
    def _takes_target(self) -> bool:
        return "target" in self._signature.parameters

    def _target(self, settings: Settings) -> str | Chip | None:
        """Return the target that is asked for, or else the default of `source`, if it has one."""
        own = self._signature.parameters.get("target")
        default = own.default if own and own.default is not own.empty else None
        target: str | Chip | None = settings.get("target") or script_context().target or default
        return target

    def _split(self, settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the settings of `source`, and the changes to the chip."""
        chips = [name for name in settings if self._is_chips(name)]
        own = {name: value for name, value in settings.items() if name not in chips}
        return own, {name.removeprefix(_OF_THE_CHIP): settings[name] for name in chips}

    def _is_chips(self, name: str) -> bool:
        if name.startswith(_OF_THE_CHIP):
            return True
        if name in ("target", "depth") or name in self._signature.parameters:
            return False
        if not isinstance(self.source, Design):
            # A kernel and a jit function each wrap the function that the user wrote.
            written = getattr(self.source, "mlir_generator", self.source)
            taken = inspect.signature(written).parameters.values()
            if any(each.name == name or each.kind == each.VAR_KEYWORD for each in taken):
                return False
        return is_parameter(name)


def edited(design: Design, /, **changes: Any) -> Design:
    """Change a design's fields: `depth` is that of every fifo, and `out0.depth` that of one."""
    # `depth` goes first, so that it does not undo the depth that is given for one fifo.
    for key, value in sorted(changes.items(), key=lambda change: change[0] != "depth"):
        name, _, attribute = key.rpartition(".")
        if key == "depth":
            if not design.fifos:
                message = (
                    f"'{design.name}' has no fifos, so it has no depth to vary. Sweep its kernel, "
                    "which takes the options of tv.compile."
                )
                raise BadName(error("structure", message, at=here()))
            for fifo in design.fifos:
                design = edits.update(design, fifo.name, depth=value)
        elif hasattr(design.by_name.get(name), attribute):
            design = edits.update(design, name, **{attribute: value})
        else:
            example = f", such as '{design.fifos[0].name}.depth'" if design.fifos else ""
            message = (
                f"'{design.name}' has no '{key}' to vary. Vary target, depth, a parameter of its "
                f"chip, or a field of one of its parts{example}."
            )
            raise BadName(error("structure", message, at=here()))
    return design


@contextmanager
def _as_findings() -> Iterator[None]:
    """Turn any assertion, exception or exit of the user's code into a DesignError."""
    try:
        yield
    except DesignError:
        raise
    except (Exception, SystemExit) as fault:
        raise _as_refusal(fault) from fault


def _as_refusal(fault: BaseException) -> DesignError:
    """Return an error at the innermost line of the user's that an exception passed through."""
    place, step = None, fault.__traceback__
    while step:
        file = step.tb_frame.f_code.co_filename
        if is_users_file(file) and not file.startswith(_LIBRARIES):
            place = running(file, step.tb_lineno)
        step = step.tb_next
    detail = str(fault) or (place.text if place else "")
    message = f"{type(fault).__name__}: {detail}".removesuffix(": ")
    return DesignError(error("structure", message, at=place)) if place else refusal(message)


class PackedDesign(NamedTuple):
    """A design's compressed pickle, or only its digest if it is large or cannot be pickled."""

    pickled: bytes = b""
    digest: bytes = b""

    @classmethod
    def of(cls, design: Design) -> "PackedDesign":
        import cloudpickle  # slow to import

        try:
            cloudpickle.dump(design, file := _BoundedFile())
        except Exception:  # a user's model may refer to anything
            return cls(digest=_digest(design))
        packed = zlib.compress(file.getvalue(), 1)
        return cls(packed) if len(packed) <= _MOST_KEPT else cls(digest=_digest(design))

    def restored(self) -> Design | None:
        """Return the design, or None if only its digest was kept."""
        return pickle.loads(zlib.decompress(self.pickled)) if self.pickled else None

    def __repr__(self) -> str:
        return f"<Snapshot of {len(self.pickled or self.digest):,} bytes>"


class _BoundedFile(io.BytesIO):
    """A file that stops the pickling of a large array before it is copied."""

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_PICKLED:
            raise OverflowError
        return super().write(data)


def _digest(design: Design) -> bytes:
    data = msgspec.to_builtins(design, enc_hook=lambda _model: None)
    return hashlib.sha256(msgspec.json.encode(_without_sources(data))).digest()


def _without_sources(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_sources(value) for key, value in data.items() if key != "source"}
    return list(map(_without_sources, data)) if isinstance(data, list | tuple) else data


class Measures(NamedTuple):
    """A run's findings, and its figures if it is ok, small enough to send between processes."""

    findings: tuple[Finding, ...]
    name: str | None = None
    target: str | None = None
    snapshot: PackedDesign | None = None
    cycles: int | None = None
    seconds: float | None = None
    memory: int | None = None
    tiles: int | None = None
    accuracy: str = ""
    dram: int | None = None
    energy: float | None = None

    @classmethod
    def of(cls, run: Run) -> "Measures":
        known = run.findings, run.design.name, run.design.target, PackedDesign.of(run.design)
        if not (run.ok and run.trace and run.machine):
            return cls(*known)
        used = memory_of(run.machine), tiles_of(run.machine)
        return cls(
            *known, run.cycles, run.seconds, *used, run.accuracy, run.traffic("dram"), run.energy
        )


def measure(maker: Maker, settings: Settings) -> Measures:
    try:
        return Measures.of(maker.run(settings))
    except BadName:
        raise
    except DesignError as refused:
        return Measures(refused.findings)


def memory_of(machine: Machine) -> int:
    """Return the bytes of memory in use, over all the tiles."""
    return sum(usage.need for usage in machine.usage if usage.resource == MEMORY)


def tiles_of(machine: Machine) -> int:
    """Count the core and memory tiles that do or hold anything."""
    used = {actor.tile for actor in machine.actors} | {pool.tile for pool in machine.pools}
    return sum(kind != "interface" and tile in used for tile, kind in machine.chip.tiles.items())


@dataclass(frozen=True)
class Point:
    """One point of a sweep. `point["m"]` is a setting. The figures are None unless it is ok."""

    settings: Settings
    maker: Maker = field(compare=False)
    status: Status = "not run"
    reason: str = ""
    findings: tuple[Finding, ...] = ()
    name: str | None = None  # of its design, if one was made
    target: str | None = None
    snapshot: PackedDesign | None = field(default=None, compare=False)
    cycles: int | None = None
    seconds: float | None = None  # with the launch
    memory: int | None = None  # bytes, over all the tiles
    tiles: int | None = None
    accuracy: str = ""
    dram: int | None = None  # bytes read and written
    energy: float | None = None  # joules; an estimate

    @classmethod
    def measured(cls, settings: Settings, maker: Maker, measures: Measures) -> "Point":
        if measures.cycles is not None:
            return cls(settings, maker, "ok", "", *measures)
        cause = (errors(measures.findings) or measures.findings)[0]
        return cls(settings, maker, "refused", cause.message, *measures)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def code(self) -> str:
        """The code of the finding that refused it, or else its status."""
        return errors(self.findings)[0].code if errors(self.findings) else self.status

    @property
    def design(self) -> Design:
        """The design that was timed. One that was too large to keep is made again, and checked."""
        if self.snapshot is None:
            return self.maker.design(self.settings)
        if kept := self.snapshot.restored():
            return kept
        run = self.maker.run(self.settings)
        again = Measures.of(run)
        if (again.snapshot, again.cycles) != (self.snapshot, self.cycles):
            raise refusal(
                f"The design for {self.label} could not be kept, and {self.maker.name} no longer "
                "makes the one that was timed. Run the sweep again."
            )
        return run.design

    @property
    def label(self) -> str:
        return ", ".join(f"{name}={spelled(value)}" for name, value in self.settings.items())

    def __getitem__(self, name: str) -> Any:
        return self.settings[name]

    def __repr__(self) -> str:
        outcome = f"{self.status}. {self.reason}".strip()
        if self.cycles is not None:
            outcome = plural(self.cycles, "cycle")
        return f"<Point {self.label}: {outcome}>"


def spelled(value: object) -> str:
    """Return a setting's label: a function's or a type's name, or a shape with no spaces."""
    if isinstance(value, tuple | list) and value and all(type(each) is int for each in value):
        return "×".join(map(str, value))
    if isinstance(value, float) and math.isfinite(value) and value and not 1e-3 <= abs(value) < 1e6:
        return parameters.spelled(float(value))
    if isinstance(value, Schedule):
        return "; ".join(
            f"{g.name}: {spelled([*g.tile.values()])} on {g.cores}, depth {g.depth}" for g in value
        )
    name = getattr(value, "__name__", None) or getattr(value, "name", None)
    return name if isinstance(name, str) else str(value)
