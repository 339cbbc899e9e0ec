"""Writes the host's sequence, which keeps a few tasks queued on every stream.

Tasks are issued in the order in which the cores come to their first blocks. Before a stream gets
more than it may hold, the host awaits its oldest task. The cores have passed that one, so the wait
cannot deadlock, and they have later ones to go on with, so it does not stall them.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tileviz import design
from tileviz.compiler.nests import counting
from tileviz.ir import nodes as n
from tileviz.ir.affine import Linear, expression, linear
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.simplify import renumber
from tileviz.ir.tensor import Axis
from tileviz.layout import Shape
from tileviz.targets.npu.blocks.dataflow import Access, Dataflow, Port
from tileviz.targets.npu.blocks.transfers import addresses, walk
from tileviz.targets.npu.chip import QUEUE_DEPTH

_LONGEST_BODY = 400  # steps that are searched for a repeat

Corners = Mapping[str, Mapping[Axis, int]]  # the place of the first core of each fifo of a port


class _Step(NamedTuple):
    """Some statements, without the offset that all their transfers share."""

    statements: tuple[n.Transfer | n.Finish, ...]


class _Loop(NamedTuple):
    trips: int
    body: "tuple[_Step | _Loop, ...]"
    advances: tuple[int, ...]  # of each offset within, from one trip to the next


class _Item(NamedTuple):
    form: _Step | _Loop
    offsets: tuple[int, ...]  # of each step within, on its first trip


class _Task(NamedTuple):
    """One transfer on each stream of a port."""

    time: tuple[int, ...]  # of its first block, in the order of the cores' Program
    port: int
    transfers: tuple[n.Transfer, ...]  # with each stream's offset from `offset`
    offset: int


def host_sequence(
    flow: Dataflow, tensors: Mapping[str, design.Tensor], fifos: Sequence[Corners]
) -> design.Sequence:
    """Return the sequence of a dataflow, given the host's fifos of each port."""
    params: dict[str, n.Param] = {}
    roles: dict[str, n.Role] = dict.fromkeys(tensors, "tensor")
    roles.update(dict.fromkeys(itertools.chain(*fifos), "channel"))
    for name, role in roles.items():
        params[name] = n.Param(fresh_identifier(name, [p.name for p in params.values()]), role)
    tasks = [
        task
        for at, port in enumerate(flow.ports)
        for access in port.accesses
        for task in _tasks(flow, at, access, tensors, fifos[at], params)
    ]
    items = list(_pipelined(sorted(tasks, key=lambda task: task.time), flow.ports))
    while len(shorter := _rolled(items)) < len(items):
        items = shorter
    offsets = (Linear(offset, {}) for item in items for offset in item.offsets)
    source = flow.blocking.op.source
    body = _statements([item.form for item in items], offsets, counting(0, 1, source))
    program = n.Program("sequence", tuple(params.values()), renumber(body))
    return design.Sequence(program, tuple(params), source)


def _tasks(
    flow: Dataflow,
    at: int,
    access: Access,
    tensors: Mapping[str, design.Tensor],
    fifos: Corners,
    params: Mapping[str, n.Param],
) -> Iterator[_Task]:
    blocking, port, movement = flow.blocking, flow.ports[at], access.movement
    tensor = tensors[movement.box.part.tensor]
    where = addresses(access, blocking, tensor.padding or ((0, 0),) * len(access.shape))
    route = walk(access, port, blocking, where)
    strides = tuple(stride for _, stride in route.descriptor)
    starts = {
        fifo: where.first + sum(core * where.moves.get(axis, 0) for axis, core in corner.items())
        for fifo, corner in fifos.items()
    }

    def transfers(sizes: Shape) -> tuple[n.Transfer, ...]:
        # A shim takes a repeat only as the first of four dimensions.
        unused = min(3, sum(1 for _ in itertools.takewhile(lambda size: size == 1, sizes)))
        kept = sizes[unused:], (strides[0] * (sizes[0] > 1), *strides[1:])[unused:]
        return tuple(
            n.Transfer(
                "fill" if port.is_read else "drain",
                *(params[fifo].name, params[tensor.name].name, n.Const(start), *kept),
                source=blocking.op.source,
            )
            for fifo, start in starts.items()
        )

    trips = [blocking.by_axis[axis].trips for axis in movement.loops]
    length = math.prod(access.shape) * port.fanout * port.staging.blocks
    done, made = 0, dict[Shape, tuple[n.Transfer, ...]]()
    for offset, sizes in route.each_task():
        block, time = done // length * port.staging.blocks * port.staging.repeat, [access.path[-1]]
        for position, count in zip(access.path[-2::-1], reversed(trips), strict=True):
            block, trip = divmod(block, count)
            time[:0] = position, trip
        made[sizes] = made.get(sizes) or transfers(sizes)
        yield _Task(tuple(time), at, made[sizes], offset)
        done += math.prod(sizes)


