"""Tunes a schedule, with the simulator as the judge.

The groups of a design run one after another, so each is simulated alone, on blockings from the
compiler's own search. The best of each are then put together, and simulated as one design.
"""

import itertools
import math
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from msgspec.structs import replace

from tileviz import api
from tileviz.compiler import Options, TracedKernel
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.fusion import total_cycles, with_fused
from tileviz.compiler.graph.search import Candidate, Space, candidates
from tileviz.compiler.partition import partition
from tileviz.design import Design
from tileviz.design.schedule import GroupSchedule, Schedule
from tileviz.explore.sweep import Sweep
from tileviz.explore.sweep_points import InputsFor, Maker, Measures, Point
from tileviz.findings import DesignError, errors, plural, refusal
from tileviz.machine import Chip
from tileviz.scripting import script_context
from tileviz.sim import Inputs
from tileviz.targets import compiled, target_named
from tileviz.targets.blocks import group_design
from tileviz.targets.scheduler import Group, Scheduler, blocking_of, record_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

Goal = Literal["seconds", "energy"]

_PATIENCE = 6
_BATCH = 8  # trials that an executor gets at once
_HOPELESS = 3  # times the best estimate, past which a blocking or a fusion is not simulated
_FEW_BLOCKS = 5000  # which simulate quickly
_MOST_FUSIONS, _LONGEST_CHAIN = 4, 4  # the second counts tensors that are fused at once
_SHARE_FOR_FUSIONS = 0.2  # of the time, to find them
_REAL_GAIN = 0.001


def tune(
    function: Callable[..., object],
    /,
    *args: Any,
    target: str | Chip = "npu1",
    seconds: float = 10,
    cost: Goal = "seconds",
    inputs: InputsFor = None,
    executor: "Executor | None" = None,
    progress: bool = True,
    **settings: Any,
) -> "Tuning":
    """Search for a better schedule than the compiler's own, by simulating many.

    The result is a Sweep of the default and each improvement on it. An interrupt returns those
    that were found so far.

    Args:
        function: A NumPy function or a kernel, as for `tv.compile`.
        args: Its arguments.
        target: The chip to compile for.
        seconds: How long to search. A simulation that has begun is finished.
        cost: What to make least: "seconds" or "energy".
        inputs: Arrays by name, where data steers the run. By default, the integer arguments.
        executor: A `concurrent.futures.Executor` on which to run the trials.
        progress: Whether to show a progress bar.
        settings: Options of `tv.compile`, which every trial keeps, and keyword arguments.

    Example:
        >>> a = np.ones((64, 64), np.float32)
        >>> tuned = tv.tune(lambda a, b: a @ b, a, a, target="mesh", seconds=0.1)
        >>> tuned.best.seconds <= tuned[0].seconds
        True
    """
    from tqdm.auto import tqdm

    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 <= seconds < math.inf:
        raise refusal(f"seconds is {seconds!r}. Give the time to search for, such as 10.")
    if cost not in ("seconds", "energy"):
        raise refusal(f"cost is {cost!r}. Use 'seconds' or 'energy'.")
    options = Options.parsed(**{key: settings.pop(key) for key in api.OPTIONS if key in settings})
    kernel, deadline = api.traced(function, args, settings), time.monotonic() + seconds
    arrays = (each for each in (*args, *settings.values()) if getattr(each, "shape", ()))
    steering = _Steering(dict(zip(kernel.tensors, arrays, strict=False)))
    trial = _Trial(kernel, script_context().target_for(target), options)
    form = "{percentage:3.0f}%|{bar}| {desc}"
    with tqdm(
        total=seconds, bar_format=form, leave=False, delay=0.5, disable=not progress or None
    ) as bar:
        tuner = _Tuner(trial, cost, inputs or steering.inputs_for, executor, deadline, bar)
        interrupted = tuner.run()
        bar.n = seconds  # a notebook would keep a bar that stops short, as if it had failed
    return Tuning(kernel.program.name, tuner.points, interrupted, cost, tuner.trials)


