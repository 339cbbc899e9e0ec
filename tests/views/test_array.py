import itertools
import re

from hypothesis import given, settings

import tileviz as tv
from tests.strategies.graphs import random_case, seeds
from tests.views.gallery import SVG, find, run_of, texts


def on_tile(picture, place):
    (tile,) = (group for group in find(picture, "g") if group.get("data-tile") == place)
    return [text.text for text in tile.iter(SVG + "text")]


def straights(picture, fifo):
    """Each straight stretch of a route, as (axis, its place on that axis, from, to)."""
    for path in (path for path in find(picture, "path", fifo) if path.get("fill") == "none"):
        steps = re.findall(r"([MLQ])(?:\S+ \S+ )??([-\d.]+) ([-\d.]+)(?=[MLQ]|$)", path.get("d"))
        for (_, *start), (step, *end) in itertools.pairwise(steps):
            if step == "L":
                axis = int(start[0] != end[0])
                assert start[axis] == end[axis]
                yield axis, start[axis], *sorted((float(start[1 - axis]), float(end[1 - axis])))


def assert_routes_are_apart(run):
    picture = tv.views.array(run)
    routes = [set(straights(picture, stream.fifo)) for stream in run.machine.streams]
    assert all(routes)
    for one, other in itertools.combinations(routes, 2):
        for a, b in itertools.product(one, other):
            assert a[:2] != b[:2] or a[3] < b[2] or b[3] < a[2]


def test_no_two_routes_of_the_matrix_product_share_a_lane():
    assert_routes_are_apart(run_of("gemm"))


@settings(max_examples=40)
@given(seeds)
def test_no_two_routes_of_a_random_design_share_a_lane(seed):
    if (run := tv.simulate(random_case(seed).design, data=False)).machine:
        assert_routes_are_apart(run)


def test_a_tile_shows_who_is_on_it_and_its_use_against_its_limits():
    picture = tv.views.array(tv.examples.split_join())
    assert {"w1", "split_out1", "w1_out", "1/2 in", "1.1 KiB of 64 KiB"} < set(
        on_tile(picture, "0,3")
    )
    assert {"split", "join", "4/6 in", "4/6 out", "384 B of 512 KiB"} < set(on_tile(picture, "0,1"))
    assert {"a", "c"} < set(on_tile(picture, "0,0"))
    assert on_tile(picture, "3,5") == []


def test_a_shared_fifo_is_listed_where_it_lives_and_drawn_to_the_neighbour():
    picture = tv.views.array(run_of("vertical_edges"))
    assert texts(picture, "grey_out") == ["shared", "grey_out"]
    assert find(picture, "path", "grey_out")


def test_a_refused_design_shows_the_overfull_tiles_and_what_overflowed():
    picture = tv.views.array(run_of("overfull"))
    assert "513 KiB of 64 KiB" in on_tile(picture, "0,2")
    assert "overflow" in on_tile(picture, "1,1")
    assert "over a limit" in texts(picture)


def test_a_limit_with_no_meter_is_spelled_out_when_it_is_passed():
    g = tv.Builder()
    g.output("c", g.forward(g.input("a", 64, chunk=8, depth=30), depth=30))
    assert "/24 descriptors for its" in " ".join(on_tile(tv.views.array(g.build()), "0,1"))


def test_a_design_that_cannot_be_placed_says_why():
    assert "'loose' has no producer" in " ".join(texts(tv.views.array(run_of("unfinished"))))
