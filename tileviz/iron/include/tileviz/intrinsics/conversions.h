// Intrinsics that convert: into and out of accumulators, between widths, and to integers.
#pragma once
#include "lanes.h"

namespace tileviz {

template <typename T> constexpr auto read_as(T value, bool as_signed) {
  if constexpr (is_floating<T> || is_complex<T>)
    return value;
  else
    return with_sign(value, as_signed);
}

// Shift a vector up into an accumulator.
template <typename Acc, typename T, unsigned N>
Acc upshifted(const Register<T, N> &v, int shift = 0, bool sign = is_signed<T>) {
  static_assert(Acc::size() == N, "the accumulator must have as many lanes as the vector");
  count(Kind::convert, Acc::bits());
  const auto widen = widening<typename Acc::lane_type, T>(shift);
  return generate<Acc>([&](unsigned i) { return widen(read_as(v.lane(i), sign)); });
}

// Shift, round and saturate an accumulator to a vector.
template <typename V, typename Tag, unsigned N>
V downshifted(const Register<Tag, N> &acc, int shift = 0,
              bool sign = is_signed<typename V::lane_type>) {
  static_assert(V::size() == N, "the vector must have as many lanes as the accumulator");
  count(Kind::convert, acc.bits());
  const auto narrow = narrowing<typename V::lane_type, lane_t<Tag>>(shift, sign);
  return generate<V>([&](unsigned i) { return narrow(acc.lane(i)); });
}

// The `_conf` forms end with a saturation mode and a rounding mode, which hold for them alone.
template <typename V, typename Acc>
V downshifted(const Acc &acc, int shift, bool sign, unsigned saturation, unsigned rounding) {
  const Modes before = modes;
  modes = {rounding, saturation};
  const V result = downshifted<V>(acc, shift, sign);
  modes = before;
  return result;
}
template <typename V, typename Acc>
V downshifted(const Acc &acc, int shift, unsigned saturation, unsigned rounding) {
  return downshifted<V>(acc, shift, is_signed<typename V::lane_type>, saturation, rounding);
}

// The element that has a fraction of the bits of an accumulator's lane.
template <typename Tag, unsigned Fraction, bool Signed> constexpr auto fraction_of() {
  using Part = decltype(integer<bits_of<part_t<Tag>> / Fraction, Signed>());
  return std::conditional_t<is_complex<Tag>, Complex<Part>, Part>();
}

// Return the floor of x times 2 to the power `shift`, saturated.
inline int32_t floor_to_int(float x, int shift) {
  const float scaled = __builtin_floorf(__builtin_ldexpf(x, shift));
  return scaled < -0x1p31f ? INT32_MIN : scaled < 0x1p31f ? int32_t(scaled) : INT32_MAX;
}

} // namespace tileviz

// After the register, these take a shift and then a sign, which says how to read or saturate it.
#define TILEVIZ_SRS(name, fraction, is_signed)                                                     \
  template <typename Tag, unsigned N, typename... Options>                                         \
  auto name(const tileviz::Register<Tag, N> &acc, Options... options) {                            \
    using T = decltype(tileviz::fraction_of<Tag, fraction, is_signed>());                          \
    return tileviz::downshifted<tileviz::Register<T, N>>(acc, options...);                         \
  }                                                                                                \
  template <typename... Args> auto name##_conf(const Args &...args) { return name(args...); }
TILEVIZ_SRS(lsrs, 2, true)
TILEVIZ_SRS(ulsrs, 2, false)
TILEVIZ_SRS(ssrs, 4, true)
TILEVIZ_SRS(ussrs, 4, false)
#undef TILEVIZ_SRS

template <typename T, unsigned N, typename... Options>
auto sups(const tileviz::Register<T, N> &v, Options... options) {
  return tileviz::upshifted<tileviz::Register<acc32, N>>(v, options...);
}
template <typename T, unsigned N, typename... Options>
auto lups(const tileviz::Register<T, N> &v, Options... options) {
  using Tag = std::conditional_t<tileviz::is_complex<T>, cacc64, acc64>;
  return tileviz::upshifted<tileviz::Register<Tag, N>>(v, options...);
}
template <unsigned N> auto ups(const tileviz::Register<bfloat16, N> &v) {
  return tileviz::upshifted<tileviz::Register<accfloat, N>>(v);
}
template <unsigned N> auto srs(const tileviz::Register<accfloat, N> &acc) {
  return tileviz::downshifted<tileviz::Register<bfloat16, N>>(acc);
}

#define TILEVIZ_CONVERSION(name, V, function)                                                      \
  template <typename... Args> auto name(const Args &...args) {                                     \
    return tileviz::function<V>(args...);                                                          \
  }
#define TILEVIZ_TO_VECTOR(V)                                                                       \
  TILEVIZ_CONVERSION(to_##V, V, downshifted)                                                       \
  TILEVIZ_CONVERSION(srs_to_##V, V, downshifted)                                                   \
  TILEVIZ_CONVERSION(srs_to_##V##_conf, V, downshifted)
#define TILEVIZ_TO_ACCUMULATOR(V) TILEVIZ_CONVERSION(ups_to_##V, V, upshifted)
TILEVIZ_EACH_INTEGER(TILEVIZ_TO_VECTOR)
TILEVIZ_TO_VECTOR(v16bfloat16)
TILEVIZ_TO_VECTOR(v32bfloat16)
TILEVIZ_TO_VECTOR(v64bfloat16)
TILEVIZ_EACH_ACCUMULATOR(TILEVIZ_TO_ACCUMULATOR)
#undef TILEVIZ_CONVERSION
#undef TILEVIZ_TO_VECTOR
#undef TILEVIZ_TO_ACCUMULATOR

template <typename T, unsigned N>
auto pack(const tileviz::Register<T, N> &v, bool sign = tileviz::is_signed<T>) {
  using To = tileviz::narrower_t<T>;
  count(tileviz::Kind::convert, v.bits());
  const tileviz::Saturation saturate(tileviz::bits_of<To>, sign, get_satmode());
  return tileviz::generate<tileviz::Register<To, N>>(
      [&](unsigned i) { return saturate(tileviz::with_sign(v.lane(i), sign)); });
}
template <typename T, unsigned N>
auto unpack(const tileviz::Register<T, N> &v, bool sign = tileviz::is_signed<T>) {
  count(tileviz::Kind::convert, 2 * v.bits());
  return tileviz::generate<tileviz::Register<tileviz::wider_t<T>, N>>(
      [&](unsigned i) { return tileviz::with_sign(v.lane(i), sign); });
}

template <unsigned N> auto bfloat16_to_int(const tileviz::Register<bfloat16, N> &v, int shift) {
  count(tileviz::Kind::convert, 32 * N);
  return tileviz::generate<tileviz::Register<int32_t, N>>(
      [&](unsigned i) { return tileviz::floor_to_int(v.lane(i), shift); });
}
