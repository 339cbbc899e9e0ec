// Lane-by-lane products, and the `op_` wrappers that modify their operands.
#pragma once
#include "accum.hpp"

namespace aie {
namespace detail {

// An operand whose sign is chosen at run time.
template <typename V> struct WithSign {
  using value_type = element_t<V>;

  V operand;
  bool is_signed;

  static constexpr unsigned size() { return V::size(); }
  int64_t lane(unsigned i) const { return with_sign(operand.lane(i), is_signed); }
};

// An accumulator from which products are to be subtracted.
template <typename Acc> struct Subtracting {
  Acc acc;
};

template <typename T>
concept Factor = Scalar<T> || (HasLanes<T> && Element<element_t<T>>);

template <typename A, typename B>
concept Factors = Factor<A> && Factor<B> && (HasLanes<A> || HasLanes<B>);

// Return acc + a * b, or acc - a * b. An integer lane wraps at the accumulator's width.
template <bool Subtract, typename Acc, typename A, typename B>
Acc multiply_add(const Acc &acc, const A &a, const B &b) {
  using X = element_t<A>;
  using Y = element_t<B>;
  using Lane = typename Acc::lane_type;
  static_assert(shape_t<A, B>::size() == Acc::size() && shape_t<B, A>::size() == Acc::size(),
                "the operands must have the same number of lanes");
  static_assert((is_floating<X> || is_floating<Y>) == is_floating<Lane>,
                "floats need a floating-point accumulator, and integers an integer one");
  count(product_kind<X, Y>(Kind::mul_int8), Acc::size() << (is_complex<X> + is_complex<Y>));
  return generate<Acc>([&](unsigned i) {
    const auto product = lane_cast<Lane>(lane_of(a, i)) * lane_cast<Lane>(lane_of(b, i));
    return Subtract ? acc.lane(i) - product : acc.lane(i) + product;
  });
}

template <typename Tag, typename A, typename B>
using product_t = accum<product_tag_t<element_t<A>, element_t<B>, Tag>, shape_t<A, B>::size()>;

} // namespace detail

template <typename T> T op_none(const T &operand) { return operand; }
template <Accum Acc> Acc op_add(const Acc &acc) { return acc; }
template <Accum Acc> detail::Subtracting<Acc> op_sub(const Acc &acc) { return {acc}; }
template <Accum Acc> Acc op_zero(const Acc &acc, bool to_zero) { return to_zero ? Acc() : acc; }
template <detail::HasLanes V> detail::WithSign<V> op_sign(const V &v, bool is_signed) {
  return {v, is_signed};
}

template <AccumElemBaseType Tag = accauto, typename A, typename B>
  requires detail::Factors<A, B>
auto mul(const A &a, const B &b) {
  return detail::multiply_add<false>(detail::product_t<Tag, A, B>(), a, b);
}

template <AccumElemBaseType Tag = accauto, typename A, typename B>
  requires detail::Factors<A, B>
auto negmul(const A &a, const B &b) {
  return detail::multiply_add<true>(detail::product_t<Tag, A, B>(), a, b);
}

template <Accum Acc, typename A, typename B>
  requires detail::Factors<A, B>
Acc mac(const Acc &acc, const A &a, const B &b) {
  return detail::multiply_add<false>(acc, a, b);
}

template <Accum Acc, typename A, typename B>
  requires detail::Factors<A, B>
Acc msc(const Acc &acc, const A &a, const B &b) {
  return detail::multiply_add<true>(acc, a, b);
}

template <typename Acc, typename A, typename B>
Acc mac(const detail::Subtracting<Acc> &from, const A &a, const B &b) {
  return aie::msc(from.acc, a, b);
}

template <AccumElemBaseType Tag = accauto, Vector V> auto mul_square(const V &v) {
  return aie::mul<Tag>(v, v);
}
template <typename Acc, Vector V> auto mac_square(const Acc &acc, const V &v) {
  return aie::mac(acc, v, v);
}
template <Accum Acc, Vector V> Acc msc_square(const Acc &acc, const V &v) {
  return aie::msc(acc, v, v);
}

} // namespace aie
