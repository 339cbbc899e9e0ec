"""Writes the source that computes values, and tracks which of them are undefined.

It never touches the clock. A statement that the Plan does not keep gets only its checks.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tileviz.compiler.vectorize import Lanes, MatrixProduct, is_vectorisable, matrix_product
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.facts import Facts, accumulation, address
from tileviz.ir.ops import COMPARISONS, OPS, WEAK, cast, numpy_dtype, signature
from tileviz.ir.walk import operands, refs, statements, variables
from tileviz.sim.codegen.plan import Plan, SourceBuffer

_INT64 = np.iinfo(np.int64)
_DEFINED = "False"
# A model's call takes about as long to simulate as this many cycles of traced arithmetic.
_CALL_WEIGHT = 1024

BlockCycles = Callable[[n.Block, int], int | None]  # the cost of a block that starts at a position


class ExpressionWriter:
    """Writes expressions: their values, and the masks of their undefined elements.

    Each vectorised loop is an axis, the outermost last, so that outer values broadcast.
    """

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
        """Return the source for a value, converted to `dtype` if one is given."""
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
        """Return the source for an index: a Python int, or an int64 array across lanes."""
        if self.is_wide(expr) or self.facts.type_of(expr).dtype == "int":
            return self.value(expr, "int")
        return f"int({self.value(expr)})"

    def condition(self, expr: n.Expr) -> str:
        """Return the source for a condition. Indices compare fastest as Python's integers."""
        match expr:
            case n.Apply(op, args) if op in COMPARISONS:
                if all(self.facts.type_of(arg).dtype == "int" for arg in args):
                    return f" {COMPARISONS[op]} ".join(map(self.value, args))
        return self.value(expr)

    def arguments(self, expr: n.Apply) -> list[str]:
        dtypes, _ = signature(expr.op, tuple(self.facts.type_of(arg).dtype for arg in expr.args))
        return [
            self.value(arg, WEAK.get(dtype, dtype))
            for arg, dtype in zip(expr.args, dtypes, strict=True)
        ]

    def _value(self, expr: n.Expr) -> str:
        if isinstance(expr, n.ArrayOperation):
            return self._array_result(expr, map(self.value, operands(expr)))
        match expr:
            case n.Var():
                return f"v{expr.id}"
            case n.Ref():
                return self.access(expr, f"{self.cell(expr)}.flat")
            case n.Cast():
                return f"cast({self.value(expr.value)}, {self.constant(numpy_dtype(expr.dtype))})"
            case n.Reduce():
                return f"np.{expr.op}({self.value(expr.value)}, {tuple(map(int, expr.axes))})"
        assert isinstance(expr, n.Apply)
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

    def _array_result(self, expr: n.ArrayOperation, arrays: Iterable[str]) -> str:
        function = "take" if isinstance(expr, n.Take) else "array_result"
        return f"{function}({', '.join([self.constant(expr), *arrays])})"

    def _suits_python_ints(self, expr: n.Apply) -> bool:
        """Return whether Python's integers act as NumPy's: no overflow, and no division by 0."""
        if self.facts.type_of(expr).dtype != "int" or expr.op in COMPARISONS:
            return False
        divides_safely = "shift" not in expr.op and (
            expr.op not in ("floor_divide", "remainder") or self.facts.interval(expr.args[1])[0] > 0
        )
        return divides_safely and self.facts.interval(expr) != (_INT64.min, _INT64.max)

    def access(self, ref: n.Ref, flat: str, *, as_view: bool = False) -> str:
        """Return the source for the elements that `ref` names in `flat`, a buffer or its mask."""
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
            return self.cell(ref) + (".data" if dimensions == whole else ".data.T")
        shape, strides = zip(*dimensions or [(1, 1)], strict=True)
        return f"strided({flat}, {start}, {shape}, {strides})"

    def start(self, ref: n.Ref) -> str:
        """Return the source for a reference's flat offset: a number, or an array across lanes."""
        form = address(ref, self.facts)
        return self._sum(form.constant, dict(form.terms))

    def _sum(self, constant: int, terms: dict[n.Expr, int]) -> str:
        parts = [self.integer(term) + (f" * {k}" if k != 1 else "") for term, k in terms.items()]
        return " + ".join([*parts, str(constant)] if constant or not parts else parts)

    def any_undefined(self, node: n.Node) -> str:
        """Return a test for whether anything that `node` touches has undefined elements."""
        cells = [f"{self.cell(ref)}.undefined is not None" for ref in refs(node)]
        held = [f"m[{var}] is not False" for var in variables(node) if var in self.facts.loaded]
        return " or ".join(dict.fromkeys(cells + held))

    def mask(self, expr: n.Expr | n.Slice) -> str:
        """Return the source for a value's undefined elements, which broadcasts to its shape."""
        parts = [self.mask(operand) for operand in operands(expr)]
        match expr:
            case n.Var() if expr.id in self.facts.loaded:
                return f"m[{expr.id}]"
            case n.Ref():
                parts.append(self.access(expr, f"{self.cell(expr)}.mask()"))
            case n.Reduce() if expr.axes:  # with none, its operand may be an array across lanes
                return f"np.any({self._full_mask(expr.value)}, {tuple(map(int, expr.axes))})"
            case n.Apply("matmul", (left, right)):
                return f"matmul_mask({self._full_mask(left)}, {self._full_mask(right)})"
            case n.Rearrange() | n.Concatenate() | n.CumulativeSum():
                return self._array_result(expr, map(self._full_mask, operands(expr)))
            case n.Take(value, indices, axis):
                taken = self._array_result(expr, [self._full_mask(value), self.value(indices)])
                later = ", None" * len(self.facts.type_of(value).shape[axis + 1 :])
                parts = [taken, f"{self._full_mask(indices)}[...{later}]"]
            case n.Apply("where", (condition, _, _)):
                parts[1:] = [f"np.where({self.value(condition)}, {parts[1]}, {parts[2]})"]
        masks = [part for part in parts if part != _DEFINED]
        return f"({' | '.join(masks)})" if masks else _DEFINED

    def _full_mask(self, expr: n.Expr) -> str:
        return f"np.broadcast_to({self.mask(expr)}, {self.facts.type_of(expr).shape})"


