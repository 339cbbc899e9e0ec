"""Joins the Machines of a design's launches into one, whose host starts each in turn."""

import dataclasses
from collections.abc import Mapping
from typing import TypeVar

from tileviz.design import Design
from tileviz.ir import nodes as n
from tileviz.ir.simplify import renumber
from tileviz.machine.builder import MachineBuilder
from tileviz.machine.netlist import (
    HOST,
    Actor,
    Binding,
    Bus,
    HostChannel,
    LaunchGroup,
    Machine,
    Path,
    Processor,
    Stream,
    TileChannel,
    Usage,
)

Position = TypeVar("Position", int, int | None)


def joined_machines(design: Design, machines: Mapping[str, Machine], cycles: int) -> Machine:
    """Return the Machine of a whole design. Each launch after the first takes `cycles` to start."""
    first = next(iter(machines.values()))
    whole = _Joined(design, first)
    for name, machine in machines.items():
        whole.add(name, machine, 0 if machine is first else cycles)
    return whole.machine()


class _Joined:
    def __init__(self, design: Design, first: Machine) -> None:
        self.parts, self.first = MachineBuilder(design, first.chip), first
        self.actors: list[Actor] = [first.host]
        self.streams: list[Stream] = []
        self.buses: dict[Bus, int] = {}  # the launches share them
        self.launches: list[LaunchGroup] = []
        self.params: dict[n.Param, tuple[Binding, object]] = {}
        self.body: list[n.Stmt] = []

    def add(self, name: str, machine: Machine, cycles: int) -> None:
        parts, start = self.parts, len(self.actors)
        pools = range(len(parts.pools), len(parts.pools) + len(machine.pools))
        moved = _Renumbering(self, machine)
        parts.pools += (
            pool._replace(free=moved.semaphore(pool.free), full=moved.semaphore(pool.full))
            for pool in machine.pools
        )
        parts.semaphores += machine.semaphores
        parts.locks += machine.locks
        self.streams += map(moved.stream, machine.streams)
        for actor in map(moved.actor, machine.actors[HOST + 1 :]):
            if isinstance(actor, Processor):
                actor = dataclasses.replace(actor, start=parts.add_semaphore(actor.name, "idle"))
            self.actors.append(actor)
        host = machine.host
        for param, binding, type in zip(
            host.program.params, host.bindings, host.types, strict=True
        ):
            self.params[param] = moved.binding(binding), type
        self.body += [
            n.Launch(name, source=host.source),
            *(host.program.body if host.bindings else ()),
        ]
        self.launches.append(
            LaunchGroup(name, range(start, len(self.actors)), cycles, pools, machine)
        )

    def machine(self) -> Machine:
        bindings, types = zip(*self.params.values(), strict=True) if self.params else ((), ())
        program = n.Program("sequence", tuple(self.params), renumber(tuple(self.body)))
        host = dataclasses.replace(self.first.host, program=program, types=types, bindings=bindings)
        machines = [launch.machine for launch in self.launches]
        peaks: dict[object, Usage] = {}
        for use in (use for machine in machines for use in machine.usage):
            if use.need >= peaks.setdefault((use.tile, use.resource), use).need:
                peaks[use.tile, use.resource] = use
        row_major = frozenset[str]().union(*(m.interleaving.row_major for m in machines))
        return self.parts.build(
            actors=(host, *self.actors[HOST + 1 :]),
            streams=tuple(self.streams),
            buses=tuple(self.buses),
            interleaving=self.first.interleaving._replace(row_major=row_major),
            placement={k: tile for m in machines for k, tile in m.placement.items()},
            usage=tuple(peaks.values()),
            launches=tuple(self.launches),
        )


class _Renumbering:
    """Gives the parts of one Machine the positions that they have after those joined so far."""

    def __init__(self, whole: _Joined, machine: Machine) -> None:
        parts = whole.parts
        self.pools, self.semaphores = len(parts.pools), len(parts.semaphores)
        self.locks, self.streams = len(parts.locks), len(whole.streams)
        self.actors = len(whole.actors) - 1  # all have one host

        def joined(bus: Bus) -> int:
            within = None if bus.within is None else joined(machine.buses[bus.within])
            return whole.buses.setdefault(bus._replace(within=within), len(whole.buses))

        self.buses = list(map(joined, machine.buses))

    def semaphore(self, at: Position) -> Position:
        return _shifted(at, self.semaphores)

    def stream(self, stream: Stream) -> Stream:
        return stream._replace(
            buses=tuple(self.buses[at] for at in stream.buses),
            contended=tuple(self.buses[at] for at in stream.contended),
        )

    def binding(self, binding: Binding) -> Binding:
        return binding._replace(
            pool=_shifted(binding.pool, self.pools),
            locks=tuple(at + self.locks for at in binding.locks),
            fill=_shifted(binding.fill, self.actors),
            drain=_shifted(binding.drain, self.actors),
        )

    def path(self, path: Path) -> Path:
        return tuple(
            leg._replace(bus=self.buses[leg.bus], onward=tuple(self.buses[at] for at in leg.onward))
            for leg in path
        )

    def actor(self, actor: Actor) -> Actor:
        if isinstance(actor, Processor):
            return dataclasses.replace(
                actor,
                bindings=tuple(map(self.binding, actor.bindings)),
                done=self.semaphore(actor.done),
                paths=tuple(map(self.path, actor.paths)),
                write_paths=tuple(map(self.path, actor.write_paths)),
                on_chip_paths={
                    at: {shard: self.path(path) for shard, path in paths.items()}
                    for at, paths in actor.on_chip_paths.items()
                },
            )
        if isinstance(actor, HostChannel):
            return dataclasses.replace(
                actor,
                stream=actor.stream + self.streams,
                tasks=self.semaphore(actor.tasks),
                places=self.semaphore(actor.places),
                tokens=self.semaphore(actor.tokens),
                bus=self.buses[actor.bus],
            )
        assert isinstance(actor, TileChannel)
        descriptors = tuple(
            step._replace(
                pool=step.pool + self.pools,
                acquire=self.semaphore(step.acquire),
                release=self.semaphore(step.release),
            )
            for step in actor.descriptors
        )
        return dataclasses.replace(
            actor, stream=actor.stream + self.streams, descriptors=descriptors
        )


def _shifted(position: Position, offset: int) -> Position:
    return position if position is None else position + offset
