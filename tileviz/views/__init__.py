"""Pictures of designs and runs. matplotlib and Graphviz load only when a view needs them."""

from tileviz.views.arrange import side_by_side, stacked
from tileviz.views.array_picture import array
from tileviz.views.graph_picture import graph
from tileviz.views.heatmap_over_array import array_heatmap
from tileviz.views.heatmap_over_time import heatmap
from tileviz.views.layout_picture import layout
from tileviz.views.memory_picture import memory
from tileviz.views.pass_picture import passes
from tileviz.views.phase_picture import phases
from tileviz.views.picture import Picture
from tileviz.views.summary_picture import summary
from tileviz.views.sweep_grid import sweep_heatmap
from tileviz.views.sweep_pareto import pareto
from tileviz.views.tensor_picture import tensors

__all__ = [
    "Picture",
    "array",
    "array_heatmap",
    "graph",
    "heatmap",
    "layout",
    "memory",
    "pareto",
    "passes",
    "phases",
    "side_by_side",
    "stacked",
    "summary",
    "sweep_heatmap",
    "tensors",
]
