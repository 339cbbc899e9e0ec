"""A Schedule: every choice that the compiler made, as a value that prints, saves and edits."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from numbers import Integral
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tileviz.findings import Remark, listed, plural, refusal
from tileviz.ir.nodes import Const, For, Program
from tileviz.layout import Positive
from tileviz.tables import Rows, as_html, as_text

_WIDTH = 96  # characters in a printed line


class _Choice(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class AxisSchedule(_Choice, frozen=True):
    """An axis in tiles, which are dealt to some cores in turn."""

    name: str
    size: Positive
    tile: Positive
    cores: Positive = 1

    @property
    def trips(self) -> int:
        """The tiles that each of its cores takes."""
        return -(-self.size // (self.tile * self.cores))


class BlockReport(_Choice, frozen=True):
    """How each core reads or writes the blocks of one tensor."""

    tensor: str
    shape: tuple[int, ...]
    depth: int
    movement: str  # in words


class Explanation(Remark, frozen=True, omit_defaults=True):
    """What follows from a group's choices, and why the compiler made them."""

    formula: str = ""  # the group's tensors, with the axes that index them
    meanings: tuple[tuple[str, str], ...] = ()  # of each axis, by its name
    blocks: tuple[BlockReport, ...] = ()
    cycles: int = 0  # estimated
    estimate: str = ""  # in words, with what limits it
    storage: str = ""  # why its result is not kept in the cores
    warnings: tuple[str, ...] = ()  # about the options that it could not follow


NO_EXPLANATION = Explanation()


class GroupSchedule(_Choice, frozen=True):
    """Operations that were fused, and that run as one launch."""

    name: str  # of the tensor that they compute
    operations: tuple[str, ...]
    axes: tuple[AxisSchedule, ...]  # in the order of their loops
    depth: Positive = 2  # copies of each block that an innermost loop moves
    outer_depth: Positive = 2  # copies of the other blocks
    multicast: bool = False
    vectorize: bool = True
    inputs: tuple[str, ...] = ()
    form: int = 0  # which of the target's ways to store and fetch its tensors
    teams: Positive = 1  # the cores that take a loop nest's whole tiles in turn
    explanation: Explanation = NO_EXPLANATION

    @property
    def cores(self) -> int:
        return self.teams * math.prod(axis.cores for axis in self.axes)

    @property
    def tile(self) -> dict[str, int]:
        """The side of a tile along each axis."""
        return {axis.name: axis.tile for axis in self.axes}


class SplitReduction(_Choice, frozen=True):
    """An operation's long sum, cut into pieces that different cores add up."""

    operation: str
    axis: str
    length: Positive  # of a piece
    part: int = 0  # which of a kernel's graphs has the operation


