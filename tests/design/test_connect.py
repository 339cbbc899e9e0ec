import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tileviz as tv
from tileviz.design import connect as c
from tileviz.design import edits
from tileviz.design.chunking import refit
from tileviz.layout import ArrayType

A = np.arange(48, dtype=np.int32)


def drawn(nodes, wires=""):
    """`nodes` is like "input:a worker:w0", and `wires` like "a>w0"."""
    design = tv.Design()
    for node in nodes.split():
        design = c.add_node(design, *node.split(":"))
    for wire in wires.split():
        design = c.connect(design, *wire.split(">"))
    return design


def fan(count):
    workers = [f"w{at}" for at in range(count)]
    nodes = ["input:a", "split:s", "join:j", "output:c", *(f"worker:{w}" for w in workers)]
    return nodes, ["a>s", "j>c", *(f"s>{w}" for w in workers), *(f"{w}>j" for w in workers)]


def split_join():
    return drawn(*map(" ".join, fan(3)))


@given(st.data(), st.integers(1, 5))
def test_gestures_in_any_order_give_the_right_numbers(data, count):
    nodes, wires = (" ".join(data.draw(st.permutations(each))) for each in fan(count))
    assert tv.simulate(drawn(nodes, wires), {"a": A})["c"].tolist() == (A + 1).tolist()


@given(st.permutations(["a>s", "s>w0", "s>t", "t>w1", "t>w2", "w0>j", "w1>j", "w2>j", "j>c"]))
def test_a_join_undoes_nested_splits_in_order(wires):
    design = drawn(" ".join([*fan(3)[0], "split:t"]), " ".join(wires))
    assert tv.simulate(design, {"a": A})["c"].tolist() == (A + 1).tolist()


def test_a_second_connection_from_a_worker_is_a_broadcast():
    nodes = "input:a worker:w0 worker:w1 output:c output:d"
    design = drawn(nodes, "a>w0 w0>c w0>w1 w1>d")
    assert [end.node for end in design.by_name["w0_out"].consumers] == ["c", "w1"]
    run = tv.simulate(design, {"a": A})
    assert (run["c"].tolist(), run["d"].tolist()) == ((A + 1).tolist(), (A + 2).tolist())
    assert [e.node for e in c.disconnect(design, "w0_out", "c").by_name["w0_out"].ends] == [
        "w0",
        "w1",
    ]


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        ("w0", "w0", "cannot feed itself"),
        ("c", "j", "'c' is an output"),
        ("j", "a", "'a' is an input"),
        ("w0", "w1", "'w1' has no free input"),
        ("w0", "s", "'s' has no free input"),
        ("w0", "j", "'w0' already feeds 'j'"),
        ("j", "d", "already feeds an output"),
        ("a_in", "j", "no node named 'a_in'"),
    ],
)
def test_illegal_connections_are_refused_with_the_reason(source, target, reason):
    with pytest.raises(tv.DesignError, match=reason):
        c.connect(c.add_node(split_join(), "output", "d"), source, target)


def test_tensors_of_a_design_with_its_own_sequence_are_not_connected():
    assert "own host sequence" in c.why_not(tv.examples.whole_array_gemm(), "A", "join0")


@given(st.data())
def test_connect_refuses_exactly_when_why_not_says_so(data):
    design = drawn(" ".join([*fan(2)[0], "forward:f", "input:b", "output:d"]))
    names = st.sampled_from([node.name for node in design.nodes])
    for source, target in data.draw(st.lists(st.tuples(names, names), min_size=8, max_size=25)):
        if c.why_not(design, source, target):
            with pytest.raises(tv.DesignError):
                c.connect(design, source, target)
        else:
            design = c.connect(design, source, target)
            assert target in [e.node for fifo, _ in design.outputs(source) for e in fifo.consumers]
            assert not any("port that is taken" in f.message for f in tv.check(design))


def test_removing_a_worker_shares_its_slice_among_the_rest():
    design = c.remove(edits.update(split_join(), "j", offsets=(0, 8, 16)), ["w1"])
    assert design.by_name["j"].offsets is None
    assert tv.simulate(design, {"a": A})["c"].tolist() == (A + 1).tolist()


