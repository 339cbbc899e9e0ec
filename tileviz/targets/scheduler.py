"""Decides how graphs are fused and tiled on a target: by a search, or as a given schedule says."""

import copy
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.compiler import Options
from tileviz.compiler.graph import overrides
from tileviz.compiler.graph.blocking import Blocking, Split
from tileviz.compiler.graph.cost import CostModel
from tileviz.compiler.graph.explanation import explained, why_stored
from tileviz.compiler.graph.fusion import fused, with_fused, without_copies
from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.narrowing import narrowed
from tileviz.compiler.graph.search import Candidate, Constraints, Searches, Space, candidates
from tileviz.compiler.graph.splitting import with_split_reductions, with_splits
from tileviz.compiler.graph.updates import in_place
from tileviz.compiler.partition import Part
from tileviz.design import Design
from tileviz.design.schedule import AxisSchedule, GroupSchedule, Schedule
from tileviz.findings import DesignError, Finding, error, listed, refusal
from tileviz.ir.naming import fresh_name
from tileviz.ir.tensor import TermBuilder
from tileviz.targets.target import Target

_PATIENCE_TO_FUSE, _PATIENCE_TO_CHOOSE = 1, 5
_PRICED_EXACTLY, _MAPPED = 3, 6
_MEMORY_SHARES = (0.75, 0.5, 0.35, 0.2)
_OPTIONS = {"tiles": "tile", "shares": "cores"}  # behind the constraints that have another name
_ANOTHER_FUNCTION = "Use a schedule of this function, or leave schedule= out."


class Group(NamedTuple):
    """A fused operation, with what is known before it is tiled."""

    name: str  # that of its tensor, unless an earlier group writes that too
    op: TensorOp
    part: Part
    graph: KernelGraph
    model: CostModel
    fixed: Constraints
    warnings: Sequence[str]


