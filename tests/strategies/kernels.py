"""Random kernels and shapes. `random_kernel(seed)` is a pure function of its seed."""

import random
from typing import NamedTuple

import numpy as np

import tileviz as tv


class KernelCase(NamedTuple):
    source: str
    arrays: dict  # by parameter
    tile: int

    @property
    def kernel(self):
        names = {"np": np, "tv": tv}
        exec(self.source, names)
        return tv.kernel(names["kernel"])

    def expected(self):
        """What the source gives as plain Python, on plain NumPy arrays."""
        plain = self.source.replace("with tv.when(", "if (").replace("with tv.otherwise()", "else")
        names, arrays = {"np": np, "tv": _Plain}, {k: v.copy() for k, v in self.arrays.items()}
        exec(plain, names)
        with np.errstate(all="ignore"):
            names["kernel"](**arrays)
        return arrays


class _Plain:
    range = range

    @staticmethod
    def grid(*extents):
        return np.ndindex(extents) if extents[1:] else range(*extents)


def random_kernel(seed):
    writer = _Writer(random.Random(seed))
    lines = [line for at in range(writer.pick(1, 1, 2)) for line in writer.output(f"out{at}")]
    indices, extents = ", ".join(writer.axes), ", ".join(map(str, writer.axes.values()))
    source = (
        f"def kernel({', '.join(writer.shapes)}):\n    for {indices} in tv.grid({extents}):\n"
    ) + "".join(f"        {line}\n" for line in lines)
    chance = np.random.default_rng(seed)
    arrays = {
        name: chance.integers(0, 3, shape).astype("int32")
        if name.startswith("pick")
        else chance.integers(-9, 9, shape).astype(writer.dtype)
        for name, shape in writer.shapes.items()
    }
    return KernelCase(source, arrays, writer.pick(2, 3, 4))


class _Writer:
    def __init__(self, chance):
        self.chance, self.shapes = chance, {}
        self.dtype = self.pick("int32", "float32")
        rank = self.pick(1, 1, 2, 2, 2, 3, 4)
        self.axes = {var: chance.randint(1, (23, 9, 5, 3)[rank - 1]) for var in "ijpq"[:rank]}

    def pick(self, *options):
        return self.chance.choice(options)

    def tensor(self, stem, axes):
        """An element of a new tensor. Each axis is an index and the size that it needs."""
        name = f"{stem}{len(self.shapes)}"
        self.shapes[name] = tuple(size + self.pick(0, 0, 0, 2) for _, size in axes)
        return name, f"{name}[{', '.join(index for index, _ in axes)}]"

    def axis(self, var, size, *, plain=False):
        options = [(var, size)] * 6 + [
            (f"{var} + 2", size + 2),
            (f"{size - 1} - {var}", size),
            (f"2 * {var}", 2 * size),
        ]
        return self.pick(
            *options, *[(f"{var} // 2", size), (f"{var} % 3", 3), ("1", 2)] * (not plain)
        )

    def load(self, sizes):
        chosen = self.chance.sample(list(sizes), self.chance.randint(1, min(len(sizes), 3)))
        axes = [self.axis(var, sizes[var]) for var in chosen]
        if self.chance.random() < 0.1:
            axes[0] = self.tensor("pick", [(chosen[0], sizes[chosen[0]])])[1], 3
        name, element = self.tensor("a", axes)
        if axes[-1][0] in sizes and self.chance.random() < 0.3:
            self.shapes[name] = (*self.shapes[name][:-1], self.shapes[name][-1] + 1)
            return f"({element} - {element[:-1]} + 1])"
        return element

    def value(self, sizes):
        left = self.load(sizes)
        right = self.pick(lambda: self.load(sizes), lambda: self.pick(*sizes), lambda: "3")()
        return self.pick(
            left, f"{left} + {right}", f"{left} * {right}", f"np.maximum({left}, {right})"
        )

    def output(self, stem):
        order = (
            self.chance.sample(list(self.axes), len(self.axes))
            if self.pick(0, 0, 1)
            else list(self.axes)
        )
        axes, first = [self.axis(var, self.axes[var], plain=True) for var in order], order[0]
        if len(order) == 2 and self.chance.random() < 0.1:
            rows, columns = (self.axes[var] for var in order)
            axes = [(f"{order[0]} * {columns} + {order[1]}", rows * columns)]
        trips = self.chance.randint(1, 7)
        inner = self.axes | {"k": trips}
        kind = self.pick(
            "set", "set", "update", "reduce", "reduce", "triangle", "guard", "edge", "row"
        )
        _, out = self.tensor(stem, [*axes, *[("k", trips)] * (kind == "row")])
        match kind:
            case "set":
                return [f"{out} = {self.value(self.axes)}"]
            case "update":
                return [f"{out} += {self.value(self.axes)}", f"{out} = {out} * 2"]
            case "reduce" | "triangle":
                stop = trips if kind == "reduce" else f"np.minimum({first}, {trips})"
                term = self.value(inner)
                update = self.pick(
                    f"{out} += {term}",
                    f"{out} = np.maximum({out}, {term})",
                    f"{out} = {out} * 2 - {term}",
                )
                before = [f"{out} = {self.pick('0', '-5')}"] * self.pick(0, 1, 1)
                return [
                    *before,
                    f"for k in tv.range({stop}):",
                    f"    {update}",
                    *[f"{out} -= 1"] * self.pick(0, 1),
                ]
            case "guard":
                lines = [
                    f"with tv.when({self.load(self.axes)} > {self.pick(0, first)}):",
                    f"    {out} = {self.value(self.axes)}",
                ]
                return lines + ["with tv.otherwise():", f"    {out} = 7"] * self.pick(0, 1)
            case "edge":
                _, before = self.tensor("a", [(f"{first} - 1", self.axes[first])])
                return [f"{out} = 0", f"with tv.when({first} > 0):", f"    {out} = {before}"]
        previous = out.replace(", k]", ", k - 1]")
        return [
            f"{out.replace(', k]', ', 0]')} = 1",
            f"for k in tv.range(1, {trips}):",
            f"    {out} = {previous} + {self.value(inner)}",
        ]
