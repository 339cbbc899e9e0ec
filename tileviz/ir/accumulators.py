"""Makes the sums of 16-bit floats accumulate in float32, as a matrix unit's do.

for k in tv.range(64):           out_sum[:] = out
    out[0] += a[k] * b[k]    →   for k in tv.range(64):
                                     out_sum[0] += a[k].astype("float32") * b[k].astype("float32")
                                 out[:] = out_sum

In bfloat16, 256 + 1 is 256. The evaluator, the targets and the exports all apply `widened` just
before they use a Program, so a design keeps the Program as it was written.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from tileviz.ir import nodes as n
from tileviz.ir.affine import is_injective, steps
from tileviz.ir.facts import SYNCHRONISING, Facts, address, facts_of
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.ops import COMPARISONS, FOLDS
from tileviz.ir.types import Type, type_of
from tileviz.ir.verify import ParamTypes
from tileviz.ir.walk import blocks, map_blocks, map_operands, refs, rewrite, statements, subtree
from tileviz.layout import ArrayType, is_float

SHORT_FLOATS = ("float16", "bfloat16")
# An expression that adds up to this many values is elementwise arithmetic, rounded as in NumPy.
_MOST_ROUNDED_TERMS = 16
_KINDS = {"add": "sum", "subtract": "sum"} | dict.fromkeys(("multiply", "divide"), "product")

Memory = str | int  # a buffer's name, or an acquired object's variable
Loop = n.For | n.Forever
# The loads that flow into a value, each with the kind of arithmetic that it first meets, if any.
Flow = frozenset[tuple[n.Ref, str | None]]


def widened(
    program: n.Program, types: ParamTypes, shared: Collection[str] = ()
) -> tuple[n.Program, ParamTypes]:
    """Return the Program with its sums in float32, and the new types of its parameters.

    A buffer that accumulates becomes float32 itself, and the caller converts its contents. Memory
    that others also see keeps its type, and gets a float32 buffer after the other parameters. That
    is a fifo's object, a buffer given to a kernel or a copy, and the buffers named in `shared`.
    """
    if not has_short_floats(program, types):
        return program, types
    facts = facts_of(program, types)
    accumulators = _Finder(facts).accumulators(program.body)
    passed = {r.base for s in facts.statements if isinstance(s, n.Call | n.Copy) for r in refs(s)}
    typed = dict(zip(program.params, types, strict=True))
    body = program.body
    short = [memory for memory in accumulators if facts.scope[memory].dtype in SHORT_FLOATS]
    for slot in sorted({facts.slot_of(n.Ref(memory)) for memory in short}):
        param = program.params[slot]
        wide = ArrayType(facts.scope[param.name].shape, "float32")
        if param.role == "buffer" and param.name not in (*passed, *shared):
            typed[param] = wide
            continue
        so_far = facts_of(replace(program, params=tuple(typed), body=body), tuple(typed.values()))
        copier = _Copier(so_far, param, is_shared=param.name in shared)
        body = copier.block(body)
        typed |= {n.Param(name, "buffer"): wide for name in copier.buffers.values()}
        accumulators |= {*copier.buffers.values()}
    scope = dict(facts.scope)
    scope.update((param.name, Type.of(type)) for param, type in typed.items() if type)
    body = _Arithmetic(body, scope, accumulators).body
    kept = (
        each
        for each in program.assumes.each
        if scope.get(each.param) == facts.scope.get(each.param)
    )
    program = replace(program, params=tuple(typed), body=body, assumes=n.Assumptions(tuple(kept)))
    return program, tuple(typed.values())


@lru_cache(maxsize=2048)
def has_short_floats(program: n.Program, types: ParamTypes) -> bool:
    parts = (part for statement in statements(program.body) for part in subtree(statement))
    typed = itertools.chain(types, parts)
    return any(getattr(each, "dtype", None) in SHORT_FLOATS for each in typed)


class _Nest(NamedTuple):
    """The loops around a statement, and how many were open when each place was last overwritten."""

    loops: tuple[Loop, ...]
    overwritten: dict[n.Ref, int]


class _Finder:
    """Finds the memories in which the result of one update feeds the next."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        stores = (s for s in facts.statements if isinstance(s, n.Store))
        self._stored = {s.target.base for s in stores if is_float(facts.scope[s.target.base].dtype)}
        self._flows: dict[int, Flow] = {}
        for let in (s for s in facts.statements if isinstance(s, n.Let)):
            self._flows[let.var] = self._flow(let.value)

    def accumulators(self, block: n.Block) -> set[Memory]:
        found: set[Memory] = set()
        updated: dict[n.Ref, set[str]] = {}  # by `_pattern`, which finds loops that Python unrolled
        for store, nest in self._stores(block, _Nest((), {})):
            target, reads = store.target, self._own_reads(store)
            updates = [(read, kind) for read, kind in reads if kind]
            if any(
                self._recurs(read, target, nest) or kind in updated.get(_pattern(read), ())
                for read, kind in updates
            ):
                found.add(target.base)
            if reads:
                updated.setdefault(_pattern(target), set()).update(kind for _, kind in updates)
            elif len(target.index) == len(self.facts.scope[target.base].shape):
                updated.pop(_pattern(target), None)
            else:
                part = _pattern(target)
                updated = {ref: kinds for ref, kinds in updated.items() if part not in _wholes(ref)}
        return found

    def _flow(self, expr: n.Expr) -> Flow:
        """Return the loads behind a value. A narrowing `.astype()` rounds, and so hides them."""
        match expr:
            case n.Ref() if expr.base in self._stored:
                return frozenset({(expr, None)})
            case n.Var():
                return self._flows.get(expr.id, frozenset())
            case n.Cast(value, "float32" | "float64"):
                return self._flow(value)
            case n.Reduce(op, value):
                flow = self._flow(value)
                return frozenset((ref, kind or _KINDS.get(FOLDS[op])) for ref, kind in flow)
            case n.Apply(op, args) if op not in COMPARISONS:
                flows = (each for arg in args for each in self._flow(arg))
                return frozenset((ref, kind or _KINDS.get(op)) for ref, kind in flows)
        return frozenset()

    def _own_reads(self, store: n.Store) -> Flow:
        return frozenset(e for e in self._flow(store.value) if e[0].base == store.target.base)

    def _stores(self, block: n.Block, nest: _Nest) -> Iterator[tuple[n.Store, _Nest]]:
        for s in block:
            if isinstance(s, n.Acquire):
                nest.overwritten.update(dict.fromkeys(map(n.Ref, s.objects), len(nest.loops)))
            elif isinstance(s, n.Store) and s.target.base in self._stored:
                yield s, nest
                if not self._own_reads(s):
                    nest.overwritten[s.target] = len(nest.loops)
            loops = (*nest.loops, s) if isinstance(s, Loop) else nest.loops
            for inner in blocks(s):
                known = nest.overwritten if isinstance(s, n.Region) else dict(nest.overwritten)
                yield from self._stores(inner, _Nest(loops, known))

    def _recurs(self, read: n.Ref, target: n.Ref, nest: _Nest) -> bool:
        """Return whether `read` may see what `target` was given on an earlier trip."""
        first = max(nest.overwritten.get(whole, 0) for whole in _wholes(read))
        trips = [self.trips(loop, target) for loop in nest.loops[first:]]
        if trips and not is_injective(trips + self.facts.dimensions(target)):
            return True
        gap = address(target, self.facts).plus(address(read, self.facts), -1)
        return not gap.terms and any(
            stride and gap.constant in range(stride, count * stride, stride)
            for count, stride in trips
        )

    def trips(self, loop: Loop, ref: n.Ref) -> tuple[int, int]:
        """Return the most trips of a loop, and how many elements `ref` moves on each."""
        if isinstance(loop, n.Forever):
            return 2, 0
        low, high = self.facts.ranges[loop.var]
        stride = address(ref, self.facts).terms.get(n.Var(loop.var), 0) * loop.step
        return int(high - low) // abs(loop.step) + 1, stride


