"""Solutions to lesson 9."""

import tileviz as tv


@tv.kernel
def by_hand(a, b, out):
    a[:] = a + 1
    b[:] = 0
    tv.read_barrier(a)
    with tv.queue(1):
        b[:] = a * a
    tv.sync()
    tv.write_barrier(b)
    out[:] = b - a


@tv.kernel
def primed(x, out):
    row = tv.local(8, "int32", "row")
    tv.push(2, 1)
    for i in tv.range(4):
        with tv.queue(1):
            tv.pop(2, 1)
            row[:] = x[i]
            tv.push(1, 2)
        with tv.queue(2):
            tv.pop(1, 2)
            out[i] = row * row
            tv.push(2, 1)
    tv.pop(2, 1)
    tv.sync()


@tv.kernel
def overlapped(x, out):
    for t in tv.threads(2):
        row = tv.local(1024, "int32", "row")
        for i in tv.range(t, 12, 2):
            with tv.queue(1):
                row[:] = x[i]
            with tv.queue(2):
                row[:] = row * row
            with tv.queue(3):
                out[i] = row
