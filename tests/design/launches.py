"""Designs of several launches, for the tests of all that a user can do with one."""

import functools

import numpy as np

import tileviz as tv

X = np.arange(24 * 20, dtype=np.float32).reshape(24, 20) % 7
W = np.arange(20 * 18, dtype=np.float32).reshape(20, 18) % 5


def layer(x, w):
    hidden = x @ w
    return np.cumsum(hidden, 0)[::-1] * np.array([3, 1, 4, 1, 5, 9] * 3, np.float32)


@functools.cache
def compiled(target):
    return tv.compile(layer, X, W, target=target, fuse=False, cores=2)


@functools.cache
def compiled_run(target):
    return tv.simulate(compiled(target), {"x": X, "w": W})


def double(x, out):
    out[:] = 2 * x


def multiply(x, y, out):
    out[:] = x * y


def host(a, middle, weights, c, first_in, first_out, second_in, weights_in, second_out):
    tv.launch("first")
    first_in.fill(a)
    first_out.drain(middle)
    tv.launch("second")
    second_in.fill(middle)
    weights_in.fill(weights)
    second_out.drain(c)


def by_hand(size=64, sequence=host, second="second", target="npu1"):
    """Return a design for c = 2 * a * [0, 1, 2, ...]."""
    g = tv.Builder(target)
    a, c = g.tensor("a", size), g.tensor("c", size)
    middle = g.tensor("middle", size, scratch=True)
    weights = g.tensor("weights", size, initial=np.arange(size))
    inlets = [g.fifo(16, name=name) for name in ("first_in", "second_in", "weights_in")]
    doubled = g.map(double, inlets[0], name="doubler", launch="first")
    products = g.map(multiply, *inlets[1:], name="multiplier", launch=second)
    outlet = g.forward(products, launch=second)
    g.sequence(sequence, a, middle, weights, c, inlets[0], doubled, *inlets[1:], outlet)
    return g.build()


def hanging():
    """Return a design whose second launch waits for weights that never come."""

    def forgetful(a, middle, weights, c, first_in, first_out, second_in, weights_in, second_out):
        tv.launch("first")
        first_in.fill(a)
        first_out.drain(middle)
        tv.launch("second")
        second_in.fill(middle)
        weights_in.fill(weights, tv.Pattern([16], [1]))
        second_out.drain(c)

    return by_hand(sequence=forgetful)
