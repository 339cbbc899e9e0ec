// aie::mmul: the product of two small row-major matrices, accumulated.
#pragma once
#include "../tileviz/products.h"
#include "block_vector.hpp"
#include "detail/mmul_shapes.hpp"
#include "sparse_vector.hpp"
#include <concepts>

namespace aie {
namespace detail {

#if __AIE_ARCH__ == 21 && AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16
inline constexpr bool emulates_bfloat16 = true;
#else
inline constexpr bool emulates_bfloat16 = false;
#endif

// The shape decides the width of a real integer accumulator, whatever tag was asked for.
template <typename A, typename B, unsigned Bits> constexpr auto matrix_tag() {
  if constexpr (BlockType<B>)
    return accfloat();
  else if constexpr (is_integral_v<A> && is_integral_v<B>)
    return std::conditional_t<Bits == 64, acc64, acc32>();
  else
    return product_tag_t<A, B>();
}

template <typename V, typename T, unsigned Size>
concept MatrixOf = HasLanes<V> && std::is_same_v<element_t<V>, T> && V::size() == Size;

// Round the lanes of an operand to blocks of 8.
template <unsigned Size, typename Operand> auto in_blocks(const Operand &operand) {
  count(Kind::convert, 32 * Size);
  return BlockRegister<8, Size>::encode(
      generate<Register<accfloat, Size>>([&](unsigned i) { return operand.lane(i); }));
}

} // namespace detail

template <unsigned Rows, unsigned Inner, unsigned Columns, typename TypeA, typename TypeB = TypeA,
          AccumElemBaseType AccumTag = accauto>
class mmul {
  static constexpr unsigned
      dense_bits = detail::matrix_accum_bits<Rows, Inner, Columns, TypeA, TypeB>(false),
      sparse_bits = detail::matrix_accum_bits<Rows, Inner, Columns, TypeA, TypeB>(true);
  static_assert(dense_bits || sparse_bits, "this chip has no aie::mmul of this shape and type");

public:
  static constexpr unsigned M = Rows, K = Inner, N = Columns;
  static constexpr unsigned size_A = M * K, size_B = K * N, size_C = M * N;
  static constexpr unsigned size() { return size_C; }

  using accum_type =
      accum<decltype(detail::matrix_tag<TypeA, TypeB, dense_bits | sparse_bits>()), size_C>;

  mmul() = default;
  mmul(const typename accum_type::native_type &acc) : sums(acc) {}
  template <typename T> mmul(const vector<T, size_C> &v, int shift = 0) : sums(v, shift) {}

  accum_type to_accum() const { return sums; }
  operator accum_type() const { return sums; }
  template <typename T> auto to_vector(int shift = 0) const {
    return sums.template to_vector<T>(shift);
  }
  template <typename T> auto to_vector_sign(bool sign, int shift = 0) const {
    return sums.template to_vector_sign<T>(sign, shift);
  }

  template <typename A, typename B> void mul(const A &a, const B &b) {
    sums = accum_type();
    mac(a, b);
  }

  template <detail::MatrixOf<TypeA, size_A> A, detail::MatrixOf<TypeB, size_B> B>
    requires(!BlockType<TypeB>)
  void mac(const A &a, const B &b) {
    static_assert(dense_bits != 0, "this shape of aie::mmul needs a sparse B on this chip");
    if constexpr (is_emulated) {
      count(detail::Kind::shuffle, 16 * size_B);
      mac_blocks(detail::in_blocks<size_A>(a),
                 detail::in_blocks<size_B>(detail::Transposed<K, N, B>{b}));
    } else {
      detail::count_products<TypeA, TypeB>(M * K * N);
      detail::add_matrix_product<M, K, N>(sums, a, b);
    }
  }

  template <detail::MatrixOf<TypeA, size_A> A, std::same_as<TypeB> T>
  void mac(const A &a, const sparse_vector<T, size_B> &b) {
    static_assert(sparse_bits != 0, "this shape of aie::mmul takes no sparse B on this chip");
    detail::count_products<TypeA, TypeB>(M * K * N / 2);
    detail::add_matrix_product<M, K, N>(sums, a, by_columns(b.expanded));
  }

  template <detail::MatrixOf<TypeA, size_A> A, std::same_as<TypeB> T>
  void mac(const A &a, const detail::TransposedBlocks<T, size_B> &b) {
    if constexpr (BlockType<TypeA>)
      mac_blocks(a, b.blocks);
    else
      mac_blocks(detail::in_blocks<size_A>(a), b.blocks);
  }

private:
  static constexpr bool is_emulated =
      detail::emulates_bfloat16 && std::is_same_v<TypeA, bfloat16> && K == 8 && N == 8;

  accum_type sums;

  template <typename B> static detail::Transposed<N, K, B> by_columns(const B &b) { return {b}; }

  template <typename A, typename B> void mac_blocks(const A &a, const B &b) {
    count(detail::Kind::mac_block_float, M * K * N);
    detail::add_matrix_product<M, K, N>(sums, a, by_columns(b));
  }
};

} // namespace aie
