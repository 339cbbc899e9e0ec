"""Writes the source that moves an actor's clock: its control flow, its waits and its costs."""

import itertools
from collections.abc import Iterable
from functools import lru_cache

from tileviz.ir import nodes as n
from tileviz.ir.facts import COPYING, Facts, facts_of, needs_host, queued_statements, synchronises
from tileviz.ir.walk import blocks, refs, size_of, statements, variables
from tileviz.sim.codegen.plan import Plan, SourceBuffer
from tileviz.sim.codegen.runtime import GLOBALS, GeneratedCode
from tileviz.sim.codegen.values import ValueWriter
from tileviz.sim.errors import GENERATED

# A loop that might never block lets the others catch up after this many trips.
_TRIPS_IN_A_TURN = 1024
_PROLOGUE = (
    "scheduler, actor = core.scheduler, core.actor",
    "arguments, callees = core.arguments, core.callees",
    "watch, m, visits, copy_waits = core.watch, core.masks, core.visits, core.copy_waits",
    "wake, due = scheduler.ready.append, 0",
)
# `due` is when the last copy under way ends, and `copy_waits` is the log of the waits for that.
_AWAIT_COPIES = (
    "if due > t:",
    "    copy_waits.asked.append(t)",
    "    copy_waits.posted.append(due)",
    "    t = due",
)


@lru_cache(maxsize=256)
def compile_plan(plan: Plan) -> GeneratedCode:
    """Write and compile the Python source for a Plan."""
    writer = _ControlWriter(plan)
    writer.function()
    out, namespace = writer.out, {**GLOBALS, **writer.values.constants}
    exec(compile("\n".join(out.lines), GENERATED, "exec"), namespace)
    return GeneratedCode(namespace["start"], (None, *out.origins), tuple(out.calls), out.saves)


