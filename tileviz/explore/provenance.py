"""Provenance: the statements, fifos and input elements that one element of a result came from.

The run is repeated with Journals. `slicing` follows values back through the statements in those,
and this module follows them back through the pools, streams and transfers in between.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tileviz.design import Design, Link, Tensor
from tileviz.design.edits import find
from tileviz.explore.slicing import Assignment, Slicer, Storage, Wanted, with_control_as_data
from tileviz.findings import NOWHERE, DesignError, Note, Source, listed, plural, refusal
from tileviz.ir import nodes as n
from tileviz.layout import Array, Shape, is_float
from tileviz.machine import Pool, Processor, TileChannel
from tileviz.sim import EventLog, Probes, Run, complete, logged, rerun

_MOST_MOVES = 2000  # a feedback loop goes round once for each object


class ProvenanceStep(NamedTuple):
    """One place that a value passed through, with the line of the user's code for it."""

    node: str
    text: str
    source: Source


@dataclass(frozen=True)
class Provenance:
    """The path of one element of a result, from the result back to the inputs."""

    tensor: str
    index: tuple[int, ...]
    steps: tuple[ProvenanceStep, ...]
    inputs: Mapping[str, Array]  # the flat positions of the elements that it comes from
    complete: bool  # if not, the last step says where the path stops
    mismatch: str = ""

    def __repr__(self) -> str:
        mismatch = f" {self.mismatch}. It" if self.mismatch else ""
        lines = [str(Note(step.text, step.source.file, step.source.line)) for step in self.steps]
        return "\n  ← ".join([f"{self.tensor}{list(self.index)}{mismatch} comes from", *lines])


def provenance(run: Run, tensor: str, index: int | Sequence[int]) -> Provenance:
    """Follow one element of a tensor back to the input elements that it comes from.

    It runs the design again, from a fresh chip.

    Args:
        run: A run with no errors, on any target.
        tensor: The tensor's name.
        index: A number for each axis, or one flat position.

    Example:
        >>> run = tv.simulate(tv.examples.split_join(), data=False)
        >>> tv.provenance(run, "c", 34).inputs["a"].tolist()
        [34]
    """
    part = find(run.design, tensor, Tensor)
    shape = part.type.shape
    try:
        flat = (
            int(np.ravel_multi_index(tuple(index), shape))
            if isinstance(index, Sequence)
            else int(index)
        )
        position = tuple(map(int, np.unravel_index(flat, shape)))
    except ValueError:
        raise refusal(
            f"{index} is not an index of '{tensor}', whose shape is {shape}.", "bounds"
        ) from None
    if not run.ok:
        raise DesignError(*run.findings)
    machine, log = logged(run)
    if left := [*log.stale, *log.mid_loop]:
        text = f"this run's inputs, or what the run before it left in {listed(left)}"
        step = ProvenanceStep(left[0], text, run.design.by_name[left[0]].source)
        return Provenance(tensor, position, (step,), {}, complete=False)
    again = complete(
        rerun(replace(run, machine=with_control_as_data(machine)), Probes(journal=True))
    )
    again.require_ok()
    lineage = _Lineage(again)
    stored = np.ravel_multi_index(tuple(np.add(position, _corner(part))), part.stored.shape)
    is_complete = lineage.follow(_InTensor(tensor, len(log.transfers)), np.array([stored]))
    steps = tuple({(step.text, step.source.line): step for step in lineage.steps}.values())
    return Provenance(tensor, position, steps, lineage.inputs, is_complete)


def first_wrong(
    run: Run, expected: Mapping[str, ArrayLike], *, rtol: float = 1e-5, atol: float = 0
) -> Provenance | None:
    """Return the provenance of the first element that is wrong or undefined, or None.

    Args:
        run: A run with values and no errors, on any target.
        expected: The right values of some tensors, by name.
        rtol: The relative tolerance, for floats.
        atol: The absolute tolerance, for floats.

    Example:
        >>> a = np.arange(48)
        >>> run = tv.simulate(tv.examples.split_join(), {"a": a})
        >>> tv.first_wrong(run, {"c": np.where(a == 11, 0, a + 1)}).index
        (11,)
    """
    for name, given in expected.items():
        wrong = wrong_elements(run, name, given, rtol=rtol, atol=atol)
        if wrong.any():
            at, wanted = int(wrong.argmax()), np.asarray(given)
            value = run[name].flat[at] if run.defined(name).flat[at] else "undefined"
            count = f"{wrong.sum():,} of {wrong.size:,} are wrong"
            mismatch = f"is {value}, not {wanted.flat[at]} ({count})"
            return replace(provenance(run, name, at), mismatch=mismatch)
    return None


