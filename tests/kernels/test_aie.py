import numpy as np
import pytest
from ml_dtypes import bfloat16

from tileviz.kernels.aie import convolution, floats, vectors, vision
from tileviz.kernels.aie.common import rounded

RNG = np.random.default_rng(0)


def result(kernel, inputs, size, dtype, *rest):
    out = np.zeros(size, dtype)
    kernel(*inputs, out, *rest)
    return out.tolist()


@pytest.mark.parametrize(
    ("halves", "expected"),
    [("up", [-1, 0, 1, 2, 2]), ("even", [-2, 0, 0, 2, 2]), ("away", [-2, -1, 1, 2, 2])],
)
def test_rounding(halves, expected):
    assert rounded(np.array([-6, -2, 2, 6, 7]), 2, halves).tolist() == expected


def test_vectors_stop_at_their_count():
    x = np.int16([3, -20000, 5, 9])
    assert result(vectors.pass_through, [x], 4, np.int16, 2) == [3, -20000, 0, 0]
    assert result(vectors.scale, [x], 4, np.int16, np.int32([2]), 3) == [6, 25536, 10, 0]
    assert result(vectors.bitwise.using(op="or"), [x, x[::-1]], 1, np.int16, 1) == [11]
    assert result(vectors.larger, [x, x[2:]], 2, np.int16) == [5, 0]
    reductions = [vectors.reduce.using(op=op) for op in ("add", "min", "max")]
    assert [result(k, [x], 1, np.int16, 3) for k in reductions] == [[-19992], [-20000], [5]]


@pytest.mark.parametrize(
    ("kernel", "inputs", "rest", "expected"),
    [
        (floats.relu, 1, (), [0, 2]),
        (floats.activation, 1, (), [-0.2689, 1.7616]),
        (floats.activation.using(function="gelu"), 1, (), [-0.1588, 1.9546]),
        (floats.activation.using(function="exp"), 1, (), [0.3679, 7.389]),
        (floats.softmax, 1, (2,), [0.04743, 0.9526]),
        (floats.swiglu, 3, (), [0.7311, 15.712]),
        (floats.combine, 2, (), [-2, 4]),
        (floats.multiply_or_add, 2, (1,), [1, 4]),
    ],
)
def test_floats(kernel, inputs, rest, expected):
    x = np.array([-1, 2], bfloat16)
    assert result(kernel, [x] * inputs, 2, bfloat16, *rest) == pytest.approx(expected, rel=0.005)


def test_threshold_modes():
    x = np.uint8([10, 100, 200])
    modes = [result(vision.threshold, [x], 3, np.uint8, 3, 100, 255, mode) for mode in range(5)]
    assert modes == [[0, 0, 255], [255, 255, 0], [10, 100, 100], [0, 0, 200], [10, 100, 0]]


def test_colours():
    pixels = np.uint8([[255, 0, 0, 9], [0, 255, 0, 9], [0, 0, 255, 9], [80, 80, 80, 9]])
    assert result(vision.rgba_to_grey, [pixels], 4, np.uint8, 4) == [76, 150, 29, 80]
    assert result(vision.grey_to_rgba, [np.uint8([7])], 4, np.uint8, 1) == [7, 7, 7, 255]
    assert result(vision.rgba_to_hue, [pixels], 4, np.uint8, 4) == [0, 85, 170, 0]


def test_the_two_ways_to_find_a_hue_differ_by_one_at_most():
    pixels = RNG.integers(0, 256, (4096, 4), np.uint8)
    table, exact = (
        np.uint8(result(vision.rgba_to_hue.using(table=table), [pixels], 4096, np.uint8, 4096))
        for table in (True, False)
    )
    assert np.abs((table - exact).view(np.int8)).max() == 1


def test_filter_repeats_edges_and_saturates():
    lines = np.uint8([[0, 0, 0, 0], [10, 200, 20, 20], [0, 0, 0, 0]])
    weights = np.int16([[0, 0, 0], [-1, 2, 0.5], [0, 0, 0]] * np.array(4096))
    assert result(vision.filter_3x3, lines, 4, np.uint8, 4, weights) == [110, 255, 0, 30]


