// The cascade as aie_api spells it. A core has one input and one output, so no pointer is read.
#pragma once
#include "aie.hpp"

template <typename T> struct input_cascade {};
template <typename T> struct output_cascade {};

template <typename T, typename U, unsigned N>
void writeincr(output_cascade<T> *, const tileviz::Register<U, N> &value) {
  put_mcd(value);
}

template <unsigned N, typename T> auto readincr_v(input_cascade<T> *) {
  if constexpr (tileviz::Tag<T>)
    return tileviz::get_words<tileviz::cascade_port, aie::accum<T, N>>(true);
  else
    return tileviz::get_words<tileviz::cascade_port, aie::vector<T, N>>(true);
}

template <typename T, typename U, unsigned N>
output_cascade<T> *operator<<(output_cascade<T> *port, const tileviz::Register<U, N> &value) {
  writeincr(port, value);
  return port;
}

template <typename T, typename U, unsigned N>
input_cascade<T> *operator>>(input_cascade<T> *port, tileviz::Register<U, N> &value) {
  value = readincr_v<N>(port);
  return port;
}
