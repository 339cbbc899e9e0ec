// What the NPU's compiler defines for every kernel, as far as scalar code needs it.
#pragma once
#include "tileviz/bfloat16.h"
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
