"""Runs a Machine, call after call."""

import traceback
from collections.abc import Generator
from types import GeneratorType

import numpy as np

from tileviz.findings import NOWHERE, Finding, Source, error, errors, is_users_file, warning
from tileviz.ir.walk import statements
from tileviz.machine import Machine, Processor
from tileviz.sim.assembly import HOST, Assembly
from tileviz.sim.codegen.actor import FILE_NAME
from tileviz.sim.faults import Fault
from tileviz.sim.inputs import Inputs, host_tensors, obstacles
from tileviz.sim.liveness import everything, needed_for_timing
from tileviz.sim.run import Run
from tileviz.sim.trace import HostTransfer, Log, Stuck, Trace

MAX_EVENTS = 20_000_000  # tokens given, and turns taken, in one run
_SLICE = 256  # turns
_SLICES_BETWEEN_CHECKS = 32
_TURNS_TO_REST = 100_000  # after the host has finished, on top of as many as it took


class Engine:
    """A configured chip. Its state carries over from one call to the next, unless a call fails."""

    def __init__(self, machine: Machine, *, data: bool = True) -> None:
        self.machine, self.data = machine, data
        self._live = everything(machine) if data else needed_for_timing(machine)
        self._resting: Assembly | None = None

    def call(self, inputs: Inputs) -> Generator[int, None, Run]:
        """Yields the number of turns taken so far, often. Stop iterating to cancel."""
        machine = self.machine
        if found := tuple(obstacles(machine, self._live, inputs, self.data)):
            return Run(machine.design, found, machine)
        tensors = host_tensors(machine, self._live, inputs)
        assembly, self._resting = self._resting or Assembly(machine, self._live), None
        call = _Call(assembly)
        assembly.start_host(call.origin, tensors)
        try:
            found = yield from call.advance()
        except Exception as problem:
            found = (call.blame(problem),)
        if not found and HOST in assembly.scheduler.finished:
            self._resting = assembly
        cells = {name: tensor.cell for name, tensor in tensors.items() if tensor.cell}
        trace = call.trace(faulted=bool(errors(found)))
        return Run(machine.design, found, machine, trace, cells if self.data else None)


