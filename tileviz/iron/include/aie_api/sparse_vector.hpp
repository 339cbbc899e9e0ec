// aie::sparse_vector, and the stream that reads it from its compressed form.
#pragma once
#include "vector.hpp"

namespace aie {

// It is held expanded here. `mmul` reads it as a column-major matrix.
template <typename T, unsigned Elems> struct sparse_vector {
  using value_type = T;

  vector<T, Elems> expanded;

  static constexpr unsigned size() { return Elems; }

  template <unsigned Size> sparse_vector<T, Size> extract(unsigned index) const {
    return {expanded.template extract<Size>(index)};
  }
  template <unsigned Size>
  sparse_vector &insert(unsigned index, const sparse_vector<T, Size> &part) {
    expanded.insert(index, part.expanded);
    return *this;
  }
};

// In memory, 64 bytes are a 64-bit mask and then the bytes whose bits are set, padded to 32 bits.
template <typename T, unsigned Elems, aie_dm_resource = aie_dm_resource::none>
class sparse_vector_input_buffer_stream {
public:
  using vector_type = sparse_vector<T, Elems>;

  sparse_vector_input_buffer_stream(const T *start) : place((const uint8_t *)start) {}

  vector_type pop() {
    vector_type v;
    count(detail::Kind::load, v.expanded.bits() / 2);
    for (unsigned start = 0; start < v.expanded.bytes(); start += 64)
      expand((uint8_t *)v.expanded.lanes + start);
    return v;
  }
  auto &operator>>(vector_type &v) {
    v = pop();
    return *this;
  }

private:
  const uint8_t *place;

  void expand(uint8_t *bytes) {
    unsigned used = 8;
    for (unsigned i = 0; i < 64; ++i)
      bytes[i] = place[i / 8] >> i % 8 & 1 ? place[used++] : 0;
    place += (used + 3) / 4 * 4;
  }
};

} // namespace aie
