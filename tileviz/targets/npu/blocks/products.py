"""Puts products on the matrix unit: in blocks that the DMAs make, and in the types that it has."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from tileviz import kernels
from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.loop_tree import boxes_of
from tileviz.compiler.graph.model import TensorOp
from tileviz.compiler.nests import Typed, apply
from tileviz.ir import nodes as n
from tileviz.ir.constants import const_of
from tileviz.ir.facts import accumulation
from tileviz.ir.tensor import Axis, Term
from tileviz.ir.types import Type
from tileviz.ir.walk import map_operands, rewrite
from tileviz.kernels import Kernel
from tileviz.kernels.aie.matrices import MAC_DIMS, PRODUCT_TYPES
from tileviz.targets.npu.chip import WORD, Family

SIDE = 16  # the library's kernel takes rows and columns in multiples of this
_LARGEST_BFLOAT16 = 255 * 2.0**120


class Product(NamedTuple):
    """A product that `kernels.matmul` does, on blocks as they come from the fifos."""

    term: Term
    left: Movement
    right: Movement
    sizes: tuple[int, int, int]  # m, k and n
    mac_dims: tuple[int, int, int]  # r, s and t
    is_transposed: bool  # whether the right factor's rows run along k
    leaves_blocked: bool  # whether the result is still in blocks when it leaves the core
    vectors: int  # such as a bias, that are combined with the result

    @property
    def reordered_bytes(self) -> int:
        """About how much of each tile a core itself puts into blocks, or takes out of them."""
        (m, _, columns), (r, _, _) = self.sizes, self.mac_dims
        return WORD * (self.vectors * r * max(m, columns) if self.leaves_blocked else m * columns)

    @property
    def kernel(self) -> Kernel:
        r, s, t = self.mac_dims
        return kernels.matmul.using(r=r, s=s, t=t, b_col_major=self.is_transposed)

    @property
    def types(self) -> list[Type]:
        """The types of the kernel's arguments."""
        (m, k, n), dtype = self.sizes, self.left.type.dtype
        return [Type((m, k), dtype), Type((k, n), dtype), Type((m, n), self.term.dtype)]

    def block_of(self, movement: Movement) -> tuple[int, int] | None:
        """Return the rows and columns of the small blocks that a core holds a movement in."""
        r, s, t = self.mac_dims
        if movement is self.left:
            return r, s
        if movement is self.right:
            return (t, s) if self.is_transposed else (s, t)
        return (r, t) if self.leaves_blocked and not movement.is_read else None


@functools.lru_cache(maxsize=256)
def library_products(op: TensorOp) -> list[Term]:
    """Return the products of two loads, used nowhere else, whose types the kernel takes."""
    boxes = boxes_of(op)

    def is_plain(factor: Term) -> bool:
        is_alone = sum(box == boxes.get(factor) for box in boxes.values()) == 1
        widened = [term for term in op.terms if term.op == "cast" and term.args[0] is factor]
        return is_alone and all(op.terms[term] == 1 for term in (factor, *widened))

    return [
        term
        for term, product in op.reductions.items()
        if product.op == "matmul"
        and not product.running_max
        and all(map(is_plain, product.operands))
        and len({factor.dtype for factor in product.operands}) == 1
        and term.dtype in PRODUCT_TYPES.get(product.operands[0].dtype, ())[-1:]
    ]


def blocked_product(blocking: Blocking, family: Family) -> Product | None:
    """Return the first product whose tiles are matrices of whole blocks, or None."""
    op = blocking.op
    for term in library_products(op) if blocking.vectorize else ():
        factors = [boxes_of(op)[factor] for factor in op.reductions[term].operands]
        moved = [each for each in blocking.movements if each.box in factors]
        matrices = [_matrix_axes(blocking, each) for each in moved]
        inner = {axis for axis in op.reductions[term].axes if blocking.by_axis[axis].tile > 1}
        own = [set(axes) - inner for axes in matrices]
        if len(inner) != 1 or [*map(len, own)] != [1, 1] or own[0] == own[1]:
            continue
        rows, columns = sorted(own[0] | own[1], key=op.all_axes.index)
        first = int(rows not in own[0])
        m, k, n = (blocking.by_axis[axis].tile for axis in (rows, *inner, columns))
        r, s, t = MAC_DIMS[family.architecture][moved[0].type.dtype]
        is_whole = not (m % SIDE or k % s or n % SIDE) and len(matrices[1 - first]) == 2
        if matrices[first] == (rows, *inner) and is_whole:
            (written,) = (each for each in blocking.movements if not each.is_read)
            operands = _epilogue_operands(op, term)
            leaves_blocked = (
                operands is not None
                and not any({rows, columns} <= each.axes for each in operands)
                and _matrix_axes(blocking, written) == (rows, columns)
                and t * written.type.itemsize % WORD == 0
            )
            sides = moved[first], moved[1 - first], (m, k, n), (r, s, t)
            is_transposed, vectors = matrices[1 - first][0] == columns, len(operands or ())
            return Product(term, *sides, is_transposed, leaves_blocked, vectors)
    return None


