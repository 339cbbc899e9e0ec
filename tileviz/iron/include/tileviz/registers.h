// The compiler's own vector types, such as v32bfloat16 and v16acc64.
//
// aie::vector and aie::accum derive from them, so a function of `Register<T, N>` takes both kinds.
// `lane`, `set_lane` and `generate` are for these headers: they are not counted as operations.
#pragma once
#include "counts.h"
#include "elements.h"
#include <initializer_list>

namespace tileviz {

// N lanes of an element type or an accumulator tag, laid out as in the chip's memory.
template <typename T, unsigned N> struct Register {
  using lane_type = lane_t<T>;

  std::conditional_t<is_nibble<T>, uint8_t[(N + 1) / 2], lane_type[N]> lanes;

  Register() = default;

  constexpr Register(std::initializer_list<lane_type> values) : lanes() {
    for (unsigned i = 0; i < values.size() && i < N; ++i)
      set_lane(i, values.begin()[i]);
  }

  // A cast between types of one size keeps the bits.
  template <typename U, unsigned M>
    requires(bits_of<U> * M == bits_of<T> * N)
  explicit Register(const Register<U, M> &other) {
    __builtin_memcpy(lanes, other.lanes, sizeof lanes);
  }

  static constexpr unsigned size() { return N; }
  static constexpr unsigned bits() { return bits_of<T> * N; }

  constexpr lane_type lane(unsigned i) const {
    if constexpr (is_nibble<T>)
      return lanes[i / 2] >> i % 2 * 4;
    else
      return lanes[i];
  }

  constexpr void set_lane(unsigned i, lane_type value) {
    if constexpr (is_nibble<T>)
      lanes[i / 2] = (lanes[i / 2] & 0xf0 >> i % 2 * 4) | (value & 15) << i % 2 * 4;
    else
      lanes[i] = value;
  }

  constexpr auto &operator[](unsigned i) { return lanes[i]; }
  constexpr lane_type operator[](unsigned i) const { return lane(i); }
};

// Return the vector or accumulator whose lane i is `function(i)`.
template <typename Result, typename Function> inline Result generate(Function function) {
  Result result;
  for (unsigned i = 0; i < Result::size(); ++i)
    result.set_lane(i, lane_cast<typename Result::lane_type>(function(i)));
  return result;
}

// The compiler's operators on its own vector types work lane by lane, as in C.
#define TILEVIZ_OPERATOR(op)                                                                       \
  template <Element T, unsigned N>                                                                 \
  Register<T, N> operator op(const Register<T, N> &a, const Register<T, N> &b) {                   \
    count(Kind::alu, a.bits());                                                                    \
    return generate<Register<T, N>>([&](unsigned i) { return a.lane(i) op b.lane(i); });           \
  }                                                                                                \
  template <Element T, unsigned N>                                                                 \
  Register<T, N> operator op(const Register<T, N> &a, std::type_identity_t<T> b) {                 \
    return a op generate<Register<T, N>>([&](unsigned) { return b; });                             \
  }                                                                                                \
  template <Element T, unsigned N, typename B>                                                     \
  Register<T, N> &operator op##=(Register<T, N> &a, const B & b) {                                 \
    return a = a op b;                                                                             \
  }
TILEVIZ_OPERATOR(+)
TILEVIZ_OPERATOR(-)
TILEVIZ_OPERATOR(*)
TILEVIZ_OPERATOR(&)
TILEVIZ_OPERATOR(|)
TILEVIZ_OPERATOR(^)
TILEVIZ_OPERATOR(<<)
TILEVIZ_OPERATOR(>>)
#undef TILEVIZ_OPERATOR

template <Element T, unsigned N> Register<T, N> operator-(const Register<T, N> &a) {
  return Register<T, N>() - a;
}
template <Element T, unsigned N> Register<T, N> operator~(const Register<T, N> &a) {
  return a ^ T(-1);
}