def wrong_elements(
    run: Run, name: str, expected: ArrayLike, *, rtol: float = 1e-5, atol: float = 0
) -> Array:
    """Return where a tensor differs from `expected` or is undefined."""
    actual, wanted = run[name], np.asarray(expected)
    if np.squeeze(wanted).shape != np.squeeze(actual).shape and not (
        wanted.size == actual.size and 1 in (wanted.ndim, actual.ndim)
    ):
        raise refusal(f"'{name}' has shape {actual.shape}, and its reference {wanted.shape}.")
    wanted = wanted.reshape(actual.shape)
    if is_float(actual.dtype.name):
        right = np.isclose(actual.astype(float), wanted.astype(float), rtol, atol, equal_nan=True)
    else:
        right = actual == wanted
    wrong: Array = ~(right & run.defined(name))
    return wrong


class _InTensor(NamedTuple):
    """A tensor as it was when `before` transfers had been queued. Positions count padding too."""

    name: str
    before: int


@dataclass(frozen=True)
class _OnStream:
    """All that a stream has carried. Positions count bytes."""

    stream: int


@dataclass(frozen=True)
class _InPool:
    """All the objects that a pool has held. Positions count elements."""

    pool: int


_Place = _InTensor | _OnStream | _InPool
_Moves = Iterator[tuple[_Place, Array]]


