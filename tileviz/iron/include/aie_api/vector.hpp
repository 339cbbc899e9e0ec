// aie::vector, and references to its elements.
#pragma once
#include "../tileviz/alignment.h"
#include "detail/parts.hpp"

namespace aie {

template <typename T, unsigned Elems>
inline constexpr unsigned vector_ldst_align_v =
    detail::bits_of<T> * Elems / 8 < vector_decl_align ? detail::bits_of<T> * Elems / 8
                                                       : vector_decl_align;

template <typename T, unsigned Elems> class vector_elem_ref {
public:
  using value_type = T;

  vector_elem_ref(const vector<T, Elems> &parent, unsigned offset)
      : parent(const_cast<vector<T, Elems> &>(parent)), offset(offset) {}
  vector_elem_ref(const vector_elem_ref &) = default;

  T peek() const { return parent.lane(offset % Elems); }
  T get() const { return parent.get(offset); }
  operator T() const { return get(); }

  // bfloat16 is a class here, and C++ would not chain its conversions to the one above.
  operator std::conditional_t<std::is_same_v<T, bfloat16>, float, bfloat16>() const {
    return get();
  }

  vector_elem_ref &operator=(T value) {
    parent.set(value, offset);
    return *this;
  }
  vector_elem_ref &operator=(const vector_elem_ref &other) { return *this = other.get(); }

  vector<T, Elems> &parent;
  unsigned offset;
};

template <typename T, unsigned Elems> using vector_elem_const_ref = vector_elem_ref<T, Elems>;

template <typename T, unsigned Elems>
class vector : public detail::Parts<vector, T, detail::Register<T, Elems>> {
  static_assert(ElemBaseType<T>, "the chip has no vector of this element type");
  static_assert((Elems & (Elems - 1)) == 0, "the size of a vector must be a power of two");

  using Base = detail::Parts<aie::vector, T, detail::Register<T, Elems>>;
  using Kind = detail::Kind;

public:
  using Base::bits;

  vector() = default;
  constexpr vector(const detail::Register<T, Elems> &native) : Base(native) {}

  template <typename... Values>
    requires(sizeof...(Values) > 0)
  constexpr explicit vector(T first, Values... rest)
      : Base(typename Base::native_type{first, T(rest)...}) {}

  static constexpr unsigned type_bits() { return detail::bits_of<T>; }
  static constexpr bool is_signed() { return detail::is_signed<T>; }
  static constexpr bool is_integral() { return detail::is_integral_v<T>; }

  T get(unsigned index) const {
    count(Kind::lane, bits());
    return this->lane(index % Elems);
  }
  void set(T value, unsigned index) {
    count(Kind::lane, bits());
    this->set_lane(index % Elems, value);
  }

  vector_elem_ref<T, Elems> operator[](unsigned index) & { return {*this, index}; }
  T operator[](unsigned index) const & { return get(index); }
  vector_elem_ref<T, Elems> elem_ref(unsigned index) const { return {*this, index}; }
  vector_elem_ref<T, Elems> elem_const_ref(unsigned index) const { return {*this, index}; }

  // Move the lanes up by one, and put the value in lane 0.
  vector &push(T value) {
    count(Kind::shuffle, bits());
    return *this = detail::generate<vector>([&](int i) { return i ? this->lane(i - 1) : value; });
  }

  template <typename To> auto cast_to() const {
    constexpr unsigned size = bits() / detail::bits_of<To>;
    return vector<To, size>(detail::Register<To, size>(*this));
  }

  template <typename To = detail::wider_t<T>> vector<To, Elems> unpack_sign(bool sign) const {
    count(Kind::convert, vector<To, Elems>::bits());
    return detail::generate<vector<To, Elems>>(
        [&](unsigned i) { return detail::with_sign(this->lane(i), sign); });
  }
  template <typename To = detail::wider_t<T>> vector<To, Elems> unpack() const {
    return unpack_sign<To>(is_signed());
  }

  template <typename To = detail::narrower_t<T>> vector<To, Elems> pack_sign(bool sign) const {
    count(Kind::convert, bits());
    const detail::Saturation saturate(detail::bits_of<To>, sign, get_satmode());
    return detail::generate<vector<To, Elems>>(
        [&](unsigned i) { return saturate(detail::with_sign(this->lane(i), sign)); });
  }
  template <typename To = detail::narrower_t<T>> vector<To, Elems> pack() const {
    return pack_sign<To>(is_signed());
  }

  template <aie_dm_resource = aie_dm_resource::none> void load(const T *from) {
    count(Kind::load, bits());
    from = detail::as_the_chip_aligns(from, vector_ldst_align_v<T, Elems>);
    __builtin_memcpy(this->lanes, from, sizeof this->lanes);
  }
  template <aie_dm_resource = aie_dm_resource::none> void store(T *to) const {
    count(Kind::store, bits());
    to = detail::as_the_chip_aligns(to, vector_ldst_align_v<T, Elems>);
    __builtin_memcpy(to, this->lanes, sizeof this->lanes);
  }
  template <aie_dm_resource = aie_dm_resource::none>
  void load_unaligned(const T *from, unsigned /* aligned_elems */ = 1) {
    count(Kind::unaligned_load, bits());
    __builtin_memcpy(this->lanes, from, sizeof this->lanes);
  }
  template <aie_dm_resource = aie_dm_resource::none>
  void store_unaligned(T *to, unsigned /* aligned_elems */ = 1) const {
    count(Kind::unaligned_store, bits());
    __builtin_memcpy(to, this->lanes, sizeof this->lanes);
  }
};

template <typename T, unsigned Elems> vector(detail::Register<T, Elems>) -> vector<T, Elems>;

template <ElemBaseType T, unsigned Elems = native_vector_length_v<T>> vector<T, Elems> zeros() {
  return {};
}

template <Elem E, unsigned Elems = native_vector_length_v<detail::element_t<E>>>
auto broadcast(E value) {
  using Result = vector<detail::element_t<E>, Elems>;
  count(detail::Kind::shuffle, Result::bits());
  return detail::generate<Result>([&](unsigned i) { return detail::lane_of(value, i); });
}

} // namespace aie
