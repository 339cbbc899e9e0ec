"""A kernel that is written over windows, statement for statement."""

from collections.abc import Mapping

from tileviz.compiler import Grid
from tileviz.compiler.nests import extent
from tileviz.ir import nodes as n
from tileviz.ir.ops import FOLDS, OPS
from tileviz.ir.printer import Text
from tileviz.ir.python_source import Code, Names, call, function, literal, paragraphs
from tileviz.ir.tensor import Term, TermBuilder, reduced_interval
from tileviz.ir.walk import statements, variables
from tileviz.targets.kernel_export import called
from tileviz.targets.sparsecore.pallas.body import (
    SEVERAL_AXES,
    PallasCall,
    PallasOperand,
    jnp_type,
    lacked,
    number,
    operation,
    product,
    reduction,
    require_exact,
    typed_number,
)
from tileviz.targets.sparsecore.windows import WindowedKernel, cut_into_windows


def windowed_call(grid: Grid, arrays: Mapping[str, str], names: Names) -> PallasCall:
    cut = cut_into_windows(grid)
    cut = cut._replace(typed=cut.typed.widened())
    body = _Body(cut, names)
    indices = {loop.var: body.count(loop) for loop in cut.loops}
    operands: dict[bool, list[PallasOperand]] = {False: [], True: []}
    for param, window in cut.windows.items():
        index = tuple(str(body.text(body.term(block))) for block in window.position)
        shape, array = (
            grid.kernel.tensors[window.tensor].shape,
            "" if window.is_output else arrays[window.tensor],
        )
        operand = PallasOperand(
            window.tensor, body.refs[param], shape, window.type.shape, index, array
        )
        operands[window.is_output].append(operand)
    scratch: dict[str, Code] = {}
    roundings, scratch_bytes = [], 0
    for (param, window), held in zip(cut.windows.items(), cut.typed.types, strict=True):
        if held != window.type:  # it accumulates, so the step works on a float32 copy
            own, total = body.refs[param], names("total_ref")
            body.refs[param] = total
            scratch[total] = call("pltpu.VMEM", literal(held.shape), jnp_type(held.dtype))
            scratch_bytes += held.nbytes
            roundings.append(f"{own}[...] = {total}[...].astype({jnp_type(window.type.dtype)})")
    used = {var for statement in statements(cut.step) for var in variables(statement)}
    ids = [
        f"{name} = pl.program_id({at})"
        for at, (var, name) in enumerate(indices.items())
        if var in used
    ]
    counts = {indices[loop.var]: extent(loop) for loop in cut.loops}
    is_ordered = not cut.loops[-1].parallel
    return PallasCall(
        counts,
        is_ordered,
        operands[False],
        operands[True],
        scratch,
        paragraphs(body.block(cut.step, ids), roundings),
        body.lacks,
        scratch_bytes,
    )


