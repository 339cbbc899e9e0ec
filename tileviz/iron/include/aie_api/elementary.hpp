// Conversions between integers and floats, division, and the elementary functions.
//
// The chip approximates the functions. Here each is computed as a float, then rounded.
#pragma once
#include "multiply.hpp"

namespace aie {
namespace detail {

template <typename Result, typename V, typename Function>
vector<Result, V::size()> elementary(const V &v, Function function) {
  static_assert(V::is_floating_point(), "this function takes a vector of floats");
  count(Kind::elementary, V::size());
  const auto narrow = narrowing<Result, float>(0, true);
  return generate<vector<Result, V::size()>>([&](int i) { return narrow(function(v.lane(i))); });
}

inline float power_of_two(int exponent) { return __builtin_ldexpf(1, exponent); }

// Convert a whole number to an integer type, and saturate.
template <typename T> T saturated(float whole) {
  constexpr Saturation saturate(bits_of<T>, is_signed<T>, full_saturation);
  constexpr float limit = 0x1p40f;
  return T(saturate(int64_t(whole > limit ? limit : whole > -limit ? whole : -limit)));
}

} // namespace detail

// A float is rounded to the nearest integer and saturated, whatever the modes.
template <typename T = int32> T to_fixed(float value, int shift = 0) {
  return T(detail::saturated<int32>(__builtin_rintf(value * detail::power_of_two(shift))));
}
template <typename T = int32, unsigned Elems>
vector<T, Elems> to_fixed(const vector<float, Elems> &v, int shift = 0) {
  count(detail::Kind::accumulate, v.bits());
  count(detail::Kind::convert, v.bits());
  const float scale = detail::power_of_two(shift);
  return detail::generate<vector<T, Elems>>(
      [&](unsigned i) { return detail::saturated<T>(__builtin_rintf(v.lane(i) * scale)); });
}

// A bfloat16 is rounded down to an int32, whatever the modes.
template <typename T = int32, unsigned Elems>
vector<T, Elems> to_fixed(const vector<bfloat16, Elems> &v, int shift = 0) {
  count(detail::Kind::convert, 32 * Elems);
  const float scale = detail::power_of_two(shift);
  return detail::generate<vector<T, Elems>>(
      [&](unsigned i) { return detail::saturated<int32>(__builtin_floorf(v.lane(i) * scale)); });
}

template <typename T = float> T to_float(int value, int shift = 0) {
  return T(float(value) * detail::power_of_two(-shift));
}
template <typename T = float, detail::HasLanes V>
  requires std::is_convertible_v<decltype(std::declval<V>().lane(0)), int64_t>
vector<T, V::size()> to_float(const V &v, int shift = 0) {
  static_assert(!detail::is_floating<typename V::value_type>, "to_float takes integers");
  count(detail::Kind::convert, 32 * V::size());
  count(detail::Kind::accumulate, 32 * V::size());
  const float scale = detail::power_of_two(-shift);
  const auto scaled = [&](unsigned i) { return float(v.lane(i)) * scale; };
  return detail::generate<accum<accfloat, V::size()>>(scaled).template to_vector<T>();
}

#define TILEVIZ_ELEMENTARY(name, expression)                                                       \
  template <Elem E>                                                                                \
    requires detail::is_one_of<detail::element_t<E>, float, bfloat16>                              \
  detail::element_t<E> name(E value) {                                                             \
    count(detail::Kind::elementary, 1);                                                            \
    const float x = value;                                                                         \
    return expression;                                                                             \
  }                                                                                                \
  template <RealVector V> V name(const V &v) {                                                     \
    return detail::elementary<typename V::value_type>(v, [](float x) { return expression; });      \
  }
TILEVIZ_ELEMENTARY(sqrt, __builtin_sqrtf(x))
TILEVIZ_ELEMENTARY(inv, 1 / x)
TILEVIZ_ELEMENTARY(invsqrt, float(1 / __builtin_sqrt(x)))
#undef TILEVIZ_ELEMENTARY

// The chip multiplies by the divisor's inverse.
template <Vector V, typename Divisor> auto div(const V &v, const Divisor &divisor) {
  return aie::mul(v, aie::inv(divisor));
}

template <typename T = bfloat16, unsigned Elems>
vector<T, Elems> tanh(const vector<float, Elems> &v) {
  static_assert(arch::is(arch::XDNA_2) || !Elems, "npu1 has no aie::tanh; it needs npu2");
  return detail::elementary<T>(v, [](float x) { return __builtin_tanhf(x); });
}

template <typename T = bfloat16, unsigned Elems>
vector<T, Elems> exp2(const vector<float, Elems> &v) {
  static_assert(arch::is(arch::XDNA_2) || !Elems, "npu1 has no aie::exp2; it needs npu2");
  static_assert(std::is_same_v<T, bfloat16>, "aie::exp2 gives bfloat16");
  return detail::elementary<T>(v, [](float x) { return __builtin_exp2f(x); });
}

} // namespace aie
