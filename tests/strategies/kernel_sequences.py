"""Random kernels of several loop nests, which update parts of the same few tensors."""

import random

import numpy as np

from tests.strategies.kernels import KernelCase

SIDE = 12
TENSORS = ("x", "y", "z")


def random_sequence(seed):
    chance = random.Random(seed)
    lines = [line for _ in range(chance.randint(2, 4)) for line in _nest(chance)]
    if chance.random() < 0.3:
        lines = [f"for t in tv.range({chance.choice([2, 3, 17])}):", *_indented(lines)]
    # Reading each tensor first makes it an input.
    lines = ["x[0, 0] += y[0, 0] + z[0, 0]", *lines]
    source = "\n".join([f"def kernel({', '.join(TENSORS)}):", *_indented(lines), ""])
    numbers = np.random.default_rng(seed).integers(-9, 9, (len(TENSORS), SIDE, SIDE), np.int32)
    return KernelCase(source, dict(zip(TENSORS, numbers, strict=True)), 4)


def _nest(chance):
    """Return a nest that writes one tensor, and reads it only where it writes."""
    written, *others = chance.sample(TENSORS, len(TENSORS))
    sizes = {var: chance.choice([2, 3, 4, 6, SIDE]) for var in "ijk"}

    def index(var):
        size = sizes[var]
        step = chance.choice([each for each in (1, 1, 2, 3, -1, -2) if abs(each) * size <= SIDE])
        reach = abs(step) * (size - 1)
        return (
            f"{chance.randint(0, SIDE - 1 - reach) + (reach if step < 0 else 0)} + {step} * {var}"
        )

    def load(variables):
        return f"{chance.choice(others)}[{', '.join(map(index, chance.sample(variables, 2)))}]"

    def guarded(variables, lines):
        test = chance.choice([None, None, f"{load(variables)} > 0", f"{variables[-1]} <= i"])
        return [f"with tv.when({test}):", *_indented(lines)] if test else lines

    target = f"{written}[{', '.join(map(index, chance.sample('ij', 2)))}]"
    term = f"{load('ijk')} * {load('ijk')}"
    update = chance.choice([f"+= {term}", f"-= {term}", f"= np.maximum({target}, {term})"])
    step = chance.choice(
        [
            guarded("ij", [f"{target} = {load('ij')} + {chance.choice(['j', target, '1'])}"]),
            [f"{target} = {others[0]}[{index('i')}] @ {others[1]}[:, {index('j')}]"],
            [f"{target} = {others[0]}[i // 2, j % 3 : j % 3 + 4].max()"],
            [
                *[f"{target} = 0"] * chance.randint(0, 1),
                f"for k in tv.range({sizes['k']}):",
                *_indented(guarded("ijk", [f"{target} {update}"])),
            ],
        ]
    )
    outer, inner = chance.choice([("grid", "grid"), ("grid", "range"), ("range", "grid")])
    loops = [f"for j in tv.{inner}({sizes['j']}):", *_indented(step)]
    loops = [f"for i in tv.{outer}({sizes['i']}):", *_indented(loops)]
    whole = f"{written}[{chance.choice([':', '::2', '3:', ':, 1::3'])}] += {others[0]}[1, 2]"
    return [whole] if chance.random() < 0.2 else loops


def _indented(lines):
    return [f"    {line}" for line in lines]
