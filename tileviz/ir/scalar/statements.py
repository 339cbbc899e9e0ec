"""Rewrites each statement of a Program as scalar loops."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.scalar.arrays import ArrayWriter, Elements, mixes_elements
from tileviz.ir.scalar.values import Number, constant, is_index_arithmetic
from tileviz.ir.simplify import tidy
from tileviz.ir.verify import ParamTypes, verify
from tileviz.ir.walk import operands, statements, variables
from tileviz.layout import ArrayType, is_float


class ScalarForm(NamedTuple):
    """A scalar Program, which takes its original parameters and then the scratch buffers."""

    program: n.Program
    scratch: dict[str, ArrayType]


class LibraryRoutine(NamedTuple):
    """A library routine, which a core calls for operations that it has no instruction for."""

    operations: int  # it takes as long as this many
    ops: tuple[str, ...]
    on_floats: bool


def scalar_form(program: n.Program, types: ParamTypes) -> ScalarForm:
    writer = _StatementWriter(program, types)
    params = (*program.params, *(n.Param(name, "buffer") for name in writer.scratch))
    return ScalarForm(n.Program(program.name, params, tidy(writer.body)), writer.scratch)


@lru_cache(maxsize=256)
def operation_counts(
    program: n.Program,
    types: ParamTypes,
    routines: tuple[LibraryRoutine, ...] = (),
    *,
    has_matrix_unit: bool = False,
) -> tuple[int, ...]:
    """Count the loads, stores and operations of each statement's scalar form, without its blocks.

    They come in the order of `walk.statements`. Conversions and arithmetic on indices are free.
    What a matrix unit does is left out, if there is one.
    """
    writer = _WriterWithoutProducts if has_matrix_unit else _StatementWriter
    return tuple(writer(program, types, routines).counts)


class _StatementWriter(ArrayWriter):
    def __init__(
        self, program: n.Program, types: ParamTypes, routines: Sequence[LibraryRoutine] = ()
    ) -> None:
        super().__init__(verify(program, types))
        self._routines = {(op, r.on_floats): r.operations for r in routines for op in r.ops}
        self.counts: list[int] = []
        acquires = (s for s in statements(program.body) if isinstance(s, n.Acquire))
        self._acquires: dict[str | int, n.Acquire] = {var: s for s in acquires for var in s.objects}
        self._homes: dict[int, str] = {}  # the scratch buffer of each array variable in use
        self.body = self._block(program.body)

    def _block(self, block: n.Block) -> n.Block:
        outer = set(self._homes)
        last_use = {
            var: at for at, s in enumerate(block) for t in statements((s,)) for var in variables(t)
        }
        with self.nested() as written:
            for at, statement in enumerate(block):
                self.source = statement.source
                self._statement(statement)
                self._homes = {
                    var: home
                    for var, home in self._homes.items()
                    if var in outer or last_use.get(var, at) > at
                }
                self.in_use = list(self._homes.values())
        return tuple(written)

    def _statement(self, s: n.Stmt) -> None:
        """Write a statement. What its operands take is counted as its own cost."""
        before = len(self.block)
        header = self._header(s)
        self.counts.append(self._count(self.block[before:]))
        match header:
            case n.For():
                self._loop(header)
            case n.Forever() | n.Region():
                self.add(replace(header, body=self._block(header.body)))
            case n.If():
                self.add(n.If(header.condition, *map(self._block, (header.body, header.otherwise))))
            case n.Statement():
                self.add(header)

    def _header(self, s: n.Stmt) -> n.Stmt | None:
        match s:
            case n.Let() if self.type_of(s.value).shape:
                home, self.values[s.var] = self.stored(s.value)
                self._homes[s.var] = str(home.base)
                return None
            case n.Let():
                self.define(s.var, self.number(s.value))
                return None
            case n.Store():
                self._store(s)
                return None
            case n.Call():
                return replace(s, args=tuple(map(self._argument, s.args)))
            case n.For():
                return replace(s, start=self.index(s.start).expr, stop=self.index(s.stop).expr)
            case n.If():
                return replace(s, condition=self.convert(self.number(s.condition), "bool").expr)
            case n.Transfer():
                return replace(s, offset=self.index(s.offset).expr)
            case n.CacheBarrier():
                return replace(s, start=self.index(s.start).expr, count=self.index(s.count).expr)
        return s

    def _loop(self, loop: n.For) -> None:
        first = start = Number(loop.start, "int")
        stop = Number(loop.stop, "int")
        if loop.step < 0:
            start, stop = constant(0, "int"), self.apply("subtract", first, stop)
        with self.loop(start, stop, abs(loop.step)) as index:
            self.define(loop.var, index if loop.step > 0 else self.along(first, index, -1))
            self.block += self._block(loop.body)

    def _store(self, store: n.Store) -> None:
        value, shape = store.value, self.type_of(store.target).shape
        if any(self._overlaps(store.target, *read) for read in self._array_reads(value, True)):
            _, copy = self.stored(value)
            value = n.Var(self.variable(self.type_of(value)))
            self.values[value.id] = copy
        self.store(store.target, self.broadcast(value, shape))

    def _array_reads(self, expr: n.Expr, in_step: bool) -> Iterator[tuple[n.Ref, bool]]:
        """Yield what is read inside the loops, and whether in step with the elements written."""
        if isinstance(expr, n.Ref) and self.type_of(expr).shape:
            yield expr, in_step
        elif self.type_of(expr).shape:
            for operand in operands(expr):
                moves = mixes_elements(expr) or isinstance(expr, n.ArrayOperation)
                yield from self._array_reads(operand, in_step and not moves)

    def _overlaps(self, target: n.Ref, read: n.Ref, in_step: bool) -> bool:
        """Return whether an element might be read after the same statement has overwritten it."""
        if read.base != target.base:
            # Two acquires of one port may name the same object.
            one, other = (self._acquires.get(r.base) for r in (target, read))
            if not (one and other and one is not other and one.port == other.port):
                return False
        apart = any(
            isinstance(a, n.Const) and isinstance(b, n.Const) and a.number != b.number
            for a, b in zip(target.index, read.index, strict=False)
        )
        return not apart and not (in_step and read.index == target.index)

    def _argument(self, arg: n.Expr) -> n.Expr:
        """Return a kernel's argument. An array is passed where it lies, or else in a buffer."""
        if not self.type_of(arg).shape:
            return self.number(arg).expr
        if not isinstance(arg, n.Ref):
            return self.stored(arg)[0]
        return n.Ref(arg.base, tuple(map(self._subscript, arg.index)))

    def _subscript(self, index: n.Expr | n.Slice) -> n.Expr | n.Slice:
        if isinstance(index, n.Slice):
            return replace(index, start=self.index(index.start).expr)
        return self.index(index).expr

    def _count(self, block: Sequence[n.Stmt]) -> int:
        total = 0
        for s in block:
            match s:
                case n.For():
                    total += len(steps(s) or ()) * self._count(s.body)
                case n.Store() | n.Let(value=n.Ref()):
                    total += 1
                case n.Let(value=n.Apply() as value) if self.scope[s.var].dtype != "int":
                    total += 0 if is_index_arithmetic(value, self.scope) else self._weight(value)
        return total

    def _weight(self, value: n.Apply) -> int:
        """Return the operations that one counts as, which is more if it calls a routine."""
        last = value.args[-1]
        dtype = self.type_of(last).dtype
        is_shift = (
            dtype.startswith("uint")
            and isinstance(last, n.Const)
            and int(last.number).bit_count() == 1
        )
        return 1 if is_shift else self._routines.get((value.op, is_float(dtype)), 1)


