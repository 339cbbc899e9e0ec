"""Counts the arithmetic of a run: how often each statement ran, and what it does each time."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from tileviz.compiler import TracedKernel
from tileviz.design import Design
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.walk import blocks, operands, size_of, statements
from tileviz.kernels import copy, matmul, zero
from tileviz.kernels.linear import product_shape
from tileviz.machine import HOST, Machine, Processor
from tileviz.sim.engine import Engine, complete
from tileviz.sim.inputs import Inputs
from tileviz.sim.log import EventLog
from tileviz.sim.state import Probes

# These take a multiplier or more. All others are about as simple as an addition.
_MULTIPLYING = frozenset(
    [
        "multiply",
        "divide",
        "floor_divide",
        "remainder",
        "fmod",
        "power",
        "square",
        "sqrt",
        "exp",
        "log",
        "tanh",
        "sin",
        "cos",
    ]
)
_MOVING = (zero.stock, copy.stock, "aie.pass_through")  # kernels that do no arithmetic
_ENDLESS = 2**62


class Operation(NamedTuple):
    """A kind of arithmetic on one element."""

    unit: Literal["add", "multiply"]
    dtype: str


def count_operations(
    design: Design, machine: Machine, log: EventLog, inputs: Inputs
) -> Counter[Operation]:
    """Count a run's operations. A compiled design does its kernel's: padding is no useful work."""
    stock = {kernel.name: kernel.stock for kernel in design.kernels}
    if design.origin:
        kernel = TracedKernel.of(design)
        times = [times for _, _, times in unrolled(kernel.program.body)]
        executed = {facts_of(kernel.program, kernel.types): np.array(times, float)}
    else:
        executed = _executions(machine, log, inputs)
    total = Counter[Operation]()
    for facts, counts in executed.items():
        for statement, count in zip(facts.statements, counts.tolist(), strict=True):
            for kind, each in _operations(statement, facts, stock) if count else ():
                total[kind] += int(count) * each
    return +total


def releases(machine: Machine, log: EventLog, core: Processor) -> dict[str, range]:
    """Return the numbers of the objects that a core released in a run, by the name of its port."""
    found = {}
    for param, binding in zip(core.program.params, core.bindings, strict=True):
        pool = None if binding.pool is None else machine.pools[binding.pool]
        if pool and pool.free is not None and pool.full is not None and param.role != "remote":
            at = pool.free if param.role == "reader" else pool.full
            tokens, initial = log.tokens[at], machine.semaphores[at].initial
            found[param.name] = range(tokens.given_before - initial, tokens.given - initial)
    return found


def unrolled(
    block: n.Block, position: int = 0, times: int = 1
) -> Iterator[tuple[int, n.Stmt, int]]:
    """Yield every statement at any depth, with its position and how often the block runs it.

    A loop whose trips are not constant counts as one trip, and both sides of a condition count.
    """
    for statement in block:
        yield position, statement, times
        trips = steps(statement) if isinstance(statement, n.For) else None
        inside = tuple(inner for each in blocks(statement) for inner in each)
        trip_count = 1 if trips is None else len(trips[:_ENDLESS])
        yield from unrolled(inside, position + 1, times * trip_count)
        position += size_of((statement,))


def _executions(machine: Machine, log: EventLog, inputs: Inputs) -> dict[Facts, np.ndarray]:
    """Count how often each statement of each Program ran, on all the cores that run it."""

    @functools.cache
    def visits() -> Mapping[int, list[int]]:
        # A Device's later run is stood for by a second one.
        engine = Engine(machine, data=False, probes=Probes(visits=True))
        first = complete(engine.call(inputs)).log
        earlier = {at: len(each) for at, each in first.visits.items()} if first else {}
        again = complete(engine.call(inputs)).log if log.origin else first
        starts = earlier if log.origin else dict.fromkeys(earlier, 0)
        return {at: list(again.visits[at][start::2]) for at, start in starts.items() if again}

    found: dict[Facts, np.ndarray] = {}
    for at, core in machine.processors.items():
        facts = facts_of(core.program, core.types)
        if core.instance is None and _is_straight(core.program):
            ports = releases(machine, log, core).items()
            counts = _from_releases(core.program, tuple((port, r.stop) for port, r in ports))
            if log.origin and at != HOST:
                before = tuple((port, r.start) for port, r in ports)
                counts = counts - _from_releases(core.program, before)
        else:
            counts = _from_visits(facts, visits().get(at, []))
        found[facts] = found.get(facts, 0) + counts
    return found


@functools.lru_cache(maxsize=256)
def _is_straight(program: n.Program) -> bool:
    """Return whether a Program has no condition, and a constant number of trips in each loop."""
    return not any(
        isinstance(step, n.If) or (isinstance(step, n.For) and steps(step) is None)
        for step in statements(program.body)
    )


@functools.lru_cache(maxsize=256)
def _from_releases(program: n.Program, released: tuple[tuple[str, int], ...]) -> np.ndarray:
    """Count the statements that a straight Program ran up to the last of its releases."""
    left, counts = dict(released), np.zeros(size_of(program.body))
    delivered = counts.copy()

    def run(block: n.Block, position: int) -> bool:
        """Follow a block, and return whether it ends."""
        for step in block:
            if isinstance(step, n.Release):
                if left[step.port] < step.count:
                    return False
                left[step.port] -= step.count
                delivered[:] = counts
            counts[position] += 1
            if isinstance(step, n.For | n.Forever) and not loop(step, position + 1):
                return False
            position += size_of((step,))
        return True

    def loop(step: n.For | n.Forever, position: int) -> bool:
        trips = len((steps(step) or ())[:_ENDLESS]) if isinstance(step, n.For) else _ENDLESS
        inside, needs = list(unrolled(step.body, position)), Counter[str]()
        for _, each, times in inside:
            needs += Counter({each.port: each.count * times} if isinstance(each, n.Release) else {})
        if any(isinstance(each, n.Forever) for _, each, _ in inside):
            return not trips or run(step.body, position)
        if isinstance(step, n.Forever) and not needs:
            return False
        # All but the last of its whole trips are counted at once.
        whole = max(min([trips, *(left[port] // need for port, need in needs.items())]) - 1, 0)
        for at, _, times in inside:
            counts[at] += whole * float(times)
        left.update({port: left[port] - whole * need for port, need in needs.items()})
        return all(run(step.body, position) for _ in range(trips - whole))

    return counts if run(program.body, 0) else delivered


def _from_visits(facts: Facts, visited: list[int]) -> np.ndarray:
    """Count the statements that ran, from those begun. A plain loop's visit covers its body."""
    counts = np.bincount(np.array(visited, int), minlength=len(facts.statements)).astype(float)
    for at, step in enumerate(facts.statements):
        is_covering = isinstance(step, n.Region) or (isinstance(step, n.For) and steps(step))
        if is_covering and counts[at] and not counts[at + 1 : at + size_of((step,))].any():
            for inner, _, times in unrolled((step,), at):
                counts[inner] = counts[at] * times
    return counts