def _matrix_axes(blocking: Blocking, movement: Movement) -> tuple[Axis, ...]:
    """Return the axes of a block's rows and columns, or none if it is not a plain matrix."""
    tiled = [
        (axis, step, size)
        for index, size in zip(movement.box.part.ranges, movement.type.shape, strict=True)
        for axis, step in index.steps
        if blocking.by_axis[axis].tile > 1
    ]
    is_dense = all(step == 1 and size == blocking.by_axis[a].tile for a, step, size in tiled)
    last, item = movement.box.part.ranges[-1], movement.type.itemsize
    is_aligned = last.start * item % WORD == 0 and movement.type.shape[-1] > 1
    is_matrix = len(tiled) == 2 and tiled[0][2] * tiled[1][2] == movement.type.size
    return tuple(axis for axis, _, _ in tiled) if is_dense and is_aligned and is_matrix else ()


@functools.lru_cache(maxsize=256)
def _epilogue_operands(op: TensorOp, product: Term) -> list[Term] | None:
    """Return what an operation combines with a product, or None unless that is elementwise."""
    later, operands = {product}, list[Term]()
    for term in op.terms:
        if not later.isdisjoint(term.args):
            if term.detail is not None:
                return None
            later.add(term)
            operands += (arg for arg in term.args if arg not in later and arg.axes)
    return operands


def is_mixed(dtypes: Iterable[str]) -> bool:
    """Return whether a product's factors are one of float32 and one of bfloat16."""
    return sorted(dtypes) == ["bfloat16", "float32"]


def with_split_factors(typed: Typed) -> Typed:
    """Return a Program that does each product of float32 and bfloat16 as three of bfloat16.

    Three bfloat16 numbers add up to any float32 exactly, and so no precision is lost.
    """
    type_of = typed.facts.type_of
    fresh = itertools.count(sum(isinstance(key, int) for key in typed.facts.scope) + 1)
    lets: list[n.Let] = []

    def named(value: n.Expr) -> n.Var:
        lets.append(n.Let(next(fresh), value))
        return n.Var(lets[-1].var)

    def terms(factor: n.Expr) -> Iterator[n.Expr]:
        for _ in range(2):
            # Clipping keeps an infinity for the last term, where rounding would leave NaN.
            factor = factor if isinstance(factor, n.Ref | n.Var) else named(factor)
            least, most = (const_of(sign * _LARGEST_BFLOAT16, "float32") for sign in (-1, 1))
            clipped = apply("minimum", apply("maximum", factor, least), most)
            yield (term := n.Cast(named(n.Cast(clipped, "bfloat16")), "float32"))
            factor = apply("subtract", factor, term)
        yield n.Cast(named(n.Cast(factor, "bfloat16")), "float32")

    def parts(node: n.Node) -> list[n.Expr]:
        """Return the three products that make up a node, or none if it is no mixed product."""
        factors = node.args if isinstance(node, n.Apply) and is_product(node) else ()
        dtypes = [
            type_of(each.value if isinstance(each, n.Cast) else each).dtype for each in factors
        ]
        if not is_mixed(dtypes):
            return []
        at = dtypes.index("float32")
        return [apply("matmul", *factors[:at], t, *factors[at + 1 :]) for t in terms(factors[at])]

    def split(node: Any) -> Any:
        products = parts(node)
        add = functools.partial(apply, "add")
        return functools.reduce(add, products) if products else map_operands(node, split)

    def changed(step: n.Stmt) -> list[n.Stmt]:
        lets.clear()
        total = accumulation(step, typed.facts) if isinstance(step, n.Store) else None
        if isinstance(step, n.Store) and total and total[0] == "add" and (found := parts(total[1])):
            steps = [replace(step, value=apply("add", step.target, each)) for each in found]
        else:
            steps = [split(step)]
        return [*(replace(let, source=step.source) for let in lets), *steps]

    has_bfloat16 = any(type.dtype == "bfloat16" for type in typed.types)
    return typed.with_body(rewrite(typed.body, changed)) if has_bfloat16 else typed


def is_product(node: n.Node) -> bool:
    return isinstance(node, n.Apply) and node.op == "matmul"
