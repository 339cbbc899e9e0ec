// The parts, conjugates and magnitudes of complex numbers and vectors.
#pragma once
#include "accum.hpp"

namespace aie {

template <typename Part> constexpr Part real(detail::Complex<Part> z) { return z.real; }
template <typename Part> constexpr Part imag(detail::Complex<Part> z) { return z.imag; }
template <typename Part> constexpr detail::Complex<Part> conj(detail::Complex<Part> z) {
  return {z.real, Part(-z.imag)};
}
template <typename Part> constexpr Part abs_square(detail::Complex<Part> z) {
  return z.real * z.real + z.imag * z.imag;
}

template <typename Part, unsigned Elems> auto real(const vector<detail::Complex<Part>, Elems> &v) {
  count(detail::Kind::shuffle, v.bits());
  return detail::generate<vector<Part, Elems>>([&](unsigned i) { return v.lane(i).real; });
}
template <typename Part, unsigned Elems> auto imag(const vector<detail::Complex<Part>, Elems> &v) {
  count(detail::Kind::shuffle, v.bits());
  return detail::generate<vector<Part, Elems>>([&](unsigned i) { return v.lane(i).imag; });
}
template <ComplexVector V> V conj(const V &v) {
  count(detail::Kind::alu, v.bits());
  return detail::generate<V>([&](unsigned i) { return aie::conj(v.lane(i)); });
}

template <typename To = int32_t, ComplexVector V> auto abs_square(const V &v, int shift = 0) {
  using T = typename V::value_type;
  using Sum = accum<std::conditional_t<detail::is_floating<T>, accfloat, acc64>, V::size()>;
  count(detail::product_kind<T, T>(detail::Kind::mul_int8), 2 * V::size());
  const Sum sum = detail::generate<Sum>([&](unsigned i) {
    return aie::abs_square(detail::lane_cast<detail::Complex<typename Sum::lane_type>>(v.lane(i)));
  });
  return sum.template to_vector<std::conditional_t<detail::is_floating<T>, float, To>>(shift);
}

namespace detail {

// An operand that a product reads as its conjugate. It is widened first, so -32768 negates.
template <typename V> struct Conjugated {
  using value_type = element_t<V>;

  V operand;

  static constexpr unsigned size() { return V::size(); }
  auto lane(unsigned i) const {
    return aie::conj(lane_cast<lane_t<product_tag_t<value_type>>>(operand.lane(i)));
  }
};

} // namespace detail

template <ComplexVector V> detail::Conjugated<V> op_conj(const V &v) { return {v}; }
template <typename Part> auto op_conj(detail::Complex<Part> z) { return aie::conj(z); }

} // namespace aie
