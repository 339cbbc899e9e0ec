"""A launch's compute kernel, with the blocks that its reader and its writer must move for it.

All three follow the loops of the design. A term is written where it is first used. One that an
inner loop needs, and does not change, goes through a dataflow buffer before that loop.
"""

import functools
import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tileviz.compiler.graph.blocking import Blocking, Split
from tileviz.compiler.graph.loop_tree import Loop, Step, boxes_of
from tileviz.compiler.graph.model import Reduction, TensorOp, before_widening
from tileviz.compiler.graph.rewriting import fresh_axis, rewritten, substituted
from tileviz.ir.printer import Text, operator
from tileviz.ir.python_source import Code, Names, indented, literal
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term, TermBuilder, is_zero_outside
from tileviz.targets.kernel_export import called, named_if_needed, results_of, storing, with_cores
from tileviz.targets.wormhole.ttlang.dataflow import SharedBuffer
from tileviz.targets.wormhole.ttlang.layouts import WRAP, Geometry, Layout
from tileviz.targets.wormhole.ttlang.operation import Hold, holding
from tileviz.targets.wormhole.ttlang.tensors import TileAccess, tile_access
from tileviz.targets.wormhole.ttlang.vocabulary import (
    BlockArithmetic,
    on_numbers,
    reduction,
    require_exact,
)


class BlockCopy(NamedTuple):
    """A block that the reader or the writer moves."""

    access: TileAccess
    buffer: SharedBuffer
    writes: bool
    indices: Mapping[Axis, str]  # the variable of each axis that has several blocks


class CopyLoop(NamedTuple):
    header: str
    body: "list[BlockCopy | CopyLoop]"


class _Block(NamedTuple):
    text: Text
    layout: Layout
    is_buffered: bool = False


@dataclass
class _Scope:
    """The body of one loop."""

    indices: dict[Axis, str]
    known: dict[Term, _Block] = field(default_factory=dict)
    turned: dict[tuple[Term, Layout], Text] = field(default_factory=dict)
    lines: list[Code] = field(default_factory=list)
    copies: list[BlockCopy | CopyLoop] = field(default_factory=list)
    held: list[SharedBuffer] = field(default_factory=list)  # until its end
    totals: dict[Term, SharedBuffer] = field(default_factory=dict)  # that its inner loops build


def with_sums(op: TensorOp, terms: TermBuilder) -> TensorOp:
    """Return an operation in which each `take` and `cumsum` is a sum of the elements it chooses."""
    taken = list(op.all_axes)

    def chosen(term: Term, axis: Axis, test: str, position: Term) -> Term:
        taken.append(own := fresh_axis(axis.size, taken))
        values = substituted(terms, term.args[0], axis, AffineIndex.along(own))
        indices = terms.cast(terms.position(AffineIndex.along(own)), position.dtype)
        is_chosen = terms.apply(test, indices, position)
        zero, fold = terms.const(0, values.dtype), "maximum" if term.dtype == "bool" else "add"
        return terms.reduce(fold, terms.apply("where", is_chosen, values, zero), own)

    def change(term: Term) -> Term:
        if term.op == "cumsum":
            position = terms.position(AffineIndex.along(term.detail))
            return chosen(term, term.detail, "less_equal", position)
        if term.op == "take":
            axis, index = term.detail[1], before_widening(term.args[1])
            if index.op == "load":  # the host converts these indices
                index = terms.load(index.detail, "float32")
            if index.interval[0] < 0:
                zero, size = (terms.const(number, index.dtype) for number in (0, axis.size))
                from_the_end = terms.apply("less", index, zero), terms.apply("add", index, size)
                index = terms.apply("where", *from_the_end, index)
            return chosen(term, axis, "equal", index)
        return terms.index(term.detail) if term.op == "index" else term

    return storing(op, {part: rewritten(terms, v, change) for part, v in results_of(op).items()})


def in_tiles(blocking: Blocking, op: TensorOp, geometry: Geometry) -> Blocking:
    """Return a blocking with a geometry's blocks. If cores are then idle, all are dealt anew."""
    cores = {split.axis: split.cores for split in blocking.splits}
    order = [axis for axis in dict.fromkeys((*cores, *op.all_axes)) if axis in op.all_axes]
    whole = [Split(axis, geometry.side(axis)) for axis in order]
    splits = [each._replace(cores=min(cores.get(each.axis, 1), each.trips)) for each in whole]
    if math.prod(split.cores for split in splits) < blocking.cores:
        reduced = {term.bound_axis for term in op.terms}
        free = [
            s for s in whole if s.axis in op.axes and not (s.axis.is_inner or s.axis in reduced)
        ]
        dealt = {split.axis: split for split in with_cores(free, blocking.cores)}
        others = [dealt.get(split.axis, split) for split in whole]
        splits = min(splits, others, key=lambda way: math.prod(split.trips for split in way))
    tiled = replace(blocking, op=op, splits=tuple(splits))
    is_shared = any(each.sharers > 1 and each.is_read for each in tiled.movements)
    return replace(tiled, multicast=blocking.multicast and is_shared)


