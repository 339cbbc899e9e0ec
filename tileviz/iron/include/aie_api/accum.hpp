// aie::accum, its conversions to and from vectors, and the modes that those follow.
#pragma once
#include "../tileviz/blocks.h"
#include "vector.hpp"

namespace aie {

template <typename T, unsigned Elems> class block_vector;

enum class saturation_mode : unsigned {
  none = detail::no_saturation,
  saturate = detail::full_saturation,
  truncate = saturate,
  symmetric = detail::symmetric_saturation,
};

enum class rounding_mode : unsigned {
  floor = rnd_floor,
  ceil = rnd_ceil,
  symmetric_floor = rnd_sym_floor,
  symmetric_ceil = rnd_sym_ceil,
  negative_inf = rnd_neg_inf,
  positive_inf = rnd_pos_inf,
  symmetric_zero = rnd_sym_zero,
  symmetric_inf = rnd_sym_inf,
  conv_even = rnd_conv_even,
  conv_odd = rnd_conv_odd,
};

inline void set_rounding(rounding_mode mode) { set_rnd(unsigned(mode)); }
inline rounding_mode get_rounding() { return rounding_mode(get_rnd()); }
inline rounding_mode swap_rounding(rounding_mode mode) {
  const rounding_mode old = get_rounding();
  set_rounding(mode);
  return old;
}

inline void set_saturation(saturation_mode mode) { set_satmode(unsigned(mode)); }
inline saturation_mode get_saturation() { return saturation_mode(get_satmode()); }
inline saturation_mode swap_saturation(saturation_mode mode) {
  const saturation_mode old = get_saturation();
  set_saturation(mode);
  return old;
}

template <typename Tag, unsigned Elems>
class accum : public detail::Parts<accum, Tag, detail::Register<detail::native_tag_t<Tag>, Elems>> {
  static_assert(detail::Tag<Tag>, "an accumulator needs a tag such as acc32 or accfloat");

  using Native = detail::Register<detail::native_tag_t<Tag>, Elems>;
  using Base = detail::Parts<aie::accum, Tag, Native>;
  using Lane = detail::lane_t<Tag>;

  // The vector's type chooses the conversion. So between an integer vector and accfloat, or a
  // floating-point vector and acc32, it works on the accumulator's bits and not on its values.
  template <typename T>
  using LaneFor = std::conditional_t<detail::is_floating<T> == detail::is_floating<Tag>, Lane,
                                     std::conditional_t<detail::is_floating<T>, float, int32_t>>;

  template <typename T> static void count_conversion() {
    static_assert(sizeof(LaneFor<T>) == sizeof(Lane), "floats need a 32-bit accumulator");
    static_assert(detail::is_complex<T> == detail::is_complex<Tag>,
                  "a complex accumulator goes with a complex vector");
    if constexpr (!std::is_same_v<detail::part_t<T>, float>)
      count(detail::Kind::convert, Native::bits());
  }

  template <typename T, typename Source> void from_lanes(Source source, int shift) {
    count_conversion<T>();
    const auto widen = detail::widening<LaneFor<T>, T>(shift);
    for (unsigned i = 0; i < Elems; ++i)
      this->set_lane(i, __builtin_bit_cast(Lane, widen(source(i))));
  }

public:
  accum() = default;
  constexpr accum(const Native &native) : Base(native) {}

  template <typename T> explicit accum(const vector<T, Elems> &v, int shift = 0) {
    from_vector(v, shift);
  }
  template <typename T> accum &operator=(const vector<T, Elems> &v) {
    from_vector(v);
    return *this;
  }

  static constexpr unsigned accum_min_bits() { return detail::Traits<Tag>::min_bits; }
  static constexpr unsigned accum_bits() { return detail::bits_of<detail::part_t<Tag>>; }
  static constexpr unsigned value_bits() { return detail::bits_of<Tag>; }
  static constexpr unsigned memory_bits() { return value_bits(); }

  template <typename To> auto cast_to() const {
    using Result = accum<To, Native::bits() / detail::bits_of<To>>;
    return Result(typename Result::native_type(*this));
  }

  template <typename T> void from_vector(const vector<T, Elems> &v, int shift = 0) {
    from_lanes<T>([&](unsigned i) { return v.lane(i); }, shift);
  }
  template <typename T> void from_vector_sign(const vector<T, Elems> &v, bool sign, int shift = 0) {
    from_lanes<T>([&](unsigned i) { return detail::with_sign(v.lane(i), sign); }, shift);
  }

  template <ElemBaseType T> vector<T, Elems> to_vector_sign(bool sign, int shift = 0) const {
    count_conversion<T>();
    const auto narrow = detail::narrowing<T, LaneFor<T>>(shift, sign);
    return detail::generate<vector<T, Elems>>(
        [&](unsigned i) { return narrow(__builtin_bit_cast(LaneFor<T>, this->lane(i))); });
  }
  template <ElemBaseType T = Lane> vector<T, Elems> to_vector(int shift = 0) const {
    return to_vector_sign<T>(detail::is_signed<T>, shift);
  }

  template <detail::BlockType T> block_vector<T, Elems> to_vector(int /* shift */ = 0) const {
    return block_vector<T, Elems>::encode(*this);
  }
  template <typename T> void from_vector(const block_vector<T, Elems> &v) { *this = v.decode(); }

  template <typename T>
    requires(detail::is_floating<T> && detail::is_floating<Tag>)
  operator vector<T, Elems>() const {
    return to_vector<T>();
  }
};

template <typename Tag, unsigned Elems> accum(detail::Register<Tag, Elems>) -> accum<Tag, Elems>;

template <AccumElemBaseType Tag, unsigned Elems = native_vector_length_v<Tag>>
accum<Tag, Elems> zeros() {
  return {};
}

} // namespace aie