// Return a function that shifts, rounds and saturates an accumulator's lane to a T, by the modes.
template <typename T, typename Lane> inline auto narrowing(int shift, bool to_signed) {
  if constexpr (is_complex<T>) {
    return [part = narrowing<part_t<T>, part_t<Lane>>(shift, true)](Lane lane) {
      return T{part(lane.real), part(lane.imag)};
    };
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    return [round = bfloat16::rounding(modes.rounding)](float lane) { return T(lane, round); };
  } else if constexpr (std::is_same_v<T, float>) {
    return [](float lane) { return lane; };
  } else {
    const RoundingShift<int64_t> round(shift > 0 ? shift : 0, modes.rounding);
    const Saturation saturate(bits_of<T>, to_signed, modes.saturation);
    const int up = shift < 0 ? -shift : 0;
    return [=](int64_t lane) { return T(saturate(round(lane << up))); };
  }
}

// Return a function that shifts an element up into an accumulator's lane, and saturates it.
template <typename Lane, typename T> inline auto widening(int shift) {
  if constexpr (is_complex<T>) {
    return [part = widening<part_t<Lane>, part_t<T>>(shift)](T value) {
      return Lane{part(value.real), part(value.imag)};
    };
  } else if constexpr (is_floating<T>) {
    return [](float value) { return value; };
  } else {
    const bool saturates = shift && modes.saturation != no_saturation;
    const Saturation saturate(bits_of<Lane>, true, saturates ? modes.saturation : no_saturation);
    return [=](int64_t value) { return Lane(saturate.shifted_up(value, shift, saturates)); };
  }
}

// The kind of a product of A and B. `first` is Kind::mul_int8 or Kind::mac_int8.
template <typename A, typename B> constexpr Kind product_kind(Kind first) {
  constexpr unsigned a = bits_of<part_t<A>>, b = bits_of<part_t<B>>, wider = a > b ? a : b;
  if constexpr (is_floating<A> || is_floating<B>)
    return Kind(int(first) + (wider == 16 ? 3 : 4));
  else
    return Kind(int(first) + (wider <= 8 ? 0 : wider == 16 ? 1 : 2));
}

// Read the bits of an integer element as signed or as unsigned.
template <typename T> constexpr int64_t with_sign(T value, bool as_signed) {
  constexpr unsigned unused = 64 - bits_of<T>;
  const uint64_t high = uint64_t(int64_t(value)) << unused;
  return as_signed ? int64_t(high) >> unused : int64_t(high >> unused);
}

} // namespace tileviz

#define TILEVIZ_REGISTERS(name, T)                                                                 \
  using v2##name = tileviz::Register<T, 2>;                                                        \
  using v4##name = tileviz::Register<T, 4>;                                                        \
  using v8##name = tileviz::Register<T, 8>;                                                        \
  using v16##name = tileviz::Register<T, 16>;                                                      \
  using v32##name = tileviz::Register<T, 32>;                                                      \
  using v64##name = tileviz::Register<T, 64>;                                                      \
  using v128##name = tileviz::Register<T, 128>;                                                    \
  using v256##name = tileviz::Register<T, 256>;
TILEVIZ_REGISTERS(int4, int4)
TILEVIZ_REGISTERS(uint4, uint4)
TILEVIZ_REGISTERS(int8, int8_t)
TILEVIZ_REGISTERS(uint8, uint8_t)
TILEVIZ_REGISTERS(int16, int16_t)
TILEVIZ_REGISTERS(uint16, uint16_t)
TILEVIZ_REGISTERS(int32, int32_t)
TILEVIZ_REGISTERS(uint32, uint32_t)
TILEVIZ_REGISTERS(bfloat16, bfloat16)
TILEVIZ_REGISTERS(float, float)
TILEVIZ_REGISTERS(cint16, cint16)
TILEVIZ_REGISTERS(cint32, cint32)
TILEVIZ_REGISTERS(cfloat, cfloat)
TILEVIZ_REGISTERS(acc32, acc32)
TILEVIZ_REGISTERS(acc64, acc64)
TILEVIZ_REGISTERS(accfloat, accfloat)
TILEVIZ_REGISTERS(cacc64, cacc64)
TILEVIZ_REGISTERS(caccfloat, caccfloat)
#undef TILEVIZ_REGISTERS
