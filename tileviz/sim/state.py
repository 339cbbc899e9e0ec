"""SimState: everything that changes while a Machine runs, and a task for each of its actors."""

import functools
import itertools
from collections.abc import Callable, Iterable, Set
from typing import Any, NamedTuple

from tileviz.compiler.cycles import known_cycles
from tileviz.findings import Source
from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.walk import statements
from tileviz.layout import Shape, clipped
from tileviz.machine import (
    HOST,
    Binding,
    Channel,
    Costs,
    HostChannel,
    LaunchGroup,
    Machine,
    Processor,
    Routine,
    TileChannel,
)
from tileviz.sim.calls import callee_for
from tileviz.sim.codegen import CoreState, Plan, compile_plan
from tileviz.sim.command_queues import CommandQueues
from tileviz.sim.copies import CopyEngine
from tileviz.sim.dma import chain_steps, transfer_steps
from tileviz.sim.fast_forward import FastForward
from tileviz.sim.host import HostState, HostTensor, TransferQueue
from tileviz.sim.journal import Journal
from tileviz.sim.liveness import (
    Liveness,
    contested_tensors,
    shared_pools,
    two_way_tensors,
    watched_slots,
)
from tileviz.sim.lockstep import LockStepState
from tileviz.sim.memory import BufferState
from tileviz.sim.on_chip_copies import OnChipCopies
from tileviz.sim.race_detector import (
    BoxShadow,
    ClockedLog,
    ClockedReader,
    MemoryAccess,
    RaceDetector,
    Shadow,
    ValueShadow,
    race_watcher,
)
from tileviz.sim.rendezvous import with_rendezvous
from tileviz.sim.scheduler import BarrierState, LockState, Pause, Scheduler, Task, Tokens
from tileviz.sim.streams import DmaStep, Receiver, StreamState, receive, send
from tileviz.trace import Dependency


class Probes(NamedTuple):
    """What to note in a run, besides the usual log."""

    journal: bool = False  # every access that the cores make
    visits: bool = False  # every statement that they begin
    attach: "Callable[[SimState], None] | None" = None  # called just before each run


