// Lane-by-lane sums, differences, comparisons, selections and operations on bits.
#pragma once
#include "accum.hpp"
#include "mask.hpp"

namespace aie {
namespace detail {

template <typename T> constexpr auto exact(T value) {
  if constexpr (is_floating<T>)
    return lane_cast<lane_t<product_tag_t<T>>>(value);
  else
    return value;
}

// Return a vector as it is, and a scalar as an element of type T.
template <typename T, typename Operand>
[[gnu::always_inline]] inline decltype(auto) operand_as(const Operand &operand) {
  if constexpr (HasLanes<Operand>)
    return operand;
  else
    return lane_cast<T>(lane_of(operand, 0));
}

// Apply a function to each pair of lanes. A scalar operand is first converted to the element type.
template <typename Result, typename A, typename B, typename Function>
Result pairwise(Kind kind, const A &a, const B &b, Function function) {
  using V = shape_t<A, B>;
  const auto &x = operand_as<element_t<V>>(a);
  const auto &y = operand_as<element_t<V>>(b);
  count(kind, V::bits());
  return generate<Result>([&](unsigned i) { return function(lane_of(x, i), lane_of(y, i)); });
}

// The result of an operation on two vectors, or on a vector and a scalar.
template <typename A, typename B>
  requires Operands<A, B>
using result_t = shape_t<A, B>;

template <typename A, typename B> using mask_t = mask<result_t<A, B>::size()>;

template <typename A, typename B>
  requires is_integral_v<element_t<shape_t<A, B>>>
using integer_result_t = result_t<A, B>;

// Integers wrap. Floats are added in an accumulator, and rounded on their way back.
template <typename A, typename B, typename Function>
auto sum_or_difference(const A &a, const B &b, Function function) {
  using V = shape_t<A, B>;
  using T = element_t<V>;
  if constexpr (is_floating<T>) {
    const auto widened = [&](T x, T y) { return function(exact(x), exact(y)); };
    using Acc = accum<product_tag_t<T>, V::size()>;
    return pairwise<Acc>(Kind::accumulate, a, b, widened).template to_vector<T>();
  } else {
    return pairwise<V>(Kind::alu, a, b, function);
  }
}

template <typename Acc, typename B, typename Function>
Acc accumulate_lanes(const Acc &acc, const B &b, Function function) {
  static_assert(shape_t<B, Acc>::size() == Acc::size(), "the sizes must agree");
  count(Kind::accumulate, Acc::bits());
  return generate<Acc>([&](unsigned i) {
    return function(acc.lane(i), lane_cast<typename Acc::lane_type>(lane_of(b, i)));
  });
}

template <typename B, typename Acc>
concept Addend = Vector<B> || Scalar<B> ||
                 (Accum<B> && std::is_same_v<typename B::lane_type, typename Acc::lane_type>);

inline constexpr auto plus = [](auto x, auto y) { return x + y; };
inline constexpr auto minus = [](auto x, auto y) { return x - y; };

template <typename A, typename B, typename Function>
auto saturating(const A &a, const B &b, Function function) {
  using T = element_t<shape_t<A, B>>;
  constexpr Saturation saturate(bits_of<T>, is_signed<T>, full_saturation);
  return pairwise<shape_t<A, B>>(Kind::alu, a, b,
                                 [&](int64_t x, int64_t y) { return saturate(function(x, y)); });
}

} // namespace detail

template <typename A, typename B> detail::result_t<A, B> add(const A &a, const B &b) {
  return detail::sum_or_difference(a, b, detail::plus);
}
template <typename A, typename B> detail::result_t<A, B> sub(const A &a, const B &b) {
  return detail::sum_or_difference(a, b, detail::minus);
}
template <Accum Acc, detail::Addend<Acc> B> Acc add(const Acc &acc, const B &b) {
  return detail::accumulate_lanes(acc, b, detail::plus);
}
template <Accum Acc, detail::Addend<Acc> B> Acc sub(const Acc &acc, const B &b) {
  return detail::accumulate_lanes(acc, b, detail::minus);
}

template <typename A, typename B>
detail::integer_result_t<A, B> saturating_add(const A &a, const B &b) {
  return detail::saturating(a, b, detail::plus);
}
template <typename A, typename B>
detail::integer_result_t<A, B> saturating_sub(const A &a, const B &b) {
  return detail::saturating(a, b, detail::minus);
}

template <typename V>
  requires Vector<V> || Accum<V>
V neg(const V &v) {
  count(Accum<V> ? detail::Kind::accumulate : detail::Kind::alu, V::bits());
  return detail::generate<V>([&](unsigned i) { return -v.lane(i); });
}
template <Elem E> auto neg(const E &value) {
  return detail::lane_cast<detail::element_t<E>>(-detail::lane_of(value, 0));
}

template <Elem E> constexpr auto abs(const E &value) {
  using T = detail::element_t<E>;
  const T x = value;
  if constexpr (std::is_same_v<T, bfloat16>) // g++ 12 crashes on a vectorised signbit
    return __builtin_bit_cast(bfloat16, uint16_t(x.bits & 0x7fff));
  else if constexpr (std::is_same_v<T, float>)
    return __builtin_fabsf(x);
  else
    return x < 0 ? T(-x) : x;
}
template <RealVector V> V abs(const V &v) {
  count(detail::Kind::alu, V::bits());
  return detail::generate<V>([&](unsigned i) { return aie::abs(v.lane(i)); });
}
template <typename T> auto op_abs(const T &operand) { return aie::abs(operand); }

// Comparisons give a mask, or a bool for two floating-point scalars.
#define TILEVIZ_COMPARISON(name, op)                                                               \
  template <typename A, typename B> detail::mask_t<A, B> name(const A &a, const B &b) {            \
    return detail::pairwise<detail::mask_t<A, B>>(detail::Kind::alu, a, b,                         \
                                                  [](auto x, auto y) { return x op y; });          \
  }                                                                                                \
  template <ElemBaseType T> bool name(T a, T b) { return a op b; }
TILEVIZ_COMPARISON(lt, <)
TILEVIZ_COMPARISON(le, <=)
TILEVIZ_COMPARISON(gt, >)
TILEVIZ_COMPARISON(ge, >=)
TILEVIZ_COMPARISON(eq, ==)
TILEVIZ_COMPARISON(neq, !=)
#undef TILEVIZ_COMPARISON

template <typename A, typename B>
  requires detail::Operands<A, B>
bool equal(const A &a, const B &b) {
  return aie::eq(a, b).full();
}
template <typename A, typename B>
  requires detail::Operands<A, B>
bool not_equal(const A &a, const B &b) {
  return !aie::equal(a, b);
}

// Take each lane from b where the mask is set, and from a elsewhere.
template <typename A, typename B, unsigned Elems>
  requires detail::Operands<A, B> || (Elem<A> && Elem<B>)
auto select(const A &a, const B &b, const mask<Elems> &chosen) {
  using T = detail::element_t<detail::shape_t<A, B>>;
  static_assert(detail::shape_t<detail::shape_t<A, B>, mask<Elems>>::size() == Elems,
                "the mask must have one bit for each lane");
  const auto &x = detail::operand_as<T>(a);
  const auto &y = detail::operand_as<T>(b);
  count(detail::Kind::alu, vector<T, Elems>::bits());
  return detail::generate<vector<T, Elems>>(
      [&](unsigned i) { return chosen.test(i) ? detail::lane_of(y, i) : detail::lane_of(x, i); });
}

// With a third argument, these read integers as signed or unsigned whatever their type.
#define TILEVIZ_ORDERED(name, expression)                                                          \
  template <typename A, typename B> detail::result_t<A, B> name(const A &a, const B &b) {          \
    return detail::pairwise<detail::result_t<A, B>>(detail::Kind::alu, a, b,                       \
                                                    [](auto x, auto y) { return expression; });    \
  }                                                                                                \
  template <typename A, typename B>                                                                \
  detail::integer_result_t<A, B> name(const A &a, const B &b, bool sign) {                         \
    return detail::pairwise<detail::result_t<A, B>>(detail::Kind::alu, a, b, [=](auto p, auto q) { \
      const int64_t x = detail::with_sign(p, sign), y = detail::with_sign(q, sign);                \
      return expression;                                                                           \
    });                                                                                            \
  }
TILEVIZ_ORDERED(max, x < y ? y : x)
TILEVIZ_ORDERED(min, y < x ? y : x)
TILEVIZ_ORDERED(maxdiff, x > y ? x - y : decltype(x - y)(0))
#undef TILEVIZ_ORDERED

template <ElemBaseType T> T max(T a, T b) { return a < b ? b : a; }
template <ElemBaseType T> T min(T a, T b) { return b < a ? b : a; }
template <Vector V> V op_max(const V &a, const V &b) { return aie::max(a, b); }
template <Vector V> V op_min(const V &a, const V &b) { return aie::min(a, b); }

template <RealVector V, typename Low, typename High>
V clamp(const V &v, const Low &low, const High &high) {
  return aie::min(aie::max(v, low), high);
}

#define TILEVIZ_BITWISE(name, op)                                                                  \
  template <typename A, typename B> detail::integer_result_t<A, B> name(const A &a, const B &b) {  \
    return detail::pairwise<detail::result_t<A, B>>(detail::Kind::alu, a, b,                       \
                                                    [](auto x, auto y) { return x op y; });        \
  }
TILEVIZ_BITWISE(bit_and, &)
TILEVIZ_BITWISE(bit_or, |)
TILEVIZ_BITWISE(bit_xor, ^)
#undef TILEVIZ_BITWISE

template <Vector V> detail::integer_result_t<V, V> bit_not(const V &v) {
  return aie::bit_xor(v, -1);
}

// Shifts pass through an accumulator, so they follow the rounding and saturation modes.
template <Vector V> V upshift(const V &v, unsigned shift) {
  using T = typename V::value_type;
  return accum<detail::product_tag_t<T>, V::size()>(v, shift).template to_vector<T>();
}
template <Vector V> V downshift(const V &v, unsigned shift) {
  using T = typename V::value_type;
  return accum<detail::product_tag_t<T>, V::size()>(v).template to_vector<T>(shift);
}
template <Vector V> V logical_downshift(const V &v, unsigned shift) {
  using Unsigned = decltype(detail::integer<V::type_bits(), false>());
  const auto shifted = aie::downshift(v.template cast_to<Unsigned>(), shift);
  return shifted.template cast_to<typename V::value_type>();
}

} // namespace aie