class Tuning(Sweep):
    """The default schedule, and then each that did better than all before it."""

    def __init__(
        self, name: str, points: Sequence[Point], interrupted: bool, cost: Goal, trials: int
    ) -> None:
        super().__init__(name, points, interrupted)
        self.cost, self.trials = cost, trials

    @property
    def best(self) -> Point:
        """The point with the least of the cost that was tuned for."""
        return self.best_by(self.cost)

    @property
    def outcome(self) -> str:
        saving = 1 - getattr(self.best, self.cost) / getattr(self[0], self.cost)
        noun = "time" if self.cost == "seconds" else "energy"
        verdict = f"The best takes {saving:.1%} less {noun} than the default."
        verdict = verdict if len(self) > 1 else "None beat the default."
        cause = " It was interrupted." if self.interrupted else ""
        return f"{plural(self.trials, 'trial')}. {verdict}{cause}"


class _Steering:
    """The arguments that may steer a run without data, which are those that hold integers."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.arrays = {
            name: each
            for name, each in arguments.items()
            if isinstance(each, np.ndarray) and each.dtype.kind in "iub"
        }

    def inputs_for(self, design: Design) -> Inputs:
        names = (tensor.name for tensor in design.tensors if tensor.role == "input")
        return {name: self.arrays[name] for name in names if name in self.arrays}


@dataclass(frozen=True)
class _Trial:
    """Makes the design of a schedule, or of one of its groups. It can go to another process."""

    kernel: TracedKernel
    target: str
    options: Options
    group: str | None = None

    @property
    def name(self) -> str:
        return self.kernel.program.name

    def following(self, schedule: Schedule, group: str | None = None) -> "_Trial":
        return _Trial(self.kernel, self.target, self.options.following(schedule), group)

    def __call__(self, **_labels: str) -> Design:
        if not (self.group and (schedule := self.options.schedule)):
            return compiled(self.kernel, self.target, self.options)
        scheduler = self.scheduler(schedule)
        (group,) = (each for each in scheduler.groups if each.name == self.group)
        return group_design(scheduler, group, blocking_of(group, schedule[self.group]))

    def scheduler(self, schedule: Schedule) -> Scheduler:
        """Return what fuses as a schedule says, and keeps the user's options in any search."""
        options = self.options._replace(schedule=schedule)
        return Scheduler(target_named(self.target), partition(self.kernel), options)


@dataclass(eq=False)
class _GroupSearch:
    """The blockings that were simulated for some groups of one structure."""

    group: Group
    schedule: Schedule  # that has the group
    first: Sequence[Blocking]
    cost: Goal
    costs: dict[Blocking, float] = field(default_factory=dict)  # infinite until it is simulated
    seconds: float = 0  # that it has had

    def __post_init__(self) -> None:
        self.proposals = self._proposals()
        self.is_exhausted = False

    @property
    def best(self) -> Blocking:
        return min(self.costs, key=self.costs.__getitem__)

    @property
    def least(self) -> float:
        return min(self.costs.values(), default=math.inf)

    def _proposals(self) -> Iterator[Blocking]:
        """Yield by turns a neighbour of the best, a new way to share the cores, and new tiles."""
        yield from self.first
        group = self.group
        found = sorted(candidates(group.op, group.model, group.fixed, _PATIENCE), key=self._rank)
        limit = _HOPELESS * min((each.estimate.cycles for each in found), default=0)
        most = max(4 * _blocks(self.best), _FEW_BLOCKS)
        nearby: dict[Blocking, list[Candidate]] = {}

        def untried(pool: Iterable[Candidate]) -> Iterator[Blocking]:
            hopeful = (blocking for blocking, estimate in pool if estimate.cycles <= limit)
            return (each for each in hopeful if each not in self.costs and _blocks(each) <= most)

        while True:
            count = len(self.costs)
            for centre in sorted(self.costs, key=self.costs.__getitem__):
                if centre not in nearby:
                    nearby[centre] = sorted(self._neighbours(centre), key=self._rank)
                if neighbour := next(untried(nearby[centre]), None):
                    yield neighbour
                    break
            for kind in (_sharing, _magnitudes):
                known, pool = set(map(kind, self.costs)), untried([*nearby[centre], *found])
                yield from itertools.islice((each for each in pool if kind(each) not in known), 1)
            if len(self.costs) == count:
                return

    def _rank(self, candidate: Candidate) -> float:
        estimate = candidate.estimate
        return estimate.cycles * (estimate.dram_bytes + 1 if self.cost == "energy" else 1)

    def _neighbours(self, centre: Blocking) -> Iterator[Candidate]:
        model, fixed = self.group.model, self.group.fixed
        space = Space(centre.op, model, fixed)
        for each in dict.fromkeys(map(model.with_depths, space.neighbours(centre))):
            is_kept = fixed.depth in (None, each.depth) and space.allows(each)
            if is_kept and model.memory_of(each) <= model.memory:
                yield Candidate(each, model.estimate(each))


