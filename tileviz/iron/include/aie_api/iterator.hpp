// Iterators over elements and vectors in memory: plain, circular, unaligned and by a pattern.
#pragma once
#include "memory.hpp"
#include <tuple>

namespace aie {

inline constexpr size_t dynamic_extent = size_t(-1);

namespace detail {

// An iterator that steps by `Elems` elements. With one, it gives elements rather than vectors.
// If it is given a length in elements, it wraps round there.
template <typename T, unsigned Elems, bool Aligned = true, size_t Length = dynamic_extent>
class Iterator {
  using Element = std::remove_const_t<T>;

public:
  using value_type = std::conditional_t<Elems == 1, Element, vector<Element, Elems>>;
  using reference = std::conditional_t<std::is_const_v<T>, const value_type &, value_type &>;
  using pointer = std::remove_reference_t<reference> *;
  using difference_type = ptrdiff_t;

  Iterator(T *start = nullptr, size_t length = Length) : start(start), length(length) {}

  // Whether a vector is then read or written is not known here, so both count as loads.
  reference operator*() const {
    T *at = address();
    if constexpr (Elems > 1) {
      count(Aligned ? Kind::load : Kind::unaligned_load, value_type::bits());
      at = Aligned ? as_the_chip_aligns(at, vector_ldst_align_v<Element, Elems>) : at;
    }
    return *reinterpret_cast<pointer>(at);
  }
  pointer operator->() const { return &**this; }
  reference operator[](ptrdiff_t steps) const { return *(*this + steps); }

  Iterator &operator+=(ptrdiff_t steps) {
    offset += steps * ptrdiff_t(Elems);
    if (length != dynamic_extent)
      offset = (offset % ptrdiff_t(length) + length) % length;
    return *this;
  }
  Iterator &operator-=(ptrdiff_t steps) { return *this += -steps; }
  Iterator operator+(ptrdiff_t steps) const { return Iterator(*this) += steps; }
  Iterator operator-(ptrdiff_t steps) const { return *this + -steps; }
  Iterator &operator++() { return *this += 1; }
  Iterator &operator--() { return *this -= 1; }
  Iterator operator++(int) { return std::exchange(*this, *this + 1); }
  Iterator operator--(int) { return std::exchange(*this, *this - 1); }

  bool operator==(const Iterator &other) const { return address() == other.address(); }

private:
  T *start;
  size_t length;
  ptrdiff_t offset = 0;

  T *address() const { return start + (is_nibble<Element> ? offset / 2 : offset); }
};

} // namespace detail

// Each kind of iterator has a `const_` type and a `cbegin_` function too.
#define TILEVIZ_VECTOR_ITERATOR(kind, aligned)                                                     \
  template <typename T, unsigned Elems, aie_dm_resource = aie_dm_resource::none>                   \
  using kind##_iterator = detail::Iterator<T, Elems, aligned>;                                     \
  template <typename T, unsigned Elems, aie_dm_resource = aie_dm_resource::none>                   \
  using const_##kind##_iterator = kind##_iterator<const T, Elems>;                                 \
  template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, typename T>                   \
  kind##_iterator<T, Elems> begin_##kind(T *start) {                                               \
    return start;                                                                                  \
  }                                                                                                \
  template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, typename T>                   \
  kind##_iterator<const T, Elems> cbegin_##kind(const T *start) {                                  \
    return start;                                                                                  \
  }
TILEVIZ_VECTOR_ITERATOR(vector, true)
TILEVIZ_VECTOR_ITERATOR(restrict_vector, true)
TILEVIZ_VECTOR_ITERATOR(unaligned_vector, false)
#undef TILEVIZ_VECTOR_ITERATOR

template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, typename... T>
auto begin_vectors(T *...starts) {
  return std::tuple(begin_vector<Elems>(starts)...);
}
template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, typename... T>
auto cbegin_vectors(const T *...starts) {
  return begin_vectors<Elems>(starts...);
}

