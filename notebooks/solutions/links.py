"""Solutions to lesson 3."""

import tileviz as tv


def negative():
    def invert(pixels, out):
        out[:] = 255 - pixels

    g = tv.Builder("npu1")
    bands = g.input("picture", (120, 128), "uint8", chunk=(8, 128))
    result = g.join([g.map(invert, strip) for strip in g.split(bands, 4)])
    g.output("negative", result)
    return g.build()


def halves():
    def double(x, out):
        out[:] = 2 * x

    g = tv.Builder("npu1")
    whole = g.input("a", (16, 16), "int32", chunk=(8, 16))
    top, bottom = g.fifo((4, 16), name="top"), g.fifo((4, 16), name="bottom")
    joined = g.fifo((8, 16), name="joined")

    g.link("split", [whole], [top, bottom], offsets=[0, 4 * 16])
    g.link("join", [g.map(double, top), g.map(double, bottom)], [joined], offsets=[0, 4 * 16])

    g.output("c", joined, (16, 16))
    return g.build()


def fair_share():
    return [180, 60]
