"""The state of a running Machine: its semaphores, buffers, wires and actors."""

from functools import cached_property
from types import FrameType
from typing import Any

from tileviz.machine import HOST, HostChannel, Machine, Processor
from tileviz.sim.codegen.actor import Compiled
from tileviz.sim.codegen.plan import Plan
from tileviz.sim.copies import Traffic
from tileviz.sim.coprocessor import Coprocessor
from tileviz.sim.dependencies import dependencies_of
from tileviz.sim.host import Host, HostTensor, Queue, shared_buses
from tileviz.sim.leaping import Leaper
from tileviz.sim.liveness import Liveness, shared_pools, two_way_tensors
from tileviz.sim.memory import Cell
from tileviz.sim.ordering import Messages, Ordering, Shadow, ValueShadow
from tileviz.sim.scheduler import Flag, Scheduler, Task, Tokens, frame_of
from tileviz.sim.streams import Wire
from tileviz.sim.watching import Entry


class Assembly:
    def __init__(self, machine: Machine, live: Liveness, journal: bool, visits: bool) -> None:
        self.machine, self.live, self.journal, self.scheduler = machine, live, journal, Scheduler()
        self.kernels = {kernel.name: kernel for kernel in machine.design.kernels}
        self.tasks: dict[int, Task] = {}
        self.callees: dict[int, dict[int, Any]] = {}  # by actor, and then by statement
        self.compiled: dict[str | None, tuple[Plan, Compiled]] = {}  # by node

        self.cells = [self._cells(at) for at in range(len(machine.pools))]
        self.tensors: dict[str, HostTensor] = {}
        self.tainted: set[int] = set()  # pools that hold values from an earlier run
        self.masks: dict[int, dict[int, Any]] = {}  # for each processor, those of its variables
        self.blind: set[tuple[int, int]] = set()  # actors and statements steered by the undefined
        self.journals: dict[int, list[Entry]] = {}
        self.visits: dict[int, list[int]] | None = {} if visits else None

        self.dependencies = dependencies_of(machine)
        self.semaphores = [Tokens(dependency.initial) for dependency in self.dependencies]
        self.wires = [Wire(stream) for stream in machine.streams]
        self.buses, self.traffic = shared_buses(machine), Traffic(machine)
        self.host = Host(self.scheduler, machine.chip.costs)
        self.queues: dict[int, Queue] = {}
        self.leaper = Leaper(machine, self.semaphores, self.wires, self.scheduler, self.tasks)

        self.shared, self.shadows = shared_pools(machine), dict[int | None, Shadow]()
        may_race = self.shared or two_way_tensors(machine) or machine.command_queues
        self.ordering = self._order() if may_race else None
        self.coprocessor: Coprocessor | None = None
        if machine.command_queues and self.ordering:
            self.coprocessor = Coprocessor(machine, self.semaphores, self.scheduler, self.ordering)
            self.shadows = self.coprocessor.shadows
        # In the order in which `dependencies_of` lists them.
        self.spare = iter(self.semaphores[len(machine.semaphores) :])
        self.flags = [Flag(next(self.spare), self.ordering) for _ in machine.flags]

    @cached_property
    def may_leap(self) -> bool:
        """Only if all of its state is in the logs of its semaphores and streams."""
        actors, live = self.machine.actors, self.live
        is_on_bus = any(isinstance(each, HostChannel) and each.bus is not None for each in actors)
        is_watched = self.ordering or self.journal or self.visits is not None
        return not (live.pools or live.channels or self.flags or is_on_bus or is_watched)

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
        for at in self.shared:
            pool = machine.pools[at]
            if cells := self.cells[at]:
                is_hosts = any(binding.pool == at for binding in machine.host.bindings)
                self.shadows[at] = ValueShadow(pool.node, cells[0], ordering, is_parameter=is_hosts)
            else:
                self.shadows[at] = Shadow(pool.node, pool.type.size, ordering)
        return ordering
