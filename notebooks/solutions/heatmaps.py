"""Solutions to lesson 6."""

import tileviz as tv
from tileviz.course.exercises.heatmaps import centre, curve, shrink


def five_cores():
    g = tv.Builder("npu1")
    samples = g.input("a", (24, 384), "int32", chunk=384)
    centred = g.map(centre, samples, name="centre")
    curved = g.join([g.map(curve, third) for third in g.split(centred, 3)])
    g.output("c", g.map(shrink, curved, name="shrink"), (24, 384))
    return g.build()


def leaner():
    """In the lesson, this is just `return doubler(workers=4, dtype="uint8")`."""
    g = tv.Builder("npu1")
    strips = g.split(g.input("a", 131_072, "uint8", chunk=2048), 4)
    g.output("c", g.join([g.map(tv.kernels.scale.using(factor=2), strip) for strip in strips]))
    return g.build()