def _wholes(ref: n.Ref) -> list[n.Ref]:
    """Return a reference, and each that contains it because it leaves out the last indices."""
    return [n.Ref(ref.base, ref.index[:count]) for count in range(len(ref.index) + 1)]


def _pattern(node: Any) -> Any:
    """Return a node with its variables made alike, so that copies of one loop compare equal."""
    return n.Var(0) if isinstance(node, n.Var) else map_operands(node, _pattern)


class _Copier:
    """Moves one parameter's sums to a float32 buffer, wherever nothing else can see the memory."""

    def __init__(self, facts: Facts, param: n.Param, *, is_shared: bool) -> None:
        self.facts, self.finder = facts, _Finder(facts)
        self.name, self.is_shared = param.name, is_shared
        acquires = (s for s in self.facts.statements if isinstance(s, n.Acquire))
        # For each of the parameter's memories, those that are acquired with it.
        self.siblings: dict[Memory, tuple[Memory, ...]] = {self.name: (self.name,)}
        self.siblings |= {v: s.objects for s in acquires if s.port == self.name for v in s.objects}
        self.buffers: dict[int, str] = {}  # by a memory's place among its siblings

    def block(self, block: n.Block) -> n.Block:
        done: list[n.Stmt] = []
        for is_seen, group in itertools.groupby(block, self._is_seen):
            run = tuple(group)
            if is_seen:
                done += (map_blocks(statement, self.block) for statement in run)
                continue
            used = self.siblings.keys() & {ref.base for ref in _all_refs(run)}
            # Two acquires may name one object, and a copy would part them.
            if len({self.siblings[memory] for memory in used}) == 1:
                for memory in sorted(used & self.finder.accumulators(run)):
                    run = self._in_buffer(run, memory)
            done += run
        return tuple(done)

    def _is_seen(self, statement: n.Stmt) -> bool:
        """Return whether a kernel or another actor may use the memory during a statement."""
        return any(
            isinstance(s, SYNCHRONISING if self.is_shared else n.Forever)
            or (isinstance(s, n.Acquire | n.Release) and s.port == self.name)
            or (isinstance(s, n.Call | n.Copy) and any(r.base in self.siblings for r in refs(s)))
            for s in statements((statement,))
        )

    def _in_buffer(self, run: n.Block, memory: Memory) -> n.Block:
        place = self.siblings[memory].index(memory)
        if place not in self.buffers:
            taken = {*self.facts.slots, *self.buffers.values()}
            self.buffers[place] = fresh_identifier(f"{self.name}_sum", taken)
        buffer = self.buffers[place]

        def moved(node: Any) -> Any:
            is_own = isinstance(node, n.Ref) and node.base == memory
            return map_operands(replace(node, base=buffer) if is_own else node, moved)

        uses = [at for at, statement in enumerate(run) if _all_refs((statement,), memory)]
        start, stop = uses[0], uses[-1] + 1
        targets = (s.target for s in statements(run) if isinstance(s, n.Store))
        used = self._box(_all_refs(run, memory))
        written = self._box([target for target in targets if target.base == memory])
        load = n.Store(moved(used), used, source=run[start].source)
        sums = rewrite(run[start:stop], lambda statement: [moved(statement)])
        store = n.Store(written, moved(written), source=run[stop - 1].source)
        loads = () if self._overwrites(run, memory) else (load,)
        return (*run[:start], *loads, *sums, store, *run[stop:])

    def _box(self, accesses: list[n.Ref]) -> n.Ref:
        """Return the part of one memory to copy. Other workers may own the rest of a shared one."""
        base = accesses[0].base
        if not self.is_shared:
            return n.Ref(base)
        shape, box = self.facts.scope[base].shape, []
        for axis, size in enumerate(shape):
            ends = []
            for item in (ref.full_index(len(shape))[axis] for ref in accesses):
                span = item if isinstance(item, n.Slice) else n.Slice(item, 1)
                reaches = 0, ((span.size or size) - 1) * span.step
                ends += [int(end) + r for end in self.facts.interval(span.start) for r in reaches]
            first, last = (min(max(end, 0), size - 1) for end in (min(ends), max(ends)))
            box.append(n.Slice(n.Const(first), last - first + 1))
        return n.Ref(base, tuple(box))

    def _overwrites(self, block: n.Block, memory: Memory, loops: tuple[n.For, ...] = ()) -> bool:
        """Return whether a block surely writes every element before it reads any."""
        first = next((s for s in block if _all_refs((s,), memory)), None)
        match first:
            case n.For() if steps(first):
                return self._overwrites(first.body, memory, (*loops, first))
            case n.If(n.Apply("equal", (n.Var(var), start))) if loops:
                is_first_trip = (var, start) == (loops[-1].var, loops[-1].start)
                return is_first_trip and self._overwrites(first.body, memory, loops[:-1])
            case n.Store(target) if _all_refs((first,), memory) == [target]:
                terms = address(target, self.facts).terms
                moving = tuple(loop for loop in loops if n.Var(loop.var) in terms)
                axes = [self.finder.trips(loop, target) for loop in moving]
                axes += self.facts.dimensions(target)
                return (
                    len(moving) == len(terms)
                    and is_injective(axes)
                    and math.prod(size for size, _ in axes) == self.facts.scope[memory].size
                    and {*_all_refs(moving[:1], memory)} <= {target}
                )
        return False


