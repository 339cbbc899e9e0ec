"""Our AIE API's products, tables, block floats and intrinsics, held to NumPy."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import sliding_window_view

import tileviz as tv
from tests.iron import test_aie_api
from tests.iron.test_aie_api import cache as cache
from tileviz.iron import native
from tileviz.layout import ArrayType

pytestmark = pytest.mark.skipif(not native.compiler(), reason="there is no C++ compiler")

SIZE = 512  # of each of a case's arrays
C_TYPES = {np.int8: "int8", np.int16: "int16", bfloat16: "bfloat16"}


def matrix(values, rows, columns):
    return values[: rows * columns].reshape(rows, columns)


def product(x, y, m, k, n):
    return matrix(x, m, k) @ matrix(y, k, n)


def complexes(values):
    return values[::2] + 1j * values[1::2]


def parts(values):
    return np.asarray(values, complex).view(float)


def nibbles(values):
    return np.stack([(values << 4).astype(np.int8) >> 4, values >> 4], axis=1).ravel()


def slid(data, coeffs, lanes, step=1):
    return sliding_window_view(data, len(coeffs))[::step][:lanes] @ coeffs


def by_channel(data, coeffs, outputs, points, channels):
    windows = sliding_window_view(data.reshape(-1, channels), points, axis=0)[:outputs]
    return np.einsum("ocp,pc->oc", windows, matrix(coeffs, points, channels))


def table(values, entry, bank=16):
    """Return the entries of a table that has each row twice, as the first lane reads them."""
    return values.reshape(-1, 2, bank // 2)[:, 0].reshape(-1, entry).T


def blocks(values):
    """Return the exponents and mantissas of blocks of 8, rounded down."""
    rows = values.reshape(-1, 8)
    exponents = np.frexp(abs(rows).max(axis=1, keepdims=True))[1] + 126
    return exponents, np.floor(rows * 2.0 ** (133 - exponents))


def in_blocks(values):
    exponents, mantissas = blocks(values)
    return mantissas * 2.0 ** (exponents - 133)


def transposed(values, width, rows, columns):
    return values[: width * rows * columns].reshape(rows, columns, width).swapaxes(0, 1).ravel()


def approximation(x, y):
    slope, offset = table(y, 2)[:, np.clip((x[:16] >> 10) + 8, 0, 15)]
    return slope * (x[:16] & 1023) + (offset << 3)


# Expressions in the arrays x and y, and in a and b, which are their first 512 bits.
NPU1 = {
    np.int8: {
        "twice<4, 8, 8, int8, int8>(x, y)": lambda x, y: 2 * product(x, y, 4, 8, 8),
        "twice<8, 8, 4, uint8, int8>(x, y)": lambda x, y: 2 * product(x % 256, y, 8, 8, 4),
        "twice<4, 16, 8, int8, int4>(x, y)": lambda x, y: 2 * product(x, nibbles(y), 4, 16, 8),
        "sparse_product(a)": lambda x, y: matrix(x, 4, 16)[:, [0, 1, 12, 0, 15]] * [1, 2, 3, 4, 7],
        "sliding_mul_ch<4, 8, 4>(b, 1, a, 0)": lambda x, y: by_channel(x[:64], y[8:], 4, 4, 8),
        "mul_conv_32x8(a, b)": lambda x, y: slid(x, y[:8], 32),
        "mul_4x8_8x8(a, false, b, true)": lambda x, y: product(x % 256, y, 4, 8, 8),
        "shuffle(a, b, T8_4x16)": lambda x, y: transposed(x, 1, 4, 16),
        "shuffle(a, b, INTLV_hi_8o16)": lambda x, y: np.stack([x[32:64], y[32:64]], axis=1),
        "ssrs(sups(extract_v32int8(a, 1), 2), 3)": lambda x, y: x[32:64] >> 1,
    },
    np.int16: {
        "twice<4, 4, 4, int16, int16>(x, y)": lambda x, y: 2 * product(x, y, 4, 4, 4),
        "twice<4, 2, 8, int16, int16>(x, y)": (
            lambda x, y: (2 * product(x, y, 4, 2, 8)).astype(np.int32)
        ),
        "twice<1, 4, 8, cint16, cint16>(x, y)": (
            lambda x, y: parts(2 * product(complexes(x), complexes(y), 1, 4, 8))
        ),
        "aie::mul(load<16, cint16>(x), aie::op_conj(load<16, cint16>(y)))": (
            lambda x, y: parts(complexes(x[:32]) * complexes(y[:32]).conj())
        ),
        "aie::abs_square(load<16, cint16>(x), 2)": lambda x, y: (matrix(x, 16, 2) ** 2).sum(1) >> 2,
        "sliding_mul<8, 4, 2, 1, 2, acc64>(b, 1, a, 3)": lambda x, y: slid(x[3:], y[1:9:2], 8, 2),
        "sliding_mac<16, 4>(aie::op_sub(aie::zeros<acc64, 16>()), b, 0, a, 20)": (
            lambda x, y: -slid(np.roll(x[:32], -20), y[:4], 16)
        ),
        "accumulate<32, acc64>(b, 2, a, b)": lambda x, y: y[2] * x[:32] + y[3] * y[:32],
        "parallel_lookup<int16, lut<4, int16>>(doubled<int16>(y, 64), 9, 32).fetch(a)": (
            lambda x, y: table(y, 1)[0, np.clip((x[:32] >> 9) + 32, 0, 63)]
        ),
        "linear_approx<int16, lut<4, int16>>(doubled<int16>(y, 16), 10, 8, 3)"
        ".compute(a.extract<16>(0))": approximation,
        "mac_elem_16_2_conf(a, b, lups(extract_v16int16(a, 0), 1), 0, 1, 1, 0)": (
            lambda x, y: (x[:16] << 17) - matrix(x * y, 2, 16).sum(0)
        ),
        "shuffle(a, b, T16_16x4_hi)": lambda x, y: transposed(np.r_[x[:32], y], 1, 16, 4)[32:],
        "shuffle(a, b, T64_2x8_lo)": lambda x, y: transposed(np.r_[x[:32], y], 4, 2, 8)[:32],
        "shift_bytes(a, b, 6)": lambda x, y: np.r_[x[3:32], y[:3]],
        "shiftr_elem(upd_elem(a, 2, ext_elem(b, 5)), 9)": lambda x, y: np.r_[
            9, x[:2], y[5], x[3:31]
        ],
        "insert(broadcast_to_v32int16(-3), 1, extract_v8int16(b, 2))": (
            lambda x, y: np.r_[[-3] * 8, y[16:24], [-3] * 16]
        ),
        "sel(v32int16(a), v32int16(b), ::lt(a, b))": lambda x, y: np.maximum(x, y)[:32],
        "first_of_pairs(y, lsrs(lups(extract_v16int16(band(a, broadcast_s16(31)), 0), 3), 0))": (
            lambda x, y: table(y, 2)[0, x[:8] & 31]
        ),
        "lsrs_conf(sups(a, 3), 2, 1, rnd_ceil)": lambda x, y: np.clip(2 * x[:32], -32768, 32767),
        "walked(x, dims_3d_from_steps(2, 1, 2, 10, 50))": (
            lambda x, y: x[[0, 1, 10, 11, 50, 51, 60, 61]]
        ),
        "through_cascade(a)": lambda x, y: x[:16] * 2**20,
    },
    bfloat16: {
        "twice<4, 8, 4, bfloat16, bfloat16>(x, y)": lambda x, y: 2 * product(x, y, 4, 8, 4),
        "msc_4x8_8x4(a, b, ups(extract_v16bfloat16(a, 1)))": (
            lambda x, y: matrix(x[16:], 4, 4) - product(x, y, 4, 8, 4)
        ),
        "bfloat16_to_int(extract_v16bfloat16(a, 0), 2)": lambda x, y: np.floor(4 * x[:16]),
    },
}
NPU2 = {
    np.int8: {"twice<8, 8, 8, int8, int8>(x, y)": lambda x, y: 2 * product(x, y, 8, 8, 8)},
    np.int16: {
        "parallel_lookup<uint16, lut<4, int16>, lut_oor_policy::truncate>(doubled<int16>(y, 64))"
        ".fetch(a.cast_to<uint16>())": lambda x, y: table(y, 1, 32)[0, x[:32] % 64],
    },
    bfloat16: {
        "twice<8, 8, 4, bfloat16, bfloat16>(x, y)": lambda x, y: 2 * product(x, y, 8, 8, 4),
        "twice<8, 8, 8, bfloat16, bfloat16>(x, y)": (
            lambda x, y: 2 * in_blocks(x[:64]) @ in_blocks(matrix(y, 8, 8).T).T
        ),
        "mul_8x8_8x8T(encoded(x), encoded(y))": lambda x, y: (
            in_blocks(x[:64]) @ in_blocks(y[:64]).T
        ),
        "block_product(x, y)": lambda x, y: in_blocks(x[:64]) @ in_blocks(y[:64]).T,
        "block_bytes(x)": lambda x, y: np.hstack(blocks(x[:64])) % 256,
    },
}
CASES = [
    (arch, dtype, expression, expected)
    for arch, tables in (("aie2", NPU1), ("aie2p", NPU2))
    for dtype, cases in tables.items()
    for expression, expected in cases.items()
]

HELPERS = """#define AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16 1
#include <aie_api/aie.hpp>
#include <aie_kernels/lut_based_ops.h>
#include <aie_kernels/vec_math.h>
using namespace aie;
template <typename V> void put(double *out, const V &v) {
  for (unsigned i = 0; i < v.size(); ++i)
    if constexpr (requires { v.lane(i).imag; }) *out++ = v.lane(i).real, *out++ = v.lane(i).imag;
    else *out++ = v.lane(i);
}
template <unsigned N, typename T> auto load(const void *from) { return load_v<N>((const T *)from); }
template <unsigned M, unsigned K, unsigned N, typename A, typename B> auto twice(void *x, void *y) {
  mmul<M, K, N, A, B> c;
  c.mac(load<M * K, A>(y), load<K * N, B>(x));
  c.mul(load<M * K, A>(x), load<K * N, B>(y));
  c.mac(load<M * K, A>(x), load<K * N, B>(y));
  return c.to_accum();
}
template <typename T> lut<4, T> doubled(T *y, unsigned entries) {
  constexpr int row = (__AIE_ARCH__ == 20 ? 16 : 32) / sizeof(T);
  for (int i = 0; i < 512; i += 2 * row) memcpy(y + i + row, y + i, row * sizeof(T));
  return {entries, y, y};
}
#if __AIE_ARCH__ == 20
auto sparse_product(vector<int8, 64> a) {
  // Columns 0 to 4 have one number each, in rows 0, 1, 12, 0 and 15.
  const uint8 packed[] = {1, 0,   2, 0, 0, 16, 1, 0, 1, 2, 3, 4,
                          0, 128, 0, 0, 0, 0,  0, 0, 7, 0, 0, 0};
  mmul<4, 16, 8, int8, int8> c;
  c.mul(a, sparse_vector_input_buffer_stream<int8, 128>((const int8 *)packed).pop());
  return tileviz::generate<tileviz::Register<int32, 20>>(
      [&](int i) { return c.to_accum().lane(i / 5 * 8 + i % 5); });
}
auto first_of_pairs(int16 *y, v16int32 offsets) {
  v32int16 pairs;
  load_lut_int16(doubled(y, 32).ab, y, offsets, pairs);
  return extract_v8int16(shuffle(pairs, T16_8x4), 0);
}
auto walked(int16 *x, dims_3d_t walk) {
  v8int16 seen;
  for (int i = 0; i < 8; ++i, x = add_3d_ptr(x, walk)) seen[i] = *x;
  return seen;
}
auto through_cascade(v32int16 a) {
  static char words[2][64];
  static int puts, gets;
  tileviz_put = [](int, const void *word, int bytes) { memcpy(words[puts++], word, bytes); };
  tileviz_get = [](int, void *word, int bytes) { memcpy(word, words[gets++], bytes); };
  put_mcd(lups(extract_v16int16(a, 0), 20));
  const v8acc64 low = get_scd_v8acc64();
  return concat(low, get_scd_v8acc64());
}
extern "C" void fft(cint32 *x, cint16 *tw, cint32 *y, int inverse) {
  fft_dit_r2_stage<60>(x, tw, 120, 14, 14, inverse, y);
  fft_dit_r4_stage<15>(y, tw + 3, tw + 1, tw + 5, 120, 14, 14, inverse, x);
  fft_dit_r3_stage(x, tw + 7, tw + 15, 120, 5, 14, 14, inverse, y);
  fft_dit_r5_stage<1>(y, tw + 23, tw + 47, tw + 71, tw + 95, 120, 14, 14, inverse, x);
}
extern "C" void runtime_library(v16bfloat16 *x, double *out) {
  put(out, getExpBf16(*x));
  put(out + 16, getTanhBf16(*x));
  put(out + 32, getSigmoidBf16(*x));
  put(out + 48, getSqrtBf16(getAbs(*x)));
  for (int i = 0; i < 16; ++i) out[64 + i] = getInvBf16(x->lane(i));
}
#else
auto encoded(bfloat16 *x) { return accum<accfloat, 64>(load_v<64>(x)).to_vector<bfp16ebs8>(); }
auto block_bytes(bfloat16 *x) {
  tileviz::Register<uint8, 72> bytes;
  block_vector_output_buffer_stream<bfp16ebs8, 64>((bfp16ebs8 *)&bytes) << encoded(x);
  return bytes;
}
auto block_product(bfloat16 *x, bfloat16 *y) {
  const decltype(block_bytes(x)) both[] = {block_bytes(y), {}, block_bytes(x)};
  block_vector_input_buffer_stream<bfp16ebs8, 64> stream((const bfp16ebs8 *)both);
  const auto b = stream.pop_seek(1);
  mmul<8, 8, 8, bfp16ebs8> c;
  c.mul(stream.pop(), op_transpose(b));
  return c.to_accum();
}
extern "C" void round_blocks(float *x, double *out) {
  set_rounding(rounding_mode::conv_even);
  put(out, accum<accfloat, 64>(accum<accfloat, 64>(load_v<64>(x)).to_vector<bfp16ebs8>()));
}
#endif
"""


def source(arch):
    return HELPERS + "".join(
        f"""extern "C" void case{at}({C_TYPES[dtype]} *x, {C_TYPES[dtype]} *y, double *out) {{
  auto a = load_v(x), b = load_v(y);
  put(out, {expression});
}}
"""
        for at, (chip, dtype, expression, _) in enumerate(CASES)
        if chip == arch
    )


def call(arch, symbol, *args, text=None):
    test_aie_api.call(symbol, *args, text=text or source(arch), arch=arch)


@pytest.mark.parametrize("at", range(len(CASES)), ids=[case[2][:40] for case in CASES])
def test_an_operation_agrees_with_numpy(at):
    arch, dtype, _, function = CASES[at]
    random = np.random.default_rng(at)
    if dtype is bfloat16:
        # Sums of products of sixty-fourths are exact in any order.
        x, y = (random.integers(-255, 256, (2, SIZE)) / 64).astype(dtype)
    else:
        x, y = random.integers(-np.iinfo(dtype).max, np.iinfo(dtype).max, (2, SIZE), dtype)
    wide = float if dtype is bfloat16 else np.int64
    expected = np.ravel(function(x.astype(wide), y.astype(wide))).astype(float)
    out = np.full(SIZE, np.nan)
    call(arch, f"case{at}", x.copy(), y.copy(), out)
    assert out[~np.isnan(out)].tolist() == expected.tolist()


def test_a_block_rounds_by_the_mode_and_never_wraps():
    x, out = np.zeros(64, np.float32), np.zeros(64)
    x[:4], x[8:11] = [100, 2.5, 3.5, -0.75], [127.75, 3, -128 + 2**-10]
    call("aie2p", "round_blocks", x, out)
    assert (out[:4].tolist(), out[8:11].tolist()) == ([100, 2, 4, -1], [128, 4, -128])


@pytest.mark.parametrize("inverse", [0, 1])
def test_stages_of_each_radix_make_an_fft(inverse):
    tables = [
        np.exp(-2j * np.pi * r * np.arange(points // radix) / points)
        for radix, points in ((2, 2), (4, 8), (3, 24), (5, 120))
        for r in range(1, radix)
    ]
    twiddles = np.rint(parts(np.concatenate(tables)) * 2**14).astype(np.int16)
    x = np.random.default_rng(0).integers(-9999, 9999, 240, np.int32)
    expected = 120 * np.fft.ifft(complexes(x)) if inverse else np.fft.fft(complexes(x))
    call("aie2", "fft", x, twiddles, np.zeros_like(x), inverse)
    np.testing.assert_allclose(complexes(x), expected, atol=60)


def test_the_stand_ins_for_the_runtime_library_are_as_close_as_its_tables():
    x, out = np.linspace(-4.2, 4.4, 16).astype(bfloat16), np.zeros((5, 16))
    call("aie2", "runtime_library", x, out)
    x = x.astype(float)
    np.testing.assert_allclose(out[[0, 3, 4]], [np.exp(x), abs(x) ** 0.5, 1 / abs(x)], rtol=0.01)
    np.testing.assert_allclose(out[1], np.tanh(x), atol=0.01)
    np.testing.assert_allclose(out[2], 1 / (1 + np.exp(-x)), atol=0.025)


def test_a_pointer_steps_over_a_block_for_chess_and_over_a_byte_for_peano():
    text = 'extern "C" void f(int *out) { *out = sizeof(bfp16ebs8); }'
    sizes = []
    for use_chess in (True, False):
        out = np.zeros(1, np.int32)
        flags = tuple(native.chip_flags("aie2p", use_chess))
        native.Compiled("f", text, flags, (ArrayType((1,), "int32"),))(out)
        sizes += out.tolist()
    assert sizes == [9, 1]


def test_magnitudes_of_bfloat16_compile_with_optimisation():
    text = """#include <aie_api/aie.hpp>
    [[gnu::noinline]] auto magnitude(const aie::vector<bfloat16, 16> &v) { return aie::abs(v); }
    extern "C" void f(bfloat16 *x) { aie::store_v(x, magnitude(aie::load_v<16>(x))); }"""
    x = np.arange(-8, 8).astype(bfloat16)
    test_aie_api.call("f", x, text=text, flags=())
    assert x.tolist() == abs(np.arange(-8, 8)).tolist()


def test_a_function_can_be_always_inline_without_being_inline():
    text = """__attribute__((always_inline)) int seven() { return 7; }
    extern "C" void f(int *out) { *out = seven(); }"""
    out = np.zeros(1, np.int32)
    call("aie2", "f", out, text=text)
    assert out.tolist() == [7]


def test_a_shape_that_the_chip_lacks_is_refused():
    text = """#include <aie_api/mmul.hpp>
    extern "C" void f(int *) { aie::mmul<4, 4, 4, int16, int16> c; }"""
    call("aie2", "f", np.zeros(1, np.int32), text=text)
    with pytest.raises(tv.DesignError, match=r"at line 2 .*no aie::mmul of this shape"):
        call("aie2p", "f", np.zeros(1, np.int32), text=text)
