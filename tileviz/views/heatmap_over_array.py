"""The heatmap of how long each tile of the array spent in one state."""

from typing import TYPE_CHECKING

import numpy as np

from tileviz.analysis import STATES, State, breakdown, traced
from tileviz.design.model import WorkerRole
from tileviz.findings import refusal
from tileviz.sim import Run
from tileviz.views.cores import instances
from tileviz.views.geometry import Box
from tileviz.views.heatmap_rows import heatmap_rows
from tileviz.views.palette import LIGHT, STATE_COLOURS, text_on
from tileviz.views.states import length_of
from tileviz.views.subjects import require_run
from tileviz.views.text import percent

if TYPE_CHECKING:
    from matplotlib.colors import Colormap

    from tileviz.views.charts import Chart

_TILE, _SMALL_TILE = (84, 46), (52, 34)
_MOST_COLUMNS = 8  # of full-sized tiles
_DEPTHS = (0.03, 0.3, 0.65, 1.1, 1.9)  # from a faint tint of a colour to a deep shade of it


def array_heatmap(run: Run, state: State = "busy", role: WorkerRole = "compute") -> "Chart":
    """A matplotlib Figure of the array, each tile shaded by its share of the run in `state`.

    A core shows its worker that has `role`, and another tile the highest of its DMA channels.
    """
    from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb

    from tileviz.views.charts import Chart

    require_run(run)
    if state not in STATES:
        raise refusal(f"{state!r} is not a state. Use one of {', '.join(STATES)}.")
    machine, trace = traced(run)
    chip, shares = machine.chip, breakdown(run)[:, STATES.index(state)] / max(trace.end, 1)
    spread, roles = instances(machine), {each.name: each.role for each in run.design.workers}
    if role != "compute" and role not in roles.values():
        raise refusal(f"No worker of '{run.design.name}' has the role {role!r}.")
    rows = heatmap_rows(machine, bands=len(machine.actors))
    chosen = (row for row in rows if roles.get(row.node or "", role) == role)
    highest = {row.tile: row for row in sorted(chosen, key=lambda row: shares[row.actors])}
    is_small = chip.columns > _MOST_COLUMNS
    wide, high = _SMALL_TILE if is_small else _TILE
    colour = np.array(to_rgb(STATE_COLOURS[state]))
    shades = LinearSegmentedColormap.from_list(state, [colour**power for power in _DEPTHS])

    plot = Box(48 if is_small else 76, 46, wide * chip.columns, high * chip.rows)
    title = f"Time spent {state}: {run.design.name} on {chip.name}"
    chart = Chart.sized(max(plot.right + 64, 480), plot.bottom + 44, title)
    chart.entitle(title, length_of(run))
    for (column, line), kind in chip.tiles.items():
        corner = plot.x + column * wide, plot.bottom - (line + 1) * high
        box = Box(*corner, wide, high).grown(-1.5)
        row = highest.get((column, line))
        shade = to_hex(shades(shares[row.actors])) if row else LIGHT.panel
        chart.block(box, shade)
        if row:
            ink, x, share = text_on(shade), box.centre, percent(shares[row.actors])
            name = f"core {spread[row.node].index(*row.actors)}" if row.node in spread else row.node
            chart.write(
                (x, box.middle - high / 6.5),
                share,
                11 if is_small else 12,
                ink,
                ha="center",
                weight="bold",
            )
            chart.write(
                (x, box.middle + high / 5), name or "", 9.5, ink, box.width - 4, ha="center"
            )
        elif is_small:
            word = "unused" if kind == "core" else chip.titles[kind].split()[0]
            chart.write((box.centre, box.middle), word, 9, LIGHT.muted, box.width, ha="center")
        if column == 0 and is_small:
            chart.write((plot.x - 6, box.middle), f"row {line}", 10, ha="right")
        elif column == 0:
            x = plot.x - 8
            chart.write((x, box.middle - 6), f"row {line}", 10, ha="right")
            chart.write((x, box.middle + 6), chip.titles[kind], 9.5, LIGHT.muted, ha="right")
        if line == 0:
            chart.write((box.centre, plot.bottom + 11), f"col {column}", 10, ha="center")
    _draw_scale(chart, Box(plot.right + 12, plot.y + 2, 10, plot.height - 4), shades)
    note = f"A tile with no core shows the channel {state} longest."
    note = f"Each core shows its {role} worker." if spread else note
    chart.write((0, plot.bottom + 35), f"Shares of the whole run. {note}", 10.5, LIGHT.muted)
    return chart


def _draw_scale(chart: "Chart", box: Box, shades: "Colormap") -> None:
    axes, ramp = chart.axes_at(box), np.linspace(100, 0, 256)[:, None]
    axes.imshow(
        ramp, shades, extent=(0, 1, 0, 100), aspect="auto", interpolation="none", clip_on=False
    )
    axes.set(xticks=[], yticks=range(0, 101, 25))
    axes.yaxis.set_major_formatter("{x:.0f}%")
    axes.yaxis.set_tick_params(labelleft=False, labelright=True)
