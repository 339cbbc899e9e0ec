"""Runtime: what the host does, written as a function or inside `with rt.sequence(...)`."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tileviz.findings import Source, here, user_frame
from tileviz.ir import Program
from tileviz.ir.tracer import argument_names
from tileviz.iron.errors import (
    Partial,
    any_version,
    listed_as,
    misuse,
    refuse_options,
    tell,
    unsupported,
)
from tileviz.iron.language import arith
from tileviz.iron.language.buffers import WorkerRuntimeBarrier
from tileviz.iron.language.dataflow import (
    HostScope,
    ObjectFifoHandle,
    RuntimeData,
    RuntimeEndpoint,
    TaskGroup,
    queue_transfer,
    require_transferable,
)
from tileviz.iron.language.devices import Tile
from tileviz.iron.language.scope import flattened
from tileviz.iron.language.types import Dispatched, is_array_type, is_number_type
from tileviz.iron.language.workers import Worker

__all__ = ["Runtime", "require"]

NO_TRACE = "the chip's event trace is left out. Every simulated run has a trace of its own."


def require(condition: Any, message: str = "") -> None:
    """Refuse a design, or a call of one, whose numbers do not meet a condition."""
    if not condition:
        raise misuse(message or "A condition that the design requires does not hold.")


class Traceable(Partial):
    def enable_trace(self, trace_size: int | None = None, *args: Any, **options: Any) -> None:
        if trace_size:
            tell(NO_TRACE)


class Runtime(Traceable):
    """The steps are noted here, and traced when the Program is resolved."""

    def __init__(
        self,
        seq_fn: Callable[..., object] | bool | None = None,
        fn_args: Sequence[Any] | None = None,
        *,
        strict_task_groups: bool = True,
    ) -> None:
        self.source = here()
        self.tensors: list[RuntimeData] = []
        self.workers: list[Worker] = []
        self.fifos: list[ObjectFifoHandle] = []
        self._steps: list[tuple[Callable[[], object], Source | None]] = []
        # Before the sequence was a function, strictness was the first argument.
        self.strict = seq_fn if isinstance(seq_fn, bool) else strict_task_groups
        if callable(seq_fn):
            given = listed_as(fn_args, "fn_args")
            args = list(map(self._argument, given, argument_names(seq_fn, len(given))))
            self._claim(given)
            self._steps.append((lambda: seq_fn(*map(_traced_constant, args)), None))
        elif not isinstance(seq_fn, bool | None):
            raise misuse(f"A Runtime takes the sequence's function first, not {seq_fn!r}.")

    def _argument(self, arg: Any, name: str) -> Any:
        if is_array_type(arg):
            self.tensors.append(RuntimeData(arg, name))
            return self.tensors[-1]
        if is_number_type(arg):
            raise unsupported(
                f"the run-time scalar '{name}'", "Pass the value of a DispatchTime parameter."
            )
        return arg

    def _claim(self, args: Sequence[Any]) -> None:
        for handle in flattened(args):
            if isinstance(handle, ObjectFifoHandle):
                handle.endpoint = handle.endpoint or RuntimeEndpoint(handle.tile)
                self.fifos.append(handle)

    def _note(self, step: Callable[..., object], *args: Any, **options: Any) -> None:
        self._steps.append((functools.partial(step, *args, **options), here()))

    @contextmanager
    def sequence(self, *input_types: Any) -> Iterator[Any]:
        names = (f"arg{at}" for at in range(len(input_types)))
        self.tensors = tensors = list(map(self._argument, input_types, names))
        yield tensors[0] if len(tensors) == 1 else tuple(tensors)
        # The tensors take the names that the `with` statement gave them.
        variables = frame.f_locals if (frame := user_frame()) else {}
        for name, value in reversed(variables.items()):
            if isinstance(value, RuntimeData) and value in tensors and name != "_":
                value.name = name

    def start(self, *workers: Worker) -> None:
        if not all(isinstance(worker, Worker) for worker in workers):
            raise misuse("start takes Workers. For a list of them, write rt.start(*workers).")
        self.workers += workers

    def fill(self, in_fifo: Any, source: Any, *args: Any, **options: Any) -> None:
        self._transfer("fill", in_fifo, source, *args, **options)

    def drain(self, out_fifo: Any, dest: Any, *args: Any, **options: Any) -> None:
        self._transfer("drain", out_fifo, dest, *args, **options)

    @any_version
    def _transfer(
        self,
        direction: str,
        handle: Any,
        tensor: Any,
        tap: Any = None,
        task_group: TaskGroup | None = None,
        wait: bool = False,
        tile: Tile | None = None,
        packet: Any = None,
        offset_parameter: Any = None,
    ) -> None:
        refuse_options(packet=packet, offset_parameter=offset_parameter)
        require_transferable(direction, handle, tensor)
        handle.endpoint = RuntimeEndpoint(tile or handle.tile)
        self.fifos.append(handle)
        self._note(queue_transfer, direction, handle, tensor, tap, wait, group=task_group)

    def task_group(self) -> TaskGroup:
        return TaskGroup()

    def finish_task_group(self, task_group: TaskGroup) -> None:
        self._note(task_group.finish)

    def set_barrier(self, barrier: WorkerRuntimeBarrier, value: int) -> None:
        self._note(barrier.set, value)

    def inline_ops(self, inline_func: Callable[..., object], inline_args: Sequence[Any]) -> None:
        self._claim(inline_args)
        self._steps.append((functools.partial(inline_func, *inline_args), None))

    def traced(self, waits_at_once: bool | None) -> tuple[Program, HostScope]:
        host = HostScope(self, waits_at_once)
        with host:
            for tensor in self.tensors:
                tensor.stand_in()
            for step, line in self._steps:
                host.line = line
                step()
            host.line = host.last.source if host.last else self.source
            host.close(self.strict)
        return host.program("sequence"), host


def _traced_constant(arg: Any) -> Any:
    is_whole = isinstance(arg, int | np.integer) and not isinstance(arg, bool | Dispatched)
    return arith.constant(int(arg)) if is_whole else arg