class Schedule(_Choice, frozen=True):
    """Every choice that the compiler made for a design. Print it to see them, with the reasons.

    `design.schedule` gives one, and `tv.compile(..., schedule=schedule)` follows it without a
    search. `schedule[name]` is the group that computes a tensor.

    Args:
        groups: The groups of fused operations, in the order in which they run.
        fused: The tensors that never leave the cores, in the order in which they were fused.
        splits: The reductions that several cores share.
        cores: The most cores that it could use, if the user gave a limit.
        form: "loops" if a kernel was tiled as one loop nest, and otherwise "blocks".

    Example:
        >>> a = np.ones((64, 64), np.float32)
        >>> schedule = tv.compile(lambda a, b: a @ b, a, a, target="mesh", tile=16).schedule
        >>> schedule["out"].tile["i"]
        16
    """

    groups: tuple[GroupSchedule, ...]
    fused: tuple[str, ...] = ()
    splits: tuple[SplitReduction, ...] = ()
    cores: Positive | None = None
    form: Literal["blocks", "loops"] = "blocks"

    def __getitem__(self, name: str) -> GroupSchedule:
        found = [group for group in self.groups if group.name == name]
        if found := found or [group for group in self.groups if name in group.operations]:
            return found[0]
        names = listed(group.name for group in self.groups)
        raise refusal(f"The schedule has no group {name!r}. It has {names}.")

    def __iter__(self) -> Iterator[GroupSchedule]:
        return iter(self.groups)

    def edited(
        self, group: str | None = None, /, *, fuse: Mapping[str, bool] | None = None, **changes: Any
    ) -> "Schedule":
        """Return a schedule with some choices changed, and all the others as they were.

        Args:
            group: The group to change. If it is left out, every group changes.
            fuse: For some tensors, whether they stay in the cores. The compiler schedules the
                groups that this changes again.
            **changes: `tile` and `cores` are dicts by axis, and `order` lists the axes from the
                outermost loop. The others are `depth`, `outer_depth`, `multicast` and `vectorize`.

        Example:
            >>> a = np.ones((64, 64), np.float32)
            >>> schedule = tv.compile(lambda a, b: a @ b, a, a, target="mesh").schedule
            >>> schedule.edited("out", tile={"k": 16}, depth=3)["out"].tile["k"]
            16
        """
        chosen = self.groups if group is None else (self[group],)
        changes = {key: self._checked(key, value, chosen) for key, value in changes.items()}
        groups = (_edited(g, changes) if changes and g in chosen else g for g in self.groups)
        schedule = replace(self, groups=tuple(groups))
        if "cores" in changes:
            schedule = replace(schedule, cores=None)
        return schedule if fuse is None else schedule._with_fusion(fuse)

    def _checked(self, key: str, value: Any, groups: Sequence[GroupSchedule]) -> Any:
        is_nest = self.form == "loops"
        keys = ["tile", "cores", "depth"]
        keys += [] if is_nest else ["outer_depth", "order", "multicast", "vectorize"]
        if key not in keys:
            raise refusal(
                f"This schedule has no '{key}' to edit. It has {listed(keys)}. Give any other "
                "option to tv.compile, without a schedule."
            )
        if key in ("multicast", "vectorize"):
            return as_switch(key, value)
        if key.endswith("depth") or (key == "cores" and is_nest):
            return as_count(key, value)
        axes = dict.fromkeys(axis.name for group in groups for axis in group.axes)
        if not isinstance(value, list | tuple if key == "order" else Mapping) or not (
            all(isinstance(name, str) and name in axes for name in value)
        ):
            form = "a list of axes" if key == "order" else "a dict of numbers by axis"
            known = f"The axes are {listed(axes)}." if axes else "This schedule has no axes."
            raise refusal(f"{key} is {value!r}. Give {form}. {known}")
        return value if key == "order" else {name: as_count(key, value[name]) for name in value}

    def _with_fusion(self, wishes: Mapping[str, bool]) -> "Schedule":
        read = {name for group in self.groups for name in group.inputs}
        known = [*self.fused, *(group.name for group in self.groups if group.name in read)]
        if not isinstance(wishes, Mapping) or not wishes.keys() <= {*known}:
            names = f"of {listed(known)}" if known else "of which this schedule has none"
            raise refusal(f"fuse is {wishes!r}. Give a dict by intermediate tensors, {names}.")
        changed = {k for k, v in wishes.items() if as_switch("fuse", v) != (k in self.fused)}
        touched = [g for g in self.groups if changed & {g.name, *g.operations, *g.inputs}]
        fused = tuple(name for name in known if (name in self.fused) != (name in changed))
        groups = tuple(group for group in self.groups if touched and group not in touched)
        return replace(self, groups=groups, fused=fused) if changed else self

    @property
    def summary(self) -> str:
        """One sentence on the whole schedule."""
        if self.form == "loops":
            return "The kernel is compiled as one loop nest."
        count = len({name for group in self.groups for name in group.operations or [group.name]})
        cycles = [group.explanation.cycles for group in self.groups]
        estimate = f", in an estimated {sum(cycles):,} cycles" if cycles and all(cycles) else ""
        order = ", one after another" if len(self.groups) > 1 else ""
        groups = plural(len(self.groups), "group")
        return f"The design does {plural(count, 'operation')} as {groups}{order}{estimate}."

    def __repr__(self) -> str:
        sections = [self.summary]
        for group in self.groups:
            parts = (
                textwrap.fill(part, _WIDTH) if isinstance(part, str) else as_text(*part)
                for part in _described(group, self)
            )
            sections += [_title(group), textwrap.indent("\n\n".join(parts), "    ")]
        return "\n\n".join(sections)

    def _repr_html_(self) -> str:
        sections = [f"<p>{escape(self.summary)}</p>"]
        slowest = max(self.groups, key=lambda each: each.explanation.cycles, default=None)
        for group in self.groups:
            parts = list(_described(group, self))
            first, *rest = (f"<p>{escape(part)}</p>" for part in parts if isinstance(part, str))
            tables = (f"<div>{as_html(*part)}</div>" for part in parts if not isinstance(part, str))
            sections.append(
                f"<details{' open' if group is slowest else ''} style='margin:0.5em 0'>"
                f"<summary style='cursor:pointer'><b>{escape(_title(group))}</b></summary>"
                f"<div style='margin:0.5em 0 0 1.2em;max-width:62em'>{first}"
                f"<div style='display:flex;flex-wrap:wrap;gap:0 2em'>{''.join(tables)}</div>"
                f"{''.join(rest)}</div></details>"
            )
        return f"<div class='tex2jax_ignore mathjax_ignore'>{''.join(sections)}</div>"


