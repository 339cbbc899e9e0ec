"""Redraws the manual's pictures: `python docs/images/draw.py`."""

from pathlib import Path

import numpy as np

import tileviz as tv
from tileviz import views
from tileviz.views.sweep import sweep_summary

SIDES = [32, 64, 128]
poster = tv.simulate(tv.examples.posterise(), {"photo": tv.examples.photograph()})
gemm = tv.simulate(tv.examples.whole_array_gemm(), data=False)
unstarted = tv.edits.update(tv.examples.running_total(), "previous", initial=b"")
a, b = np.zeros((33, 70), "float32"), np.zeros((70, 70), "float32")
product = tv.compile(tv.examples.kernels.matmul, a, b, a, target="wormhole")
square = np.zeros((512, 512), "float32")
large = tv.compile(
    tv.examples.kernels.matmul, square, square, square, target="wormhole", vectorize=False
)
crowded = tv.simulate(large, data=False)
systolic = tv.simulate(tv.examples.systolic_array(target="mesh(rows=8, columns=8)"), data=False)

PICTURES = {
    "profile": views.profile(tv.examples.pipeline(stages=1, objects=4000)),
    "source": views.source(gemm),
    "roofline": views.roofline(gemm).picture(),
    "traffic": views.traffic(gemm),
    "multicast": views.array(tv.examples.multicast_matmul(512, 512, 512)),
    "links": views.stacked(views.array_heatmap(crowded, "links"), views.heatmap(crowded, "dram")),
    "graph": views.graph(poster),
    "hang": views.summary(tv.simulate(unstarted, data=False)),
    "array": views.array(gemm),
    "memory": views.memory(poster),
    "heatmap": views.heatmap(gemm, channels=False).picture(),
    "wavefront": views.heatmap(systolic, channels=False).picture(),
    "compiled": views.stacked(
        views.graph(product), views.side_by_side(views.array(product), views.memory(product))
    ),
    "passes": views.passes(product, "group"),
    "phases": views.phases(tv.simulate(tv.examples.queued_matmul(), data=False), critical=True),
    "sweep": sweep_summary(
        tv.sweep(tv.examples.whole_array_gemm, m=SIDES, k=SIDES, n=[32, 64], c_depth=[1, 2])
    ),
    "layout": views.layout((33, 70), tile=32, face=16),
    "tour": views.side_by_side(
        views.stacked(
            views.tensors(poster, "photo", "poster", size=(200, 240)),
            views.memory(poster, "join"),
        ),
        views.heatmap(poster, width=500),
    ),
}

for name, picture in PICTURES.items():
    picture.save(Path(__file__).with_name(f"{name}.svg"))
