"""Advice: edits that might shorten a run are simulated, and those that do are offered."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from tileviz.analysis import breakdown, critical_path, limit
from tileviz.analysis.units import percent
from tileviz.api import simulate
from tileviz.compiler import Options, TracedKernel
from tileviz.compiler.cycles import call_cycles
from tileviz.design import Design, Fifo, Origin, Worker
from tileviz.design.connect import spread
from tileviz.design.edits import find
from tileviz.design.schedule import Schedule
from tileviz.explore.depths import Place, alike, buffer_counts
from tileviz.explore.proposals import change_for, instruction_for, resized, with_objects_of
from tileviz.explore.repair import count_by_code
from tileviz.findings import DesignError, Source, listed, plural, refusal
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.nodes import Call, Store
from tileviz.ir.walk import rewrite, statements
from tileviz.machine import Machine
from tileviz.sim import Inputs, Run, logged, traced
from tileviz.targets import TARGETS, compiled
from tileviz.targets.target import Proposal
from tileviz.trace import BUSY

_NUMBERS = ("tile", "cores", "depth")
_AS_BUSY = 0.7  # of the busiest worker; to spread only that one would leave the others in the way
_MANY_EVENTS = 50_000
_CURES = {"buffering": "depth", "kernel": "cores", "imbalance": "cores"}  # otherwise the tile
_WORTHWHILE = 0.02  # of the cycles; likewise what a larger step must add to a milder one
_EVENTS = 3_000_000  # over all the tries: a few seconds
_EVENTS_TO_LOAD = 1000  # that take as long as making, checking and starting one worker
_FEWEST_TRIES = 3
_LONGEST_GROUPS = 2  # of a schedule, whose choices are varied
_TOLERATED = ("structure", "warning")  # such a finding is passed on with the advice


class Speedup(NamedTuple):
    """A family of edits, of which only the best is worth offering."""

    steps: Sequence[Callable[[], Proposal]]  # the mildest first; one that cannot be made raises
    is_edit: bool = True


class Advice(NamedTuple):
    """An edit whose `design` was simulated: it took `cycles`, and added only `warning`."""

    description: str
    design: Design
    cycles: int
    gain: float  # the share of the run's cycles that it saves
    source: Source
    change: str  # what to do there, in the language of the script
    is_edit: bool = True  # False for a what-if, whose design only claims a faster kernel
    warning: str = ""

    @property
    def outcome(self) -> str:
        return f"{plural(self.cycles, 'cycle')}, {percent(self.gain)} fewer"

    @property
    def instruction(self) -> str:
        warning = f" It adds a warning: {self.warning}" if self.warning else ""
        return instruction_for(self.source, self.change) + warning

    def __repr__(self) -> str:
        return f"{self.description} {self.outcome}. {self.instruction}"


class Adviser:
    """Searches for advice, in steps that a caller can interleave with other work.

    Each step of iterating tries at most one change, and gives None or a piece of advice.
    A long run gets fewer tries. `found`, `tried` and `untried` say how far it has come.
    """

    def __init__(self, run: Run) -> None:
        self.found: list[Advice] = []  # the best first
        self.tried = self.untried = self._events = 0
        # Edits run on a fresh chip, so a Device's later run is no measure for them.
        is_later = logged(run)[1].origin > 0
        self.run = self._trial(run.design, run.inputs) if is_later else run
        self._seen = [run.design]

    def __iter__(self) -> Iterator[Advice | None]:
        if self.run.uncosted:  # an edit's gain may be nothing beside the unknown kernels' time
            return
        for speedup in _speedups(self.run):
            best = None
            for advice in self._improvements(speedup):
                best = advice or best
                yield None
            if best:
                best = best._replace(is_edit=speedup.is_edit)
                self.found = sorted([*self.found, best], key=_rank)
                yield best

    def _improvements(self, speedup: Speedup) -> Iterator[Advice | None]:
        """Yield each step's advice, or None unless it is clearly better than the milder ones."""
        to_beat = self.run.cycles
        for make in speedup.steps:
            if self.tried >= _FEWEST_TRIES and self._events >= _EVENTS:
                self.untried += 1
                continue
            try:
                advice = self._attempt(make(), to_beat - _WORTHWHILE * self.run.cycles)
            except DesignError:  # it cannot be made, or does not run
                advice = None
            to_beat = advice.cycles if advice else to_beat
            yield advice

    def _attempt(self, proposal: Proposal, to_beat: float) -> Advice | None:
        run, design = self.run, proposal.design
        if design in self._seen or _tensors(design) != _tensors(run.design):
            return None
        self._seen.append(design)
        self.tried += 1
        after = self._trial(design, run.inputs)
        added = count_by_code(after.findings) - count_by_code(run.findings)
        if added.keys() - {_TOLERATED} or after.cycles >= to_beat:
            return None
        known = {(finding.kind, finding.nodes) for finding in run.findings}
        new = [each for each in after.findings if added and (each.kind, each.nodes) not in known]
        warning = new[0].message if new else ""
        gain = 1 - after.cycles / run.cycles
        text, source, change = proposal.description, proposal.source, change_for(proposal)
        return Advice(text, design, after.cycles, gain, source, change, warning=warning)

    def _trial(self, design: Design, inputs: Inputs) -> Run:
        run = simulate(design, inputs, data=False)
        if run.log:
            self._events += run.log.events + _EVENTS_TO_LOAD * len(run.design.workers)
        return run


