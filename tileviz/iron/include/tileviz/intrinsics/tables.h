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

// Read 16 entries, each into 64 bits of the two results. Offsets are in bytes, repeats included.
template <typename Entry, typename Offsets, typename Half>
void load_table(const void *ab, const void *cd, const Offsets &offsets, Half &low, Half &high) {
  count(Kind::lookup, 16);
  constexpr int shift = __builtin_ctz(2 * sizeof(Entry));
  uint64_t entries[16];
  for (int i = 0; i < 16; ++i)
    entries[i] = table_entry<Entry>(ab, cd, int(offsets.lane(i)) >> shift, i);
  __builtin_memcpy(low.lanes, entries, 64);
  __builtin_memcpy(high.lanes, entries + 8, 64);
}

} // namespace tileviz

// An entry is a pair of the named type.
template <typename... Args> void load_lut_2x_int8(Args &&...args) {
  tileviz::load_table<uint16_t>(args...);
}
template <typename... Args> void load_lut_2x_int16(Args &&...args) {
  tileviz::load_table<uint32_t>(args...);
}
template <typename... Args> void load_lut_2x_int32(Args &&...args) {
  tileviz::load_table<uint64_t>(args...);
}
template <typename... Args> void load_lut_2x_float(Args &&...args) {
  tileviz::load_table<uint64_t>(args...);
}