class _Body(TermBuilder):
    def __init__(self, cut: WindowedKernel, names: Names) -> None:
        super().__init__()
        self.facts, self.names = cut.typed.facts, names
        self.refs = {param: names(f"{param}_ref") for param in cut.windows}
        self.values: dict[int, Term] = {}
        self.lacks: list[str] = []

    def count(self, loop: n.For) -> str:
        name = self.names(loop.label.name)
        self.values[loop.var] = self.opaque(Text(name), "int", self.facts.ranges[loop.var])
        return name

    def block(self, block: n.Block, opening: list[str] | None = None) -> list[Code]:
        parts: list[list[Code]] = [list(opening or [])]
        for s in block:
            self.source = s.source
            if isinstance(s, n.Let | n.Store):
                parts[-1].append(self._assignment(s))
            elif isinstance(s, n.If):
                parts += self._branch(s, parts[-1])
            elif isinstance(s, n.For):
                parts += [self._loop(s), []]
        return paragraphs(*parts)

    def _assignment(self, s: n.Let | n.Store) -> str:
        term = self.term(s.value)
        if isinstance(s, n.Let):
            return self._let(s.var, term)
        shape, dtype = self.facts.type_of(s.target)
        term = self.cast(term, dtype)
        text = typed_number(term) if term.op == "const" else self.text(term)
        place = self._place(s.target)
        if self.facts.type_of(s.value).shape != (shape := shape or (1,)):
            text = called("jnp.broadcast_to", text, shape)
        elif term.op in ("add", "subtract", "multiply") and term.args[0].detail == Text(place):
            return f"{place} {OPS[term.op].symbol}= {self.text(term.args[1])}"
        return f"{place} = {text}"

    def _let(self, var: int, term: Term) -> str:
        name = self.names("value")
        self.values[var] = self.opaque(Text(name), term.dtype, term.interval)
        return f"{name} = {typed_number(term) if term.op == 'const' else self.text(term)}"

    def _branch(self, s: n.If, before: list[Code]) -> list[list[Code]]:
        condition = self.cast(self.term(s.condition), "bool")
        sides = [(condition, s.body)]
        if s.otherwise:
            # The first side may change what the condition read.
            before.append(self._let(-1, condition))
            sides = [
                (self.values[-1], s.body),
                (self.apply("invert", self.values[-1]), s.otherwise),
            ]
        return [
            *([f"@pl.when({self.text(c)})", *function("_", [], self.block(b))] for c, b in sides),
            [],
        ]

    def _loop(self, s: n.For) -> list[Code]:
        if s.step < 0:
            raise self.refusal(
                "pl.loop counts up, and this loop counts down. Index with n - 1 - k."
            )
        bounds = [self._index(s.start), self._index(s.stop)]
        step = [] if s.step == 1 else [f"step={s.step}"]
        head = f"@{called('pl.loop', *bounds, *step)}"
        return [head, *function("_", [self.count(s)], self.block(s.body))]

    def _index(self, expr: n.Expr) -> Text:
        term = self.cast(self.term(expr), "int")
        require_exact(term, term)
        return self.text(term)

    def _place(self, ref: n.Ref) -> str:
        """Return a subscripted ref. A subcore moves only vectors, so an element is a slice."""
        index, items = list(ref.index), []
        if not self.facts.type_of(ref).shape and not isinstance(index[-1], n.Slice):
            index[-1] = n.Slice(index[-1], 1)
        for item, size in zip(index, self.facts.scope[ref.base].shape, strict=False):
            if not isinstance(item, n.Slice):
                items.append(str(self._index(item)))
            elif item in (n.Slice(), n.Slice(size=size)):
                items.append(":")
            elif item.step < 0:
                raise self.refusal("A Pallas slice cannot run backwards. Loop over its elements.")
            else:
                stride = [] if item.step == 1 else [item.step]
                self.lacks += ["a strided slice"] if stride else []
                items.append(str(called("pl.ds", self._index(item.start), item.size, *stride)))
        return f"{self.refs[str(ref.base)]}[{'...' if set(items) <= {':'} else ', '.join(items)}]"

    def term(self, expr: n.Expr) -> Term:
        shape, dtype = self.facts.type_of(expr)
        match expr:
            case n.Const():
                return self.const(expr.number, dtype)
            case n.Var():
                return self.values[expr.id]
            case n.Ref():
                return self.opaque(Text(self._place(expr) + ("" if shape else "[0]")), dtype)
            case n.Cast():
                return self.cast(self.term(expr.value), dtype)
            case n.Reduce():
                term, op = self.cast(self.term(expr.value), dtype), FOLDS[expr.op]
                if len(shape) + len(expr.axes) > 1:
                    self.lacks.append(SEVERAL_AXES)
                axes = expr.axes[0] if len(expr.axes) == 1 else expr.axes
                interval = reduced_interval(op, term, self.facts.type_of(expr.value).size)
                return self.opaque(reduction(term, op, self.text(term), axes), dtype, interval)
            case n.Apply("matmul", args):
                self.lacks.append("jnp.dot")
                factors = (self.text(self.cast(self.term(arg), dtype)) for arg in args)
                return self.opaque(product(*factors), dtype)
        if not isinstance(expr, n.Apply):
            raise self.refusal("This rearranges a window, which tileviz does not write in Pallas.")
        return self.apply(expr.op, *map(self.term, expr.args))

    def text(self, term: Term) -> Text:
        if term.op == "opaque":
            return Text(*term.detail)
        self.lacks += lacked(term)
        return (
            number(term) if term.op == "const" else operation(term, list(map(self.text, term.args)))
        )
