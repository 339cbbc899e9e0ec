"""Random NumPy functions, as source text with arguments. NumPy itself says what they give."""

import random
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 12, 17, 24, 33, 40)


class RandomFunction(NamedTuple):
    source: str
    arguments: dict

    @property
    def function(self):
        namespace = {"np": np, "windows": sliding_window_view}
        exec(self.source, namespace)
        return namespace["f"]


class _Writer:
    """Writes one line at a time, and runs it to learn the shape of its result."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.values = {"np": np, "windows": sliding_window_view}
        self.arguments, self.lines, self.names = {}, [], []

    def argument(self, shape, low=None, high=None):
        name = f"x{len(self.arguments)}"
        if low is None:
            array = self.numbers.uniform(-1, 1, shape).astype(np.float32)
        else:
            array = self.numbers.integers(low, high, shape, np.int32)
        self.arguments[name] = self.values[name] = array
        return name

    def size(self):
        return self.random.choice(SIZES)

    def like(self, a):
        """Return an array that broadcasts against `a`: an earlier one, or a new one."""
        shape = self.values[a].shape
        same = [name for name in self.names if self.values[name].shape == shape]
        if self.random.random() < 0.5:
            return self.random.choice(same)
        shape = [size if self.random.random() < 0.7 else 1 for size in shape]
        return self.argument(shape[self.random.randrange(len(shape)) :])

    def expression(self, a):
        pick, shape = self.random.choice, self.values[a].shape
        axis = self.random.randrange(len(shape))
        size, before = shape[axis], ":, " * axis
        side = self.random.randint(1, min(size, 4))
        factor = pick([each for each in range(1, size + 1) if size % each == 0])
        keep = f"{axis}, keepdims={pick([True, len(shape) == 1])}"
        widths = [(pick([0, 0, 1, 2]), pick([0, 0, 1, 3])) for _ in shape]
        order = self.random.sample(range(len(shape)), len(shape))
        triangle = f"np.tri({size}, {shape[-1]}, {side - 2}, bool)"
        exp = f"np.exp({a} - {a}.max(-1, keepdims=True))"
        return pick(
            [
                lambda: f"{a} {pick('+-*')} {self.like(a)}",
                lambda: f"np.maximum({a}, {self.like(a)})",
                lambda: f"np.{pick(['tanh', 'abs', 'square', 'negative'])}({a})",
                lambda: f"np.where({self.argument(shape)} > 0, {a}, {pick(['0', '0.5'])})",
                lambda: f"{a}.{pick(['sum', 'max', 'min', 'mean', 'var'])}({keep})",
                lambda: f"{a} - {a}.{pick(['mean', 'max'])}({axis}, keepdims=True)",
                lambda: f"{a} - {a}.mean()",
                lambda: f"{a} @ {self.argument((shape[-1], self.size()))}",
                lambda: f"{a}[..., None, :] @ {a}[..., None]",
                lambda: f"{a}[None] @ {a}[None].mT",
                lambda: (
                    f"{exp} / {exp}.sum(-1, keepdims=True)"
                    f" @ {self.argument((shape[-1], self.size()))}"
                ),
                lambda: (
                    f"np.einsum('...i,ji->j...', {a}, {self.argument((self.size(), shape[-1]))})"
                ),
                lambda: f"{a}.transpose({order})",
                lambda: f"{a}.reshape({(*shape[:axis], factor, -1, *shape[axis + 1 :])})",
                lambda: f"{a}.reshape({(*shape[:axis], -1)})",
                lambda: f"{a}.reshape({factor}, -1)",
                lambda: f"{a}[{before}{self.random.randrange(size)}::{pick([1, 1, 2, 3, -1, -2])}]",
                lambda: f"{a}[{before}{self.random.randrange(size)}, None]",
                lambda: f"np.concatenate([{a}, {a}[{before}:{pick([side, size])}] * 2], {axis})",
                lambda: f"np.stack([{a}, -{a}], {axis})",
                lambda: (
                    f"np.pad({a}, {widths}, {pick(['constant', 'constant', 'edge', 'wrap'])!r})"
                ),
                lambda: f"windows({a}, {side}, {axis})",
                lambda: f"windows({a}, {side}, {axis}) @ {self.argument(side)}",
                lambda: f"{a}.cumsum({axis})",
                lambda: f"{a}[{before}{self.argument(self.size(), -size, size)}]",
                lambda: f"{a} + np.arange({shape[-1]}, dtype='float32')",
                lambda: f"{a} * np.cos(np.arange({shape[-1]}, dtype='float32'))",
                lambda: f"np.where({triangle}, {a}[..., :1, None], 1)",
            ]
        )()

    def add(self):
        a = self.names[-1] if self.random.random() < 0.8 else self.random.choice(self.names)
        text = self.expression(a)
        try:
            value = eval(text, self.values)
        except ValueError:  # the shapes do not suit it
            return
        if 0 < value.ndim <= 4 and value.size <= 6000:
            self.names.append(name := f"v{len(self.lines)}")
            self.values[name] = value
            self.lines.append(f"    {name} = {text}\n")


def random_function(seed):
    """Return a function of up to seven operations on float32 arrays, with one or two results."""
    writer = _Writer(seed)
    shape = [writer.size() for _ in range(writer.random.randint(1, 3))]
    writer.names.append(writer.argument([min(shape[0], 6), *shape[1:]] if shape[2:] else shape))
    for _ in range(writer.random.randint(3, 7)):
        writer.add()
    results = [
        writer.names[-1],
        *writer.random.sample(writer.names, writer.random.choice([0, 0, 1])),
    ]
    header = f"def f({', '.join(writer.arguments)}):\n"
    source = f"{header}{''.join(writer.lines)}    return {', '.join(results)},\n"
    return RandomFunction(source, writer.arguments)
