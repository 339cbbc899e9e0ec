"""Random worker bodies over two inputs, a scratch buffer and an output, each 4×6.

A body is Python source that runs both traced and on plain NumPy arrays, with `tv` replaced by
`Untraced`. `random_body(seed)` is a pure function of its seed.
"""

import random
import re
from typing import NamedTuple

import numpy as np

import tileviz as tv
from tileviz.layout import DTYPES

SHAPE = (4, 6)
INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64"]


class Body(NamedTuple):
    source: str  # defines body(a, b, scratch, out)
    dtypes: dict

    def traced(self):
        return self._function(self.source, tv)

    def on_arrays(self):
        plain = self.source.replace("with tv.when(", "if (").replace("with tv.otherwise()", "else")
        # Assigning a NumPy scalar that does not fit raises, where an array or the chip would wrap.
        plain = re.sub(
            r"^( +(?:out|scratch)\[.*?\]) = (.*)", r"\1 = np.array(\2)", plain, flags=re.M
        )
        return self._function(plain, Untraced)

    def arrays(self, seed=0):
        chance = np.random.default_rng(seed)
        return {
            n: chance.integers(-90, 90, SHAPE).astype(DTYPES[t]) for n, t in self.dtypes.items()
        }

    def design(self, arrays):
        """One worker that runs the body on objects from inputs "a" and "b", into output "out"."""
        g = tv.Builder()
        a, b = (g.input(name, SHAPE, self.dtypes[name], chunk=SHAPE) for name in "ab")
        scratch = g.buffer(SHAPE, self.dtypes["scratch"], initial=arrays["scratch"])
        g.output("out", g.map(self.traced(), a, b, scratch, dtype=self.dtypes["out"]), SHAPE)
        return g.build()

    @staticmethod
    def _function(source, module):
        names = {"np": np, "tv": module}
        exec(source, names)
        return names["body"]


class Untraced:
    range = range


def random_body(seed):
    chance = random.Random(seed)
    floats = chance.random() < 0.25
    pool = (
        ["float32", "float64"]
        if floats
        else chance.sample(INTEGERS[:4], 2) + INTEGERS[4:][: seed % 2]
    )
    dtypes = {name: chance.choice(pool) for name in ("a", "b", "scratch", "out")}
    writer = _Writer(chance, floats)
    lines = ["out[:] = b", *writer.block([], chance.randint(1, 4))]
    return Body("def body(a, b, scratch, out):\n" + "".join(f"    {s}\n" for s in lines), dtypes)


class _Writer:
    """Loop variables stay in 0 to 3."""

    def __init__(self, chance, floats):
        self.chance, self.floats, self.count = chance, floats, 0

    def pick(self, *options):
        return self.chance.choice(options)

    def block(self, loops, length, held=()):
        lines, held = [], list(held)
        for _ in range(length):
            kind = self.pick("loop", "loop", "store", "store", "fold", "array", "hold", "when")
            if kind == "loop" and len(loops) < 3:
                var = "ijk"[len(loops)]
                bounds = self.pick("4", "4", "4", "1, 4", "3, -1, -1", "0, 4, 2", *loops[-1:])
                inner = self.block([*loops, var], self.chance.randint(1, 2), held)
                lines += [f"for {var} in tv.range({bounds}):", *(f"    {s}" for s in inner)]
            elif kind == "when" and length > 1:
                lines.append(f"with tv.when({self.load(loops)} > {self.scalar(loops, held, 1)}):")
                lines += [f"    {s}" for s in self.block(loops, 1, held)]
                if self.pick(True, False):
                    lines += [
                        "with tv.otherwise():",
                        *(f"    {s}" for s in self.block(loops, 1, held)),
                    ]
            elif kind == "hold" and length > 1:
                self.count += 1
                lines.append(f"v{self.count} = {self.scalar(loops, held, 1)}")
                held.append(f"v{self.count}")
            elif kind == "array":
                lines.append(self.array_store(loops))
            else:
                target = self.element(self.pick("out", "out", "scratch"), loops)
                value = self.scalar(loops, held, 2)
                if kind == "fold":
                    value = self.pick(f"{target} + {value}", f"np.maximum({target}, {value})")
                lines.append(f"{target} = {value}")
        return lines

    def index(self, loops, wide):
        options = ["0", "2", "-1"]
        for var in loops:
            options += [var] * 5 + [f"3 - {var}", f"({var} * 3 + 1) % 4", f"{var} // 2"]
            options += [f"{var} + 2", f"{var} + 1"] * wide
        if not self.floats and loops:
            options.append(f"a[{loops[0]}, 1] % 4")
        return self.pick(*options)

    def element(self, name, loops):
        return f"{name}[{self.index(loops, False)}, {self.index(loops, True)}]"

    def load(self, loops):
        return self.element(self.pick("a", "a", "b", "b", "scratch", "out"), loops)

    def scalar(self, loops, held, depth):
        if depth == 0:
            return self.pick(self.load(loops), self.load(loops), *held[-1:])
        left = self.scalar(loops, held, depth - 1)
        right = self.pick(self.scalar(loops, held, depth - 1), self.load(loops), "3", *loops[:1])
        return self.combine(left, right)

    def combine(self, left, right):
        symbols = "+ - *" if self.floats else "+ - * * // % & ^"
        return self.pick(
            *(f"({left} {symbol} {right})" for symbol in symbols.split()),
            f"np.minimum({left}, {right})",
            f"np.where({left} < {right}, {left}, 7)",
            f"({left} + np.where({left} < {right}, 100, 7))",
            f"abs({left})",
            f"({left} / 4)" if self.floats else f"({left} >> 1)",
        )

    def array_store(self, loops):
        name, other = self.pick("out", "scratch"), self.pick("a", "b", "out", "scratch")
        row = self.index(loops, False)
        start = self.pick("1", *loops)
        return self.pick(
            f"{name}[:] = {self.combine(other, 'b')}",
            f"{name}[{row}] = {self.combine(f'{other}[1]', self.load(loops))}",
            f"{name}[:, 1:] = {self.combine(f'{other}[:, :-1]', 'a[0, 1:]')}",
            f"{name}[::-1, ::2] = {other}[:, 3:]",
            f"{name}[{row}, :2] = {other}[2][{start} : {start} + 2]",
            f"{name}[:, 0] = {other}.{self.pick('sum', 'max')}(axis=1)",
            f"{name}[:2, :2] = {other}[:2, :3] @ b[1:, 4:]",
        )
