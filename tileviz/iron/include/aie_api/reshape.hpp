// Moving lanes within and between vectors, and changing their type.
#pragma once
#include "accum.hpp"

namespace aie {
namespace detail {

// Return the vector whose lane i is `source(i)`, for the cost of one shuffle.
template <typename Result, typename Source> Result shuffled(Source source) {
  count(Kind::shuffle, Result::bits());
  return generate<Result>(source);
}

// Return lane i of two vectors placed end to end.
template <typename V> auto lane_of_both(const V &low, const V &high, unsigned i) {
  return (i / V::size() % 2 ? high : low).lane(i % V::size());
}

// Return where lane i of every other chunk comes from, starting at chunk 0 or 1.
constexpr unsigned in_alternate_chunks(unsigned i, unsigned chunk, bool odd) {
  return i + (i & -chunk) + odd * chunk;
}

} // namespace detail

template <typename First, typename... Rest>
  requires(Vector<First> || Accum<First>)
auto concat(const First &first, const Rest &...rest) {
  typename First::template Of<First::size() * (1 + sizeof...(Rest))> whole;
  static_assert(((Rest::size() == First::size()) && ...), "the parts must have one size");
  return whole.upd_all(first, rest...);
}
template <typename Tuple>
  requires(std::tuple_size<Tuple>::value > 1)
auto concat(const Tuple &parts) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return aie::concat(get<I>(parts)...);
  }(std::make_index_sequence<std::tuple_size<Tuple>::value>());
}

template <typename To, typename V>
  requires Vector<V> || Accum<V>
auto vector_cast(const V &v) {
  constexpr unsigned size = V::bits() / detail::bits_of<To>;
  using Result = std::conditional_t<detail::Tag<To>, accum<To, size>, vector<To, size>>;
  return Result(typename Result::native_type(v));
}

template <Vector V> auto unpack(const V &v) { return v.unpack(); }
template <Vector V> auto pack(const V &v) { return v.pack(); }
template <Vector V, typename To> auto unpack(const V &v) { return v.template unpack<To>(); }
template <Vector V, typename To> auto pack(const V &v) { return v.template pack<To>(); }

template <typename T, typename Acc> auto to_vector(const Acc &acc, int shift = 0) {
  return acc.template to_vector<T>(shift);
}
template <AccumElemBaseType Tag, Vector V> auto from_vector(const V &v, int shift = 0) {
  return accum<Tag, V::size()>(v, shift);
}

template <Vector V> V reverse(const V &v) {
  return detail::shuffled<V>([&](unsigned i) { return v.lane(V::size() - 1 - i); });
}

template <Vector V> V shuffle_down_fill(const V &v, const V &fill, unsigned n) {
  return detail::shuffled<V>([&](unsigned i) { return detail::lane_of_both(v, fill, i + n); });
}
template <Vector V> V shuffle_down(const V &v, unsigned n) {
  return aie::shuffle_down_fill(v, V(), n);
}
template <Vector V> V shuffle_down_rotate(const V &v, unsigned n) {
  return aie::shuffle_down_fill(v, v, n);
}
template <Vector V> V shuffle_down_replicate(const V &v, unsigned n) {
  const V last = broadcast<typename V::value_type, V::size()>(v[V::size() - 1]);
  return aie::shuffle_down_fill(v, last, n);
}

template <Vector V> V shuffle_up_fill(const V &v, const V &fill, unsigned n) {
  return aie::shuffle_down_fill(fill, v, V::size() - n);
}
template <Vector V> V shuffle_up(const V &v, unsigned n) { return aie::shuffle_up_fill(v, V(), n); }
template <Vector V> V shuffle_up_rotate(const V &v, unsigned n) {
  return aie::shuffle_up_fill(v, v, n);
}
template <Vector V> V shuffle_up_replicate(const V &v, unsigned n) {
  return aie::shuffle_up_fill(v, broadcast<typename V::value_type, V::size()>(v[0]), n);
}

template <Vector V> V transpose(const V &v, unsigned rows, unsigned columns) {
  return detail::shuffled<V>([&](unsigned i) { return v.lane(i % rows * columns + i / rows); });
}

namespace detail {

// The library's internal name, which AMD's own examples use.
template <typename T, unsigned Elems> struct transpose {
  static constexpr auto run = aie::transpose<vector<T, Elems>>;
};

} // namespace detail

template <typename T, unsigned Elems> struct interleave_zip_mode {
  unsigned chunk_size;

  explicit interleave_zip_mode(unsigned chunk_size) : chunk_size(chunk_size) {}
  operator unsigned() const { return chunk_size; }
};
template <typename T, unsigned Elems> using interleave_unzip_mode = interleave_zip_mode<T, Elems>;

template <Vector V> std::pair<V, V> interleave_zip(const V &a, const V &b, unsigned chunk) {
  const auto half = [&](unsigned start) {
    return detail::shuffled<V>([&](unsigned i) {
      const unsigned at = start + i;
      return (at & chunk ? b : a).lane((at / 2 & -chunk) + at % chunk);
    });
  };
  return {half(0), half(V::size())};
}

template <Vector V> std::pair<V, V> interleave_unzip(const V &a, const V &b, unsigned chunk) {
  const auto half = [&](bool odd) {
    return detail::shuffled<V>([&](unsigned i) {
      return detail::lane_of_both(a, b, detail::in_alternate_chunks(i, chunk, odd));
    });
  };
  return {half(false), half(true)};
}

template <typename T, unsigned Elems> struct filter_mode {
  unsigned chunk_size;
  bool is_odd;

  static constexpr filter_mode even(unsigned chunk_size) { return {chunk_size, false}; }
  static constexpr filter_mode odd(unsigned chunk_size) { return {chunk_size, true}; }
};

template <typename T, unsigned Elems>
vector<T, Elems / 2> filter(const vector<T, Elems> &v, filter_mode<T, Elems> mode) {
  return detail::shuffled<vector<T, Elems / 2>>([&](unsigned i) {
    return v.lane(detail::in_alternate_chunks(i, mode.chunk_size, mode.is_odd));
  });
}
template <Vector V> auto filter_even(const V &v, unsigned chunk = 1) {
  return aie::filter(v, {chunk, false});
}
template <Vector V> auto filter_odd(const V &v, unsigned chunk = 1) {
  return aie::filter(v, {chunk, true});
}

} // namespace aie
