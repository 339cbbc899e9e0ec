// aie::block_vector, and the streams that read and write it. Only npu2 has its element types.
#pragma once
#include "../tileviz/intrinsics/scalar.h"
#include "accum.hpp"

namespace aie {

using detail::BlockType;

template <typename T, unsigned Elems>
class block_vector : public detail::BlockRegister<T::block_size, Elems> {
  static_assert(Elems == 64 || Elems == 128, "a block_vector has 64 or 128 elements");

public:
  using value_type = T;
  using native_type = detail::BlockRegister<T::block_size, Elems>;

  block_vector() : native_type() {}
  block_vector(const native_type &native) : native_type(native) {}

  operator accum<accfloat, Elems>() const { return this->decode(); }
  native_type to_native() const { return *this; }

  static constexpr unsigned block_size() { return T::block_size; }
  static constexpr unsigned blocks() { return Elems / block_size(); }
  static constexpr unsigned mantissa_bits() { return 8; }
  static constexpr unsigned exponent_bits() { return 8; }
  static constexpr unsigned bytes() { return sizeof(native_type); }
  static constexpr unsigned bits() { return 8 * bytes(); }
  static constexpr unsigned memory_bytes() { return bytes(); }
  static constexpr unsigned memory_bits() { return bits(); }

  template <unsigned Size> block_vector<T, Size> extract(unsigned index) const {
    block_vector<T, Size> part;
    __builtin_memcpy(part.blocks_, this->blocks_ + index * part.blocks(), part.bytes());
    return part;
  }
  template <unsigned Size> block_vector &insert(unsigned index, const block_vector<T, Size> &part) {
    __builtin_memmove(this->blocks_ + index * part.blocks(), part.blocks_, part.bytes());
    return *this;
  }
  template <unsigned Size> block_vector<T, Size> grow(unsigned index = 0) const {
    return block_vector<T, Size>().insert(index, *this);
  }
};

template <unsigned Size, unsigned Elems>
block_vector(detail::BlockRegister<Size, Elems>) -> block_vector<detail::BlockFloat<Size>, Elems>;

template <typename T, unsigned Elems> using bfp_vector = block_vector<T, Elems>;

namespace detail {

// A block vector that `mmul` is to read as its transpose.
template <typename T, unsigned Elems> struct TransposedBlocks {
  block_vector<T, Elems> blocks;
};

// A place in an array of block vectors, which need no alignment.
template <typename T, unsigned Elems> class BlockStream {
public:
  using vector_type = block_vector<T, Elems>;
  using value_type = vector_type;

  BlockStream(const T *start) : place((char *)start) {}

  // A step is a number, or the next one of a dims_2d_t or dims_3d_t.
  void seek_byte(auto &&step) { place += next_step(step); }
  void seek(auto &&step) { place += next_step(step) * int(vector_type::bytes()); }

protected:
  char *place;
};

} // namespace detail

template <typename T, unsigned Elems>
detail::TransposedBlocks<T, Elems> op_transpose(const block_vector<T, Elems> &v) {
  return {v};
}

template <BlockType T, unsigned Elems, aie_dm_resource = aie_dm_resource::none>
struct block_vector_input_buffer_stream : detail::BlockStream<T, Elems> {
  using detail::BlockStream<T, Elems>::BlockStream;

  block_vector<T, Elems> pop() {
    count(detail::Kind::load, 8 * Elems);
    block_vector<T, Elems> v;
    __builtin_memcpy(v.blocks_, this->place, v.bytes());
    this->seek(1);
    return v;
  }
  auto pop_seek(auto &&step) {
    const auto v = pop();
    this->seek(step);
    return v;
  }
  auto pop_seek_byte(auto &&step) {
    const auto v = pop();
    this->seek_byte(step);
    return v;
  }
  auto &operator>>(block_vector<T, Elems> &v) {
    v = pop();
    return *this;
  }
};

template <BlockType T, unsigned Elems, aie_dm_resource = aie_dm_resource::none>
struct block_vector_output_buffer_stream : detail::BlockStream<T, Elems> {
  using detail::BlockStream<T, Elems>::BlockStream;

  void push(const block_vector<T, Elems> &v) {
    count(detail::Kind::store, 8 * Elems);
    __builtin_memcpy(this->place, v.blocks_, v.bytes());
    this->seek(1);
  }
  void push_seek(const block_vector<T, Elems> &v, auto &&step) {
    push(v);
    this->seek(step);
  }
  void push_seek_byte(const block_vector<T, Elems> &v, auto &&step) {
    push(v);
    this->seek_byte(step);
  }
  auto &operator<<(const block_vector<T, Elems> &v) {
    push(v);
    return *this;
  }
};

template <BlockType T, unsigned Elems, aie_dm_resource Bank = aie_dm_resource::none>
using block_vector_restrict_input_buffer_stream = block_vector_input_buffer_stream<T, Elems, Bank>;
template <BlockType T, unsigned Elems, aie_dm_resource Bank = aie_dm_resource::none>
using block_vector_restrict_output_buffer_stream =
    block_vector_output_buffer_stream<T, Elems, Bank>;

} // namespace aie