class _ControlWriter:
    """Writes an actor's function: its loops and conditions, and the statements that wait."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.facts = plan, facts_of(plan.program, plan.types)
        self.out = SourceBuffer(plan)
        self.values = ValueWriter(plan, self.facts, self.out)
        self.prices = plan.prices(plan.costs)  # of the unit being written for
        self._own_prices = self.prices
        self._queue_prices = {number: plan.prices(costs) for number, costs in plan.queue_costs}
        lets = (s for s in queued_statements(self.facts) if isinstance(s, n.Let))
        self._queue_variables = {let.var for let in lets if let.var in self.facts.loaded}
        numbered = enumerate(self.facts.statements)
        self._skipped = {
            s.var for at, s in numbered if isinstance(s, n.Let) and at not in plan.kept
        }
        self._region: int | None = None  # the position of the one that is being written
        self.ports = _PortWriter(plan, self.facts, self.out)
        self.has_copies = any(isinstance(each, COPYING) for each in self.facts.statements)
        # The slots that a user's copies fill, and those that they send.
        self._filled, self._sent = set[int](), set[int]()
        for copy in self.facts.statements:
            if isinstance(copy, n.Multicast) or (isinstance(copy, n.Copy) and copy.shape):
                (self._filled if _fills(copy) else self._sent).add(self.facts.slot_of(copy.local))

    def function(self) -> None:
        with self.out.indented("def start(core, t):"):
            self.out.emit(*(("me = yield", "yield") if self.plan.is_actor else ()), *_PROLOGUE)
            for slot, param in enumerate(self.plan.program.params):
                if param.role in ("reader", "writer"):
                    self.ports.open(slot)
                elif param.role == "remote":  # `r0` numbers the copies into its buffers, `c0`
                    self.out.emit(f"c{slot}, r{slot} = arguments[{slot}], -1")
                else:
                    self.out.emit(f"b{slot} = arguments[{slot}]")
            self.out.emit(*(f"v{var} = None" for var in self._queue_variables))
            body = self.plan.program.body
            if self.plan.is_instance and isinstance(grid := body[0], n.For):
                self.out.position += 1
                self.out.emit(f"v{grid.var} = core.instance")
                body = grid.body
            self._block(body)
            self._stop()

    def _stop(self) -> None:
        self._await_copies()
        if self.plan.is_actor:
            self.out.timed("core.saved = ()", "scheduler.finish(actor, t)", "yield")

    def _await_copies(self) -> None:
        if self.has_copies:
            self.out.timed(*_AWAIT_COPIES)

    def _needs_copies(self, statement: n.Stmt) -> bool:
        """Return whether a statement must wait for the copies that are under way."""
        if not (self._filled or self._sent):
            return False
        if isinstance(statement, COPYING):
            busy = self._sent if _fills(statement) else self._filled
            return self.facts.slot_of(statement.local) in busy
        # A loop that waits or copies is judged statement by statement.
        inside = (statement,) if synchronises((statement,)) else statements((statement,))
        slots = {self.facts.slot_of(ref) for each in inside for ref in refs(each)}
        return isinstance(statement, n.Signal) or not slots.isdisjoint(self._filled | self._sent)

    def _wait_turn(self, method: str = "wait_turn") -> None:
        self.out.timed(f"scheduler.{method}(t, actor, me)", "yield")

    def _take_turn_for(self, upcoming: Iterable[n.Stmt]) -> None:
        """Wait until it is this actor's time, if it is about to touch memory that others use."""
        if any(self.facts.slot_of(r) in self.plan.shared for s in upcoming for r in refs(s)):
            self._wait_turn()

    def _block(self, block: n.Block) -> None:
        if self._region is None or self.prices is not self._own_prices:
            self._statements(block)
        else:
            self._issue(block)

    def _issue(self, block: n.Block) -> None:
        """Write part of a queue's region. Each run that needs no host is one instruction."""
        is_divided = any(map(needs_host, block))

        def is_hosts(statement: n.Stmt) -> bool:
            is_index = isinstance(statement, n.Let) and statement.var not in self.facts.loaded
            return needs_host(statement) or (is_divided and is_index)

        for on_host, run in itertools.groupby(block, is_hosts):
            (self._statements if on_host else self._instruction)(tuple(run))

    def _instruction(self, block: n.Block) -> None:
        """Write and issue a function `work`, which holds the host's variables as they are now.

        A queue's own variables are nonlocal, so that they last from one instruction to the next.
        """
        inside = list(statements(block))
        own = {s.var for s in inside if isinstance(s, n.Let | n.For)}
        used = {var for s in inside for var in variables(s)}
        held = sorted(used - own - self._queue_variables - self._skipped)
        masked = [var for var in held if var in self.facts.loaded]
        defaults = [f", v{var}=v{var}" for var in held]
        defaults += [f", m{var}=m.get({var})" for var in masked]
        region = self.facts.statements[self._region or 0]
        assert isinstance(region, n.Region)
        self.prices = self._queue_prices[region.queue]
        with self.out.indented(f"def work(t, watch, m{''.join(defaults)}):"):
            self.out.emit(*(f"nonlocal v{var}" for var in sorted(own & self._queue_variables)))
            self.out.emit(*(f"m[{var}] = m{var}" for var in masked))
            self._statements(block)
            self.out.timed("return t")
        self.prices = self._own_prices
        self.out.emit(f"t = {self.out.callee(self._region)}(work, t)")

    def _statements(self, block: n.Block) -> None:
        out, prices = self.out, self.prices
        for statement in block:
            if self.plan.is_visited and prices is self._own_prices:
                out.timed(f"visits += {out.position + 1}, t")
            if self._needs_copies(statement):
                self._await_copies()
            if (cycles := prices.fixed_cycles(statement, out.position + 1)) is not None:
                self._take_turn_for(statements((statement,)))
                self.values.write(statement, prices.block_cycles)
                out.owed += prices.on_all_lanes(cycles)
                continue
            self._take_turn_for([statement])
            out.position += 1
            if isinstance(statement, n.Multicast):
                self._multicast(statement)
                continue
            out.emit(*self.values.checked(statement, self.values.undefined_control(statement)))
            out.owed += prices.on_all_lanes(prices.own_cycles(out.position))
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
                turn = self.values.constant((None,) * _TRIPS_IN_A_TURN)
                with out.indented("while True:"):
                    with out.indented(f"for _ in {turn}:"):
                        self._block(statement.body)
                    self._wait_turn("yield_turn")
            case n.If():
                with out.indented(f"if {self.values.condition(statement.condition)}:"):
                    self._block(statement.body)
                with out.indented("else:"):
                    self._block(statement.otherwise)
            case n.Acquire():
                self.ports.acquire(statement)
            case n.Copy():
                self._copy(statement)
            case n.Release():
                if not isinstance(self.facts.statements[out.position - 1], n.Release):
                    self._await_copies()
                self.ports.release(statement)
            case n.Signal():
                self._signal(statement)
            case n.Transfer():
                offset = self.values.integer(statement.offset)
                self._block_on(f"{out.callee()}(int({offset}), t, me)")
            case n.Region():
                self._region = out.position
                self._issue(statement.body)
                self._region = None
            case n.Sync() if self.plan.syncs:
                self._block_on(f"{out.callee()}(t, me)")
            case n.Sync():
                self._await_copies()
            case n.Finish() | n.Launch():
                self._block_on(f"{out.callee()}(t, me)")
            case n.Token() if self.plan.queue_costs:
                out.timed(f"t = {out.callee()}(t)")
            case n.CacheBarrier() if self.plan.queue_costs:
                start, count = map(self.values.integer, (statement.start, statement.count))
                out.timed(f"t = {out.callee()}(int({start}), int({count}), t)")

    def _copy(self, copy: n.Copy) -> None:
        """Start a copy. Copies are under way together, until the worker next releases an object."""
        out = self.out
        out.owed += self.plan.costs.task
        if copy.shape or not isinstance(self.facts.statements[out.position - 1], n.Copy):
            self._wait_turn()
        corner = "".join(f"{self.values.integer(start)}, " for start in copy.start)
        out.timed(f"corner = {corner}", f"u = {out.callee()}(t, corner)", "if u > due: due = u")
        if out.position in self.plan.kept:
            out.emit(*self.values.copy(copy))

    def _multicast(self, multicast: n.Multicast) -> None:
        out, is_kept = self.out, self.out.position in self.plan.kept
        out.owed += self.plan.costs.task
        self._wait_turn()
        for slot in dict.fromkeys(map(self.facts.slot_of, multicast.targets)):
            if self.plan.program.params[slot].role == "remote":
                out.emit(f"r{slot} += 1")
                if is_kept:
                    out.emit(f"b{slot} = c{slot}[r{slot} % len(c{slot})]")
        out.emit(
            *self.values.checked(multicast, self.values.multicast(multicast) if is_kept else ())
        )
        out.timed(f"u = {out.callee()}(t)", "if u > due: due = u")

    def _block_on(self, call: str) -> None:
        self.out.timed(self.out.save(), f"t = yield from {call}")

    def _loop(self, loop: n.For) -> None:
        start, stop = self.values.integer(loop.start), self.values.integer(loop.stop)
        values = f"range({start}, {stop}, {int(loop.step)})"
        low, high = self.facts.ranges[loop.var]
        waits = synchronises(loop.body)
        if not waits:
            values = f"bounded({values}, {size_of(loop.body) * self.plan.costs.operation})"
        with self.out.indented(f"for v{loop.var} in {values}:"):
            if waits and high - low > _TRIPS_IN_A_TURN * abs(loop.step):
                with self.out.indented(
                    f"if v{loop.var} // {int(loop.step)} % {_TRIPS_IN_A_TURN} == 1:"
                ):
                    self._wait_turn("yield_turn")
            self._block(loop.body)

    def _signal(self, signal: n.Signal) -> None:
        self.out.owed += self.plan.costs.operation
        self._wait_turn()
        with self.out.indented(f"for lock in b{self.facts.slots[signal.barrier]}:"):
            if signal.action in ("set", "add"):
                method = "set" if signal.action == "set" else "add"
                self.out.emit(f"lock.{method}({int(signal.value)}, actor, t)")
            else:
                subtracts = signal.action != "wait"
                self._block_on(f"lock.wait({int(signal.value)}, {subtracts}, actor, t, me)")


