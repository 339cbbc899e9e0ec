"""Backward dynamic slicing: the statements and elements that some values were computed from.

A slice reads a run's Journals from the last entry to the first, and keeps a mask of the elements
that are still wanted. A statement that wrote one of them takes it off, and adds what it read.
Conditions are sliced like data, because `with_control_as_data` first rewrites them as data.
"""

import dataclasses
import functools
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tileviz.ir import nodes as n
from tileviz.ir.arrays import array_result
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.simplify import renumber
from tileviz.ir.walk import blocks, map_blocks, operands, refs, statements, variables
from tileviz.kernels import Kernel
from tileviz.kernels import copy as stock_copy
from tileviz.layout import Array, Shape, clipped
from tileviz.machine import Machine, Processor, Routine
from tileviz.sim import EventLog
from tileviz.sim.calls import uses_of, written_refs
from tileviz.sim.journal import Journal, JournalAddress, JournalEntry

_EVERY_LANE = np.ones((), bool)


def with_control_as_data(machine: Machine) -> Machine:
    """Return a Machine that computes the same values, and whose control dependences are stores.

    After each branch, loop or store that data steers, `x = where(steering, x, x)` is added for
    each x that it might have written. So a value also comes from what kept it from being replaced.
    """
    kernels, programs = {kernel.name: kernel for kernel in machine.kernels}, dict[int, n.Program]()

    def rewritten(routine: Routine) -> n.Program:
        program = routine.program
        if id(program) not in programs:  # not by value: equal Programs may differ in their lines
            body = _ControlRewriter(facts_of(program, routine.types), kernels).block(program.body)
            is_same = body == program.body
            programs[id(program)] = program if is_same else replace(program, body=renumber(body))
        return programs[id(program)]

    actors = tuple(
        dataclasses.replace(each, program=rewritten(each.routine))
        if isinstance(each, Processor)
        else each
        for each in machine.actors
    )
    if group := machine.lockstep:
        steps = (
            step._replace(routine=step.routine._replace(program=rewritten(step.routine)))
            if step.routine
            else step
            for step in group.steps
        )
        group = group._replace(steps=tuple(steps))
    return dataclasses.replace(machine, actors=actors, lockstep=group)


class _ControlRewriter:
    """Adds the stores of `with_control_as_data` to one Program."""

    def __init__(self, facts: Facts, kernels: Mapping[str, Kernel]) -> None:
        self.facts, self.kernels = facts, kernels
        numbers = (name for name in facts.scope if isinstance(name, int))
        self.fresh = itertools.count(max(numbers, default=0) + 1)

    def block(self, block: n.Block, outer: tuple[n.Let, ...] = ()) -> n.Block:
        """Rewrite a block, which is steered by the variables of `outer`."""
        return tuple(new for statement in block for new in self._statement(statement, outer))

    def _statement(self, statement: n.Stmt, outer: tuple[n.Let, ...]) -> Iterator[n.Stmt]:
        steering = [each for each in _steering(statement) if self.facts.reads_memory(each)]
        if any(isinstance(each, n.Acquire | n.Release) for each in statements((statement,))):
            steering = []  # the objects that it writes may not be held after it
        lets = tuple(
            n.Let(next(self.fresh), n.Cast(each, "bool"), source=statement.source)
            for each in steering
        )
        yield from lets
        if isinstance(statement, n.Region):
            # A queue writes later than the host goes on, so it needs the stores too.
            stores = self._stores(statement, outer)
            yield replace(statement, body=(*self.block(statement.body), *stores))
        else:
            yield map_blocks(statement, lambda inner: self.block(inner, outer + lets))
        yield from self._stores(statement, lets)

    def _stores(self, statement: n.Stmt, lets: tuple[n.Let, ...]) -> Iterator[n.Store]:
        """Yield stores that make all that a statement might write depend on some variables."""
        inside = list(statements((statement,))) if lets else []
        local = {each.var for each in inside if isinstance(each, n.Let | n.For)}
        targets = dict.fromkeys(
            _widened(target, each, local, self.facts)
            for each in inside
            for target in written_refs(each, self.kernels, self.facts)
        )
        for let, target in itertools.product(lets, targets):
            value = n.Apply("where", (n.Var(let.var), target, target))
            yield n.Store(target, value, source=let.source)


def _steering(statement: n.Stmt) -> list[n.Expr]:
    """Return the expressions that decide whether a statement writes, or where."""
    if isinstance(statement, n.Store):
        return [i.start if isinstance(i, n.Slice) else i for i in statement.target.index]
    return list(operands(statement)) if blocks(statement) else []


