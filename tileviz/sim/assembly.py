"""Brings a Machine to life: semaphores, buffers, wires, and a generator for each actor."""

import functools
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from tileviz.findings import NOWHERE, Source
from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.walk import statements
from tileviz.kernels import STOCK, Kernel
from tileviz.machine import HOST, Binding, HostChannel, Machine, Processor, TileChannel
from tileviz.sim.calls import Callee, call_cycles
from tileviz.sim.codegen.actor import Compiled, compile_plan
from tileviz.sim.codegen.plan import Plan
from tileviz.sim.copies import Traffic, await_all
from tileviz.sim.coprocessor import Coprocessor
from tileviz.sim.dependencies import dependencies_of
from tileviz.sim.descriptors import chain_steps
from tileviz.sim.host import Host, HostTensor, Queue, shared_buses
from tileviz.sim.leaping import Leaper
from tileviz.sim.liveness import Liveness, shared_pools, two_way_tensors, uses_of, watched_slots
from tileviz.sim.memory import Cell
from tileviz.sim.ordering import Messages, Ordering, Overheard, ParameterShadow, Shadow
from tileviz.sim.scheduler import Flag, Scheduler, Task, Tokens, frame_of
from tileviz.sim.shims import queue_steps
from tileviz.sim.streams import Step, Tap, Wire, receive, send
from tileviz.sim.watching import Entry, race_watcher


