"""The script's kernels: from IRON's library, from an object file, or as generated C++."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tileviz.findings import unsupported
from tileviz.ir import nodes as n
from tileviz.ir.nodes import Call
from tileviz.ir.python_source import (
    INDENT,
    Code,
    Group,
    Names,
    assign,
    call,
    listed,
    literal,
    unless,
)
from tileviz.ir.scalar import ScalarForm
from tileviz.ir.types import Type
from tileviz.ir.verify import verify
from tileviz.ir.walk import operands, refs, statements
from tileviz.kernels import STOCK
from tileviz.kernels.aie.matrices import MAC_DIMS, PRODUCT_TYPES
from tileviz.kernels.linear import product_shape
from tileviz.layout import DTYPES, ArrayType
from tileviz.targets.npu import NPUS
from tileviz.targets.npu.export.calls import KernelSymbol
from tileviz.targets.npu.export.cpp import cpp_expression, cpp_type
from tileviz.targets.npu.export.iron.syntax import Types, numpy_type
from tileviz.targets.npu.export.lowering import Lowered

# How many blocks down and across the loop of `kernels.mm` takes at a time on npu1, by input type.
# On npu2 it is always two by two.
_UNROLLING = {"int8": (4, 2), "int16": (2, 2), "bfloat16": (4, 4)}
_FIXED_FACTORIES = {"add": "add", "multiply": "mul", "relu": "relu"}
_FIXED_TYPE = ArrayType((1024,), "bfloat16")
_COPY_BYTES, _FEWEST_COPIES = 64, 6  # of one trip, and the trips that `passthrough` promises


class IronCallee(NamedTuple):
    name: str
    parameters: tuple[ArrayType, ...]
    more_arguments: tuple[str, ...] = ()


class Kernels:
    """`sources` are the script's expressions for some C++, by its text."""

    def __init__(
        self, lowered: Lowered, names: Names, types: Types, sources: Mapping[str, str]
    ) -> None:
        self.target, self.types, self.sources = lowered.design.target, types, sources
        self.bindings: dict[str, IronCallee] = {}
        self.code: list[Code] = []
        self._products: dict[ArrayType, str] = {}  # a `kernels.mm` for each type of result
        self._objects: dict[object, str] = {}  # the symbol that first builds each object file
        self._unflattened = set(_given_matrix_buffers(lowered))
        # A product comes first, because it brings the kernel that zeroes its result.
        for routine in sorted(lowered.routines.values(), key=lambda r: r.kernel.stock == "zero"):
            self.bindings[routine.symbol] = IronCallee(
                names(routine.kernel.name), routine.parameters
            )
            made = self._made(routine)
            self.code.append(assign(self.bindings[routine.symbol].name, made))

    def _made(self, routine: KernelSymbol) -> Code:
        external = routine.kernel.external
        if routine.code:
            made, cycles = self._from_library(routine), routine.cycles
            if made and cycles is not None:
                self.code.append(
                    f"# This takes {cycles} cycles. Tell tileviz so with tv.iron.model."
                )
            return made or self._compiled(routine, self._source(routine))
        if external and external.factory:
            values = {name: _argument(value) for name, value in external.arguments}
            member = external.member and f".{external.member}"
            return call(f"kernels.{external.factory}", **values)._replace(closing=f"){member}")
        types = listed(map(self.types, routine.parameters))
        if external and external.source_text:
            built, own = (
                (external.object_file, external.source_text, external.flags),
                routine.symbol,
            )
            first = self._objects.setdefault(built, own) if own == external.symbol else own
            if first == own:
                source = self.sources.get(external.source_text) or _text(external.source_text)
                return self._compiled(routine, source, external.flags)
            # The kernels of one object file share its static variables.
            return call(
                "Kernel", literal(own), f"{self.bindings[first].name}.object_file_name", types
            )
        self.code.append("# The code of this kernel is not in the script. Build its object file.")
        return call("Kernel", literal(routine.symbol), literal(routine.object_file), types)

    def _compiled(self, routine: KernelSymbol, source: Code, flags: Iterable[str] = ()) -> Code:
        """Return an ExternalFunction. Of two that define one symbol, the second gets a prefix."""
        external = routine.kernel.external
        symbol = external.symbol if external else routine.symbol
        return call(
            "ExternalFunction",
            literal(symbol),
            symbol_prefix=unless(routine.symbol, symbol),
            source_string=source,
            arg_types=listed(map(self.types, routine.parameters)),
            include_dirs="[config.cxx_header_path()]",
            compile_flags=unless(list(flags), []),
        )

    def _source(self, routine: KernelSymbol) -> Code:
        assert routine.code
        unit = NPUS[self.target].chip.vector_unit
        types = [*map(Type.of, routine.parameters)]
        if (cycles := routine.cycles) is None:
            cycles = STOCK[routine.kernel.stock or ""].cycles(routine.kernel, types, unit)
        lines = [
            "// tileviz costs this as a vectorised kernel. On a chip these loops may be slower.",
            f"// tileviz: {routine.symbol} takes {cycles} cycles",
            *cpp_lines(routine, routine.code),
        ]
        return _text("".join(f"{line}\n" for line in lines))

    def _from_library(self, routine: KernelSymbol) -> Code | None:
        stock, (first, *others) = routine.kernel.stock, routine.parameters
        if routine.symbol in self._unflattened:
            return None
        is_uniform = all(other == first for other in others)
        if stock == "matmul":
            return self._product(routine)
        if stock == "zero" and first in self._products:
            return f"{self._products[first]}.zero"
        if stock in _FIXED_FACTORIES and is_uniform and first == _FIXED_TYPE:
            return call(f"kernels.{_FIXED_FACTORIES[stock]}")
        trips, spare = divmod(first.nbytes, _COPY_BYTES)
        is_copyable = first.dtype in ("uint8", "int16", "int32") and trips >= _FEWEST_COPIES
        if stock == "copy" and is_uniform and is_copyable and not spare:
            size = str(first.size)
            binding = self.bindings[routine.symbol]
            self.bindings[routine.symbol] = binding._replace(more_arguments=(size,))
            return call("kernels.passthrough", size, numpy_type(first.dtype))
        return None

    def _product(self, routine: KernelSymbol) -> Code | None:
        a, b, out = routine.parameters
        options = dict(STOCK["matmul"].kernel.options) | dict(routine.kernel.options)
        if a.dtype != b.dtype or out.dtype not in PRODUCT_TYPES.get(a.dtype, ()):
            return None
        arch = "aie2" if self.target.startswith("npu1") else "aie2p"
        down, across = _UNROLLING[a.dtype] if arch == "aie2" else (2, 2)
        (m, k, n), (r, s, t) = product_shape(a.size, b.size, out.size), MAC_DIMS[arch][a.dtype]
        has_its_blocks = [options[name] for name in "rst"] == [r, s, t]
        if not has_its_blocks or m % (down * r) or n % (across * t):
            return None
        self._products[out] = self.bindings[routine.symbol].name
        return call(
            "kernels.mm",
            *map(str, (m, k, n)),
            *map(numpy_type, (a.dtype, out.dtype)),
            b_col_maj=unless(options["b_col_major"], False),
            c_col_maj=unless(options["c_col_major"], False),
        )


