// What the NPU's compiler defines for every kernel, as far as scalar code needs it.
#pragma once
#include <stdint.h>
#include <string.h>

#define restrict __restrict
#define chess_prepare_for_pipelining
#define chess_flatten_loop
#define chess_loop_range(...)
#define chess_unroll_loop(...)

typedef int8_t int8;
typedef int16_t int16;
typedef int32_t int32;
typedef uint8_t uint8;
typedef uint16_t uint16;
typedef uint32_t uint32;

inline void event0() {}
inline void event1() {}

// The upper half of a float. Conversion rounds to the nearest, and halves to even.
struct bfloat16 {
  uint16_t bits;

  bfloat16() = default;
  bfloat16(float value) {
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    bits = value != value ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  }
  operator float() const {
    uint32_t word = uint32_t(bits) << 16;
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
  }
  bfloat16 &operator+=(float other) { return *this = *this + other; }
  bfloat16 &operator-=(float other) { return *this = *this - other; }
  bfloat16 &operator*=(float other) { return *this = *this * other; }
  bfloat16 &operator/=(float other) { return *this = *this / other; }
};
