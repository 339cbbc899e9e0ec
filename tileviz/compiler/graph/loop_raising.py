"""Raises loops, conditions and writes to parts of tensors, as well as whole-array statements.

for i in tv.grid(64):
    out[i] = 0                      →    out[i] = reduce(add, k, load a[i, k])
    for k in tv.range(256):
        out[i] += a[i, k]

A loop becomes an axis when its trips are independent or add up: each statement in it is then done
for all trips at once. Any other loop is unrolled if it is short. A condition becomes a `where`.
"""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from tileviz.compiler.graph.canonical import canonical, count_together
from tileviz.compiler.graph.model import KernelGraph, Reduction, TensorOp
from tileviz.compiler.graph.partial_writes import Contents, Element, Index
from tileviz.compiler.graph.raising import WIDER, Raiser, TermArray
from tileviz.compiler.graph.rewriting import digits
from tileviz.compiler.kernel import TracedKernel
from tileviz.compiler.nests import counting_from_zero, extent, peel, spelled_out
from tileviz.ir import nodes as n
from tileviz.ir.affine import Linear, linear, result_interval, slacks, steps, type_interval
from tileviz.ir.dependence import is_parallel
from tileviz.ir.facts import accumulation
from tileviz.ir.footprint import accesses_in, spans
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.ops import FOLDS, WEAK, signature
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term
from tileviz.ir.walk import statements, subtree
from tileviz.layout import ArrayType, Shape

_LONGEST_UNROLLED = 16
_MOST_OPERATIONS = 2000


def raised(kernel: TracedKernel, taken: Collection[str] = ()) -> KernelGraph:
    """Return a kernel as a graph, or raise a DesignError at the line that prevents it.

    Its bounds and the independence of its grids must have been checked. No new tensor gets one of
    the names that are `taken`.
    """
    wide = kernel.typed.widened()
    typed = counting_from_zero(wide.with_body(spelled_out(wide)))
    raiser = _LoopRaiser(kernel._replace(program=typed.program), typed.types, taken)
    for statement in typed.body:
        raiser.statement(statement)
    return raiser.graph()


class _Guard(NamedTuple):
    """A condition that holds, or else fails, wherever a statement is done."""

    condition: n.Expr
    term: Term
    holds: bool = True