def _all_refs(block: n.Block, memory: Memory | None = None) -> list[n.Ref]:
    return [ref for s in statements(block) for ref in refs(s) if memory in (None, ref.base)]


class _Arithmetic:
    """Forms the terms of every sum in float32. `body` is the result."""

    def __init__(
        self, body: n.Block, scope: Mapping[Memory, Type], accumulators: set[Memory]
    ) -> None:
        self.scope, self.accumulators = dict(scope), accumulators
        self._terms: dict[int, int] = {}
        for let in (s for s in statements(body) if isinstance(s, n.Let)):
            self._terms[let.var] = self._count(let.value)
        self._partial_sums: set[int] = set()  # the variables that a long sum goes on from
        for s in reversed(list(statements(body))):
            sums = [part for part in subtree(s) if self._is_long_sum(part)]
            sums += [s.value] if isinstance(s, n.Let) and s.var in self._partial_sums else []
            summands = (summand for each in sums for summand in self._summands(each))
            self._partial_sums |= {
                each.id for each in summands if isinstance(each, n.Var) and self._count(each) > 1
            }
        self.body = self._block(body)

    def _summands(self, node: n.Node) -> list[n.Node]:
        if isinstance(node, n.Apply) and _KINDS.get(node.op) == "sum":
            return [summand for arg in node.args for summand in self._summands(arg)]
        return [node]

    def _count(self, node: n.Node) -> int:
        summands = self._summands(node)
        return sum(self._terms.get(s.id, 1) if isinstance(s, n.Var) else 1 for s in summands)

    def _is_long_sum(self, node: n.Node) -> bool:
        return isinstance(node, n.Apply) and self._count(node) > _MOST_ROUNDED_TERMS

    def _block(self, block: n.Block) -> n.Block:
        return tuple(map_blocks(self._statement(s), self._block) for s in block)

    def _statement(self, s: n.Stmt) -> n.Stmt:
        if isinstance(s, n.Let):
            value = self._wide(s.value) if s.var in self._partial_sums else self._rounded(s.value)
            self.scope[s.var] = type_of(value, self.scope)
            return replace(s, value=value)
        if (
            isinstance(s, n.Store)
            and s.target.base in self.accumulators
            and self.scope[s.target.base].dtype not in SHORT_FLOATS
        ):
            return replace(s, target=self._rounded(s.target), value=self._wide(s.value))
        return map_operands(s, self._rounded)

    def _rounded(self, node: Any) -> Any:
        """Return a node whose reductions are done in float32, and then rounded to NumPy's type."""
        match node:
            case n.Reduce("sum") | n.Apply("matmul"):
                dtype = type_of(node, self.scope).dtype
                if is_float(dtype):
                    wide = self._wide(node)
                    return n.Cast(wide, dtype) if dtype in SHORT_FLOATS else wide
            case n.Apply() if self._is_long_sum(node) and is_float(type_of(node, self.scope).dtype):
                return self._wide(node)
        return map_operands(node, self._rounded)

    def _wide(self, expr: n.Expr) -> n.Expr:
        """Return an expression that computes in float32 wherever this one has 16-bit floats."""
        if isinstance(expr, n.Apply | n.Reduce) and is_float(type_of(expr, self.scope).dtype):
            expr = map_operands(expr, self._wide)
        else:
            expr = self._rounded(expr)
        return n.Cast(expr, "float32") if type_of(expr, self.scope).dtype in SHORT_FLOATS else expr
