"""One design for each way that the NPU's compiler refuses, and the finding that says so."""

import csv
import re

import pytest

import tileviz as tv
from tileviz import Pattern
from tileviz.design import edits
from tileviz.targets import placed
from tileviz.targets.npu import placement


def copy(x, out):
    out[:] = x


def idle(*_):
    pass


def through_a_core(size=64, dtype="int32", reader=None, writer=None, **options):
    g = tv.Builder()
    out = g.fifo(size, dtype, name="out", **options)
    g.map(
        copy,
        g.input("a", size, dtype, chunk=size).reader(**reader or {}),
        into=out.writer(**writer or {}),
    )
    g.output("c", out, size)
    return g.build()


def through_a_memory_tile(size=64, out=None, dtype="int32", **writer):
    g = tv.Builder()
    sent = g.fifo(out or size, dtype)
    g.link("forward", [g.input("a", size, dtype, chunk=size)], [sent.writer(**writer)])
    g.output("c", sent, out or size)
    return g.build()


def filled(sizes, strides, offset=0, dtype="int32"):
    g, pattern = tv.Builder(), Pattern(sizes, strides, offset)
    g.output("c", g.forward(g.input("a", 2**23, dtype, chunk=4, pattern=pattern)), pattern.length)
    return g.build()


def edited(*changes, **fields):
    design = tv.examples.split_join()
    for name in changes:
        design = edits.update(design, name, **fields)
    return design


def many_fifos(count):
    g = tv.Builder()
    fifos = [g.fifo(4) for _ in range(count)]
    g.worker(idle, *(fifo.writer() for fifo in fifos), tile=(0, 2))
    g.worker(idle, *(fifo.reader() for fifo in fifos), tile=(0, 3))
    return g.build()


def crossing_streams():
    g = tv.Builder("npu1_1col")
    downward = [g.fifo(4) for _ in range(5)]
    for at in range(3):
        g.worker(idle, *(fifo.writer() for fifo in downward[2 * at : 2 * at + 2]))
    g.output("c", g.join(downward), 20)
    return g.build()


def distant_buffer():
    g = tv.Builder()
    g.worker(idle, g.buffer(4, tile=(1, 2)), tile=(0, 2))
    return g.build()


def holding_three():
    g = tv.Builder()
    g.worker(lambda x: x.acquire(3) and None, g.input("a", 8).reader())
    return g.build()


def filling_in_a_loop(trips, step):
    def host(a, into):
        for at in tv.range(trips):
            into.fill(a, Pattern.linear(4), offset=step * at)

    g = tv.Builder()
    into = g.fifo(4, "int8")
    g.worker(idle, into.reader())
    g.sequence(host, g.tensor("a", 128, "int8"), into)
    return g.build()


REFUSALS = [
    (lambda: filling_in_a_loop(20, 4), "descriptors", "needs 20"),
    (lambda: through_a_memory_tile(2**17), "pattern", "past a descriptor's length"),
    (lambda: edited("w0", tile=(4, 2)), "structure", "pinned to (4, 2)"),
    (lambda: edited("w0", tile=(0, 1)), "structure", "needs a core"),
    (lambda: edited("w0", "w1", tile=(0, 2)), "structure", "needs 2 workers and has 1: w0, w1"),
    (lambda: tv.examples.pipeline(17, 2), "structure", "17 workers and npu1 has 16 cores"),
    (lambda: edited("join", tile=(0, 2)), "structure", "needs a memory tile"),
    (lambda: edited("join", on_core=True), "structure", "can only forward"),
    (lambda: edited("split_out0", repeat=2), "structure", "different repeat counts"),
    (lambda: edited("a_in", repeat=2), "structure", "cannot repeat or hold initial values"),
    (lambda: edited("join_out", iterations=257), "structure", "at most 256"),
    (lambda: edited("a_in", depth=64), "locks", "a lock counts to 63"),
    (lambda: edited("w0_out", home=(0, 2)), "structure", "cannot share that memory"),
    (lambda: tv.examples.split_join(7), "channels", "needs 7 output channels and has 6"),
    (lambda: many_fifos(9), "locks", "needs 18 locks and has 16"),
    (crossing_streams, "routing", "5 streams must pass from (0, 2) to (0, 1)"),
    (distant_buffer, "structure", "cannot reach buffer"),
    (holding_three, "protocol", "holds 3 objects of 'a_in', whose depth there is 2"),
    (lambda: through_a_core(repeat=8), "descriptors", "needs 18 descriptors and has 16"),
    (lambda: through_a_core(reader={"channel": 2}), "structure", "asks for channel 2"),
    (lambda: through_a_core(6, "int8"), "pattern", "moves 6 bytes at a time"),
    (
        lambda: through_a_core(writer={"layout": Pattern([2] * 4, [8, 4, 2, 1])}),
        "pattern",
        "4 dimensions",
    ),
    (
        lambda: through_a_core(writer={"layout": Pattern([8, 8], [9, 1])}),
        "pattern",
        "reaches element 70",
    ),
    (lambda: through_a_core(writer={"layout": Pattern([8, 8], [0, 1])}), "pattern", "stride of 0"),
    (lambda: through_a_core(writer={"layout": Pattern([4, 8], [8, 1])}), "pattern", "visits 32"),
    (
        lambda: through_a_core(1024, writer={"layout": Pattern([2, 512], [1, 2])}),
        "pattern",
        "counts to 255",
    ),
    (
        lambda: through_a_core(64, "int8", writer={"layout": Pattern([8, 8], [1, 8])}),
        "pattern",
        "steps only in words",
    ),
    (
        lambda: through_a_core(writer={"layout": Pattern([64], [1]), "padding": [(1, 1)]}),
        "pattern",
        "needs a memory tile",
    ),
    (
        lambda: through_a_memory_tile(64, 68, layout=Pattern([64], [1]), padding=[(1, 1)]),
        "pattern",
        "padded to 66",
    ),
    (
        lambda: through_a_memory_tile(64, 68, "int8", layout=Pattern([64], [1]), padding=[(2, 2)]),
        "pattern",
        "part of a 4-byte word",
    ),
    (lambda: filled([2] * 5, [16, 8, 4, 2, 1]), "pattern", "5 dimensions"),
    (lambda: filled([4], [1], 2, "int8"), "pattern", "not a whole number of 4-byte words"),
    (lambda: filled([3, 2, 1024], [8192, 2048, 1]), "pattern", "1,024 words"),
    (lambda: filled([65, 1, 1, 4], [8, 0, 0, 1]), "pattern", "65 outermost steps"),
    (lambda: filled([257, 1, 1, 4], [0, 0, 0, 1]), "pattern", "257 outermost steps"),
    (lambda: filled([2, 4], [2**20 + 1, 1]), "pattern", "stride of 1,048,577 words"),
]