def _widened(target: n.Ref, statement: n.Stmt, local: set[int], facts: Facts) -> n.Ref:
    """Return a reference with whole axes for the indices that data or `local` variables decide."""
    doubtful = [index for ref, index, *_ in facts.doubtful_indices(statement) if ref == target]

    def is_known(index: n.Expr | n.Slice) -> bool:
        start = index.start if isinstance(index, n.Slice) else index
        is_fixed = not facts.reads_memory(start) and local.isdisjoint(variables(start))
        return is_fixed and start not in doubtful

    return replace(target, index=tuple(i if is_known(i) else n.Slice() for i in target.index))


class Storage(NamedTuple):
    """Where values are kept: a tensor, a buffer, or one of the objects that a pool has held."""

    node: str
    pool: int | None = None  # None for a tensor, even one that is held in a pool
    number: int = 0  # of the object
    is_read: bool = False  # whether this is the reader's end of a fifo
    scratch: tuple[int, int] | None = None  # the Journal and the parameter that it is private to


class Assignment(NamedTuple):
    """One statement of a slice, with the elements that it helped to compute."""

    actor: int
    statement: n.Stmt
    target: Storage
    elements: Array


Wanted = dict[Storage, Array]  # a flat mask over each one's elements


class Slicer:
    """Takes slices of one journalled run."""

    def __init__(self, machine: Machine, log: EventLog) -> None:
        self.kernels = {kernel.name: kernel for kernel in machine.kernels}
        # A tensor that is used in place has the shape of its pool, which may be padded.
        self.shapes = {tensor.name: tensor.stored.shape for tensor in machine.tensors}
        self.shapes |= {p.node: p.type.shape for p in machine.pools if p.node in self.shapes}
        self._writers: dict[Storage, list[_BoundJournal]] = defaultdict(list)
        for actor, journals in log.journals.items():
            for journal in journals:
                bound = _BoundJournal(actor, journal, machine, self)
                for storage in bound.written:
                    self._writers[storage].append(bound)

    def slice(self, wanted: Wanted) -> list[Assignment]:
        """Return the statements that led to some elements, the last first.

        It leaves in `wanted` what they took from fifos, and what they read before it was written.
        """
        found: list[Assignment] = []
        walks = [_Walk(journal, wanted, found) for journal in self._involved(wanted)]
        entries = [zip(reversed(each.journal.entries), itertools.repeat(each)) for each in walks]
        for entry, walk in heapq.merge(*entries, key=lambda pair: pair[0].serial, reverse=True):
            walk.undo(entry)
        return found

    def _involved(self, wanted: Wanted) -> list["_BoundJournal"]:
        """Return the Journals that write what is wanted, or memory that such a Journal shares."""
        storages, journals = list({each._replace(number=0) for each in wanted}), {}
        for storage in storages:
            for journal in self._writers.get(storage, ()):
                journals[id(journal)] = journal
                storages += [each for each in journal.shared if each not in storages]
        return list(journals.values())


class _BoundJournal:
    """A Journal, with the storage that each of its Program's parameters stands for."""

    def __init__(self, actor: int, journal: Journal, machine: Machine, slicer: Slicer) -> None:
        program, types, bindings = journal.routine
        self.actor, self.entries, self.slicer = actor, journal.entries, slicer
        self.facts = facts = facts_of(program, types)
        self.statements = list(statements(program.body))  # those of Facts may have other lines
        self.refs = [refs(statement) for statement in self.statements]
        self.offsets = functools.cache(facts.offsets)
        self.storages: list[Storage] = []
        for slot, (param, binding) in enumerate(zip(program.params, bindings, strict=True)):
            node = binding.node if binding.pool is None else machine.pools[binding.pool].node
            if param.role == "buffer" and binding.pool is None:
                self.storages.append(Storage(param.name, scratch=(id(journal), slot)))
            elif node in slicer.shapes:
                self.storages.append(Storage(node))
            else:
                self.storages.append(
                    Storage(binding.node, binding.pool, is_read=param.role == "reader")
                )
        roles = zip(program.params, self.storages, strict=True)
        self.shared = [
            each for param, each in roles if param.role in ("buffer", "tensor", "remote")
        ]
        self.written = {self.storages[slot] for s in self.statements for slot in self._written(s)}

    def _written(self, statement: n.Stmt) -> list[int]:
        """Return the parameters that a statement may write."""
        match statement:
            case n.Copy("write"):
                return [self.facts.slots[statement.tensor]]
            case n.Call():
                return [self.facts.slot_of(ref) for ref in self.updated_by(statement)]
        return list(map(self.facts.slot_of, written_refs(statement, {}, self.facts)))

    def uses(self, call: n.Call) -> Iterator[tuple[n.Expr, str]]:
        """Yield each argument of a call, with what the call does to it."""
        kernel = self.slicer.kernels[call.kernel]
        return zip(call.args, uses_of(call, kernel, self.facts), strict=True)

    def is_copy(self, kernel: str) -> bool:
        return self.slicer.kernels[kernel].stock == stock_copy.stock

    def updated_by(self, call: n.Call) -> list[n.Ref]:
        return [arg for arg, use in self.uses(call) if use != "reads" and isinstance(arg, n.Ref)]


