// The types of the lanes of vectors and accumulators, and what is known of each.
#pragma once
#include "bfloat16.h"

namespace tileviz {

// A 4-bit integer. Alone it fills a byte, so a pointer to it steps over two lanes.
template <bool Signed> struct Nibble {
  int8_t value;

  Nibble() = default;
  constexpr Nibble(int64_t number) : value(Signed ? int8_t(number << 4) >> 4 : number & 15) {}
  constexpr operator int() const { return value; }
};

template <typename Part> struct Complex {
  Part real, imag;

  friend constexpr bool operator==(const Complex &, const Complex &) = default;
};

// Names an accumulator whose lanes have at least so many bits, and are held as `Lane`.
template <typename Lane, unsigned MinBits> struct AccumTag {};

} // namespace tileviz

using int4 = tileviz::Nibble<true>;
using uint4 = tileviz::Nibble<false>;
using int4_t = int4;
using uint4_t = uint4;
using cint16 = tileviz::Complex<int16_t>;
using cint32 = tileviz::Complex<int32_t>;
using cfloat = tileviz::Complex<float>;
using cbfloat16 = tileviz::Complex<bfloat16>;
using cint16_t = cint16;
using cint32_t = cint32;

using acc16 = tileviz::AccumTag<int32_t, 16>;
using acc24 = tileviz::AccumTag<int32_t, 24>;
using acc32 = tileviz::AccumTag<int32_t, 32>;
using acc40 = tileviz::AccumTag<int64_t, 40>;
using acc48 = tileviz::AccumTag<int64_t, 48>;
using acc56 = tileviz::AccumTag<int64_t, 56>;
using acc64 = tileviz::AccumTag<int64_t, 64>;
using exact_acc32 = acc32;
using exact_acc64 = acc64;
using accfloat = tileviz::AccumTag<float, 32>;
using cacc32 = tileviz::AccumTag<tileviz::Complex<int64_t>, 32>;
using cacc40 = tileviz::AccumTag<tileviz::Complex<int64_t>, 40>;
using cacc48 = tileviz::AccumTag<tileviz::Complex<int64_t>, 48>;
using cacc56 = tileviz::AccumTag<tileviz::Complex<int64_t>, 56>;
using cacc64 = tileviz::AccumTag<tileviz::Complex<int64_t>, 64>;
using caccfloat = tileviz::AccumTag<cfloat, 32>;
struct accauto {};

namespace tileviz {

template <typename T, typename... Choices>
inline constexpr bool is_one_of = (std::is_same_v<T, Choices> || ...);

// `lane` holds one lane, and `part` is a lane's real part.
template <typename T> struct Traits {
  using lane = T;
  using part = T;
};
template <typename Part> struct Traits<Complex<Part>> {
  using lane = Complex<Part>;
  using part = Part;
};
template <typename Lane, unsigned MinBits> struct Traits<AccumTag<Lane, MinBits>> : Traits<Lane> {
  static constexpr unsigned min_bits = MinBits;
};

template <typename T> using lane_t = typename Traits<T>::lane;
template <typename T> using part_t = typename Traits<T>::part;

template <typename T> inline constexpr bool is_complex = !std::is_same_v<lane_t<T>, part_t<T>>;
template <typename T> inline constexpr bool is_floating = is_one_of<part_t<T>, float, bfloat16>;
template <typename T> inline constexpr bool is_nibble = is_one_of<T, int4, uint4>;
template <typename T>
inline constexpr bool is_signed = !std::is_unsigned_v<part_t<T>> && !std::is_same_v<T, uint4>;
template <typename T> inline constexpr unsigned bits_of = is_nibble<T> ? 4 : 8 * sizeof(lane_t<T>);

template <typename T>
concept Tag = !std::is_same_v<T, lane_t<T>>;

template <typename T>
concept Element = is_one_of<T, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, bfloat16,
                            float, int4, uint4, cint16, cint32, cfloat, cbfloat16>;

template <unsigned Bits, bool Signed> constexpr auto integer() {
  if constexpr (Bits == 4)
    return Nibble<Signed>();
  else if constexpr (Bits == 8)
    return std::conditional_t<Signed, int8_t, uint8_t>();
  else if constexpr (Bits == 16)
    return std::conditional_t<Signed, int16_t, uint16_t>();
  else
    return std::conditional_t<Signed, int32_t, uint32_t>();
}

template <typename T> using wider_t = decltype(integer<bits_of<T> * 2, is_signed<T>>());
template <typename T> using narrower_t = decltype(integer<bits_of<T> / 2, is_signed<T>>());

// The tag of the registers that hold an accumulator: acc64 for acc48.
template <typename T> using native_tag_t = AccumTag<lane_t<T>, bits_of<part_t<T>>>;

template <typename A, typename B> constexpr auto default_tag() {
  constexpr bool is_wide = bits_of<part_t<A>> == 32 || bits_of<part_t<B>> == 32;
  constexpr bool is_real = !is_complex<A> && !is_complex<B>;
  if constexpr (is_floating<A> || is_floating<B>)
    return std::conditional_t<is_real, accfloat, caccfloat>();
  else
    return std::conditional_t<is_real, std::conditional_t<is_wide, acc64, acc32>, cacc64>();
}

// The accumulator for products of A and B: `Asked`, unless that is accauto.
template <typename A, typename B = A, typename Asked = accauto>
using product_tag_t =
    std::conditional_t<std::is_same_v<Asked, accauto>, decltype(default_tag<A, B>()), Asked>;

// Convert a number to a lane, part by part. Integers wrap.
template <typename To, typename From> constexpr To lane_cast(From value) {
  if constexpr (is_complex<To> && is_complex<From>)
    return {part_t<To>(value.real), part_t<To>(value.imag)};
  else if constexpr (is_complex<To>)
    return {part_t<To>(value), part_t<To>(0)};
  else
    return To(value);
}

template <typename A, typename B> constexpr auto operator+(Complex<A> a, Complex<B> b) {
  return Complex<decltype(a.real + b.real)>{a.real + b.real, a.imag + b.imag};
}
template <typename A, typename B> constexpr auto operator-(Complex<A> a, Complex<B> b) {
  return Complex<decltype(a.real - b.real)>{a.real - b.real, a.imag - b.imag};
}
template <typename A> constexpr auto operator-(Complex<A> a) {
  return Complex<decltype(-a.real)>{-a.real, -a.imag};
}
template <typename A, typename B> constexpr auto operator*(Complex<A> a, Complex<B> b) {
  return Complex<decltype(a.real * b.real)>{a.real * b.real - a.imag * b.imag,
                                            a.real * b.imag + a.imag * b.real};
}

} // namespace tileviz