def loop_schedule(
    program: Program, tile: Sequence[int], trips: int | None, cores: int, depth: int
) -> Schedule:
    """Return the schedule of a kernel that was tiled as one loop nest."""
    axes, block = list[AxisSchedule](), program.body
    for name, side in zip("ijklmnpqrstuvw", tile, strict=False):
        match block:
            case (For(stop=Const(size), parallel=True) as loop,):
                axes.append(AxisSchedule(name, max(int(size), 1), side))
                block = loop.body
            case _:
                axes.append(AxisSchedule(name, side, side))
    formula = f"It keeps the loops of {program.name}, on {plural(cores, 'core')}."
    if trips:
        formula += f" The loop in each step is done {trips:,} trips at a time."
    why = Explanation(formula, tuple((axis.name, "the grid") for axis in axes))
    group = GroupSchedule(program.name, (), tuple(axes), depth, teams=cores, explanation=why)
    return Schedule((group,), form="loops")


def as_count(option: str, value: Any) -> int:
    """Return an option's value as a positive int, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise refusal(f"{option} is {value!r}. Give a whole number, 1 or more.")
    return int(value)


def as_switch(option: str, value: Any) -> bool:
    """Return an option's value as a bool, or refuse it."""
    if not isinstance(value, bool | np.bool_):
        raise refusal(f"{option} is {value!r}. Give True or False.")
    return bool(value)


def _edited(group: GroupSchedule, changes: Mapping[str, Any]) -> GroupSchedule:
    fields = dict(changes)
    if isinstance(fields.get("cores"), int):
        fields["teams"] = fields.pop("cores")
    tile, cores, order = (fields.pop(key, {}) for key in ("tile", "cores", "order"))
    axes = [
        replace(axis, tile=tile.get(axis.name, axis.tile), cores=cores.get(axis.name, axis.cores))
        for axis in group.axes
    ]
    axes.sort(key=lambda axis: order.index(axis.name) if axis.name in order else len(order))
    if "depth" in fields:
        fields.setdefault("outer_depth", fields["depth"])
    # The estimate and the blocks are out of date until it is compiled again.
    explanation = replace(group.explanation, blocks=(), cycles=0, estimate="", warnings=())
    return replace(group, axes=tuple(axes), explanation=explanation, **fields)


def _title(group: GroupSchedule) -> str:
    cycles = group.explanation.cycles
    estimate = f", about {cycles:,} cycles" if cycles else ""
    return f"{group.name}: {plural(group.cores, 'core')}{estimate}"


def _described(
    group: GroupSchedule, schedule: Schedule
) -> Iterator[str | tuple[Rows, Sequence[int]]]:
    """Yield a group's paragraphs, and its tables with their columns of figures."""
    why, meanings = group.explanation, dict(group.explanation.meanings)
    fused = f"It fuses {', '.join(group.operations)}." if len(group.operations) > 1 else ""
    yield _joined([why.formula or f"It computes {group.name}.", fused])
    if group.axes:
        figures = (1, 2, 3, 4) if schedule.form == "blocks" else (1, 2, 4)
        rows = [["axis", "size", "tile", "cores", "trips", "runs along"]]
        for axis in group.axes:
            counts = (f"{each:,}" for each in (axis.size, axis.tile, axis.cores, axis.trips))
            rows.append([axis.name, *counts, meanings.get(axis.name, "")])
        yield [[row[at] for at in (0, *figures, 5)] for row in rows], range(1, len(figures) + 1)
    if why.blocks:
        rows = [["tensor", "block", "depth", "on each core"]]
        rows += (
            [each.tensor, "×".join(map(str, each.shape)), str(each.depth), each.movement]
            for each in why.blocks
        )
        yield rows, (1, 2)
    depths = f"Its buffers have a depth of {group.depth}." if group.axes and not why.blocks else ""
    scalar = "" if group.vectorize else "Its cores compute one element at a time."
    splits = (
        f"The reduction of {each.operation} is cut into parts of {each.length:,}, so that more "
        "cores share it."
        for each in schedule.splits
        if group.name.startswith(f"{each.operation}_") and each.operation not in group.inputs
    )
    if text := _joined([*splits, depths, scalar, why.estimate, why.storage, *why.warnings]):
        yield text


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))