class _Walk:
    """Undoes the entries of one Journal, from the last to the first, for one slice."""

    def __init__(self, journal: _BoundJournal, wanted: Wanted, found: list[Assignment]) -> None:
        self.journal, self.facts, self.wanted, self.found = journal, journal.facts, wanted, found
        # For each variable: when each wanted statement that read it was issued, and in which lanes.
        self.readers: dict[int, list[tuple[int, Array]]] = defaultdict(list)
        self.entry = JournalEntry(0, 0, 0, (), ())  # the one that is being undone
        self.addresses: dict[n.Ref, JournalAddress] = {}
        self.latest: Assignment | None = None

    def undo(self, entry: JournalEntry) -> None:
        self.entry = entry
        self.addresses = dict(zip(self.journal.refs[entry.position], entry.addresses, strict=True))
        match statement := self.journal.statements[entry.position]:
            case n.Let(var) if self.readers.get(var):
                self._undo_let(statement)
            case n.Store(target, value) if (hits := self._claim(target)) is not None:
                self._need(value, hits)
            case n.Multicast(targets, local):
                for hits in (self._claim(target) for target in targets):
                    if hits is not None:
                        self._need(local, hits)
            case n.Copy():
                self._undo_copy(statement)
            case n.Call(name, (source, n.Ref() as target)) if self.journal.is_copy(name):
                if (hits := self._claim(target)) is not None:
                    self._need(source, hits.reshape(self._shape(source)))
            case n.Call():
                # A model is opaque, so all that it writes comes from all that it reads.
                claims = [self._claim(ref) for ref in self.journal.updated_by(statement)]
                if any(hits is not None for hits in claims):
                    for arg, use in self.journal.uses(statement):
                        if use != "writes":
                            self._need(arg, _EVERY_LANE)

    def _undo_let(self, let: n.Let) -> None:
        """Follow a variable, for the readers that saw this value of it and not an earlier one."""
        readers, issued, shape = self.readers[let.var], self.entry.issued, self._shape(let.value)
        self.readers[let.var] = [reader for reader in readers if reader[0] < issued]
        if masks := [_unbroadcast(mask, shape) for when, mask in readers if when >= issued]:
            assert self.latest
            self.found.append(self.latest._replace(statement=let))
            self._need(let.value, np.logical_or.reduce(masks))

    def _undo_copy(self, copy: n.Copy) -> None:
        tensor = self.journal.storages[self.facts.slots[copy.tensor]]
        shape, box = self.journal.slicer.shapes[tensor.node], self._shape(copy.local)
        there, here = clipped(self.entry.corner, box, copy.within)
        if copy.direction == "read":
            if (hits := self._claim(copy.local)) is None:
                return
            self._mask(tensor, math.prod(shape)).reshape(shape)[there] |= hits[here]
        elif tensor not in self.wanted:
            return
        elif (written := self.wanted[tensor].reshape(shape)[there]).any():
            hits = np.zeros(box, bool)
            hits[here], written[...] = written, False
            index = np.argwhere(hits) + self.entry.corner
            self._note(tensor, np.ravel_multi_index(tuple(index.T), shape))
            self._need(copy.local, hits)
        elif not self.wanted[tensor].any():  # or else another corner might have replaced it
            return
        for start in copy.start:
            self._need(start, _EVERY_LANE)

    def _claim(self, target: n.Ref) -> Array | None:
        """Take the elements written off the wanted ones. Return which those were, or None."""
        storage, start = self._locate(target)
        if (mask := self.wanted.get(storage)) is None:
            return None
        elements: Array = np.asarray(self.journal.offsets(target) + start)
        if not (hits := np.asarray(mask[elements])).any():
            return None
        mask[elements] = False
        self._note(storage, elements[hits])
        return np.broadcast_to(hits, self._shape(target))

    def _need(self, expr: n.Expr | n.Slice, hits: Array) -> None:
        """Mark as needed all that the elements `hits` of an expression were computed from."""
        parts: list[tuple[n.Expr | n.Slice, Any]] = [(part, hits) for part in operands(expr)]
        match expr:
            case n.Var(var) if var in self.facts.loaded:
                self.readers[var].append((self.entry.issued, hits))
            case n.Ref():
                storage, start = self._locate(expr)
                elements: Array = np.asarray(self.journal.offsets(expr) + start)
                mask = self._mask(storage, self.facts.scope[expr.base].size)
                mask[elements[_unbroadcast(hits, elements.shape)]] = True
            case n.Reduce(_, value, axes):
                parts = [(value, np.expand_dims(_unbroadcast(hits, self._shape(expr)), axes))]
            case n.Apply("matmul", (left, right)):
                factors = _factors(self._shape(left), self._shape(right), self._spread(hits, expr))
                parts = list(zip((left, right), factors, strict=True))
            case n.Rearrange() | n.Concatenate():
                shapes = [self._shape(part) for part, _ in parts if not isinstance(part, n.Slice)]
                masks = _moved_from(expr, shapes, self._spread(hits, expr))
                parts = list(zip(operands(expr), masks, strict=True))
            case n.CumulativeSum(value, axis):
                later = np.logical_or.accumulate(np.flip(self._spread(hits, expr), axis), axis)
                parts = [(value, np.flip(later, axis))]
            case n.Take(value, indices, axis):
                # A Journal holds no values, so any element along the axis may be the one taken.
                hits, own = self._spread(hits, expr), range(axis, axis + len(self._shape(indices)))
                others = tuple(at for at in range(hits.ndim) if at not in own)
                taken = np.expand_dims(hits.any(tuple(own)), axis)
                parts = [(value, taken), (indices, hits.any(others))]
        for part, mask in parts:
            self._need(part, mask)

    def _spread(self, hits: Array, expr: n.Expr) -> Array:
        """Return a mask with exactly the shape of an expression."""
        return np.broadcast_to(_unbroadcast(hits, self._shape(expr)), self._shape(expr))

    def _locate(self, ref: n.Ref) -> tuple[Storage, Array | int]:
        """Return the storage that a reference names, and where in it the reference starts."""
        number, start, offsets = self.addresses[ref]
        storage = self.journal.storages[self.facts.slot_of(ref)]
        return storage._replace(number=number), start + offsets

    def _mask(self, storage: Storage, size: int) -> Array:
        if storage not in self.wanted:
            self.wanted[storage] = np.zeros(size, bool)
        return self.wanted[storage]

    def _note(self, target: Storage, elements: Array) -> None:
        statement = self.journal.statements[self.entry.position]
        self.latest = Assignment(self.journal.actor, statement, target, elements)
        self.found.append(self.latest)

    def _shape(self, expr: n.Expr) -> Shape:
        return self.entry.lanes or self.facts.type_of(expr).shape


