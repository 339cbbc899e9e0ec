"""Estimates the cycles of code on a VLIW core, from counts of what each of its loops does.

A trip of a loop takes as long as its busiest issue slot. It also waits for its results, unless the
loop is software-pipelined: then only the first trip waits.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

_PRODUCT_TYPES = ("int8", "int16", "int32", "bfloat16", "float32")
# The kinds in iron/include/tileviz/counts.h, in its order. It gives the unit of each one's size.
VECTOR_KINDS = (
    *("load", "store", "unaligned_load", "unaligned_store"),
    *("alu", "accumulate", "shuffle", "lane", "convert", "lookup", "elementary"),
    *(f"mul_{dtype}" for dtype in _PRODUCT_TYPES),
    *(f"mac_{dtype}" for dtype in (*_PRODUCT_TYPES, "block_float")),
)
# What the scalar unit does. The last six are library calls on a core that lacks the instruction.
SCALAR_KINDS = (
    *("scalar_load", "scalar_store", "scalar", "scalar_multiply", "branch", "scalar_divide"),
    *("float_compare", "float_add", "float_multiply", "float_divide", "float_function"),
)

Operations = Mapping[tuple[str, int], float]  # how many there are of each kind and size


class Rate(NamedTuple):
    """How a core issues one kind of operation."""

    slot: str | None  # None for a library call, beside which nothing else runs
    cycles: float = 1  # for which an instruction takes up the slot
    size: float = math.inf  # the most that an instruction does; a larger operation takes several
    latency: float = 0  # the further cycles until its result can be used
    padding: float = 0  # the further cycles of an operation that is smaller than `size`


class IssueModel(NamedTuple):
    """A core's issue slots and rates."""

    rates: Mapping[str, Rate]  # by the kind of operation
    register_bits: int
    dtypes: tuple[str, ...]  # that its vectors can hold
    block: tuple[int, int, int]  # the rows, depth and columns of its smallest matrix product
    conflicts: float  # the share of the other slots' work that does not fit beside the busiest's

    def scaled(self, lanes: float, macs: float) -> Self:
        """Return the model of a core whose vector and matrix units are so many times as fast."""
        rates = {
            kind: rate._replace(cycles=rate.cycles / (macs if kind.startswith("mac") else lanes))
            for kind, rate in self.rates.items()
            if rate.size < math.inf
        }
        return self._replace(rates={**self.rates, **rates})


class Loop(NamedTuple):
    """An innermost loop, or straight code as a loop of one trip. Each count is a total."""

    operations: Operations
    trips: float = 1
    entries: float = 1  # the times that it starts
    is_pipelined: bool = True
    carried: str | None = None  # the kind of operation whose result the next trip needs


def estimate(loops: Iterable[Loop], core: IssueModel) -> int:
    """Return the cycles that some loops take, one after another."""
    return math.ceil(sum(_loop_cycles(loop, core) for loop in loops))


def _loop_cycles(loop: Loop, core: IssueModel) -> float:
    busy: dict[str | None, float] = defaultdict(float)
    issued: dict[str, float] = defaultdict(float)
    for (kind, size), count in loop.operations.items():
        rate = core.rates[kind]
        instructions = max(1, math.ceil(size / rate.size))
        padding = rate.padding if size < rate.size else 0
        busy[rate.slot] += count * (instructions * rate.cycles + padding)
        issued[kind] += count
    calls = busy.pop(None, 0)
    busiest = max([loop.trips, *busy.values()])
    issue = busiest + core.conflicts * max(0, sum(busy.values()) - busiest)
    if loop.carried:
        issue = max(issue, loop.trips * (1 + core.rates[loop.carried].latency))
    # The longest chain in a trip is taken to have one operation of each kind.
    waits = loop.entries if loop.is_pipelined and not calls else loop.trips
    latency = sum(core.rates[kind].latency * min(count, waits) for kind, count in issued.items())
    return issue + latency + calls