@pytest.mark.parametrize(("make", "code", "words"), REFUSALS, ids=[words for *_, words in REFUSALS])
def test_a_rule_is_enforced(make, code, words, monkeypatch):
    monkeypatch.setattr(placement, "_EFFORT", 3000)  # no search can mend these
    found = [(f.code, f.severity) for f in placed(make()).findings if words in f.message]
    assert found[:1] == [(code, "error")]


@pytest.mark.parametrize(
    "make",
    [
        lambda: many_fifos(8),
        lambda: through_a_core(repeat=7),
        lambda: filled([2, 1023, 4], [8192, 8, 1]),
        lambda: filled([4, 2048], [2048, 1]),
        lambda: filled([64, 1, 1, 4], [0, 0, 0, 1]),
        lambda: filled([2, 4], [2**20, 1]),
    ],
)
def test_a_design_at_a_limit_is_accepted(make):
    assert placed(make()).findings == ()


def test_an_offset_that_the_host_works_out_must_be_a_whole_word():
    (finding,) = tv.check(filling_in_a_loop(4, 2))
    assert finding.code == "pattern"
    assert "from element 2 of 'a'" in finding.message


def test_independent_faults_are_reported_together():
    design = edits.update(
        through_a_core(9000, writer={"layout": Pattern([8], [1])}), "a_in", repeat=2
    )
    assert {finding.code for finding in tv.check(design)} == {"structure", "pattern", "memory"}


def test_published_gemm_builds_are_refused_or_accepted_as_on_the_chip(shared):
    with (shared / "data" / "aie-measurements.tsv").open(encoding="utf-8") as file:
        rows = [
            r
            for r in csv.DictReader(file, delimiter="\t")
            if re.match("gemm|sweep|refuse", r["id"])
        ]
    assert len(rows) == 34
    for row in rows:
        sizes = re.search(
            r"MxKxN=(\d+)x(\d+)x(\d+); m/k/n=(\d+)/(\d+)/(\d+); core C depth (\d)", row["design"]
        )
        *shape, depth = map(int, sizes.groups())
        dtype = "int8" if "i8->" in row["design"] else "bfloat16"
        design = tv.examples.whole_array_gemm(*shape, dtype, depth, "bcol" in row["id"])
        findings = placed(design).findings
        reasons = {
            "refused: core memory": "Core (",
            "refused: shim stride above 2^20 words": "a stride of",
        }
        assert bool(findings) == (row["value"] in reasons), row["id"]
        assert all(reasons[row["value"]] in finding.message for finding in findings), row["id"]


def two_links():
    g = tv.Builder()
    g.output("c", g.forward(g.forward(g.input("a", 8))))
    return g.build()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (two_links, "only one link"),
        (lambda: through_a_memory_tile(1200, layout=Pattern([2, 600], [1, 2])), "size above 512"),
        (lambda: through_a_core(iterations=2), "no memory tile"),
        (
            lambda: edits.update_end(tv.examples.pipeline(2, 2), "w0_out", 0, depth=3),
            "producer's 2",
        ),
    ],
)
def test_what_only_earlier_compilers_refuse_is_a_warning(make, words):
    (finding,) = tv.check(make())
    assert finding.severity == "warning"
    assert words in finding.message