def _rank(advice: Advice) -> tuple[bool, float]:
    """Sort edits before what-ifs. One that adds a warning must be clearly the better."""
    return not advice.is_edit, (_WORTHWHILE if advice.warning else 0) - advice.gain


def _tensors(design: Design) -> dict[str, object]:
    return {tensor.name: tensor.type for tensor in design.tensors if tensor.role != "scratch"}


def _speedups(run: Run) -> Iterator[Speedup]:
    """Yield the edits to try. Those that suit the limit go first, as a long run gets few tries."""
    design, first = run.design, _CURES.get(limit(run).of_cycles.kind, "tile")
    # Smaller pieces help by overlapping sooner. A long run has no need, and would be slow.
    smaller = [1 / 2] if logged(run)[1].events < _MANY_EVENTS else []
    families: dict[str, Iterable[Speedup]] = {
        "depth": _deepenings(run),
        "cores": _spreadings(run),
        "tile": _regroupings(design, [2, 8, *smaller]),
    }
    if design.origin and design.origin.schedule:
        families = {"schedule": _reschedulings(run, design.origin.schedule)}
    elif design.origin:
        ladders = _recompilations(design, design.origin, [2, 4, *smaller])
        families = {option: [Speedup(steps)] for option, steps in ladders.items()}
    yield from _vectorisations(run)
    for option in sorted(families, key=lambda option: option != first):
        yield from families[option]
    yield from _faster_kernels(run)


def _deepenings(run: Run) -> Iterator[Speedup]:
    """Yield deeper pools. Like pools grow together, or the path would only move to the next."""
    machine, _ = traced(run)
    waited, counts = set(critical_path(run).dependency.tolist()), buffer_counts(run.design, machine)
    crowded = [
        places
        for places in alike(run.design, counts)
        if any(
            machine.pools[at].free in waited
            for each in places
            for at in _pools(run.design, machine, each)
        )
    ]
    together = [place for places in crowded for place in places]
    least = min((counts[place] for place in together), default=0)
    shallow = list(
        dict.fromkeys([*together, *(place for place in counts if counts[place] <= least)])
    )
    ladder = [(places, more) for places in (together, shallow) for more in (1, 3) if places]
    for steps in [ladder, *([(places, 1)] for places in crowded)]:
        yield Speedup([partial(_deepened, run.design, machine, *step) for step in steps])


def _pools(design: Design, machine: Machine, place: Place) -> list[int]:
    end = find(design, place.fifo, Fifo).ends[place.end or 0]
    if isinstance(design.by_name[end.node or ""], Worker):
        return [machine.pools.index(machine.pool_at(end.node or "", end.port))]
    return [at for at, pool in enumerate(machine.pools) if pool.node == end.node]


