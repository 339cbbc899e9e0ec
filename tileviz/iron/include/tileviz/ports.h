// A core's cascade and its stream, and the intrinsics that write and read them.
//
// Whoever loads the kernel sets the two functions. A value is sent as words, lowest lanes first.
#pragma once
#include "intrinsics/lanes.h"
#include <stdio.h>
#include <stdlib.h>

extern "C" {
inline void (*tileviz_put)(int port, const void *word, int bytes);
inline void (*tileviz_get)(int port, void *word, int bytes);
}

namespace tileviz {

enum Port { cascade_port, stream_port };

constexpr unsigned word_bytes(Port port) { return port == cascade_port ? 64 : 4; }

// With nothing attached the cascade drops words and gives zeros, so that a call can be costed.
inline bool is_attached(Port port) {
  if (!tileviz_put && port == stream_port) {
    fputs("The kernel uses put_ms or get_ss, whose stream is not simulated.\n", stderr);
    abort();
  }
  return tileviz_put;
}

template <Port P, typename Value> void put_words(const Value &value, bool enabled) {
  static_assert(sizeof value % word_bytes(P) == 0, "the value must fill whole words of the port");
  for (unsigned at = 0; enabled && is_attached(P) && at < sizeof value; at += word_bytes(P))
    tileviz_put(P, (const char *)&value + at, word_bytes(P));
}

template <Port P, typename Value> Value get_words(bool enabled) {
  static_assert(sizeof(Value) % word_bytes(P) == 0, "the value must fill whole words of the port");
  Value value = Value();
  for (unsigned at = 0; enabled && is_attached(P) && at < sizeof value; at += word_bytes(P))
    tileviz_get(P, (char *)&value + at, word_bytes(P));
  return value;
}

} // namespace tileviz

template <typename T, unsigned N> void put_mcd(const tileviz::Register<T, N> &v, int enable = 1) {
  tileviz::put_words<tileviz::cascade_port>(v, enable);
}

template <typename Value> void put_ms(const Value &value, int /* last */ = 0) {
  if constexpr (std::is_integral_v<Value>)
    tileviz::put_words<tileviz::stream_port>(int32_t(value), true);
  else
    tileviz::put_words<tileviz::stream_port>(value, true);
}

#define TILEVIZ_GET_STREAM(name, Value)                                                            \
  template <typename... None> auto name() {                                                        \
    return tileviz::get_words<tileviz::stream_port, tileviz::deferred_t<Value, None...>>(true);    \
  }
#define TILEVIZ_GET(V)                                                                             \
  TILEVIZ_GET_STREAM(get_ss_##V, V)                                                                \
  template <typename... None> auto get_scd_##V(int enable = 1) {                                   \
    return tileviz::get_words<tileviz::cascade_port, tileviz::deferred_t<V, None...>>(enable);     \
  }
TILEVIZ_EACH_REGISTER(TILEVIZ_GET)
TILEVIZ_GET_STREAM(get_ss, int)
TILEVIZ_GET_STREAM(get_ss_int, int)
TILEVIZ_GET_STREAM(get_ss_uint, unsigned)
TILEVIZ_GET_STREAM(get_ss_float, float)
#undef TILEVIZ_GET
#undef TILEVIZ_GET_STREAM