class Assembly:
    """Everything but the host is running once this is made, as on a chip that is configured."""

    def __init__(
        self, machine: Machine, live: Liveness, journal: bool, visits: bool = False
    ) -> None:
        self.machine, self.live, self.scheduler = machine, live, Scheduler()
        self.dependencies = dependencies_of(machine)
        self.semaphores = [Tokens(dependency.initial) for dependency in self.dependencies]
        self.cells = [self._cells(at) for at in range(len(machine.pools))]
        self.tainted: set[int] = set()  # pools that hold values from an earlier run
        self.wires = [Wire(stream) for stream in machine.streams]
        self.journals: dict[int, list[Entry]] = {}
        self.visits: dict[int, list[int]] | None = {} if visits else None
        self.masks: dict[int, dict[int, Any]] = {}  # for each processor, those of its variables
        self.blind: set[tuple[int, int]] = set()  # actors and statements steered by the undefined
        self.tasks: dict[int, Task] = {}
        self.host = Host(self.scheduler, machine.chip.costs)
        self._journal, self._shared = journal, shared_pools(machine)
        self._compiled: dict[str | None, tuple[Plan, Compiled]] = {}  # by node
        self.queues: dict[int, Queue] = {}
        self._kernels = {kernel.name: kernel for kernel in machine.design.kernels}
        self._buses = shared_buses(machine)
        self._shadows: dict[int | None, Shadow] = {}
        may_race = self._shared or two_way_tensors(machine) or machine.command_queues
        self.ordering = self._order() if may_race else None
        self.tensors: dict[str, HostTensor] = {}
        self.coprocessor: Coprocessor | None = None
        if machine.command_queues and self.ordering:
            self.coprocessor = Coprocessor(machine, self.semaphores, self.scheduler, self.ordering)
            self._shadows = self.coprocessor.shadows
        # In the order in which `dependencies_of` lists them.
        self._spare = iter(self.semaphores[len(machine.semaphores) :])
        self._flags = [Flag(next(self._spare), self.ordering) for _ in machine.flags]
        self.traffic = Traffic(machine)
        self.leaper = Leaper(machine, self.semaphores, self.wires, self.scheduler, self.tasks)
        # All of the state must be in the logs of semaphores and streams.
        is_on_bus = any(isinstance(a, HostChannel) and a.bus is not None for a in machine.actors)
        has_more = live.pools or live.channels or machine.flags or self.ordering or is_on_bus
        self._may_leap = not (has_more or journal or visits)
        for at, actor in enumerate(machine.actors):
            if not isinstance(actor, Processor):
                self._start(at, self._channel(at, actor))
            elif self.coprocessor and at != HOST:
                self._start(at, self.coprocessor.serve(at))
            elif at != HOST and not machine.banking:
                self._start(at, self._processor(at, actor, 0, {}))

    def start_host(self, time: int, tensors: dict[str, HostTensor]) -> None:
        self.scheduler.finished.pop(HOST, None)
        self.blind.clear()
        self.host = Host(self.scheduler, self.machine.chip.costs)
        if self.ordering:
            self.ordering.races.clear()
            for name in two_way_tensors(self.machine):
                shadow = Shadow(name, tensors[name].type.size, self.ordering)
                tensors = tensors | {name: tensors[name]._replace(shadow=shadow)}
        self.tensors = tensors
        for at, pool in enumerate(self.machine.pools):
            if pool.node in tensors and (cell := tensors[pool.node].cell):
                self.cells[at] = [cell]
        if self.machine.banking:
            self._launch(tensors)
        else:
            self._start(HOST, self._processor(HOST, self.machine.host, time, tensors))

    def _launch(self, tensors: dict[str, HostTensor]) -> None:
        """Starts workers that copy for themselves. The host only waits for them to end."""
        scheduler = self.scheduler
        for at, actor in enumerate(self.machine.actors):
            if isinstance(actor, Processor) and actor.done is not None:
                scheduler.endings[at] = self.semaphores[actor.done]
                self._start(at, self._processor(at, actor, 0, tensors))
        endings = list(scheduler.endings.values())
        self._start(HOST, await_all(endings, HOST, self.machine.chip.costs.token, scheduler))

    def dismantle(self) -> None:
        """Actors refer to themselves, so their buffers would otherwise wait for the collector."""
        for task in self.tasks.values():
            task.close()

    def waiting(self) -> dict[int, int]:
        """The semaphore that each parked actor waits for."""
        parked = (at for at, tokens in enumerate(self.semaphores) if tokens.parked)
        return {self.dependencies[at].acquirer or HOST: at for at in parked}

    def tokens_given(self) -> int:
        return sum(len(tokens.posted) for tokens in self.semaphores) + self.leaper.tokens_skipped

    def frame_of(self, actor: int) -> FrameType:
        return frame_of(self.tasks[actor])

    def statement_at(self, actor: int, line: int) -> tuple[int | None, Source]:
        """The position and the user's line of the statement behind a line of generated code."""
        processor = self.machine.actors[actor]
        if isinstance(processor, Processor) and processor.node in self._compiled:
            return self._located(actor, self._compiled[processor.node][1].statement_at[line])
        return None, NOWHERE

    def stopped_at(self, actor: int) -> tuple[int | None, Source]:
        """Likewise for an actor that waits."""
        if self.coprocessor and actor != HOST:
            return self._located(actor, self.coprocessor.doing.get(actor))
        return self.statement_at(actor, self.frame_of(actor).f_lineno)

    def program_of(self, actor: int) -> n.Program:
        """A queue's statements are among the host's."""
        processor = self.machine.actors[HOST if self.coprocessor else actor]
        assert isinstance(processor, Processor)
        return processor.program

    def _located(self, actor: int, position: int | None) -> tuple[int | None, Source]:
        if position is None:
            return None, NOWHERE
        return position, list(statements(self.program_of(actor).body))[position].source

    def _start(self, actor: int, task: Task) -> None:
        self.tasks[actor] = task
        self.scheduler.start(task)

    def _cells(self, at: int) -> list[Cell]:
        pool = self.machine.pools[at]
        is_own = at in self.live.pools and pool.node not in self.live.tensors
        size, slots = pool.type.nbytes, range(pool.depth if is_own else 0)
        return [Cell.holding(pool.type, pool.initial[slot * size :][:size]) for slot in slots]

    def _order(self) -> Ordering:
        """Makes every token carry what its giver knew."""
        machine = self.machine
        ordering = Ordering(len(machine.actors))
        for tokens, who in zip(self.semaphores, self.dependencies, strict=True):
            if who.carries_order and who.releaser is not None and who.acquirer is not None:
                tokens.posted = Messages(tokens.posted, ordering, who.releaser, who.acquirer)
        for at, sender in enumerate(machine.actors):
            if not isinstance(sender, Processor) and sender.sends:
                self.wires[sender.stream].times = Messages([0], ordering, at, at)
        for at in self._shared:
            pool = machine.pools[at]
            if any(binding.pool == at for binding in machine.host.bindings):
                self._shadows[at] = ParameterShadow(pool.node, self.cells[at][0], ordering)
            else:
                self._shadows[at] = Shadow(pool.node, pool.type.size, ordering)
        return ordering

    def _channel(self, at: int, channel: TileChannel | HostChannel) -> Task:
        machine, wire, live = self.machine, self.wires[channel.stream], at in self.live.channels
        if isinstance(channel, HostChannel):
            bus = None if channel.bus is None else self._buses[channel.bus]
            self.queues[at] = queue = Queue(
                at, channel, wire.stream.fifo, self.semaphores, bus, live
            )
            steps: Iterable[Step] = queue_steps(
                queue, self.scheduler, machine, self.leaper if self._may_leap else None
            )
        else:
            steps = chain_steps(channel, machine, self.semaphores, self.cells if live else None)
        if channel.sends:
            return send(steps, wire, at, self.scheduler)
        times = Overheard(wire.times, at) if isinstance(wire.times, Messages) else wire.times
        tap = Tap(next(self._spare), next(self._spare), times, wire.stream.capacity, live=live)
        wire.taps.append(tap)
        return receive(steps, wire, tap, at, self.scheduler)

    def _processor(
        self, at: int, actor: Processor, time: int, tensors: dict[str, HostTensor]
    ) -> Task:
        facts = facts_of(actor.program, actor.types)
        if not actor.instance:  # later instances share the first one's code
            plan = self._plan(at, actor, facts)
            self._compiled[actor.node] = plan, compile_plan(plan)
        plan, compiled = self._compiled[actor.node]
        arguments = [
            tensors[binding.node] if param.role == "tensor" else self._argument(param.role, binding)
            for param, binding in zip(actor.program.params, actor.bindings, strict=True)
        ]
        callees: dict[int, Any] = {}
        for position, step in enumerate(facts.statements):
            if isinstance(step, n.Call) and position in plan.kept:
                callees[position] = self._callee(step, facts)
            elif isinstance(step, n.Copy):
                tensor = arguments[facts.slots[step.tensor]].type
                shape = facts.type_of(step.local).shape
                callees[position] = self.traffic.timer(actor, step, tensor, shape)
            elif self.coprocessor:
                callees[position] = self.coprocessor.callee(position, step)
        memory = next(self._spare) if actor.paths else None
        nodes = [binding.node for binding in actor.bindings]
        watch = race_watcher(at, actor, self._kernels, self._shadows) if plan.watched else None
        if self._journal:
            watch = self.journals.setdefault(at, []).append
        context = (arguments, nodes, callees, watch, self.masks.setdefault(at, {}), self.blind)
        visits = None if self.visits is None else self.visits.setdefault(at, [])
        own = actor.instance, memory, visits
        return compiled.start(self.scheduler, self.host, at, time, *context, *own)

    def _plan(self, at: int, actor: Processor, facts: Facts) -> Plan:
        calls = {p: s for p, s in enumerate(facts.statements) if isinstance(s, n.Call)}
        pools = {slot: b.pool for slot, b in enumerate(actor.bindings) if b.pool is not None}
        queue = next(iter(self.machine.command_queues.values()), None)
        return Plan(
            actor.program,
            actor.types,
            self.machine.chip.costs,
            call_cycles=tuple(
                (p, call_cycles(call, facts, self.machine)) for p, call in calls.items()
            ),
            kept=self.live.kept[at],
            shared=frozenset(slot for slot, pool in pools.items() if pool in self._shared),
            watched=watched_slots(actor, self.machine, self._shared, self._journal),
            looped=frozenset(s for s in pools if list(pools.values()).count(pools[s]) > 1),
            is_instance=actor.instance is not None,
            is_visited=self.visits is not None,
            queue_costs=queue and queue.costs,
        )

    def _argument(self, role: n.Role, binding: Binding) -> Any:
        if role == "barrier":
            return [self._flags[at] for at in binding.flags]
        if binding.pool is None:
            return [None if at is None else self.queues[at] for at in (binding.fill, binding.drain)]
        pool, cells = self.machine.pools[binding.pool], self.cells[binding.pool]
        if pool.free is None or pool.full is None:
            return cells[0] if cells else None
        take, give = (pool.full, pool.free) if role == "reader" else (pool.free, pool.full)
        return self.semaphores[take], self.semaphores[give], cells

    def _callee(self, call: n.Call, facts: Facts) -> Callee:
        kernel = self._kernels[call.kernel]
        function = model_of(kernel)
        assert function
        if kernel.options:
            function = functools.partial(function, **dict(kernel.options))
        return Callee(kernel.name, function, uses_of(call, kernel, facts))


def model_of(kernel: Kernel) -> Callable[..., object] | None:
    return STOCK[kernel.stock].function if kernel.stock else kernel.model.function
