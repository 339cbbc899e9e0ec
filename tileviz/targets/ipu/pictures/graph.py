"""A design of supersteps: its tensors in their blocks, and what each of its grids costs."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tileviz.analysis.units import in_bytes
from tileviz.design import Tensor
from tileviz.drawing.arrange import card, flow, heading, key, paragraph, stacked, swatch
from tileviz.drawing.canvas import Box, Canvas
from tileviz.drawing.marks import SEVERITY_COLOURS
from tileviz.drawing.palette import LIGHT
from tileviz.drawing.picture import Picture
from tileviz.findings import Severity, blamed, plural
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.layout import Array
from tileviz.machine import Machine
from tileviz.sim import Run
from tileviz.targets.ipu.pictures.die import COMPUTE_COLOUR, EXCHANGE_COLOUR, in_supersteps
from tileviz.targets.ipu.pictures.mapping import block_shape, blocks_picture, spread
from tileviz.targets.ipu.supersteps import ComputeSet, Exchange, Supersteps

_WIDTH = 760
_THUMBNAIL, _WORDS = 62, 154
_LABELS, _BAR = 220, 250
_LINE = 17
_MOST_TENSORS, _MOST_STATEMENTS = 12, 28


def superstep_graph(run: Run) -> Picture:
    machine, steps = in_supersteps(run)
    design, marked = run.design, blamed(run.findings)
    cards = [_card(each, marked.get(each.name)) for each in design.tensors[:_MOST_TENSORS]]
    if (hidden := len(design.tensors) - len(cards)) > 0:
        cards.append(paragraph(f"and {plural(hidden, 'more tensor')}"))
    syncs = len(steps.phases) - len(steps.sets)
    census = f"{plural(len(steps.sets), 'compute set')} and {plural(syncs, 'sync')}"
    detail = f"for {design.target}: {census} on {plural(len(steps.tiles), 'tile')}"
    parts = heading(design.name, detail, _WIDTH), flow(cards, _WIDTH, 8, 8), _table(machine, steps)
    return stacked(*parts, _key(), gap=10).described(f"{design.name} {detail}")


def _card(tensor: Tensor, severity: Severity | None) -> Picture:
    assert tensor.mapping
    canvas, blocks = Canvas(), blocks_picture(tensor.mapping, _THUMBNAIL)
    blocks.draw_on(canvas, ((_THUMBNAIL - blocks.width) / 2, (_THUMBNAIL - blocks.height) / 2))
    is_cut = any(len(ends) > 1 for ends in tensor.mapping.edges)
    cut = f"blocks of {block_shape(tensor.mapping)}" if is_cut else "one block"
    canvas.text((_THUMBNAIL + 10, 8), tensor.name, 12, bold=True, room=_WORDS)
    lines = f"{tensor.role}, {tensor.type}", cut, spread(tensor, briefly=True)
    for line, text in enumerate(lines):
        canvas.text((_THUMBNAIL + 10, 25 + 14 * line), text, 9.5, LIGHT.muted, room=_WORDS)
    content = Picture(canvas, _THUMBNAIL + 6 + _WORDS, _THUMBNAIL, "")
    framed = card(content, SEVERITY_COLOURS[severity] if severity else LIGHT.rule)
    return framed.described(f"{tensor.name}: {spread(tensor)}").standing_for(tensor.name)


def _table(machine: Machine, steps: Supersteps) -> Picture:
    """Draw each grid and sync in the Program's order. A grid in a loop shows all its passes."""
    passes: dict[int, list[ComputeSet]] = defaultdict(list)
    for each in steps.sets:
        passes[each.statement].append(each)
    written = list(statements(machine.host.program.body))
    places = sorted({*passes, *(each for each in steps.phases if isinstance(each, int))})
    bars = {at: _bars(sets, steps.tiles) for at, sets in passes.items()}
    longest = max((int(cycles.max()) for each in bars.values() for cycles, *_ in each), default=1)
    canvas, y = Canvas(), 0.0
    for at in places[:_MOST_STATEMENTS]:
        height = max(len(bars[at]), 2) * _LINE + 1 if at in passes else 15
        canvas.rect(Box(0, y - 1, _WIDTH, height), data_statement=at)
        if at not in passes:
            end = canvas.text((0, y + 6), "sync", 9.5, LIGHT.muted) + 6
            canvas.line([(end, y + 6), (_WIDTH, y + 6)], LIGHT.muted, 1, stroke_dasharray="4 3")
            y += height
            continue
        times = f", {len(passes[at]):,} times" if len(passes[at]) > 1 else ""
        title = f"{_results(written[at], machine)}{times}"
        canvas.text((14, y + 8), title, 11, bold=True, room=_LABELS - 24)
        canvas.text((14, y + 8 + 14), str(written[at].source), 9.5, LIGHT.muted, room=_LABELS - 24)
        for line, (cycles, colour, words) in enumerate(bars[at]):
            track = Box(_LABELS, y + 2 + line * _LINE, _BAR / longest, _LINE - 5)
            _draw_bar(canvas, track, cycles, colour, words)
        y += height
    if (hidden := len(places) - _MOST_STATEMENTS) > 0:
        canvas.text((14, y + 8), f"and {hidden:,} more grids and syncs", 10.5, LIGHT.muted)
        y += _LINE
    return Picture(canvas, _WIDTH, y, "")