class _Call:
    def __init__(self, assembly: Assembly) -> None:
        self.assembly, self.scheduler = assembly, assembly.scheduler
        self.origin = self._latest()
        self._firsts = [min(len(s.posted), len(s.asked)) for s in assembly.semaphores]
        self._jobs_before = {at: len(queue.jobs) for at, queue in assembly.queues.items()}
        self._sent_before = [wire.positions[-1] for wire in assembly.wires]

    def advance(self) -> Generator[int, None, tuple[Finding, ...]]:
        turns, allowed = 0, MAX_EVENTS
        while True:
            with np.errstate(all="ignore"):
                if not self.scheduler.advance(_SLICE):
                    return ()
            turns += _SLICE
            yield turns
            if turns % (_SLICE * _SLICES_BETWEEN_CHECKS):
                continue
            if HOST in self.scheduler.finished:
                allowed = min(allowed, 2 * turns + _TURNS_TO_REST)
            elif self._host_is_stuck():
                return ()
            tokens = sum(len(s.posted) for s in self.assembly.semaphores) - sum(self._firsts)
            if turns > allowed or tokens > MAX_EVENTS:
                return (self._too_long(),)

    def _latest(self) -> int:
        logs = (log for tokens in self.assembly.semaphores for log in (tokens.posted, tokens.asked))
        return max((*(log[-1] for log in logs if log), *self.scheduler.finished.values(), 0))

    def _waiting(self) -> dict[int, int]:
        """The semaphore that each parked actor waits for."""
        pairs = enumerate(zip(self.assembly.semaphores, self.assembly.dependencies, strict=True))
        return {who.acquirer or HOST: at for at, (tokens, who) in pairs if tokens.parked}

    def _host_is_stuck(self) -> bool:
        """Whether all that the host depends on is at rest, even if other parts never are."""
        waiting, seen = self._waiting(), set()
        actor: int | None = HOST
        while actor in waiting and actor not in seen:
            seen.add(actor)
            actor = self.assembly.dependencies[waiting[actor]].releaser
        return actor is None or actor in seen or actor in self.scheduler.finished

    def _too_long(self) -> Finding:
        machine, idle = self.assembly.machine, {*self._waiting(), *self.scheduler.finished}
        active = [
            actor.node for at, actor in enumerate(machine.actors) if at not in idle and actor.node
        ]
        source = machine.design.by_name[active[0]].source if active else NOWHERE
        if HOST in self.scheduler.finished:
            message = (
                f"The array never comes to rest after the run: {', '.join(dict.fromkeys(active))} "
                "kept going. The outputs are complete, but the next run starts afresh."
            )
            return warning("limit", message, active, source)
        message = (
            f"The run passed {MAX_EVENTS:,} events without ending. Use less data or larger "
            "objects, or look for a loop that never ends."
        )
        return error("limit", message, active, source)

    def _source(self, actor: int, line: int) -> Source:
        """The user's line behind a line of an actor's generated code."""
        processor = self.assembly.machine.actors[actor]
        if not isinstance(processor, Processor):
            return NOWHERE
        position = self.assembly.compiled[actor].statement_at[line]
        return (
            NOWHERE
            if position is None
            else list(statements(processor.program.body))[position].source
        )

    def blame(self, problem: Exception) -> Finding:
        """A finding for an exception in an actor: a Fault, or whatever a user's model raised."""
        actor = next(
            at for at, task in self.assembly.tasks.items() if task is self.scheduler.current
        )
        frames = [
            (f.f_code.co_filename, line) for f, line in traceback.walk_tb(problem.__traceback__)
        ]
        lines = [line for file, line in frames if file == FILE_NAME]
        if not lines:
            raise problem
        node, source = self.assembly.machine.actors[actor].node, self._source(actor, lines[0])
        who, nodes = (f"Worker '{node}'", [node]) if node else ("The host", [])
        if isinstance(problem, Fault):
            return error(problem.code, f"{who} {problem.text}", [*nodes, *problem.nodes], source)
        inside = frames[frames.index((FILE_NAME, lines[0])) + 1 :]
        source = next((Source(*frame) for frame in inside if is_users_file(frame[0])), source)
        message = f"{who} stopped with {type(problem).__name__}: {problem}"
        return error("structure", message, nodes, source)

    def trace(self, *, faulted: bool) -> Trace:
        assembly, origin, finished = self.assembly, self.origin, self.scheduler.finished
        stuck = {}
        for actor, semaphore in ({} if faulted else self._waiting()).items():
            task = assembly.tasks[actor]
            assert isinstance(task, GeneratorType) and task.gi_frame
            stuck[actor] = Stuck(semaphore, self._source(actor, task.gi_frame.f_lineno))
        written = list(statements(assembly.machine.host.program.body))
        transfers = [
            HostTransfer(
                at,
                job.tensor.name,
                job.pattern,
                number < queue.known_done,
                written[job.statement].source,
            )
            for at, queue in assembly.queues.items()
            for number, job in enumerate(queue.jobs)
            if number >= self._jobs_before[at]
        ]
        return Trace(
            end=finished.get(HOST, self._latest()) - origin,
            dependencies=assembly.dependencies,
            finished={actor: max(time - origin, 0) for actor, time in finished.items()},
            stuck=stuck,
            transfers=transfers,
            sent=[
                w.positions[-1] - n for w, n in zip(assembly.wires, self._sent_before, strict=True)
            ],
            logs=[
                Log(tokens, first, len(tokens.posted), len(tokens.asked))
                for tokens, first in zip(assembly.semaphores, self._firsts, strict=True)
            ],
            origin=origin,
        )
