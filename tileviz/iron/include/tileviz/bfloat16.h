// The scalar type bfloat16: the upper half of a float.
#pragma once
#include "modes.h"
#include <limits>
#include <type_traits>

struct bfloat16 {
  uint16_t bits;

  bfloat16() = default;

  // The chip's compiler rounds a constant to the nearest. The core rounds all else by its mode.
  [[gnu::always_inline]] constexpr bfloat16(float value)
      : bfloat16(value, __builtin_is_constant_evaluated() || __builtin_constant_p(value)
                            ? rounding(rnd_conv_even)
                            : rounding(tileviz::modes.rounding)) {}

  constexpr bfloat16(float value, const tileviz::RoundingShift<int32_t> &round) : bits() {
    const int32_t word = __builtin_bit_cast(int32_t, value), magnitude = word & INT32_MAX;
    const int32_t rounded = word < 0 ? 0x8000 - round(-magnitude) : round(magnitude);
    bits = value != value ? 0x7fc0 : rounded;
  }

  static constexpr bfloat16 from_bits(uint16_t bits) { return __builtin_bit_cast(bfloat16, bits); }
  static constexpr tileviz::RoundingShift<int32_t> rounding(unsigned mode) { return {16, mode}; }

  constexpr operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }

  constexpr bfloat16 operator-() const { return from_bits(bits ^ 0x8000); }
  // Inlined, so that their arithmetic is counted as the kernel's.
  [[gnu::always_inline]] constexpr bfloat16 &operator+=(float other) {
    return *this = float(*this) + other;
  }
  [[gnu::always_inline]] constexpr bfloat16 &operator-=(float other) {
    return *this = float(*this) - other;
  }
  [[gnu::always_inline]] constexpr bfloat16 &operator*=(float other) {
    return *this = float(*this) * other;
  }
  [[gnu::always_inline]] constexpr bfloat16 &operator/=(float other) {
    return *this = float(*this) / other;
  }
};

template <> struct std::numeric_limits<bfloat16> : std::numeric_limits<float> {
  static constexpr int digits = 8, digits10 = 2, max_digits10 = 4;

  static constexpr bfloat16 min() { return bfloat16::from_bits(0x0080); }
  static constexpr bfloat16 max() { return bfloat16::from_bits(0x7f7f); }
  static constexpr bfloat16 lowest() { return -max(); }
  static constexpr bfloat16 epsilon() { return bfloat16::from_bits(0x3c00); }
  static constexpr bfloat16 denorm_min() { return bfloat16::from_bits(0x0001); }
  static constexpr bfloat16 infinity() { return bfloat16::from_bits(0x7f80); }
  static constexpr bfloat16 quiet_NaN() { return bfloat16::from_bits(0x7fc0); }
};

namespace tileviz {

template <typename T>
concept NoWiderThanBfloat16 = std::is_same_v<T, bfloat16> || std::is_integral_v<T>;

// `Widened() = x` is x, as a float if it is a bfloat16. See `with_float_conditionals`.
struct Widened {
  template <typename T> constexpr T operator=(T value) const { return value; }
  constexpr float operator=(bfloat16 value) const { return value; }
};

} // namespace tileviz

// As with the compiler's own type, the result is a bfloat16 unless an operand is a wider float.
#define TILEVIZ_OPERATOR(op)                                                                       \
  template <tileviz::NoWiderThanBfloat16 A, tileviz::NoWiderThanBfloat16 B>                        \
  [[gnu::always_inline]] constexpr bfloat16 operator op(A a, B b) {                                \
    return float(bfloat16(a)) op float(bfloat16(b));                                               \
  }
TILEVIZ_OPERATOR(+)
TILEVIZ_OPERATOR(-)
TILEVIZ_OPERATOR(*)
TILEVIZ_OPERATOR(/)
#undef TILEVIZ_OPERATOR
