"""The reference evaluator: what a worker's Program means, one statement at a time.

It is slow and knows nothing of time. The simulator must give the same values.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.accumulators import widened
from tileviz.ir.arrays import array_result
from tileviz.ir.ops import cast, numpy_dtype, signature
from tileviz.ir.types import Scope, Type, type_of
from tileviz.ir.verify import ParamTypes, verify
from tileviz.ir.walk import operands
from tileviz.layout import Array, clipped


class _OutOfInput(Exception):
    pass


def evaluate(
    program: n.Program,
    types: ParamTypes,
    arguments: Mapping[str, Any],
    models: Mapping[str, Callable[..., object]] | None = None,
) -> dict[str, list[Array]]:
    """Run a Program until it ends or an input runs dry, and return what each writer released.

    `arguments` has an array for each memory, changed in place, and objects for each reader.
    """
    given = verify(program, types)
    program, types = widened(program, types)
    sums = {
        param.name: np.array(arguments.get(param.name, np.zeros(type.shape)), np.float32)
        for param, type in zip(program.params, types, strict=True)
        if type and given.get(param.name) != Type.of(type)
    }
    evaluator = _Evaluator(program, types, {**arguments, **sums}, models or {})
    with np.errstate(all="ignore"):
        with contextlib.suppress(_OutOfInput):
            evaluator.run(program.body)
        for name in sums.keys() & given.keys():
            arguments[name][...] = sums[name]
    return {p.name: evaluator.released[p.name] for p in program.params if p.role == "writer"}


def value_of(
    expr: n.Expr,
    scope: Scope,
    variables: Mapping[Any, Any],
    load: Callable[[n.Ref], Any] | None = None,
) -> Any:
    """Return an expression's value, at many points at once if its variables are arrays."""

    def value(part: n.Expr) -> Any:
        return value_of(part, scope, variables, load)

    match expr:
        case n.Const():
            return cast(expr.number, numpy_dtype(expr.dtype))
        case n.Var():
            return variables[expr.id]
        case n.Ref():
            assert load
            return load(expr)
        case n.Cast():
            return cast(value(expr.value), numpy_dtype(expr.dtype))
        case n.Reduce():
            return getattr(np, expr.op)(value(expr.value), axis=expr.axes)
    if isinstance(expr, n.ArrayOperation):
        return array_result(expr, *map(value, operands(expr)))
    dtypes, _ = signature(expr.op, tuple(type_of(arg, scope).dtype for arg in expr.args))
    return getattr(np, expr.op)(*map(cast, map(value, expr.args), map(numpy_dtype, dtypes)))


class _Evaluator:
    def __init__(
        self,
        program: n.Program,
        types: ParamTypes,
        arguments: Mapping[str, Any],
        models: Mapping[str, Callable[..., object]],
    ) -> None:
        self.scope, self.models = verify(program, types), models
        self.values: dict[str | int, Any] = dict(arguments.items())
        self.supply = {
            param.name: iter(self._objects(param))
            for param in program.params
            if param.role in ("reader", "writer")
        }
        self.held: dict[str, list[Array]] = {port: [] for port in self.supply}
        self.released: dict[str, list[Array]] = {port: [] for port in self.supply}

    def _objects(self, param: n.Param) -> Iterable[Array]:
        if param.role == "reader":
            return map(np.array, self.values[param.name])
        shape, dtype = self.scope[param.name]
        return (np.zeros(shape, numpy_dtype(dtype)) for _ in itertools.count())

    def run(self, block: n.Block) -> None:
        for statement in block:
            self._step(statement)

    def _step(self, s: n.Stmt) -> None:
        match s:
            case n.Let():
                self.values[s.var] = np.array(self._value(s.value))
            case n.Store():
                memory = self.values[s.target.base]
                memory[self._key(s.target)] = cast(self._value(s.value), memory.dtype)
            case n.Call():
                self.models[s.kernel](*map(self._value, s.args))
            case n.For():
                for index in range(int(self._value(s.start)), int(self._value(s.stop)), s.step):
                    self.values[s.var] = index
                    self.run(s.body)
            case n.Forever():
                while True:
                    self.run(s.body)
            case n.If():
                self.run(s.body if self._value(s.condition) else s.otherwise)
            case n.Acquire():
                held = self.held[s.port]
                held += itertools.islice(self.supply[s.port], max(len(s.objects) - len(held), 0))
                if len(held) < len(s.objects):
                    raise _OutOfInput
                self.values.update(zip(s.objects, held, strict=False))
            case n.Release():
                self.released[s.port] += [self.held[s.port].pop(0) for _ in range(s.count)]
            case n.Copy():
                self._copy(s)
            case n.Region():
                self.run(s.body)
            case n.Sync() | n.Token() | n.CacheBarrier():
                pass
            case _:
                raise ValueError(f"{type(s).__name__} has a meaning only among other actors.")

    def _copy(self, copy: n.Copy) -> None:
        tensor, local = self.values[copy.tensor], self._load(copy.local)
        start = [int(self._value(corner)) for corner in copy.start]
        if any(not 0 <= start[a] <= tensor.shape[a] - local.shape[a] for a in copy.indexed):
            raise IndexError(f"A copy from {start} leaves a tensor of shape {tensor.shape}.")
        there, here = clipped(start, local.shape, copy.within)
        if copy.direction == "read":
            local[...] = 0
            local[here] = tensor[there]
        else:
            tensor[there] = local[here]

    def _value(self, expr: n.Expr) -> Any:
        return value_of(expr, self.scope, self.values, self._load)

    def _load(self, ref: n.Ref) -> Any:
        return self.values[ref.base][self._key(ref)]

    def _key(self, ref: n.Ref) -> tuple[int | slice, ...]:
        key: list[int | slice] = []
        for index, extent in zip(ref.index, self.scope[ref.base].shape, strict=False):
            span = index if isinstance(index, n.Slice) else n.Slice(index, 1)
            first = int(self._value(span.start))
            stop = first + (span.size or extent) * span.step
            if not (0 <= first < extent and 0 <= stop - span.step < extent):
                raise IndexError(f"An access from {first} leaves an axis of {extent} elements.")
            chosen = slice(first, stop if stop >= 0 else None, span.step)
            key.append(chosen if span is index else first)
        return tuple(key)
