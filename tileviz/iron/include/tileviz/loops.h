// Counts the operations of each loop of a kernel apart. native/instrumentation.py makes each block
// of the kernel's code call `enter` first.
#pragma once
#include "counts.h"

namespace tileviz {

// The last row of a loop's table has these, and then the scalar operations of its blocks.
enum Column { trips, entries, parent, has_restrict, has_hint, first_operation };

struct Block {
  int function;
  int loop; // the innermost one that it is in, or 0
  bool starts_function, starts_trip;
  bool has_restrict, has_hint; // whether its function has such a parameter, and a least trip count
  unsigned short operations[size_classes - first_operation];
};

// The trial's data may keep a loop from ending.
static long long blocks_left = 1 << 26;
static int tables_in_use = 1; // the first is for the code outside all loops
static int table_of_loop[TILEVIZ_LOOPS + 1];
static int table_of_caller[TILEVIZ_FUNCTIONS + 1];

static unsigned long long *scalar_row() { return counts[table * table_rows + kinds]; }

[[gnu::noinline]] static void enter(const Block &block) {
  if (--blocks_left < 0)
    __builtin_trap();
  const int before = table;
  if (block.starts_function)
    table_of_caller[block.function] = table;
  if (block.loop && !table_of_loop[block.loop]) {
    const bool is_full = tables_in_use == TILEVIZ_TABLES;
    table = table_of_loop[block.loop] = is_full ? TILEVIZ_TABLES - 1 : tables_in_use++;
    if (!is_full)
      scalar_row()[parent] = before;
  }
  table = block.loop ? table_of_loop[block.loop] : table_of_caller[block.function];
  unsigned long long *row = scalar_row();
  if (block.starts_trip) {
    ++row[trips];
    row[has_restrict] = block.has_restrict;
    row[has_hint] = block.has_hint;
    row[entries] += before < table; // a loop gets its table before those inside it do
  }
  for (int at = first_operation; at < size_classes; ++at)
    row[at] += block.operations[at - first_operation];
}

// The C library's copies and fills are loops of single words.
static void count_words(unsigned long long bytes, bool loads) {
  scalar_row()[first_operation] += loads ? bytes / 4 : 0;
  scalar_row()[first_operation + 1] += bytes / 4;
}

} // namespace tileviz

extern "C" void *tileviz_memcpy(void *to, const void *from, __SIZE_TYPE__ bytes) {
  tileviz::count_words(bytes, true);
  return __builtin_memmove(to, from, bytes);
}

extern "C" void *tileviz_memset(void *to, int value, __SIZE_TYPE__ bytes) {
  tileviz::count_words(bytes, false);
  return __builtin_memset(to, value, bytes);
}
