// Counts of the vector operations that a kernel performs, from which its cycles are estimated.
#pragma once

namespace tileviz {

// The kinds of vector operation. Their order is that of `VECTOR_KINDS` in kernels/estimate.py.
// An operation's size is the bits of its widest vector, unless a comment here says otherwise.
// What only renames a register (a cast, a concatenation, taking half a vector) is not counted.
enum class Kind {
  load,
  store,
  unaligned_load,
  unaligned_store,
  alu,        // Integer add, subtract and negate; compare, min, max, select and logic of any type.
  accumulate, // Add or subtract of accumulators, or of floating-point vectors.
  shuffle,    // Any move between lanes: broadcast, shift, interleave, filter, transpose.
  lane,       // One lane read into a scalar, or written from one.
  convert,    // To or from an accumulator, pack, unpack, and a shift of each lane's bits.
  lookup,     // A read of a table by a vector of indices. The size is the number of lanes.
  elementary, // exp2, tanh, inv, sqrt and the like. The size is the number of lanes.

  // Lane-by-lane products (mul, mac), by the wider operand. The size is the number of lanes.
  mul_int8,
  mul_int16,
  mul_int32,
  mul_bfloat16,
  mul_float32,

  // Matrix and sliding products, by the wider operand. The size is the number of real
  // multiplications: M * K * N, or lanes * points, and four times that for complex operands.
  mac_int8,
  mac_int16,
  mac_int32,
  mac_bfloat16,
  mac_float32,
  mac_block_float,
};

inline constexpr int kinds = int(Kind::mac_block_float) + 1;
inline constexpr int size_classes = 32;

// A build that counts each loop apart (loops.h) has a table for each, with one row more.
#ifndef TILEVIZ_TABLES
#define TILEVIZ_TABLES 1
#endif
inline constexpr int table_rows = kinds + (TILEVIZ_TABLES > 1);
inline int table; // the one that is being counted in

// counts[kind][n] is the number of operations whose size rounds up to 2 to the power n.
inline unsigned long long counts[TILEVIZ_TABLES * table_rows][size_classes];

// Record one operation. A reduction records a shuffle and an add for each halving, then a lane.
inline void count(Kind kind, unsigned size) {
  const int row = TILEVIZ_TABLES > 1 ? table * table_rows + int(kind) : int(kind);
  ++counts[row][size > 1 ? 32 - __builtin_clz(size - 1) : 0];
}

} // namespace tileviz
