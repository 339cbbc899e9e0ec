"""How many objects a port holds at each acquire, where that is the same on every pass."""

from tileviz.ir import nodes as n
from tileviz.ir.walk import blocks


def held_before_acquires(body: n.Block) -> dict[int, int]:
    """By each Acquire's first object. Ports whose count varies or goes negative are left out."""
    counts: dict[int, tuple[str, int]] = {}
    varying: set[str] = set()

    def walk(block: n.Block, held: dict[str, int]) -> dict[str, int]:
        for statement in block:
            if isinstance(statement, n.Acquire):
                before = held.get(statement.port, 0)
                counts[statement.objects[0]] = statement.port, before
                held[statement.port] = max(before, len(statement.objects))
            elif isinstance(statement, n.Release):
                held[statement.port] = held.get(statement.port, 0) - statement.count
                varying.update([statement.port] if held[statement.port] < 0 else [])
            for inner in blocks(statement):
                after = walk(inner, dict(held))
                varying.update(port for port, count in after.items() if count != held.get(port, 0))
        return held

    walk(body, {})
    return {var: count for var, (port, count) in counts.items() if port not in varying}
