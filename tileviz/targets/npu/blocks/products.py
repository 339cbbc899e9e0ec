"""Finds the matrix product whose factors the DMAs can put in the matrix unit's blocks."""

from functools import lru_cache
from typing import NamedTuple

from tileviz import kernels
from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.loop_tree import boxes_of
from tileviz.compiler.graph.model import TensorOp
from tileviz.ir.tensor import Axis, Term
from tileviz.ir.types import Type
from tileviz.kernels import Kernel
from tileviz.kernels.aie.matrices import MAC_DIMS, PRODUCT_TYPES
from tileviz.targets.npu.chip import WORD, Family

SIDE = 16  # the library's kernel takes rows and columns in multiples of this


class Product(NamedTuple):
    """A product that `kernels.matmul` does, on blocks as they come from the fifos."""

    term: Term
    left: Movement
    right: Movement
    sizes: tuple[int, int, int]  # m, k and n
    mac_dims: tuple[int, int, int]  # r, s and t
    is_transposed: bool  # whether the right factor's rows run along k
    leaves_blocked: bool  # whether the result is still in blocks when it leaves the core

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


@lru_cache(maxsize=256)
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
            leaves_blocked = (
                _is_pointwise(op.value, term)
                and _matrix_axes(blocking, written) == (rows, columns)
                and t * written.type.itemsize % WORD == 0
            )
            sides = moved[first], moved[1 - first], (m, k, n), (r, s, t)
            return Product(term, *sides, matrices[1 - first][0] == columns, leaves_blocked)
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


@lru_cache(maxsize=4096)
def _is_pointwise(term: Term, source: Term) -> bool:
    """Return whether each element of a term depends only on the same element of `source`."""
    if term is source or term.op == "const":
        return True
    is_elementwise = bool(term.args) and term.detail is None
    return is_elementwise and all(_is_pointwise(arg, source) for arg in term.args)
