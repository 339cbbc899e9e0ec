"""Solutions to lesson 11. They need `%load_ext tileviz`, or `tv.iron.installed()`."""

import aie.iron as iron
import numpy as np
from aie.iron import ObjectFifo, Program, Runtime, Worker
from aie.iron.controlflow import range_

tensor = np.ndarray[(1024,), np.dtype[np.int32]]
whole = np.ndarray[(64,), np.dtype[np.int32]]


def sequence(a, c, feed, results):
    feed.fill(a)
    results.drain(c, wait=True)


@iron.jit
def four_ways(a: iron.In, c: iron.Out):
    def square(source, sink):
        x, out = source.acquire(1), sink.acquire(1)
        for i in range_(16):
            out[i] = x[i] * x[i]
        source.release(1)
        sink.release(1)

    quarter = np.ndarray[(16,), np.dtype[np.int32]]
    feed, results = ObjectFifo(whole, name="feed"), ObjectFifo(whole, name="results")
    ins = feed.cons().split([0, 16, 32, 48], obj_types=[quarter] * 4)
    outs = results.prod().join([0, 16, 32, 48], obj_types=[quarter] * 4)
    workers = [Worker(square, [ins[n].cons(), outs[n].prod()]) for n in range(4)]
    runtime = Runtime(sequence, [tensor, tensor, feed.prod(), results.cons()])
    return Program(iron.get_current_device(), runtime, workers).resolve_program()


@iron.jit
def impatient(a: iron.In, c: iron.Out):
    def negate(source, sink):
        x, out = source.acquire(1), sink.acquire(1)
        for i in range_(64):
            out[i] = 0 - x[i]
        source.release(1)
        sink.release(1)

    def sequence(a, c, feed, results):
        both = iron.TaskGroup()
        feed.fill(a, group=both)
        results.drain(c, group=both, wait=True)
        both.finish()

    feed, results = ObjectFifo(whole, name="feed"), ObjectFifo(whole, name="results")
    worker = Worker(negate, [feed.cons(), results.prod()])
    runtime = Runtime(sequence, [tensor, tensor, feed.prod(), results.cons()])
    return Program(iron.get_current_device(), runtime, [worker]).resolve_program()
