"""Redraws the pictures of docs/views.md: `python docs/images/draw.py`."""

from pathlib import Path

import tileviz as tv
from tileviz import views

poster = tv.simulate(tv.examples.posterise(), {"photo": tv.examples.photograph()})
gemm = tv.simulate(tv.examples.whole_array_gemm(), data=False)
unstarted = tv.edits.update(tv.examples.running_total(), "previous", initial=b"")

PICTURES = {
    "graph": views.graph(poster),
    "hang": views.summary(tv.simulate(unstarted, data=False)),
    "array": views.array(gemm),
    "memory": views.memory(poster),
    "heatmap": views.heatmap(gemm, channels=False).picture(),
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
