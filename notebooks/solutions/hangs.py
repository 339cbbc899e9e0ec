"""Solutions to lesson 5."""

import numpy as np

import tileviz as tv


def totals():
    def add_up(rows, sink):
        total = sink.acquire()
        total[:] = 0
        for _ in tv.range(4):  # a loop that runs on the core
            total += rows.acquire()
            rows.release()
        sink.release()

    g = tv.Builder("npu1")
    rows = g.input("a", (12, 8), "int32", chunk=8)
    sums = g.fifo(8, "int32", name="sums")
    g.worker(add_up, rows.reader(), sums.writer())
    g.output("c", sums, (3, 8))
    return g.build()


def biased():
    g = tv.Builder("npu1")
    rows = g.input("a", (6, 8), "int32", chunk=8)
    bias = g.forward(g.input("bias", 8, "int32", chunk=8), repeat=6)
    g.output("c", g.map(tv.kernels.add, rows, bias), (6, 8))
    return g.build()


def below_peak():
    def peak(rows, sink):
        best = sink.acquire()
        best[:] = 0
        for _ in tv.range(4):
            best[:] = np.maximum(best, rows.acquire())
            rows.release()
        sink.release()

    def gap(rows, peaks, sink):
        best = peaks.acquire()
        for _ in tv.range(4):
            sink.acquire()[:] = best - rows.acquire()
            rows.release()
            sink.release()
        peaks.release()

    g = tv.Builder("npu1")
    rows = g.input("a", (16, 256), "int32", chunk=256)
    peaks, gaps = g.fifo(256, name="peaks"), g.fifo(256, name="gaps")
    g.worker(peak, rows.reader(), peaks.writer(), name="peak")
    g.worker(gap, rows.reader(depth=4), peaks.reader(), gaps.writer(), name="gap")
    g.output("c", gaps, (16, 256))
    return g.build()
