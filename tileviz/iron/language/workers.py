"""Worker: a function, and the core that runs it."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from tileviz.findings import here
from tileviz.ir import nodes as n
from tileviz.ir.tracer import argument_names, function_name
from tileviz.iron.errors import Partial, listed_as, misuse, unsupported
from tileviz.iron.language.buffers import Buffer, WorkerRuntimeBarrier
from tileviz.iron.language.dataflow import ObjectFifo, ObjectFifoEndpoint, ObjectFifoHandle
from tileviz.iron.language.devices import AIETileType, AnyComputeTile, Tile
from tileviz.iron.language.scope import Scope, flattened

__all__ = ["CascadeFlow", "Worker"]


def idle(*args: Any) -> None:
    """Do nothing, as the body of a worker that was given none."""


class Worker(ObjectFifoEndpoint):
    def __init__(
        self,
        core_fn: Callable[..., object] | None,
        fn_args: Sequence[Any] | None = None,
        tile: Tile | None = AnyComputeTile,
        while_true: bool = True,
        stack_size: int | None = None,
        allocation_scheme: str | None = None,
        trace: Any = None,
        trace_events: Any = None,
        dynamic_objfifo_lowering: bool | None = None,
    ) -> None:
        super().__init__(tile or AnyComputeTile)
        if tile and tile.tile_type not in (None, AIETileType.CoreTile):
            raise misuse("A Worker needs a compute tile.")
        if not callable(core_fn or idle):
            raise misuse(f"A Worker takes a function first, not {core_fn!r}.")
        self.core_fn, self.fn_args = core_fn or idle, listed_as(fn_args, "fn_args")
        self.name = function_name(self.core_fn)
        self.cascades: list[CascadeFlow] = []  # those that begin at it
        self.while_true, self.stack_size, self.trace = while_true, stack_size, trace
        self.dynamic_lowering = bool(dynamic_objfifo_lowering)
        self.fifos = [arg for arg in flattened(self.fn_args) if isinstance(arg, ObjectFifoHandle)]
        self.buffers = [arg for arg in flattened(self.fn_args) if isinstance(arg, Buffer)]
        for arg in flattened(self.fn_args):
            if isinstance(arg, ObjectFifo):
                raise misuse(f"Pass a Worker one end of '{arg.name}': its .prod() or .cons().")
        for handle in self.fifos:
            handle.endpoint = self
        for buffer in self.buffers:
            buffer.has_worker = True

    @staticmethod
    def grid(rows: int, cols: int, factory: Callable[[int, int], "Worker"]) -> list[list["Worker"]]:
        return [[factory(row, col) for col in range(cols)] for row in range(rows)]

    def traced(self) -> tuple[n.Program, Scope]:
        names = argument_names(self.core_fn, len(self.fn_args))
        body = Scope(self)
        with body:
            for name, arg in zip(names, self.fn_args, strict=True):
                for part in flattened([arg]):
                    _declare(part, name, body)
            self.core_fn(*self.fn_args)
        program = body.program(self.name)
        if self.while_true and not (program.body and isinstance(program.body[-1], n.Forever)):
            program = replace(program, body=(n.Forever(program.body, source=self.source),))
        return program, body


class CascadeFlow(Partial):
    """The wire on which one worker's kernels send words to another's."""

    def __init__(self, src: Worker, dst: Worker) -> None:
        if not (isinstance(src, Worker) and isinstance(dst, Worker)):
            raise misuse(f"A CascadeFlow joins two Workers, not {src!r} and {dst!r}.")
        self.src, self.dst, self.source = src, dst, here()
        src.cascades.append(self)


def _declare(part: Any, name: str, body: Scope) -> None:
    """Make an argument a parameter, so that parameters keep the function's order and names."""
    if isinstance(part, ObjectFifoHandle):
        part.port(name)
    elif isinstance(part, Buffer):
        body.stand_in(part, name, "buffer", part.held.type)
    elif isinstance(part, WorkerRuntimeBarrier):
        body.stand_in(part, name, "barrier")
    elif hasattr(part, "resolve") and hasattr(part, "tiles"):
        raise unsupported(f"{type(part).__name__}, which writes its own MLIR", at=body.owner.source)
