"""The parts of a `ttl.operation`: its dataflow buffers, its pipes and its three kernels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tileviz.design.model import WorkerRole
from tileviz.findings import Source, unsupported
from tileviz.ir.python_source import (
    Code,
    Group,
    assign,
    call,
    function,
    indented,
    listed,
    literal,
    paragraphs,
)
from tileviz.targets.wormhole import WORMHOLE
from tileviz.targets.wormhole.chip import MOST_BUFFERS
from tileviz.targets.wormhole.ttlang.dataflow import Pipe, SharedBuffer
from tileviz.targets.wormhole.ttlang.layouts import SIDE

# Python nests 20 blocks at most, and each item of a `with` is one.
_LONGEST_WITH = 6
_LETTING_GO = {"wait": "pop", "reserve": "push"}


class Hold(NamedTuple):
    buffer: str
    action: str
    block: str


def operation_lines(
    name: str,
    grid: tuple[int, int],
    parameters: Sequence[str],
    declarations: Sequence[Code],
    kernels: Mapping[WorkerRole, list[Code]],
) -> list[Code]:
    functions = (
        [f"@ttl.{'compute' if role == 'compute' else 'datamovement'}()", *function(role, [], body)]
        for role, body in kernels.items()
    )
    body = paragraphs(declarations, *functions)
    return [f"@ttl.operation(grid={grid})", *function(name, parameters, body)]


def buffer_line(buffer: SharedBuffer, like: str) -> Code:
    options = {"shape": literal(buffer.tiles), "block_count": str(buffer.depth)}
    return assign(buffer.name, call("ttl.make_dataflow_buffer_like", like, **options))


def net_line(name: str, pipes: Iterable[Pipe]) -> Code:
    made = (call("ttl.Pipe", src=str(pipe.source), dst=pipe.destination) for pipe in pipes)
    return assign(name, call("ttl.PipeNet", listed(made)))


def bytes_of(buffers: Iterable[SharedBuffer]) -> int:
    return sum(math.prod(b.tiles) * SIDE**2 * (2 if b.is_short else 4) * b.depth for b in buffers)


def require_room(buffers: Sequence[SharedBuffer], remedy: str, source: Source) -> None:
    """Refuse more buffers, or more bytes, than a core holds."""
    if len(buffers) > MOST_BUFFERS or bytes_of(buffers) > WORMHOLE.rule.memory:
        raise unsupported(
            f"In TT-Lang this needs {len(buffers)} buffers of {bytes_of(buffers):,} bytes in all, "
            f"and a core has {MOST_BUFFERS} and {WORMHOLE.rule.memory:,}. {remedy}",
            at=source,
        )


def holding(holds: list[Hold], body: Sequence[Code]) -> list[Code]:
    if not 0 < len(holds) <= _LONGEST_WITH:
        return [
            *(f"{block} = {buffer}.{action}()" for buffer, action, block in holds),
            *body,
            *(f"{block}.{_LETTING_GO[action]}()" for _, action, block in holds),
        ]
    items = tuple(f"{buffer}.{action}() as {block}" for buffer, action, block in holds)
    line = f"with {', '.join(items)}:"
    return [line if len(line) <= 80 else Group("with (", items, "):"), *indented(body)]