def _pipelined(tasks: list[_Task], ports: Sequence[Port]) -> Iterator[_Item]:
    """Yield the tasks with the waits between them. A port's groups take its tasks in rotation."""
    totals, issued = Counter(task.port for task in tasks), Counter[int]()
    groups: dict[int, bool] = {}  # those not yet finished, the oldest first, and if they are reads
    for task in tasks:
        port, number = ports[task.port], issued[task.port]
        depth = 2 if len(port.accesses) == 1 else QUEUE_DEPTH
        group = task.port + len(ports) * (number % depth)
        # The last fills need no wait, since the drains cannot end before them.
        wait = number + depth < totals[task.port] or not port.is_read
        source = task.transfers[0].source
        finish = [n.Finish(group, source=source)] if groups.pop(group, None) is not None else []
        transfers = (replace(each, wait=wait, group=group) for each in task.transfers)
        yield _Item(_Step((*finish, *transfers)), (task.offset,))
        groups[group], issued[task.port] = port.is_read, number + 1
    last = (n.Finish(group, source=source) for group in sorted(groups, key=groups.__getitem__))
    yield _Item(_Step(tuple(last)), (0,))


def _rolled(items: list[_Item]) -> list[_Item]:
    """Replace each run that repeats, with its offsets advancing evenly, by a loop."""
    numbers: dict[_Step | _Loop, int] = {}
    forms = [numbers.setdefault(item.form, len(numbers)) for item in items]

    def offsets(start: int, length: int) -> list[int]:
        return [offset for item in items[start : start + length] for offset in item.offsets]

    def advances(start: int, length: int) -> tuple[int, ...] | None:
        if forms[start : start + length] != forms[start + length : start + 2 * length]:
            return None
        return tuple(map(int.__sub__, offsets(start + length, length), offsets(start, length)))

    rolled, at = list[_Item](), 0
    while at < len(items):
        lengths = range(1, min(_LONGEST_BODY, (len(items) - at) // 2) + 1)
        repeats = (each for each in lengths if forms[at + each] == forms[at] and advances(at, each))
        if not (length := next(repeats, 0)):
            rolled.append(items[at])
            at += 1
            continue
        steps, trips = advances(at, length), 2
        while advances(at + (trips - 1) * length, length) == steps:
            trips += 1
        body = tuple(item.form for item in items[at : at + length])
        rolled.append(_Item(_Loop(trips, body, steps or ()), tuple(offsets(at, length))))
        at += trips * length
    return rolled


def _statements(forms: Sequence[_Step | _Loop], offsets: Iterator[Linear], loop: n.For) -> n.Block:
    """Return the statements of some forms. `loop` has the variable for their outermost loops."""
    block: list[n.Stmt] = []
    for form in forms:
        if isinstance(form, _Loop):
            trip = Linear(0, {n.Var(loop.var): 1})
            inner = iter([next(offsets).plus(trip, step) for step in form.advances])
            body = _statements(form.body, inner, replace(loop, var=loop.var + 1))
            block.append(replace(loop, stop=n.Const(form.trips), body=body))
            continue
        offset = next(offsets)
        for each in form.statements:
            if isinstance(each, n.Transfer):
                each = replace(each, offset=expression(offset.plus(linear(each.offset))))
            block.append(each)
    return tuple(block)
