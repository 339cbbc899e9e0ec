"""Collects the statements that a function makes while it is being traced."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import walk_tb
from types import TracebackType
from typing import Any, TypeVar

from msgspec.structs import replace

from tileviz.findings import DesignError, Finding, error, here, is_users_file, refusal, running
from tileviz.ir import nodes as n
from tileviz.ir.affine import (
    Interval,
    bounds_of,
    interval,
    interval_given,
    loop_interval,
    steps,
    type_interval,
)
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.simplify import tidy
from tileviz.ir.types import IllTyped, Type, require_integer, type_of
from tileviz.ir.verify import MAX_NESTING, TOO_DEEP, check_statement
from tileviz.ir.walk import operands, substitute, subtree, variables
from tileviz.layout import ArrayType, as_dtype

T = TypeVar("T")

MAX_STATEMENTS = 100_000
# After this many stores to single elements of an array, a loop is taken to go over all of it.
_ELEMENTS_BEFORE_FORECAST = 4096
_MISUSED_NUMBER = re.compile(r"'Value' (object|has no len)|non-iterable Value")  # Python's words

_current: ContextVar["Recorder"] = ContextVar("recorder")


def tracing() -> "Recorder | None":
    """Return the recorder of the function that is being traced, or None."""
    return _current.get(None)


def current() -> "Recorder":
    recorder = tracing()
    if recorder is None:
        raise refusal("This works only inside a worker's body or a host sequence.", "protocol")
    return recorder


class Recorder:
    """One Program in the making. Use it as a context manager, then call `program`."""

    instead_of_unrolling = "Loop with tv.range in place of range, or work on whole slices."
    largest_table = 4096  # elements, as a core's code sets them one by one

    def __init__(self) -> None:
        self.params: dict[str, tuple[n.Role, Type | None]] = {}
        self.scope: dict[str | int, Type] = {}
        self.kernels: dict[str, Any] = {}
        self.unentered: dict[object, Finding] = {}  # blocks that were made and never entered
        self._refused: DesignError | None = None
        self._blocks: list[list[n.Stmt]] = [[]]
        self._conditions: list[list[n.Expr]] = []  # what holds inside each open block
        self._definitions: dict[int, n.Expr] = {}
        self._origins: dict[str | int, frozenset[str]] = {}  # the parameters behind each type
        self._assumptions: dict[str, n.Assumption] = {}
        self._variables = itertools.count()
        self._count = 0
        self._stored_elements: Counter[str | int] = Counter()
        self.has_blocks = False

    def __enter__(self) -> "Recorder":
        self._token = _current.set(self)
        return self

    def __exit__(
        self, _: object, problem: BaseException | None, where: TracebackType | None
    ) -> None:
        _current.reset(self._token)
        if self._refused and isinstance(problem, Exception | None) and problem is not self._refused:
            raise self._refused from None
        # A number has no __len__ or __getitem__ to refuse with, or it would pass for an array.
        if isinstance(problem, TypeError) and _MISUSED_NUMBER.search(str(problem)):
            lines = [(frame.f_code.co_filename, line) for frame, line in walk_tb(where)]
            at = next((running(*each) for each in lines[::-1] if is_users_file(each[0])), here())
            message = "This is one number, which has no length and no elements. Check its indices."
            raise DesignError(error("unsupported", message, at=at)) from problem

    def refuse(self, message: str) -> DesignError:
        """Return an error for Python that cannot be traced. It stands even if it is caught.

        NumPy turns some errors into others, and code that goes on after one has lost its meaning.
        """
        self._refused = self._refused or refusal(message, "unsupported")
        return self._refused

    def declare(self, wish: str, role: n.Role, type: ArrayType | None) -> str:
        """Add a parameter, and return the name that it got."""
        name = fresh_identifier(wish, self.params)
        self.params[name] = role, Type.of(type) if type else None
        self._origins[name] = frozenset([name])
        if role in ("buffer", "remote") and type:
            self.scope[name] = Type.of(type)
        return name

    def variable(self) -> int:
        return next(self._variables)

    def type_of(self, expr: n.Expr) -> Type:
        return _blaming_user(type_of, expr, self.scope)

    def require_index(self, *exprs: n.Expr) -> None:
        for expr in exprs:
            _blaming_user(require_integer, expr, self.scope, "An index")

    def is_in_scope(self, expr: n.Expr) -> bool:
        parts = (part for part in subtree(expr) if isinstance(part, n.Var | n.Ref))
        names = (part.id if isinstance(part, n.Var) else part.base for part in parts)
        return _current.get(None) is self and all(name in self.scope for name in names)

    def interval(self, index: n.Expr) -> Interval:
        """Return bounds on an integer, from the loops and conditions that are open."""
        known: dict[int, Interval] = {}
        for loop in self.open_loops:
            spelled = replace(
                loop, start=self.spelled_out(loop.start), stop=self.spelled_out(loop.stop)
            )
            known[loop.var] = loop_interval(spelled, self.scope, known)
        conditions = map(self.spelled_out, itertools.chain(*self._conditions))
        return interval_given(
            self.spelled_out(index),
            conditions,
            self.scope,
            lambda e: interval(e, self.scope, known),
        )

    def surely_overflows(self, index: n.Expr, dtype: n.Scalar) -> bool:
        """Return whether an index leaves an integer type on a first or last trip of its loops."""
        trips = {loop.var: steps(loop) or range(0) for loop in self.open_loops}
        if not (self.is_unconditional and all(trips.values())):
            return False
        index, (least, most) = self.spelled_out(index), type_interval(dtype)
        used = sorted(trips.keys() & variables(index))
        for corner in itertools.product(*((trips[var][0], trips[var][-1]) for var in used)):
            known = {var: (value, value) for var, value in zip(used, corner, strict=True)}
            low, high = interval(index, self.scope, known)
            if high < least or low > most:
                return True
        return False

    def most_statements(self) -> int:
        return MAX_STATEMENTS

    def add(self, statement: n.Stmt) -> None:
        self._count += 1
        if max(self._count, self._forecast(statement)) > self.most_statements():
            raise refusal(
                f"This function unrolls to more than {self.most_statements():,} operations. "
                f"{self.instead_of_unrolling}",
                "limit",
            )
        self.scope.update(_blaming_user(check_statement, statement, self.scope, self.params))
        self._blocks[-1].append(replace(statement, source=here()))
        if isinstance(statement, n.Acquire):
            self._origins |= dict.fromkeys(statement.objects, self._origins[statement.port])

    def _forecast(self, statement: n.Stmt) -> int:
        """Return the statements that an unrolled loop over a whole array would come to, or 0."""
        if not isinstance(statement, n.Store) or statement.target.base not in self.scope:
            return 0
        base, index = statement.target.base, statement.target.index
        if len(index) < len(self.scope[base].shape) or not all(
            isinstance(i, n.Const) for i in index
        ):
            return 0
        self._stored_elements[base] += 1
        if self._stored_elements[base] <= _ELEMENTS_BEFORE_FORECAST:
            return 0
        return self._count * self.scope[base].size // self._stored_elements[base]

    def bind(self, value: n.Expr) -> n.Var:
        """Compute `value` now, so that later stores cannot change it."""
        var = self.variable()
        self.add(n.Let(var, value))
        self._definitions[var] = value
        self._origins[var] = self._parameters_behind(value)
        return n.Var(var)

    def assume_shape(self, expr: n.Expr, axes: Iterable[int] | None = None) -> None:
        """Note that the trace depends on the rank of `expr`, and the sizes of `axes` or of all."""
        for name in self._parameters_behind(expr):
            rank = len(self._type_of_parameter(name).shape)
            read = list(range(rank))
            if isinstance(expr, n.Ref):
                spans = [s for s in enumerate(expr.full_index(rank)) if isinstance(s[1], n.Slice)]
                chosen = spans if axes is None else [spans[axis] for axis in axes]
                read = [axis for axis, span in chosen if span == n.Slice()]
            elif axes == () or not self.type_of(expr).shape:
                read = []
            self._assume_sizes(name, read)

    def assume_dtype(self, expr: n.Expr) -> None:
        """Note that the trace depends on the element type of `expr`."""
        for name in self._parameters_behind(expr):
            known = self._assumptions.get(name, n.Assumption(name))
            dtype = as_dtype(self._type_of_parameter(name).dtype)
            self._assumptions[name] = replace(known, dtype=dtype)

    def _assume_sizes(self, name: str, axes: list[int]) -> None:
        known = self._assumptions.get(name, n.Assumption(name))
        shape = tuple(
            size if axis in axes or (known.shape and known.shape[axis]) else None
            for axis, size in enumerate(self._type_of_parameter(name).shape)
        )
        self._assumptions[name] = replace(known, shape=shape)

    def _type_of_parameter(self, name: str) -> Type:
        _, type = self.params[name]
        assert type
        return type

    def _parameters_behind(self, expr: n.Expr) -> frozenset[str]:
        """Return the parameters whose types decide that of `expr`."""
        match expr:
            case n.Ref():
                return self._origins[expr.base]
            case n.Var():
                return self._origins.get(expr.id, frozenset())
        return frozenset().union(*map(self._parameters_behind, operands(expr)))

    def spelled_out(self, expr: n.Expr, levels: int = 6) -> n.Expr:
        """Return `expr` with recent variables replaced by their definitions."""
        for _ in range(levels):
            expr = substitute(expr, self._definitions)
        return expr

    @property
    def open_loops(self) -> list[n.For]:
        """The loops around the statement to come, outermost first."""
        headers = (block[-1] for block in self._blocks[:-1])
        return [header for header in headers if isinstance(header, n.For)]

    @property
    def block(self) -> object:
        """The identity of the block that the statement to come goes into."""
        return self._blocks[-1]

    @property
    def is_unconditional(self) -> bool:
        """Whether the statement to come runs on every trip of loops with constant bounds."""
        return not any(self._conditions)

    @property
    def last(self) -> n.Stmt | None:
        return self._blocks[-1][-1] if self._blocks[-1] else None

    @contextmanager
    def inside(self, header: n.Stmt | None, field: str = "body") -> Iterator[None]:
        """Record into a block of `header`, or of the last statement when `header` is None."""
        if len(self._blocks) > MAX_NESTING:
            raise refusal(TOO_DEEP, "limit")
        known = len(self.scope)
        if header:
            self.add(header)
        outer = self._blocks[-1]
        self._blocks.append([])
        self.has_blocks = True
        self._conditions.append(_conditions_in(outer[-1], field))
        # No `finally`: a block that is left early stays open, and `program` reports it.
        yield
        if self._blocks[-2] is outer:
            outer[-1] = replace(outer[-1], **{field: tuple(self._blocks.pop())})
            self._conditions.pop()
            while len(self.scope) > known:
                self.scope.popitem()

    def program(self, name: str) -> n.Program:
        if len(self._blocks) > 1:
            message = (
                f"{name} leaves this block with break or return, or by an exception, which the "
                "chip cannot do. Put the rest of its body under `tv.when` (in IRON, `if_`)."
            )
            raise DesignError(error("unsupported", message, at=self._blocks[-2][-1].source))
        if self.unentered:
            raise DesignError(next(iter(self.unentered.values())))
        params = tuple(n.Param(param, role) for param, (role, _) in self.params.items())
        read = tuple(self._assumptions[name] for name in self.params if name in self._assumptions)
        assumes = n.Assumptions(read) if read else n.NO_ASSUMPTIONS
        return n.Program(fresh_identifier(name, ()), params, tidy(tuple(self._blocks[0])), assumes)


def _conditions_in(header: n.Stmt, field: str) -> list[n.Expr]:
    if isinstance(header, n.If):
        return [
            header.condition if field == "body" else n.Apply("logical_not", (header.condition,))
        ]
    return bounds_of(header) if isinstance(header, n.For) else []


def _blaming_user(check: Callable[..., T], *args: Any) -> T:
    """Call one of the type checks, and report its fault at the user's line."""
    try:
        return check(*args)
    except IllTyped as fault:
        raise refusal(str(fault)) from None
