// The shapes of matrix product that each chip has.
#pragma once
#include "../../tileviz/blocks.h"

namespace aie::detail {

// Signed and unsigned integers have the same shapes.
enum class Format { i4, i8, i16, i32, bf16, f32, c16, c32, cbf16, cf32, bfp8, bfp16 };

template <typename T> constexpr Format format_of() {
  using enum Format;
  if constexpr (BlockType<T>)
    return T::block_size == 8 ? bfp8 : bfp16;
  else if constexpr (is_complex<T>)
    return bits_of<T> == 32 ? (is_floating<T> ? cbf16 : c16) : (is_floating<T> ? cf32 : c32);
  else if constexpr (is_floating<T>)
    return bits_of<T> == 16 ? bf16 : f32;
  else
    return bits_of<T> == 4 ? i4 : bits_of<T> == 8 ? i8 : bits_of<T> == 16 ? i16 : i32;
}

struct MatrixModes {
  Format a, b;
  unsigned accum_bits;
  const char *dense, *sparse = ""; // shapes, as M x K x N
};

inline constexpr MatrixModes matrix_modes[] = {
#if __AIE_ARCH__ == 20
    {Format::i8, Format::i4, 32, "4x16x8 8x16x8 4x32x8", "4x32x8"},
    {Format::i8, Format::i8, 32, "4x8x4 4x16x4 8x8x4 2x8x8 4x8x8 8x8x8 1x16x8 2x16x8 4x16x8",
     "4x16x8 8x16x8 4x16x16"},
    {Format::i16, Format::i8, 32, "4x4x4 8x4x4 4x4x8 8x4x8"},
    {Format::i16, Format::i8, 64, "4x8x4 2x8x8", "2x16x8 4x16x8"},
    {Format::i8, Format::i16, 64, "4x4x4 4x4x8"},
    {Format::i16, Format::i16, 32, "4x2x8 8x2x8 8x1x8"},
    {Format::i16, Format::i16, 64, "4x4x4 2x4x8 4x4x8", "2x8x8 4x8x8 2x8x16"},
    {Format::i32, Format::i16, 64, "2x4x8 4x4x8 4x4x4 4x2x4 4x1x8"},
    {Format::i16, Format::i32, 64, "2x4x8 4x4x4"},
    {Format::i32, Format::i32, 64, "4x2x4 4x4x4 8x2x4 4x1x8 8x1x8"},
    {Format::bf16, Format::bf16, 32, "4x8x4 8x8x4 4x8x8 8x8x8 4x16x8 8x1x8", "4x16x4 4x16x8"},
    {Format::f32, Format::f32, 32, "4x8x4 4x1x4 4x1x8"},
    {Format::c16, Format::i16, 64, "2x4x8 4x4x4"},
    {Format::c16, Format::c16, 64, "1x4x8 2x4x8"},
    {Format::c32, Format::c16, 64, "1x2x4 1x2x8 2x2x8 1x4x8 2x4x8"},
    {Format::c32, Format::c32, 64, "1x2x8"},
    {Format::bf16, Format::cbf16, 32, "2x8x2"},
    {Format::cbf16, Format::bf16, 32, "2x8x2"},
    {Format::cbf16, Format::cbf16, 32, "2x8x2"},
#else
    {Format::i8, Format::i4, 32, "4x16x16"},
    {Format::i8, Format::i8, 32, "2x8x8 4x8x8 8x8x8", "4x16x8 8x16x8"},
    {Format::i16, Format::i8, 32, "4x4x8 8x4x8"},
    {Format::i16, Format::i8, 64, "4x8x8 2x8x8", "2x16x8 4x16x8"},
    {Format::i8, Format::i16, 32, "8x2x8"},
    {Format::i8, Format::i16, 64, "4x4x8"},
    {Format::i16, Format::i16, 32, "4x2x8 8x2x8 8x1x8"},
    {Format::i16, Format::i16, 64, "2x4x8 4x4x8", "2x8x8 4x8x8"},
    {Format::i32, Format::i16, 64, "4x2x8 2x4x8 4x4x8 4x1x8"},
    {Format::i16, Format::i32, 64, "4x4x8"},
    {Format::i32, Format::i32, 64, "4x2x8 4x4x4 4x4x8 8x2x8 4x1x8"},
    {Format::bf16, Format::bf16, 32, "4x8x4 8x8x4 4x8x8 8x8x8 8x1x8"},
    {Format::f32, Format::f32, 32, "4x8x4 4x1x4 4x1x8"},
    {Format::bfp8, Format::bfp8, 32, "8x8x8 8x8x16"},
    {Format::bf16, Format::bfp8, 32, "8x8x8"},
    {Format::c16, Format::i16, 64, "4x4x8 2x4x8"},
    {Format::c16, Format::c16, 64, "1x4x8 2x2x16"},
    {Format::c32, Format::c16, 64, "1x2x4 1x2x8 1x2x16"},
    {Format::c32, Format::c32, 64, "1x2x8"},
#endif
};

// Return the number at the start of a text, and step over it and its separator.
constexpr unsigned take_number(const char *&text) {
  unsigned number = 0;
  while (*text >= '0' && *text <= '9')
    number = 10 * number + (*text++ - '0');
  if (*text)
    ++text;
  return number;
}

// Return the bits in a lane of the accumulator of a product, or 0 if the chip lacks the product.
template <unsigned M, unsigned K, unsigned N, typename A, typename B>
constexpr unsigned matrix_accum_bits(bool is_sparse) {
  for (const MatrixModes &row : matrix_modes) {
    if (row.a != format_of<A>() || row.b != format_of<B>())
      continue;
    for (const char *text = is_sparse ? row.sparse : row.dense; *text;) {
      const unsigned m = take_number(text), k = take_number(text), n = take_number(text);
      if (m == M && k == K && n == N)
        return row.accum_bits;
    }
  }
  return 0;
}

} // namespace aie::detail
