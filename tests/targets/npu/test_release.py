"""The rules of mlir-aie 1.4 that depend on how a design is written, and the rewrites for it."""

import random

import numpy as np
import pytest

import tileviz as tv
from tileviz import Pattern
from tileviz.design import edits
from tileviz.machine import Channel
from tileviz.targets import placed
from tileviz.targets.npu.patterns import factored, shim_faults, shim_tasks
from tileviz.targets.npu.release import rewritten


def copy(x, out):
    out[:] = x


def first(x, out):
    out[:] = x[0]


def forwarded(size, chunk, dtype="int32", pattern=None, **forward):
    g = tv.Builder()
    a = g.input("a", size, dtype, chunk=chunk, pattern=pattern)
    g.output("c", g.forward(a, **forward), pattern.length if pattern else None)
    return g.build()


def three_bytes(*tiles):
    g = tv.Builder()
    three = g.map(first, g.input("a", 8, "int8", chunk=4), shape=3, tile=tiles[0])
    g.output("c", g.map(first, three, shape=4, tile=tiles[1]))
    return g.build()


def padded_with_seven(target):
    g = tv.Builder(target)
    a, padded = g.input("a", 16, chunk=16), g.fifo(20)
    sender = padded.writer(layout=Pattern.linear(16), padding=[(1, 3)], pad_value=7)
    g.link("forward", [a], [sender])
    g.output("c", padded, 20)
    return g.build()


def host_to_host():
    g = tv.Builder()
    g.output("c", g.input("a", 8))
    return g.build()


def at_home(consumer):
    g = tv.Builder()
    middle = g.fifo(8, home=(0, 3))
    g.map(copy, g.input("a", 8, chunk=8), into=middle, tile=(0, 2))
    g.output("c", g.map(copy, middle, tile=consumer))
    return g.build()


def nearly_full(size):
    g = tv.Builder()
    g.output("c", g.map(copy, g.input("a", size, chunk=size), stack=1040))
    return g.build()


def forward_on(tile):
    g = tv.Builder()
    made, sent = g.map(copy, g.input("a", 8, chunk=8), tile=(0, 2)), g.fifo(8)
    g.link("forward", [made], [sent], tile=tile, on_core=True)
    g.output("c", sent)
    return g.build()


def spilling(channel):
    g = tv.Builder()
    g.output("c", g.forward(g.input("a", 100_000, chunk=100_000).reader(channel=channel)))
    return g.build()


def setting_a_barrier(value):
    g = tv.Builder()
    barrier = g.barrier()
    g.worker(lambda barrier: barrier.wait(value), barrier, forever=False)
    g.sequence(lambda barrier: barrier.set(value), barrier)
    return g.build()


def with_unit_stride(stride):
    return forwarded(64, 64, layout=Pattern((1, 8, 8), (stride, 1, 8)))


@pytest.mark.parametrize(
    ("make", "good", "bad", "code"),
    [
        (lambda tile: three_bytes((0, 2), tile), (0, 3), (3, 5), "pattern"),
        (padded_with_seven, "npu2", "npu1", "pattern"),
        (with_unit_stride, 1, 0, "pattern"),
        (with_unit_stride, 64, 65, "pattern"),
        (lambda link: forwarded(8, 8) if link else host_to_host(), True, False, "structure"),
        (at_home, (0, 3), (0, 4), "structure"),
        (nearly_full, 4024, 4025, "memory"),
        (forward_on, (0, 3), (0, 2), "structure"),
        (spilling, 3, 4, "channels"),
        (setting_a_barrier, 63, 64, "locks"),
    ],
)
def test_each_side_of_a_limit(make, good, bad, code):
    assert placed(make(good)).findings == ()
    assert [(f.code, f.severity) for f in placed(make(bad)).findings] == [(code, "error")]


def test_npu2_pads_with_a_value():
    padded = tv.simulate(padded_with_seven("npu2"), {"a": np.arange(16)})["c"]
    assert padded.tolist() == np.pad(np.arange(16), (1, 3), constant_values=7).tolist()


def two_links():
    g = tv.Builder()
    g.output("c", g.forward(g.forward(g.input("a", 8))))
    return g.build()


def releasing_in_a_loop():
    def body(x):
        x.acquire(2)
        for _ in tv.range(2):
            x.release()

    g = tv.Builder()
    g.worker(body, g.input("a", 8, chunk=4).reader())
    return g.build()


@pytest.mark.parametrize(
    "make",
    [
        two_links,
        releasing_in_a_loop,
        lambda: edits.update(tv.examples.split_join(), "join_out", repeat=2),
        lambda: forwarded(1042, 1042, layout=Pattern((2, 521), (1, 2))),
    ],
)
@pytest.mark.parametrize("format", ["iron", "mlir"])
def test_what_has_no_form_for_the_release_is_not_exported(make, format):
    (finding,) = (each for each in tv.check(make()) if each.kind == "no_export")
    assert finding.severity == "warning"
    with pytest.raises(tv.DesignError) as refusal:
        tv.emit(make(), format)
    assert refusal.value.findings[0].message == finding.message


