"""A schedule says what was chosen, and the user's choices are kept or refused."""

import functools

import numpy as np
import pytest

import tileviz as tv
from tests.strategies.functions import random_function
from tileviz.examples.functions import embedding_bag
from tileviz.examples.kernels import add, matmul

CHIP = "mesh(rows=2, columns=2, core_memory=40000)"
RANDOM = np.random.default_rng(0)
Q, K, V = (RANDOM.standard_normal((96, 32), np.float32) for _ in range(3))
INPUTS = {"q": Q, "k": K, "v": V}
FUSED = dict.fromkeys(["scores", "weights", "out_divide"], True)


def attention(q, k, v):
    scores = q @ k.T / 8
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def compiled(target=CHIP, **options):
    return tv.compile(attention, Q, K, V, target=target, **options)


def run_of(design):
    run = tv.simulate(design, INPUTS)
    np.testing.assert_allclose(run["out"], attention(Q, K, V), atol=1e-4)
    return run


def test_tensors_are_named_after_variables_and_helpers():
    def double(x):
        return x * 2

    def function(x):
        rows = (x @ x.T).reshape(96, 2, 48)
        return np.exp(double(rows))

    schedule = tv.compile(function, Q, target=CHIP, fuse=False).schedule
    assert [group.name for group in schedule] == ["rows", "double", "out"]


def test_a_schedule_says_what_was_chosen_and_why():
    schedule = compiled(fuse={"scores": False}, tile={"scores": (48, 32)}).schedule
    text = " ".join(str(schedule).split())
    assert "It computes scores[i, j] from q[i, k], k[j, k]." in text
    assert "columns of q, k (reduced)" in text and "It is limited by" in text
    assert "'scores' goes through DRAM, because fuse= says so." in text
    assert schedule["scores"].tile.items() >= {"i": 48, "j": 32}.items()
    assert "<table" in schedule._repr_html_()
    assert tv.examples.split_join().schedule is None


@pytest.mark.parametrize("target", ["npu2", "wormhole", "sparsecore", "coproc", "ipu"])
def test_a_saved_schedule_gives_the_same_design_without_a_search(target, tmp_path, monkeypatch):
    design = compiled(target, fuse={"weights": False})
    tv.save(design, path := tmp_path / "attention.tileviz.json")
    schedule = tv.load(path).schedule
    monkeypatch.delattr("tileviz.targets.scheduler.candidates")
    again = compiled(target, schedule=schedule)
    assert again == design and str(again.schedule) == str(design.schedule)


@pytest.mark.parametrize("seed", range(200, 208))
def test_the_schedule_of_a_random_function_gives_the_same_design(seed):
    case = random_function(seed)
    again = functools.partial(tv.compile, case.function, **case.arguments, target=CHIP)
    design = again()
    assert again(schedule=design.schedule) == design, case.source


def test_the_form_of_a_gather_is_repeated_and_keeps_a_named_axis():
    arguments = embedding_bag, np.zeros((500, 32), np.float32), np.zeros((20, 4), np.int32)
    design = tv.compile(*arguments, target="wormhole")
    assert tv.compile(*arguments, target="wormhole", schedule=design.schedule) == design
    assert tv.compile(*arguments, target="wormhole", tile={"k": 2}).schedule["out"].tile["k"] == 2


def test_split_reductions_are_repeated():
    x = np.ones(50_000, np.float32)
    design = tv.compile(lambda x: x.sum(), x, target="mesh")
    assert design.schedule.splits and "cut into" in str(design.schedule)
    assert tv.compile(lambda x: x.sum(), x, target="mesh", schedule=design.schedule) == design


@pytest.mark.parametrize("target", ["npu1", "wormhole", "coproc", "ipu"])
def test_a_loop_kernel_has_a_schedule(target):
    design = tv.compile(add, Q, Q, Q, target=target, tile=(16, 32))
    assert design.schedule["add"].tile == {"i": 16, "j": 32}
    assert tv.compile(add, Q, Q, Q, target=target, schedule=design.schedule) == design
    edited = design.schedule.edited(tile={"i": 8})
    assert tv.compile(add, Q, Q, Q, target=target, schedule=edited).schedule == edited


