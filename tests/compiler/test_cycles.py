"""What statements on whole arrays cost on chips with a matrix unit."""

import pytest

import tileviz as tv
from tileviz.compiler.cycles import program_cycles
from tileviz.ir import nodes as n
from tileviz.layout import ArrayType

A, B, OUT, AT = map(n.Ref, ("a", "b", "out", "at"))
PRODUCT = n.Apply("matmul", (A, B))
ON_ONE_LANE = tv.chip("mesh", lanes=1, macs=64)
MULTIPLYING, ELEMENTS = 16**3 // 64, 16 * 16


def cycles(value, chip=ON_ONE_LANE, side=16):
    params = tuple(n.Param(ref.base, "buffer") for ref in (A, B, OUT, AT))
    types = (*[ArrayType((side, side), "float32")] * 3, ArrayType((side,), "int32"))
    return program_cycles(n.Program("body", params, (n.Store(OUT, value),)), types, chip)


def turned(value):
    return n.Rearrange("transpose", value, (1, 0))


@pytest.mark.parametrize(
    ("value", "operations"),
    [
        (PRODUCT, 0),
        (n.Apply("add", (OUT, PRODUCT)), 0),
        (n.Apply("matmul", (A, turned(B))), 0),
        (n.Apply("add", (A, PRODUCT)), 4),  # two loads, the addition and a store
        (n.Apply("negative", (PRODUCT,)), 3),
        (n.Apply("matmul", (n.Apply("negative", (A,)), B)), 3),
        (n.Apply("matmul", (n.Take(A, AT, 0), B)), 3),
    ],
)
def test_the_rest_of_a_statement_with_a_product_is_charged(value, operations):
    assert cycles(value) == MULTIPLYING + operations * ELEMENTS


def test_wormhole_multiplies_whole_tiles():
    wormhole = tv.chip("wormhole")
    assert [cycles(PRODUCT, wormhole, side) for side in (1, 32, 33)] == [48, 48, 8 * 48]


def test_wormhole_takes_rows_on_all_lanes_and_single_elements_one_at_a_time():
    rows, elements = (cycles(n.Take(A, AT, axis), tv.chip("wormhole"), 32) for axis in (0, 1))
    assert elements - rows == 32 * 32


def vectorised(value, shape=(32, 64)):
    params = (n.Param("a", "buffer"), n.Param("out", "buffer"))
    types = ArrayType((32, 64), "int32"), ArrayType(shape, "int32")
    program = n.Program("body", params, (n.Store(OUT, n.Apply("add", (value, value))),))
    return program_cycles(program, types, tv.chip("npu1"), vectorize=True)


def test_an_npu_loads_a_view_from_where_its_elements_are():
    flat = n.Rearrange("reshape", A, (2048,))
    assert vectorised(flat, (2048,)) == vectorised(turned(turned(A))) == vectorised(A)
    assert vectorised(turned(A), (64, 32)) > 2048 > 4 * vectorised(A)
    copied = n.Rearrange("reshape", turned(A), (2048,))
    assert vectorised(copied, (2048,)) > 2048 + vectorised(A)