// The length of a circular buffer is an argument, a template argument, or that of an array.
#define TILEVIZ_CIRCULAR_ITERATOR(kind, type_prefix, begin, qualifier)                             \
  template <typename T, size_t Length, aie_dm_resource = aie_dm_resource::none>                    \
  using type_prefix##kind##_iterator = detail::Iterator<qualifier T, 1, true, Length>;             \
  template <typename T, unsigned Elems, size_t Length, aie_dm_resource = aie_dm_resource::none>    \
  using type_prefix##vector_##kind##_iterator = detail::Iterator<qualifier T, Elems, true, Length>;\
  template <aie_dm_resource = aie_dm_resource::none, typename T>                                   \
  detail::Iterator<qualifier T, 1> begin##_##kind(T *start, size_t length) {                       \
    return {start, length};                                                                        \
  }                                                                                                \
  template <size_t Length, aie_dm_resource = aie_dm_resource::none, typename T>                    \
  detail::Iterator<qualifier T, 1, true, Length> begin##_##kind(T *start) {                        \
    return start;                                                                                  \
  }                                                                                                \
  template <aie_dm_resource = aie_dm_resource::none, typename T, size_t Length>                    \
  auto begin##_##kind(T(&array)[Length]) {                                                         \
    return begin##_##kind<Length>(+array);                                                         \
  }                                                                                                \
  template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, typename T>                   \
  detail::Iterator<qualifier T, Elems> begin##_vector_##kind(T *start, size_t length) {            \
    return {start, length};                                                                        \
  }                                                                                                \
  template <unsigned Elems, size_t Length, aie_dm_resource = aie_dm_resource::none, typename T>    \
  detail::Iterator<qualifier T, Elems, true, Length> begin##_vector_##kind(T *start) {             \
    return start;                                                                                  \
  }                                                                                                \
  template <unsigned Elems, aie_dm_resource = aie_dm_resource::none, typename T, size_t Length>    \
  auto begin##_vector_##kind(T(&array)[Length]) {                                                  \
    return begin##_vector_##kind<Elems, Length>(+array);                                           \
  }
TILEVIZ_CIRCULAR_ITERATOR(circular, , begin, )
TILEVIZ_CIRCULAR_ITERATOR(circular, const_, cbegin, const)
TILEVIZ_CIRCULAR_ITERATOR(random_circular, , begin, )
TILEVIZ_CIRCULAR_ITERATOR(random_circular, const_, cbegin, const)
#undef TILEVIZ_CIRCULAR_ITERATOR

template <typename T> T *begin(T *start, size_t) { return start; }
template <typename T> T *end(T *start, size_t length) { return start + length; }
template <typename T> const T *cbegin(const T *start, size_t) { return start; }
template <typename T> const T *cend(const T *start, size_t length) { return start + length; }
template <typename T, size_t Length> T *begin(T (&array)[Length]) { return array; }
template <typename T, size_t Length> T *end(T (&array)[Length]) { return array + Length; }

// An iterator that advances by each of its offsets in turn.
template <typename T, unsigned Steps> class pattern_iterator {
public:
  template <typename... Offsets>
  pattern_iterator(T *start, Offsets... offsets) : at(start), offsets{ptrdiff_t(offsets)...} {}

  T &operator*() const { return *at; }
  T *operator->() const { return at; }
  pattern_iterator &operator++() {
    at += offsets[steps_taken++ % Steps];
    return *this;
  }
  pattern_iterator operator++(int) { return std::exchange(*this, ++pattern_iterator(*this)); }
  bool operator==(const pattern_iterator &other) const { return at == other.at; }

private:
  T *at;
  ptrdiff_t offsets[Steps];
  size_t steps_taken = 0;
};

template <typename T, unsigned Steps>
using const_pattern_iterator = pattern_iterator<const T, Steps>;

template <unsigned Steps, typename T, typename... Offsets>
pattern_iterator<T, Steps> begin_pattern(T *start, Offsets... offsets) {
  return {start, offsets...};
}
template <unsigned Steps, typename T, typename... Offsets>
pattern_iterator<const T, Steps> cbegin_pattern(const T *start, Offsets... offsets) {
  return {start, offsets...};
}

} // namespace aie
