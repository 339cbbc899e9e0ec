// Reductions of a vector to one element.
#pragma once
#include "arithmetic.hpp"

namespace aie {
namespace detail {

// Combine the upper half with the lower until one lane is left. The order matters for floats.
template <typename V, typename Function> auto reduce(const V &v, Kind kind, Function combine) {
  decltype(exact(v.lane(0))) lanes[V::size()];
  for (unsigned i = 0; i < V::size(); ++i)
    lanes[i] = exact(v.lane(i));
  for (unsigned half = V::size() / 2; half; half /= 2) {
    count(Kind::shuffle, half * V::type_bits());
    count(kind, half * V::type_bits());
    for (unsigned i = 0; i < half; ++i)
      lanes[i] = lane_cast<std::decay_t<decltype(*lanes)>>(combine(lanes[i], lanes[i + half]));
  }
  count(Kind::lane, V::bits());
  return lane_cast<typename V::value_type>(lanes[0]);
}

} // namespace detail

template <Vector V> typename V::value_type reduce_add(const V &v) {
  const auto kind = V::is_floating_point() ? detail::Kind::accumulate : detail::Kind::alu;
  return detail::reduce(v, kind, detail::plus);
}
template <Vector V> typename V::value_type reduce_mul(const V &v) {
  using T = typename V::value_type;
  return detail::reduce(v, detail::Kind::alu, [](auto x, auto y) {
    return detail::lane_cast<T>(x * y);
  });
}
template <RealVector V> typename V::value_type reduce_max(const V &v) {
  return detail::reduce(v, detail::Kind::alu, [](auto x, auto y) { return x < y ? y : x; });
}
template <RealVector V> typename V::value_type reduce_min(const V &v) {
  return detail::reduce(v, detail::Kind::alu, [](auto x, auto y) { return y < x ? y : x; });
}

// Return the sum of each vector, in the first lanes of one.
template <Vector V, Vector... Others> V reduce_add_v(const V &v, const Others &...others) {
  V sums;
  unsigned i = 0;
  sums.set_lane(i++, aie::reduce_add(v));
  (sums.set_lane(i++, aie::reduce_add(others)), ...);
  return sums;
}

} // namespace aie
