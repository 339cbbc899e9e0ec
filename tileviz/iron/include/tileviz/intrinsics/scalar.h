// Intrinsics on pointers and on single numbers.
//
// Those on numbers are templates, so that a kernel's own function of the same name wins.
#pragma once
#include "conversions.h"

using addr_t = int;

template <typename T> T *byte_incr(T *pointer, int bytes) { return (T *)((char *)pointer + bytes); }

// A walk takes `num1` steps of `inc1`, then one of `inc2`, and starts again.
struct dims_2d_t {
  unsigned num1;
  int inc1, inc2;
  addr_t count1;

  dims_2d_t(unsigned num1, int inc1, int inc2, addr_t count1 = 0)
      : num1(num1), inc1(inc1), inc2(inc2), count1(count1) {}
};

// After `num2` steps of `inc2`, the next is one of `inc3`.
struct dims_3d_t {
  unsigned num1;
  int inc1;
  unsigned num2;
  int inc2, inc3;
  addr_t count1, count2;

  dims_3d_t(unsigned num1, int inc1, unsigned num2, int inc2, int inc3, addr_t count1 = 0,
            addr_t count2 = 0)
      : num1(num1), inc1(inc1), num2(num2), inc2(inc2), inc3(inc3), count1(count1),
        count2(count2) {}
};

inline dims_2d_t dims_2d_from_steps(int size1, int step1, int step2, addr_t count1 = 0) {
  return dims_2d_t(size1 - 1, step1, step2 - (size1 - 1) * step1, count1);
}
inline dims_3d_t dims_3d_from_steps(int size1, int step1, int size2, int step2, int step3,
                                    addr_t count1 = 0, addr_t count2 = 0) {
  const int row = (size1 - 1) * step1, plane = row + (size2 - 1) * step2;
  return dims_3d_t(size1 - 1, step1, size2 - 1, step2 - row, step3 - plane, count1, count2);
}

namespace tileviz {

// Return the next step of a walk, and advance its counters. Axes are given innermost first.
inline int next_step(int last) { return last; }
template <typename... Outer>
int next_step(int last, int num, addr_t &count, int inc, Outer &&...outer) {
  if (count++ < num)
    return inc;
  count = 0;
  return next_step(last, outer...);
}
inline int next_step(dims_2d_t &d) { return next_step(d.inc2, d.num1, d.count1, d.inc1); }
inline int next_step(dims_3d_t &d) {
  return next_step(d.inc3, d.num1, d.count1, d.inc1, d.num2, d.count2, d.inc2);
}

} // namespace tileviz

template <typename T, typename... Walk> T *add_2d_ptr(T *pointer, Walk &&...walk) {
  return pointer + tileviz::next_step(walk...);
}
template <typename T, typename... Walk> T *add_3d_ptr(T *pointer, Walk &&...walk) {
  return pointer + tileviz::next_step(walk...);
}
template <typename T, typename... Walk> T *add_2d_byte(T *pointer, Walk &&...walk) {
  return byte_incr(pointer, tileviz::next_step(walk...));
}
template <typename T, typename... Walk> T *add_3d_byte(T *pointer, Walk &&...walk) {
  return byte_incr(pointer, tileviz::next_step(walk...));
}

template <typename = void> int32_t as_int32(float x) { return __builtin_bit_cast(int32_t, x); }
template <typename = void> uint32_t as_uint32(float x) { return __builtin_bit_cast(uint32_t, x); }
template <typename = void> float as_float(int32_t bits) { return __builtin_bit_cast(float, bits); }

// The shift is the number of fraction bits.
template <typename = void> float fix2float(int32_t fixed, int shift = 0) {
  return __builtin_ldexpf(fixed, -shift);
}
template <typename = void> int32_t float2fix(float x, int shift = 0) {
  return tileviz::floor_to_int(__builtin_rintf(__builtin_ldexpf(x, shift)), 0);
}
