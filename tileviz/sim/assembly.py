"""Builds the live objects of a Machine: semaphores, buffers, wires, and a generator for each actor."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from tileviz.ir import nodes as n
from tileviz.kernels import STOCK, Kernel
from tileviz.machine import Binding, Channel, HostChannel, Machine, Processor, TileChannel
from tileviz.sim.calls import Callee
from tileviz.sim.codegen.actor import Compiled, Plan, compile_plan
from tileviz.sim.codegen.facts import Facts, facts_of
from tileviz.sim.descriptors import chain_steps
from tileviz.sim.host import Host, HostTensor, Queue, SharedBus, queue_steps
from tileviz.sim.liveness import Liveness, uses_of
from tileviz.sim.memory import Cell
from tileviz.sim.scheduler import Dependency, Flag, Scheduler, Task, Tokens
from tileviz.sim.streams import Step, Tap, Wire, receive, send

HOST = 0


class Assembly:
    """Everything but the host is running once this is made, as on a chip that has been configured.

    `semaphores` begins with the Machine's. Those of flags and streams follow.
    """

    def __init__(self, machine: Machine, live: Liveness) -> None:
        self.machine, self.live, self.scheduler = machine, live, Scheduler()
        self.semaphores = [Tokens(semaphore.initial) for semaphore in machine.semaphores]
        self.dependencies = [
            Dependency(s.node, s.wait, None, None, s.initial) for s in machine.semaphores
        ]
        self.flags = [Flag() for _ in machine.flags]
        self.cells = [self._cells(at) for at in range(len(machine.pools))]
        self.wires = [Wire(stream) for stream in machine.streams]
        self.queues: dict[int, Queue] = {}
        self.tasks: dict[int, Task] = {}
        self.compiled: dict[int, Compiled] = {}
        self._kernels = {kernel.name: kernel for kernel in machine.design.kernels}
        self._buses = [SharedBus(bus.bandwidth) for bus in machine.buses]
        processors = (actor for actor in machine.actors if isinstance(actor, Processor))
        self._users = Counter(pool for p in processors for pool in {b.pool for b in p.bindings})
        senders = {
            a.stream: at
            for at, a in enumerate(machine.actors)
            if isinstance(a, Channel) and a.sends
        }
        for at, actor in enumerate(machine.actors):
            if not isinstance(actor, Processor):
                self._start(at, self._channel(at, actor, senders[actor.stream]))
            elif at != HOST:
                self._start(at, self._processor(at, actor, 0, {}))

    def start_host(self, time: int, tensors: dict[str, HostTensor]) -> None:
        self.scheduler.finished.pop(HOST, None)
        self._start(HOST, self._processor(HOST, self.machine.host, time, tensors))

    def _start(self, actor: int, task: Task) -> None:
        self.tasks[actor] = task
        self.scheduler.start(task)

    def _cells(self, at: int) -> list[Cell]:
        pool = self.machine.pools[at]
        size, slots = pool.type.nbytes, range(pool.depth if at in self.live.pools else 0)
        return [Cell.holding(pool.type, pool.initial[slot * size :][:size]) for slot in slots]

    def _connect(self, actor: int, acquires: int | None, releases: int | None) -> None:
        if acquires is not None:
            self.dependencies[acquires] = self.dependencies[acquires]._replace(acquirer=actor)
        if releases is not None:
            self.dependencies[releases] = self.dependencies[releases]._replace(releaser=actor)

    def _add(self, tokens: Tokens, dependency: Dependency) -> None:
        self.semaphores.append(tokens)
        self.dependencies.append(dependency)

    def _channel(self, at: int, channel: TileChannel | HostChannel, sender: int) -> Task:
        machine, wire, live = self.machine, self.wires[channel.stream], at in self.live.channels
        fifo = wire.stream.fifo
        if isinstance(channel, HostChannel):
            bus = None if channel.bus is None else self._buses[channel.bus]
            self.queues[at] = Queue(at, channel, fifo, self.semaphores, bus, live)
            steps: Iterable[Step] = queue_steps(self.queues[at], self.scheduler, machine.chip.costs)
            for answer in (channel.places, channel.tokens):
                self._connect(HOST, answer, channel.tasks)
                self._connect(at, channel.tasks, answer)
        else:
            steps = chain_steps(channel, machine, self.semaphores, self.cells if live else None)
            for descriptor in channel.descriptors:
                self._connect(at, descriptor.acquire, descriptor.release)
        if channel.sends:
            return send(steps, wire, at, self.scheduler)
        tap = Tap(wire.stream.capacity, live=live)
        wire.taps.append(tap)
        self._add(tap.rooms, Dependency(fifo, "blocked", sender, at))
        self._add(tap.arrivals, Dependency(fifo, "starved", at, sender))
        return receive(steps, wire, tap, at, self.scheduler)

    def _processor(
        self, at: int, actor: Processor, time: int, tensors: dict[str, HostTensor]
    ) -> Task:
        facts, chip = facts_of(actor.program, actor.types), self.machine.chip
        calls = {p: s for p, s in enumerate(facts.statements) if isinstance(s, n.Call)}
        pools = [binding.pool for binding in actor.bindings]
        roles = [param.role for param in actor.program.params]
        slots = [slot for slot, pool in enumerate(pools) if pool is not None]
        plan = Plan(
            actor.program,
            actor.types,
            chip.costs,
            tuple((position, self._cycles(call, facts)) for position, call in calls.items()),
            self.live.kept[at],
            frozenset(s for s in slots if roles[s] == "buffer" and self._users[pools[s]] > 1),
            frozenset(s for s in slots if pools.count(pools[s]) > 1),
        )
        self.compiled[at] = compiled = compile_plan(plan)
        arguments = [
            tensors[binding.node] if role == "tensor" else self._argument(at, role, binding)
            for role, binding in zip(roles, actor.bindings, strict=True)
        ]
        callees = {p: self._callee(call, facts) for p, call in calls.items() if p in plan.kept}
        nodes = [binding.node for binding in actor.bindings]
        host = Host(self.scheduler, chip.costs)
        return compiled.start(self.scheduler, host, at, time, arguments, nodes, callees)

    def _argument(self, actor: int, role: n.Role, binding: Binding) -> Any:
        if role == "barrier":
            flags = [self.flags[at] for at in binding.flags]
            for flag in flags if actor != HOST else ():
                self._add(flag.tokens, Dependency(binding.node, "idle", actor, HOST))
            return flags
        if binding.pool is None:
            return [None if at is None else self.queues[at] for at in (binding.fill, binding.drain)]
        pool, cells = self.machine.pools[binding.pool], self.cells[binding.pool]
        if pool.free is None or pool.full is None:
            return cells[0] if cells else None
        take, give = (pool.full, pool.free) if role == "reader" else (pool.free, pool.full)
        self._connect(actor, take, give)
        return self.semaphores[take], self.semaphores[give], cells

    def _cycles(self, call: n.Call, facts: Facts) -> int:
        kernel, types = self._kernels[call.kernel], list(map(facts.type_of, call.args))
        stated = (
            kernel.model.cycles_for([t.shape for t in types])
            if call.cycles is None
            else call.cycles
        )
        if stated is None and kernel.stock:
            return STOCK[kernel.stock].cost(types, self.machine.chip.vector_unit)
        return stated or 0

    def _callee(self, call: n.Call, facts: Facts) -> Callee:
        kernel = self._kernels[call.kernel]
        function = model_of(kernel)
        assert function
        if kernel.options:
            function = functools.partial(function, **dict(kernel.options))
        return Callee(kernel.name, function, uses_of(call, kernel, facts))


def model_of(kernel: Kernel) -> Callable[..., object] | None:
    return STOCK[kernel.stock].function if kernel.stock else kernel.model.function
