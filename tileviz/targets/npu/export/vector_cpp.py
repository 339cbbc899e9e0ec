"""Prints the nests and products of a vectorised worker as C++ on AMD's AIE API."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources

from tileviz.compiler.vector_cycles import SHUFFLED_STRIDES, Memory, Vectors, rows_at_once
from tileviz.compiler.vector_nests import (
    BLOCKS,
    Argument,
    BlockProduct,
    Gather,
    Nest,
    Operation,
    Value,
    View,
    values_in,
)
from tileviz.ir import nodes as n
from tileviz.ir.constants import neutral_element
from tileviz.ir.ops import signature
from tileviz.ir.scalar.values import Number, Writer, compute, constant
from tileviz.ir.simplify import without_unused
from tileviz.ir.types import Type, type_of
from tileviz.layout import is_float
from tileviz.targets.npu.export.cpp import braced, cpp_constant, cpp_expression, cpp_type
from tileviz.targets.npu.export.functions import without_functions

# The name in C++ of each array, and of each number that the body passes.
Parameters = Mapping[str | int | n.Expr, str]

_IN_THE_API = {
    "add": "add",
    "subtract": "sub",
    "maximum": "max",
    "minimum": "min",
    "negative": "neg",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "neq",
    "invert": "bit_not",
    "bitwise_and": "bit_and",
    "bitwise_or": "bit_or",
    "bitwise_xor": "bit_xor",
}
_FORMS = {
    **{op: f"aie::{name}({{args}})" for op, name in _IN_THE_API.items()},
    **{op: f"{op}_{{dtype}}({{args}})" for op in ("divide", "sqrt", "exp", "tanh")},
    **{op: f"{op}({{args}})" for op in ("absolute", "scale")},
    **{op: f"whole<{way}>({{0}})" for op, way in (("floor", -1), ("rint", 0), ("ceil", 1))},
    "sign": "signum({0})",
    "multiply": "multiply<{type}>({args})",
    "reciprocal": "divide_float32(splat<{lanes}>(1.0f), {0})",
    "where": "aie::select({2}, {1}, {0})",
    "left_shift": "aie::upshift({0}, {known})",
    "right_shift": "right_shift({0}, {known})",
}
_MASK_FORMS = {
    **dict.fromkeys(["logical_and", "bitwise_and"], "{0} & {1}"),
    **dict.fromkeys(["logical_or", "bitwise_or"], "{0} | {1}"),
    **dict.fromkeys(["logical_not", "invert"], "~{0}"),
    "bitwise_xor": "({0} | {1}) & ~({0} & {1})",
    "where": "({0} & {1}) | (~{0} & {2})",
}
_HEADERS = ("aie_api/aie.hpp", "aie_kernels/aie_kernel_utils.h", "stdint.h", "type_traits")
_DEFINED = re.compile(r"(?:#define|using|struct|constexpr float) (\w+)|INLINE [^(]*?(\w+)\(")


@functools.cache
def _helpers() -> dict[str, str]:
    """Return each paragraph of vectors.h, by the name that it defines."""
    text = resources.files(__package__).joinpath("vectors.h").read_text("utf-8")
    paragraphs = text.strip().split("\n\n")[1:]
    found = ((_DEFINED.search(re.sub("//.*", "", each)), each) for each in paragraphs)
    return {match[1] or match[2]: each for match, each in found if match}


def prelude(sources: Iterable[str]) -> str:
    """Return the headers and helpers that must come before some generated C++."""
    parts = ["".join(sources)]
    for name, paragraph in reversed(_helpers().items()):
        if any(re.search(rf"(?<![\w:]){name}\b", re.sub("//.*", "", part)) for part in parts):
            parts.append(paragraph)
    includes = "\n".join(f"#include <{header}>" for header in _HEADERS)
    return "\n\n".join([includes, *parts[:0:-1]]) + "\n"


def stored_type(dtype: str) -> str:
    """Return the type of an array's elements. A bool is a byte."""
    return cpp_type("int8" if dtype == "bool" else dtype)


def _sum(*terms: tuple[str, int]) -> str:
    """Return a sum of multiples. A term with no name is a constant."""
    text = ""
    for name, factor in terms:
        size = abs(factor)
        part = str(size) if not name else name if size == 1 else f"{size} * {name}"
        text += f" {'-' if factor < 0 else '+'} {part}" if factor else ""
    return re.sub("^ - ", "-", text.removeprefix(" + ")) or "0"


def _address(view: View, indices: Mapping[int, str], names: Parameters, more: int = 0) -> str:
    moves = ((index, view.strides[axis]) for axis, index in indices.items())
    given = ((names[term], factor) for term, factor in view.terms)
    return _sum(*given, *moves, ("", view.start + more))


