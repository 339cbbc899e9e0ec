"""Prints a Program as Python that traces back to the same Program."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from tileviz.ir import nodes as n
from tileviz.ir.arrays import array_result, spans
from tileviz.ir.naming import fresh_identifier, numbered_name
from tileviz.ir.ops import COMPARISONS, OPS, WEAK
from tileviz.ir.python_source import numbers

_ATOM = 9
_LOOP_NAMES = "ijklmn"
_BUILT_IN = {"absolute": "abs", "power": "pow"}  # unlike NumPy's, these keep an index an index


class Text(NamedTuple):
    """The code of an expression, and how tightly its outermost operator binds."""

    code: str
    precedence: int = _ATOM

    def __str__(self) -> str:
        return self.code

    def within(self, precedence: int = _ATOM) -> str:
        return f"({self.code})" if self.precedence < precedence else self.code


def operator(op: str, *args: Text) -> Text:
    _, symbol, precedence = OPS[op]
    right = args[-1].within(precedence + 1)
    if len(args) == 1:
        return Text(f"{symbol}{right}", precedence)
    return Text(f"{args[0].within(precedence + (op in COMPARISONS))} {symbol} {right}", precedence)


def to_python(program: n.Program) -> str:
    """Return a Program as the text of a Python function that uses `np` and `tv`."""
    return "".join(f"{line}\n" for line, _ in printed_lines(program))


def printed_lines(program: n.Program) -> list[tuple[str, n.Stmt | None]]:
    """Return each line of `to_python`, with the statement that it shows."""
    printer = _Printer(program)
    header = f"def {printer.function}({', '.join(printer.names.values())}):"
    return [(header, None), *printer.block(program.body, 1)]


def numbered_lines(program: n.Program) -> tuple[list[str], list[int]]:
    """Return a Program's printed lines, and the line of each of its statements."""
    printed = printed_lines(program)
    is_statement = (s is not None and not text.endswith("tv.otherwise():") for text, s in printed)
    return [text for text, _ in printed], list(itertools.compress(itertools.count(), is_statement))


