"""Estimates the cost of each call of a C++ kernel that has no stated or measured one.

A run without data must take the same cycles, so the operations are counted on trial calls. They get
the numbers that the design fixes, and made-up data.
"""

import dataclasses
import functools
import hashlib
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import platformdirs
from msgspec.structs import replace

from tileviz.atomic import write_bytes
from tileviz.design import Design, Worker
from tileviz.findings import DesignError
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.interpreter import value_of
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.walk import rewrite
from tileviz.iron import native
from tileviz.iron.native.instrumentation import COUNTED_KINDS, TABLES
from tileviz.kernels import estimate as estimator
from tileviz.kernels.estimate import VECTOR_KINDS, IssueModel, Loop, estimate
from tileviz.kernels.kernel import COUNTED, Doubt
from tileviz.layout import Array
from tileviz.targets import chip

_TRIALS = 3  # at the first, middle and last trip of the worker's loops, each on other data
# A loop inside another is taken to be unrolled if it has no more trips and operations than these.
_UNROLLED_TRIPS, _UNROLLED_OPERATIONS = 8, 64
_FOLDS = ("alu", "accumulate")  # a multiply-accumulate need not wait for the one before
_VARYING = 1.1  # the ratio of two trials' cycles beyond which a cost is said to vary
_PARTS = 4  # moves of 16 bytes in a vector register


class CallEstimate(NamedTuple):
    cycles: int
    doubts: tuple[Doubt, ...]


def with_estimates(design: Design) -> Design:
    """Return a design in which the calls of its C++ kernels have costs, where trials give them."""
    compiled = {
        kernel.name: counting(function)
        for kernel in design.kernels
        if isinstance(function := kernel.model.function, native.Compiled)
        and kernel.model.cycles is None
        and not kernel.stock
    }
    if not compiled or not (core := chip(design.target).vector_unit.issue):
        return design
    doubts: dict[str, set[Doubt]] = {}

    def costed(worker: Worker) -> Worker:
        trials = trials_of(design, worker)

        def priced(step: n.Stmt) -> list[n.Stmt]:
            if isinstance(step, n.Call) and step.cycles is None and step.kernel in compiled:
                calls = [trial.arguments(step) for trial in trials]
                if found := estimate_calls(compiled[step.kernel], calls, core):
                    doubts.setdefault(step.kernel, set()).update(found.doubts)
                    return [replace(step, cycles=found.cycles)]
            return [step]

        body = rewrite(worker.program.body, priced)
        return replace(worker, program=replace(worker.program, body=body))

    workers = tuple(map(costed, design.workers))
    kernels = tuple(
        replace(each, costed_as=COUNTED, doubts=tuple(sorted(doubts[each.name])))
        if each.name in doubts
        else each
        for each in design.kernels
    )
    return replace(design, workers=workers, kernels=kernels)


def trials_of(design: Design, worker: Worker) -> "list[_Trial]":
    """Return a few sets of values, each of which gives arguments for any of a worker's calls."""
    facts = facts_of(worker.program, design.parameter_types(worker))
    bound, known = design.bound(worker).items(), _known_contents(design)
    contents = {name: known[part.name] for name, part in bound if part and part.name in known}
    return [_Trial(facts, contents, number) for number in range(_TRIALS)]


def counting(kernel: native.Compiled) -> native.Compiled:
    """Return the build of a kernel that counts its operations."""
    return dataclasses.replace(kernel, is_counting=True)


def _known_contents(design: Design) -> dict[str, Array]:
    """Return the buffers that start with values, or in which the host stores constants."""
    buffers = {buffer.name: buffer for buffer in design.buffers}

    def initial(name: str) -> Array:
        type = buffers[name].type
        content = bytearray(buffers[name].initial or type.nbytes)
        return np.frombuffer(content, numpy_dtype(type.dtype)).reshape(type.shape)

    known = {name: initial(name) for name, buffer in buffers.items() if buffer.initial}
    if design.sequence:
        bound = design.bound(design.sequence)
        facts = facts_of(design.sequence.program, design.parameter_types(design.sequence))
        trial = _Trial(facts, {}, 0)
        for store in (step for step in facts.statements if isinstance(step, n.Store)):
            part = bound.get(str(store.target.base))
            if part and part.name in buffers and not facts.reads_memory(store.value):
                content = known.setdefault(part.name, initial(part.name))
                content[trial.key(store.target)] = trial.value(store.value)
    return known