def _pointer(view: View, indices: Mapping[int, str], names: Parameters, more: int = 0) -> str:
    assert view.base is not None
    offset = _address(view, indices, names, more)
    return f"{names[view.base]} + {offset}".replace("+ -", "- ").removesuffix(" + 0")


def _picked(gather: Gather, indices: Mapping[int, str], names: Parameters) -> str:
    """Return how far a gathered element is from its view's."""
    index = _element(gather.indices, indices, names)
    return _sum((f"wrapped({index}, {gather.size})", gather.stride))


def _element(value: View | Gather, indices: Mapping[int, str], names: Parameters) -> str:
    view = value.view if isinstance(value, Gather) else value
    address = _address(view, indices, names)
    if isinstance(value, Gather):
        address = f"{address} + {_picked(value, indices, names)}".removeprefix("0 + ")
    return address if view.base is None else f"{names[view.base]}[{address}]"


def _loop(index: str, stop: int, step: int, body: Iterable[str]) -> list[str]:
    advance = f"++{index}" if step == 1 else f"{index} += {step}"
    hint = f"AIE_LOOP_MIN_ITERATION_COUNT({stop // step})"
    lines = list(body)
    is_innermost = not any(line.startswith("for ") for line in lines)
    loop = braced(f"for (int {index} = 0; {index} < {stop}; {advance})", lines)
    return [hint, *loop] if is_innermost and stop > step else loop


def _indices(axes: Iterable[int]) -> dict[int, str]:
    return {axis: f"i{at}" for at, axis in enumerate(axes)}


def scalar_lines(nest: Nest, names: Parameters) -> list[str]:
    """Return the loops of a nest on the scalar unit."""
    target, shape = nest.target, nest.target.shape
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    reduced = [axis for axis in axes if nest.fold and not target.strides[axis]]
    kept = [axis for axis in axes if axis not in reduced]
    indices, writer, leaves = _indices(kept + reduced), Writer({}), dict[int, str]()

    def leaf(text: str, dtype: n.Scalar) -> Number:
        leaves[var := writer.variable(Type((), dtype))] = text
        return Number(n.Var(var), dtype)

    def applied(op: str, *args: Number) -> Number:
        return compute(writer, op, args, signature(op, tuple(arg.dtype for arg in args))[0])

    @functools.cache
    def number(value: Value) -> Number:
        match value:
            case n.Const():
                return Number(value, value.dtype)
            case Argument():
                return writer.bind(leaf(names[value.expr], value.dtype).expr, value.dtype)
            case View() | Gather():
                loaded = leaf(_element(value, indices, names), value.dtype)
                return writer.bind(loaded.expr, value.dtype)
        op, args = value.op, [number(arg) for arg in value.args]
        if op == "scale":
            x, high, low = (writer.convert(arg, "float32") for arg in args)
            args = [applied("multiply", x, applied("add", high, low))]
        if op in ("astype", "scale"):
            return writer.convert(args[0], value.dtype)
        if op == "reciprocal":
            return applied("divide", constant(1, value.dtype), *args)
        return applied(
            op, *(writer.convert(a, value.dtype) if op == "multiply" else a for a in args)
        )

    result, element = number(nest.value), _element(target, indices, names)
    if nest.fold:
        result = applied(nest.fold, leaf("total", target.dtype), result)
    scope = dict(writer.scope)
    *lets, last = without_unused(
        without_functions((*writer.block, n.Store(n.Ref(element), result.expr)), scope)
    )
    spelled, lines = dict(leaves), []

    def printed(expr: n.Expr) -> str:
        return cpp_expression(expr, scope, lambda var: spelled[getattr(var, "id", -1)])

    for at, let in enumerate(lets):
        assert isinstance(let, n.Let)
        scope[let.var], spelled[let.var] = type_of(let.value, scope), f"v{at}"
        lines.append(f"const {cpp_type(scope[let.var].dtype)} v{at} = {printed(let.value)};")
    assert isinstance(last, n.Store)
    lines.append(f"{'total' if nest.fold else element} = {printed(last.value)};")
    for axis in reversed(reduced):
        lines = _loop(indices[axis], shape[axis], 1, lines)
    if nest.fold:
        first = cpp_constant(neutral_element(nest.fold, target.dtype))
        lines = [f"{cpp_type(target.dtype)} total = {first};", *lines, f"{element} = total;"]
    for axis in reversed(kept):
        lines = _loop(indices[axis], shape[axis], 1, lines)
    return lines


