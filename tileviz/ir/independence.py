"""Decides whether a worker's body treats each element, or each row, of its objects on its own.

Such a body gives the same values however its streams are cut into objects. The analysis is
conservative: what it cannot show to be independent is taken to need its whole object.
"""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from tileviz.findings import DesignError
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.tracer import Slot, trace
from tileviz.ir.types import type_of
from tileviz.ir.verify import ParamTypes, verify
from tileviz.ir.walk import operands, ports_of_objects, refs, rewrite, statements
from tileviz.layout import ArrayType, as_dtype

Unit = Literal["element", "row", "object"]
Models = Mapping[str, Callable[..., object]]  # the NumPy function behind each kernel

_PORTS = ("reader", "writer")


class Independence(NamedTuple):
    """The smallest piece of its objects that a body treats on its own.

    A row is one index of the first axis. `reason` says why no smaller piece will do, in words that
    follow the worker's name. `row_loops` has the variables of the loops that visit every row: their
    bounds are constants, so the Program itself suits only the present number of rows.
    """

    unit: Unit
    reason: str = ""
    row_loops: frozenset[int] = frozenset()


class _Dependent(Exception):
    """The body needs its whole object. The text is the reason."""


def independence(program: n.Program, types: ParamTypes, models: Models) -> Independence:
    """Analyse a worker's Program, whose parameters have `types`."""
    if not any(isinstance(step, n.Store | n.Call) for step in statements(program.body)):
        return Independence("element")
    if (body := body_per_object(program)) is None:
        return Independence("object", "does not take exactly one object of each fifo at a time")
    ports = frozenset(param.name for param in program.params if param.role in _PORTS)
    return _analysed(program, body, types, ports, models)


def body_per_object(program: n.Program) -> n.Block | None:
    """Return the block that runs for ever on one object of each port, or None if there is none."""
    match program.body:
        case (n.Forever(body),):
            pass
        case _:
            return None
    while len(body) == 1 and isinstance(body[0], n.For | n.Forever):
        body = body[0].body
    ports = sorted(param.name for param in program.params if param.role in _PORTS)
    taken = sorted(s.port for s in body if isinstance(s, n.Acquire) and len(s.objects) == 1)
    given = sorted(s.port for s in body if isinstance(s, n.Release) and s.count == 1)
    in_all = sum(isinstance(s, n.Acquire | n.Release) for s in statements(body))
    return body if taken == given == ports and in_all == 2 * len(ports) else None


def is_same_for_more_rows(
    few: n.Program, many: n.Program, rows: int, loops: frozenset[int]
) -> bool:
    """Return whether two traces differ only in costs, and in that `many` loops over `rows` rows."""

    def uncosted(step: n.Stmt) -> list[n.Stmt]:
        return [replace(step, cycles=None) if isinstance(step, n.Call) else step]

    def extended(step: n.Stmt) -> list[n.Stmt]:
        is_row_loop = isinstance(step, n.For) and step.var in loops
        return [replace(step, stop=n.Const(rows))] if is_row_loop else uncosted(step)

    return rewrite(few.body, extended) == rewrite(many.body, uncosted)


def _analysed(
    program: n.Program, body: n.Block, types: ParamTypes, cut: frozenset[str], models: Models
) -> Independence:
    """Analyse `body`, where `cut` names the parameters whose rows would be regrouped."""
    shapes_read = [a.shape for a in program.assumes.each if a.param in cut and a.shape is not None]
    if any(shape[0] for shape in shapes_read):
        return Independence("object", "depends on the size of its objects")
    try:
        found = _Analysis(program, types, cut, models).of(body)
    except _Dependent as dependent:
        return Independence("object", str(dependent))
    except DesignError:
        return Independence("object", "does not suit the types of its objects")
    if shapes_read and found.unit == "element":
        return Independence("row", "depends on the shape of its rows")
    return found


