"""Random kernels of several grids, random mappings, and a step-by-step account of both."""

import copy
from collections import defaultdict

import numpy as np
import pytest
from msgspec.structs import replace

import tileviz as tv
from tileviz.ir import nodes as n
from tileviz.ir.interpreter import _Evaluator
from tileviz.ir.walk import rewrite, statements

SIDE = 6


def random_mapping(rng, arrays, tiles=7):
    """Some tensors by default, some on one tile, some in blocks, and some element by element."""
    mapping = {}
    for name, array in arrays.items():
        blocks = [rng.integers(1, size + 1) for size in array.shape]
        shape = [None, (), blocks[:1], blocks, array.shape][rng.integers(5)]
        if shape is not None:
            mapping[name] = rng.integers(0, tiles, shape)
    return mapping


def _shift(rng, source, target, t):
    down, across = rng.integers(0, SIDE, 2).tolist()
    for i, j in tv.grid(SIDE, SIDE):
        target[i, j] += source[(i + down + t) % SIDE, (j + across) % SIDE]


def _guarded(rng, source, target, t):
    reach = int(rng.integers(1, 4))
    for i, j in tv.grid(SIDE, SIDE):
        with tv.when(i + reach < SIDE), tv.when((j + t) % 2 == 0):
            target[i, j] = source[i + reach, j] - 1
        with tv.otherwise():
            target[i, j] = source[j, i]


def _product(rng, source, target, t):
    for i, j in tv.grid(SIDE, SIDE):
        target[i, j] = 0
        for k in tv.range(SIDE):
            target[i, j] += source[i, k] * source[k, j] % 7


def _triangle(rng, source, target, t):
    for i in tv.grid(SIDE):
        for k in tv.range(i + 1):
            with tv.when(k != t + 1):
                target[i, k] = source[k, i] + k


def _rows(rng, source, target, t):
    step = int(rng.integers(1, 3))
    for i in tv.grid(SIDE // step):
        target[i * step] = source[SIDE - 1 - i, ::-1] + source[:, 0].max()


def _alone(rng, source, target, t):
    row, column = rng.integers(0, SIDE, 2).tolist()
    target[row, column] = source[column, row] + source[t, 0]


_GRIDS = [_shift, _guarded, _product, _triangle, _rows, _alone]


def random_program(seed):
    """A kernel, its arrays and a mapping. No index and no condition is data."""

    def some_grids(rng, tensors, t):
        for _ in range(rng.integers(1, 3)):
            source, target = rng.permutation(len(tensors))[:2]
            _GRIDS[rng.integers(len(_GRIDS))](rng, tensors[source], tensors[target], t)

    @tv.kernel
    def program(a, b, c):
        rng, tensors = np.random.default_rng(seed), (a, b, c)
        some_grids(rng, tensors, 0)
        for t in tv.range(int(rng.integers(0, 4))):
            for i in tv.grid(1):
                a[i, t] += 1
            some_grids(copy.deepcopy(rng), tensors, t)  # a traced loop may change no state

    rng = np.random.default_rng(seed)
    arrays = {name: rng.integers(-9, 9, (SIDE, SIDE), np.int32) for name in "abc"}
    return program, arrays, random_mapping(rng, arrays)


def on_ipu(kernel, *args, **options):
    return tv.compile(kernel, *args, target="ipu", **options)


def refused(kernel, *args, **options):
    with pytest.raises(tv.DesignError) as caught:
        on_ipu(kernel, *args, vectorize=False, **options)
    return caught.value.findings[0]


def evaluated(kernel, arrays, *constants):
    results = {name: array.copy() for name, array in arrays.items()}
    kernel(*results.values(), *constants)
    return results


def without_sync(design, which):
    syncs = [s for s in statements(design.sequence.program.body) if isinstance(s, n.Sync)]
    count = iter(range(len(syncs)))

    def change(statement):
        return [] if isinstance(statement, n.Sync) and next(count) == which else [statement]

    program = replace(design.sequence.program, body=rewrite(design.sequence.program.body, change))
    return replace(design, sequence=replace(design.sequence, program=program))


def sync_count(design):
    return sum(isinstance(s, n.Sync) for s in statements(design.sequence.program.body))


class _Spy(_Evaluator):
    """Notes, for each step of a grid, what it reads before writing it and what it writes."""

    def __init__(self, program, types):
        memory = {
            p.name: np.zeros(t.shape, t.dtype) for p, t in zip(program.params, types, strict=True)
        }
        super().__init__(program, types, memory, {})
        self.steps = []

    def _step(self, statement):
        is_grid = isinstance(statement, n.For) and statement.parallel
        if is_grid and not getattr(statement.body[0], "parallel", False):
            for index in range(statement.stop.number):
                self.values[statement.var] = index
                self.steps.append(([], []))
                self.run(statement.body)
            return
        super()._step(statement)
        if isinstance(statement, n.Store):
            self.steps[-1][1].extend(self._elements(statement.target))

    def _load(self, ref):
        reads, writes = self.steps[-1]
        reads.extend(each for each in self._elements(ref) if each not in writes)
        return super()._load(ref)

    def _elements(self, ref):
        memory = self.values[ref.base]
        flat = np.arange(memory.size).reshape(memory.shape)[self._key(ref)]
        return [(ref.base, int(at)) for at in np.ravel(flat)]


def crossings(design, compute_set):
    """By tile, the elements of other tiles that its steps read, and those that they write."""
    spy = _Spy(compute_set.program, compute_set.types)
    spy.run(compute_set.program.body)
    owner = {t.name: tv.ipu.tiles(design, t.name).ravel() for t in design.tensors}
    read, written = defaultdict(set), defaultdict(set)
    for reads, writes in (step for step in spy.steps if step[1]):
        home = owner[writes[0][0]][writes[0][1]]
        read[home] |= {(name, at) for name, at in reads if owner[name][at] != home}
        written[home] |= {(name, at) for name, at in writes if owner[name][at] != home}
    return read, written, owner