class VectorPrinter:
    """Prints a nest on the vector unit. Each value is in the outermost loop that it can be."""

    def __init__(self, nest: Nest, vectors: Vectors, names: Parameters, memory: Memory) -> None:
        self.nest, self.vectors, self.names, self.memory = nest, vectors, names, memory
        self.axis, self.lanes, self.loops = vectors
        self.indices = _indices(self.loops)
        values = dict.fromkeys(values_in(nest.value))
        self.variables = {value: f"v{at}" for at, value in enumerate(values)}
        self.depths = {value: vectors.depth_of(value) for value in values}
        kept = (axis for axis in self.loops if not nest.fold or nest.target.strides[axis])
        self.store_depth = len(list(kept))

    def lines(self, depth: int = 0, count: int = 0) -> list[str]:
        """Return what is inside `depth` loops, for vectors of which `count` lanes are in use."""
        nest, count = self.nest, count or self.lanes
        lines = [
            f"const auto {name} = {self._vector(value, count)};"
            for value, name in self.variables.items()
            if self.depths[value] == depth
        ]
        inner = self._loops(depth, count) if depth < len(self.loops) else self._folding(count)
        if depth != self.store_depth:
            return lines + inner
        start = [f"auto total = {self._neutral()};"] if nest.fold else []
        return [*lines, *start, *inner, self._store(count)]

    def _loops(self, depth: int, count: int) -> list[str]:
        axis, size = list(self.loops.items())[depth]
        index = self.indices[axis]
        if axis != self.axis:
            return _loop(index, size, 1, self.lines(depth + 1, count))
        whole, tail = size - size % self.lanes, size % self.lanes
        lines = _loop(index, whole, self.lanes, self.lines(depth + 1)) if whole else []
        if tail:
            lines += braced("", [f"const int {index} = {whole};", *self.lines(depth + 1, tail)])
        return lines

    def _neutral(self) -> str:
        assert self.nest.fold
        return self._splat(cpp_constant(neutral_element(self.nest.fold, self.nest.target.dtype)))

    def _splat(self, number: str) -> str:
        return f"splat<{self.lanes}>({number})"

    def _folding(self, count: int) -> list[str]:
        if not (fold := self.nest.fold):
            return []
        term = self.variables[self.nest.value]
        if count < self.lanes and not self.nest.target.strides[self.axis]:
            words = ", ".join(
                hex(2**count - 1 >> at & 2**32 - 1) for at in range(0, self.lanes, 32)
            )
            mask = f"aie::mask<{self.lanes}>::from_uint32({words})"
            term = f"aie::select({self._neutral()}, {term}, {mask})"
        return [f"total = aie::{_IN_THE_API[fold]}(total, {term});"]

    def _store(self, count: int) -> str:
        target, fold = self.nest.target, self.nest.fold
        value, stride = (
            "total" if fold else self.variables[self.nest.value],
            target.strides[self.axis],
        )
        if fold and not stride:
            element = _element(target, self.indices, self.names)
            return f"{element} = aie::reduce_{_IN_THE_API[fold]}(total);"
        if target.dtype == "bool":
            value = self._from_mask(value, "int8")
        to = _pointer(target, self.indices, self.names)
        if stride != 1 or count < self.lanes:
            return f"store_lanes<{count}>({to}, {stride}, {value});"
        store = "store_v" if self.memory.suits(target, self.vectors) else "store_unaligned_v"
        return f"aie::{store}({to}, {value});"

    def _from_mask(self, mask: str, dtype: n.Scalar) -> str:
        zero, one = (self._splat(cpp_constant(n.Const(each, dtype))) for each in (0, 1))
        return f"aie::select({zero}, {one}, {mask})"

    def _vector(self, value: Value, count: int) -> str:
        if isinstance(value, Operation):
            return self._operation(value)
        if isinstance(value, View | Gather):
            text = self._load(value, count)
        else:
            number = cpp_constant(value) if isinstance(value, n.Const) else self.names[value.expr]
            is_typed = isinstance(value, n.Const) and value.dtype != "bool"
            text = self._splat(number if is_typed else f"{stored_type(value.dtype)}({number})")
        return f"aie::neq({text}, int8_t(0))" if value.dtype == "bool" else text

    def _load(self, value: View | Gather, count: int) -> str:
        lanes, indices, names = self.lanes, self.indices, self.names
        view, steps = (value.view, [value.stride]) if isinstance(value, Gather) else (value, [])
        stride, type = view.strides[self.axis], stored_type(value.dtype)
        if isinstance(value, Gather) and value.indices.strides[self.axis]:
            lane = indices | {self.axis: f"({indices[self.axis]} + lane)"}
            element = f"[&](int lane) {{ return {_element(value, lane, names)}; }}"
            return f"gather<{type}, {lanes}, {count}>({element})"
        if view.base is None and stride:
            return f"arange<{lanes}, {stride}>({_element(value, indices, names)})"
        if not stride:
            element = _element(value, indices, names)
            return self._splat(f"int32_t({element})" if view.base is None else element)
        at = _pointer(view, indices, names, 1 - lanes if stride == -1 else 0)
        at += f" + {_picked(value, indices, names)}" if isinstance(value, Gather) else ""
        is_aligned = self.memory.suits(view, self.vectors, *steps)
        if stride in SHUFFLED_STRIDES:
            return f"load_every<{lanes}, {stride}, {str(is_aligned).lower()}>({at})"
        if abs(stride) != 1:
            return f"load_lanes<{lanes}, {count}>({at}, {stride})"
        loaded = f"aie::load_{'' if is_aligned else 'unaligned_'}v<{lanes}>({at})"
        return loaded if stride == 1 else f"aie::reverse({loaded})"

    def _operation(self, operation: Operation) -> str:
        (op, operands, dtype), last = operation, operation.args[-1]
        args, type = [self.variables[arg] for arg in operands], cpp_type(dtype)
        if op != "astype":
            form = (_MASK_FORMS if last.dtype == "bool" else _FORMS)[op]
            known = last.number if isinstance(last, n.Const) else None
            words = {"dtype": dtype, "type": type, "lanes": self.lanes, "known": known}
            return form.format(*args, args=", ".join(args), **words)
        (x,) = args
        if dtype == "bool":
            return f"aie::neq({x}, {cpp_constant(n.Const(0, last.dtype))})"
        if last.dtype == "bool":
            return self._from_mask(x, dtype)
        if is_float(dtype) == is_float(last.dtype):
            return f"convert<{type}>({x})"
        if is_float(dtype):
            return f"convert<{type}>(aie::to_float(convert<int32_t>({x})))"
        return f"truncated<{type}>({x})"