class _Analysis:
    """Follows which values run along the rows. All others are the same for every row."""

    def __init__(
        self, program: n.Program, types: ParamTypes, cut: frozenset[str], models: Models
    ) -> None:
        self.scope, self.models = verify(program, types), models
        objects = ports_of_objects(program.body)
        self.cut: set[str | int] = {*cut, *objects}
        self.shapes = {self.scope[name].shape for name in cut}
        self.along_rows: dict[int, bool] = {}  # for each variable defined in the body
        self.row_loops: set[int] = set()
        self.row: int | None = None  # the variable of the row loop that is being read
        self.needs_rows = ""  # why single elements will not do
        self.broadcasts_rows = False
        # NumPy pairs the elements of shapes (1, n) and (n,) one to one.
        if len({_without_leading_ones(shape) for shape in self.shapes}) > 1:
            self.needs_rows = "has objects of different shapes"

    def of(self, body: n.Block) -> Independence:
        self._block(body)
        if not self.needs_rows:
            return Independence("element")
        if len({shape[0] for shape in self.shapes}) > 1:
            raise _Dependent("has objects with different numbers of rows")
        if self.broadcasts_rows:
            raise _Dependent("broadcasts a value of each row across the rows")
        return Independence("row", self.needs_rows, frozenset(self.row_loops))

    def _block(self, block: n.Block) -> None:
        for step in block:
            match step:
                case n.Acquire() | n.Release():
                    pass
                case n.Let():
                    self.along_rows[step.var] = self._value(step.value)
                case n.Store():
                    self._store(step)
                case n.Call():
                    self._call(step)
                case n.If():
                    self._value(step.condition)
                    self._block((*step.body, *step.otherwise))
                case n.For():
                    self._loop(step)
                case _:
                    raise _Dependent("synchronises or copies for each object")

    def _store(self, store: n.Store) -> None:
        if store.target.base not in self.cut:
            raise _Dependent(f"keeps values in '{store.target.base}' from one object to the next")
        self._broadcast((store.target, store.value), store.target)

    def _loop(self, loop: n.For) -> None:
        self._value(loop.start)
        self._value(loop.stop)
        first_indices = (
            ref.index[:1]
            for step in statements(loop.body)
            for ref in refs(step)
            if ref.base in self.cut
        )
        visits_rows = steps(loop) == range(min(self.shapes)[0])
        if self.row is None and visits_rows and (n.Var(loop.var),) in first_indices:
            self.row, self.needs_rows = loop.var, "loops over its rows"
            self.row_loops.add(loop.var)
            self._block(loop.body)
            self.row = None
        else:
            self.along_rows[loop.var] = False
            self._block(loop.body)

    def _call(self, call: n.Call) -> None:
        along_rows = [self._value(arg) for arg in call.args]
        unknown = _Dependent(f"calls '{call.kernel}', which may need its whole object")
        if self.row is not None:
            # Whatever it does with one row is safe, but it might write to a buffer.
            if any(isinstance(arg, n.Ref) and arg.base not in self.cut for arg in call.args):
                raise unknown
            return
        model = self.models.get(call.kernel)
        args = tuple(map(self._argument, call.args))
        if model is None or None in args or (program := _traced(model, args)) is None:
            raise unknown
        slots = [pair for pair in zip(args, along_rows, strict=True) if isinstance(pair[0], Slot)]
        cut = frozenset(
            p.name for p, (_, is_cut) in zip(program.params, slots, strict=True) if is_cut
        )
        types = tuple(arg.type for arg in args if isinstance(arg, Slot))
        if not cut:
            raise unknown
        found = _analysed(program, program.body, types, cut, {})
        reason = f"calls '{call.kernel}', which {found.reason}"
        if found.unit == "object":
            raise _Dependent(reason)
        if found.unit == "row":
            self.needs_rows = reason

    def _argument(self, arg: n.Expr) -> Slot | float | None:
        """Return what to trace a model with in place of `arg`, or None if nothing will do."""
        if isinstance(arg, n.Const):
            return arg.number
        shape, dtype = type_of(arg, self.scope)
        return Slot("buffer", ArrayType(shape, as_dtype(dtype))) if shape else None

    def _value(self, expr: n.Expr) -> bool:
        """Return whether the first axis of a value runs along the rows."""
        match expr:
            case n.Var():
                if expr.id not in self.along_rows:
                    raise _Dependent("uses the position of a row or an object")
                if self.along_rows[expr.id] and self.row is not None:
                    raise _Dependent("uses all of its rows for each one")
                return self.along_rows[expr.id]
            case n.Ref():
                return self._reference(expr)
            case n.Cast():
                return self._value(expr.value)
            case _ if isinstance(expr, n.ArrayOperation):
                if any(map(self._value, operands(expr))):
                    raise _Dependent("rearranges the elements of its object")
                return False
            case n.Reduce():
                along_rows = self._value(expr.value)
                if along_rows and 0 in expr.axes:
                    raise _Dependent(f"takes a {expr.op} across its object")
                if along_rows:
                    self.needs_rows = f"takes a {expr.op} along each row"
                return along_rows
            case n.Apply("matmul", (left, right)):
                along_rows, ranks = self._value(left), [self._rank(left), self._rank(right)]
                if self._value(right) or (along_rows and (ranks[0] < 2 or ranks[1] > 2)):
                    raise _Dependent("takes a matrix product across its object")
                if along_rows:
                    self.needs_rows = "multiplies each row by a matrix"
                return along_rows
            case n.Apply() if _is_elementwise(expr.op):
                return self._broadcast(expr.args, expr)
        if any(map(self._value, operands(expr))):
            raise _Dependent("rearranges its object")
        return False

    def _reference(self, ref: n.Ref) -> bool:
        is_cut = ref.base in self.cut
        for item in ref.index[1:] if is_cut else ref.index:
            self._value(item.start if isinstance(item, n.Slice) else item)
        if not is_cut:
            return False
        if ref.full_index(1)[0] != (n.Slice() if self.row is None else n.Var(self.row)):
            raise _Dependent("picks elements of its object by their position")
        if ref.index and self.row is None:
            self.needs_rows = "picks elements of each row by their position"
        return self.row is None

    def _broadcast(self, args: tuple[n.Expr, ...], result: n.Expr) -> bool:
        """Check that the rows of `args` line up, and return whether any runs along the rows."""
        along_rows = [self._value(arg) for arg in args]
        if not any(along_rows):
            return False
        rank = self._rank(result)
        for arg, is_along in zip(args, along_rows, strict=True):
            type = type_of(arg, self.scope)
            if is_along and len(type.shape) < rank:
                self.broadcasts_rows = True
            elif not is_along and type.size > 1:
                if len(type.shape) == rank and type.shape[0] > 1:
                    raise _Dependent("pairs its object with an array of a fixed size")
                self.needs_rows = "pairs each row with an array of a fixed size"
        return True

    def _rank(self, expr: n.Expr) -> int:
        return len(type_of(expr, self.scope).shape)


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return _without_leading_ones(shape[1:]) if shape[:1] == (1,) else shape


def _is_elementwise(op: str) -> bool:
    function = getattr(np, op, None)
    return op == "where" or (isinstance(function, np.ufunc) and function.signature is None)


def _traced(model: Callable[..., object], args: tuple[object, ...]) -> n.Program | None:
    """Return a NumPy model as a Program, or None if it uses more of NumPy than can be traced."""
    try:
        return trace(model, args).program
    except Exception:  # a model is any Python, and was not written for stand-ins
        return None
