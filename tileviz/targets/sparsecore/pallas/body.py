"""What both kinds of Pallas body share: their operands, and NumPy's operations in jax.numpy.

JAX has no 64-bit types unless it is told to, so those are narrowed where that changes no value.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tileviz.findings import unsupported
from tileviz.ir.nodes import Scalar
from tileviz.ir.ops import FOLDS, OPS, cast, numpy_dtype
from tileviz.ir.printer import Text, operator
from tileviz.ir.python_source import Code, literal
from tileviz.ir.tensor import Term
from tileviz.layout import is_float
from tileviz.targets.kernel_export import called

_NARROWED: dict[Scalar, Scalar] = {
    "int": "int32",
    "int64": "int32",
    "uint64": "uint32",
    "float": "float32",
}
# The low 32 bits of their results depend on no others.
_WRAPPING = ("add", "subtract", "multiply", "negative", "square", "invert", "where")
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
# As of JAX 0.10.2, for floats.
_NOT_ON_SUBCORES = (
    "floor_divide",
    "power",
    "sqrt",
    "log",
    "tanh",
    "sin",
    "cos",
    "floor",
    "ceil",
    "rint",
)
SEVERAL_AXES = "a reduction in a block of several axes"
_METHODS = {op: method for method, op in FOLDS.items()}


class PallasOperand(NamedTuple):
    """An input or an output of a body: its array, and the block of it that a step sees."""

    tensor: str  # empty for the indices of an axis
    ref: str
    shape: tuple[int, ...]  # of the array, before it is padded to whole blocks
    block: tuple[int | None, ...]  # None is a side of 1 that the body does not see
    position: tuple[str, ...]
    array: str  # for an input, as Python; for an output, its subscript in the tensor
    is_widened: bool = False  # by a last axis of 1, because a block needs a side
    reshaping: str = ""  # Python that gives an output the shape of its part of the tensor

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(side or 1 for side in self.block)

    @property
    def padding(self) -> list[tuple[int, int]]:
        return [(0, -size % side) for size, side in zip(self.shape, self.sides, strict=True)]


class PallasCall(NamedTuple):
    """A body, with the grid and the operands that it is launched on."""

    grid: dict[str, int]  # by the name of each axis's index
    is_ordered: bool  # along the last axis
    inputs: list[PallasOperand]
    outputs: list[PallasOperand]
    scratch: dict[str, Code]
    body: list[Code]
    lacks: list[str]  # what the body uses that JAX cannot lower for a subcore
    scratch_bytes: int = 0
    gathers: Sequence[str] = ()  # the host's lines that make some inputs


def narrowed(dtype: Scalar) -> Scalar:
    return _NARROWED.get(dtype, dtype)


def jnp_type(dtype: Scalar) -> str:
    return "jnp.bool_" if dtype == "bool" else f"jnp.{narrowed(dtype)}"


def number(term: Term) -> Text:
    """Return a constant as a Python number, which takes the type of the array beside it."""
    value = cast(term.detail, numpy_dtype(narrowed(term.dtype)))
    # NumPy prints the fewest digits that give a float32 back.
    text = str(literal(float(str(value)) if value.dtype == "float32" else value.item()))
    if term.dtype.startswith("uint") and term.detail >= 2**31:
        return called("jnp.uint32", text)
    return Text(text, OPS["negative"].precedence) if text.startswith("-") else Text(text)


def typed_number(term: Term) -> Text:
    return called(jnp_type(term.dtype), number(term))


def require_exact(term: Term, user: Term) -> None:
    """Refuse a 64-bit integer that may not fit in the 32 bits that are computed of it."""
    if term.dtype in ("int", "int64", "uint64") and not term.is_within(-(2**31), 2**31 - 1):
        raise unsupported(
            "NumPy computes this in 64 bits, and a subcore's lanes have 32. Convert the operands "
            "with .astype('int32').",
            at=user.source,
        )


def _squares(term: Term) -> bool:
    exponent = term.args[-1]
    return term.op == "square" or (term.op, exponent.op, exponent.detail) == ("power", "const", 2)


def lacked(term: Term) -> list[str]:
    """Return the name of a term's operation in a list, if JAX cannot lower it for a subcore."""
    is_lacked = term.op in _NOT_ON_SUBCORES and is_float(term.dtype) and not _squares(term)
    return [f"jnp.{term.op}"] if is_lacked else []


def operation(term: Term, args: Sequence[Text]) -> Text:
    """Return a cast or a NumPy function of `args`, among which constants are plain numbers."""
    op, dtype = term.op, term.args[-1].dtype
    if term.dtype == "float64":
        message = "NumPy computes this in float64, which JAX lacks. Use .astype('float32')."
        raise unsupported(message, at=term.source)
    if not (op in _WRAPPING + _BITWISE or (op == "cast" and "int" in term.dtype)):
        for arg in term.args:
            require_exact(arg, term)
    if op == "cast":
        same = jnp_type(dtype) == jnp_type(term.dtype)
        return args[0] if same else called(f"{args[0].within()}.astype", jnp_type(term.dtype))
    if _squares(term):
        return operator("multiply", args[0], args[0])
    if op == "where" and term.args[1].op == term.args[2].op == "const":
        args = [args[0], typed_number(term.args[1]), args[2]]
    if (
        op == "floor_divide"
        and not is_float(dtype)
        and not (term.args[1].op == "const" and term.args[1].detail)
    ):
        # NumPy divides a whole number by 0 to give 0.
        return called("jnp.where", operator("equal", args[1], Text("0")), 0, operator(op, *args))
    return operator(op, *args) if OPS[op].symbol else called(f"jnp.{op}", *args)


def reduction(term: Term, op: str, array: Text, axis: object) -> Text:
    if op != "add":
        require_exact(term, term)
    widens = op == "add" and not is_float(term.dtype) and numpy_dtype(term.dtype).itemsize < 4
    options = [f"dtype={jnp_type(term.dtype)}"] if widens else []
    return called(f"{array.within()}.{_METHODS[op]}", f"axis={axis}", *options)


def product(left: Text, right: Text) -> Text:
    return called("jnp.matmul", left, right, 'precision="highest"')