def product_lines(product: BlockProduct, names: Parameters, memory: Memory) -> list[str]:
    """Return a product on the matrix unit. Each step takes two blocks of depth and of columns."""
    left, right, target, accumulates = product
    (r, s, t), down = BLOCKS[left.dtype], rows_at_once(product)
    *batch, m, columns = target.shape
    outer = _indices(axis for axis, size in enumerate(batch) if size > 1)
    tiles = list(itertools.product(range(down), range(2)))

    def rows_of(view: View, axes: str, corner: Sequence[int], width: int) -> tuple[str, str]:
        """Return whether some rows are aligned, and their address and stride."""
        indices = outer | {-2: axes[0], -1: axes[1]}
        more = sum(map(math.prod, zip(corner, view.strides[-2:], strict=True)))
        stride = view.strides[-2 if view.strides[-1] == 1 else -1]
        is_aligned = memory.is_aligned(view, width, [stride, *(view.strides[at] for at in outer)])
        return str(is_aligned).lower(), f"{_pointer(view, indices, names, more)}, {stride}"

    def loads(
        view: View, name: str, axes: str, pairs: int, height: int, width: int
    ) -> Iterator[str]:
        for at in range(pairs):
            if view.strides[-1] == 1:
                aligned, place = rows_of(view, axes, (at * height, 0), 2 * width)
                blocks = f"load_blocks<{height}, {width}, {aligned}>({place})"
                yield f"const auto [{name}{at}0, {name}{at}1] = {blocks};"
                continue
            aligned, place = rows_of(view, axes, (0, at * width), 2 * height)
            yield f"const auto {name}t{at} = load_blocks<{width}, {height}, {aligned}>({place});"
            for row, part in enumerate(("first", "second")):
                turned = f"aie::transpose({name}t{at}.{part}, {width}, {height})"
                yield f"const auto {name}{row}{at} = {turned};"

    step = [*loads(left, "a", "ik", down, r, s), *loads(right, "b", "kj", 2, s, t)]
    step += [f"c{i}{j}.mac(a{i}{k}, b{k}{j});" for k in range(2) for i, j in tiles]
    before, after, type = [], [], cpp_type(target.dtype)
    for i, j in tiles:
        aligned, place = rows_of(target, "ij", (i * r, j * t), t)
        sums = f"load_rows<{r}, {t}, {aligned}>({place})"
        before.append(
            f"Block c{i}{j}({sums if accumulates else f'aie::zeros<{type}, {r * t}>()'});"
        )
        after.append(f"store_rows<{t}, {aligned}>({place}, c{i}{j}.to_vector<{type}>());")
    lines = [*before, *_loop("k", left.shape[-1], 2 * s, step), *after]
    lines = _loop("i", m, down * r, _loop("j", columns, 2 * t, lines))
    for axis, index in reversed(outer.items()):
        lines = _loop(index, batch[axis], 1, lines)
    factor = cpp_type(left.dtype)
    return [f"using Block = aie::mmul<{r}, {s}, {t}, {factor}, {factor}>;", *lines]