class _Lineage:
    """Follows elements upstream, and collects the steps and the inputs on the way."""

    def __init__(self, run: Run) -> None:
        self.design, (self.machine, self.log) = run.design, logged(run)
        self.steps: list[ProvenanceStep] = []
        self.inputs: dict[str, Array] = {}
        self._channels, self._slicer = self.machine.channels, Slicer(self.machine, self.log)
        self._starts = list(stream_starts(self.design, self.log))

    def follow(self, place: _Place, positions: Array) -> bool:
        """Go upstream, depth first. Return whether every path was followed to its end."""
        pending, seen = [(place, positions)], dict[_Place, Array]()
        for _ in range(_MOST_MOVES):
            place, positions = pending.pop()
            positions = np.setdiff1d(positions, seen.setdefault(place, positions[:0]))
            if positions.size:
                seen[place] = np.union1d(seen[place], positions)
                pending += reversed(list(self._upstream(place, positions)))
            if not pending:
                return True
        node = self.steps[-1].node
        self._tell(node, f"more, further back than '{node}': paths stop at {_MOST_MOVES:,} moves")
        return False

    def _upstream(self, place: _Place, positions: Array) -> _Moves:
        match place:
            case _InTensor(name, before):
                return self._from_tensor(name, before, positions)
            case _OnStream(stream):
                return self._from_stream(stream, positions)
        return self._from_pool(place.pool, positions)

    def _tell(self, node: str, text: str, source: Source | None = None) -> None:
        part = self.design.by_name.get(node)
        self.steps.append(ProvenanceStep(node, text, source or (part.source if part else NOWHERE)))

    def _from_tensor(self, name: str, before: int, elements: Array) -> _Moves:
        for number, start, item in reversed(self._starts):
            drain = self.log.transfers[number]
            channel, pattern = self._channels[drain.channel], drain.pattern
            is_done = (drain.awaited_after or len(self.log.transfers)) <= before
            is_earlier = is_done and drain.tensor == name and not channel.sends
            if is_earlier and np.any((pattern.offset <= elements) & (elements <= pattern.last)):
                backwards = pattern.indices()[::-1]
                found, visits, _ = np.intersect1d(backwards, elements, return_indices=True)
                if found.size:
                    fifo = self.machine.streams[channel.stream].fifo
                    text = f"{self._elements_of(name, found)} of '{name}', drained from '{fifo}'"
                    self._tell(name, text, drain.source)
                    elements = np.setdiff1d(elements, found)
                    yield _OnStream(channel.stream), start + (pattern.length - 1 - visits) * item
        shape, held = find(self.design, name, Tensor).stored.shape, self._slicer.shapes[name]
        mask = np.zeros(held, bool)
        mask[np.unravel_index(elements, shape)] = True
        yield from self._from_statements({Storage(name): mask.ravel()})

    def _from_stream(self, stream: int, positions: Array) -> _Moves:
        at, sender = next(p for p in self._channels.items() if p[1].stream == stream and p[1].sends)
        if isinstance(sender, TileChannel):
            yield from self._from_chain(sender, positions)
            return
        for number, start, item in self._starts:
            fill, visits = self.log.transfers[number], (positions - start) // item
            visits = visits[(visits >= 0) & (visits < fill.pattern.length)]
            if fill.channel == at and visits.size:
                yield _InTensor(fill.tensor, number), fill.pattern.at(visits)

    def _from_chain(self, sender: TileChannel, positions: Array) -> _Moves:
        pools = [self.machine.pools[step.pool] for step in sender.descriptors]
        orders = [sender.order(pool.type.size) for pool in pools]
        starts = np.cumsum([0, *map(len, orders)])
        rounds, within = np.divmod(positions // pools[0].type.itemsize, starts[-1])
        # A table that takes no locks sends the same objects in every round.
        advances = any(step.acquire is not None for step in sender.descriptors)
        found: dict[int, list[Array]] = {}
        for at, (step, pool) in enumerate(zip(sender.descriptors, pools, strict=True)):
            mine = (within >= starts[at]) & (within < starts[at + 1])
            elements = orders[at][within[mine] - starts[at]]
            numbers = rounds[mine] * pool.depth * advances + step.slot
            held = numbers * pool.type.size + elements
            found.setdefault(step.pool, []).append(held[elements >= 0])
            if (elements < 0).any():
                self._tell(pool.node, f"padding, added by '{pool.node}'")
        yield from ((_InPool(at), np.concatenate(parts)) for at, parts in found.items())

    def _from_pool(self, at: int, elements: Array) -> _Moves:
        pool = self.machine.pools[at]
        assert pool.full is not None
        if isinstance(link := self.design.by_name.get(pool.node), Link):
            held = _in_objects(elements, pool, pool.offset)
            self._tell(link.name, f"{held} in the {link.kind} '{link.name}'{self._slice_text(at)}")
        initial = pool.depth * pool.type.size if pool.initial else 0
        if (elements < initial).any():
            self._tell(pool.node, f"the initial values of '{pool.node}'")
        elements = elements[elements >= initial] - initial
        writer = self.log.dependencies[pool.full].releaser
        if writer is None or not elements.size:
            return
        actor = self.machine.actors[writer]
        if isinstance(actor, Processor):
            ports = zip(actor.program.params, actor.bindings, strict=True)
            node = next(b.node for param, b in ports if b.pool == at and param.role == "writer")
            wanted: Wanted = defaultdict(lambda: np.zeros(pool.type.size, bool))
            numbers, within = np.divmod(elements, pool.type.size)
            for number in np.unique(numbers).tolist():
                wanted[Storage(node, at, number)][within[numbers == number]] = True
            yield from self._from_statements(dict(wanted))
        elif isinstance(actor, TileChannel):
            slices = list(dict.fromkeys(step.pool for step in actor.descriptors))
            sizes = [self.machine.pools[each].type.size for each in slices]
            numbers, within = np.divmod(elements, pool.type.size)
            arrival = np.zeros(pool.type.size, np.int64)
            arrival[actor.order(pool.type.size)] = np.arange(pool.type.size)
            positions = numbers * sum(sizes) + sum(sizes[: slices.index(at)]) + arrival[within]
            yield _OnStream(actor.stream), positions * pool.type.itemsize

    def _slice_text(self, at: int) -> str:
        pools = self.machine.pools
        slices = [each for each, pool in enumerate(pools) if pool.node == pools[at].node]
        return f", slice {slices.index(at)} at offset {pools[at].offset:,}" if slices[1:] else ""

    def _from_statements(self, wanted: Wanted) -> _Moves:
        """Slice back from some elements, and go on from the fifos that the slice read."""
        lines: dict[tuple[object, ...], list[Assignment]] = defaultdict(list)
        for each in self._slicer.slice(wanted):
            source = each.statement.source
            lines[each.actor, each.target.node, _verb(each.statement), source.line].append(each)
        for assignments in lines.values():
            self._tell_assigned(assignments)
        origins: dict[Storage, list[Array]] = defaultdict(list)
        for storage, mask in wanted.items():
            if mask.any():
                elements = storage.number * mask.size + np.flatnonzero(mask)
                origins[storage._replace(number=0)].append(elements)
        for storage, parts in origins.items():
            yield from self._from_origin(storage, np.sort(np.concatenate(parts)))

    def _tell_assigned(self, assignments: Sequence[Assignment]) -> None:
        actor, statement, target, _ = assignments[0]
        core, elements = self.machine.actors[actor], [each.elements for each in assignments]
        made = self._elements_of(target.node, np.unique(np.concatenate(elements)))
        if target.pool is not None and self.machine.pools[target.pool].full is not None:
            numbers = np.unique([each.target.number for each in assignments])
            made += f" of {_in_words(numbers, 'object')}"
        is_worker = isinstance(core, Processor) and core.tile is not None
        where = f"worker '{core.name}'" if is_worker else f"'{self.machine.host.program.name}'"
        text = f"{made} of '{target.node}', {_verb(statement)} in {where}"
        self._tell(core.name if is_worker else target.node, text, statement.source)

    def _from_origin(self, storage: Storage, elements: Array) -> _Moves:
        """Go on from elements that a slice read and did not write."""
        name, at = storage.node, storage.pool
        if at is not None and (pool := self.machine.pools[at]).full is not None:
            if storage.is_read:
                yield _InPool(at), elements
            else:
                self._tell(name, f"{_in_objects(elements, pool)} of '{name}', which nothing wrote")
        elif at is not None or storage.scratch:
            self._tell(name, f"{_in_words(elements)} of '{name}', as it was at the start")
        elif (elements := self._in_tensor(name, elements)).size:
            tensor, origin = find(self.design, name, Tensor), f"'{name}', which nothing had written"
            if tensor.role != "scratch":
                self.inputs[name] = np.union1d(self.inputs.get(name, elements), elements)
            if tensor.role == "input" or tensor.initial:
                origin = f"the {tensor.kind} '{name}'"
            self._tell(name, f"{_in_words(elements)} of {origin}")

    def _elements_of(self, name: str, stored: Array) -> str:
        own = self._in_tensor(name, stored)
        return _in_words(own) if own.size else "padding"

    def _in_tensor(self, name: str, elements: Array) -> Array:
        """Convert positions in a tensor's padded pool to the tensor's. Others stay."""
        if not isinstance(tensor := self.design.by_name.get(name), Tensor):
            return elements
        shape: Shape = tensor.type.shape
        index = np.transpose(np.unravel_index(elements, self._slicer.shapes[name])) - _corner(
            tensor
        )
        is_own = ((index >= 0) & (index < shape)).all(1)
        return np.asarray(np.ravel_multi_index(tuple(index[is_own].T), shape))


def _corner(tensor: Tensor) -> Array:
    """Return the index at which a tensor's first element is stored."""
    return np.array([before for before, _ in tensor.padding] or 0)


def _verb(statement: n.Stmt) -> str:
    if isinstance(statement, n.Call):
        return f"computed by kernel '{statement.kernel}'"
    return "copied" if isinstance(statement, n.Copy | n.Multicast) else "computed"


def stream_starts(design: Design, log: EventLog) -> Iterator[tuple[int, int, int]]:
    """Yield each transfer's number, its first byte's place in its stream, and its item size."""
    sent: dict[int, int] = {}
    for number, transfer in enumerate(log.transfers):
        item = find(design, transfer.tensor, Tensor).type.itemsize
        start = sent.get(transfer.channel, 0)
        sent[transfer.channel] = start + transfer.pattern.length * item
        yield number, start, item


def _in_words(numbers: Array, noun: str = "element") -> str:
    """Describe sorted, distinct numbers in a few words."""
    first, last = int(numbers[0]), int(numbers[-1])
    if numbers.size == 1:
        return f"{noun} {first:,}"
    if last - first + 1 == numbers.size:
        return f"{noun}s {first:,} to {last:,}"
    if numbers.size <= 4:
        return f"{noun}s {', '.join(map(str, numbers[:-1]))} and {last}"
    return f"{plural(numbers.size, noun)} from {first:,} to {last:,}"


def _in_objects(elements: Array, pool: Pool, offset: int = 0) -> str:
    numbers, within = np.divmod(elements, pool.type.size)
    return f"{_in_words(np.unique(within) + offset)} of {_in_words(np.unique(numbers), 'object')}"