class _Trial:
    """Values for a Program's expressions: those that the design fixes, or else made-up ones."""

    def __init__(self, facts: Facts, contents: Mapping[str, Array], number: int) -> None:
        self._facts, self._contents, self._number = facts, contents, number
        self._variables: dict[int, Any] = {}
        for step in facts.statements:
            if isinstance(step, n.For):
                values = (steps(step) or range(_TRIALS))[: 2**31]
                self._variables[step.var] = values[(len(values) - 1) * number // (_TRIALS - 1)]
            elif isinstance(step, n.Let):
                self._variables[step.var] = self.value(step.value)

    def arguments(self, call: n.Call) -> list[Any]:
        return [np.array(self.value(arg))[()] for arg in call.args]

    def value(self, expr: n.Expr) -> Any:
        with np.errstate(all="ignore"):
            return value_of(expr, self._facts.scope, self._variables, self._load)

    def key(self, ref: n.Ref) -> tuple[Any, ...]:
        """Return a NumPy index for a reference. One that is out of bounds wraps round."""
        spans = [i if isinstance(i, n.Slice) else n.Slice(i, 1) for i in ref.index]
        extents = self._facts.scope[ref.base].shape
        return np.ix_(
            *(
                (int(self.value(span.start)) + span.step * np.arange(span.size or extent)) % extent
                for span, extent in zip(spans, extents, strict=False)
            )
        )

    def _load(self, ref: n.Ref) -> Any:
        shape, dtype = self._facts.type_of(ref)
        if ref.base in self._contents:
            return self._contents[str(ref.base)][self.key(ref)].reshape(shape)[()]
        return made_up(shape, dtype, self._number)[()]


@functools.lru_cache(maxsize=64)
def made_up(shape: tuple[int, ...], dtype: str, trial: int) -> Array:
    """Return a trial's data. The first is 0s and 1s, which are valid as most counts and indices."""
    low, high = [(0, 2), (0, 8), (-100, 100)][trial]
    # RandomState's numbers are the same in every release of NumPy.
    numbers = np.random.RandomState(trial).uniform(low, high, shape)
    if dtype == "bfp16":
        return np.zeros(shape, numpy_dtype(dtype))
    whole = "float" not in dtype
    return np.asarray(np.floor(numbers).astype(np.int64) if whole else numbers / 8).astype(
        numpy_dtype(dtype)
    )


def estimate_calls(
    kernel: native.Compiled, calls: Sequence[Sequence[Any]], core: IssueModel
) -> CallEstimate | None:
    """Return the mean cost of some trial calls, or None if the kernel finishes none of them."""
    try:
        digest = hashlib.sha256(repr((kernel.library(), kernel.symbol, core, _version())).encode())
    except DesignError:
        return None
    for arg in (arg for call in calls for arg in call):
        digest.update(repr((arg.shape, arg.dtype)).encode() + arg.tobytes())
    file = platformdirs.user_cache_path("tileviz") / f"{digest.hexdigest()[:32]}.cost"
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=CallEstimate | None)
    found = _estimated(kernel, calls, core)
    write_bytes(file, msgspec.json.encode(found))
    return found


@functools.cache
def _version() -> bytes:
    code = Path(__file__).read_bytes() + Path(estimator.__file__).read_bytes()
    return hashlib.sha256(code).digest()


def _estimated(
    kernel: native.Compiled, calls: Sequence[Sequence[Any]], core: IssueModel
) -> CallEstimate | None:
    trials = []
    for call in calls:
        with suppress(DesignError):  # made-up data need not suit the kernel
            trials.append(counted_loops(kernel, call))
    if not trials:
        return None
    cycles = [estimate(loops, core) for loops in trials]
    in_routines = sum(
        count * core.rates[kind].cycles
        for loop in trials[0]
        for (kind, _), count in loop.operations.items()
        if core.rates[kind].slot is None
    )
    holds: dict[Doubt, bool] = {
        "varying": max(cycles) > _VARYING * min(cycles) or len(trials) < len(calls),
        "emulated": in_routines > cycles[0] / 2,
    }
    return CallEstimate(round(statistics.mean(cycles)), tuple(d for d in holds if holds[d]))


@dataclasses.dataclass
class _Table:
    """The counts of one loop, as in tileviz/loops.h."""

    trips: int
    entries: int
    parent: int
    has_restrict: bool
    has_hint: bool
    operations: Counter[tuple[str, int]]
    has_loops: bool = False


def counted_loops(kernel: native.Compiled, args: Sequence[Any]) -> list[Loop]:
    """Return what one call does in each of its loops, once a compiler has unrolled short ones."""
    tables = list(_tables(kernel.counts(*args)))
    takes_counts = any(not type.shape and "int" in type.dtype for type in kernel.parameters)
    loops = []
    for table in reversed(tables[1:]):
        outer = tables[table.parent]
        # The chip's loops need no counter or test of their own, nor a test to skip them.
        table.operations["branch", 1] -= table.trips
        table.operations["scalar", 1] -= table.trips
        outer.operations["branch", 1] -= table.entries
        operations = +table.operations
        is_short = table.trips <= _UNROLLED_TRIPS * table.entries
        is_small = operations.total() <= _UNROLLED_OPERATIONS * table.entries
        if table.parent and is_short and is_small and not table.has_loops:
            outer.operations.update(operations)
            continue
        outer.has_loops = True
        usual = [kind for (kind, _), count in operations.most_common() if 2 * count >= table.trips]
        stores = any(kind.endswith("store") for kind in usual)
        is_plain = not table.has_loops and "branch" not in usual
        knows_trips = table.has_hint or not takes_counts
        is_pipelined = is_plain and knows_trips and (table.has_restrict or not stores)
        # A loop that stores nothing is a reduction.
        carried = next((kind for kind in usual if not stores and kind in _FOLDS), None)
        loops.append(Loop(operations, table.trips, max(table.entries, 1), is_pipelined, carried))
    return [Loop(+tables[0].operations), *reversed(loops)]


def _tables(counts: Array) -> Iterator[_Table]:
    for at, (*vector, last) in enumerate(counts.reshape(TABLES, len(VECTOR_KINDS) + 1, -1)):
        trips, entries, parent, has_restrict, has_hint, *scalar = last.tolist()
        if at and not trips:
            return
        operations = Counter[tuple[str, int]]()
        for row, power in np.argwhere(vector).tolist():
            operations[VECTOR_KINDS[row], 2**power] = int(vector[row][power])
        for kind, count in zip(COUNTED_KINDS, scalar, strict=False):
            if kind.startswith("part_"):
                operations[kind.removeprefix("part_"), 128 * _PARTS] += count // _PARTS
            else:
                operations[kind, 1] = count
        yield _Table(trips, entries, parent, bool(has_restrict), bool(has_hint), operations)