def _blocks(blocking: Blocking) -> int:
    """Return the blocks that all the cores move, which is what a simulation's time goes by."""
    return blocking.cores * sum(each.blocks for each in blocking.movements)


def _sharing(blocking: Blocking) -> Hashable:
    """Return how a blocking uses the cores, whatever its tiles."""
    return blocking.op, blocking.multicast, *((s.axis, s.cores) for s in blocking.spread)


def _magnitudes(blocking: Blocking) -> Hashable:
    """Return what blockings have in common if they differ only a little in their tiles."""
    return frozenset((s.axis, s.trips > 1, s.tile.bit_length()) for s in blocking.splits)


class _Fusion:
    """One way to fuse a kernel, with the search of each of its groups."""

    def __init__(
        self, schedule: Schedule, scheduler: Scheduler, searches: Sequence[_GroupSearch]
    ) -> None:
        self.outline, self.groups, self.searches = schedule, scheduler.groups, searches
        self.repeats = [scheduler.parts.count(group.part) for group in self.groups]
        self.is_one_launch = len(self.groups) == len(scheduler.parts) == 1

    @property
    def least(self) -> float:
        return sum(n * each.least for n, each in zip(self.repeats, self.searches, strict=True))

    @property
    def schedule(self) -> Schedule:
        """Its schedule, with the best blocking of each group."""
        records = (
            replace(
                record_of(search.group, search.best),
                name=group.name,
                operations=group.op.parts,
                inputs=group.op.inputs,
            )
            for group, search in zip(self.groups, self.searches, strict=True)
        )
        return replace(self.outline, groups=tuple(records))


