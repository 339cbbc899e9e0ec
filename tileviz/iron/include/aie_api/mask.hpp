// aie::mask: one bit for each lane, as comparisons give and `select` takes.
#pragma once
#include "detail/concepts.hpp"

namespace aie {

template <unsigned Elems> class mask {
public:
  using lane_type = bool;

  constexpr explicit mask(bool all_set = false) {
    for (bool &bit : lanes)
      bit = all_set;
  }
  template <typename... Words> constexpr explicit mask(unsigned word, Words... words) {
    *this = from_uint32(word, words...);
  }

  template <typename... Words> static constexpr mask from_uint32(Words... words) {
    return from_words<32>(uint32_t(words)...);
  }
  template <typename... Words> static constexpr mask from_uint64(Words... words) {
    return from_words<64>(uint64_t(words)...);
  }
  template <unsigned... Sizes> static constexpr mask from_masks(const mask<Sizes> &...parts) {
    static_assert((Sizes + ...) == Elems, "the parts must fill the mask");
    mask result;
    unsigned start = 0;
    ((result.copy_in(start, parts), start += Sizes), ...);
    return result;
  }

  static constexpr unsigned size() { return Elems; }
  constexpr bool lane(unsigned i) const { return lanes[i]; }
  constexpr void set_lane(unsigned i, bool value) { lanes[i] = value; }

  constexpr bool test(unsigned i) const { return lanes[i]; }
  constexpr void set(unsigned i) { lanes[i] = true; }
  constexpr void clear(unsigned i) { lanes[i] = false; }

  constexpr unsigned count() const {
    unsigned total = 0;
    for (bool bit : lanes)
      total += bit;
    return total;
  }
  constexpr bool empty() const { return count() == 0; }
  constexpr bool full() const { return count() == Elems; }
  constexpr unsigned clz() const {
    unsigned zeros = 0;
    while (zeros < Elems && !lanes[Elems - 1 - zeros])
      ++zeros;
    return zeros;
  }

  constexpr uint32_t to_uint32(unsigned index = 0) const { return word<32>(index); }
  constexpr uint64_t to_uint64(unsigned index = 0) const { return word<64>(index); }

  template <unsigned Size> constexpr mask<Size> extract(unsigned index) const {
    return mask<Size>::where([&](unsigned i) { return lanes[index * Size + i]; });
  }
  template <unsigned Size> constexpr mask<Size> get_submask(unsigned index) const {
    return extract<Size>(index);
  }
  template <unsigned Size> constexpr mask &insert(unsigned index, const mask<Size> &part) {
    copy_in(index * Size, part);
    return *this;
  }

  constexpr bool operator==(const mask &) const = default;
  constexpr mask operator~() const {
    return where([&](unsigned i) { return !lanes[i]; });
  }
  constexpr mask operator&(const mask &other) const {
    return where([&](unsigned i) { return lanes[i] & other.lanes[i]; });
  }
  constexpr mask operator|(const mask &other) const {
    return where([&](unsigned i) { return lanes[i] | other.lanes[i]; });
  }
  constexpr mask operator<<(unsigned shift) const {
    return where([&](unsigned i) { return i >= shift && lanes[i - shift]; });
  }
  constexpr mask operator>>(unsigned shift) const {
    return where([&](unsigned i) { return shift < Elems - i && lanes[i + shift]; });
  }
  constexpr mask &operator&=(const mask &other) { return *this = *this & other; }
  constexpr mask &operator|=(const mask &other) { return *this = *this | other; }
  constexpr mask &operator<<=(unsigned shift) { return *this = *this << shift; }
  constexpr mask &operator>>=(unsigned shift) { return *this = *this >> shift; }

private:
  template <unsigned> friend class mask;

  bool lanes[Elems] = {};

  template <typename Test> static constexpr mask where(Test test) {
    mask result;
    for (unsigned i = 0; i < Elems; ++i)
      result.lanes[i] = test(i);
    return result;
  }

  template <unsigned Bits, typename... Words> static constexpr mask from_words(Words... words) {
    const uint64_t all[] = {words...};
    return where([&](unsigned i) {
      return i / Bits < sizeof...(words) && (all[i / Bits] >> i % Bits & 1);
    });
  }

  template <unsigned Bits> constexpr uint64_t word(unsigned index) const {
    uint64_t result = 0;
    for (unsigned i = 0; i < Bits && index * Bits + i < Elems; ++i)
      result |= uint64_t(lanes[index * Bits + i]) << i;
    return result;
  }

  template <unsigned Size> constexpr void copy_in(unsigned start, const mask<Size> &part) {
    for (unsigned i = 0; i < Size; ++i)
      lanes[start + i] = part.lanes[i];
  }
};

} // namespace aie