class Scheduler:
    """Fuses the graphs of one kernel, and then chooses a blocking for each group."""

    def __init__(self, target: Target, parts: Sequence[Part], options: Options) -> None:
        self.target, self.parts, self.given = target, parts, options.schedule
        self.options = options = options.without(target.lacking_options)
        self._searches, self._judged = Searches(), dict[Hashable, Candidate | None]()
        self.unfused = {
            part: self._split(at, without_copies(narrowed(part.graph, is_alone=len(parts) == 1)))
            for at, part in enumerate(dict.fromkeys(parts))
            if part.graph
        }
        self._whole = self._combined(self.unfused.values())
        self.wishes = overrides.fusion_wishes(self._whole, options)
        self.graphs = {part: self.fused(graph, self.wishes) for part, graph in self.unfused.items()}
        self.groups = list(self._groups())

    def _combined(self, graphs: Collection[KernelGraph]) -> KernelGraph:
        """Return the tensors and operations of several graphs as one, to look names up in."""
        kernel = self.parts[0].kernel
        return KernelGraph(
            kernel.program.name,
            {name: type for graph in graphs for name, type in graph.inputs.items()},
            {name: array for graph in graphs for name, array in graph.constants.items()},
            tuple(name for graph in graphs for name in graph.outputs),
            tuple(op for graph in graphs for op in graph.ops),
            TermBuilder(),
            kernel.source,
        )

    def judge(self, op: TensorOp) -> Candidate | None:
        """Return the best blocking that a short search finds under the whole program's options."""
        tensors = (op.name, *op.inputs)
        key = op.structure, tuple(name == self.options.stationary for name in tensors)
        if key not in self._judged:
            fixed, _ = overrides.general_constraints(op, self.options)
            found = self._searches.best(op, self.target.cost_model, fixed, _PATIENCE_TO_FUSE, 1)
            self._judged[key] = next(iter(found), None)
        return self._judged[key]

    def _split(self, part: int, graph: KernelGraph) -> KernelGraph:
        if self.given:
            return with_splits(
                graph, (replace(s, part=0) for s in self.given.splits if s.part == part)
            )
        cores = self.options.cores or self.target.chip.cores
        return with_split_reductions(graph, self.judge, self.target.cost_model, cores)

    def fused(self, graph: KernelGraph, wishes: dict[str, bool]) -> KernelGraph:
        """Return one of the unfused graphs, fused as the schedule says or else as is fastest."""
        if self.given:
            others = {op.name for op in self._whole.ops} - {op.name for op in graph.ops}
            graph = with_fused(graph, (name for name in self.given.fused if name not in others))
        elif self.options.fuse is not False:
            graph = fused(graph, self.judge, wishes)
        graph = narrowed(graph, is_alone=len(self.parts) == 1)
        return in_place(graph, self.target.may_overwrite)

    def _groups(self) -> Iterator[Group]:
        options, names, whole = self.options, list[str](), self._combined(self.graphs.values())
        overrides.require_known_names(whole, options)
        for part, graph in self.graphs.items():
            model = self.target.cost_model.for_graph(graph, options.cores)
            for op in graph.ops:
                names.append(fresh_name(op.name, names))
                fixed, warnings = overrides.constraints(op, whole, self._whole, options)
                yield Group(names[-1], op, part, graph, model, fixed, warnings)
        if extra := [group.name for group in self.given or () if group.name not in names]:
            message = f"The schedule has a group '{extra[0]}', which {whole.name} does not compute."
            raise refusal(f"{message} {_ANOTHER_FUNCTION}")

    def launch(self, group: Group, outline: Design) -> tuple[Candidate, Design]:
        """Return the best blocking that the chip's rules accept, and its design."""
        op, refusals = group.op, list[Sequence[Finding]]()
        own = tuple(each for each in outline.tensors if each.name in (op.name, *op.inputs))
        for candidate in self._with_smaller(group, refusals):
            design = self.target.map_blocks(candidate.blocking, replace(outline, tensors=own))
            refusals.append(self.target.launch_errors(design))
            if not refusals[-1]:
                return candidate, design
        if not refusals:
            raise self._refusal(group)
        if asked := list(_asked(group.fixed)):
            message = (
                f"The chip refuses '{group.name}' with this {asked[0]}=. Change it or leave it out."
            )
            raise DesignError(*refusals[0], error(refusals[0][0].code, message, at=op.source))
        raise DesignError(*refusals[0])

    def _with_smaller(
        self, group: Group, refusals: Sequence[Sequence[Finding]]
    ) -> Iterator[Candidate]:
        """Yield a group's choices, and then ever smaller ones while `refusals` are for memory.

        A cost model only estimates the memory that a core's intermediate arrays take.
        """
        yield from self.choices(group)
        for share in () if self._record_of(group) else _MEMORY_SHARES:
            if any(finding.code == "memory" for found in refusals for finding in found):
                model = copy.copy(group.model)
                model.memory = int(share * model.memory)
                yield from self.choices(group._replace(model=model))

    def choices(self, group: Group) -> list[Candidate]:
        """Return the few blockings that are worth mapping, the best first."""
        model = group.model
        if record := self._record_of(group):
            blocking = blocking_of(group, record)
            return [Candidate(blocking, model.estimate(blocking, exact=True))]
        found = self._searches.best(group.op, model, group.fixed, _PATIENCE_TO_CHOOSE, _MAPPED)
        priced = (
            Candidate(each.blocking, model.estimate(each.blocking, exact=True))
            for each in found[:_PRICED_EXACTLY]
        )
        return sorted(priced, key=lambda each: each.estimate.cycles) + found[_PRICED_EXACTLY:]

    def _record_of(self, group: Group) -> GroupSchedule | None:
        return next((each for each in self.given or () if each.name == group.name), None)

    def _refusal(self, group: Group) -> DesignError:
        """Return the error for a group that has no blocking, which blames an option if it can."""
        name, op, model, fixed = group.name, group.op, group.model, group.fixed
        space = Space(model.forms(op)[0], model, fixed)
        starts = [model.with_depths(start) for start in space.starts()]
        needs = [model.memory_of(start) for start in starts if not space.fault(start)]
        if is_large := min(needs, default=0) > model.memory:
            cause = (
                f"its blocks need {min(needs):,} bytes, and a core has {model.memory:,} for them"
            )
        else:
            cause = space.fault(starts[0]) or "the chip has no such choice"
        remedy = "Use smaller tensors, or a chip with more memory."
        if forced := [part for part in op.parts if self.wishes.get(part)]:
            remedy = f"Leave {listed(forced)} out of fuse=."
        for option, relaxed in _asked(fixed).items():
            remedy = f"Change {listed(f'{each}=' for each in _asked(fixed))}.".replace("'", "")
            if found := candidates(op, model, relaxed, _PATIENCE_TO_FUSE):
                best = found[0].blocking
                tiles = {split.axis.name: split.tile for split in best.splits}
                remedy = (
                    f"Change {option}=, or leave it out. Without it, tile={tiles} and "
                    f"depth={best.depth} fit with cores={best.cores}."
                )
                break
        message = f"'{name}' cannot be scheduled, because {cause}. {remedy}"
        return DesignError(error("memory" if is_large else "unsupported", message, at=op.source))

    def schedule(self, chosen: Sequence[Candidate]) -> Schedule:
        """Return the schedule in which each group has a blocking, with the reasons for it."""
        groups = []
        for group, (blocking, estimate) in zip(self.groups, chosen, strict=True):
            why = explained(blocking, estimate, group.model)
            why = replace(why, storage=self._storage(group), warnings=tuple(group.warnings))
            groups.append(replace(record_of(group, blocking), explanation=why))
        numbers = {part: at for at, part in enumerate(dict.fromkeys(self.parts))}
        splits = (
            replace(s, part=numbers[p]) for p, graph in self.graphs.items() for s in graph.splits
        )
        inlined = (name for graph in self.graphs.values() for name in graph.fused)
        return Schedule(tuple(groups), tuple(inlined), tuple(splits), self.options.cores)

    def _storage(self, group: Group) -> str:
        """Say why the result of a group is not kept in the cores, unless the user gets it."""
        op, graph = group.op, group.graph
        if op.name in (*graph.outputs, *self._whole.outputs):
            return ""
        if (record := self._record_of(group)) and record.explanation.storage:
            return record.explanation.storage
        if self.given:
            cause = "the schedule does not fuse it"
        elif self.options.fuse is False or op.name in self.wishes:
            cause = "fuse= says so"
        else:
            cause = why_stored(graph, op, self.judge)
        has_dram = "dram_bandwidth" in self.target.chip.parameters
        place = "goes through DRAM" if has_dram else "is stored whole"
        return f"'{op.name}' {place}, because {cause}."


