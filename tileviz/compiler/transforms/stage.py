"""Gives each group local buffers, and copies boxes of the tensors to and from them.

out[I * 32 + i] = a[I * 32 + i + 1]     →     a.read(a_in, [I * 32 + 1], ...)
                                              out_new[i] = a_in[i]
                                              out.write(out_new, [I * 32], ...)

A gather is a loop that copies one row for each index, once those have come. A scatter is the same.

out[I * 8 + i] = a[ids[I * 8 + i]]      →     ids.read(ids_in, [I * 8], ...)
                                              for i in tv.range(8):
                                                  a.read(a_in[i:i + 1], [ids_in[i]], ...)
                                              out_new[i] = a_in[i]
"""

from typing import Any, NamedTuple

from msgspec.structs import replace

from tileviz.compiler.nests import Typed, apply, counting, is_tiled_loop, peel, wrap
from tileviz.compiler.tiling import Rows, StagedBox, Tiling
from tileviz.findings import listed, plural
from tileviz.ir import nodes as n
from tileviz.ir.affine import Linear, expression, linear
from tileviz.ir.footprint import Access, accesses_in
from tileviz.ir.naming import fresh_name
from tileviz.ir.types import Scope
from tileviz.ir.walk import map_operands, refs, rewrite, statements, variables
from tileviz.layout import ArrayType


class Staged(NamedTuple):
    """The names of a box's buffers. One that is read, and written or forwarded, has two."""

    box: StagedBox
    incoming: str | None
    outgoing: str | None


def buffers(tiling: Tiling) -> list[Staged]:
    taken = {param.name for param in tiling.grid.typed.program.params}

    def named(wish: str, is_needed: bool) -> str | None:
        if not is_needed:
            return None
        name = fresh_name(wish, taken)
        taken.add(name)
        return name

    return [
        Staged(
            box,
            named(f"{box.tensor}_in", box.is_read),
            named(f"{box.tensor}_new", box.is_written or box.is_forwarded),
        )
        for box in tiling.boxes
    ]


def local_buffers(tiling: Tiling) -> dict[str, ArrayType]:
    """Return the type of each buffer that no copy fills or empties."""
    return {name: box.type for box, _, name in buffers(tiling) if name and box.is_local}


def stage(typed: Typed, tiling: Tiling) -> Typed:
    stager = _Stager(typed, tiling)
    staged = stager.staged

    def reads(streamed: bool) -> n.Block:
        chosen = [e for e in staged if e.incoming and tiling.is_streamed(e.box) == streamed]
        # A gather needs more loads than any gather that its indices come from.
        chosen.sort(key=lambda each: len(each.box.rows.indexed.sources) if each.box.rows else 0)
        return tuple(stager.copy("read", each) for each in chosen)

    def with_reads(part: n.Stmt) -> n.Stmt:
        if isinstance(part, n.For) and is_tiled_loop(part):
            return replace(part, body=reads(streamed=True) + part.body)
        return part

    kept = tuple(
        n.Store(n.Ref(o), n.Ref(i), source=box.accesses[0].statement.source)
        for box, i, o in staged
        if i and o
    )
    computing = tuple(map(with_reads, stager.localised))
    written = (each for each in staged if each.box.is_written)
    writes = tuple(stager.copy("write", each) for each in written if not each.box.is_local)
    local = {name: box.type for box, *names in staged for name in names if name}
    params = [n.Param(param.name, "tensor") for param in typed.program.params]
    program = replace(typed.program, params=(*params, *(n.Param(name, "buffer") for name in local)))
    types = (*tiling.grid.kernel.tensors.values(), *local.values())
    return Typed(program, types).with_body(
        wrap(stager.groups, reads(streamed=False) + kept + computing + writes)
    )