class _LoopRaiser(Raiser):
    def __init__(
        self, kernel: TracedKernel, types: tuple[ArrayType, ...], taken: Collection[str]
    ) -> None:
        super().__init__(kernel, types)
        self.taken.update(taken)
        self.indices: dict[int, AffineIndex] = {}  # by the variable of each open loop
        self.axes: list[Axis] = []  # of the open loops, outermost first
        self.guards: list[_Guard] = []
        self.grid: set[int] = set()  # the variables of the loops that were checked as a grid
        self.contents: dict[str | int, Contents] = {}
        self.definitions: dict[TermArray, Element] = {}  # of the results of operations
        self.is_in_block = False
        for param, name in self.names.items():
            self._hold(param, self._initial(param, name))

    def graph(self) -> KernelGraph:
        """Return the graph. Each output is the new value of a tensor, under another name."""
        updates: dict[str, str] = {}
        for param in self.written:
            name = self.names[param]
            type = self.kernel.tensors[name]
            index = tuple(self._index(type.shape))
            value = self.terms.cast(self.arrays[param].at(index), type.dtype)
            result = value.detail.tensor if value.op == "load" else name
            is_whole = value.detail == TensorSlice(result, type.shape, index)
            if not is_whole or result in updates or all(op.name != result for op in self.ops):
                self.taken.add(result := fresh_identifier(f"{name}_new", self.taken))
                target = TensorSlice(result, type.shape, index)
                self.ops.append(TensorOp(target, value, (), self.terms.source))
            updates[result] = name
        graph = replace(self._graph(tuple(updates)), updates=updates)
        return graph.with_ops({op: canonical(self.terms, op) for op in graph.ops})

    # Statements

    def statement(self, statement: n.Stmt) -> None:
        self.terms.source = statement.source
        if len(self.ops) > _MOST_OPERATIONS:
            raise self.terms.refusal(f"This unrolls to over {_MOST_OPERATIONS:,} operations.")
        match statement:
            case n.For():
                if not self.is_in_block:
                    self.grid = {loop.var for loop in peel((statement,))[0]}
                self._loop(statement)
            case n.If():
                self._branch(statement)
            case n.Store(target) if target.index or self.is_in_block:
                self._store(statement)
            case _:
                super().statement(statement)
                if isinstance(statement, n.Store):
                    self._hold(base := statement.target.base, self.arrays[base].at)

    def _block(self, block: n.Block) -> None:
        was_in_block, self.is_in_block = self.is_in_block, True
        for statement in block:
            self.statement(statement)
        self.is_in_block = was_in_block

    def _branch(self, branch: n.If) -> None:
        term = self._truth(branch.condition)
        if term.op == "const":
            self._block(branch.body if term.detail else branch.otherwise)
            return
        for holds, block in ((True, branch.body), (False, branch.otherwise)):
            self.guards.append(_Guard(branch.condition, term, holds))
            self._block(block)
            self.guards.pop()

    def _loop(self, loop: n.For) -> None:
        if steps(loop) is None:
            raise self.terms.refusal("The bounds of this loop are data.")
        trips = extent(loop)
        if trips > 1 and (loop.var in self.grid or self._may_reorder(loop)):
            sizes = enumerate(_digit_sizes(loop))
            axes = [Axis(False, f"loop{loop.var}_{at}", size) for at, size in sizes]
            self.indices[loop.var] = digits(axes)
            self.axes += axes
            self._block(loop.body)
            del self.axes[-len(axes) :]
        elif trips <= (1 if self.axes and _has_sums(loop) else _LONGEST_UNROLLED):
            for trip in range(trips):
                self.indices[loop.var] = AffineIndex(trip)
                self._block(loop.body)
        else:
            raise self.terms.refusal("Each trip of this loop needs the results of the one before.")

    def _may_reorder(self, loop: n.For) -> bool:
        """Return whether a loop's trips share no element that they write, except to add to it."""
        accesses = accesses_in(loop.body)
        for tensor in {access.tensor for access in accesses if access.writes}:
            own = [access for access in accesses if access.tensor == tensor]
            stores = [a.statement for a in own if a.writes and isinstance(a.statement, n.Store)]
            ops = {update and update[0] for update in map(self._update, stores)}
            only_adds = len(own) == 2 * len(stores) and len(ops) == 1 and None not in ops
            if not (only_adds or is_parallel(loop, self.facts, own)):
                return False
        return True

    def _update(self, store: n.Store) -> tuple[str, n.Expr] | None:
        """Return the operation and operand of a store such as `x[i] += operand`, or None."""
        match store.value:
            case n.Apply("subtract", (total, operand)) if total == store.target:
                negated = n.Apply("negative", (n.Cast(operand, self._dtype(store.value)),))
                store = structs.replace(store, value=n.Apply("add", (total, negated)))
        return accumulation(store, self.facts)

    def _store(self, store: n.Store) -> None:
        param, (shape, dtype) = store.target.base, self.facts.type_of(store.target)
        index, contents = self._index(shape), self.contents[param]
        self.variable = self.names[str(param)]
        target = [each for each in self._ranges(store.target, index) if each is not None]
        if len(target) < len(contents.shape):
            raise self.terms.refusal("This writes at an index that does not move evenly.")
        moving = {axis for each in target for axis, _ in each.steps}
        across, guards = [axis for axis in self.axes if axis not in moving], self.guards
        if not across:
            value = self._inlined(store.value).broadcast(index)
        elif update := self._update(store):
            op, working = update[0], self._dtype(store.value)
            operand = self._inlined(n.Cast(update[1], working)).broadcast(index)
            total, guards = self._reduced(op, operand, across)
            value = self._accumulated(op, total, contents, target)
        else:
            raise self.terms.refusal("Only a condition keeps the steps from writing one element.")
        value = self.terms.cast(value, dtype)
        if guards:
            value = self._selected(guards, value, contents.before_update(target))
        self.contents[param] = contents = contents.written(target, value)
        self.arrays[param] = TermArray(contents.shape, contents.at)
        self.written[str(param)] = None

    def _selected(self, guards: Sequence[_Guard], new: Term, old: Term) -> Term:
        """Return `new` under some guards, and otherwise `old`, which may have the same `where`."""
        if not guards:
            return new
        (_, condition, holds), *rest = guards
        is_split = old.op == "where" and old.args[0] is condition
        sides = list(old.args[1:] if is_split else (old, old))
        sides[not holds] = self._selected(rest, new, sides[not holds])
        return self.terms.apply("where", condition, *sides)

    # Sums

    def _reduced(self, op: str, term: Term, axes: list[Axis]) -> tuple[Term, list[_Guard]]:
        """Return a term reduced over some axes, and the guards that do not depend on those."""
        terms, dtype = self.terms, term.dtype
        if (op, term.op) == ("add", "negative"):
            total, outside = self._reduced(op, term.args[0], axes)
            return terms.apply("negative", total), outside
        guards = [each for guard in self.guards for each in self._conjuncts(guard, axes)]
        inside = [guard for guard in guards if not guard.term.axes.isdisjoint(axes)]
        outside = [guard for guard in guards if guard not in inside]
        if (op, term.op) == ("add", "multiply"):
            factors = list(term.args)
            inside = [g for g in inside if not any(self._is_padding(g, f) for f in factors)]
            # A guard on both factors leaves a product, which the matrix unit can do.
            on_both = [g for g in inside if all(g.term.axes <= f.axes for f in factors)]
            inside = [guard for guard in inside if guard not in on_both]
            masked = (self._selected(on_both, each, terms.const(0, dtype)) for each in factors)
            wide = WIDER.get(dtype, dtype)
            term = terms.apply("multiply", *(terms.cast(each, wide) for each in masked))
        term = self._selected(inside, term, terms.initial(op, term.dtype))
        for axis in reversed(axes):
            term = terms.reduce(op, term, axis)
        return terms.cast(term, dtype), outside

    def _accumulated(self, op: str, total: Term, contents: Contents, target: Index) -> Term:
        """Return a total combined with what its target held."""
        start = self.terms.cast(contents.before_update(target), total.dtype)
        if start is self.terms.initial(op, total.dtype):
            return total
        return self.terms.apply(op, start, contents.written(target, total).at(target))

    def _conjuncts(self, guard: _Guard, axes: list[Axis]) -> Iterator[_Guard]:
        """Yield the parts of a guard that must all hold, if it depends on some axes."""
        varies = guard.holds and not guard.term.axes.isdisjoint(axes)
        match guard.condition:
            case n.Apply("bitwise_and" | "logical_and", parts) as both if (
                varies and self._dtype(both) == "bool" and not self.facts.reads_memory(both)
            ):
                for part in parts:
                    yield from self._conjuncts(_Guard(part, self._truth(part)), axes)
            case _:
                yield guard

    def _is_padding(self, guard: _Guard, factor: Term) -> bool:
        """Return whether a guard fails only where a factor leaves its tensor, and so is 0."""
        condition = guard.condition
        if not (isinstance(condition, n.Apply) and condition.op.startswith(("less", "greater"))):
            return False
        while factor.op == "cast":
            (factor,) = factor.args
        if factor.op != "load":
            return False
        dimensions = zip(factor.detail.ranges, factor.detail.shape, strict=True)
        edges = {e for at, size in dimensions for e in (at, AffineIndex(size - 1).plus(at, -1))}
        found = slacks(condition, self.facts.scope, holds=guard.holds)
        return any(self._affine_form(slack) in edges for slack in found)

    # Indices

    def _affine(self, expr: n.Expr) -> AffineIndex | None:
        """Return an index in terms of the axes of the open loops, or None if it is not linear."""
        return self._affine_form(linear(expr, self.facts.scope))

    def _affine_form(self, form: Linear) -> AffineIndex | None:
        total = AffineIndex(form.constant)
        for part, factor in form.terms.items():
            index = self._affine_part(part)
            if index is None:
                return None
            total = total.plus(index, factor)
        return total

    def _affine_part(self, part: n.Expr) -> AffineIndex | None:
        match part:
            case n.Var(var) if var in self.indices:
                return self.indices[var]
            case n.Apply("floor_divide" | "remainder", (dividend, n.Const(int(divisor)))):
                index = self._affine(dividend) if divisor > 0 else None
                if index is not None:
                    whole = tuple((a, s // divisor) for a, s in index.steps if s % divisor == 0)
                    quotient = AffineIndex(index.start // divisor, whole)
                    rest = index.plus(quotient, -divisor)
                    if not any(rest.overhang(divisor)):
                        return rest if part.op == "remainder" else quotient
        term = self._array(part).at(())
        return AffineIndex(int(term.detail)) if term.op == "const" else None

    def _ranges(self, ref: n.Ref, index: Index) -> list[AffineIndex | None]:
        """Return the indices of a reference's element on each dimension, where they are linear."""
        items, sliced = ref.full_index(len(self.facts.scope[ref.base].shape)), iter(index)
        found: list[AffineIndex | None] = []
        for item, span in zip(items, spans(ref, self.facts), strict=True):
            offset = next(sliced) if isinstance(item, n.Slice) else AffineIndex()
            start = self._affine(span.start)
            found.append(None if start is None else start.plus(offset, span.step))
        return found

    # Arrays

    def _initial(self, param: str, name: str) -> Element:
        """Return a tensor's elements before any write, in the type in which it accumulates."""
        stored, held = self.kernel.tensors[name], self.facts.scope[param]
        loaded = self._loaded(name, stored.shape, stored.dtype)
        return lambda index: self.terms.cast(loaded.at(index), held.dtype)

    def _hold(self, param: str | int, element: Element) -> None:
        shape = self.facts.scope[param].shape
        self.contents[param] = Contents(self.terms, self._written_part, shape, element)
        self.arrays[param] = TermArray(shape, element)

    def _written_part(self, target: Index, value: Term) -> Element:
        if value.op == "const":
            return lambda _: value
        return super()._stored(_operation_name(value), target, value).at

    def _array(self, expr: n.Expr) -> TermArray:
        match expr:
            case n.Var(var) if var in self.indices:
                position = self.terms.position(self.indices[var])
                return TermArray((), lambda _: position)
            case n.Cast(value, dtype) if self.is_in_block:
                return self._mapped(expr, [self._array(value)], self._caster(dtype))
            case n.Apply(op, args) if self.is_in_block and op != "matmul":
                dtypes, dtype = signature(op, tuple(map(self._dtype, args)))
                arithmetic = functools.partial(self._arithmetic, op, dtypes, dtype)
                return self._mapped(expr, list(map(self._array, args)), arithmetic)
        return super()._array(expr)

    def _inlined(self, expr: n.Expr) -> TermArray:
        """Return an array whose last operation is not stored, so that a sum may continue it."""
        if isinstance(expr, n.Cast):
            return self._mapped(expr, [self._inlined(expr.value)], self._caster(expr.dtype))
        array = self._array(expr)
        return array._replace(at=self.definitions.get(array, array.at)) if _is_sum(expr) else array

    def _mapped(
        self, expr: n.Expr, operands: list[TermArray], function: Callable[..., Term]
    ) -> TermArray:
        """Return an elementwise operation that is not stored, but computed wherever it is used."""
        source = self.terms.source

        @functools.cache
        def element(index: tuple[AffineIndex, ...]) -> Term:
            args = [each.broadcast(index) for each in operands]
            self.terms.source = source
            return function(*args)

        return TermArray(self.facts.type_of(expr).shape, lambda index: element(tuple(index)))

    def _caster(self, dtype: n.Scalar) -> Callable[[Term], Term]:
        return lambda term: self.terms.cast(term, WEAK.get(dtype, dtype))

    def _arithmetic(
        self, op: str, dtypes: Sequence[n.Scalar], dtype: n.Scalar, *args: Term
    ) -> Term:
        """Return an operation on terms. Python's integers are held in int32 wherever they fit."""
        ends = [arg.interval for arg, own in zip(args, dtypes, strict=True) if own == "int"]
        ends += [result_interval(op, ends, "int64")] if dtype == "int" and ends else []
        least, most = type_interval("int32")
        fit = all(least <= low and high <= most for low, high in ends)
        held: dict[str, n.Scalar] = {**WEAK, "int": "int32" if fit else "int64"}
        return self.terms.apply(op, *map(self.terms.cast, args, (held.get(d, d) for d in dtypes)))

    def _part(self, ref: n.Ref) -> TermArray:
        array, shape = self.arrays[ref.base], self.facts.type_of(ref).shape
        index, terms = self._index(shape), self.terms
        ranges = self._ranges(ref, index)
        uneven = [at for at, each in enumerate(ranges) if each is None]
        if not uneven:
            return TermArray(shape, _substituting(array.at, ranges, index))
        at, *others = uneven
        if others or isinstance(ref.index[at], n.Slice):
            raise terms.refusal("Only one index of an element may be data, or move unevenly.")
        size = array.shape[at]
        chosen = self._chosen(spans(ref, self.facts)[at].start, size)
        rows = Axis(False, "row", size)
        ranges[at] = AffineIndex.along(rows)
        element = _substituting(array.at, ranges, index)
        return self._operation("take", shape, lambda i: terms.take(element(i), chosen, rows))

    def _chosen(self, index: n.Expr, size: int) -> Term:
        """Return the index of a gather, which leaves its axis only where the run should stop."""
        terms, chosen = self.terms, self.terms.cast(self._array(index).at(()), "int32")
        first, last, length = (terms.const(each, "int32") for each in (0, size - 1, size))
        if chosen.is_within(0, size - 1):
            return chosen
        if not self.facts.reads_memory(index):  # it was checked, wherever its conditions hold
            return terms.apply("minimum", terms.apply("maximum", chosen, first), last)
        # A `take` counts a negative index from the end, and a kernel does not.
        before = terms.apply("subtract", chosen, length)
        chosen = terms.apply("where", terms.apply("less", chosen, first), before, chosen)
        return self._selected(self.guards, chosen, first)

    def _operation(self, name: str, shape: Shape, element: Element) -> TermArray:
        array = super()._operation(name, shape, element)
        self.definitions[array] = element
        return array

    def _stored(self, wish: str, target: Index, value: Term, **options: bool) -> TermArray:
        """Add an operation whose result also has the axes of the open loops that change it."""
        outer = [AffineIndex.along(axis) for axis in self.axes if axis in value.axes]
        whole = [*outer, *target]
        # A loop over tiles shares a dimension with the place in a tile, as in the tensors read.
        homes = [(at, 1) for at in range(len(whole))]
        for one, other in itertools.combinations(reversed(range(len(whole))), 2):
            tile, place = whole[other].axis, whole[one].axis
            is_free = other < len(outer) and len(whole[one].steps) == 1
            if is_free and tile and place and count_together(tile, place, value):
                homes[other] = homes[one][0], homes[one][1] * place.size

        def laid_out(index: Index) -> list[AffineIndex]:
            dimensions = [AffineIndex()] * len(whole)
            for each, (at, stride) in zip((*outer, *index), homes, strict=True):
                dimensions[at] = dimensions[at].plus(each, stride)
            return dimensions

        array = super()._stored(wish, laid_out(target), value, **options)
        shape = tuple(each.bounds[1] + 1 for each in target)
        return TermArray(shape, lambda index: array.at(laid_out(index)))

    def _truth(self, condition: n.Expr) -> Term:
        return self.terms.cast(self._array(condition).at(()), "bool")

    def _dtype(self, expr: n.Expr) -> n.Scalar:
        return self.facts.type_of(expr).dtype


def _substituting(element: Element, ranges: Sequence[AffineIndex | None], own: Index) -> Element:
    """Return the elements of a part, given its indices in the whole at an index of its `own`."""

    def at(index: Index) -> Term:
        values = {each.axis: new for each, new in zip(own, index, strict=True) if each.axis}
        return element([each.substituted(values) for each in ranges if each is not None])

    return at


def _has_sums(loop: n.For) -> bool:
    """Return whether a loop reduces slices, so that each trip would take several launches."""
    return any(_is_sum(part) for s in statements(loop.body) for part in subtree(s))


def _is_sum(node: n.Node) -> bool:
    return isinstance(node, n.Reduce) or (isinstance(node, n.Apply) and node.op == "matmul")


def _digit_sizes(loop: n.For) -> list[int]:
    """Return the axes that a loop is cut into, so that `i // 4` and `i % 4` are each linear."""
    divisors = {1, extent(loop)}
    for node in (part for statement in statements(loop.body) for part in subtree(statement)):
        match node:
            case n.Apply("floor_divide" | "remainder", (n.Var(loop.var), n.Const(int(divisor)))):
                if divisor > 0 and all(math.gcd(divisor, d) in (divisor, d) for d in divisors):
                    divisors.add(min(divisor, extent(loop)))
    return [outer // inner for outer, inner in itertools.pairwise(sorted(divisors, reverse=True))]


def _operation_name(value: Term) -> str:
    """Return what NumPy calls the last operation of a term."""
    while value.op == "cast":
        (value,) = value.args
    if value.op != "reduce":
        return "copy" if value.op == "load" else value.op
    if Reduction.of(value).op == "matmul":
        return "matmul"
    return next(name for name, fold in FOLDS.items() if fold == value.detail[0])
