"""The estimator, on a core that is small enough to schedule by hand."""

import re

import pytest

import tileviz as tv
from tileviz.iron.native import INCLUDE
from tileviz.kernels.estimate import SCALAR_KINDS, VECTOR_KINDS, IssueModel, Loop, Rate, estimate

RATES = {
    "load": Rate("memory", 1, 256, latency=5),
    "alu": Rate("vector", 1, 256, latency=2),
    "float_add": Rate(None, 40),
}
CORE = IssueModel(RATES, 256, (), (1, 1, 1), conflicts=0)
BODY = {("load", 512): 100, ("alu", 256): 100}


@pytest.mark.parametrize(
    ("loop", "cycles"),
    [
        (Loop(BODY, 100), 200 + 7),
        (Loop(BODY, 100, entries=10), 200 + 70),
        (Loop(BODY, 100, is_pipelined=False), 200 + 700),
        (Loop(BODY, 100, carried="alu"), 300 + 7),
        (Loop(BODY | {("float_add", 1): 100}, 100), 200 + 700 + 4000),
    ],
)
def test_a_loop_takes_its_busiest_slot_and_its_waits(loop, cycles):
    assert estimate([loop], CORE) == cycles


def test_the_header_and_the_chips_know_the_same_kinds():
    header = (INCLUDE / "tileviz/counts.h").read_text("utf-8")
    assert tuple(re.findall(r"(?m)^  (\w+),", header)) == VECTOR_KINDS
    for target in ("npu1", "npu2"):
        assert {*VECTOR_KINDS, *SCALAR_KINDS} <= tv.chip(target).vector_unit.issue.rates.keys()
