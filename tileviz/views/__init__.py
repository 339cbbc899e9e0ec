"""Pictures of designs and runs. matplotlib and Graphviz load only when a view needs them."""

from tileviz.views.arrange import side_by_side, stacked
from tileviz.views.array_picture import array
from tileviz.views.comparison_picture import comparison
from tileviz.views.die_picture import die
from tileviz.views.graph_picture import graph
from tileviz.views.heatmap_over_array import array_heatmap
from tileviz.views.heatmap_over_time import heatmap
from tileviz.views.layout_picture import layout
from tileviz.views.lookup_picture import lookup
from tileviz.views.mapping_picture import mapping
from tileviz.views.memory_picture import memory
from tileviz.views.pass_picture import passes
from tileviz.views.phase_picture import phases
from tileviz.views.picture import Picture
from tileviz.views.profile_picture import critical_path, profile
from tileviz.views.roofline_chart import roofline
from tileviz.views.source_picture import source
from tileviz.views.summary_picture import summary
from tileviz.views.sweep_grid import sweep_heatmap
from tileviz.views.sweep_pareto import pareto
from tileviz.views.tensor_picture import tensors

__all__ = [
    "Picture",
    "array",
    "array_heatmap",
    "comparison",
    "critical_path",
    "die",
    "graph",
    "heatmap",
    "layout",
    "lookup",
    "mapping",
    "memory",
    "pareto",
    "passes",
    "phases",
    "profile",
    "roofline",
    "side_by_side",
    "source",
    "stacked",
    "summary",
    "sweep_heatmap",
    "tensors",
]
