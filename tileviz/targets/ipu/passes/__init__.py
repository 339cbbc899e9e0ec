"""From a kernel to supersteps: each grid is computed where its results lie, after an exchange.

"map" and "exchange" leave the Program as it is. They decide where tensors lie and what must move.
"""

from collections.abc import Collection
from functools import partial

from tileviz.compiler import Pass
from tileviz.targets.ipu.chip import Capacity
from tileviz.targets.ipu.passes import compute_sets, exchange, map_blocks, map_tensors, synchronise


def passes_for(capacity: Capacity, temporary: Collection[str] | None = None) -> tuple[Pass, ...]:
    """Return the passes for a chip. A program of blocks names its `temporary` tensors."""
    mapper = Pass("map", map_tensors.describe, decide=partial(map_tensors.decide, capacity))
    if temporary is not None:
        decide = partial(map_blocks.decide, capacity, temporary)
        mapper = Pass("map", map_blocks.describe, decide=decide)
    return (
        Pass("outline", compute_sets.describe, compute_sets.outline, compute_sets.decide),
        mapper,
        Pass("exchange", exchange.describe, decide=partial(exchange.decide, capacity)),
        Pass("synchronise", synchronise.describe, synchronise.synchronise),
    )
