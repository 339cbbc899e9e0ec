"""The small designs whose times were measured, as their descriptions give them."""

import tileviz as tv

OBJECT = 1024  # 4-byte elements
_ROWS, _ROW_STRIDE = 1000, 1024


def forward(elements):
    """From DDR through a memory tile and back."""
    g = tv.Builder("npu1")
    g.output("c", g.forward(g.input("a", elements, chunk=OBJECT)))
    return g.build()


def memcpy(elements, lanes=8):
    g = tv.Builder("npu1")
    for lane in range(lanes):
        source = g.input(f"a{lane}", elements // lanes, chunk=OBJECT)
        g.output(f"c{lane}", g.map(tv.kernels.copy, source))
    return g.build()


def traffic(reads, writes=0, row_bytes=4 * _ROW_STRIDE, target="npu2"):
    """Channels that move rows which are 4 KiB apart, to or from cores that do nothing with them."""
    g = tv.Builder(target)
    walk = tv.Pattern((4, _ROWS, row_bytes // 4), (_ROWS * _ROW_STRIDE, _ROW_STRIDE, 1))
    if row_bytes == 4 * _ROW_STRIDE:
        walk = tv.Pattern.linear(_ROWS * _ROW_STRIDE)
    ins, outs = ([g.fifo(OBJECT, "int32") for _ in range(count)] for count in (reads, writes))

    def discard(port):
        port.acquire()
        port.release()

    def make(port):
        tv.kernels.zero(port.acquire())
        port.release()

    def host(a, c, ins, outs):
        for channel in ins:
            channel.fill(a, walk, wait=True)
        for lane, channel in enumerate(outs):
            channel.drain(c, walk, offset=lane * (walk.last + 1))
        tv.finish()

    for fifo in ins:
        g.worker(discard, fifo.reader())
    for fifo in outs:
        g.worker(make, fifo.writer())
    size = walk.last + 1
    g.sequence(host, g.tensor("a", size), g.tensor("c", size * max(writes, 1)), ins, outs)
    return g.build()
