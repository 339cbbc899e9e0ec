"""Solutions to lesson 2. Each function can be pasted over the one of its name in the lesson."""

import tileviz as tv


def fast_and_small():
    """In the lesson, this is just `return amplifier(chunk=512, depth=2)`. 256 passes too."""

    def amplify(x, out):
        tv.kernels.scale.using(factor=3)(x, out)
        tv.kernels.offset.using(amount=-40)(out, out)
        tv.kernels.relu(out, out)

    g = tv.Builder("npu1")
    g.output("c", g.map(amplify, g.input("a", 65_536, "int32", chunk=512, depth=2), depth=2))
    return g.build()


def mixer():
    def mix(left, right, sink):
        out = sink.acquire()
        out[:] = left.acquire() + right.acquire()
        left.release()
        right.release()
        sink.release()

    g = tv.Builder("npu1")
    a = g.input("a", 32, "int32", chunk=8)
    b = g.input("b", 32, "int32", chunk=8)
    mixed = g.fifo(8, "int32", name="mixed")
    g.worker(mix, a.reader(), b.reader(), mixed.writer())
    g.output("c", mixed, 32)
    return g.build()


def changes():
    def subtract(frames, sink):
        before, after = frames.acquire(2)
        sink.acquire()[:] = after - before
        frames.release(1)
        sink.release()

    g = tv.Builder("npu1")
    frames = g.input("frames", (6, 8), "int32", chunk=8, depth=3)
    differences = g.fifo(8, "int32", name="differences")
    g.worker(subtract, frames.reader(), differences.writer())
    g.output("changes", differences, (5, 8))
    return g.build()
