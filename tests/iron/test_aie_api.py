"""Our AIE API's vectors and accumulators, held to NumPy and to exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

import tileviz as tv
from tileviz.iron import native
from tileviz.layout import ArrayType

pytestmark = pytest.mark.skipif(not native.compiler(), reason="there is no C++ compiler")

LANES = 32
HALF = Fraction(1, 2)
# Each mode's number on the chip, and its meaning.
ROUNDINGS = {
    0: math.floor,
    1: math.ceil,
    2: math.trunc,
    3: lambda x: math.ceil(x) if x > 0 else math.floor(x),
    8: lambda x: math.ceil(x - HALF),
    9: lambda x: math.floor(x + HALF),
    10: lambda x: math.ceil(x - HALF) if x > 0 else math.floor(x + HALF),
    11: lambda x: math.floor(x + HALF) if x > 0 else math.ceil(x - HALF),
    12: round,
    13: lambda x: round(x + 1) - 1,
}
C_TYPES = {np.int8: "int8", np.int16: "int16", bfloat16: "bfloat16"}


def wrapped(values, dtype):
    return np.asarray(values).astype(np.int64).astype(dtype)


def joined(*parts):
    return np.concatenate([np.ravel(part) for part in parts])


def nibbles(values):
    return np.stack([wrapped(values << 4, np.int8) >> 4, values >> 4], axis=1)


def nearest(values):
    return np.asarray(values, np.float32).astype(bfloat16)


# Expressions in the vectors a and b, which are loaded from x and y. NumPy gets them widened.
INT16 = {
    "add(a, b)": lambda a, b: wrapped(a + b, np.int16),
    "sub(int16(7), a)": lambda a, b: wrapped(7 - a, np.int16),
    "add(a, b[3])": lambda a, b: wrapped(a + b[3], np.int16),
    "saturating_add(a, b)": lambda a, b: np.clip(a + b, -(2**15), 2**15 - 1),
    "maxdiff(a, b, false)": lambda a, b: wrapped(np.maximum(a % 2**16 - b % 2**16, 0), np.int16),
    "clamp(abs(a), int16(900), int16(9000))": lambda a, b: np.clip(abs(a), 900, 9000),
    "select(a, neg(b), lt(a, b) & ~ge(a, int16(0)))": (
        lambda a, b: np.where((a < b) & (a < 0), -b, a)
    ),
    "select(a, b, mask<32>::from_uint32(0xf0) << 1)": lambda a, b: joined(a[:5], b[5:9], a[9:]),
    "(~a & b) ^ (a >> 3)": lambda a, b: (~a & b) ^ (a >> 3),
    "logical_downshift(a, 3)": lambda a, b: a % 2**16 >> 3,
    "vector(v32int16(a) * v32int16(b))": lambda a, b: wrapped(a * b, np.int16),
    "mac(mac(mul(a, a), a, a), b, b)": lambda a, b: wrapped(2 * a * a + b * b, np.int32),
    "msc(mul<acc48>(a, a), b, int16(3))": lambda a, b: a * a - 3 * b,
    "mac(op_sub(from_vector<acc64>(a, 20)), op_sign(a, false), b)": (
        lambda a, b: (a << 20) - a % 2**16 * b
    ),
    "broadcast<int16, 8>(reduce_add(a))": lambda a, b: wrapped([a.sum()] * 8, np.int16),
    "vector<int16, 2>(reduce_min(a), reduce_max(a))": lambda a, b: [a.min(), a.max()],
    "reverse(a)": lambda a, b: a[::-1],
    "shuffle_down_fill(a, b, 5)": lambda a, b: joined(a[5:], b[:5]),
    "shuffle_up_fill(a, b, 5)": lambda a, b: joined(b[-5:], a[:-5]),
    "shuffle_up_rotate(a, 3)": lambda a, b: np.roll(a, 3),
    "shuffle_down_replicate(a, 2)": lambda a, b: joined(a[2:], a[-1], a[-1]),
    "concat(interleave_zip(a, b, 4))": lambda a, b: np.hstack([a.reshape(8, 4), b.reshape(8, 4)]),
    "concat(interleave_unzip(a, b, 2))": lambda a, b: joined(a, b).reshape(16, 2, 2).swapaxes(0, 1),
    "filter_odd(a, 4)": lambda a, b: a.reshape(4, 2, 4)[:, 1],
    "transpose(a, 4, 8)": lambda a, b: a.reshape(4, 8).T,
    "a.insert(2, b.extract<8>(1))": lambda a, b: joined(a[:16], b[8:16], a[24:]),
    "a.push(9).grow_replicate<64>()": lambda a, b: joined(9, a[:-1], 9, a[:-1]),
    "a.pack()": lambda a, b: wrapped(a, np.int8),
    "(set_saturation(saturation_mode::saturate), a.pack())": lambda a, b: np.clip(a, -128, 127),
    "a.cast_to<int32>()": lambda a, b: a.astype(np.int16).view(np.int32),
    "to_float(a, 3)": lambda a, b: a / 8,
    "load_v<16>(x + 19)": lambda a, b: a[16:],
    "load_v<16>((int16 *)&a + 3)": lambda a, b: a[3:19],
    "load_unaligned_v<16>(x + 3)": lambda a, b: a[3:19],
    "(store_v(x + 3, b.extract<16>(0)), load_v<32>(x))": lambda a, b: joined(b[:16], a[16:]),
    "(*++begin_vector<16>(x) = b.extract<16>(0), *cbegin_vector<32>(x))": (
        lambda a, b: joined(a[:16], b[:16])
    ),
    "*(begin_vector_circular<8>(x, 24) - 4)": lambda a, b: a[16:24],
    "vector<int16, 2>(cbegin_random_circular<5>(x)[7], *++++++begin_pattern<2>(x, 4, -1))": (
        lambda a, b: [a[2], a[7]]
    ),
    "four_of(make_tensor_buffer_stream(x, make_tensor_descriptor<int16, 8>("
    "tensor_dim(2, 1), tensor_dim(2, 2))))": lambda a, b: a.reshape(2, 2, 8).swapaxes(0, 1),
    "four_of(second_of(make_tensor_buffer_stream(x, make_tensor_descriptor_from_native<int16, 8>("
    "1, dim_2d(1, 2, -2)))))": lambda a, b: joined(a[8:16], a[24:], a[8:16], a[24:]),
    "four_of(make_vector_input_buffer_stream<8>(y))": lambda a, b: b,
    "(unroll_for<int, 6, 0, -3>([&](auto i) { a[i] = std::array<int, i>().size(); }), a)": (
        lambda a, b: joined(a[:3], 3, a[4:6], 6, a[7:])
    ),
}
INT8 = {
    "mul(a, b.cast_to<uint8>())": lambda a, b: a * (b % 256),
    "a.cast_to<int4>().unpack()": lambda a, b: nibbles(a),
}
BFLOAT16 = {
    "add(a, b)": lambda a, b: nearest(a + b),
    "mac(mul(a, b), a, b[0])": lambda a, b: (a * b + a * b[0]).astype(np.float32),
    "mul(a, b).to_vector<bfloat16>()": lambda a, b: nearest(a * b),
    "max(a, b)": np.maximum,
    "min(a, std::numeric_limits<bfloat16>::lowest())": lambda a, b: [finfo(bfloat16).min] * LANES,
    "from_vector<acc32>(mul(a, b).to_vector())": lambda a, b: np.float32(a * b).view(np.int32),
    "broadcast<bfloat16, 8>(reduce_add(a))": lambda a, b: nearest([a.sum()] * 8),
    "broadcast<float, 4>(x[0] * y[0])": lambda a, b: nearest([a[0] * b[0]] * 4),
    "div(a, b)": lambda a, b: a * nearest(1 / b).astype(float),
    "invsqrt(abs(a))": lambda a, b: nearest(abs(a) ** -0.5),
    "tanh(accum<accfloat, 32>(a).to_vector())": lambda a, b: nearest(np.tanh(a)),
    "exp2(accum<accfloat, 32>(a).to_vector())": lambda a, b: nearest(np.exp2(a)),
    "to_fixed(a, 2)": lambda a, b: np.floor(a * 4),
    "to_fixed<int8>(mul(a, b).to_vector(), 4)": lambda a, b: np.rint(a * b * 16).clip(-128, 127),
}
CASES = [
    (dtype, expression, expected)
    for dtype, table in ((np.int16, INT16), (np.int8, INT8), (bfloat16, BFLOAT16))
    for expression, expected in table.items()
]

SOURCE = """#include <aie_api/aie.hpp>
using namespace aie;
using namespace aie::operators;
template <typename V> void put(double *out, const V &v) {
  for (unsigned i = 0; i < v.size(); ++i) out[i] = v.lane(i);
}
template <typename Stream> auto four_of(Stream stream) {
  vector<int16, 8> p, q, r, s;
  stream >> p >> q >> r >> s;
  return concat(p, q, r, s);
}
template <typename Stream> auto second_of(Stream stream) { return stream.pop(), stream.pop(); }
extern "C" void narrow(int32 *x, double *out, int shift, int rounding, int saturation) {
  set_rounding(rounding_mode(rounding));
  tile::current().set_saturation(saturation_mode(saturation));
  accum<acc64, 32> acc(load_v<32>(x));
  put(out, acc.to_vector<int8>(shift));
  put(out + 32, acc.to_vector<uint8>(shift));
  put(out + 64, accum<acc32, 32>(load_v<32>(x), 24));
}
extern "C" void shorten(float *x, double *out, int rounding) {
  if (rounding) set_rounding(rounding_mode(rounding));
  put(out, accum<accfloat, 32>(load_v<32>(x)).to_vector<bfloat16>());
  for (int i = 0; i < 32; ++i) out[32 + i] = bfloat16(x[i]);
}
""" + "".join(
    f"""extern "C" void case{at}({C_TYPES[dtype]} *x, {C_TYPES[dtype]} *y, double *out) {{
  {"set_rounding(rounding_mode::conv_even);" if dtype is bfloat16 else ""}
  auto a = load_v<32>(x), b = load_v<32>(y);
  put(out, {expression});
}}
"""
    for at, (dtype, expression, _) in enumerate(CASES)
)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """One cache for all these tests, so that their source is compiled once."""
    monkeypatch.setattr(
        "platformdirs.user_cache_path", lambda *_, **__: tmp_path_factory.getbasetemp()
    )


def call(symbol, *args, text=SOURCE, arch="aie2p", flags=("-O0",)):
    types = [ArrayType(np.shape(a), a.dtype.name if np.shape(a) else "int32") for a in args]
    native.Compiled(symbol, text, (*native.chip_flags(arch), *flags), tuple(types))(*args)


@pytest.mark.parametrize("at", range(len(CASES)), ids=[case[1][:40] for case in CASES])
def test_an_operation_agrees_with_numpy(at):
    dtype, _, function = CASES[at]
    random = np.random.default_rng(at)
    if dtype is bfloat16:
        x, y = random.uniform(-4, 4, (2, LANES)).astype(dtype)
    else:
        x, y = random.integers(-np.iinfo(dtype).max, np.iinfo(dtype).max, (2, LANES), dtype)
    wide = float if dtype is bfloat16 else np.int64
    expected = np.ravel(function(x.astype(wide), y.astype(wide))).astype(float)
    out = np.full(3 * LANES, np.nan)
    call(f"case{at}", x.copy(), y.copy(), out)
    assert out[~np.isnan(out)].tolist() == expected.tolist()


def limited(value, low, high, saturation):
    if not saturation:
        return (value - low) % (high - low + 1) + low
    return min(max(value, -high if low and saturation == 3 else low), high)


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_integers_are_shifted_rounded_and_saturated_by_the_modes(mode):
    values = [*range(-11, 12), -(2**31), 2**31 - 1, -514, -512, -510, 510, 1022, 2**30, -(2**30)]
    for shift, saturation in np.ndindex(4, 3):
        shift, saturation, out = (0, 1, 2, 31)[shift], (0, 1, 3)[saturation], np.zeros(3 * LANES)
        call("narrow", np.array(values, np.int32), out, shift, mode, saturation)
        rounded = [ROUNDINGS[mode](Fraction(value, 2**shift)) for value in values]
        assert out.reshape(3, LANES).tolist() == [
            [limited(value, -128, 127, saturation) for value in rounded],
            [limited(value, 0, 255, saturation) for value in rounded],
            [limited(value << 24, -(2**31), 2**31 - 1, saturation) for value in values],
        ]


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_bfloat16_follows_the_rounding_mode_which_starts_as_floor(mode):
    # From 128 to 256, the bfloat16 numbers are the whole numbers.
    values = [sign * (253 + Fraction(quarters, 4)) for sign in (1, -1) for quarters in range(13)]
    special = [0, np.inf, -np.inf, np.nan, 1, -(2.0**-100)]
    out = np.zeros(2 * LANES)
    call("shorten", np.array(values + special, np.float32), out, mode)
    np.testing.assert_array_equal(out, [*map(ROUNDINGS[mode], values), *special] * 2)


def test_what_only_the_chips_compiler_accepts_runs():
    text = """#include "aie_kernel_utils.h"
    extern "C" void f(bfloat16 *restrict x, bfloat16 __aie_dm_resource_a *out) {
      #pragma clang loop min_iteration_count(2)
      AIE_PREPARE_FOR_PIPELINING
      for (int i = 0; i < 3; i++) chess_loop_range(2, )
        out[i] = x[i] < 0 ? 0 : x[i] > 6 ? 6.0f
                                         : x[i];
      out[3] = 0.1f;
    }"""
    out = np.zeros(4, bfloat16)
    call("f", np.array([-1, 2.5, 7], bfloat16), out, text=text, flags=())
    assert out.tolist() == [0, 2.5, 6, bfloat16(0.1)]


def test_a_conditional_that_no_compiler_accepts_is_refused():
    text = 'extern "C" void f(bfloat16 *x, float *y) { *(*y ? x : *x) = 1; }'
    with pytest.raises(tv.DesignError, match="does not compile at line 1"):
        call("f", np.zeros(2, bfloat16), np.zeros(2, np.float32), text=text)


def test_a_function_that_a_chip_lacks_is_refused():
    text = """#include <aie_api/elementary.hpp>
    extern "C" void f(float *x) { aie::tanh(aie::zeros<float, 16>()); }"""
    with pytest.raises(tv.DesignError, match=r"at line 2 .*npu1 has no aie::tanh"):
        call("f", np.zeros(16, np.float32), text=text, arch="aie2")