class _Stager:
    """Points a group's references at its buffers, and makes the copies for those."""

    def __init__(self, typed: Typed, tiling: Tiling) -> None:
        self.typed, self.tiling, self.staged = typed, tiling, buffers(tiling)
        self.groups, body = peel(typed.body, tiling.rank)
        self.trips = [part for part in body if isinstance(part, n.For) and is_tiled_loop(part)]
        outer = (n.Var(loop.var) for loop in (*self.groups, *self.trips))
        self.group_of = dict(zip(tiling.sides, outer, strict=True))
        # Splitting kept the accesses in their order, which is how each finds its box.
        self.split = dict(zip(map(id, tiling.grid.accesses), accesses_in(body), strict=True))
        self.homes = {
            (id(self.split[id(access)].statement), self.split[id(access)].ref): (each, access)
            for each in self.staged
            for access in each.box.accesses
        }
        self.localised = rewrite(body, lambda s: [self._localised(s, s)])
        pairs = zip(statements(body), statements(self.localised), strict=True)
        self.became = {id(old): new for old, new in pairs}

    def copy(self, direction: Any, staged: Staged) -> n.Stmt:
        box, name = staged.box, staged.incoming if direction == "read" else staged.outgoing
        start = tuple(map(expression, self._corner(box)))
        zeros = direction == "write" or box.tensor not in self.tiling.grid.kernel.windows
        source = box.accesses[-1 if direction == "write" else 0].statement.source
        local = n.Ref(name or "")
        whole = n.Copy(direction, box.tensor, local, start, box.within, zeros, source=source)
        return self._row_by_row(whole, box.rows) if box.rows else whole

    def _corner(self, box: StagedBox) -> list[Linear]:
        return [
            Linear(r.low, {self.group_of[var]: k for var, k in r.factors.items()})
            for r in box.reach
        ]

    def _localised(self, node: Any, statement: n.Stmt) -> Any:
        moved = map_operands(node, lambda operand: self._localised(operand, statement))
        if not isinstance(node, n.Ref):
            return moved
        (box, incoming, outgoing), access = self.homes[id(statement), node]
        index = list(_relative(moved, self._corner(box), self.typed.facts.scope))
        for axis, start in self._place(box.rows, access).items() if box.rows else ():
            item = index[axis]
            index[axis] = replace(item, start=start) if isinstance(item, n.Slice) else start
        return n.Ref((outgoing if box.is_written else incoming) or "", tuple(index))

    def _loops(self, access: Access, now: Access) -> dict[int, n.For]:
        """Return the loops within a tile that are around an access now, by its old variables."""
        trips = {loop.var for loop in self.trips}
        old = (*self.tiling.grid.axes, *(loop.var for loop in access.loops))
        return dict(zip(old, (loop for loop in now.loops if loop.var not in trips), strict=True))

    def _place(self, rows: Rows, access: Access) -> dict[int, n.Expr]:
        """Return where the row of an access starts in its buffer, on each indexed axis."""
        loops, (stacked, *others) = self._loops(access, self.split[id(access)]), rows.indexed.axes
        start, stride = Linear(0, {}), rows.shape[stacked]
        for var, values in reversed(list(rows.places.items())):
            if len(values) > 1:
                place = Linear(-values.start * stride, {n.Var(loops[var].var): stride})
                start, stride = place.plus(start), stride * len(values)
        return {stacked: expression(start), **dict.fromkeys(others, n.Const(0))}

    def _row_by_row(self, whole: n.Copy, rows: Rows) -> n.Stmt:
        """Return loops that copy each row of a box, on the conditions under which it is used."""
        access, axes = rows.indexed.accesses[0], rows.indexed.axes
        split = self.split[id(access)]
        statement = self.became[id(split.statement)]
        now = next(each for each in accesses_in(self.localised) if each.statement is statement)
        lets = {s.var: s.value for s in statements(self.localised) if isinstance(s, n.Let)}
        forwarded = {i: o for box, i, o in self.staged if box.is_forwarded}

        def spelled_out(node: Any) -> Any:
            if isinstance(node, n.Var) and node.id in lets:
                return spelled_out(lets[node.id])
            if isinstance(node, n.Ref) and whole.direction == "write":
                node = replace(node, base=forwarded.get(str(node.base), node.base))
            return map_operands(node, spelled_out)

        start, part = list(whole.start), [n.Slice()] * (axes[-1] + 1)
        for axis, place in self._place(rows, access).items():
            index = self.tiling.grid.spans(split.ref)[axis].start
            start[axis] = self._localised(index, split.statement)
            part[axis] = n.Slice(place, rows.shape[axis])
        local = replace(whole.local, index=tuple(part))
        nest: n.Stmt = spelled_out(replace(whole, local=local, start=tuple(start), indexed=axes))
        loops = {var: loop for var, loop in self._loops(access, now).items() if var in rows.places}
        own = now.conditions[len(now.conditions) - len(access.conditions) :]
        pending = [*self._not_padding(loops), *map(spelled_out, own)]
        # There is always a loop, which tells later passes where the nest begins.
        once = counting(next(self.typed.fresh_variables()), 1, whole.source)
        nested = list(loops.values()) or [once]
        for loop in reversed(nested):
            while pending and (loop is nested[0] or any(loop.var in variables(c) for c in pending)):
                nest = n.If(pending.pop(), (nest,), source=whole.source)
            nest = replace(spelled_out(loop), body=(nest,), parallel=False)
        return nest

    def _not_padding(self, loops: dict[int, n.For]) -> list[n.Expr]:
        tiling, tests = self.tiling, list[n.Expr]()
        for var, loop in loops.items():
            if var in tiling.sides and tiling.padded[var] > tiling.extents[var]:
                index = Linear(0, {self.group_of[var]: tiling.sides[var], n.Var(loop.var): 1})
                tests.append(apply("less", expression(index), tiling.extents[var]))
        return tests


def _relative(ref: n.Ref, corner: list[Linear], scope: Scope) -> tuple[n.Expr | n.Slice, ...]:
    def moved(start: n.Expr, origin: Linear) -> n.Expr:
        has_data = refs(start)  # whose buffers are new, and so not in `scope`
        form = Linear(0, {start: 1}) if has_data else linear(start, scope)
        return expression(form.plus(origin, -1))

    shape = scope[ref.base].shape
    return tuple(
        n.Slice(moved(item.start, origin), item.size or size, item.step)
        if isinstance(item, n.Slice)
        else moved(item, origin)
        for item, origin, size in zip(ref.full_index(len(shape)), corner, shape, strict=True)
    )


def describe(tiling: Tiling) -> str:
    staged = buffers(tiling)
    shapes = ", ".join(f"{name} ({box.type})" for box, *names in staged for name in names if name)
    sentences = [f"Each group works in local buffers: {shapes}."]
    name = tiling.grid.name
    if both := [name(b.tensor) for b in tiling.boxes if b.is_read and b.is_written and not b.rows]:
        sentences.append(f"What it does not overwrite of {listed(both)} is carried through.")
    for box in tiling.boxes:
        if box.rows:
            verb = "scatters" if box.is_written else "gathers"
            count = plural(box.rows.number, "element" if max(box.rows.shape) == 1 else "row")
            sentences.append(f"It {verb} {count} of {name(box.tensor)}, with a copy for each.")
    return " ".join(sentences)
