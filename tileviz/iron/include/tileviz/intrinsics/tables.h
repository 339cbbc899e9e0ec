// Parallel reads of a look-up table.
//
// A table repeats each row of a memory bank twice. The rows of npu2 are twice as long as npu1's.
#pragma once
#include "../registers.h"

namespace tileviz {

inline constexpr int bank_bytes = __AIE_ARCH__ == 20 ? 16 : 32;

// Return an entry of a table. Lanes take turns at its two copies and at the repeats of a row.
template <typename Entry> Entry table_entry(const void *ab, const void *cd, int index, int lane) {
  const int byte = index * int(sizeof(Entry)), in_row = byte & (bank_bytes - 1);
  const char *row = (const char *)(lane & 2 ? cd : ab) + 2 * (byte - in_row);
  Entry entry;
  __builtin_memcpy(&entry, row + (lane & 1) * bank_bytes + in_row, sizeof entry);
  return entry;
}

// Read 8 entries into each result, 64 bits apart. Offsets are in bytes, repeats included.
template <typename Entry, typename Offsets, typename... Results>
void load_table(const void *ab, const void *cd, const Offsets &offsets, Results &...results) {
  constexpr int shift = __builtin_ctz(2 * sizeof(Entry)), lanes = 8 * sizeof...(results);
  count(Kind::lookup, lanes);
  uint64_t entries[lanes], *next = entries;
  for (int i = 0; i < lanes; ++i)
    entries[i] = table_entry<Entry>(ab, cd, int(offsets.lane(i)) >> shift, i);
  ((__builtin_memcpy(results.lanes, next, 64), next += 8), ...);
}

} // namespace tileviz

// An entry is a pair of the named type.
#define TILEVIZ_LOAD_LUT(type, Entry)                                                              \
  template <typename... Args> void load_lut_##type(Args &&...args) {                               \
    tileviz::load_table<Entry>(args...);                                                           \
  }                                                                                                \
  template <typename... Args> void load_lut_2x_##type(Args &&...args) { load_lut_##type(args...); }
TILEVIZ_LOAD_LUT(int8, uint16_t)
TILEVIZ_LOAD_LUT(int16, uint32_t)
TILEVIZ_LOAD_LUT(int32, uint64_t)
TILEVIZ_LOAD_LUT(float, uint64_t)
#undef TILEVIZ_LOAD_LUT
