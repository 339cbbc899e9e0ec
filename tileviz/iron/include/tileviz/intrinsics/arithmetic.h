// Lane-by-lane intrinsics: sums, comparisons, selections and operations on bits.
#pragma once
#include "../registers.h"

namespace tileviz {

template <typename T, unsigned N, typename Function>
Register<T, N> each_lane(const Register<T, N> &, Function function) {
  count(Tag<T> ? Kind::accumulate : Kind::alu, bits_of<T> * N);
  return generate<Register<T, N>>(function);
}

// Return one bit for each lane, with lane 0 lowest.
template <typename T, unsigned N, typename Test> auto each_bit(const Register<T, N> &, Test test) {
  count(Kind::alu, bits_of<T> * N);
  std::conditional_t<(N > 32), unsigned long long, unsigned> bits = 0;
  for (unsigned i = 0; i < N; ++i)
    bits |= decltype(bits)(test(i)) << i;
  return bits;
}

} // namespace tileviz

#define TILEVIZ_UNARY(name, each, expression)                                                      \
  template <typename T, unsigned N> auto name(const tileviz::Register<T, N> &a) {                  \
    return each(a, [&](unsigned i) {                                                               \
      const auto x = a.lane(i);                                                                    \
      return expression;                                                                           \
    });                                                                                            \
  }
#define TILEVIZ_BINARY(name, each, expression)                                                     \
  template <typename T, unsigned N>                                                                \
  auto name(const tileviz::Register<T, N> &a, const tileviz::Register<T, N> &b) {                  \
    return each(a, [&](unsigned i) {                                                               \
      const auto x = a.lane(i), y = b.lane(i);                                                     \
      return expression;                                                                           \
    });                                                                                            \
  }
TILEVIZ_UNARY(neg, each_lane, -x)
TILEVIZ_UNARY(abs, each_lane, x < 0 ? decltype(x)(-x) : x)
TILEVIZ_UNARY(bneg, each_lane, ~x)
TILEVIZ_UNARY(ltz, each_bit, x < 0)
TILEVIZ_UNARY(gtz, each_bit, x > 0)
TILEVIZ_UNARY(eqz, each_bit, x == 0)
TILEVIZ_BINARY(add, each_lane, x + y)
TILEVIZ_BINARY(sub, each_lane, x - y)
TILEVIZ_BINARY(min, each_lane, y < x ? y : x)
TILEVIZ_BINARY(max, each_lane, x < y ? y : x)
TILEVIZ_BINARY(maxdiff, each_lane, x > y ? x - y : 0)
TILEVIZ_BINARY(band, each_lane, x & y)
TILEVIZ_BINARY(bor, each_lane, x | y)
TILEVIZ_BINARY(bxor, each_lane, x ^ y)
TILEVIZ_BINARY(lt, each_bit, x < y)
TILEVIZ_BINARY(le, each_bit, x <= y)
TILEVIZ_BINARY(gt, each_bit, x > y)
TILEVIZ_BINARY(ge, each_bit, x >= y)
TILEVIZ_BINARY(eq, each_bit, x == y)
TILEVIZ_BINARY(ne, each_bit, x != y)
#undef TILEVIZ_UNARY
#undef TILEVIZ_BINARY

// Take a lane from b, or subtract it, where its bit is set.
template <typename T, unsigned N>
auto sel(const tileviz::Register<T, N> &a, const tileviz::Register<T, N> &b, uint64_t bits) {
  return each_lane(a, [&](unsigned i) { return bits >> i & 1 ? b.lane(i) : a.lane(i); });
}
template <typename T, unsigned N>
auto addsub(const tileviz::Register<T, N> &a, const tileviz::Register<T, N> &b, uint64_t bits) {
  return each_lane(a, [&](unsigned i) {
    return bits >> i & 1 ? a.lane(i) - b.lane(i) : a.lane(i) + b.lane(i);
  });
}

// These also give the comparison in their name.
template <typename V, typename Bits> auto max_lt(const V &a, const V &b, Bits &bits) {
  return sel(a, b, bits = ::lt(a, b));
}
template <typename V, typename Bits> auto min_ge(const V &a, const V &b, Bits &bits) {
  return sel(a, b, bits = ::ge(a, b));
}