def _deepened(design: Design, machine: Machine, places: Sequence[Place], more: int) -> Proposal:
    pools, steps = list(machine.pools), list[Proposal]()
    for place in places:
        fifo, mine = find(design, place.fifo, Fifo), _pools(design, machine, place)
        depth = pools[mine[0]].depth + more
        for at in mine:
            pools[at] = pools[at]._replace(depth=depth)
        steps += resized(design, machine, fifo, fifo.ends[place.end or 0], [depth])
        design, machine = steps[-1].design, dataclasses.replace(machine, pools=tuple(pools))
    if len(steps) == 1:
        return steps[0]
    names = listed(dict.fromkeys(place.fifo for place in places))
    text = f"Add {plural(more, 'buffer')} to each of {len(steps)} pools of {names}."
    first, rest = steps[0], ", and likewise for the others"
    return Proposal(text, design, first.source, first.python + rest, first.iron + rest)


def _spreadings(run: Run) -> Iterator[Speedup]:
    machine, _ = traced(run)
    busy = breakdown(run)[:, BUSY]
    work = {worker.name: busy[machine.core_of(worker.name)] for worker in run.design.workers}
    names = [name for name, cycles in work.items() if cycles >= _AS_BUSY * max(work.values())]
    spare = machine.chip.cores - max(
        Counter(w.launch for w in run.design.workers).values(), default=0
    )
    counts = [count for count in (2, 4) if names and len(names) * (count - 1) <= spare]
    yield Speedup([partial(_spread, run.design, names, count) for count in counts])


def _spread(design: Design, names: Sequence[str], count: int) -> Proposal:
    source = design.by_name[names[0]].source
    for name in names:
        design = spread(design, name, count)
    text = f"Spread {listed(names)} over {count} cores{' each' if names[1:] else ''}."
    change = f"split its input {count} ways, give each part a worker, and join the results"
    return Proposal(text, _repriced(design), source, change)


def _regroupings(design: Design, factors: Sequence[float]) -> Iterator[Speedup]:
    """Yield other sizes for the host's objects, which the fifos with no size then follow."""
    inlets = [f for f in design.fifos if f.producer and design.is_host(f.producer)]

    def regrouped(factor: float) -> Proposal:
        if (size := inlets[0].type.size * factor) % 1:
            raise refusal("The objects do not divide.")
        nbytes = int(size) * inlets[0].type.itemsize
        proposal = with_objects_of(design, inlets, nbytes)
        return proposal._replace(design=_repriced(proposal.design))

    is_free = all(fifo.inferred or fifo in inlets for fifo in design.fifos)
    if is_free and len({fifo.type.nbytes for fifo in inlets}) == 1:
        yield Speedup([partial(regrouped, factor) for factor in factors])


def _vectorisations(run: Run) -> Iterator[Speedup]:
    """Yield the use of the vector unit, by all the workers that compute without it."""
    design, origin = run.design, run.design.origin
    scalar = [
        worker
        for worker in design.workers
        if not worker.vectorize
        and any(isinstance(step, Store) for step in statements(worker.program.body))
    ]

    def switched() -> Proposal:
        names = listed(worker.name for worker in scalar)
        workers = (replace(w, vectorize=True) if w in scalar else w for w in design.workers)
        change = f"pass `vectorize=True`{', and likewise for the others' if scalar[1:] else ''}"
        iron = "call a kernel that uses the vector unit, in place of this body's loops"
        changed = replace(design, workers=tuple(workers))
        return Proposal(f"Vectorise {names}.", changed, scalar[0].source, change, iron)

    def recompiled() -> Proposal:
        assert origin
        options = Options(cores=origin.cores, vectorize=True)
        code = f"`cores={origin.cores}, vectorize=True`"
        return _compiling(design, options, "Compile with vectorize=True.", f"only {code}")

    if scalar and traced(run)[0].chip.vector_unit.issue and not (origin and origin.schedule):
        yield Speedup([recompiled if origin else switched])


