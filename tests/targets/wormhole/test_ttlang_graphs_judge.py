"""Graphs as TT-Lang, run by Tenstorrent's simulator and counted by its statistics."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tileviz as tv
from tests.targets.wormhole.graphs import affine, random_graph, subtract

TILE = (32, 32)
A = np.arange(128 * 32, dtype=np.float32).reshape(128, 32) % 97


def judge(load, design, inputs, expected):
    ours, theirs = tv.simulate(design, inputs), load(tv.emit(design, "ttlang"))(**inputs)
    assert theirs.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(theirs[name], values, rtol=1e-5, atol=1e-4)
        np.testing.assert_allclose(theirs[name], ours[name], rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_give_numpys_values_and_ours(load, seed):
    judge(load, *random_graph(seed))


@pytest.mark.parametrize(("M", "K", "N"), [(32, 32, 32), (100, 70, 33), (96, 352, 288)])
def test_the_multicast_product_gives_numpys_values(load, M, K, N):
    chance = np.random.default_rng(0)
    a, b = (chance.integers(-8, 8, shape).astype(np.float32) for shape in ((M, K), (K, N)))
    run = load(tv.emit(tv.examples.multicast_matmul(M, K, N), "ttlang"))

    np.testing.assert_array_equal(run(a, b)["C"], a @ b)


def test_a_reader_on_a_busy_core_sends_when_its_taker_is_ready(load):
    def read(tensor, port):
        for at in tv.range(0, 128, 32):
            tv.copy(tensor[at : at + 32], port.acquire())
            port.release()

    g = tv.Builder("wormhole")
    first = g.map(affine, g.input("a", A.shape, "float32", chunk=TILE), tile=(1, 1))
    copied = g.fifo(TILE, "float32")
    g.worker(read, g.tensor("b", A.shape, "float32"), copied.writer(), role="reader", tile=(1, 1))
    g.output("c", g.map(subtract, copied, first), A.shape)

    judge(
        load,
        g.build(),
        {"a": A, "b": A.T.reshape(A.shape)},
        {"c": A.T.reshape(A.shape) - (A * np.float32(0.3) - 1)},
    )


def test_the_stock_product_adds_to_its_output(load):
    def product(a, b, out):
        tv.kernels.zero(out)
        tv.kernels.matmul(a, b, out)
        tv.kernels.matmul(b, a, out)

    g, b = tv.Builder("wormhole"), A[::-1] % 5
    fifos = (g.input(name, A.shape, "float32", chunk=TILE) for name in "ab")
    g.output("c", g.map(product, *fifos), A.shape)
    x, y = A.reshape(4, *TILE), b.reshape(4, *TILE)

    judge(load, g.build(), {"a": A, "b": b}, {"c": (x @ y + y @ x).reshape(A.shape)})


def test_a_sequence_of_fills_and_drains(load):
    def host(a, c, into, out):
        for half in tv.range(2):
            into.fill(a, tv.Pattern.linear(2048), offset=(1 - half) * 2048)
            out.drain(c, tv.Pattern((32, 64), (1, 32)), offset=half * 2048)

    g = tv.Builder("wormhole")
    into = g.fifo(TILE, "float32")
    tensors = (g.tensor(name, A.shape, "float32") for name in "ac")
    g.sequence(host, *tensors, into, g.map(tv.kernels.copy, into))
    halves = [half.reshape(32, 64).T for half in (A[64:], A[:64])]

    judge(load, g.build(), {"a": A}, {"c": np.vstack(halves)})


def test_cores_that_differ_in_constants_and_a_loop_index_as_a_value(load):
    def scaled(x, out, factor):
        for trip in tv.range(4):
            out.acquire()[:] = x.acquire() * factor + trip
            x.release()
            out.release()

    g, factors = tv.Builder("wormhole"), (2, 7, -3, 0.1)
    source = g.input("a", A.shape, "float32", chunk=TILE)
    for at, factor in enumerate(factors):
        made = g.fifo(TILE, "float32")
        g.worker(scaled, source.reader(), made.writer(), factor)
        g.output(f"c{at}", made, A.shape)
    trips = np.arange(128, dtype=np.float32)[:, None] // 32

    judge(load, g.build(), {"a": A}, {f"c{at}": A * f + trips for at, f in enumerate(factors)})
    assert tv.emit(g.build(), "ttlang").count("x_block * ") == 2


def test_the_statistics_count_the_bytes_that_we_do(tmp_path):
    pytest.importorskip("ttl.sim", reason="tt-lang-sim is not installed")
    x, y, out = (np.ones(shape, "float32") for shape in [(64, 128), (128, 96), (64, 96)])
    cases = {
        "by_hand": (tv.examples.multicast_matmul(96, 128, 64), 2),
        "function": (
            tv.compile(lambda p, q: {"r": p @ q}, x, y, target="wormhole", multicast=True),
            4,
        ),
        "compiled": (
            tv.compile(tv.examples.kernels.matmul, x, y, out, target="wormhole", vectorize=False),
            4,
        ),
    }
    main = ["import sys", "import numpy as np", "sys.path.insert(0, '.')"]
    for name, (design, _) in cases.items():
        (tmp_path / f"{name}.py").write_text(tv.emit(design, "ttlang"), encoding="utf-8")
        arrays = (f"np.ones({tensor.type.shape})" for tensor in design.tensors[:2])
        main += [f"import {name}", f"{name}.run({', '.join(arrays)})"]
    (tmp_path / "main.py").write_text("\n".join(main), encoding="utf-8")

    def output(command, *args):
        program = Path(sys.executable).with_name(command)
        options = {"cwd": tmp_path, "check": True, "capture_output": True, "text": True}
        return subprocess.run([program, *args], **options).stdout

    output("tt-lang-sim", "main.py", "--trace", "trace.jsonl")
    rows = re.findall(
        r"(?m)^(?:new_)?(\w+)_tiles .* (\d+) +(\d+)$", output("tt-lang-sim-stats", "trace.jsonl")
    )
    tiles = {name: int(read) + int(written) for name, read, written in rows}

    for design, itemsize in cases.values():
        run = tv.simulate(design, data=False)
        for tensor in design.tensors:
            assert run.traffic("dram", tensor.name) == tiles[tensor.name] * 1024 * itemsize


@pytest.mark.parametrize(
    ("shapes", "function"),
    [
        ([(40, 70), (70,), (40, 1)], lambda x, row, column: (x + row) * column),
        ([(64,), (1,)], lambda x, scale: x * scale - x.sum()),
        ([(64, 96)], lambda x: x.min(axis=1)),
        ([(5, 64), (64, 7)], lambda x, y: np.exp(x / 9) @ y),
        ([(64,), (64, 40)], lambda x, y: x @ y),
        ([(2, 3, 50)], lambda x: np.where(x >= 3, np.float32(0.1), 7)),
    ],
)
def test_broadcasts_reductions_and_products_of_objects(load, shapes, function):
    chance, g = np.random.default_rng(0), tv.Builder("wormhole")
    inputs = {
        f"in{at}": chance.integers(1, 9, (3, *shape)).astype(np.float32)
        for at, shape in enumerate(shapes)
    }
    expected = np.stack([function(*objects) for objects in zip(*inputs.values(), strict=True)])

    def compute(*objects):
        objects[-1][:] = function(*objects[:-1])

    fifos = (g.input(name, x.shape, "float32", chunk=x.shape[1:]) for name, x in inputs.items())
    g.output("c", g.map(compute, *fifos, shape=expected.shape[1:]), expected.shape)

    judge(load, g.build(), inputs, {"c": expected})
