"""Puts the three phases of a tiled kernel on the three queues, with a thread for each copy of
its buffers.

a.read(a_in, [I * 32])              for t in tv.threads(2):
tv.sync()                     →         with tv.queue(1): a_in[t] = a[I * 32 : I * 32 + 32]
out_new[i] = a_in[i]                    with tv.queue(2): out_new[t, i] = a_in[t, i]
tv.sync()                               with tv.queue(3): out[I * 32 : I * 32 + 32] = out_new[t]
out.write(out_new, [I * 32])
"""

from msgspec.structs import replace

from tileviz.compiler.nests import Typed, apply, counting, peel, substituted, wrap
from tileviz.compiler.schedule import LoopSchedule
from tileviz.compiler.transforms.distribute import distribute
from tileviz.compiler.workers import at_barriers, group_indices, phases
from tileviz.findings import plural
from tileviz.ir import nodes as n
from tileviz.ir.tracer.control import MAX_THREADS
from tileviz.ir.walk import rewrite
from tileviz.targets.one_program import replicated


def offload(typed: Typed, schedule: LoopSchedule) -> Typed:
    """Offload a kernel whose schedule has one core, and boxes that stay within their tensors."""
    typed = distribute(typed, schedule)
    count, threads = schedule.tiling.group_count, _threads(schedule)
    (_, groups), body = peel(at_barriers(typed.body, _on_queues), 2)
    fresh, source = typed.fresh_variables(), groups.source
    thread, turn = n.Var(next(fresh)), n.Var(next(fresh))
    local = {param.name for param in typed.program.params if param.role == "buffer"}

    def as_store(s: n.Stmt) -> list[n.Stmt]:
        if not isinstance(s, n.Copy):
            return [s]
        shape = typed.facts.type_of(s.local).shape
        box = n.Ref(s.tensor, tuple(map(n.Slice, s.start, shape)))
        target, value = (s.local, box) if s.direction == "read" else (box, s.local)
        return [n.Store(target, value, source=s.source)]

    def loops(first: int, rounds: int, width: int) -> n.Block:
        group = apply("add", apply("multiply", turn, width), thread)
        group = apply("add", thread, first) if first else group
        nest = [replace(counting(thread.id, width, source, "t"), threads=True)]
        if not first:
            nest.append(counting(turn.id, rounds, source, "turn"))
        return wrap(nest, substituted(rewrite(body, as_store), {groups.var: group}))

    rounds, spare = divmod(count, threads)
    block = loops(0, rounds, threads) + (loops(count - spare, 1, spare) if spare else ())
    params = tuple(n.Param(param.name, "buffer") for param in typed.program.params)
    program = replace(typed.program, params=params, body=block)
    typed = replicated(Typed(program, typed.types), local, thread, threads)
    return typed.with_body(typed.body)


def describe(schedule: LoopSchedule) -> str:
    groups = plural(schedule.tiling.group_count, "group")
    return (
        f"Queue 1 loads, queue 2 computes and queue 3 stores. {groups} go to "
        f"{plural(_threads(schedule), 'virtual thread')} in turn, each with its own copy of the "
        "buffers."
    )


def _threads(schedule: LoopSchedule) -> int:
    return min(schedule.depth, schedule.tiling.group_count, MAX_THREADS)


def _on_queues(loop: n.For) -> n.Block:
    work = zip(n.QUEUES, phases(loop.body), strict=True)
    regions = (n.Region(queue, part, source=part[0].source) for queue, part in work if part)
    return (replace(loop, body=(*group_indices(loop.body), *regions)),)
