"""Designs that stretch the views, and ways to read a Picture."""

from functools import cache
from xml.etree.ElementTree import fromstring

import numpy as np

import tileviz as tv
from tileviz.design import Fifo
from tileviz.examples import kernels

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = "<b>\"&'</b> $x$ \\n"


def copy(x, out):
    out[:] = x


def add(x, y, out):
    out[:] = x + y


def thirty_two_workers():
    g = tv.Builder("npu2", name="wide")
    for column in range(8):
        parts = g.split(g.input(f"a{column}", 1024, chunk=256), 4)
        g.output(f"c{column}", g.join([g.map(copy, part) for part in parts]))
    return g.build()


def unstarted_loop():
    """Hangs in a cycle."""
    g = tv.Builder(name="unstarted")
    totals, previous = g.fifo(64, name="totals"), g.fifo(64, name="previous")
    g.map(add, g.input("a", 512, chunk=64), previous, into=totals)
    g.link("forward", [totals], [previous], name="delay")
    g.output("c", totals, 512)
    return g.build()


def overfull():
    """Placed, but refused."""
    g = tv.Builder(name="overfull")
    parts = g.split(g.input("a", 2**17, chunk=2**16), 2)
    g.output("c", g.join([g.map(copy, part) for part in parts]))
    return g.build()


def uneven():
    g = tv.Builder(name="uneven")
    parts = g.split(g.input("a", 4096, chunk=512, depth=5), [8, 504])
    g.output("c", g.join([g.map(copy, part) for part in parts]))
    return g.build()


def with_state():
    """A buffer, a bypass, and a worker that feeds itself."""

    def recycle(source, sink):
        copy(source.acquire(), sink.acquire())
        source.release()
        sink.release()

    g = tv.Builder(name="with_state")
    a = g.forward(g.input("a", 1024, chunk=64), depth=8)
    raised = g.map(add, a, g.buffer(64, initial=3, name="bias"))
    g.output("c", g.map(add, g.map(copy, raised), a))
    state = g.fifo(64, name="state", initial=[0] * 128)
    g.worker(recycle, state.reader(), state.writer(), forever=False)
    return g.build()


def hostile_names():
    design = tv.examples.split_join()
    names = {
        "w0": HOSTILE,
        "w1": "a_very_long_name_" * 11,
        "split": "W" * 60,
        "a_in": "输入 $\\frac{$",
        "w2_out": "]]><script>alert(1)</script>" + "m" * 100,
    }
    for old, new in names.items():
        design = tv.edits.rename(design, old, new)
    return design


def unfinished():
    design = tv.edits.remove(tv.examples.split_join(), ["w1"])
    return tv.edits.add(design, Fifo("loose", design.fifos[0].type))


def compiled(kernel, *shapes, target="wormhole", **options):
    arrays = (np.zeros(shape, np.float32) for shape in shapes)
    return tv.compile(kernel, *arrays, target=target, vectorize=False, **options)


@tv.kernel
def accumulate(x, total):
    for i in tv.grid(x.shape[0]):
        total[i] += x[i]


COMPILED = {
    "padded_matmul": lambda: compiled(kernels.matmul, (33, 70), (70, 70), (33, 70)),
    "add_on_64": lambda: compiled(kernels.add, *[(256, 512)] * 3),
    "stencil": lambda: compiled(kernels.stencil, (70, 100), (70, 100), cores=5),
    "three_axes": lambda: compiled(kernels.add, *[(3, 33, 40)] * 3, cores=4),
    "in_place": lambda: compiled(accumulate, 5000, 5000, depth=6),
    "windows": lambda: compiled(kernels.windows, 1024, 1024, target="sparsecore"),
    "npu_transpose": lambda: compiled(kernels.transpose, (128, 64), (64, 128), target="npu1"),
}
RUNNABLE = {
    "split_join": tv.examples.split_join,
    "posterise": tv.examples.posterise,
    "running_total": tv.examples.running_total,
    "vertical_edges": tv.examples.vertical_edges,
    "pipeline": lambda: tv.examples.pipeline(16, 50),
    "gemm": tv.examples.whole_array_gemm,
    **{
        make.__name__: make
        for make in (thirty_two_workers, unstarted_loop, uneven, with_state, hostile_names)
    },
}
GALLERY = RUNNABLE | COMPILED | {"overfull": overfull, "unfinished": unfinished, "empty": tv.Design}


@cache
def run_of(name):
    return tv.simulate(GALLERY[name](), data=False)


def find(picture, tag, node=None):
    """The elements with a tag: all of them, or those among the marks of one node."""
    root = fromstring(picture.svg)
    groups = [root] if node is None else [g for g in root.iter() if g.get("data-node") == node]
    return [element for group in groups for element in group.iter(SVG + tag)]


def texts(picture, node=None):
    return [element.text for element in find(picture, "text", node) if element.text]


def nodes(picture):
    return {group.get("data-node") for group in find(picture, "g")} - {None}
