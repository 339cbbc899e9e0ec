"""The register of stock kernels."""

import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tileviz.ir.ops import numpy_dtype
from tileviz.ir.types import Type
from tileviz.kernels.kernel import Kernel, Model, VectorUnit

Cost = Callable[[Sequence[Type], VectorUnit], int]


class Stock(NamedTuple):
    kernel: Kernel
    function: Callable[..., object]
    cost: Cost
    arguments: tuple[str, ...]
    reads: tuple[int, ...]  # positions of the arguments whose contents it uses
    writes: tuple[int, ...]


STOCK: dict[str, Stock] = {}


def stock(cost: Cost, *, accumulates: bool = False) -> Callable[[Callable[..., object]], Kernel]:
    """Registers a model. It writes the argument `out`; keyword-only parameters are its options."""

    def register(function: Callable[..., object]) -> Kernel:
        name, parameters = function.__name__, inspect.signature(function).parameters.values()
        options = tuple((p.name, p.default) for p in parameters if p.kind is p.KEYWORD_ONLY)
        arguments = tuple(p.name for p in parameters if p.kind is not p.KEYWORD_ONLY)
        out = arguments.index("out")
        reads = tuple(at for at in range(len(arguments)) if at != out or accumulates)
        kernel = Kernel(name, name, options, model=Model(function))
        STOCK[name] = Stock(kernel, function, cost, arguments, reads, (out,))
        return kernel

    return register


def per_vector(cycles: int) -> Cost:
    """The cost of a loop that spends `cycles` on each vector of its largest argument."""

    def cost(types: Sequence[Type], unit: VectorUnit) -> int:
        largest = max(type.size * numpy_dtype(type.dtype).itemsize for type in types)
        return unit.call_cycles + cycles * -(-largest // unit.vector_bytes)

    return cost
