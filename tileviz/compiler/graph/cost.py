"""Estimates the time and the memory of a tiled operation, quickly enough to try hundreds.

Its rates come from the simulator's own prices for a few small blocks, so the two cannot drift
apart. A target subclasses the model to say what its chip allows, and how it moves data.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tileviz.compiler.cycles import program_cycles
from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.loop_tree import Loop
from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.programs import block_program, held_terms
from tileviz.compiler.nests import Typed, apply
from tileviz.ir import nodes as n
from tileviz.ir.constants import const_of
from tileviz.ir.ops import FOLDS, WEAK, numpy_dtype
from tileviz.ir.tensor import Axis, Term
from tileviz.ir.types import Type, type_of
from tileviz.layout import ArrayType, DType, as_dtype
from tileviz.machine import Chip

# Of two designs with one bottleneck, the one that does less elsewhere has more slack.
_SLACK = 0.02
TOO_LARGE = 1e30  # cycles, beyond any estimate, by which to rank a blocking that does not fit


class Estimate(NamedTuple):
    """The cycles that each part of the chip would take if it never waited, and their outcome."""

    cycles: float  # of the whole launch
    compute: float
    dram: float
    links: float
    memory: int  # bytes, on each core
    dram_bytes: float

    @property
    def limit(self) -> str:
        """The part that takes longest."""
        parts = {"the cores": self.compute, "DRAM": self.dram, "the links": self.links}
        return max(parts, key=lambda part: parts[part])


class _Work(NamedTuple):
    """Cycles for each element of a block with some axes, inside some loops."""

    loops: tuple[Axis, ...]
    axes: tuple[Axis, ...]
    cycles: float


class CostModel:
    """What the search knows of a chip whose cores copy blocks from DRAM for themselves."""

    can_multicast = False
    multicast_share = 1.0  # of the bandwidth that a block for one core would have

    def __init__(self, chip: Chip, memory: int) -> None:
        self.chip, self.memory = chip, memory  # in bytes, on each core
        self._summary = functools.lru_cache(maxsize=4096)(self._summarised)
        self._rates = functools.cache(self._fitted)

    def for_graph(self, graph: KernelGraph, cores: int | None) -> "CostModel":
        """Return the model for one graph, whose tensors may take up some of the cores' memory."""
        return self

    def forms(self, op: TensorOp) -> Sequence[TensorOp]:
        """Return the ways in which the chip can compute an operation. Each is searched."""
        return [op]

    def granule(self, op: TensorOp, axis: Axis) -> int:
        """Return the number that the tiles of an axis should be a multiple of."""
        parts = (op.target, *op.loads)
        rank = max(len(part.axes) for part in parts)  # the others are small beside those
        is_last = any(part.ranges[-1].axis == axis for part in parts if len(part.axes) == rank)
        return min(self.chip.costs.lanes, axis.size) if is_last else 1

    def core_counts(self, most: int) -> Iterable[int]:
        """Return the numbers of cores that one axis may be shared among."""
        rows, columns = self.chip.rows, self.chip.columns
        counts = (a * b for a in range(1, rows + 1) for b in range(1, columns + 1))
        return sorted({count for count in counts if count <= most})

    def may_gain_by_splitting(self, best: Blocking, estimate: Estimate, cores: int) -> bool:
        """Return whether to try an operation's reductions in parts: here, if most cores idle."""
        return 2 * best.cores <= cores

    def with_depths(self, blocking: Blocking) -> Blocking:
        """Return a blocking with the depths that it would have, if the chip leaves no choice."""
        return blocking

    def suggestions(self, op: TensorOp, cores: int) -> Iterable[Blocking]:
        """Return blockings that suit the chip. The search also starts from those nearest them."""
        return ()

    def allows(self, blocking: Blocking) -> bool:
        """Return whether the target can put a blocking on its chip, memory apart."""
        return True

    def moved_bytes(self, movement: Movement) -> float:
        """Return the bytes that moving one block takes from DRAM and the links."""
        return movement.type.nbytes

    def transfer_cycles(self, blocking: Blocking, movement: Movement) -> float:
        """Return the time for which one block keeps a core's reader or writer busy."""
        costs, chip = self.chip.costs, self.chip
        cycles = self.moved_bytes(movement) / chip.link_bandwidth
        if blocking.multicast and movement.sharers > 1:
            cycles /= self.multicast_share
        return float(
            cycles + costs.task + (costs.read_start if movement.is_read else costs.write_end)
        )

    def dram_bytes(self, blocking: Blocking, movement: Movement) -> float:
        readers = blocking.cores / (movement.sharers if blocking.multicast else 1)
        return self.moved_bytes(movement) * movement.blocks * readers

    def dram_cycles(self, blocking: Blocking, movement: Movement) -> float:
        rate: float = self.chip.dram_bandwidth / self.chip.clock_hz
        return self.dram_bytes(blocking, movement) / rate

    def memory_of(self, blocking: Blocking) -> int:
        """Return the bytes that each core needs."""
        moved = sum(each.type.nbytes * each.depth for each in blocking.movements)
        if blocking.multicast:  # a core that reads for others has one more buffer to send from
            moved += sum(each.type.nbytes for each in blocking.movements if each.sharers > 1)
        return moved + self.held_bytes(blocking)

    def held_bytes(self, blocking: Blocking) -> int:
        """Return the bytes of the sums and other blocks that a core computes and keeps."""
        tiles, (_, held) = blocking.by_axis, self._summary(blocking.op, blocking.tree, True)
        return sum(size * math.prod([tiles[a].tile for a in axes]) for axes, size in held)

    def program_cycles(self, typed: Typed, vectorize: bool) -> float:
        """Return the cycles that the simulator gives a core for a Program, without any waits."""
        return program_cycles(*typed, self.chip, vectorize=vectorize)

    def compute_cycles(self, blocking: Blocking, without: tuple[Term, ...] = ()) -> float:
        """Return the time for which each core computes, from the rates of single operations.

        `without` are terms that the target prices for itself.
        """
        tiles, (work, _) = (
            blocking.by_axis,
            self._summary(blocking.op, blocking.tree, blocking.vectorize, without),
        )
        releases = self.chip.costs.release * sum(each.blocks for each in blocking.movements)
        return releases + sum(
            cycles * blocking.count(loops) * math.prod([tiles[axis].tile for axis in axes])
            for loops, axes, cycles in work
        )

    def exact_compute_cycles(self, blocking: Blocking) -> float:
        """Return the same from the Program itself, which takes many times longer."""
        total = self.program_cycles(block_program(blocking).typed, blocking.vectorize)
        costs, blocks = self.chip.costs, sum(each.blocks for each in blocking.movements)
        return total / blocking.cores + (costs.release - costs.task) * blocks

    def least_cycles(self, blocking: Blocking) -> float:
        """Return a lower bound on a blocking's estimate, if there is one that is much quicker."""
        return 0

    def estimate(self, blocking: Blocking, *, exact: bool = False) -> Estimate:
        """Estimate a launch. With `exact`, the cores' time comes from their Program."""
        compute = (self.exact_compute_cycles if exact else self.compute_cycles)(blocking)
        return self.overlapped(blocking, compute)

    def overlapped(self, blocking: Blocking, compute: float) -> Estimate:
        """Return a launch's estimate. Its slowest part decides, once the first blocks are in."""
        dram = dram_bytes = exposed = edges = 0.0
        links = [0.0, 0.0]
        for each in blocking.movements:
            on_link, in_dram = (
                self.transfer_cycles(blocking, each),
                self.dram_cycles(blocking, each),
            )
            dram, dram_bytes = dram + in_dram, dram_bytes + self.dram_bytes(blocking, each)
            links[each.is_read] += on_link * each.blocks
            # Nothing overlaps the first block in or the last out, nor any that has one buffer.
            one = max(on_link, in_dram / each.blocks)
            edges += one
            exposed += one * (each.blocks - 1) * (each.depth == 1)
        trips = max(each.blocks for each in blocking.movements)
        moving = max(dram, *links)
        steady = max(compute + exposed + edges, moving + compute / trips)
        cycles = steady + _SLACK * (compute + moving) + self.launch_cycles + self.chip.costs.start
        return Estimate(cycles, compute, dram, max(links), self.memory_of(blocking), dram_bytes)

    @functools.cached_property
    def launch_cycles(self) -> int:
        """What the host takes to start one more launch of a design."""
        return round(self.chip.launch_seconds * self.chip.clock_hz)

    def _summarised(
        self, op: TensorOp, tree: Loop, vectorize: bool, without: tuple[Term, ...] = ()
    ) -> tuple[list[_Work], list[tuple[tuple[Axis, ...], int]]]:
        """Return a tree's work, and the axes and element size of each block that it holds."""
        work: dict[tuple[tuple[Axis, ...], tuple[Axis, ...]], float] = {}
        held = held_terms(op, tree)
        for step, loops in tree.steps():
            if (term := step.term) in without and step.kind != "start":
                continue
            is_stored = step.kind != "compute" or term in held
            parts = [(_block_axes(term), self._moving(term, vectorize))] if is_stored else []
            if step.kind in ("compute", "update"):
                parts += self._arithmetic(op, term, vectorize)
            for axes, cycles in parts:
                key = loops, tuple(sorted(axes))
                work[key] = work.get(key, 0) + cycles
        sizes = [(tuple(_block_axes(term)), numpy_dtype(term.dtype).itemsize) for term in held]
        return [_Work(*key, cycles) for key, cycles in work.items() if cycles], sizes

    def _moving(self, term: Term, vectorize: bool) -> float:
        """Return the cycles to load, or else to store, one element of a term."""
        return self._rates(n.Ref("a"), (_exact(term.dtype),), vectorize)[-1] / 2

    def _arithmetic(
        self, op: TensorOp, term: Term, vectorize: bool
    ) -> list[tuple[frozenset[Axis], float]]:
        """Return the cycles of one term, for each element of blocks with some axes."""
        nothing, axes = frozenset[Axis](), _block_axes(term)
        reduction = op.reductions.get(term)
        if reduction and reduction.op == "matmul":
            dtypes = tuple(_exact(each.dtype) for each in reduction.operands)
            product = apply("matmul", *(n.Cast(n.Ref(name), term.dtype) for name in "ab"))
            blocks = nothing, axes, *(a.axes for a in reduction.operands), axes | {*reduction.axes}
            return list(zip(blocks, self._rates(product, dtypes, vectorize), strict=True))
        if term.op in ("reduce", "running_max"):
            fold = reduction.op if reduction else "maximum"
            (name,) = (name for name in FOLDS if FOLDS[name] == fold)
            operand = reduction.operands[0] if reduction else term.args[0]
            total = n.Reduce(name, n.Ref("a"), (1,))  # type: ignore[arg-type]
            rates = self._rates(total, (_exact(term.dtype),), vectorize)
            return list(zip((nothing, axes, operand.axes), rates, strict=True))
        if not term.args:
            return []
        names = iter("abc")
        arrays = [arg for arg in term.args if arg.op != "const"]
        args = [
            const_of(arg.detail, arg.dtype)
            if arg.op == "const"
            else n.Ref(next(names), () if arg.axes == term.axes else (n.Slice(), n.Slice(size=1)))
            for arg in term.args
        ]
        if term.op in ("take", "cumsum"):
            return [(axes, 2 * self._moving(term, vectorize=False))]
        expr = n.Cast(args[0], _exact(term.dtype)) if term.op == "cast" else apply(term.op, *args)
        *_, each = self._rates(expr, tuple(_exact(arg.dtype) for arg in arrays), vectorize)
        # Its operands and its result are in registers, unless they are counted as held.
        moving = (self._moving(t, vectorize) for t in (term, *arrays) if t.axes == term.axes)
        return [(axes, max(each - sum(moving), each / 4))]

    def _fitted(self, expr: n.Expr, dtypes: Sequence[str], vectorize: bool) -> list[float]:
        """Fit the simulator's price of an expression of `a`, `b` and `c` to their sizes.

        The first rate is for a call. Then come, for a product, the elements of its result, of each
        factor and its multiplications; for others, the rows and the elements of an operand.
        """
        is_product = isinstance(expr, n.Apply) and expr.op == "matmul"
        sizes: Callable[..., Sequence[int]] = _product_sizes if is_product else _row_sizes
        probes = _PRODUCT_PROBES if is_product else _ROW_PROBES
        cycles = []
        for probe in probes:
            shapes = [probe[:2], probe[1:]] if is_product else [probe] * len(dtypes)
            types = {
                name: ArrayType(shape, as_dtype(dtype))
                for name, shape, dtype in zip("abc", shapes, dtypes, strict=False)
            }
            result = type_of(expr, {name: Type.of(type) for name, type in types.items()})
            types["out"] = ArrayType(result.shape, _exact(result.dtype))
            params = tuple(n.Param(name, "buffer") for name in types)
            program = n.Program("probe", params, (n.Store(n.Ref("out"), expr),))
            cycles.append(self.program_cycles(Typed(program, (*types.values(),)), vectorize))
        rates = np.linalg.solve([sizes(*probe) for probe in probes], cycles)
        return list(np.maximum(rates, 0).round(9).tolist())


_PRODUCT_PROBES = ((32, 32, 32), (64, 32, 32), (32, 64, 32), (32, 32, 64), (64, 64, 64))
_ROW_PROBES = ((32, 128), (32, 256), (64, 128))


def _product_sizes(rows: int, inner: int, columns: int) -> Sequence[int]:
    return 1, rows * columns, rows * inner, inner * columns, rows * inner * columns


def _row_sizes(rows: int, columns: int) -> Sequence[int]:
    return 1, rows, rows * columns


def _block_axes(term: Term) -> frozenset[Axis]:
    return term.axes - {term.detail} if term.op == "running_max" else term.axes


def _exact(dtype: n.Scalar) -> DType:
    return as_dtype("int32" if dtype == "int" else WEAK.get(dtype, dtype))
