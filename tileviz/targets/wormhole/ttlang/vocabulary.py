"""NumPy's functions on TT-Lang's blocks, where indices and conditions are floats too."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tileviz.findings import unsupported
from tileviz.ir.constants import const_of
from tileviz.ir.printer import Text, operator
from tileviz.ir.tensor import Term, TermBuilder
from tileviz.layout import is_float
from tileviz.targets.kernel_export import called
from tileviz.targets.wormhole.ttlang.layouts import Geometry, Layout

FLOATS = ("float32", "bfloat16")
_EXACT = 2**24  # whole numbers up to this are float32s
_OPERATORS = ("add", "subtract", "multiply", "divide")
_SAME = ("exp", "log", "sqrt", "square", "tanh", "sin", "cos", "floor", "ceil", "sign")
_RENAMED = {"absolute": "abs", "negative": "neg", "maximum": "max", "minimum": "min"}
_COMPARISONS = {"greater": "gt", "less": "lt", "equal": "eq", "not_equal": "ne"}
_FUNCTIONS = {op: op for op in _SAME} | _RENAMED | _COMPARISONS
_ON_BOOLS = (
    dict.fromkeys(["bitwise_and", "logical_and", "multiply", "minimum"], "min")
    | dict.fromkeys(["bitwise_or", "logical_or", "add", "maximum"], "max")
    | {"bitwise_xor": "ne"}
    | _COMPARISONS
)
_STRICT = {"greater_equal": "greater", "less_equal": "less"}
_MIRRORED = {"greater": "less", "less": "greater", "equal": "equal", "not_equal": "not_equal"}


class BlockArithmetic(ABC):
    """Writes elementwise terms as expressions on blocks."""

    terms: TermBuilder
    geometry: Geometry

    @abstractmethod
    def _value(self, term: Term, layout: Layout) -> Text:
        """Return an operand: what `_computed` gives, or a name for that."""

    @abstractmethod
    def _read(self, leaf: Term, wanted: Layout) -> Text:
        """Return a term with no operands, from a dataflow buffer."""

    def _computed(self, term: Term, layout: Layout) -> Text:
        self.terms.source = term.source
        require_exact(term)
        if term.op == "const" and fills_exactly(term.detail):
            return self.geometry.fill(term.detail, layout)
        if not term.args:
            return self._read(term, layout)
        if plainer := reworded(term, self.terms):
            return self._value(plainer, layout)
        args = [self._value(arg, layout) for arg in term.args]
        if term.op == "where" and term.args[1].op == term.args[2].op == "const":
            # A choice between two fills would be a bfloat16.
            args[1] = self._read(term.args[1], layout)
        return operation(term, args)


def reworded(term: Term, terms: TermBuilder) -> Term | None:
    """Return the same value in operations that TT-Lang has, or None if it is in those already."""
    match term.op, term.args:
        case "cast", [arg] if term.dtype == "bool":
            return terms.apply("not_equal", arg, terms.const(0, arg.dtype))
        case "cast", [arg]:
            return arg
        case "logical_not" | "invert", [arg] if term.dtype == "bool":
            return terms.apply("equal", arg, terms.const(0, arg.dtype))
        case "logical_and" | "logical_or" as op, args if args[0].dtype != "bool":
            return terms.apply(op, *(terms.cast(arg, "bool") for arg in args))
        case op, args if op in _STRICT:
            either = terms.apply(_STRICT[op], *args), terms.apply("equal", *args)
            return terms.apply("logical_or", *either)
        # A comparison has the type of its first operand, and a constant's is bfloat16.
        case op, [left, right] if op in _MIRRORED and left.op == "const":
            return terms.apply(_MIRRORED[op], right, left)
        case "power", [base, exponent] if exponent.op == "const" and exponent.detail == 2:
            return terms.apply("square", base)
        # Whole numbers are so small here that their quotient is never rounded up to the next.
        case "floor_divide" | "remainder" as op, [left, right] if (
            not is_float(term.dtype) and right.op == "const" and right.detail
        ):
            left, right = (terms.cast(each, "float32") for each in (left, right))
            whole = terms.apply("floor", terms.apply("divide", left, right))
            rest = terms.apply("subtract", left, terms.apply("multiply", whole, right))
            return rest if op == "remainder" else whole
    return None


def operation(term: Term, args: Sequence[Text]) -> Text:
    dtype = term.args[-1].dtype
    if term.op == "where":
        return called("ttl.block.where", *args)
    if dtype == "bool" and term.op in _ON_BOOLS:
        return called(f"ttl.math.{_ON_BOOLS[term.op]}", *args)
    if term.op in _OPERATORS or term.op in _FUNCTIONS:
        return on_numbers(term.op, *args)
    raise unsupported(f"TT-Lang has no np.{term.op} for blocks of {dtype}.", at=term.source)


def on_numbers(op: str, *args: Text) -> Text:
    return operator(op, *args) if op in _OPERATORS else called(f"ttl.math.{_FUNCTIONS[op]}", *args)


def reduction(op: str, block: Text, dim: int, shape: tuple[int, ...]) -> Text:
    if op == "minimum":
        return on_numbers(
            "negative", reduction("maximum", on_numbers("negative", block), dim, shape)
        )
    name = "sum" if op == "add" else "max"
    return called(f"ttl.math.reduce_{name}", block, f"dims=[{dim}]", f"shape={shape}")


def require_exact(term: Term) -> None:
    is_small = term.dtype in ("bool", "int", "int32", "int64") and term.is_within(-_EXACT, _EXACT)
    if not (is_small or term.dtype in FLOATS):
        why = "" if is_float(term.dtype) else f", which hold whole numbers up to {_EXACT:,}"
        message = f"This computes in {term.dtype}, and TT-Lang's blocks are float32s{why}."
        raise unsupported(message, at=term.source)


def fills_exactly(number: float) -> bool:
    """Return whether `ttl.block.fill`, which rounds to bfloat16, can make a constant."""
    return const_of(float(number), "bfloat16").number == number
