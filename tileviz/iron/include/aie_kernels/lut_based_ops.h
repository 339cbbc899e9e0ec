// Stands in for the header of this name in mlir-aie's runtime library, for those who lack it.
//
// It computes the entries that the library reads from tables, so it has the same steps and ranges.
#pragma once
#include <aie_api/aie.hpp>

namespace tileviz {

inline float nearest_bfloat16(float x) { return bfloat16(x, bfloat16::rounding(rnd_conv_even)); }

// Between -3.75 and 3.75 this joins exact values a quarter apart. Beyond them it is constant.
inline float tanh_by_chords(float x) {
  const float sign = x < 0 ? -1 : 1, distance = sign * x;
  if (!(distance < 3.75f))
    return sign;
  const float start = int(4 * distance) / 4.0f;
  const float slope = 4 * (std::tanh(start + 0.25f) - std::tanh(start));
  return sign * (std::tanh(start) + slope * (distance - start));
}

} // namespace tileviz

// The input is cut to 8 whole and 8 fractional bits, so it wraps around outside -128 to 128.
inline v16accfloat getExpBf16(v16bfloat16 x) {
  using namespace tileviz;
  const v16int32 fixed = bfloat16_to_int(x, 8);
  const auto whole_index = aie::detail::table_indexing<bfloat16>(8);
  count(Kind::shuffle, 512);
  count(Kind::lookup, 16);
  count(Kind::lookup, 16);
  count(Kind::mul_bfloat16, 16);
  return generate<v16accfloat>([&](unsigned i) {
    const int whole = int8_t(whole_index(uint16_t(fixed.lane(i))));
    return nearest_bfloat16(__builtin_expf(whole < 88 ? whole : 88)) *
           nearest_bfloat16(__builtin_expf(uint8_t(fixed.lane(i)) / 256.0f));
  });
}

// The sign is lost.
inline bfloat16 getInvBf16(float x) {
  const float magnitude = bfloat16(__builtin_fabsf(x), bfloat16::rounding(rnd_pos_inf));
  return tileviz::nearest_bfloat16(1 / magnitude);
}

inline v16bfloat16 getTanhBf16(v16bfloat16 x) {
  using namespace tileviz;
  count(Kind::lookup, 16);
  count(Kind::mul_bfloat16, 16);
  return srs(generate<v16accfloat>([&](unsigned i) { return tanh_by_chords(x.lane(i)); }));
}
