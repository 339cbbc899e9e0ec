// The chip, the library's types, and the concepts that its functions ask of their arguments.
#pragma once
#include "../../scalar_core.h"
#include "../../tileviz/registers.h"

#ifndef __AIE_ARCH__
#error "__AIE_ARCH__ must be 20 (npu1) or 21 (npu2)"
#endif

// A hint to the chip's scheduler about memory banks.
enum class aie_dm_resource { none, a, b, c, d, ab, ac, ad, bc, bd, cd, stack };

namespace aie {

struct arch {
  enum version { AIE = 10, AIE_ML = 20, XDNA_1 = 20, XDNA_2 = 21, Gen1 = 1, Gen2 = 2 };

  template <typename... Versions> static constexpr bool is(Versions... versions) {
    return ((versions == __AIE_ARCH__ || versions == Gen2) || ...);
  }
};

inline constexpr unsigned vector_decl_align = arch::is(arch::XDNA_2) ? 64 : 32;

template <typename T>
inline constexpr unsigned native_vector_length_v = 512 / tileviz::bits_of<std::remove_cv_t<T>>;

template <typename T>
concept ElemBaseType = tileviz::Element<std::remove_cv_t<T>>;
template <typename T>
concept AccumElemBaseType = tileviz::Tag<T> || std::is_same_v<T, accauto>;

template <typename T, unsigned Elems = native_vector_length_v<T>> class vector;
template <typename Tag, unsigned Elems> class accum;
template <unsigned Elems> class mask;
template <typename T, unsigned Elems> class vector_elem_ref;

namespace detail {

using namespace tileviz;

template <typename T> inline constexpr bool is_vector_v = false;
template <typename T, unsigned N> inline constexpr bool is_vector_v<vector<T, N>> = true;
template <typename T> inline constexpr bool is_accum_v = false;
template <typename T, unsigned N> inline constexpr bool is_accum_v<accum<T, N>> = true;
template <typename T> inline constexpr bool is_mask_v = false;
template <unsigned N> inline constexpr bool is_mask_v<mask<N>> = true;
template <typename T> inline constexpr bool is_elem_ref_v = false;
template <typename T, unsigned N> inline constexpr bool is_elem_ref_v<vector_elem_ref<T, N>> = true;

template <typename T> inline constexpr unsigned type_bits_v = bits_of<T>;
template <typename T> inline constexpr bool is_floating_point_v = is_floating<T>;
template <typename T> inline constexpr bool is_complex_v = is_complex<T>;
template <typename T> inline constexpr bool is_signed_v = is_signed<T>;
template <typename T> inline constexpr bool is_integral_v = !is_floating<T> && !is_complex<T>;

} // namespace detail

template <typename T>
concept Vector = detail::is_vector_v<std::remove_cvref_t<T>>;
template <typename T>
concept Accum = detail::is_accum_v<std::remove_cvref_t<T>>;
template <typename T>
concept Mask = detail::is_mask_v<std::remove_cvref_t<T>>;
template <typename T>
concept Elem = ElemBaseType<T> || detail::is_elem_ref_v<T>;
template <typename T>
concept RealVector = Vector<T> && T::is_real();
template <typename T>
concept ComplexVector = Vector<T> && T::is_complex();

namespace detail {

// A vector, an accumulator, or one of them in a wrapper such as `op_sign`.
template <typename T>
concept HasLanes = requires(const T &operand) { operand.lane(0); };

template <typename T> struct ElementOf {
  using type = T;
};
template <typename T>
  requires requires { typename T::value_type; }
struct ElementOf<T> {
  using type = typename T::value_type;
};

// The element type of a vector, of a reference to an element, or of a scalar.
template <typename T> using element_t = typename ElementOf<T>::type;

template <typename T>
concept Scalar = Elem<T> || std::is_arithmetic_v<T>;

// Return lane i of an operand. A scalar has the same value in every lane.
template <typename T> constexpr auto lane_of(const T &operand, unsigned i) {
  if constexpr (HasLanes<T>)
    return operand.lane(i);
  else if constexpr (is_elem_ref_v<T>)
    return operand.peek();
  else
    return operand;
}

// Of two operands, the first that has lanes.
template <typename A, typename B> using shape_t = std::conditional_t<HasLanes<A>, A, B>;

// A scalar that can stand beside a vector of T.
template <typename S, typename T>
concept ScalarFor = Scalar<S> && (std::is_same_v<element_t<S>, T> || is_complex<T> ||
                                  is_floating<T> || !is_floating<element_t<S>>);

// Two vectors of one type, or a vector and a scalar in either order.
template <typename A, typename B>
concept Operands = (Vector<A> && (std::is_same_v<A, B> || ScalarFor<B, element_t<A>>)) ||
                   (Vector<B> && ScalarFor<A, element_t<B>>);

} // namespace detail
} // namespace aie