def test_a_chosen_order_of_branches_outlives_other_connections():
    design = c.reorder(split_join(), "j", [2, 1, 0])
    design = c.connect(c.add_node(design, "output", "d"), "w0", "d")
    expected = (A + 1).reshape(2, 3, 8)[:, ::-1].ravel()
    assert tv.simulate(design, {"a": A})["c"].tolist() == expected.tolist()
    with pytest.raises(tv.DesignError, match="each of the 3 branches"):
        c.reorder(design, "j", [0, 0, 1])


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_spreading_a_worker_keeps_the_results(count):
    design = c.spread(drawn("input:a worker:w0 output:c", "a>w0 w0>c"), "w0", count)
    assert len(design.workers) == count
    assert tv.simulate(design, {"a": A})["c"].tolist() == (A + 1).tolist()


def test_spreading_keeps_a_stated_output_type():
    design = drawn("input:a worker:w0 output:c", "a>w0 w0>c")
    design = edits.update(design, "w0_out", type=ArrayType((24,), "float32"), inferred=False)
    result = tv.simulate(c.spread(refit(design), "w0", 4), {"a": A})["c"]
    assert (result.dtype, result.tolist()) == (np.float32, (A + 1).tolist())


def test_spreading_a_worker_with_two_inputs():
    g = tv.Builder()
    g.output("c", g.map(tv.kernels.add, g.input("a", 48), g.input("b", 48)))
    run = tv.simulate(c.spread(g.build(), "w0", 3), {"a": A, "b": 2 * A})
    assert run["c"].tolist() == (3 * A).tolist()


@pytest.mark.parametrize(
    ("design", "worker", "count", "reason"),
    [
        (tv.examples.vertical_edges(), "contrast", 2, "a buffer or a window"),
        (drawn("worker:w0"), "w0", 2, "Connect the inputs and outputs"),
        (split_join(), "w0", 1, "2 to 32 tiles"),
    ],
)
def test_what_cannot_be_spread_says_why(design, worker, count, reason):
    with pytest.raises(tv.DesignError, match=reason):
        c.spread(design, worker, count)


@pytest.mark.parametrize("wires", ["s>w3 w3>j", "w3>j s>w3"])
def test_a_chosen_order_of_branches_outlives_a_new_branch(wires):
    design = c.add_node(c.reorder(split_join(), "j", [2, 0, 1]), "worker", "w3")
    for wire in wires.split():
        design = c.connect(design, *wire.split(">"))
    expected = (A + 1).reshape(2, 4, 6)[:, [2, 0, 1, 3]].ravel()
    assert tv.simulate(design, {"a": A})["c"].tolist() == expected.tolist()


def mapped(body, shape, chunk, dtype="int32", /, *, then=None, **options):
    g = tv.Builder()
    stream = g.map(body, g.input("a", shape, dtype, chunk=chunk), **options)
    g.output("c", g.map(then, stream) if then else stream)
    return g.build()


def grey(x, out):
    out[:] = x.sum(axis=-1) // 3


def halve(x, out):
    out[:] = x // 2


def centre(x, out):
    out[:] = x - x.min()


def mirror(x, out):
    out[:] = x[:, ::-1]


def plus_size(x, out):
    out[:] = x + x.size


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize(
    "design",
    [
        mapped(grey, (96, 128, 3), None, "uint8", shape=(8, 128)),
        mapped(grey, (8, 128, 3), None, "uint8", shape=(8, 128)),
        mapped(grey, (16, 128, 3), (8, 128, 3), "uint8", shape=(8, 128)),
        mapped(halve, 88, 44, dtype="int8"),
        mapped(halve, (10, 8), (5, 8), then=mirror),
        mapped(halve, (10, 8), None, then=centre),
        mapped(halve, (10, 8), (5, 8), then=centre),
        mapped(mirror, (20, 8), None),
    ],
)
def test_spreading_never_changes_the_results(design, count):
    type = design.by_name["a"].type
    inputs = {"a": np.random.default_rng(0).integers(0, 100, type.shape).astype(type.dtype)}
    before, after = (tv.simulate(each, inputs) for each in (design, c.spread(design, "w0", count)))
    np.testing.assert_array_equal(after["c"], before["c"], strict=True)


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        (mapped(centre, 64, 16), "takes a min across its object"),
        (mapped(plus_size, 64, 16), "depends on the size of its objects"),
        (mapped(tv.model(cycles=9)(centre), 64, 16), "calls 'centre', which takes a min"),
        (mapped(mirror, (8, 8), (2, 8)), "have 2 rows, which do not make 4 slices"),
    ],
)
def test_spreading_is_refused_where_it_could_change_the_results(design, reason):
    with pytest.raises(tv.DesignError, match=reason):
        c.spread(design, "w0", 4)
