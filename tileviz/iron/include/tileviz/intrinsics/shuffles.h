// Intrinsics that move lanes: shifts across two registers, and transposes.
#pragma once
#include "lanes.h"

// Each mode transposes a matrix of rows x columns, whose elements have the number of bits after T.
// A matrix of two registers gives a low or a high half. One smaller than a register repeats.
// The order is the chip's, so that a mode has its true number.
#define TILEVIZ_SHUFFLE_MODES(halves, whole, flip)                                                 \
  halves(8, 64, 2) halves(16, 32, 2) halves(32, 16, 2) halves(64, 8, 2) halves(128, 4, 2)          \
  halves(256, 2, 2) halves(128, 2, 4) halves(64, 2, 8) halves(32, 2, 16) halves(16, 2, 32)         \
  halves(8, 2, 64) halves(512, 1, 2) halves(16, 16, 4) halves(16, 4, 16) whole(16, 8, 4)           \
  whole(16, 4, 8) halves(32, 8, 4) halves(32, 4, 8) whole(32, 4, 4) whole(8, 8, 8)                 \
  whole(8, 16, 4) whole(8, 4, 16) flip(16, 2) whole(16, 4, 4) whole(16, 4, 2) whole(16, 2, 4)      \
  whole(16, 8, 2) whole(16, 2, 8) whole(16, 16, 2) whole(16, 2, 16) whole(8, 8, 4) whole(8, 4, 8)  \
  whole(32, 8, 2) whole(32, 2, 8) whole(64, 4, 2) whole(64, 2, 4) halves(16, 8, 8) flip(32, 16)    \
  flip(8, 4)

#define TILEVIZ_NAME(name) name, shuffle_##name = name,
#define TILEVIZ_HALVES(b, r, c)                                                                    \
  TILEVIZ_NAME(T##b##_##r##x##c##_lo) TILEVIZ_NAME(T##b##_##r##x##c##_hi)
#define TILEVIZ_WHOLE(b, r, c) TILEVIZ_NAME(T##b##_##r##x##c)
#define TILEVIZ_FLIP(b, c) TILEVIZ_NAME(T##b##_1x##c##_flip)
#define TILEVIZ_INTERLEAVING(b, twice, n)                                                          \
  INTLV_lo_##b##o##twice = T##b##_2x##n##_lo, INTLV_hi_##b##o##twice = T##b##_2x##n##_hi,          \
  DINTLV_lo_##b##o##twice = T##b##_##n##x2_lo, DINTLV_hi_##b##o##twice = T##b##_##n##x2_hi,
enum eShuffleMode {
  TILEVIZ_SHUFFLE_MODES(TILEVIZ_HALVES, TILEVIZ_WHOLE, TILEVIZ_FLIP)
  TILEVIZ_INTERLEAVING(8, 16, 64)
  TILEVIZ_INTERLEAVING(16, 32, 32)
  TILEVIZ_INTERLEAVING(32, 64, 16)
  TILEVIZ_INTERLEAVING(64, 128, 8)
  TILEVIZ_INTERLEAVING(128, 256, 4)
  TILEVIZ_INTERLEAVING(256, 512, 2)
};
#undef TILEVIZ_NAME
#undef TILEVIZ_HALVES
#undef TILEVIZ_WHOLE
#undef TILEVIZ_FLIP
#undef TILEVIZ_INTERLEAVING

namespace tileviz {

struct ShuffleMode {
  unsigned bits, rows, columns, half = 0;
  bool reverses = false;

  // Return which byte of the two registers goes to this byte of the result.
  constexpr unsigned source(unsigned byte) const {
    const unsigned width = bits / 8, size = rows * columns;
    const unsigned element = (64 * half + byte) / width, i = element % size;
    const unsigned from = reverses ? size - 1 - i : i % rows * columns + i / rows;
    return (element - i + from) * width + byte % width;
  }
};

#define TILEVIZ_HALVES(b, r, c) {b, r, c}, {b, r, c, 1},
#define TILEVIZ_WHOLE(b, r, c) {b, r, c},
#define TILEVIZ_FLIP(b, c) {b, 1, c, 0, true},
inline constexpr ShuffleMode shuffle_modes[] = {
    TILEVIZ_SHUFFLE_MODES(TILEVIZ_HALVES, TILEVIZ_WHOLE, TILEVIZ_FLIP)};
#undef TILEVIZ_HALVES
#undef TILEVIZ_WHOLE
#undef TILEVIZ_FLIP
#undef TILEVIZ_SHUFFLE_MODES

// Return the register whose byte i is byte `source(i)` of a and b, joined.
template <typename V, typename Source> V gather_bytes(const V &a, const V &b, Source source) {
  static_assert(V::bits() == 512, "this intrinsic takes registers of 512 bits");
  count(Kind::shuffle, V::bits());
  const V both[] = {a, b};
  V result;
  for (unsigned i = 0; i < sizeof result; ++i)
    ((char *)&result)[i] = ((const char *)both)[source(i) % sizeof both];
  return result;
}

} // namespace tileviz

template <typename T, unsigned N>
auto shuffle(const tileviz::Register<T, N> &a, const tileviz::Register<T, N> &b, unsigned mode) {
  return gather_bytes(a, b, [=](unsigned i) { return tileviz::shuffle_modes[mode].source(i); });
}
template <typename T, unsigned N> auto shuffle(const tileviz::Register<T, N> &a, unsigned mode) {
  return shuffle(a, tileviz::Register<T, N>(), mode);
}

// Return a register's worth of a and b, joined, from some way in.
template <typename T, unsigned N>
auto shift_bytes(const tileviz::Register<T, N> &a, const tileviz::Register<T, N> &b,
                 unsigned bytes) {
  return gather_bytes(a, b, [=](unsigned i) { return i + bytes; });
}
template <typename T, unsigned N>
auto shift(const tileviz::Register<T, N> &a, const tileviz::Register<T, N> &b, unsigned lanes) {
  return shift_bytes(a, b, lanes * tileviz::bits_of<T> / 8);
}

// Drop the first lane and append a value, or drop the last and prepend one.
template <typename T, unsigned N>
auto shiftl_elem(const tileviz::Register<T, N> &v, tileviz::lane_t<T> value) {
  return shift(v, tileviz::insert_part(v, 0, value), 1);
}
template <typename T, unsigned N>
auto shiftr_elem(const tileviz::Register<T, N> &v, tileviz::lane_t<T> value) {
  return shift(tileviz::insert_part(v, N - 1, value), v, N - 1);
}