def _reschedulings(run: Run, schedule: Schedule) -> Iterator[Speedup]:
    """Yield the compiler's own schedule, and then changes to the groups that take longest."""
    design, trace = run.design, traced(run)[1]
    lacking = TARGETS[design.target].lacking_options

    def edit(text: str, *group: str, **changes: Any) -> Callable[[], Proposal]:
        arguments = [*map(repr, group), *(f"{key}={value!r}" for key, value in changes.items())]
        code = f"only `schedule=design.schedule.edited({', '.join(arguments)})`"
        return lambda: _compiling(
            design, Options().following(schedule.edited(*group, **changes)), text, code
        )

    text = "Leave every choice to the compiler."
    steps = [partial(_compiling, design, Options(), text, "no options")]
    # Fewer cores are quicker to start, and share a memory less.
    counts = schedule.cores, max((group.cores for group in schedule), default=0) // 2
    for count in dict.fromkeys(filter(None, counts)) if "cores" not in lacking else ():
        text = f"Compile with cores={count}, and leave the other choices to the compiler."
        code = f"only `cores={count}`"
        steps.append(partial(_compiling, design, Options(cores=count), text, code))
    yield Speedup(steps)
    if "vectorize" not in lacking and not all(group.vectorize for group in schedule):
        yield Speedup([edit("Vectorise every group.", vectorize=True)])
    cycles = {launch.name: launch.end - launch.ready for launch in trace.launches}
    groups = sorted(schedule, key=lambda group: -cycles.get(group.name, group.explanation.cycles))
    for group in groups[:_LONGEST_GROUPS]:
        name, depths = group.name, (group.depth + 1, 2 * group.depth + 2)
        if "depth" not in lacking:
            texts = (f"Give '{name}' a depth of {each}, not {group.depth}." for each in depths)
            yield Speedup([edit(t, name, depth=d) for t, d in zip(texts, depths, strict=True)])
        if "multicast" not in lacking and group.cores > 1:
            verb = "Stop multicasting" if group.multicast else "Multicast"
            text = f"{verb} the blocks that the cores of '{name}' share."
            yield Speedup([edit(text, name, multicast=not group.multicast)])
        stored = [each.name for each in schedule if each.name in group.inputs]
        texts = (f"Keep '{each}' in the cores." for each in stored)
        yield Speedup([edit(t, fuse={each: True}) for t, each in zip(texts, stored, strict=True)])


def _compiling(design: Design, options: Options, text: str, arguments: str) -> Proposal:
    """Propose to compile a design's kernel or function again, with other options."""
    kernel = TracedKernel.of(design)
    again = replace(compiled(kernel, design.target, options), name=design.name)
    what = "function" if kernel.is_function else "kernel"
    return Proposal(text, again, kernel.source, f"pass {arguments} when you compile this {what}")


def _faster_kernels(run: Run) -> Iterator[Speedup]:
    """Yield what-ifs with faster kernels, which tell whether that is worth the work."""
    machine, trace = traced(run)
    design, on_path = run.design, critical_path(run).by_part(trace)

    def supposed(calls: Sequence[Call]) -> Proposal:
        names = dict.fromkeys(call.kernel for call in calls)
        text = f"Suppose that {listed(names)} took half as long."
        work = "make the kernel faster: this run only halved its cost"
        return Proposal(text, _halved(design, machine, names), calls[0].source, work)

    critical = _calls_of(worker for worker in design.workers if worker.name in on_path)
    alone = [[call] for call in {call.kernel: call for call in critical}.values()]
    everything = [list(_calls_of(design.workers))] if alone else []
    yield Speedup([partial(supposed, calls) for calls in alone + everything], is_edit=False)


