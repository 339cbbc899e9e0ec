"""Python source for a Program's expressions: their values, and which of those are undefined.

Nothing from a design is written into the source but integers. All else is a numbered constant.
"""

from typing import Any

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts, address
from tileviz.ir.ops import COMPARISONS, OPS, WEAK, cast, numpy_dtype, signature
from tileviz.ir.walk import operands, refs, variables
from tileviz.sim.codegen.lanes import Lanes

_INT64 = np.iinfo(np.int64)
DEFINED = "False"


class Expressions:
    """Each vectorised loop is an axis, the outermost last, so that outer values broadcast."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.constants: dict[str, Any] = {}
        self.lanes: Lanes = {}
        self.wide: set[int] = set()  # variables that differ from lane to lane

    @property
    def lane_shape(self) -> tuple[int, ...]:
        return tuple(map(len, reversed(self.lanes.values())))

    def constant(self, value: Any) -> str:
        name = f"k{len(self.constants)}"
        self.constants[name] = value
        return name

    def cell(self, ref: n.Ref) -> str:
        return f"b{self.facts.slot_of(ref)}" if isinstance(ref.base, str) else f"o{ref.base}"

    def is_wide(self, node: n.Node) -> bool:
        return not self.wide.isdisjoint(variables(node))

    def is_array(self, expr: n.Expr) -> bool:
        return self.is_wide(expr) or bool(self.facts.type_of(expr).shape)

    def value(self, expr: n.Expr, dtype: str | None = None) -> str:
        """Converted to `dtype`, if one is given."""
        own = self.facts.type_of(expr).dtype
        if isinstance(expr, n.Const):
            wanted = dtype or own
            number = cast(cast(expr.number, numpy_dtype(own)), numpy_dtype(wanted))
            return f"({int(number)})" if wanted == "int" else self.constant(number)
        text = self._value(expr)
        return (
            text if dtype in (None, own) else f"cast({text}, {self.constant(numpy_dtype(dtype))})"
        )

    def integer(self, expr: n.Expr) -> str:
        """A Python int, or an int64 array across lanes."""
        if self.is_wide(expr) or self.facts.type_of(expr).dtype == "int":
            return self.value(expr, "int")
        return f"int({self.value(expr)})"

    def condition(self, expr: n.Expr) -> str:
        """Indices compare fastest as Python's integers."""
        is_comparison = isinstance(expr, n.Apply) and expr.op in COMPARISONS
        if (
            isinstance(expr, n.Apply)
            and is_comparison
            and all(self.facts.type_of(a).dtype == "int" for a in expr.args)
        ):
            return f" {COMPARISONS[expr.op]} ".join(map(self.value, expr.args))
        return self.value(expr)

    def arguments(self, expr: n.Apply) -> list[str]:
        dtypes, _ = signature(expr.op, tuple(self.facts.type_of(arg).dtype for arg in expr.args))
        return [
            self.value(arg, WEAK.get(dtype, dtype))
            for arg, dtype in zip(expr.args, dtypes, strict=True)
        ]

    def _value(self, expr: n.Var | n.Ref | n.Apply | n.Cast | n.Reduce) -> str:
        match expr:
            case n.Var():
                return f"v{expr.id}"
            case n.Ref():
                return self.access(expr, f"{self.cell(expr)}.flat")
            case n.Cast():
                return f"cast({self.value(expr.value)}, {self.constant(numpy_dtype(expr.dtype))})"
            case n.Reduce():
                return f"np.{expr.op}({self.value(expr.value)}, {tuple(map(int, expr.axes))})"
        symbol = OPS[expr.op].symbol
        if symbol and self._suits_python_ints(expr):
            args = [self.value(arg) for arg in expr.args]
        else:
            args = self.arguments(expr)
            # On NumPy's own scalars an operator is ten times faster than its function.
            exotic = any(
                self.facts.type_of(part).dtype == "bfloat16" for part in (expr, *expr.args)
            )
            if not symbol or exotic:
                scalar = "[()]" if expr.op == "where" else ""
                return f"np.{expr.op}({', '.join(args)}){scalar}"
        return f"({args[0]} {symbol} {args[1]})" if args[1:] else f"({symbol}{args[0]})"

    def _suits_python_ints(self, expr: n.Apply) -> bool:
        """Python's integers differ from NumPy's when they overflow, divide by 0, or compare."""
        if self.facts.type_of(expr).dtype != "int" or expr.op in COMPARISONS:
            return False
        divides_safely = "shift" not in expr.op and (
            expr.op not in ("floor_divide", "remainder") or self.facts.interval(expr.args[1])[0] > 0
        )
        return divides_safely and self.facts.interval(expr) != (_INT64.min, _INT64.max)

    def access(self, ref: n.Ref, flat: str, *, as_view: bool = False) -> str:
        """The elements of `flat`, which is a buffer or its mask, that `ref` names."""
        form = address(ref, self.facts)
        offset, terms, dimensions = form.constant, dict(form.terms), self.facts.dimensions(ref)
        for var, values in self.lanes.items():
            step = terms.pop(n.Var(var), 0)
            offset += step * values.start
            dimensions.insert(0, (len(values) if step else 1, step * values.step))
        if any(map(self.is_wide, terms)):
            return f"{flat}[{self.start(ref)}]"
        start = self._sum(offset, terms)
        while self.lanes and dimensions and not dimensions[0][1]:
            del dimensions[0]
        match dimensions:
            case [] if not as_view:
                return f"{flat}[{start}]"
            case _ if not ref.index and flat.endswith(".flat"):
                return f"{self.cell(ref)}.data"
            case [(size, stride)] if stride > 0:
                return f"{flat}[{start}:{start} + {size * stride}:{stride}]"
        whole = self.facts.dimensions(n.Ref(ref.base))
        if start == "0" and flat.endswith(".flat") and dimensions in (whole, whole[::-1]):
            return f"{self.cell(ref)}.data{'.T' * (dimensions != whole)}"
        shape, strides = zip(*dimensions or [(1, 1)], strict=True)
        return f"strided({flat}, {start}, {shape}, {strides})"

    def start(self, ref: n.Ref) -> str:
        """Where a reference starts in its flat buffer: a number, or an array across lanes."""
        form = address(ref, self.facts)
        return self._sum(form.constant, dict(form.terms))

    def _sum(self, constant: int, terms: dict[n.Expr, int]) -> str:
        parts = [self.integer(term) + (f" * {k}" if k != 1 else "") for term, k in terms.items()]
        return " + ".join([*parts, str(constant)] if constant or not parts else parts)

    def doubt(self, node: n.Node) -> str:
        """A test for whether anything that `node` touches has undefined elements."""
        cells = [f"{self.cell(ref)}.unset is not None" for ref in refs(node)]
        held = [f"m[{var}] is not False" for var in variables(node) if var in self.facts.loaded]
        return " or ".join(dict.fromkeys(cells + held))

    def mask(self, expr: n.Expr | n.Slice) -> str:
        """Which elements of a value are undefined. It broadcasts to the value's shape."""
        parts = [self.mask(operand) for operand in operands(expr)]
        match expr:
            case n.Var() if expr.id in self.facts.loaded:
                return f"m[{expr.id}]"
            case n.Ref():
                parts.append(self.access(expr, f"{self.cell(expr)}.mask()"))
            case n.Reduce():
                return f"np.any({self._full_mask(expr.value)}, {tuple(map(int, expr.axes))})"
            case n.Apply("matmul", (left, right)):
                return f"matmul_mask({self._full_mask(left)}, {self._full_mask(right)})"
            case n.Apply("where", (condition, _, _)):
                parts[1:] = [f"np.where({self.value(condition)}, {parts[1]}, {parts[2]})"]
        doubtful = [part for part in parts if part != DEFINED]
        return f"({' | '.join(doubtful)})" if doubtful else DEFINED

    def _full_mask(self, expr: n.Expr) -> str:
        return f"np.broadcast_to({self.mask(expr)}, {self.facts.type_of(expr).shape})"