@pytest.mark.parametrize(
    "make",
    [
        lambda: forwarded(64, 64, pattern=Pattern((66, 1, 1, 64), (0, 0, 0, 1))),
        lambda: forwarded(6400, 16, pattern=Pattern((100, 2, 2, 4), (64, 16, 8, 1))),
        lambda: forwarded(4096, 512, pattern=Pattern((2, 1024), (2048, 1))),
        lambda: forwarded(8800, 400, pattern=Pattern((1100, 4), (8, 1))),
        lambda: forwarded(1200, 1200, layout=Pattern((2, 600), (1, 2))),
        lambda: edits.update(tv.examples.pipeline(2, 2), "w0_out", iterations=2),
        lambda: edits.update_end(tv.examples.pipeline(2, 2), "w0_out", 0, depth=3),
    ],
)
def test_a_rewrite_clears_the_warning_and_keeps_the_values(make):
    design = make()
    name, type = design.tensors[0].name, design.tensors[0].type
    inputs = {name: np.arange(type.size).reshape(type.shape)}
    before, after = (tv.simulate(each, inputs) for each in (design, rewritten(design)))
    assert [finding.severity for finding in before.findings] == ["warning"]
    assert after.findings == ()
    output = design.tensors[-1].name
    assert np.array_equal(before[output], after[output])


def test_split_and_factored_patterns_visit_the_same_elements():
    chance, split = random.Random(0), 0
    for _ in range(1000):
        sizes = [chance.choice([1, 1, 1, 2, 4, 100, 1100, 2048]) for _ in range(4)]
        strides = [*(chance.choice([0, 4, 4096]) for _ in range(3)), 1]
        pattern, item = Pattern(sizes, strides, 8), chance.choice([1, 2, 4])
        if pattern.length > 20_000:
            continue
        tasks = shim_tasks(pattern, item)
        assert np.array_equal(np.concatenate([t.indices() for t in tasks]), pattern.indices())
        assert np.array_equal(factored(pattern, item, 512).indices(), pattern.indices())
        if tasks != [pattern]:
            split += 1
            assert not any(fault for task in tasks for fault in shim_faults(task, item))
    assert split > 10


def test_channels_are_numbered_in_the_order_of_the_fifos_names():
    def with_depths(**depths):
        g = tv.Builder("npu1_1col")
        other = g.fifo(8)
        g.worker(lambda out: None, other.writer())
        for name, depth in depths.items():
            source = other if name == "c" else g.input(name, 8, chunk=8, depth=depth)
            g.worker(lambda x: None, g.forward(source, name=f"{name}_link").reader())
        return placed(g.build())

    # In the order of creation, three of the four deep chains would be on even channels.
    run = with_depths(a=10, c=2, b=10)
    assert run.findings == ()
    numbers = {
        run.machine.streams[each.stream].fifo: each.number
        for each in run.machine.actors
        if isinstance(each, Channel) and each.tile == (0, 1) and not each.sends
    }
    assert (numbers["a_in"], numbers["b_in"]) == (0, 1)


@pytest.mark.parametrize(
    ("target", "stack", "kinds"),
    [("npu2", 1056, ["misaligned_stack"]), ("npu2", 1088, []), ("npu1", 1056, [])],
)
def test_a_stack_must_keep_vectors_aligned(target, stack, kinds):
    g = tv.Builder(target)
    g.output("c", g.map(tv.kernels.copy, g.input("a", 64), stack=stack))
    assert [finding.kind for finding in tv.check(g.build())] == kinds


def nested_loops(*depths):
    def body(left, right, sums):
        for _ in tv.range(209):
            total = sums.acquire()
            for _ in tv.range(69):
                total[:] += left.acquire() * right.acquire()
                left.release()
                right.release()
            sums.release()

    g = tv.Builder()
    left, right = (g.input(name, 8, chunk=8, depth=1) for name in "ab")
    sums = g.fifo(8, depth=1)
    ends = (left.reader, right.reader, sums.writer)
    g.worker(body, *(end(depth=depth) for end, depth in zip(ends, depths, strict=True)), name="w")
    g.output("c", sums, 8)
    return g.build()


def test_unrolling_that_overflows_program_memory_is_a_warning():
    (finding,) = placed(nested_loops(5, 7, 3)).findings
    assert (finding.severity, finding.facts.resource) == ("warning", "bytes of program")
    assert placed(nested_loops(4, 4, 4)).findings == ()
    assert placed(edits.update(nested_loops(5, 7, 3), "w", dynamic_lowering=True)).findings == ()


def test_a_link_on_a_core_is_exported_with_its_pools_depth_and_with_dmas():
    g = tv.Builder()
    made, passed = g.map(copy, g.input("a", 32, chunk=8), depth=4), g.fifo(8, depth=6)
    g.link("forward", [made], [passed], on_core=True)
    g.output("c", g.map(copy, passed))
    design = g.build()

    again = rewritten(design)

    assert [finding.severity for finding in tv.check(design)] == ["warning"]
    assert not tv.check(again)
    assert [end.depth for end in again.by_name[passed.name].ends] == [4, 2]
    assert again.by_name[made.name].via_dma
    assert placed(again).machine.pools == placed(design).machine.pools


def test_a_link_on_a_core_is_placed_apart_from_its_consumer():
    g = tv.Builder()
    passed = g.fifo(8)
    g.link("forward", [g.input("a", 32, chunk=8)], [passed], name="relay", on_core=True)
    g.output("c", g.map(copy, passed, name="reader", tile=(0, 2)))

    assert placed(g.build()).machine.placement["relay"] != (0, 2)
