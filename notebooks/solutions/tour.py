"""Solutions to lesson 1."""

import tileviz as tv


def black_and_white():
    def two_levels(pixels, out):
        out[:] = pixels // 128 * 255

    g = tv.Builder("npu1")
    rows = g.input("picture", (120, 128), "uint8")
    g.output("print", g.map(two_levels, rows))
    return g.build()


def dimmed():
    def halve(pixels, out):
        out[:] = pixels // 2

    g = tv.Builder("npu1")
    rows = g.input("picture", (120, 128), "uint8", chunk=(8, 128))
    g.output("dimmed", g.map(halve, rows), shape=(120, 128))
    return g.build()
