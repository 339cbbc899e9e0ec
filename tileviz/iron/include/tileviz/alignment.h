// What the chip does with a misaligned pointer.
#pragma once
#include <stdint.h>

namespace tileviz {

struct AddressRange {
  uintptr_t start, size;
};

// The memory that holds the kernel's arguments. The process that calls the kernel sets it.
inline AddressRange arguments;

template <typename T> T *aligned_down(T *pointer, uintptr_t alignment) {
  return (T *)((char *)pointer - uintptr_t(pointer) % alignment);
}

// An aligned load or store ignores the low bits of its address. A kernel's own variables are
// exempt, because their addresses here say nothing of their addresses on the chip.
template <typename T> T *as_the_chip_aligns(T *pointer, uintptr_t alignment) {
  const bool is_argument = uintptr_t(pointer) - arguments.start < arguments.size;
  return is_argument ? aligned_down(pointer, alignment) : pointer;
}

} // namespace tileviz
