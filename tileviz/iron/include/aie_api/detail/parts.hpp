// What vectors and accumulators share: their properties, and taking and joining their parts.
#pragma once
#include "concepts.hpp"
#include <array>
#include <utility>

namespace aie::detail {

// `Family` is aie::vector or aie::accum, and `Base` is the compiler's own type of that shape.
template <template <typename, unsigned> typename Family, typename Value, typename Base>
struct Parts : Base {
  template <unsigned Size> using Of = Family<Value, Size>;
  using value_type = Value;
  using Base::bits;
  using Base::size;
  using native_type = Base;
  using storage_t = Base;

  // Lanes that the chip leaves undefined are zero here, so that runs repeat.
  constexpr Parts() : Base() {}
  constexpr Parts(const Base &lanes) : Base(lanes) {}

  static constexpr unsigned bytes() { return bits() / 8; }
  static constexpr bool is_complex() { return tileviz::is_complex<typename Base::lane_type>; }
  static constexpr bool is_real() { return !is_complex(); }
  static constexpr bool is_floating_point() { return is_floating<typename Base::lane_type>; }

  Base to_native() const { return *this; }

  template <unsigned Size> Of<Size> extract(unsigned index) const {
    static_assert(Size <= size(), "the part must be no larger than the whole");
    Of<Size> part;
    __builtin_memcpy(part.lanes, place<Size>(index), sizeof part.lanes);
    return part;
  }

  template <typename T, unsigned Size> auto &insert(unsigned index, const Register<T, Size> &part) {
    static_assert(std::is_same_v<lane_t<T>, typename Base::lane_type>, "the types must agree");
    static_assert(Size <= size(), "the part must be no larger than the whole");
    __builtin_memmove(place<Size>(index), part.lanes, sizeof part.lanes);
    return static_cast<Of<size()> &>(*this);
  }
  template <unsigned Size>
  auto &insert(unsigned index, const std::type_identity_t<Of<Size>> &part) {
    return insert(index, part.to_native());
  }

  template <unsigned Size> Of<Size> grow(unsigned index = 0) const {
    return Of<Size>().insert(index, to_native());
  }
  template <unsigned Size> Of<Size> grow_replicate() const {
    return generate<Of<Size>>([&](unsigned i) { return this->lane(i % size()); });
  }
  template <unsigned Size> Of<Size> grow_extract(unsigned index) const {
    if constexpr (Size > size())
      return grow<Size>();
    else
      return extract<Size>(index);
  }

  template <unsigned Size> auto split() const {
    std::array<Of<Size>, size() / Size> parts;
    for (unsigned i = 0; i < parts.size(); ++i)
      parts[i] = extract<Size>(i);
    return parts;
  }

  template <typename... Each> auto &upd_all(const Each &...parts) {
    static_assert((Each::size() + ...) == size(), "the parts must fill the whole");
    unsigned index = 0;
    (insert(index++, parts), ...);
    return static_cast<Of<size()> &>(*this);
  }

private:
  template <unsigned Size> char *place(unsigned index) const {
    return (char *)this->lanes + index % (size() / Size) * (bytes() * Size / size());
  }
};

} // namespace aie::detail
