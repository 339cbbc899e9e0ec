"""Compiles a Program into a Python generator: its loops, its conditions and its waits.

In the source, `t` is the actor's clock and `b0` is the parameter in slot 0, unless that is a port.
Variable 0 is `v0`, and `m[0]` says which of its elements are undefined.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of, synchronises
from tileviz.ir.walk import refs, size_of, statements
from tileviz.sim.codegen import arithmetic, copying, issuing
from tileviz.sim.codegen.expressions import Expressions
from tileviz.sim.codegen.listing import Listing
from tileviz.sim.codegen.plan import Plan
from tileviz.sim.codegen.ports import Ports
from tileviz.sim.codegen.runtime import HELPERS
from tileviz.sim.codegen.stretches import Stretches
from tileviz.sim.scheduler import Task

FILE_NAME = "<tileviz actor>"
_PARAMETERS = (
    "scheduler, host, actor, t, arguments, nodes, callees, watch, m, blind, step, memory, visits"
)
# A loop that might never block lets the others catch up after this many trips.
_BREATH = 1024


class Compiled(NamedTuple):
    start: Callable[..., Task]  # makes one actor, from _PARAMETERS
    statement_at: tuple[int | None, ...]  # for each line of the source


@lru_cache(maxsize=256)
def compile_plan(plan: Plan) -> Compiled:
    writer = _Writer(plan)
    writer.function()
    namespace = {**HELPERS, **writer.code.constants}
    exec(compile("\n".join(writer.out.lines), FILE_NAME, "exec"), namespace)
    return Compiled(namespace["start"], (None, *writer.out.origins))


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.facts, self.out = plan, facts_of(plan.program, plan.types), Listing()
        self.code = Expressions(self.facts)
        self.stretches = Stretches(plan, self.code, self.out)
        queue_plan = plan._replace(costs=plan.queue_costs or plan.costs)
        self._queue_stretches = Stretches(queue_plan, self.code, self.out)
        self._openings = issuing.Openings(self.facts, plan.kept)
        self._region: int | None = None  # the position of the one that is being written
        self.ports = Ports(plan, self.facts, self.out)
        self.has_copies = any(isinstance(each, n.Copy) for each in self.facts.statements)

    def function(self) -> None:
        with self.out.indented(f"def start({_PARAMETERS}):"):
            self.out.emit("me = yield", "yield", "wake, due = scheduler.ready.append, 0")
            for slot, param in enumerate(self.plan.program.params):
                if param.role in ("reader", "writer"):
                    self.ports.open(slot)
                else:
                    self.out.emit(f"b{slot} = arguments[{slot}]")
            self.out.emit(*(f"v{var} = None" for var in self._openings.queued))
            body = self.plan.program.body
            if self.plan.is_instance and isinstance(grid := body[0], n.For):
                self.out.position += 1
                self.out.emit(f"v{grid.var} = step")
                body = grid.body
            self._block(body)
            self._stop()

    def _stop(self) -> None:
        self._await_copies()
        self.out.timed("scheduler.finish(actor, t)", "yield")

    def _await_copies(self) -> None:
        if self.has_copies:
            self.out.timed(*copying.AWAIT)

    def _wait_turn(self, method: str = "wait_turn") -> None:
        self.out.timed(f"scheduler.{method}(t, actor, me)", "yield")

    def _take_turn_for(self, upcoming: Iterable[n.Stmt]) -> None:
        """Memory that another actor uses is read and written in the order of time."""
        if any(self.facts.slot_of(r) in self.plan.shared for s in upcoming for r in refs(s)):
            self._wait_turn()

    def _block(self, block: n.Block) -> None:
        if self._region is None or self.stretches is self._queue_stretches:
            self._statements(block)
        else:
            self._issue(block)

    def _issue(self, block: n.Block) -> None:
        """Part of a region: each run of statements that needs no host is one instruction."""
        for is_hosts, piece in issuing.pieces(block, self.facts):
            if is_hosts:
                self._statements(piece)
                continue
            header, lines = self._openings.of(piece)
            hosts, self.stretches = self.stretches, self._queue_stretches
            with self.out.indented(header):
                self.out.emit(*lines)
                self._statements(piece)
                self.out.timed("return t")
            self.stretches = hosts
            self.out.emit(f"t = callees[{self._region}](work, t)")

    def _statements(self, block: n.Block) -> None:
        out = self.out
        for statement in block:
            if self.plan.is_visited and self.stretches is not self._queue_stretches:
                out.timed(f"visits += {out.position + 1}, t")
            if (cycles := self.stretches.fixed_cycles(statement, out.position + 1)) is not None:
                self._take_turn_for(statements((statement,)))
                self.stretches.write(statement)
                out.owed += -(-cycles // self.stretches.plan.costs.lanes)
                continue
            self._take_turn_for([statement])
            out.position += 1
            steering = arithmetic.steering(statement, out.position, self.code)
            out.emit(*self.stretches.guarded(statement, steering))
            out.owed += -(
                -self.stretches.own_cycles(out.position) // self.stretches.plan.costs.lanes
            )
            self._control(statement)

    def _control(self, statement: n.Stmt) -> None:
        out = self.out
        match statement:
            case n.For():
                self._loop(statement)
            case n.Forever() if not synchronises(statement.body, unless=n.Acquire):
                # No actor that waits can tell its later trips from its first, so it is parked.
                self._block(statement.body)
                self._stop()
            case n.Forever():
                with out.indented("while True:"):
                    with out.indented(f"for _ in {self.code.constant((None,) * _BREATH)}:"):
                        self._block(statement.body)
                    self._wait_turn("breathe")
            case n.If():
                with out.indented(f"if {self.code.condition(statement.condition)}:"):
                    self._block(statement.body)
                with out.indented("else:"):
                    self._block(statement.otherwise)
            case n.Acquire():
                self.ports.acquire(statement)
            case n.Copy():
                out.owed += self.plan.costs.task
                if not isinstance(self.facts.statements[out.position - 1], n.Copy):
                    self._wait_turn()
                moves = out.position in self.plan.kept
                out.timed(*copying.copy(statement, out.position, self.code, moves=moves))
            case n.Release():
                if not isinstance(self.facts.statements[out.position - 1], n.Release):
                    self._await_copies()
                self.ports.release(statement)
            case n.Signal():
                self._signal(statement)
            case n.Transfer():
                self._transfer(statement)
            case n.Region():
                self._region = out.position
                self._issue(statement.body)
                self._region = None
            case n.Sync() | n.Token() | n.CacheBarrier() if self.plan.queue_costs:
                out.timed(issuing.host_action(statement, out.position, self.code))
            case n.Finish(group, wait):
                args = f"{int(group)}, {bool(wait)}, {out.position}"
                out.timed(f"t = yield from host.finish({args}, t, me)")

    def _loop(self, loop: n.For) -> None:
        start, stop = self.code.integer(loop.start), self.code.integer(loop.stop)
        values, (low, high) = (
            f"range({start}, {stop}, {int(loop.step)})",
            self.facts.ranges[loop.var],
        )
        waits = synchronises(loop.body)
        if not waits:
            values = f"bounded({values}, {size_of(loop.body) * self.plan.costs.operation})"
        with self.out.indented(f"for v{loop.var} in {values}:"):
            if waits and high - low > _BREATH * abs(loop.step):
                with self.out.indented(f"if v{loop.var} // {int(loop.step)} % {_BREATH} == 1:"):
                    self._wait_turn("breathe")
            self._block(loop.body)

    def _signal(self, signal: n.Signal) -> None:
        value = int(signal.value)
        actions = {
            "wait": f"t = yield from flag.wait({value}, actor, t, me, scheduler)",
            "set": f"flag.change({value}, actor, t, scheduler)",
            "add": f"flag.change(flag.value + {value}, actor, t, scheduler)",
        }
        self.out.owed += self.plan.costs.operation
        self._wait_turn()
        self.out.emit(f"for flag in b{self.facts.slots[signal.barrier]}: {actions[signal.action]}")

    def _transfer(self, step: n.Transfer) -> None:
        slots, offset = self.facts.slots, self.code.integer(step.offset)
        details = (step.sizes, step.strides, step.wait, step.group, self.out.position)
        queue = f"b{slots[step.channel]}[{int(step.direction == 'drain')}]"
        args = f"{queue}, b{slots[step.tensor]}, int({offset}), {self.code.constant(details)}"
        self.out.timed(f"t = yield from host.transfer({args}, t, me)")
