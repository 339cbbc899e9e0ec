"""Keeps the host's view of memory coherent with the queues'.

`flush` writes back what the host has written, before a queue reads it:

a[i] += 1                       a[i] += 1
with tv.queue(1):         →     tv.read_barrier(a, i, 1)
    b[i] = a[i]                 with tv.queue(1): ...

`sync` makes the host wait before it touches a buffer that a queue may be using, and then drop its
cached copies of what the queues wrote. `finish` makes it wait at the end.

with tv.queue(1):               with tv.queue(1): ...
    a[i] = b[i]           →     tv.sync()
c[i] = a[i]                     tv.write_barrier(a, i, 1)
                                c[i] = a[i]
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tileviz.compiler import LoopSchedule
from tileviz.compiler.nests import Typed, apply, index_definitions
from tileviz.findings import Source
from tileviz.ir import nodes as n
from tileviz.ir.affine import ZERO, Linear, expression, linear, steps
from tileviz.ir.facts import address
from tileviz.ir.footprint import Footprint, outermost
from tileviz.ir.walk import blocks, statements, substitute, touched, variables, with_blocks

Use = tuple[str, bool]  # a buffer, and whether it is written
_MOST_ENDS = 6  # more would make a barrier's range unreadable, so it covers the buffer
_ONE = Linear(1, {})


Footprints = Mapping[str, Footprint]  # of flat buffers, by name


class _Flushed(NamedTuple):
    block: n.Block
    written: Set[str]  # by the host
    wanted: Footprints  # what the queues read, and no barrier inside covers


def flush(typed: Typed, _: LoopSchedule) -> Typed:
    ranges = _Ranges(typed)

    def barriers(names: Set[str], wanted: dict[str, Footprint], source: Source) -> n.Block:
        covered = [name for name in wanted if name in names]
        return tuple(ranges.barrier("read", name, wanted.pop(name), source) for name in covered)

    def in_block(block: n.Block, *, repeats: bool = False) -> _Flushed:
        """Flush a block from its end, so that each barrier follows the last write before a read."""
        done: list[n.Stmt] = []
        written: set[str] = set()
        wanted = dict[str, Footprint]()
        for statement in reversed(block):
            part = in_statement(statement)
            done += reversed(part.block + barriers(part.written, wanted, statement.source))
            written |= part.written
            wanted = ranges.union([wanted, part.wanted])
        carried = barriers(written, wanted, block[0].source) if repeats and block else ()
        return _Flushed((*carried, *reversed(done)), written, wanted)

    def in_statement(statement: n.Stmt) -> _Flushed:
        if isinstance(statement, n.Region):
            return _Flushed((statement,), set(), ranges.of(statement, writes=False))
        repeats = isinstance(statement, n.For) and not statement.threads
        parts = [in_block(block, repeats=repeats) for block in blocks(statement)]
        written = {str(ref.base) for ref in touched(statement, writes=True)}
        return _Flushed(
            (with_blocks(statement, [part.block for part in parts]),),
            written.union(*(part.written for part in parts)),
            ranges.after(statement, ranges.union(part.wanted for part in parts)),
        )

    return typed.with_body(in_block(typed.body).block)


@dataclass
class _Effects:
    exposed: set[Use] = field(default_factory=set)  # by the host, perhaps before any sync
    read: set[str] = field(default_factory=set)  # by the host, anywhere
    pending: set[Use] = field(default_factory=set)  # by the queues, perhaps after the last sync
    stale: dict[str, Footprint] = field(default_factory=dict)  # written there, and not invalidated


def sync(typed: Typed, _: LoopSchedule) -> Typed:
    ranges = _Ranges(typed)

    def guard(so_far: _Effects, coming: _Effects, source: Source) -> n.Block:
        """Return the sync and the invalidations that must come between two pieces of code."""
        stale = [name for name in so_far.stale if name in coming.read]
        uses = coming.exposed | {(name, False) for name in stale}
        waits = any(
            (name, True) in so_far.pending or (writes and (name, False) in so_far.pending)
            for name, writes in uses
        )
        barriers = (ranges.barrier("write", name, so_far.stale.pop(name), source) for name in stale)
        return (n.Sync(source=source), *barriers) if waits else tuple(barriers)

    def in_block(block: n.Block, *, repeats: bool = False) -> tuple[n.Block, _Effects]:
        done: list[n.Stmt] = []
        total, has_synced = _Effects(), False
        for statement in block:
            changed, effects = in_statement(statement)
            added = (*guard(total, effects, statement.source), changed)
            if any(isinstance(each, n.Sync) for each in added):
                total.pending, has_synced = set(), True
            done += added
            total.exposed |= set() if has_synced else effects.exposed
            total.read |= effects.read
            total.pending |= effects.pending
            total.stale = ranges.union([total.stale, effects.stale])
        if repeats and block:
            carried = guard(total, total, block[-1].source)
            total.pending = set() if n.Sync() in carried else total.pending
            done += carried
        return tuple(done), total

    def in_statement(statement: n.Stmt) -> tuple[n.Stmt, _Effects]:
        if isinstance(statement, n.Region):
            written = dict(ranges.of(statement, writes=True))
            return statement, _Effects(pending=_uses(statements(statement.body)), stale=written)
        repeats = isinstance(statement, n.For) and not statement.threads
        parts = [in_block(block, repeats=repeats) for block in blocks(statement)]
        own, inner = _uses([statement]), [effects for _, effects in parts]
        return with_blocks(statement, [block for block, _ in parts]), _Effects(
            own.union(*(each.exposed for each in inner)),
            {name for name, writes in own if not writes}.union(*(each.read for each in inner)),
            set[Use]().union(*(each.pending for each in inner)),
            dict(ranges.after(statement, ranges.union(each.stale for each in inner))),
        )

    return typed.with_body(in_block(typed.body)[0])


def finish(typed: Typed, _: LoopSchedule) -> Typed:
    """Add a last sync if anything may still be queued at the end."""
    last = _last_queued(typed.body)
    return typed.with_body((*typed.body, n.Sync(source=last.source))) if last else typed


def _last_queued(block: n.Block) -> n.Stmt | None:
    for statement in reversed(block):
        if isinstance(statement, n.Sync):
            break
        if isinstance(statement, n.Region | n.Token) or any(map(_last_queued, blocks(statement))):
            return statement
    return None


def _uses(chosen: Iterable[n.Stmt]) -> set[Use]:
    return {
        (str(ref.base), writes)
        for statement in chosen
        for writes in (False, True)
        for ref in touched(statement, writes=writes)
    }


class _Ranges:
    """Works out the footprints of statements in flat buffers, in terms of the loops around them."""

    def __init__(self, typed: Typed) -> None:
        self.facts, self.definitions = typed.facts, index_definitions(typed)

    def of(self, statement: n.Stmt, *, writes: bool) -> Footprints:
        """Return all that a statement and its blocks may write, or else read."""
        inner = self.union(self.of(s, writes=writes) for b in blocks(statement) for s in b)
        own = ({str(ref.base): self._of_ref(ref)} for ref in touched(statement, writes=writes))
        return self.union([*own, self.after(statement, inner)])

    def union(self, parts: Iterable[Footprints]) -> dict[str, Footprint]:
        merged: dict[str, Footprint] = {}
        for name, part in (item for each in parts for item in each.items()):
            both = merged.get(name, Footprint((), ())).union(part)
            is_long = max(len(both.firsts), len(both.lasts)) > _MOST_ENDS
            merged[name] = Footprint.whole(self.facts.scope[name].size) if is_long else both
        return merged

    def after(self, statement: n.Stmt, inside: Footprints) -> Footprints:
        """Return what footprints within a statement amount to outside it."""
        if not isinstance(statement, n.For):
            return inside
        return {
            name: Footprint(
                tuple(self._bound(form, statement, -1, name) for form in each.firsts),
                tuple(self._bound(form, statement, 1, name) for form in each.lasts),
            )
            for name, each in inside.items()
        }

    def barrier(
        self, kind: Literal["read", "write"], name: str, extent: Footprint, source: Source
    ) -> n.CacheBarrier:
        size = self.facts.scope[name].size
        first = _extreme("minimum", outermost(_within(extent.firsts, size), -1))
        last = _extreme("maximum", outermost(_within(extent.lasts, size), 1))
        count = last.plus(first, -1).plus(_ONE)
        count = count if count.terms or count.constant > 0 else ZERO
        return n.CacheBarrier(kind, name, expression(first), expression(count), source=source)

    def _of_ref(self, ref: n.Ref) -> Footprint:
        start = address(substitute(ref, self.definitions), self.facts)
        spans = [(size - 1) * stride for size, stride in self.facts.dimensions(ref)]
        first = start.plus(_ONE, sum(span for span in spans if span < 0))
        last = start.plus(_ONE, sum(span for span in spans if span > 0))
        name = str(ref.base)
        return Footprint((self._bound(first, None, -1, name),), (self._bound(last, None, 1, name),))

    def _bound(self, form: Linear, loop: n.For | None, side: int, name: str) -> Linear:
        """Return the least (`side` -1) or most (1) that `form` can be, over data and `loop`."""
        if loop and (factor := form.terms.get(n.Var(loop.var))):
            rest = form.plus(Linear(0, {n.Var(loop.var): factor}), -1)
            form = rest.plus(self._end(loop, is_last=factor * side * loop.step > 0), factor)
        for term, factor in list(form.terms.items()):
            if self.facts.reads_memory(term) or (loop and loop.var in variables(term)):
                value = self.facts.interval(term)[factor * side > 0]
                if abs(value) > self.facts.scope[name].size:
                    return Linear(self.facts.scope[name].size - 1, {}) if side > 0 else ZERO
                form = form.plus(Linear(int(value), {term: -1}), factor)
        return form

    def _end(self, loop: n.For, *, is_last: bool) -> Linear:
        if values := steps(loop):
            return Linear(values[-1 if is_last else 0], {})
        bound = substitute(loop.stop if is_last else loop.start, self.definitions)
        inward = -1 if loop.step > 0 else 1
        return linear(bound, self.facts.scope).plus(_ONE, inward * is_last)


def _within(forms: Iterable[Linear], size: int) -> list[Linear]:
    return [
        form if form.terms else Linear(min(max(form.constant, 0), size - 1), {}) for form in forms
    ]


def _extreme(op: str, forms: tuple[Linear, ...]) -> Linear:
    first, *others = forms
    for other in others:
        first = Linear(0, {apply(op, expression(first), expression(other)): 1})
    return first