def _given_matrix_buffers(lowered: Lowered) -> Iterator[str]:
    """Yield the kernels that are given a Buffer of several axes, which IRON does not flatten."""
    for core in lowered.cores:
        for step in statements(core.program.body):
            buffers = (ref.base for ref in refs(step) if isinstance(ref.base, str))
            if isinstance(step, Call) and any(len(core.scope[name].shape) > 1 for name in buffers):
                yield step.kernel


def _argument(value: object) -> Code:
    if not isinstance(value, str):
        return literal(value)
    if value not in DTYPES:
        raise unsupported(f"A kernel of IRON's library is given '{value}', which is not a type.")
    return numpy_type(value)


def _text(source: str) -> Code:
    """Return a string literal with a line for each of its own."""
    pieces = [str(literal(line)) for line in source.splitlines(keepends=True)]
    return Group("(", tuple(pieces), ")", separator="")


def cpp_lines(routine: KernelSymbol, code: ScalarForm) -> list[str]:
    return list(_CppPrinter(routine, code).function())


class _CppPrinter:
    def __init__(self, routine: KernelSymbol, code: ScalarForm) -> None:
        self.routine, (self.program, self.scratch) = routine, code
        self.scope = verify(self.program, (*routine.parameters, *self.scratch.values()))

    def function(self) -> Iterator[str]:
        if any(type.dtype == "bfloat16" for type in self.scope.values()):
            yield "#include <aie_api/aie.hpp>"
        yield from ("#include <stdint.h>", "")
        pointers = (
            f"{cpp_type(type.dtype)} *{param.name}"
            for param, type in zip(self.program.params, self.routine.parameters, strict=False)
        )
        yield f'extern "C" void {self.routine.symbol}({", ".join(pointers)}) {{'
        for name, type in self.scratch.items():
            yield f"{INDENT}{cpp_type(type.dtype)} {name}[{type.size}];"
        yield from self._block(self.program.body, INDENT)
        yield "}"

    def _block(self, block: n.Block, indent: str) -> Iterator[str]:
        for s in block:
            match s:
                case n.Let():
                    type = cpp_type(self.scope[s.var].dtype)
                    yield f"{indent}{type} v{s.var} = {self._bare(s.value)};"
                case n.Store():
                    yield f"{indent}{self._bare(s.target)} = {self._bare(s.value)};"
                case n.For():
                    i, start, stop = f"v{s.var}", self._bare(s.start), self._bare(s.stop)
                    yield f"{indent}for (int {i} = {start}; {i} < {stop}; {i} += {s.step}) {{"
                    yield from self._block(s.body, indent + INDENT)
                    yield f"{indent}}}"

    def _bare(self, expr: n.Expr) -> str:
        return cpp_expression(expr, self.scope, self._leaf)

    def _leaf(self, expr: n.Var | n.Ref) -> str:
        if isinstance(expr, n.Var):
            return f"v{expr.id}"
        return f"{expr.base}[{self._bare(self._flat_index(expr))}]"

    def _flat_index(self, ref: n.Ref) -> n.Expr:
        first, *others = operands(ref)
        flat: n.Expr = first
        for index, size in zip(others, self.scope[ref.base].shape[1:], strict=True):
            flat = n.Apply("add", (n.Apply("multiply", (flat, n.Const(size))), index))
        return flat