def test_filter_skips_a_pixel_between_vectors_as_its_source_does():
    lines, left = np.tile(np.arange(128, dtype=np.uint8), (3, 1)), np.zeros((3, 3), np.int16)
    left[1, 0] = 4096
    out = result(vision.filter_3x3, lines, 128, np.uint8, 128, left)
    assert (out[31:34], out[63:66], out[95:98]) == ([30, 31, 32], [62, 62, 64], [94, 94, 96])


def test_add_weighted_has_14_fraction_bits():
    a, b = np.uint8([100, 255]), np.uint8([10, 255])
    assert result(vision.add_weighted, [a, b], 2, np.uint8, 2, 8192, 16384, 0) == [60, 255]


def grouped(line):
    """From (x, channel) to the kernels' layout."""
    return line.reshape(len(line), -1, 8).swapaxes(0, 1).copy()


def blocked(weights):
    """From (..., input, output) to the kernels' layout."""
    inputs, outputs = weights.shape[-2:]
    split = weights.reshape(-1, inputs // 8, 8, outputs // 8, 8)
    return split.transpose(3, 1, 0, 2, 4).copy()


def random(*shape):
    return RNG.integers(-8, 8, shape, np.int8)


def shifted(sums, scale, low=0, high=255, nearest=lambda x: np.floor(x + 0.5)):
    return np.clip(nearest(sums / 2**scale), low, high).astype(int)


def flat(line):
    return grouped(line).ravel().tolist()


def test_pointwise_convolutions():
    x, weights, skip = random(5, 16), random(16, 24), random(5, 24)
    sums, sizes = x.astype(int) @ weights, (5, 16, 24)
    got = result(convolution.conv_1x1, [grouped(x), blocked(weights)], 120, np.uint8, *sizes, 1)
    assert got == flat(shifted(sums, 1))

    inputs = [grouped(x[:, :8]), grouped(x[:, 8:]), blocked(weights)]
    got = result(convolution.conv_1x1_skip, inputs, 120, np.uint8, grouped(skip), *sizes, 1, 0)
    assert got == flat(shifted(shifted(sums, 1, -128, 127) + skip, 0))

    inputs = [grouped(x), blocked(weights)]
    got = result(convolution.conv_1x1_residual, inputs, 120, np.int8, grouped(skip), *sizes, 1, 1)
    assert got == flat(shifted(shifted(sums, 1, -128, 127, np.rint) + skip, 1, -128, 127, np.rint))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_3x3_convolutions(stride, place):
    lines, dense, each = random(3, 6, 16), random(3, 3, 16, 16), random(3, 3, 16)
    image = np.pad(lines.astype(int), ((0,), (1,), (0,)))
    if place != 1:
        image[place] = 0
    windows = [image[:, x : x + 3] for x in range(0, 6, stride)]
    inputs, size = list(map(grouped, lines)), 16 * len(windows)

    kernel, sums = convolution.conv_3x3, np.tensordot(windows, dense, 3)[:, 8:]
    got = result(
        kernel.using(stride=stride),
        [*inputs, blocked(dense)],
        size // 2,
        np.uint8,
        6,
        16,
        8,
        3,
        3,
        place,
        2,
        8,
    )
    assert got == flat(shifted(sums, 2))

    kernel, sums = convolution.depthwise_3x3, (np.array(windows) * each).sum(axis=(1, 2))
    got = result(
        kernel.using(stride=stride),
        [*inputs, grouped(each.reshape(9, 16))],
        size,
        np.uint8,
        6,
        16,
        16,
        3,
        3,
        place,
        2,
        0,
    )
    assert got == flat(shifted(sums, 2, nearest=np.rint))


def test_norms_and_rotations_match_their_definitions():
    x, angles = RNG.normal(3, 2, 64).astype(np.float32), RNG.uniform(0, 6, 32)
    centred = result(floats.normalise, [x], 64, np.float32, 64)
    assert centred == pytest.approx((x - x.mean()) / x.std(), abs=1e-4)
    plain = result(floats.normalise.using(centred=False), [x], 64, np.float32, 64)
    assert plain == pytest.approx(8 * x / np.linalg.norm(x), abs=1e-4)
    table = np.float32([np.cos(angles), np.sin(angles)]).T.ravel()
    turned = result(floats.rope, [x, table], 64, np.float32, 64)
    assert turned[::2] == pytest.approx(x[::2] * table[::2] - x[1::2] * table[1::2], abs=1e-4)
    assert turned[1::2] == pytest.approx(x[::2] * table[1::2] + x[1::2] * table[::2], abs=1e-4)