class SimState:
    """A configured chip. All but the host, and the cores that each run starts, is running."""

    def __init__(self, machine: Machine, live: Liveness, probes: Probes) -> None:
        self.machine, self.live, self.probes, self.scheduler = machine, live, probes, Scheduler()
        self.kernels = {kernel.name: kernel for kernel in machine.kernels}
        self.tasks: dict[int, Task] = {}
        self.cores: dict[int, CoreState] = {}
        self.cells = [self._cells(at) for at in range(len(machine.pools))]
        self.tensors: dict[str, HostTensor] = {}
        self.tainted: set[int] = set()  # pools that hold values from an earlier run
        self.journals: dict[int, list[Journal]] = {}
        self._serials = itertools.count()
        self.visits: dict[int, list[int]] = {}
        self.undefined_branches: list[tuple[int, Source]] = []  # of routines that have ended

        self.shared = shared_pools(machine)
        self._contested = contested_tensors(machine)
        may_race = self.shared or self._contested or two_way_tensors(machine) or machine.queues
        self.races = RaceDetector(len(machine.actors)) if may_race else None
        self.shadows: dict[int | None, Shadow] = dict(self._shadows())

        self.dependencies: list[Dependency] = []
        self.semaphores: list[Tokens] = []  # one for each dependency
        self._wakers: dict[Tokens, Set[int]] = {}  # of those that have no one releaser
        takers, givers = machine.endpoints()
        for at, (node, wait, initial) in enumerate(machine.semaphores):
            self._add(Dependency(node, wait, takers.get(at), givers.get(at), initial))
        self.locks = [self._lock(at) for at in range(len(machine.locks))]
        self.barriers = self._barriers()
        self.free_at = [0.0] * len(machine.buses)  # when each bus is next free
        self.streams = [StreamState(each, machine.buses, self.free_at) for each in machine.streams]
        self.copies = CopyEngine(machine, self.free_at)
        self._on_chip = OnChipCopies(machine, self.free_at, self.copies.logs)
        self.host = HostState(self.scheduler, machine.chip.costs)
        self.transfer_queues: dict[int, TransferQueue] = {}
        self.queues = CommandQueues(machine, self.semaphores, self.scheduler, self.races)
        self.shadows.update(self.queues.shadows)
        self.lockstep = LockStepState(machine, self.semaphores, self.scheduler)
        self.fast_forward = FastForward(
            machine, self.semaphores, self.streams, self.scheduler, self.cores
        )
        self._plans: dict[tuple[str | None, int], Plan] = {}
        self._start_configured()

    def start_run(self, time: int, tensors: dict[str, HostTensor]) -> None:
        """Start the host, and the cores that it starts."""
        machine, scheduler = self.machine, self.scheduler
        scheduler.finished.pop(HOST, None)
        scheduler.barriers = []
        for core in self.cores.values():
            core.undefined_branches.clear()
        self.host = HostState(scheduler, machine.chip.costs)
        self.tensors = dict(tensors)
        if self.races:
            self.races.races.clear()
            shadows: dict[str, Shadow] = {
                name: BoxShadow(name, cell, self.races) for name, cell in self._contested.items()
            }
            for name in two_way_tensors(machine):
                shadows[name] = Shadow(name, tensors[name].type.size, self.races)
            for name, shadow in shadows.items():
                self.tensors[name] = tensors[name]._replace(shadow=shadow)
        for at, pool in enumerate(machine.pools):
            if pool.node in tensors and (cell := tensors[pool.node].cell):
                self.cells[at] = [cell.retyped(pool.type)]
        awaited = []
        for at, actor in machine.processors.items():
            if actor.start is not None:
                self._start(at, self._when_launched(at, actor, self.semaphores[actor.start]))
            elif actor.done is not None:
                awaited.append(self.semaphores[actor.done])
                scheduler.endings[at] = awaited[-1]
                self._start(at, self._processor(at, actor, time + machine.chip.costs.start))
        awaited += self._endings(machine.launches[-1]) if machine.launches else []
        if group := machine.lockstep:
            awaited.append(self.semaphores[group.done])
            compute = self._routine if self.live.runs_routines else None
            self._start(group.actors[0], self.lockstep.run(time, compute))

        def await_cores(now: int) -> None:
            self.cores.pop(HOST, None)
            self._start(HOST, self.host.await_all(awaited, now))

        # A host's Program that works on tensors in place only lists what the cores do.
        held = (binding for binding in machine.host.bindings if binding.pool is not None)
        is_listing = group or any(binding.node in tensors for binding in held)
        if awaited and (is_listing or not (machine.host.bindings or machine.launches)):
            await_cores(time)
            return
        if awaited:
            scheduler.sequels[HOST] = await_cores
        self._start(HOST, self._processor(HOST, machine.host, time))

    def _when_launched(self, at: int, actor: Processor, start: Tokens) -> Task:
        """Be a core until its launch begins, and then start its Program."""
        me = yield
        yield
        now = yield from self.scheduler.take(start, 0, me)
        if actor.done is not None:
            self.scheduler.endings[at] = self.semaphores[actor.done]
        self._start(at, self._processor(at, actor, now))
        yield

    def _endings(self, launch: LaunchGroup) -> list[Tokens]:
        cores = (self.machine.processors.get(at) for at in launch.actors)
        return [self.semaphores[core.done] for core in cores if core and core.done is not None]

    def _launch(self, name: str, now: int, me: Task) -> Pause:
        """Await the cores of the launch before, and start those of another."""
        launches = self.machine.launches
        at = [launch.name for launch in launches].index(name)
        for tokens in self._endings(launches[at - 1]) if at else ():
            now = yield from self.scheduler.take(tokens, now, me)
        self.host.launched.append(now)
        now += launches[at].cycles
        for core in map(self.machine.processors.get, launches[at].actors):
            if core and core.start is not None:
                self.scheduler.give(
                    self.semaphores[core.start], now + self.machine.chip.costs.start
                )
        return now

    def final_tensors(self) -> dict[str, BufferState]:
        """Return each tensor whose values were computed, as it is now."""
        in_place = {pool.node: self.cells[at] for at, pool in enumerate(self.machine.pools)}
        interiors = {tensor.name: tensor.interior for tensor in self.machine.tensors}
        return {
            name: in_place.get(name, [tensor.cell])[0].retyped(tensor.type).cropped(interiors[name])
            for name, tensor in self.tensors.items()
            if tensor.cell
        }

    def close(self) -> None:
        """End the tasks, which refer to themselves and would keep their buffers alive."""
        for task in self.tasks.values():
            task.close()
        self.cores.clear()

    def waiting(self) -> dict[int, int]:
        """Return the dependency that each parked actor waits for."""
        parked = (at for at, tokens in enumerate(self.semaphores) if tokens.parked)
        return {self.dependencies[at].acquirer or HOST: at for at in parked}

    def wakers(self, dependency: int) -> Set[int]:
        """Return the actors that could end a wait for a dependency."""
        releaser = self.dependencies[dependency].releaser
        return self._wakers.get(
            self.semaphores[dependency], set() if releaser is None else {releaser}
        )

    def progress(self) -> int:
        """Count the tokens given and the lock-step steps taken, since the chip was configured."""
        given = sum(len(tokens.posted) for tokens in self.semaphores)
        return given + self.fast_forward.tokens_skipped + self.lockstep.position

    def _cells(self, at: int) -> list[BufferState]:
        pool = self.machine.pools[at]
        is_own = at in self.live.pools and pool.node not in self.live.tensors
        size, slots = pool.type.nbytes, range(pool.depth if is_own else 0)
        return [
            BufferState.holding(pool.type, pool.initial[slot * size :][:size]) for slot in slots
        ]

    def _shadows(self) -> Iterable[tuple[int, Shadow]]:
        for at in self.shared:
            assert self.races
            pool, is_hosts = (
                self.machine.pools[at],
                at in (b.pool for b in self.machine.host.bindings),
            )
            if (cells := self.cells[at]) and pool.free is None:
                yield at, ValueShadow(pool.node, cells[0], self.races, is_parameter=is_hosts)
            else:
                yield at, Shadow(pool.node, pool.depth * pool.type.size, self.races)

    def _add(self, dependency: Dependency, *, orders: bool = True) -> Tokens:
        """Add something to wait for. If it `orders`, its tokens carry their giver's clock."""
        tokens, giver, taker = Tokens(dependency.initial), dependency.releaser, dependency.acquirer
        if self.races and orders and giver is not None and taker is not None:
            tokens.posted = ClockedLog(tokens.posted, self.races, giver, taker)
        self.dependencies.append(dependency)
        self.semaphores.append(tokens)
        return tokens

    def _lock(self, at: int) -> LockState:
        node, initial = self.machine.locks[at]
        users = [
            (actor, step.action, core.bound[step.barrier].latency)
            for actor, core in self.machine.processors.items()
            if any(at in binding.locks for binding in core.bindings)
            for step in statements(core.program.body)
            if isinstance(step, n.Signal) and at in core.bound[step.barrier].locks
        ]
        givers = {actor: latency for actor, action, latency in users if action in ("set", "add")}
        logs = {}
        for waiter in dict.fromkeys(a for a, action, _ in users if action in ("wait", "acquire")):
            giver = next((actor for actor in givers if actor != waiter), HOST)
            logs[waiter] = self._add(Dependency(node, "barrier", waiter, giver), orders=False)
            # An acquire changes the value too.
            self._wakers[logs[waiter]] = {actor for actor, action, _ in users if action != "wait"}
        return LockState(initial, logs, givers, self.scheduler, self.races)

    def _barriers(self) -> dict[int, BarrierState]:
        """Return the barrier at which each actor of a SyncGroup waits."""
        found = {}
        for node, actors, cycles in self.machine.sync_groups:
            first = len(self.dependencies)
            logs = {at: self._add(Dependency(node, "barrier", at, None)) for at in actors}
            self._wakers.update(dict.fromkeys(logs.values(), frozenset(actors)))
            barrier = BarrierState(cycles, logs, first, self.scheduler, self.races)
            found.update(dict.fromkeys(actors, barrier))
        return found

    def _start_configured(self) -> None:
        machine = self.machine
        senders = {each.stream: at for at, each in machine.channels.items() if each.sends}
        for stream, at in senders.items() if self.races else ():
            assert self.races
            self.streams[stream].times = ClockedLog([0], self.races, at, at)
        may_skip = self._may_fast_forward()
        for at, actor in enumerate(machine.actors):
            if isinstance(actor, Channel):
                self._start(at, self._channel(at, actor, senders[actor.stream], may_skip))
            elif isinstance(actor, Processor) and at != HOST and actor.done is actor.start is None:
                self._start(at, self._processor(at, actor, 0))

    def _may_fast_forward(self) -> bool:
        """Return whether all that changes is in the logs of semaphores and streams."""
        channels, live, probes = self.machine.channels.values(), self.live, self.probes
        is_contended = any(isinstance(each, HostChannel) and each.is_contended for each in channels)
        is_contended |= any(stream.contended for stream in self.machine.streams)
        is_contended |= any(c.paths or c.on_chip_paths for c in self.machine.processors.values())
        is_watched = self.races or probes.journal or probes.visits
        has_locks = self.locks or self.barriers
        return not (live.pools or live.channels or has_locks or is_contended or is_watched)

    def _start(self, actor: int, task: Task) -> None:
        self.tasks[actor] = task
        self.scheduler.start(task)

    def _channel(self, at: int, channel: Channel, sender: int, may_skip: bool) -> Task:
        machine, stream, is_live = (
            self.machine,
            self.streams[channel.stream],
            at in self.live.channels,
        )
        fifo = stream.spec.fifo
        if isinstance(channel, HostChannel):
            queue = TransferQueue(at, channel, fifo, self.semaphores, self.free_at, is_live)
            self.transfer_queues[at] = queue
            skipping = self.fast_forward if may_skip else None
            steps: Iterable[DmaStep] = transfer_steps(queue, self.scheduler, machine, skipping)
        else:
            assert isinstance(channel, TileChannel)
            steps = chain_steps(channel, machine, self.semaphores, self.cells if is_live else None)
        if channel.sends:
            return send(steps, stream, at, self.scheduler)
        rooms = self._add(Dependency(fifo, "blocked", sender, at))
        arrivals = self._add(Dependency(fifo, "starved", at, sender), orders=False)
        times = ClockedReader(stream.times, at) if isinstance(stream.times, ClockedLog) else None
        receiver = Receiver(rooms, arrivals, times or stream.times, stream.spec.capacity, is_live)
        stream.receivers.append(receiver)
        return receive(steps, stream, receiver, at, self.scheduler)

    def _processor(self, at: int, actor: Processor, time: int) -> Task:
        key = actor.node, id(actor.program)  # instances share their Plan
        if key not in self._plans:
            self._plans[key] = self._plan(at, actor)
        core = self._core(at, actor.routine, self._plans[key])
        core.instance = actor.instance
        if actor.paths or actor.on_chip_paths:
            core.copy_waits = self._add(Dependency(actor.bindings[0].node, actor.work, at, None))
        if self.probes.visits:
            core.visits = self.visits.setdefault(at, [])
        for queue in self.machine.queues if at == HOST else ():
            self.cores[queue] = self._queue_core(queue, core)
            self._start(queue, self.queues.serve(self.cores[queue]))
        task: Task = core.compiled.start(core, time)
        return task

    def _queue_core(self, at: int, host: CoreState) -> CoreState:
        """Make the state of a command queue, whose instructions are parts of the host's code."""
        core = CoreState(at, self.scheduler, host.routine, host.compiled)
        core.watch = host.watch
        if not self.probes.journal:
            core.watch = race_watcher(at, host.routine, self.kernels, self.shadows)
        return core

    def _routine(self, at: int, routine: Routine) -> None:
        """Compute the values of one step of a LockStep."""
        facts = facts_of(routine.program, routine.types)
        kept = frozenset(
            position
            for position, step in enumerate(facts.statements)
            if self.live.pools or not (facts.reads_memory(step) or isinstance(step, n.Call))
        )
        watched = frozenset(facts.slots.values() if self.probes.journal else ())
        plan = Plan(routine.program, routine.types, Costs(), kept=kept, watched=watched)
        core = self._core(at, routine, plan._replace(is_actor=False))
        core.compiled.start(core, 0)
        self.undefined_branches += [(at, core.statement(p).source) for p in core.undefined_branches]

    def _core(self, at: int, routine: Routine, plan: Plan) -> CoreState:
        compiled, facts = compile_plan(plan), facts_of(routine.program, routine.types)
        core = CoreState(at, self.scheduler, routine, compiled)
        self.cores[at] = core
        parameters = zip(routine.program.params, routine.bindings, routine.types, strict=True)
        core.arguments = [
            BufferState.holding(type)
            if type and param.role == "buffer" and binding.pool is None
            else self._argument(param.role, binding)
            for param, binding, type in parameters
        ]
        core.callees = {
            position: self._callee(core, position, facts) for position in compiled.calls
        }
        if self.probes.journal:
            self.journals.setdefault(at, []).append(journal := Journal(routine, self._serials))
            core.watch = journal.note
            for position, callee in core.callees.items():
                core.callees[position] = journal.watching(facts.statements[position], callee)
        elif plan.watched:
            core.watch = race_watcher(at, routine, self.kernels, self.shadows)
        return core

    def _plan(self, at: int, actor: Processor) -> Plan:
        machine = self.machine
        pools = {slot: b.pool for slot, b in enumerate(actor.bindings) if b.pool is not None}
        queues = machine.queues.values() if at == HOST else ()
        code, chip = (actor.program, actor.types), machine.chip
        plan = Plan(
            *code,
            chip.costs,
            *known_cycles(*code, chip, actor.vectorize, machine.kernels),
            kept=self.live.kept[at],
            shared=frozenset(slot for slot, pool in pools.items() if pool in self.shared),
            watched=watched_slots(actor, machine, self.shared, self.probes.journal),
            looped=frozenset(s for s in pools if list(pools.values()).count(pools[s]) > 1),
            is_instance=actor.instance is not None,
            is_visited=self.probes.visits,
            syncs=bool(queues) or at in self.barriers,
            queue_costs=tuple((queue.number, queue.costs) for queue in queues),
        )
        return with_rendezvous(plan, machine, actor)

    def _argument(self, role: n.Role, binding: Binding) -> Any:
        if role == "tensor":
            return self.tensors[binding.node]
        if role == "barrier":
            return [self.locks[at] for at in binding.locks]
        if binding.pool is None:
            return None
        pool, cells = self.machine.pools[binding.pool], self.cells[binding.pool]
        if role == "remote":
            return cells
        if pool.free is None or pool.full is None:
            return cells[0] if cells else None
        take, give = (pool.full, pool.free) if role == "reader" else (pool.free, pool.full)
        return self.semaphores[take], self.semaphores[give], cells

    def _copy_timer(self, core: CoreState, position: int, copy: n.Copy, facts: Facts) -> Any:
        """Return what times a copy of a tensor, and tells that tensor's shadow if it has one."""
        at, name = core.actor, core.node(facts.slots[copy.tensor])
        shape = facts.type_of(copy.local).shape
        type, shadow = self.tensors[name].type, self.tensors[name].shadow
        mapping = next(each.mapping for each in self.machine.tensors if each.name == name)
        if mapping:
            timer = self._on_chip.shard_timer(at, position, copy, mapping, shape, type.itemsize)
        else:
            timer = self.copies.timer(at, copy, name, type, facts)
        if not shadow:
            return timer
        access = MemoryAccess(at, copy.direction == "write", core.statement(position).source)

        def watched(now: int, start: Shape) -> int:
            shadow.touch_box(access, type.shape, clipped(start, shape, copy.within)[0])
            return timer(now, start)

        return watched

    def _callee(self, core: CoreState, position: int, facts: Facts) -> Any:
        """Return what carries out a statement that generated code does not spell out."""
        at = core.actor
        match step := facts.statements[position]:
            case n.Call():
                return callee_for(step, self.kernels[step.kernel], facts, core.statics)
            case n.Copy():
                return self._copy_timer(core, position, step, facts)
            case n.Multicast():
                slot, tree = facts.slot_of(step.local), self.machine.processors[at].on_chip_paths
                sent = core.routine.types[slot]
                assert sent
                size = facts.type_of(step.local).size * sent.itemsize
                return self._on_chip.multicast_timer(at, core.node(slot), size, tree[position][0])
            case n.Transfer():
                bound = self.machine.processors[at].bound
                queue = self.transfer_queues[getattr(bound[step.channel], step.direction)]
                tensor = self.tensors[bound[step.tensor].node]
                return functools.partial(self.host.transfer, queue, tensor, step, position)
            case n.Launch():
                return functools.partial(self._launch, step.name)
            case n.Finish():
                return functools.partial(self.host.finish, step, position)
            case n.Sync() if at in self.barriers:
                return functools.partial(self.barriers[at].wait, at, position)
        return self.queues.callee(position, step)