class _Tuner:
    def __init__(
        self,
        trial: _Trial,
        cost: Goal,
        inputs: InputsFor,
        executor: "Executor | None",
        deadline: float,
        bar: Any,
    ) -> None:
        self.trial, self.cost, self.inputs, self.executor = trial, cost, inputs, executor
        self.deadline, self.bar = deadline, bar
        self.seconds = self.seconds_left
        self.points: list[Point] = []
        self.trials = 1
        self._searches: dict[Hashable, _GroupSearch] = {}
        self._fusions: list[_Fusion] = []
        self._joined = math.inf  # the cost of the groups that were last put together
        self._whole_seconds = 0.0  # to simulate a whole design

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self) -> bool:
        """Search until the time is up, and return whether it was interrupted."""
        maker = Maker(self.trial, inputs=self.inputs)
        design, start = self.trial(), time.monotonic()
        run = api.simulate(design, maker.inputs_for(design), data=False)
        if not run.ok:
            raise DesignError(*errors(run.findings))
        self._whole_seconds = time.monotonic() - start
        self.points.append(Point.measured({"schedule": "default"}, maker, Measures.of(run)))
        assert design.schedule
        try:
            self._search(design.schedule)
        except KeyboardInterrupt:
            with suppress(KeyboardInterrupt):
                self._join()
            return True
        return False

    def _search(self, schedule: Schedule) -> None:
        trial = self.trial
        if schedule.form == "loops" and trial.options == Options(cores=trial.options.cores):
            # As a graph, a kernel has more choices than its loops have.
            graph = _Trial(trial.kernel, trial.target, trial.options._replace(fuse=True))
            self._measure([graph])
            schedule = self.points[-1].design.schedule or schedule
        if schedule.form == "loops":
            self._search_loops(schedule)
        elif schedule.groups:
            self._search_groups(schedule)

    def _measure(self, trials: Sequence[_Trial]) -> list[float]:
        """Return the cost of each trial, and keep any whole design that is the best so far."""
        from tileviz.explore.executors import measured

        costs = [math.inf] * len(trials)
        points = {
            at: Point({"schedule": f"trial {self.trials + at}"}, Maker(each, inputs=self.inputs))
            for at, each in enumerate(trials)
        }
        with closing(measured(points, self.executor)) as results:
            for at, point in results:
                costs[at] = getattr(point, self.cost) if point.ok else math.inf
                least, usual = (getattr(self.points[end], self.cost) for end in (-1, 0))
                if not trials[at].group and costs[at] < least * (1 - _REAL_GAIN):
                    self.points.append(point)
                self.trials += 1
                saving = 1 - getattr(self.points[-1], self.cost) / usual
                self.bar.desc = f"{plural(self.trials, 'trial')}, {saving:.1%} saved"
                self.bar.update(self.seconds - max(self.seconds_left, 0) - self.bar.n)
                if self.seconds_left <= 0:
                    break
        return costs

    def _search_loops(self, schedule: Schedule) -> None:
        """Halve and double the choices of a loop nest, for as long as one of those is a gain."""
        target, tried = target_named(self.trial.target), {schedule}
        given = self.trial.options
        free = [
            o
            for o in ("tile", "cores", "depth")
            if o in target.options and getattr(given, o) is None
        ]
        while self.seconds_left > 0:
            edits = _edits(schedule.groups[0], target.chip.cores)
            new = (schedule.edited(**edit) for edit in edits if edit.keys() <= {*free})
            if not (untried := [each for each in dict.fromkeys(new) if each not in tried]):
                return
            tried.update(untried)
            self._measure(list(map(self.trial.following, untried)))
            schedule = self.points[-1].design.schedule or schedule

    def _search_groups(self, schedule: Schedule) -> None:
        scheduler = self.trial.scheduler(schedule)
        self._add(schedule, scheduler)
        until = time.monotonic() + _SHARE_FOR_FUSIONS * self.seconds_left
        for other in _other_fusions(schedule, scheduler, until):
            with suppress(DesignError):
                self._add(other, self.trial.scheduler(other))
        joined_at = time.monotonic()
        while self.seconds_left > self._whole_seconds and (search := self._most_promising()):
            self._advance(search)
            if time.monotonic() - joined_at > 4 * self._whole_seconds:
                self._join()
                joined_at = time.monotonic()
        self._join()

    def _add(self, schedule: Schedule, scheduler: Scheduler) -> None:
        """Add a fusion. Its groups share the searches of any others with the same structure."""
        searches = []
        for group in scheduler.groups:
            if (key := (group.op.structure, repr(group.fixed))) not in self._searches:
                first = [each.blocking for each in scheduler.choices(group)[:1]]
                if not first:
                    return
                self._searches[key] = _GroupSearch(group, schedule, first, self.cost)
            searches.append(self._searches[key])
        self._fusions.append(_Fusion(schedule, scheduler, searches))

    def _most_promising(self) -> _GroupSearch | None:
        """Return the search that has had least time for its share of a good design's cost."""
        least = min(fusion.least for fusion in self._fusions)

        def promise(fusion: _Fusion, search: _GroupSearch) -> float:
            if not search.costs:
                # Another fusion waits until the default's groups have had some time.
                return math.inf if fusion is self._fusions[0] else 2 / self.seconds
            if fusion.least == math.inf:
                return 0.1 / search.seconds if search.least == math.inf else 0
            return search.least / fusion.least * (least / fusion.least) ** 4 / search.seconds

        pairs = [(f, each) for f in self._fusions for each in f.searches if not each.is_exhausted]
        return max(pairs, key=lambda pair: promise(*pair))[1] if pairs else None

    def _advance(self, search: _GroupSearch) -> None:
        """Simulate the next few blockings of a search."""
        start, batch = time.monotonic(), list[Blocking]()
        for blocking in search.proposals:
            search.costs[blocking] = math.inf
            batch.append(blocking)
            if len(batch) == (_BATCH if self.executor and len(search.costs) > 1 else 1):
                break
        is_whole = any(f.is_one_launch and search in f.searches for f in self._fusions)
        trials = [
            self.trial.following(
                replace(search.schedule, groups=(record_of(search.group, each),)),
                None if is_whole else search.group.name,
            )
            for each in batch
        ]
        search.costs |= zip(batch, self._measure(trials), strict=True)
        # A group whose timing needs another group's values cannot be simulated alone.
        search.is_exhausted = not batch or (search.least == math.inf and len(search.costs) > 2)
        search.seconds += max(time.monotonic() - start, 1e-6)

    def _join(self) -> None:
        """Simulate the best groups as one design, if they have improved."""
        fusions = (each for each in self._fusions if not each.is_one_launch)
        best = min(fusions, key=lambda each: each.least, default=None)
        if best and best.least < self._joined * (1 - _REAL_GAIN):
            self._joined = best.least
            self._measure([self.trial.following(best.schedule)])