def record_of(group: Group, blocking: Blocking) -> GroupSchedule:
    """Return a group's blocking as a schedule holds it."""
    op = blocking.op
    axes = tuple(AxisSchedule(*split.axis[1:], *split[1:]) for split in blocking.splits)
    choices = blocking.depth, blocking.outer_depth, blocking.multicast, blocking.vectorize
    forms = [(each.all_axes, each.gathers, each.row_major) for each in group.model.forms(group.op)]
    form = forms.index((op.all_axes, op.gathers, op.row_major))
    return GroupSchedule(group.name, op.parts, axes, *choices, op.inputs, form)


def blocking_of(group: Group, record: GroupSchedule) -> Blocking:
    """Return the blocking that a schedule gives a group, or refuse one that cannot be run."""
    model, forms = group.model, group.model.forms(group.op)
    op = forms[record.form if record.form < len(forms) else 0]
    axes = {axis.name: axis for axis in op.all_axes}
    if sorted(axes) != sorted(axis.name for axis in record.axes) or record.operations != op.parts:
        message = f"The schedule's group '{group.name}' has other operations or axes than this one."
        raise refusal(f"{message} {_ANOTHER_FUNCTION}")
    splits = tuple(Split(axes[axis.name], axis.tile, axis.cores) for axis in record.axes)
    choices = record.depth, record.outer_depth, record.multicast, record.vectorize
    blocking = Blocking(op, splits, *choices)
    cause = Space(op, model, Constraints()).fault(blocking)
    if not cause and (depth := model.with_depths(blocking)) != blocking:
        cause = f"on this chip, those cores need depth={depth.depth}"
    if not cause and blocking.multicast and not model.can_multicast:
        cause = "this chip has no multicast"
    if is_large := not cause and (need := model.memory_of(blocking)) > model.memory:
        cause = f"its blocks need {need:,} bytes, and a core has {model.memory:,} for them"
    if cause:
        raise refusal(
            f"The schedule of '{group.name}' cannot be followed, because {cause}. Change it with "
            "schedule.edited, or leave schedule= out.",
            "memory" if is_large else "unsupported",
        )
    return blocking


def _asked(fixed: Constraints) -> dict[str, Constraints]:
    """Return each option that constrains a search, with the constraints that the others make."""
    free = Constraints()
    fields = ("tiles", "shares", "stationary", "depth", "cores", "multicast", "vectorize")
    return {
        _OPTIONS.get(field, field): fixed._replace(**{field: getattr(free, field)})
        for field in fields
        if getattr(fixed, field) != getattr(free, field)
    }
