// The operators that `using namespace aie::operators` brings in.
#pragma once
#include "arithmetic.hpp"

namespace aie::operators {

#define TILEVIZ_OPERATOR(op, function)                                                             \
  template <typename A, typename B>                                                                \
    requires Vector<A> || Vector<B> || Accum<A>                                                    \
  auto operator op(const A &a, const B &b)->decltype(aie::function(a, b)) {                        \
    return aie::function(a, b);                                                                    \
  }
TILEVIZ_OPERATOR(+, add)
TILEVIZ_OPERATOR(-, sub)
TILEVIZ_OPERATOR(<, lt)
TILEVIZ_OPERATOR(<=, le)
TILEVIZ_OPERATOR(>, gt)
TILEVIZ_OPERATOR(>=, ge)
TILEVIZ_OPERATOR(==, eq)
TILEVIZ_OPERATOR(!=, neq)
TILEVIZ_OPERATOR(&, bit_and)
TILEVIZ_OPERATOR(|, bit_or)
TILEVIZ_OPERATOR(^, bit_xor)
TILEVIZ_OPERATOR(<<, upshift)
TILEVIZ_OPERATOR(>>, downshift)
#undef TILEVIZ_OPERATOR

template <typename A>
  requires Vector<A> || Accum<A>
A operator-(const A &a) {
  return aie::neg(a);
}
template <Vector V> V operator~(const V &v) { return aie::bit_not(v); }

template <typename A, typename B>
  requires Vector<A> || Accum<A>
A &operator+=(A &a, const B &b) {
  return a = aie::add(a, b);
}
template <typename A, typename B>
  requires Vector<A> || Accum<A>
A &operator-=(A &a, const B &b) {
  return a = aie::sub(a, b);
}

} // namespace aie::operators