class ComputeKernel(BlockArithmetic):
    """Writes a blocking's compute kernel. The tensors in `computed` have no zeros as padding."""

    def __init__(
        self,
        blocking: Blocking,
        geometry: Geometry,
        terms: TermBuilder,
        arrays: Mapping[str, str],
        computed: Container[str],
        names: Names,
    ) -> None:
        self.blocking, self.op, self.geometry, self.terms = blocking, blocking.op, geometry, terms
        self.arrays, self.computed, self.names = arrays, computed, names
        # Cores that share blocks must all take every trip, even one that is past an axis's end.
        self.extents = {
            axis: split.padded if blocking.multicast else axis.size + -axis.size % split.tile
            for axis, split in blocking.by_axis.items()
        }
        self.buffers: dict[SharedBuffer, object] = {}  # with what each is for
        self.copies: list[BlockCopy] = []
        self._variable = functools.cache(names)
        self.first_blocks = {  # the variable that says where a core starts on an axis
            axis: self._variable(f"first_{axis.name}" if split.trips > 1 else axis.name)
            for axis, split in blocking.by_axis.items()
            if split.cores > 1
        }
        self._scopes = [_Scope(dict(self.first_blocks))]
        self._scales: dict[Term, _Block] = {}  # by which a running maximum last shrank its sums
        self.root = self._scopes[0]
        self._follow(blocking.tree)

    @property
    def _scope(self) -> _Scope:
        return self._scopes[-1]

    def _follow(self, loop: Loop) -> None:
        for item in loop.body:
            if isinstance(item, Loop):
                self._loop(item)
            elif item.term.op == "store":
                self._write(item.term.detail, item.term.args[0])
            elif item.kind == "start":
                self._start(item.term)
            elif item.kind == "update":
                self._update(item.term)
        self._scope.lines += [f"{buffer.block}.pop()" for buffer in self._scope.held]

    def _loop(self, loop: Loop) -> None:
        assert loop.axis
        for term in self._invariants(loop):
            self._keep(term)
        outer, axis, (_, tile, cores) = self._scope, loop.axis, self.blocking.by_axis[loop.axis]
        name = self._variable(axis.name)
        name = self.names(name) if name in outer.indices.values() else name
        count = self.extents[axis] // tile
        bounds = (self.first_blocks[axis], count, cores) if cores > 1 else (count,)
        header = f"for {name} in {called('range', *bounds)}:"
        known = {
            t: each for t, each in outer.known.items() if each.is_buffered and axis not in t.axes
        }
        self._scopes.append(inner := _Scope(outer.indices | {axis: name}, known))
        self._follow(loop)
        self._scopes.pop()
        outer.lines += [header, *indented(inner.lines)]
        outer.copies.append(CopyLoop(header, inner.copies))

    def _invariants(self, loop: Loop) -> Iterator[Term]:
        """Yield the terms that a loop uses and does not change."""
        for item in loop.body:
            if isinstance(item, Loop):
                used: Iterator[Term] = self._invariants(item)
            else:
                used = self._operands(item)
            yield from (term for term in used if loop.axis not in term.axes and term.op != "const")

    def _operands(self, step: Step) -> Iterator[Term]:
        if step.kind in ("compute", "update") and step.term.op != "results":
            each = self.op.reductions.get(step.term)
            yield from map(_unconverted, each.operands if each else step.term.args)

    # Buffers

    def _buffer(
        self, use: object, wish: str, layout: Layout, dtype: str, depth: int
    ) -> SharedBuffer:
        """Return a buffer that no open scope has. One that had the same use is taken again."""
        tiles, is_short = self.geometry.shape(layout), dtype == "bfloat16"
        busy = [b for scope in self._scopes for b in (*scope.held, *scope.totals.values())]
        key = use, tiles, is_short
        buffer = next((b for b in self.buffers if self.buffers[b] == key and b not in busy), None)
        if not buffer:
            buffer = SharedBuffer(self.names(f"{wish}_dfb"), self.names(f"{wish}_block"), *key[1:])
            self.buffers[buffer] = key
        buffer.depth = max(buffer.depth, depth)
        return buffer

    def _wait(self, buffer: SharedBuffer, layout: Layout, scope: _Scope) -> _Block:
        scope.lines.append(f"{buffer.block} = {buffer.name}.wait()")
        scope.held.append(buffer)
        return _Block(Text(buffer.block), layout, is_buffered=True)

    def _store(self, buffer: SharedBuffer, value: Text, *holds: Hold) -> list[Code]:
        return holding([*holds, Hold(buffer.name, "reserve", "after")], [f"after.store({value})"])

    def _keep(self, term: Term) -> None:
        """Hold a term's block in a buffer, for the rest of the present scope."""
        block = self._block(term, self.geometry.layout(term.axes), is_root=True)
        if not block.is_buffered:
            buffer = self._buffer("kept", "kept", block.layout, term.dtype, 1)
            self._scope.lines += self._store(buffer, block.text)
            self._scope.known[term] = self._wait(buffer, block.layout, self._scope)

    def _copy(self, access: TileAccess, term: Term, scope: _Scope, *, writes: bool) -> SharedBuffer:
        box = boxes_of(self.op).get(term) if not writes else None
        moved = (m for m in self.blocking.movements if (m.box == box if box else not m.is_read))
        depth = max(each.depth for each in moved) if term.axes or writes else 1
        use, wish = (access.array, access.ranges, writes), access.name
        dtype = "bfloat16" if access.is_short else "float32"
        buffer = self._buffer(use, wish, access.layout, dtype, depth)
        self.copies.append(BlockCopy(access, buffer, writes, scope.indices))
        scope.copies.append(self.copies[-1])
        return buffer

    def _read(self, leaf: Term, wanted: Layout) -> Text:
        block = self._leaf(leaf)
        return self.geometry.turned(block.text, block.layout, wanted)

    def _leaf(self, leaf: Term) -> _Block:
        """Return a load, an index or a number, from the reader. A number is read only once."""
        scope, dtype = self._scope, "float32"
        if leaf.op == "const":
            scope, leaf = self.root, self.terms.const(leaf.detail, "float32")
            part = TensorSlice("", (1, 1), (AffineIndex(), AffineIndex()))
            array = f"floats([[{literal(float(str(np.float32(leaf.detail))))}]])"
        elif leaf.op == "index":
            # The indices run on through the padding, so that they can mask it.
            axis, count = leaf.detail, self.extents[leaf.detail]
            part = TensorSlice("", (axis.size,), (AffineIndex.along(axis),))
            array = f"floats(range({count}))"
        else:
            part, array, dtype = leaf.detail, self.arrays[leaf.detail.tensor], leaf.dtype
        if leaf not in scope.known:
            access = tile_access(part, array, dtype, self.geometry, self.extents)
            buffer = self._copy(access, leaf, scope, writes=False)
            scope.known[leaf] = self._wait(buffer, access.layout, scope)
        return scope.known[leaf]

    def _write(self, part: TensorSlice, term: Term) -> None:
        array = self.arrays[part.tensor]
        access = tile_access(part, array, term.dtype, self.geometry, self.extents, writes=True)
        value = self._value(term, access.layout, is_root=True)
        self._scope.lines += self._store(self._copy(access, term, self._scope, writes=True), value)

    # Terms

    def _value(self, term: Term, layout: Layout, *, is_root: bool = False) -> Text:
        if term.op == "const":
            return self._computed(term, layout)
        if (term, layout) not in (turned := self._scope.turned):
            block = self._block(term, layout, is_root=is_root)
            text = self.geometry.turned(block.text, block.layout, layout)
            turned[term, layout] = text if is_root else self._named(text, is_shared=False)
        return turned[term, layout]

    def _named(self, text: Text, *, is_shared: bool) -> Text:
        return named_if_needed(text, self._scope.lines, self.names, is_shared=is_shared)

    def _block(self, term: Term, wish: Layout, *, is_root: bool = False) -> _Block:
        """Return a term's block, which has only its own axes. A new one lies as `wish` does."""
        scope, term = self._scope, _unconverted(term)
        if term in scope.known:
            return scope.known[term]
        self.terms.source = term.source
        require_exact(term)
        if not term.args:
            return self._leaf(term)
        if term in scope.totals:
            block = self._wait(scope.totals[term], self._total_layout(term), scope)
        elif term in self.op.reductions or term.op == "running_max":
            layout = self._total_layout(term)
            block = _Block(self._part(term, layout), layout)
        else:
            rows, columns = (
                a if a in term.axes or (a == WRAP and term.axes) else None for a in wish
            )
            block = _Block(self._computed(term, (rows, columns)), (rows, columns))
        is_shared = self.op.terms.get(term, 1) > 1 or term in self.op.reductions
        if is_shared or not is_root:
            block = block._replace(text=self._named(block.text, is_shared=is_shared))
        scope.known[term] = block
        return block

    # Reductions

    def _reduction(self, term: Term) -> Reduction:
        return self.op.reductions.get(term) or Reduction("maximum", (term.detail,), term.args)

    def _total_layout(self, term: Term) -> Layout:
        return self.geometry.layout(term.axes - {*self._reduction(term).axes})

    def _start(self, term: Term) -> None:
        self.terms.source, layout, op = term.source, self._total_layout(term), self._fold(term)
        require_exact(term)
        first, wish = self.terms.initial(op, "float32"), "total"
        if term.op == "running_max":
            # Not -inf, which would give NaN where all the scores of a first block are -inf.
            first, wish = self.terms.const(np.finfo(np.float32).min, "float32"), "largest"
        # The next value is written while the last is read.
        self._scope.totals[term] = buffer = self._buffer(wish, wish, layout, "float32", 2)
        value = self._value(first, layout)
        self._scope.lines += self._store(buffer, value)

    def _fold(self, term: Term) -> str:
        op = self._reduction(term).op
        return "add" if op == "matmul" else op

    def _update(self, term: Term) -> None:
        buffer = next(each.totals[term] for each in self._scopes[::-1] if term in each.totals)
        layout, before = self._total_layout(term), Text("before")
        part = self._named(self._part(term, layout), is_shared=False)
        if term.op == "running_max":
            self._raise_maximum(term, buffer, _Block(part, layout))
            return
        if running_max := self._reduction(term).running_max:
            scale = self._scales[running_max]
            before = operator("multiply", before, self.geometry.turned(*scale[:2], layout))
        value = on_numbers(self._fold(term), before, part)
        self._scope.lines += self._store(buffer, value, Hold(buffer.name, "wait", "before"))

    def _raise_maximum(self, term: Term, buffer: SharedBuffer, part: _Block) -> None:
        scope, axis = self._scope, term.detail
        before = self._wait(buffer, part.layout, scope).text
        largest = self._named(on_numbers("maximum", before, part.text), is_shared=True)
        scale = on_numbers("exp", on_numbers("subtract", before, largest))
        scope.known[term] = part._replace(text=largest)
        self._scales[term] = part._replace(text=self._named(scale, is_shared=True))
        # Nothing would take the last trip's maximum out of its buffer.
        scope.lines.append(f"if {scope.indices[axis]} < {self.blocking.by_axis[axis].trips - 1}:")
        scope.lines += indented(self._store(buffer, largest))

    def _part(self, term: Term, wanted: Layout) -> Text:
        """Return a reduction of the present blocks."""
        (op, axes, operands, _), geometry = self._reduction(term), self.geometry
        tiled = [axis for axis in axes if axis in geometry.tiles]
        self.terms.source, fold = term.source, self._fold(term)
        operands = tuple(self._masked(each, fold, tiled) for each in operands)
        if op == "matmul" and len(tiled) == 1:
            left, right = operands
            if wanted[0] in right.axes or wanted[1] in left.axes:
                left, right = right, left
            if wanted[0] not in right.axes and wanted[1] not in left.axes:
                sides = (left, (wanted[0], tiled[0])), (right, (tiled[0], wanted[1]))
                return operator("matmul", *(self._value(*side) for side in sides))
        layout = geometry.layout((*filter(None, wanted), *tiled))
        blocks = (self._value(each, layout) for each in operands)
        block = functools.reduce(functools.partial(operator, "multiply"), blocks)
        for dim in (at for at in (0, 1) if layout[at] in tiled):
            layout = (layout[0], None) if dim else (None, layout[1])
            block = reduction(fold, block, dim, geometry.shape(layout))
        return geometry.turned(block, layout, wanted)

    def _masked(self, term: Term, fold: str, axes: list[Axis]) -> Term:
        """Return a term whose padding along some axes leaves a reduction unchanged."""
        terms, load = self.terms, _unconverted(term)
        for axis in (each for each in axes if self.extents[each] > each.size):
            if not (fold == "add" and load.op == "load" and self._pads_with_zeros(load, axis)):
                value, neutral = terms.cast(term, "float32"), terms.initial(fold, "float32")
                term = terms.apply("where", terms.inside(axis), value, neutral)
        return term

    def _pads_with_zeros(self, load: Term, axis: Axis) -> bool:
        part = load.detail
        if tile_access(part, "", load.dtype, self.geometry, self.extents).is_rearranged:
            return True
        is_whole = is_zero_outside(load, AffineIndex.along(axis), axis.size)
        return is_whole and part.tensor not in self.computed


def _unconverted(term: Term) -> Term:
    """Return a term without the conversions that leave a block as it is."""
    while term.op == "cast" and term.dtype != "bool":
        require_exact(term)
        term = term.args[0]
    return term