def _recompilations(
    design: Design, origin: Origin, factors: Sequence[float]
) -> dict[str, list[Callable[[], Proposal]]]:
    """Return, by option, ways to compile with other values. `factors` scale the tile."""
    target, kernel, options = TARGETS[design.target], TracedKernel.of(design), Options.of(origin)

    def made(**changes: Any) -> Design:
        again = compiled(kernel, design.target, options._replace(**changes))
        return replace(again, name=design.name)

    def proposal(**changes: Any) -> Proposal:
        changed = made(**changes)
        old, new = _spelled(design), _spelled(changed)
        gained, lost = (
            " and ".join(each for each in a if each not in b) for a, b in ((new, old), (old, new))
        )
        change = f"pass `{', '.join(new)}` when you compile this kernel"
        return Proposal(f"Compile with {gained}, not {lost}.", changed, kernel.source, change)

    # `Options.of` has no mapping, so every recompilation loses the user's.
    if "mapping" in target.options and (plain := made()) != design:
        text = "Let the compiler map the tensors."
        change = "pass no `mapping` or `tile` when you compile this kernel"
        return {"mapping": [lambda: Proposal(text, plain, kernel.source, change)]}
    available = target.chip.cores
    ladders: dict[str, list[Any]] = {
        "depth": [origin.depth + 1, 2 * origin.depth + 2],
        "cores": [(origin.cores + 1) // 2, min(2 * origin.cores, available), None, available],
        "tile": _other_tiles(origin.tile, factors) if origin.tile else [],
    }
    ways: dict[str, list[Callable[[], Proposal]]] = {
        option: [
            partial(proposal, **{option: each})
            for each in dict.fromkeys(values)
            if each != getattr(origin, option)
        ]
        for option, values in ladders.items()
        if option in target.options
    }
    # Where there are too few tiles to go round, neither change helps without the other.
    if origin.tile and ways.keys() >= {"tile", "cores"} and origin.cores < available:
        smaller = [_scaled(origin.tile, factor) for factor in factors if factor < 1]
        counts = dict.fromkeys([min(2 * origin.cores, available), available])
        ways["both"] = [partial(proposal, tile=t, cores=n) for t in smaller for n in counts]
    return ways


def _other_tiles(tile: tuple[int, ...], factors: Sequence[float]) -> list[tuple[int, ...]]:
    return [*(_scaled(tile, factor) for factor in factors), _scaled(tile, max(factors), axes=1)]


def _scaled(tile: tuple[int, ...], factor: float, axes: int = 2) -> tuple[int, ...]:
    return (*tile[:-axes], *(math.ceil(factor * side) for side in tile[-axes:]))


def _spelled(design: Design) -> list[str]:
    names = (name for name in _NUMBERS if name in TARGETS[design.target].options)
    return [f"{name}={value}" for name in names if (value := getattr(design.origin, name))]


def _calls_of(workers: Iterable[Worker]) -> Iterator[Call]:
    bodies = (statements(worker.program.body) for worker in workers)
    return (step for body in bodies for step in body if isinstance(step, Call))


def _halved(design: Design, machine: Machine, kernels: Container[str]) -> Design:
    def price(call: Call, facts: Facts) -> int | None:
        if call.kernel not in kernels:
            return call.cycles
        return call_cycles(call, facts, machine.kernels, machine.chip) // 2

    return _priced(design, price)


def _repriced(design: Design) -> Design:
    """Work out the costs of calls again for new objects. Raises for a cost of one size only."""
    kernels = {kernel.name: kernel for kernel in design.kernels}

    def price(call: Call, facts: Facts) -> int | None:
        kernel = kernels[call.kernel]
        if callable(kernel.model.cycles):
            return kernel.model.cycles_for([facts.type_of(arg).shape for arg in call.args])
        if kernel.stock and call.cycles is None and kernel.model.cycles is None:
            return None
        raise refusal(f"The cost of '{kernel.name}' is known for one size only.")

    return _priced(design, price)


def _priced(design: Design, price: Callable[[Call, Facts], int | None]) -> Design:
    def changed(worker: Worker) -> Worker:
        facts = facts_of(worker.program, design.parameter_types(worker))
        body = rewrite(
            worker.program.body,
            lambda step: [
                replace(step, cycles=price(step, facts)) if isinstance(step, Call) else step
            ],
        )
        return replace(worker, program=replace(worker.program, body=body))

    return replace(design, workers=tuple(map(changed, design.workers)), origin=None)