def _operations(
    statement: n.Stmt, facts: Facts, stock: Mapping[str, str | None]
) -> Iterator[tuple[Operation, int]]:
    """Yield a statement's arithmetic on data, without that of its blocks.

    Any call but a matrix product is taken to do one for each element of its largest argument.
    """
    if isinstance(statement, n.Let | n.Store):
        yield from _arithmetic(statement.value, facts)
    elif isinstance(statement, n.Call) and statement.args:
        types = [facts.type_of(argument) for argument in statement.args]
        if stock[statement.kernel] == matmul.stock:
            rows, inner, columns = product_shape(*(type.size for type in types))
            yield Operation("multiply", types[0].dtype), rows * inner * columns
            yield Operation("add", types[-1].dtype), rows * inner * columns
        elif stock[statement.kernel] not in _MOVING:
            largest = max(types, key=lambda type: type.size)
            yield Operation("multiply", largest.dtype), largest.size


def _arithmetic(expr: n.Expr, facts: Facts) -> Iterator[tuple[Operation, int]]:
    if isinstance(expr, n.Ref) or not facts.reads_memory(expr):
        return
    type = facts.type_of(expr)
    if isinstance(expr, n.Apply):
        inner = facts.type_of(expr.args[0]).shape[-1] if expr.op == "matmul" else 1
        if expr.op == "matmul" or expr.op in _MULTIPLYING:
            yield Operation("multiply", _operand_dtype(expr, facts)), inner * type.size
        if expr.op not in _MULTIPLYING:
            yield Operation("add", type.dtype), inner * type.size
    elif isinstance(expr, n.Reduce | n.CumulativeSum):
        yield Operation("add", type.dtype), facts.type_of(expr.value).size
    for operand in operands(expr):
        yield from _arithmetic(operand, facts)


def _operand_dtype(product: n.Apply, facts: Facts) -> str:
    """Return the widest type among a product's factors, before they were widened for it."""
    factors = (each.value if isinstance(each, n.Cast) else each for each in product.args)
    dtypes = [facts.type_of(each).dtype for each in factors if facts.reads_memory(each)]
    return max(dtypes, key=lambda dtype: numpy_dtype(dtype).itemsize)
