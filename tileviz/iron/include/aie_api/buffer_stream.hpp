// Buffer streams: vectors read from memory or written to it, in a row or by a tensor's strides.
#pragma once
#include "memory.hpp"

namespace aie {

struct tensor_dim {
  unsigned num = 0;
  int step = 0;

  constexpr tensor_dim() = default;
  constexpr explicit tensor_dim(unsigned num, int step) : num(num), step(step) {}
};

// The chip's own form of a pattern: `inc1` is added `num1` times, then `inc2` once, and so on.
struct dim_2d {
  unsigned num1;
  int inc1, inc2;

  dim_2d() = default;
  constexpr dim_2d(unsigned num1, int inc1, int inc2) : num1(num1), inc1(inc1), inc2(inc2) {}
};

struct dim_3d {
  unsigned num1 = 0, num2 = 0;
  int inc1 = 0, inc2 = 0, inc3 = 0;

  dim_3d() = default;
  constexpr dim_3d(unsigned num1, int inc1, unsigned num2, int inc2, int inc3)
      : num1(num1), num2(num2), inc1(inc1), inc2(inc2), inc3(inc3) {}
};

namespace detail {

constexpr dim_3d in_bytes(dim_3d dim, int unit) {
  return {dim.num1, dim.inc1 * unit, dim.num2, dim.inc2 * unit, dim.inc3 * unit};
}
constexpr dim_3d in_bytes(dim_2d dim, int unit) {
  return in_bytes({dim.num1, dim.inc1, 0, 0, dim.inc2}, unit);
}
constexpr dim_3d in_bytes(int increment, int unit) { return {0, 0, 0, 0, increment * unit}; }

// A pattern in bytes for each level of nested streams, the outermost first.
template <typename T, unsigned Elems, size_t Levels> struct TensorDescriptor {
  dim_3d levels[Levels];
};

// Each three dimensions make a level, and the innermost level takes what is left.
template <typename T, unsigned Elems, size_t Rank>
constexpr auto describe(const tensor_dim (&dims)[Rank], int unit) {
  TensorDescriptor<T, Elems, (Rank + 2) / 3> result;
  for (size_t first = 0; first < Rank; first += 3) {
    const tensor_dim outer = dims[first], single(1, 0);
    const tensor_dim middle = first + 1 < Rank ? dims[first + 1] : single;
    const tensor_dim inner = first + 2 < Rank ? dims[first + 2] : single;
    const int row = inner.step * int(inner.num - 1);
    const int plane = row + middle.step * int(middle.num - 1);
    result.levels[first / 3] = in_bytes(
        {inner.num - 1, inner.step, middle.num - 1, middle.step - row, outer.step - plane}, unit);
  }
  return result;
}

// A stream of vectors, or with more than one level, a stream of streams.
template <typename T, unsigned Elems, size_t Levels = 1, bool Aligned = true> class BufferStream {
public:
  using vector_type = vector<std::remove_const_t<T>, Elems>;

  BufferStream(T *start) : at(start), levels{in_bytes(1, vector_type::bytes())} {}
  BufferStream(T *start, const dim_3d *patterns) : at(start) {
    for (size_t i = 0; i < Levels; ++i)
      levels[i] = patterns[i];
  }

  auto pop() {
    if constexpr (Levels > 1)
      return BufferStream<T, Elems, Levels - 1>(advance(), levels + 1);
    else
      return Aligned ? load_v<Elems>(advance()) : load_unaligned_v<Elems>(advance());
  }
  void push(const vector_type &v) { Aligned ? v.store(advance()) : v.store_unaligned(advance()); }

  template <typename Item> BufferStream &operator>>(Item &item) {
    item = pop();
    return *this;
  }
  BufferStream &operator<<(const vector_type &v) {
    push(v);
    return *this;
  }

private:
  T *at;
  dim_3d levels[Levels];
  unsigned count1 = 0, count2 = 0;

  // Step the pointer, and return where it was.
  T *advance() {
    const dim_3d &dim = levels[0];
    int increment = dim.inc3;
    if (count1 < dim.num1)
      increment = dim.inc1, ++count1;
    else if (count2 < dim.num2)
      increment = dim.inc2, count1 = 0, ++count2;
    else
      count1 = count2 = 0;
    return std::exchange(at, (T *)((char *)at + increment));
  }
};

} // namespace detail

#define TILEVIZ_BUFFER_STREAM(name, qualifier, aligned)                                            \
  template <typename T, unsigned Elems, aie_dm_resource = aie_dm_resource::none>                   \
  using name = detail::BufferStream<qualifier T, Elems, 1, aligned>;                               \
  template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, typename T>                   \
  name<T, Elems> make_##name(qualifier T *start) {                                                 \
    return start;                                                                                  \
  }
TILEVIZ_BUFFER_STREAM(vector_input_buffer_stream, const, true)
TILEVIZ_BUFFER_STREAM(vector_output_buffer_stream, , true)
TILEVIZ_BUFFER_STREAM(unaligned_vector_input_buffer_stream, const, false)
TILEVIZ_BUFFER_STREAM(unaligned_vector_output_buffer_stream, , false)
#undef TILEVIZ_BUFFER_STREAM

template <typename T, unsigned Elems, typename... Dims>
constexpr auto make_tensor_descriptor(Dims... dims) {
  return detail::describe<T, Elems>({dims...}, vector<T, Elems>::bytes());
}
template <typename T, unsigned Elems, typename... Dims>
constexpr auto make_tensor_descriptor_bytes(Dims... dims) {
  return detail::describe<T, Elems>({dims...}, 1);
}
template <typename T, unsigned Elems, typename... Dims>
constexpr auto make_tensor_descriptor_from_native(Dims... dims) {
  constexpr int unit = vector<T, Elems>::bytes();
  return detail::TensorDescriptor<T, Elems, sizeof...(Dims)>{{detail::in_bytes(dims, unit)...}};
}
template <typename T, unsigned Elems, typename... Dims>
constexpr auto make_tensor_descriptor_from_native_bytes(Dims... dims) {
  return detail::TensorDescriptor<T, Elems, sizeof...(Dims)>{{detail::in_bytes(dims, 1)...}};
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned Elems, size_t Levels>
detail::BufferStream<T, Elems, Levels> make_tensor_buffer_stream(
    T *start, const detail::TensorDescriptor<std::remove_const_t<T>, Elems, Levels> &descriptor) {
  return {start, descriptor.levels};
}
template <aie_dm_resource = aie_dm_resource::none, typename T, typename Descriptor>
auto make_restrict_tensor_buffer_stream(T *start, const Descriptor &descriptor) {
  return make_tensor_buffer_stream(start, descriptor);
}

} // namespace aie
