// A core's rounding and saturation modes, and the integer arithmetic that follows them.
#pragma once
#include <stdint.h>

#define rnd_floor 0
#define rnd_ceil 1
#define rnd_sym_floor 2
#define rnd_sym_ceil 3
#define rnd_neg_inf 8
#define rnd_pos_inf 9
#define rnd_sym_zero 10
#define rnd_sym_inf 11
#define rnd_conv_even 12
#define rnd_conv_odd 13

namespace tileviz {

inline constexpr unsigned no_saturation = 0, full_saturation = 1, symmetric_saturation = 3;

// The control registers, with their values at reset.
struct Modes {
  unsigned rounding = rnd_floor;
  unsigned saturation = no_saturation;
};

inline Modes modes;

// A right shift of an int32_t or int64_t that rounds. It has no branch, so that loops vectorise.
template <typename Int> class RoundingShift {
public:
  constexpr RoundingShift(int shift, unsigned mode)
      : shift(shift), fraction((Int(1) << shift) - 1) {
    const Int half = fraction - fraction / 2, under_half = fraction / 2;
    switch (shift ? mode : rnd_floor) {
    case rnd_ceil: positive = negative = fraction; break;
    case rnd_sym_floor: negative = fraction; break;
    case rnd_sym_ceil: positive = fraction; break;
    case rnd_neg_inf: positive = negative = under_half; break;
    case rnd_pos_inf: positive = negative = half; break;
    case rnd_sym_zero: positive = under_half, negative = half; break;
    case rnd_sym_inf: positive = half, negative = under_half; break;
    case rnd_conv_even: positive = negative = under_half, odd = 1; break;
    case rnd_conv_odd: positive = negative = half, odd = -1; break;
    }
  }

  constexpr Int operator()(Int value) const {
    const Int whole = value >> shift;
    const Int bias = (value < 0 ? negative : positive) + (-(whole & 1) & odd);
    return whole + (((value & fraction) + bias) >> shift & 1);
  }

private:
  int shift;
  Int fraction;
  // What is added to the fraction, by the sign of the value and the parity of its whole part.
  Int positive = 0, negative = 0, odd = 0;
};

// Clamps to the range of an integer of some width. With no saturation it changes nothing.
class Saturation {
public:
  constexpr Saturation(unsigned bits, bool is_signed, unsigned mode) {
    if (mode != no_saturation) {
      high = int64_t(UINT64_MAX >> (64 - bits + is_signed));
      low = is_signed ? -high - (mode != symmetric_saturation) : 0;
    }
  }

  constexpr int64_t operator()(int64_t value) const {
    return value < low ? low : value > high ? high : value;
  }

  // Shift left and clamp, also where the shifted value would not fit in 64 bits.
  constexpr int64_t shifted_up(int64_t value, int shift, bool saturates) const {
    const int64_t shifted = int64_t(uint64_t(value) << shift);
    return saturates && shifted >> shift != value ? (value < 0 ? low : high) : (*this)(shifted);
  }

private:
  int64_t low = INT64_MIN, high = INT64_MAX;
};

} // namespace tileviz

inline void set_rnd(unsigned mode) { tileviz::modes.rounding = mode; }
inline unsigned get_rnd() { return tileviz::modes.rounding; }
inline void clr_rnd() { set_rnd(rnd_floor); }
inline void set_satmode(unsigned mode) { tileviz::modes.saturation = mode; }
inline unsigned get_satmode() { return tileviz::modes.saturation; }
inline void set_sat() { set_satmode(tileviz::full_saturation); }
inline void set_symsat() { set_satmode(tileviz::symmetric_saturation); }
inline void clr_sat() { set_satmode(tileviz::no_saturation); }
inline void clr_symsat() { clr_sat(); }
inline unsigned get_sat() { return get_satmode() != tileviz::no_saturation; }