def _edits(nest: GroupSchedule, most_cores: int) -> Iterator[dict[str, Any]]:
    """Yield changes to the schedule of a loop nest."""
    yield from (
        {"cores": each}
        for each in (most_cores, min(2 * nest.cores, most_cores), -(-nest.cores // 2))
    )
    for factor in (2, 0.5):
        sides = {axis.name: min(math.ceil(axis.tile * factor), axis.size) for axis in nest.axes}
        yield {"tile": sides}
        yield from ({"tile": {name: side}} for name, side in sides.items())
    yield from ({"depth": each} for each in (nest.depth + 1, max(nest.depth - 1, 1)))


def _other_fusions(schedule: Schedule, scheduler: Scheduler, until: float) -> list[Schedule]:
    """Return the best few fusions, by their estimates, that differ from a schedule's a little."""
    if scheduler.options.fuse is False:
        return []
    found: dict[Schedule, float] = {}
    for part, unfused in scheduler.unfused.items():
        graph, kept = scheduler.graphs[part], scheduler.wishes
        usual = total_cycles(scheduler.judge, graph.ops)
        stored = [
            op for op in graph.ops if op.name not in (*graph.outputs, *unfused.outputs, *kept)
        ]
        changes = [
            [op.name for op in stored[at : at + count]]
            for count in range(1, _LONGEST_CHAIN + 1)
            for at in range(len(stored) - count + 1)
        ]
        changes += (
            [op.name]
            for op in unfused.ops
            if op.name in {*graph.fused} - {*kept}
            and (op.products or any(each.products for each in unfused.consumers(op)))
        )
        for change in changes:
            if time.monotonic() > until:
                break
            names = [
                n for n in (*schedule.fused, *change) if (n in change) != (n in schedule.fused)
            ]
            own = (name for name in names if name in unfused.types)
            with suppress(DesignError):
                ratio = total_cycles(scheduler.judge, with_fused(unfused, own).ops) / usual
                found |= (
                    {replace(schedule, groups=(), fused=tuple(names)): ratio}
                    if ratio < _HOPELESS
                    else {}
                )
    return sorted(found, key=found.__getitem__)[:_MOST_FUSIONS]