class ValueWriter(ExpressionWriter):
    """Writes the statements that only compute: lets, stores, kernel calls and loops of those."""

    def __init__(self, plan: Plan, facts: Facts, out: SourceBuffer) -> None:
        super().__init__(facts)
        self.plan, self.out = plan, out

    def write(self, statement: n.Stmt, cycles: BlockCycles) -> None:
        """Write the next statement. `cycles` limits how long a loop may run without a pause."""
        self.out.position += 1
        if isinstance(statement, n.For):
            self._loop(statement, cycles)
            return
        lines: Iterable[str] = ()
        match statement if self.out.position in self.plan.kept else None:
            case n.Let() as let:
                lines = self._let(let)
            case n.Store() as store:
                lines = [*self.undefined_control(store), *self._store(store)]
            case n.Call() as call:
                lines = self._call(call)
        self.out.emit(*self.checked(statement, lines))

    def checked(self, statement: n.Stmt, lines: Iterable[str]) -> Iterator[str]:
        """Yield a statement's bounds checks, its `lines`, and its Execution if it is watched."""

        def place(ref: n.Ref) -> str:
            if (slot := self.facts.slot_of(ref)) not in self.plan.watched:
                return "None"
            number = f"n{ref.base}" if isinstance(ref.base, int) else "0"
            is_remote = self.plan.program.params[slot].role == "remote"
            return f"({f'r{slot}' if is_remote else number}, {self.start(ref)})"

        for ref, index, low, high, extent in self.facts.doubtful_indices(statement):
            node = f"core, {self.facts.slot_of(ref)}"
            yield f"check_index({self.value(index)}, {low}, {high}, {extent}, {node})"
        if isinstance(statement, n.Copy):
            yield from self._row_checks(statement)
        if not self._is_watched(statement):
            yield from lines
            return
        places = "".join(f"{place(ref)}, " for ref in refs(statement))
        yield f"entry = {self.out.position}, {self.lane_shape}, ({places})"
        yield from lines
        yield "watch(entry)"

    def undefined_control(self, statement: n.Stmt) -> Iterator[str]:
        """Yield a line that notes an undefined condition, bound or address, which has no mask."""
        steers = statement.target if isinstance(statement, n.Store) else statement
        parts = list(steers.start if isinstance(steers, n.Copy) else operands(steers))
        if test := " or ".join(filter(None, map(self.any_undefined, parts))):
            masks = " or ".join(f"np.any({self.mask(part)})" for part in parts)
            yield f"if ({test}) and ({masks}): core.undefined_branches.add({self.out.position})"

    def _row_checks(self, copy: n.Copy) -> Iterator[str]:
        """Yield the bounds checks of a copy's indexed axes."""
        for axis in copy.indexed:
            last = self.facts.type_of(copy.local).shape[axis] - 1
            extent, slot = self.facts.scope[copy.tensor].shape[axis], self.facts.slots[copy.tensor]
            start = self.integer(copy.start[axis])
            yield f"check_index({start}, 0, {last}, {extent}, core, {slot})"

    def copy(self, statement: n.Copy) -> Iterator[str]:
        """Yield the lines that move a box from `corner`. A whole, defined box takes one call."""
        starts = [f"s{axis}" for axis in range(len(statement.start))]
        yield f"{', '.join(starts)}, = corner"
        host = f"b{self.facts.slots[statement.tensor]}"
        tensor, local = f"{host}.cell", self.cell(statement.local)
        shape, reads = self.facts.type_of(statement.local).shape, statement.direction == "read"
        plain = [f"{tensor if reads else local}.undefined is None"]
        part = "..."
        if statement.local.index:
            firsts = [
                self.integer(i.start) for i in statement.local.index if isinstance(i, n.Slice)
            ]
            ends = (f"slice({at}, {at} + {size})" for at, size in zip(firsts, shape, strict=False))
            part = f"({', '.join(ends)},)"
            plain += [f"{local}.undefined is None"] if reads else []
        for name, start, size, (first, stop) in zip(
            starts, statement.start, shape, statement.within, strict=True
        ):
            low, high = self.facts.interval(start)
            if low < first or high + size > stop:
                plain.append(f"{int(first)} <= {name} <= {int(stop - size)}")
        box = ", ".join(f"{name}:{name} + {size}" for name, size in zip(starts, shape, strict=True))
        yield f"if {' and '.join(plain)}:"
        if reads:
            yield f"    {local}.data[{part}] = {tensor}.data[{box}]"
            yield f"    {local}.undefined = None"
        else:
            yield f"    {tensor}.data[{box}] = {local}.data[{part}]"
            yield f"    if {tensor}.undefined is not None: {host}.unmarked[{shape}].add(corner)"
        yield f"else: move({self.constant(statement)}, {host}, {local}, corner, {part})"

    def multicast(self, statement: n.Multicast) -> Iterator[str]:
        for target in statement.targets:
            yield from self._store(n.Store(target, statement.local))

    def _is_watched(self, statement: n.Stmt) -> bool:
        # A journal watches every parameter, and so needs the variables between them too.
        if isinstance(statement, n.Let) and len(self.plan.watched) == len(self.facts.slots):
            return True
        return any(self.facts.slot_of(ref) in self.plan.watched for ref in refs(statement))

    def _loop(self, loop: n.For, cycles: BlockCycles) -> None:
        out, inside, values = self.out, list(statements(loop.body)), steps(loop)
        checks = any(self._is_watched(s) or any(self.facts.doubtful_indices(s)) for s in inside)
        positions = [
            at for at, s in enumerate(inside, out.position + 1) if not isinstance(s, n.For)
        ]
        if not values or (not checks and self.plan.kept.isdisjoint(positions)):
            out.position += len(inside)
            return
        product = None if checks or self.lanes else matrix_product(loop, self.facts)
        if product and product.is_float:
            # BLAS is several times faster. The general code is kept for undefined values.
            with out.indented(f"if not ({self.any_undefined(product.store)}):", timed=False):
                out.emit(self._product(product))
            with out.indented("else:", timed=False):
                self._vectorised(loop, values, cycles)
        elif self.lanes or is_vectorisable(loop, self.facts):
            self._vectorised(loop, values, cycles)
        else:
            calls = any(isinstance(statement, n.Call) for statement in inside)
            weight = _CALL_WEIGHT if calls else cycles(loop.body, out.position + 1)
            with out.indented(f"for v{loop.var} in bounded({values}, {weight}):", timed=False):
                for statement in loop.body:
                    self.write(statement, cycles)

    def _vectorised(self, loop: n.For, values: range, cycles: BlockCycles) -> None:
        column = np.array(values).reshape(-1, *[1] * len(self.lanes))
        self.lanes[loop.var] = values
        self.wide.add(loop.var)
        self.out.emit(f"v{loop.var} = {self.constant(column)}")
        for statement in loop.body:
            self.write(statement, cycles)
        del self.lanes[loop.var]

    def _let(self, statement: n.Let) -> Iterator[str]:
        var, value = statement.var, statement.value
        if var in self.facts.loaded:
            mask, test = self.mask(value), self.any_undefined(value)
            yield f"m[{var}] = np.copy({mask}) if {test} else False"
        is_view = isinstance(value, n.Ref | n.Var | n.Rearrange) and self.is_array(value)
        yield f"v{var} = {self.value(value)}" + (".copy()" if is_view else "")
        if self.is_wide(value):
            self.wide.add(var)

    def _store(self, statement: n.Store) -> Iterator[str]:
        target, value = statement.target, statement.value
        cell, dtype = self.cell(target), self.facts.type_of(target).dtype
        as_view = bool(self.lanes) or self.is_array(target)
        into = self.access(target, f"{cell}.flat", as_view=as_view)
        marks = self.access(target, f"{cell}.own_mask()", as_view=as_view)
        terms = address(target, self.facts).terms
        folded = tuple(at for at, var in enumerate(reversed(self.lanes)) if n.Var(var) not in terms)
        if folded:
            mask, result = self._accumulated(statement, into, marks, folded)
        else:
            mask, result = self.mask(value), self.value(value, dtype)
        whole = "[...]" if as_view else ""
        replaces_all = not folded and into.removesuffix(".T") == f"{cell}.data"
        # The mask of a value is dear to work out, and needless if only the target has one.
        sources = [statement] if folded else [value, *target.index]
        yield f"if {' or '.join(filter(None, map(self.any_undefined, sources))) or False}:"
        yield f"    {marks}{whole} = {mask}"
        yield f"    {cell}.settle()"
        if replaces_all:
            yield f"else: {cell}.undefined = None"
        elif not folded:
            yield f"elif {cell}.undefined is not None: {marks}{whole} = False; {cell}.settle()"
        direct = isinstance(value, n.Apply) and value.op not in ("where", "matmul")
        if as_view and direct and not folded and self.facts.type_of(value).dtype == dtype:
            assert isinstance(value, n.Apply)
            arrays = [*self.arguments(value), into]
            # NumPy is faster with none turned, but would then broadcast a lower rank the other way.
            ranks = {len(self.facts.scope[ref.base].shape) for ref in refs(statement)}
            if len(ranks) == 1 and all(array.endswith(".data.T") for array in arrays):
                arrays = [array.removesuffix(".T") for array in arrays]
            yield f"np.{value.op}({', '.join(arrays[:-1])}, out={arrays[-1]})"
        else:
            yield f"{into}{whole} = {result}"

    def _accumulated(
        self, statement: n.Store, into: str, marks: str, axes: tuple[int, ...]
    ) -> tuple[str, str]:
        """Return the mask and the value of an element that several lanes accumulate into."""
        facts, shape = self.facts, self.lane_shape
        found = accumulation(statement, facts)
        assert found
        op, operand = found
        dtype = facts.type_of(statement.target).dtype
        _, working = signature(op, (dtype, facts.type_of(operand).dtype))
        match operand:
            case n.Apply("multiply") if (
                op == "add" and facts.type_of(operand).dtype == working != "bool"
            ):
                total = f"contract({', '.join(self.arguments(operand))}, {shape}, {axes})"
            case _:
                total = f"fold(np.{op}, {self.value(operand, working)}, {shape}, {axes})"
        mask = f"{marks} | fold(np.logical_or, {self.mask(operand)}, {shape}, {axes})"
        return mask, f"np.{op}({into}, cast({total}, {self.constant(numpy_dtype(dtype))}))"

    def _product(self, found: MatrixProduct) -> str:
        row, column, inner = found.lanes
        dtype = self.facts.type_of(found.store.target).dtype

        def matrix(ref: n.Ref, rows: int, columns: int) -> str:
            self.lanes = {columns: found.lanes[columns], rows: found.lanes[rows]}
            text, self.lanes = self.access(ref, f"{self.cell(ref)}.flat", as_view=True), {}
            is_same = self.facts.type_of(ref).dtype == dtype
            return text if is_same else f"cast({text}, {self.constant(numpy_dtype(dtype))})"

        total = matrix(found.store.target, row, column)
        left, right = matrix(found.left, row, inner), matrix(found.right, inner, column)
        return f"np.add({total}, {left}.dot({right}), {total})"

    def _call(self, statement: n.Call) -> Iterator[str]:
        callee = self.out.callee()
        args = "".join(f"{self.value(arg)}, " for arg in statement.args)
        arrays = [arg for arg in statement.args if isinstance(arg, n.Ref) and self.is_array(arg)]
        if not (test := self.any_undefined(statement)):
            yield f"{callee}.function({args})"
            return
        masks = "".join(
            f"{self.access(arg, f'{self.cell(arg)}.own_mask()')}, "
            if isinstance(arg, n.Ref) and arg in arrays
            else f"{self.mask(arg)}, "
            for arg in statement.args
        )
        yield f"if {test}:"
        yield f"    {callee}.tracked(({args}), ({masks}))"
        yield from (f"    {self.cell(array)}.settle()" for array in arrays)
        yield "else:"
        yield f"    {callee}.function({args})"
