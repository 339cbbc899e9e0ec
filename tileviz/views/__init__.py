"""Pictures of designs and runs. matplotlib and Graphviz load only when a view needs them."""

from tileviz.drawing.arrange import side_by_side, stacked
from tileviz.drawing.picture import Picture
from tileviz.views.array import array
from tileviz.views.array_heatmap import array_heatmap
from tileviz.views.blocks import blocks
from tileviz.views.graph import graph
from tileviz.views.groups import groups
from tileviz.views.heatmap import heatmap
from tileviz.views.layout import layout
from tileviz.views.memory import memory
from tileviz.views.passes import passes
from tileviz.views.profile import comparison, critical_path, profile, source
from tileviz.views.roofline import roofline
from tileviz.views.summary import summary
from tileviz.views.sweep import pareto, sweep_heatmap
from tileviz.views.target_pictures import die, lookup, mapping
from tileviz.views.tensors import tensors
from tileviz.views.timeline import phases
from tileviz.views.traffic import traffic

__all__ = [
    "Picture",
    "array",
    "array_heatmap",
    "blocks",
    "comparison",
    "critical_path",
    "die",
    "graph",
    "groups",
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
    "traffic",
]
