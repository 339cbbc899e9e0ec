// Loads and stores of vectors.
#pragma once
#include "vector.hpp"

namespace aie {

template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, ElemBaseType T>
vector<T, Elems> load_v(const T *from) {
  vector<T, Elems> v;
  v.load(from);
  return v;
}
template <aie_dm_resource = aie_dm_resource::none, ElemBaseType T> vector<T> load_v(const T *from) {
  return load_v<native_vector_length_v<T>>(from);
}

template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, ElemBaseType T>
vector<T, Elems> load_unaligned_v(const T *from, unsigned aligned_elems = 1) {
  vector<T, Elems> v;
  v.load_unaligned(from, aligned_elems);
  return v;
}
template <aie_dm_resource = aie_dm_resource::none, ElemBaseType T>
vector<T> load_unaligned_v(const T *from, unsigned aligned_elems = 1) {
  return load_unaligned_v<native_vector_length_v<T>>(from, aligned_elems);
}

template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, ElemBaseType T>
vector<T, Elems> load_floor_bytes_v(const T *from, size_t bytes) {
  return load_unaligned_v<Elems>(detail::aligned_down(from, bytes));
}
template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, ElemBaseType T>
vector<T, Elems> load_floor_v(const T *from, unsigned elems = Elems) {
  return load_floor_bytes_v<Elems>(from, elems * detail::bits_of<T> / 8);
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned Elems>
T *store_v(T *to, const vector<T, Elems> &v) {
  v.store(to);
  return to;
}

template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, typename T>
T *store_unaligned_v(T *to, const vector<T, Elems> &v, unsigned aligned_elems = 1) {
  v.store_unaligned(to, aligned_elems);
  return to;
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned Elems>
T *store_floor_bytes_v(T *to, const vector<T, Elems> &v, size_t bytes) {
  return store_unaligned_v(detail::aligned_down(to, bytes), v);
}
template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned Elems>
T *store_floor_v(T *to, const vector<T, Elems> &v, unsigned elems = Elems) {
  return store_floor_bytes_v(to, v, elems * detail::bits_of<T> / 8);
}

} // namespace aie