def _fills(copy: n.Copy | n.Multicast) -> bool:
    return isinstance(copy, n.Copy) and copy.direction == "read"


class _PortWriter:
    """Writes acquires and releases.

    For the port in slot 0, `c0` are its buffers, `i0` counts the tokens taken and `g0` those given
    back. `in0`, `asked0` and `out0` are its semaphores' logs. Object 1 is `o1`, and is number `n1`.
    """

    def __init__(self, plan: Plan, facts: Facts, out: SourceBuffer) -> None:
        self.plan, self.slots, self.out = plan, facts.slots, out
        self._held = _held_before_acquires(plan.program.body)
        acquires = (s for s in facts.statements if isinstance(s, n.Acquire))
        self._steady = {s.port for s in acquires if s.objects[0] in self._held}
        wanted: list[n.Node] = [facts.statements[at] for at in plan.kept]
        wanted += [i for s in facts.statements for i in facts.needed_indices(s, plan.watched)]
        self._touched = {ref.base for node in wanted for ref in refs(node)}

    def open(self, slot: int) -> None:
        self.out.emit(
            f"take{slot}, give{slot}, c{slot} = arguments[{slot}]",
            f"in{slot}, asked{slot} = take{slot}.posted, take{slot}.asked",
            f"out{slot} = give{slot}.posted",
            f"i{slot} = g{slot} = 0",
        )

    def acquire(self, acquire: n.Acquire) -> None:
        out, slot = self.out, self.slots[acquire.port]
        count, held = len(acquire.objects), self._held.get(acquire.objects[0])
        if slot in self.plan.looped:
            # Its own tokens never make it block, and it must not run for ever in one turn.
            out.emit("wake(me)", "yield")
        if held is None:
            with out.indented(f"while i{slot} < g{slot} + {count}:"):
                self._take(slot)
            oldest = f"g{slot}"
        else:
            for _ in range(count - held):
                self._take(slot)
            oldest = f"i{slot} - {max(count, held)}"
        for at, var in enumerate(acquire.objects):
            number = f"{oldest} + {at}" if at else oldest
            if slot in self.plan.watched:
                out.emit(f"n{var} = {number}")
            if var in self._touched:
                out.emit(f"o{var} = c{slot}[({number}) % len(c{slot})]")

    def release(self, release: n.Release) -> None:
        slot, count = self.slots[release.port], int(release.count)
        if release.port not in self._steady:
            self.out.emit(
                f"if g{slot} + {count} > i{slot}:",
                f"    over_release({count}, i{slot} - g{slot}, core.node({slot}))",
                f"g{slot} += {count}",
            )
        if slot not in self.plan.rendezvous:
            self.out.owed += self.plan.costs.release
        if not self._frees_on_asking(slot):
            self._give(slot, count)
        self.out.owed += dict(self.plan.cycles_after).get(self.out.position, 0)

    def _frees_on_asking(self, slot: int) -> bool:
        return slot in self.plan.rendezvous and self.plan.program.params[slot].role == "reader"

    def _give(self, slot: int, count: int) -> None:
        self.out.timed(
            f"out{slot}.append(t)" if count == 1 else f"out{slot}.extend([t] * {count})",
            f"if (u := give{slot}.parked) is not None: wake(u); give{slot}.parked = None",
        )

    def _take(self, slot: int) -> None:
        if self._frees_on_asking(slot):
            self._give(slot, 1)
        self.out.timed(
            f"asked{slot}.append(t)",
            f"if len(in{slot}) <= i{slot}:",
            f"    take{slot}.parked = me",
            f"    {self.out.save()}",
            "    yield",
            f"    t = asked{slot}[i{slot}]",  # fast-forwarding may have moved it on
            f"if (u := in{slot}[i{slot}]) > t: t = u",
            f"i{slot} += 1",
        )


def _held_before_acquires(body: n.Block) -> dict[int, int]:
    """Return how many objects are already held at each Acquire, by its first object.

    Ports whose count varies from pass to pass, or goes negative, are left out.
    """
    counts: dict[int, tuple[str, int]] = {}
    varying: set[str] = set()

    def walk(block: n.Block, held: dict[str, int]) -> dict[str, int]:
        for statement in block:
            if isinstance(statement, n.Acquire):
                before = held.get(statement.port, 0)
                counts[statement.objects[0]] = statement.port, before
                held[statement.port] = max(before, len(statement.objects))
            elif isinstance(statement, n.Release):
                held[statement.port] = held.get(statement.port, 0) - statement.count
                varying.update([statement.port] if held[statement.port] < 0 else [])
            for inner in blocks(statement):
                after = walk(inner, dict(held))
                varying.update(port for port, count in after.items() if count != held.get(port, 0))
        return held

    walk(body, {})
    return {var: count for var, (port, count) in counts.items() if port not in varying}
