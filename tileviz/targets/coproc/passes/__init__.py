"""The passes for a host with a cache and a coprocessor with in-order queues.

Every loop is taken to run any number of times, even none, so no trip count changes what they add.
"""

from tileviz.compiler import LoopSchedule, Pass
from tileviz.compiler.nests import Typed
from tileviz.compiler.transforms import TILING
from tileviz.targets.coproc.passes import coherence, offload, threads, tokens


def _is_automatic(_: Typed, schedule: LoopSchedule) -> bool:
    return not schedule.is_manual


OFFLOADING = (
    *TILING,
    Pass("offload", offload.describe, offload.offload, applies=lambda _, each: each.is_tiled),
)
PASSES = (
    *OFFLOADING,
    Pass(
        "align",
        "The threads share one loop in place of their own, so that they can take turns.",
        threads.align,
        applies=threads.can_align,
    ),
    Pass(
        "flush",
        "After the host writes what a queue will read, a read barrier flushes that range.",
        coherence.flush,
        unchanged="The queues read nothing that the host writes, so nothing is flushed.",
        applies=_is_automatic,
    ),
    Pass(
        "sync",
        "The host waits before it touches a buffer that a queue may be using. A write barrier then "
        "drops its cached copy of what the queues wrote.",
        coherence.sync,
        unchanged="The host touches nothing that a queue may be using, so it need not wait.",
        applies=_is_automatic,
    ),
    Pass(
        "tokens",
        "A token passes wherever work moves to another queue. One that goes round a loop is pushed "
        "before its first trip, and popped after its last.",
        tokens.pass_tokens,
        unchanged="Work never moves to another queue, so no token is needed.",
        applies=_is_automatic,
    ),
    Pass(
        "finish",
        "A last sync keeps the run from ending while work is queued.",
        coherence.finish,
        unchanged="Nothing can still be queued at the end.",
        applies=_is_automatic,
    ),
    Pass(
        "interleave",
        "The threads take turns, statement by statement. Each has its own tokens under way, so the "
        "queues can work on different threads at once.",
        threads.interleave,
        unchanged="There are no threads, so the queues never work at once.",
    ),
)
