// Attaches a core's cascade to arrays, for the length of one call of a kernel.
//
// Past the end of an array a read gives zeros and a write is lost, but both are still counted.
// That is how the simulator learns how many words a call moves.
#pragma once
#include "ports.h"
#include <string.h>

namespace tileviz {

// The type in which the simulator passes an integer to a kernel.
#if defined(__APPLE__) && defined(__aarch64__)
template <typename T> using Passed = T;
#else
template <typename T> using Passed = long long;
#endif

struct CascadeEnd {
  char *words;
  int capacity;
  int *moved;

  // Return the place of the next word, or null if the array has none left.
  char *next(int port) {
    if (port != cascade_port) {
      tileviz_put = nullptr;
      is_attached(stream_port); // which stops the kernel, and says why
    }
    int at = (*moved)++;
    return at < capacity ? words + at * word_bytes(cascade_port) : nullptr;
  }
};

inline CascadeEnd cascade_in, cascade_out;

// `counts` gives the words in each array, and then receives the words that the call moves.
struct AttachedCascade {
  AttachedCascade(char *in, char *out, int *counts) {
    cascade_in = {in, counts[0], &counts[0]};
    cascade_out = {out, counts[1], &counts[1]};
    counts[0] = counts[1] = 0;
    tileviz_put = [](int port, const void *word, int bytes) {
      if (char *place = cascade_out.next(port))
        memcpy(place, word, bytes);
    };
    tileviz_get = [](int port, void *word, int bytes) {
      if (const char *place = cascade_in.next(port))
        memcpy(word, place, bytes);
    };
  }

  ~AttachedCascade() {
    tileviz_put = nullptr;
    tileviz_get = nullptr;
  }
};

} // namespace tileviz