def test_an_edited_schedule_changes_only_what_was_edited():
    before = compiled(fuse={"scores": False}).schedule
    design = compiled(schedule=before.edited("scores", tile={"k": 8}, depth=1))
    assert design.schedule["scores"].tile == before["scores"].tile | {"k": 8}
    assert design.schedule["out"] == before["out"]
    assert run_of(design).traffic("dram", "scores")
    fused = compiled(schedule=before.edited(fuse={"scores": True}))
    assert "scores" not in fused.by_name and run_of(fused).ok


def test_each_option_is_kept():
    design = compiled(fuse=False, tile=(16, 32), cores=(2, 1), depth=2, multicast=False)
    for group in design.schedule:
        assert (group.cores, group.depth, group.outer_depth, group.multicast) == (2, 2, 2, False)
    assert design.schedule["scores"].tile == {"i": 16, "j": 32} and run_of(design).ok


def test_a_stationary_tensor_is_read_once_by_each_core():
    design = compiled(stationary="k", cores=1, tile={"i": 8})
    assert run_of(design).traffic("dram", "k") == K.nbytes


def test_a_kernels_reduced_axis_can_be_named():
    design = tv.compile(matmul, Q.T, K, K[:32], target=CHIP, tile={"k": 24}, depth={"out": 3})
    assert (design.schedule["out"].tile["k"], design.schedule["out"].depth) == (24, 3)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_depth_is_exact_where_it_follows_from_the_cores(depth):
    assert {group.depth for group in compiled("coproc", depth=depth).schedule} == {depth}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fuse": {"score": False}}, "no intermediate tensor of attention. Name one of .*'scores'"),
        ({"depth": {"score": 2}}, "does not compute. Name one of the groups .*'out'"),
        ({"tile": {"out": {"z": 2}}}, "'out' has no axis 'z'. Its axes are 'i', 'j'"),
        ({"stationary": "w"}, "does not read or write. Name one of 'q', 'k', 'v'"),
        ({"tile": (2, 2, 2)}, "name the axes, as in tile="),
        ({"tile": {"scores": 8}, "fuse": FUSED}, "fuse={'scores': False}"),
        ({"cores": {"scores": {"k": 2}}, "fuse": {"scores": False}}, "axis k is reduced"),
        ({"tile": 96, "depth": 9, "fuse": False}, "bytes, and a core has .* Change tile="),
        ({"multicast": "no"}, "multicast is 'no'. Give True or False."),
        ({"depth": 0}, "depth is 0. Give a whole number"),
        ({"schedule": 3}, "takes a design's .schedule"),
    ],
)
def test_an_option_that_cannot_be_kept_is_refused(options, message):
    with pytest.raises(tv.DesignError, match=message):
        compiled(**options)


def test_a_schedule_that_cannot_be_followed_is_refused():
    schedule = compiled(fuse=False).schedule
    with pytest.raises(tv.DesignError, match="Both schedule= and depth="):
        compiled(schedule=schedule, depth=2)
    with pytest.raises(tv.DesignError, match="its blocks need"):
        compiled(schedule=schedule.edited("scores", tile={"i": 9600}))
    with pytest.raises(tv.DesignError, match="Use a schedule of this function"):
        tv.compile(lambda q: q + 1, Q, target=CHIP, schedule=schedule)
    with pytest.raises(tv.DesignError, match="The axes are 'i' and 'j'"):
        schedule.edited("scores", tile=(4, 4))


def test_an_option_with_no_effect_warns():
    with pytest.warns(UserWarning, match="depth= has no effect on ipu"):
        tv.compile(lambda q: q + 1, Q, target="ipu", depth=2)
    with pytest.warns(UserWarning, match="vectorize= has no effect on mesh"):
        tv.compile(lambda q: q + 1, Q, target="mesh", vectorize=False)
    with pytest.warns(UserWarning, match="cannot cut axis j of 'out', because a running sum"):
        tv.compile(lambda q: q.cumsum(1), Q, target="mesh", tile=8)


def test_an_argument_that_is_named_like_an_option():
    def scaled(x, depth):
        return x * depth

    with pytest.raises(tv.DesignError, match="Pass that by position"):
        tv.compile(scaled, Q, depth=3, target=CHIP)
    for function, args in ((scaled, (Q, 5)), (functools.partial(scaled, depth=5), (Q,))):
        design = tv.compile(function, *args, depth=3, target=CHIP)
        assert (design.name, design.schedule["out"].depth) == ("scaled", 3)
        assert (tv.simulate(design, {"x": Q})["out"] == Q * 5).all()
