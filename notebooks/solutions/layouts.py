"""Solutions to lesson 4."""

import tileviz as tv


def thumbnail():
    return tv.Pattern(sizes=(4, 6), strides=(24, 2), offset=13)


def tile_columns():
    return tv.Pattern(sizes=(3, 2, 4, 4), strides=(4, 48, 12, 1))


def transpose():
    turn = tv.Pattern(sizes=(4, 4), strides=(1, 4))

    g = tv.Builder("npu1")
    fetched = g.input("a", (8, 12), "int32", chunk=(4, 4), pattern=tile_columns())
    turned = g.forward(fetched, layout=turn)
    g.output("c", turned, (12, 8), pattern=tv.Pattern.tiles((12, 8), (4, 4)))
    return g.build()