class _Printer:
    def __init__(self, program: n.Program) -> None:
        self.function = fresh_identifier(program.name, ())
        self.names: dict[str | int, str] = {}
        self.taken: set[str] = set()
        for param in program.params:
            self.define(param.name, param.name)

    def define(self, key: str | int, wish: str) -> str:
        self.names[key] = name = fresh_identifier(wish, self.taken)
        self.taken.add(name)
        return name

    def block(self, block: n.Block, level: int) -> Iterator[tuple[str, n.Stmt | None]]:
        indent, outer_names = "    " * level, set(self.taken)
        if not block:
            yield f"{indent}pass", None
        for statement in block:
            yield indent + self.statement(statement), statement
            if isinstance(statement, n.For | n.Forever | n.If | n.Region):
                yield from self.block(statement.body, level + 1)
            if isinstance(statement, n.For):
                self.taken.remove(self.names[statement.var])
            if isinstance(statement, n.If) and statement.otherwise:
                yield f"{indent}with tv.otherwise():", statement
                yield from self.block(statement.otherwise, level + 1)
        self.taken = outer_names

    def statement(self, s: n.Stmt) -> str:
        match s:
            case n.Let():
                value, wish = self.expr(s.value), s.label.name or numbered_name("v", self.taken)
                return (
                    f"{self.define(s.var, wish)} = {value}{'.copy()' if _is_view(s.value) else ''}"
                )
            case n.Store():
                return (
                    f"{self.expr(s.target)}{'' if s.target.index else '[:]'} = {self.expr(s.value)}"
                )
            case n.Call():
                cycles = "" if s.cycles is None else f", cycles={s.cycles}"
                return f"tv.call({s.kernel!r}, [{', '.join(map(self.expr, s.args))}]{cycles})"
            case n.For():
                bounds = [self.expr(s.start), self.expr(s.stop), str(s.step)]
                if s.step == 1:
                    bounds = bounds[1:2] if s.start == n.Const(0) else bounds[:2]
                free = (name for name in _LOOP_NAMES if name not in self.taken)
                wish = s.label.name or ("t" if s.threads else next(free, "i"))
                loop = "grid" if s.parallel else "threads" if s.threads else "range"
                return f"for {self.define(s.var, wish)} in tv.{loop}({', '.join(bounds)}):"
            case n.Forever():
                return f"for {fresh_identifier('_', self.taken)} in tv.forever():"
            case n.If():
                return f"with tv.when({self.expr(s.condition)}):"
            case n.Acquire():
                port = self.names[s.port]
                objects = [self.define(v, numbered_name(port, self.taken)) for v in s.objects]
                return f"{', '.join(objects)} = {port}.acquire({_unless_one(len(objects))})"
            case n.Release():
                return f"{self.names[s.port]}.release({_unless_one(s.count)})"
            case n.Signal():
                return f"{self.names[s.barrier]}.{s.action}({s.value})"
            case n.Transfer():
                args = [self.names[s.tensor], f"tv.Pattern({list(s.sizes)}, {list(s.strides)})"]
                args += _keywords(
                    offset=(self.expr(s.offset), "0"),
                    wait=(s.wait, s.direction == "drain"),
                    group=(s.group, 0),
                )
                return f"{self.names[s.channel]}.{s.direction}({', '.join(args)})"
            case n.Copy(shape=tuple()) if _has_subscript(s):
                ends = [self.expr(s.box), self.expr(s.local)]
                args = ends if s.direction == "read" else ends[::-1]
                args += _keywords(clip=(s.clips, False), indexed=(min(s.indexed, default=-1), -1))
                return f"tv.copy({', '.join(args)})"
            case n.Copy():
                start = f"[{', '.join(map(self.expr, s.start))}]"
                args = [self.expr(s.local), start, f"within={list(s.within)}"]
                args += _keywords(zeros=(s.zeros, True), indexed=(list(s.indexed), []))
                args += _keywords(shape=(s.shape, None), clip=(s.clips, True))
                return f"{self.names[s.tensor]}.{s.direction}({', '.join(args)})"
            case n.Multicast():
                return f"tv.copy({self.expr(s.local)}, [{', '.join(map(self.expr, s.targets))}])"
            case n.Launch():
                return f"tv.launch({s.name!r})"
            case n.Sync():
                return "tv.sync()"
            case n.Region():
                return f"with tv.queue({s.queue}):"
            case n.Token():
                return f"tv.{s.action}({s.sender}, {s.receiver})"
            case n.CacheBarrier():
                args = [self.names[s.buffer], self.expr(s.start), self.expr(s.count)]
                return f"tv.{s.kind}_barrier({', '.join(args)})"
            case n.Finish():
                args = [str(s.group)] if s.group else []
                args += _keywords(wait=(s.wait, True), free=(s.free, True))
                return f"tv.finish({', '.join(args)})"

    def expr(self, expr: n.Expr) -> str:
        return self._text(expr).code

    def _text(self, expr: n.Expr) -> Text:
        match expr:
            case n.Const():
                return Text(_constant(expr))
            case n.Var():
                return Text(self.names[expr.id])
            case n.Ref():
                index = f"[{', '.join(map(self._index, expr.index))}]" if expr.index else ""
                return Text(self.names[expr.base] + index)
            case n.Cast():
                dtype = "index" if expr.dtype == "int" else expr.dtype
                return Text(f"{self._text(expr.value).within()}.astype({dtype!r})")
            case n.Reduce():
                return Text(f"{self._text(expr.value).within()}.{expr.op}(axis={expr.axes})")
        if isinstance(expr, n.ArrayOperation):
            return Text(self._array_operation(expr))
        # Python would trace `3 < x` as `x > 3`.
        is_mirrored = expr.op in COMPARISONS and isinstance(expr.args[0], n.Const)
        if OPS[expr.op].symbol is None or is_mirrored:
            function = _BUILT_IN.get(expr.op, f"np.{expr.op}")
            return Text(f"{function}({', '.join(map(self.expr, expr.args))})")
        return operator(expr.op, *map(self._text, expr.args))

    def _array_operation(self, expr: n.ArrayOperation) -> str:
        match expr:
            case n.Arange():
                return f"tv.constant(np.arange({expr.size}, dtype={expr.dtype!r}))"
            case n.Table():
                return f"tv.constant(np.array({numbers(array_result(expr))}, {expr.dtype!r}))"
            case n.Concatenate():
                return f"np.concatenate([{', '.join(map(self.expr, expr.values))}], {expr.axis})"
            case n.Take():
                return f"np.take({self.expr(expr.value)}, {self.expr(expr.indices)}, {expr.axis})"
            case n.Rearrange("broadcast_to"):
                return f"np.broadcast_to({self.expr(expr.value)}, {expr.numbers})"
            case n.Rearrange("windows", value, (axis, side)):
                function = "np.lib.stride_tricks.sliding_window_view"
                return f"{function}({self.expr(value)}, {side}, {axis})"
        array = self._text(expr.value).within()
        match expr:
            case n.CumulativeSum():
                return f"{array}.cumsum({expr.axis}, {array}.dtype)"
            case n.Rearrange("transpose", _, (1, 0)):
                return f"{array}.T"
            case n.Rearrange("slice"):
                items = (n.Slice(n.Const(s.start), len(s), s.step) for s in spans(expr))
                array += (
                    ".copy()" if isinstance(expr.value, n.Ref) else ""
                )  # or it is a narrower Ref
                return f"{array}[{', '.join(map(self._index, items))}]"
        return f"{array}.{expr.op}({', '.join(map(str, expr.numbers)) or '()'})"

    def _index(self, index: n.Expr | n.Slice) -> str:
        if not isinstance(index, n.Slice):
            return self.expr(index)
        if index.size is None:
            return ":"
        reach, step = index.size * index.step, f":{index.step}" if index.step != 1 else ""
        if isinstance(index.start, n.Const):
            stop = index.start.number + reach
            return f"{index.start.number}:{stop if stop >= 0 else ''}{step}"
        base: n.Expr = index.start
        match base:
            case n.Apply("add", (first, n.Const(int(more), "int"))):
                base, reach = first, reach + more
        end = n.Apply("add", (base, n.Const(reach))) if reach else base
        return f"{self.expr(index.start)} : {self.expr(end)}{step}"


