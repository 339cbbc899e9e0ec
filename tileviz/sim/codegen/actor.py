"""Compiles a Program into a Python generator. Actors with equal Plans share one.

In the source, `t` is the actor's clock. For the port in slot 0, `c0` are its buffers, `i0` counts
the tokens taken and `g0` those given back; `in0`, `asked0` and `out0` are its semaphores' logs.
Variable 0 is `v0`, and `m[0]` says which of its elements are undefined.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from tileviz.ir import nodes as n
from tileviz.ir.indexing import steps
from tileviz.ir.scalar import operation_counts
from tileviz.ir.verify import ParamTypes
from tileviz.ir.walk import blocks, refs, statements
from tileviz.machine import Costs
from tileviz.sim.codegen import arithmetic
from tileviz.sim.codegen.expressions import Expressions
from tileviz.sim.codegen.facts import facts_of, synchronises
from tileviz.sim.codegen.holding import held_before_acquires
from tileviz.sim.codegen.lanes import is_vectorisable
from tileviz.sim.codegen.runtime import HELPERS
from tileviz.sim.scheduler import Task

FILE_NAME = "<tileviz actor>"
# A loop that might never block lets the others catch up after this many trips.
_BREATH = 1024


class Plan(NamedTuple):
    program: n.Program
    types: ParamTypes
    costs: Costs
    call_cycles: tuple[tuple[int, int], ...]  # by the position of each Call
    kept: frozenset[int]  # positions of the statements whose values are wanted
    shared: frozenset[int]  # slots of buffers that another actor also uses
    watched: frozenset[int]  # slots whose accesses are passed to `watch`
    looped: frozenset[int]  # slots of ports whose other end is this same actor


class Compiled(NamedTuple):
    """`start` makes one actor. Its arguments are those in `_Writer._function`."""

    start: Callable[..., Task]
    statement_at: tuple[int | None, ...]  # for each line of the source
    source: str


@lru_cache(maxsize=256)
def compile_plan(plan: Plan) -> Compiled:
    writer = _Writer(plan)
    source = "\n".join(writer.lines)
    namespace = {**HELPERS, **writer.code.constants}
    exec(compile(source, FILE_NAME, "exec"), namespace)
    return Compiled(namespace["actor"], (None, *writer.origins), source)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.facts = plan, facts_of(plan.program, plan.types)
        self.code = Expressions(self.facts)
        self.operations = operation_counts(plan.program, plan.types)
        self.call_cycles = dict(plan.call_cycles)
        self.held = held_before_acquires(plan.program.body)
        acquires = [s for s in self.facts.statements if isinstance(s, n.Acquire)]
        self.steady = {s.port for s in acquires if s.objects[0] in self.held}
        wanted: list[n.Node] = [self.facts.statements[at] for at in plan.kept]
        wanted += [
            i for s in self.facts.statements for i in self.facts.needed_indices(s, plan.watched)
        ]
        self.touched = {ref.base for node in wanted for ref in refs(node)}
        self.lines: list[str] = []
        self.origins: list[int | None] = []
        self.level, self.position, self.owed = 0, -1, 0
        self._function()

    def _function(self) -> None:
        with self._indented(
            "def actor(scheduler, host, actor, t, arguments, nodes, callees, watch, m, blind):"
        ):
            self._emit("me = yield", "yield", "wake = scheduler.ready.append")
            for slot, param in enumerate(self.plan.program.params):
                if param.role in ("reader", "writer"):
                    self._emit(
                        f"take, give, c{slot} = arguments[{slot}]",
                        f"in{slot}, asked{slot} = take.posted, take.asked",
                        f"parked{slot}, waiter{slot} = take.parked, give.parked",
                        f"out{slot}, i{slot}, g{slot} = give.posted, 0, 0",
                    )
                else:
                    self._emit(f"b{slot} = arguments[{slot}]")
            self._block(self.plan.program.body)
            self._stop()

    def _emit(self, *lines: str) -> None:
        self.lines += ["    " * self.level + line for line in lines]
        self.origins += [self.position if self.position >= 0 else None] * len(lines)

    def _pay(self) -> None:
        """Cycles add up at compile time, and reach the clock only when it is next read."""
        if self.owed:
            self._emit(f"t += {self.owed}")
            self.owed = 0

    @contextmanager
    def _indented(self, header: str, *, timed: bool = True) -> Iterator[None]:
        if timed:
            self._pay()
        self._emit(header)
        self.level, before = self.level + 1, len(self.lines)
        yield
        if timed:
            self._pay()
        if len(self.lines) == before:
            self._emit("pass")
        self.level -= 1

    def _stop(self) -> None:
        self._pay()
        self._emit("scheduler.finished[actor] = t", "yield")

    def _wait_turn(self) -> None:
        self._pay()
        self._emit("scheduler.wait_turn(t, actor, me)", "yield")

    def _block(self, block: n.Block) -> None:
        for statement in block:
            cycles = self._fixed_cycles(statement, self.position + 1)
            if cycles is not None:
                self._take_turn_for(statements((statement,)))
                self._compute(statement)
                self.owed += cycles
                continue
            self._take_turn_for([statement])
            self.position += 1
            self._emit(
                *self._guarded(statement, arithmetic.steering(statement, self.position, self.code))
            )
            self.owed += self.operations[self.position] * self.plan.costs.operation
            self._control(statement)

    def _take_turn_for(self, upcoming: Iterable[n.Stmt]) -> None:
        """Memory that another actor uses is read and written in the order of time."""
        if any(self.facts.slot_of(r) in self.plan.shared for s in upcoming for r in refs(s)):
            self._wait_turn()

    def _fixed_cycles(self, statement: n.Stmt, position: int) -> int | None:
        """What a statement costs, if it only computes and always costs the same."""
        own = self.operations[position] * self.plan.costs.operation
        if isinstance(statement, n.Let | n.Store | n.Call):
            return own + self.call_cycles.get(position, 0)
        if not isinstance(statement, n.For) or (trips := steps(statement)) is None:
            return None
        each = self._block_cycles(statement.body, position + 1)
        return None if each is None or trips[2**62 :] else each * len(trips)

    def _block_cycles(self, block: n.Block, position: int) -> int | None:
        total = 0
        for statement in block:
            if (cycles := self._fixed_cycles(statement, position)) is None:
                return None
            total, position = total + cycles, position + _size(statement)
        return total

    def _compute(self, statement: n.Stmt) -> None:
        """A statement of fixed cost, with no regard for time."""
        self.position += 1
        if isinstance(statement, n.For):
            self._compute_loop(statement)
            return
        lines: Iterable[str] = ()
        match statement if self.position in self.plan.kept else None:
            case n.Let() as let:
                lines = arithmetic.let(let, self.code)
            case n.Store() as store:
                lines = arithmetic.store(store, self.code)
            case n.Call() as call:
                lines = arithmetic.call(call, f"callees[{self.position}]", self.code)
        self._emit(*self._guarded(statement, lines))

    def _guarded(self, statement: n.Stmt, lines: Iterable[str]) -> Iterator[str]:
        """A statement's lines, after its bounds checks and with a report to whoever watches."""
        yield from arithmetic.bounds_checks(statement, self.code)
        if self._is_watched(statement):
            yield arithmetic.entry(statement, self.position, self.plan.watched, self.code)
        yield from lines
        if self._is_watched(statement):
            yield "watch(entry)"

    def _is_watched(self, statement: n.Stmt) -> bool:
        if len(self.plan.watched) == len(self.facts.slots):
            return isinstance(statement, n.Let | n.Store | n.Call) or bool(refs(statement))
        return any(self.facts.slot_of(ref) in self.plan.watched for ref in refs(statement))

    def _compute_loop(self, loop: n.For) -> None:
        inside, values = list(statements(loop.body)), steps(loop)
        checks = any(self._is_watched(s) or any(self.facts.doubtful_indices(s)) for s in inside)
        positions = range(self.position + 1, self.position + 1 + len(inside))
        if not values or (not checks and self.plan.kept.isdisjoint(positions)):
            self.position += len(inside)
        elif self.code.lanes or is_vectorisable(loop, self.facts):
            self._emit(arithmetic.lane(loop.var, values, self.code))
            for statement in loop.body:
                self._compute(statement)
            del self.code.lanes[loop.var]
        else:
            calls = any(isinstance(statement, n.Call) for statement in inside)
            weight = 1024 if calls else self._block_cycles(loop.body, self.position + 1)
            with self._indented(f"for v{loop.var} in bounded({values}, {weight}):", timed=False):
                for statement in loop.body:
                    self._compute(statement)

    def _control(self, statement: n.Stmt) -> None:
        slots, costs = self.facts.slots, self.plan.costs
        match statement:
            case n.For():
                self._loop(statement)
            case n.Forever() if not synchronises(statement.body):
                # Nothing can tell its later trips from its first, so it is parked after one.
                self._block(statement.body)
                self._stop()
            case n.Forever():
                with self._indented("while True:"):
                    with self._indented(f"for _ in {self.code.constant((None,) * _BREATH)}:"):
                        self._block(statement.body)
                    self._wait_turn()
            case n.If():
                with self._indented(f"if {self.code.value(statement.condition)}:"):
                    self._block(statement.body)
                with self._indented("else:"):
                    self._block(statement.otherwise)
            case n.Acquire():
                self._acquire(statement, slots[statement.port])
            case n.Release():
                self._release(statement, slots[statement.port])
            case n.Signal():
                self.owed += costs.operation
                self._wait_turn()
                self._emit(f"for flag in b{slots[statement.barrier]}:")
                value = int(statement.value)
                if statement.action == "wait":
                    self._emit(f"    t = yield from flag.wait({value}, actor, t, me, scheduler)")
                else:
                    start = "flag.value + " * (statement.action == "add")
                    self._emit(f"    flag.change({start}{value}, actor, t, scheduler)")
            case n.Transfer():
                self._pay()
                s, offset = statement, self.code.integer(statement.offset)
                details = self.code.constant((s.sizes, s.strides, s.wait, s.group, self.position))
                queue = f"b{slots[s.channel]}[{int(s.direction == 'drain')}]"
                args = f"{queue}, b{slots[s.tensor]}, int({offset}), {details}, t, me"
                self._emit(f"t = yield from host.transfer({args})")
            case n.Finish():
                self._pay()
                args = f"{int(statement.group)}, {bool(statement.wait)}, t, me"
                self._emit(f"t = yield from host.finish({args})")

    def _loop(self, loop: n.For) -> None:
        start, stop = self.code.integer(loop.start), self.code.integer(loop.stop)
        values, fixed = f"range({start}, {stop}, {int(loop.step)})", steps(loop)
        waits = synchronises(loop.body)
        if not waits:
            values = f"bounded({values}, {sum(map(_size, loop.body)) * self.plan.costs.operation})"
        with self._indented(f"for v{loop.var} in {values}:"):
            if waits and (fixed is None or fixed[_BREATH:]):
                with self._indented(f"if v{loop.var} // {int(loop.step)} % {_BREATH} == 1:"):
                    self._wait_turn()
            self._block(loop.body)

    def _acquire(self, acquire: n.Acquire, slot: int) -> None:
        count, held = len(acquire.objects), self.held.get(acquire.objects[0])
        self._pay()
        if slot in self.plan.looped:
            self._emit("wake(me)", "yield")
        if held is None:
            with self._indented(f"while i{slot} < g{slot} + {count}:"):
                self._take(slot)
            oldest = f"g{slot}"
        else:
            for _ in range(count - held):
                self._take(slot)
            oldest = f"i{slot} - {max(count, held)}"
        for at, var in enumerate(acquire.objects):
            if slot in self.plan.watched:
                self._emit(f"n{var} = {oldest} + {at}")
            if var in self.touched:
                self._emit(f"o{var} = c{slot}[({oldest} + {at}) % len(c{slot})]")

    def _take(self, slot: int) -> None:
        self._emit(
            f"asked{slot}.append(t)",
            f"if len(in{slot}) <= i{slot}:",
            f"    parked{slot}.append(me)",
            "    yield",
            f"u = in{slot}[i{slot}]",
            "if u > t: t = u",
            f"i{slot} += 1",
        )

    def _release(self, release: n.Release, slot: int) -> None:
        count = int(release.count)
        self.owed += self.plan.costs.release
        self._pay()
        if release.port not in self.steady:
            self._emit(
                f"if g{slot} + {count} > i{slot}:",
                f"    over_release({count}, i{slot} - g{slot}, nodes[{slot}])",
                f"g{slot} += {count}",
            )
        self._emit(
            f"out{slot}.append(t)" if count == 1 else f"out{slot}.extend([t] * {count})",
            f"if waiter{slot}: wake(waiter{slot}.pop())",
        )


def _size(statement: n.Stmt) -> int:
    return 1 + sum(_size(inner) for block in blocks(statement) for inner in block)