class _WriterWithoutProducts(_StatementWriter):
    """Writes only what a matrix unit leaves to the core, so that it can be counted.

    The unit loads its factors, converts and transposes them, and stores or accumulates its result.
    A factor that is computed or gathered must first be stored, and a result loaded to be used.
    """

    def _product(self, left: n.Expr, right: n.Expr, dtype: n.Scalar) -> Elements:
        for factor in (left, right):
            if not isinstance(_in_place(factor, ("transpose", "slice")), n.Ref | n.Var):
                self.stored(factor)
        return self.elements(self._allocate(self.type_of(n.Apply("matmul", (left, right)))))

    def _header(self, s: n.Stmt) -> n.Stmt | None:
        if isinstance(s, n.Let | n.Store):
            value = _in_place(s.value)
            if isinstance(s, n.Store) and isinstance(value, n.Apply) and value.op == "add":
                others = [arg for arg in value.args if _in_place(arg) != s.target]
                value = _in_place(others[0]) if len(others) == 1 else value
            if isinstance(value, n.Apply) and value.op == "matmul":
                self.elements(value)
                if isinstance(s, n.Let):
                    self.values[s.var] = self.elements(self._allocate(self.type_of(s.value)))
                return None
        return super()._header(s)


def _in_place(expr: n.Expr, views: Sequence[str] = ()) -> n.Expr:
    """Return an expression without the conversions, reshapes and `views` that move no element.

    A reshape of any other view does move them.
    """
    match expr:
        case n.Cast():
            return _in_place(expr.value, views)
        case n.Rearrange("reshape"):
            return _in_place(expr.value)
        case n.Rearrange(op) if views and op in (*views, "broadcast_to"):
            return _in_place(expr.value, views)
    return expr