def _factors(left: Shape, right: Shape, hits: Array) -> tuple[Array, Array]:
    """Return the rows of a product's left factor and the columns of its right that are hit."""
    if len(right) == 1:
        hits = hits[..., None]
    if len(left) == 1:
        hits = hits[..., None, :]
    return np.asarray(hits.any(-1, keepdims=True)), np.asarray(hits.any(-2, keepdims=True))


def _moved_from(node: n.Rearrange | n.Concatenate, shapes: list[Shape], hits: Array) -> list[Array]:
    """Return the elements of each operand that an operation moves to the places that are hit."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])

    def cut(flat: Array) -> list[Array]:
        return list(map(np.reshape, np.split(flat, ends[:-1]), shapes))

    mask = np.zeros(ends[-1], bool)
    mask[array_result(node, *cut(np.arange(ends[-1])))[hits]] = True
    return cut(mask)


def _unbroadcast(mask: Array, shape: Shape) -> Array:
    """Return a mask of `shape`, in which an element is marked if any of its copies is."""
    spread = np.broadcast_to(mask, np.broadcast_shapes(np.shape(mask), shape))
    spread = np.asarray(spread.any(axis=tuple(range(spread.ndim - len(shape)))))
    single = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return np.asarray(spread.any(axis=single, keepdims=True))