def _results(grid: n.Stmt, machine: Machine) -> str:
    stores = (each for each in statements((grid,)) if isinstance(each, n.Store))
    names = (machine.host.bound[str(each.target.base)].node for each in stores)
    tensors = {tensor.name for tensor in machine.tensors}  # and not the buffers of blocks
    return f"writes {', '.join(dict.fromkeys(name for name in names if name in tensors))}"


def _bars(sets: Sequence[ComputeSet], tiles: Array) -> list[tuple[Array, str, str]]:
    """Return each phase's cycles on each tile in use, its colour, and its caption."""
    fetch = Exchange(*np.sum([each.fetch[:3] for each in sets], axis=0))
    delivery = Exchange(*np.sum([each.delivery[:3] for each in sets], axis=0))
    compute = np.sum([each.cycles for each in sets], axis=0)
    working = plural(int(np.count_nonzero(compute)), "tile")
    verb = "looks up" if sets[0].lookup else "fetches"
    bars = [
        (fetch.cycles, EXCHANGE_COLOUR, f"{verb} {in_bytes(int(fetch.received.sum()))}"),
        (compute, COMPUTE_COLOUR, f"computes on {working}"),
        (delivery.cycles, EXCHANGE_COLOUR, f"delivers {in_bytes(int(delivery.received.sum()))}"),
    ]
    return [(cycles[tiles], colour, words) for cycles, colour, words in bars if cycles.any()]


def _draw_bar(canvas: Canvas, cycle: Box, cycles: Array, colour: str, words: str) -> None:
    """Draw the mean and the most of some cycles, where `cycle` is the bar for one."""
    slowest = cycle._replace(width=max(cycle.width * cycles.max(), 1))
    canvas.rect(slowest, colour, 2, fill_opacity=0.35)
    canvas.rect(cycle._replace(width=cycle.width * cycles.mean()), colour, 2)
    text = f"{words} in {plural(int(cycles.max()), 'cycle')}"
    canvas.text((slowest.right + 6, cycle.middle), text, 10, room=_WIDTH - slowest.right - 6)


def _key() -> Picture:
    note = "A bar is solid up to the mean of the tiles, and pale up to the slowest."
    entries = swatch(EXCHANGE_COLOUR, "exchange"), swatch(COMPUTE_COLOUR, "compute")
    return key([*entries, paragraph(note, size=10.5)], _WIDTH)
