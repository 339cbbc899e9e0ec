// What the NPU's compiler defines for every kernel, as far as scalar code needs it.
#pragma once
#include "tileviz/annotations.h"
#include "tileviz/bfloat16.h"
#include "tileviz/intrinsics.h"
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef int8_t int8;
typedef int16_t int16;
typedef int32_t int32;
typedef uint8_t uint8;
typedef uint16_t uint16;
typedef uint32_t uint32;

inline void event0() {}
inline void event1() {}