def _is_view(expr: n.Expr) -> bool:
    """Return whether NumPy would share an expression's memory, where a Let takes its values."""
    if isinstance(expr, n.Ref):
        return not expr.index or any(isinstance(each, n.Slice) for each in expr.index)
    return isinstance(expr, n.Rearrange)


def _has_subscript(copy: n.Copy) -> bool:
    """Return whether `tv.copy` can say a copy. To it, a negative index counts from the end."""
    is_before = any(isinstance(each, n.Const) and each.number < 0 for each in copy.start)
    return copy.zeros and len(copy.indexed) < 2 and not is_before


def _constant(const: n.Const) -> str:
    if const.dtype == "bool":
        return str(bool(const.number))
    text = repr(const.number)
    if text.lstrip("-") in ("inf", "nan"):
        text = f"float({text!r})"
    if const.dtype in WEAK:
        return text
    if const.dtype == "bfloat16":
        return f"np.dtype('bfloat16').type({text})"
    return f"np.{const.dtype}({text})"


def _keywords(**options: tuple[object, object]) -> list[str]:
    """Return `name=value` for each pair of a value and its default in which the two differ."""
    return [f"{name}={value}" for name, (value, default) in options.items() if value != default]


def _unless_one(count: int) -> str:
    return "" if count == 1 else str(count)
