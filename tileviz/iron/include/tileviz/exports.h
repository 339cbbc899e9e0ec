// Tells the process that loads a kernel where its library keeps the counters and the core's modes.
#pragma once
#include "alignment.h"
#include "counts.h"
#include "modes.h"

// Return the address and the size of each.
extern "C" void tileviz_variables(unsigned long long *found) {
  found[0] = reinterpret_cast<unsigned long long>(&tileviz::counts);
  found[1] = sizeof tileviz::counts;
  found[2] = reinterpret_cast<unsigned long long>(&tileviz::modes);
  found[3] = sizeof tileviz::modes;
}

extern "C" void tileviz_set_arguments(uintptr_t start, uintptr_t size) {
  tileviz::arguments = {start, size};
}
