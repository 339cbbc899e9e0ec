// Intrinsics that multiply: mul_4x8_8x4, mac_elem_16_2, msc_conv_32x8 and their kin.
#pragma once
#include "../blocks.h"
#include "../products.h"
#include "conversions.h"

namespace tileviz {

// A register whose sign is chosen at run time.
template <typename T, unsigned N> struct SignedRegister {
  using lane_type = T;

  const Register<T, N> &operand;
  bool sign;

  static constexpr unsigned size() { return N; }
  auto lane(unsigned i) const { return read_as(operand.lane(i), sign); }
};

template <typename T, unsigned N> auto factor(const Register<T, N> &v, bool sign = is_signed<T>) {
  return SignedRegister<T, N>{v, sign};
}
template <unsigned Size, unsigned N> auto factor(const BlockRegister<Size, N> &v, bool = true) {
  return v;
}

// Each shape adds its product of a and b to an accumulator. Terms are summed for each lane.
template <unsigned Lanes, unsigned Terms> struct Elementwise {
  static constexpr unsigned lanes = Lanes, terms = Terms;

  static void add(auto &acc, const auto &a, const auto &b) {
    using Lane = std::remove_reference_t<decltype(acc.lanes[0])>;
    for (unsigned i = 0; i < Lanes * Terms; ++i)
      acc.lanes[i % Lanes] =
          acc.lanes[i % Lanes] + lane_cast<Lane>(a.lane(i)) * lane_cast<Lane>(b.lane(i));
  }
};

template <unsigned M, unsigned K, unsigned N, bool Transposes = false> struct Matrices {
  static constexpr unsigned lanes = M * N, terms = K;

  template <typename B> static void add(auto &acc, const auto &a, const B &b) {
    if constexpr (Transposes)
      add_matrix_product<M, K, N>(acc, a, Transposed<N, K, B>{b});
    else
      add_matrix_product<M, K, N>(acc, a, b);
  }
};

template <unsigned Outputs, int Points, int Channels = 1> struct Convolution {
  static constexpr unsigned lanes = Outputs * Channels, terms = Points;

  static void add(auto &acc, const auto &data, const auto &coeff) {
    add_sliding_product<Window{Points, Channels}>(acc, coeff, 0, data, 0);
  }
};

template <typename Shape> inline constexpr Kind first_kind = Kind::mac_int8;
template <unsigned Lanes, unsigned Terms>
inline constexpr Kind first_kind<Elementwise<Lanes, Terms>> = Kind::mul_int8;

// Integer lanes have 64 bits if that many fit in the chip's largest accumulator.
template <typename Shape, typename A, typename B> auto product_of(const A &a, const B &b) {
  if constexpr (requires { b.blocks_; }) {
    count(Kind::mac_block_float, Shape::lanes * Shape::terms);
    Register<accfloat, Shape::lanes> product{};
    Shape::add(product, a, b);
    return product;
  } else {
    using X = typename A::lane_type;
    using Y = typename B::lane_type;
    using Usual = product_tag_t<X, Y>;
    constexpr unsigned most_wide_lanes = __AIE_ARCH__ == 20 ? 16 : 32;
    using Integer = std::conditional_t<Shape::lanes <= most_wide_lanes, acc64, acc32>;
    constexpr bool is_integer = !is_floating<Usual> && !is_complex<Usual>;
    constexpr unsigned terms = first_kind<Shape> == Kind::mul_int8 ? 1 : Shape::terms;
    count(product_kind<X, Y>(first_kind<Shape>), Shape::lanes * terms);
    Register<std::conditional_t<is_integer, Integer, Usual>, Shape::lanes> product{};
    Shape::add(product, a, b);
    return product;
  }
}

// How a product is combined with the accumulator.
struct Combination {
  bool negate_product, zero_acc = false, shift16 = false, negate_acc = false;

  template <typename Acc> Acc operator()(const Acc &product, const Acc &acc = Acc()) const {
    using Lane = typename Acc::lane_type;
    return generate<Acc>([&](unsigned i) {
      const Lane old = zero_acc ? Lane() : acc.lane(i) * lane_cast<Lane>(shift16 ? 1 << 16 : 1);
      return (negate_acc ? -old : old) + (negate_product ? -product.lane(i) : product.lane(i));
    });
  }
};

// The arguments that follow the two factors: accumulators, and then the switches of a `_conf`.
template <typename Acc> Acc combine(bool negates, const Acc &product, bool sub_mul = false) {
  return Combination{negates != sub_mul}(product);
}
template <typename T, unsigned N>
auto combine(bool negates, const Register<T, N> &product, const Register<T, N> &acc,
             bool zero_acc = false, bool sub_mul = false, bool sub_acc = false) {
  return Combination{negates != sub_mul, zero_acc, false, sub_acc}(product, acc);
}
template <typename T, unsigned N>
auto combine(bool negates, const Register<T, N> &product, const Register<T, N> &acc, bool zero_acc,
             bool shift16, bool sub_mul, bool sub_acc) {
  return Combination{negates != sub_mul, zero_acc, shift16, sub_acc}(product, acc);
}
template <typename T, unsigned N>
auto combine(bool negates, const Register<T, N> &product, const Register<T, N> &acc,
             const Register<T, N> &other) {
  return Combination{false}(Combination{negates}(product, acc), other);
}

// Each factor may be followed by its sign.
template <typename Shape, typename A, typename B, typename... Rest>
auto multiply(bool negates, const A &a, const B &b, const Rest &...rest) {
  if constexpr (std::is_integral_v<B>) {
    return [&](const auto &second, bool sign, const auto &...others) {
      return combine(negates, product_of<Shape>(factor(a, b), factor(second, sign)), others...);
    }(rest...);
  } else {
    return combine(negates, product_of<Shape>(factor(a), factor(b)), rest...);
  }
}

} // namespace tileviz

#define TILEVIZ_PRODUCT(name, negates, ...)                                                        \
  template <typename... Args> auto name(const Args &...args) {                                     \
    return tileviz::multiply<tileviz::__VA_ARGS__>(negates, args...);                              \
  }
#define TILEVIZ_PRODUCTS(shape, ...)                                                               \
  TILEVIZ_PRODUCT(mul_##shape, false, __VA_ARGS__)                                                 \
  TILEVIZ_PRODUCT(mac_##shape, false, __VA_ARGS__)                                                 \
  TILEVIZ_PRODUCT(addmac_##shape, false, __VA_ARGS__)                                              \
  TILEVIZ_PRODUCT(negmul_##shape, true, __VA_ARGS__)                                               \
  TILEVIZ_PRODUCT(msc_##shape, true, __VA_ARGS__)                                                  \
  TILEVIZ_PRODUCT(addmsc_##shape, true, __VA_ARGS__)                                               \
  TILEVIZ_PRODUCT(mul_##shape##_conf, false, __VA_ARGS__)                                          \
  TILEVIZ_PRODUCT(mac_##shape##_conf, false, __VA_ARGS__)                                          \
  TILEVIZ_PRODUCT(msc_##shape##_conf, true, __VA_ARGS__)
#define TILEVIZ_MATRICES(m, k, n) TILEVIZ_PRODUCTS(m##x##k##_##k##x##n, Matrices<m, k, n>)

TILEVIZ_PRODUCTS(elem_8, Elementwise<8, 1>)
TILEVIZ_PRODUCTS(elem_16, Elementwise<16, 1>)
TILEVIZ_PRODUCTS(elem_32, Elementwise<32, 1>)
TILEVIZ_PRODUCTS(elem_16_2, Elementwise<16, 2>)
TILEVIZ_PRODUCTS(elem_32_2, Elementwise<32, 2>)
TILEVIZ_PRODUCTS(conv_4x4_8ch, Convolution<4, 4, 8>)
TILEVIZ_MATRICES(4, 2, 8)
TILEVIZ_MATRICES(4, 4, 8)
TILEVIZ_MATRICES(4, 8, 4)
TILEVIZ_MATRICES(4, 8, 8)
#if __AIE_ARCH__ == 20
TILEVIZ_PRODUCTS(elem_8_2, Elementwise<8, 2>)
TILEVIZ_PRODUCTS(conv_16x4, Convolution<16, 4>)
TILEVIZ_PRODUCTS(conv_32x8, Convolution<32, 8>)
TILEVIZ_PRODUCTS(conv_8x8_4ch, Convolution<8, 8, 4>)
TILEVIZ_MATRICES(2, 4, 8)
TILEVIZ_MATRICES(2, 8, 8)
TILEVIZ_MATRICES(4, 2, 4)
TILEVIZ_MATRICES(4, 4, 4)
TILEVIZ_MATRICES(4, 16, 8)
#else
TILEVIZ_PRODUCTS(elem_64, Elementwise<64, 1>)
TILEVIZ_PRODUCTS(elem_64_2, Elementwise<64, 2>)
TILEVIZ_PRODUCTS(conv_32x4, Convolution<32, 4>)
TILEVIZ_PRODUCTS(conv_64x8, Convolution<64, 8>)
TILEVIZ_PRODUCTS(conv_8x8_8ch, Convolution<8, 8, 8>)
TILEVIZ_PRODUCTS(8x8_8x8T, Matrices<8, 8, 8, true>)
TILEVIZ_PRODUCTS(4x8_8x16T, Matrices<4, 8, 16, true>)
TILEVIZ_MATRICES(4, 16, 16)
TILEVIZ_MATRICES(8, 2, 8)
TILEVIZ_MATRICES(8, 4, 8)
TILEVIZ_MATRICES(8, 8, 8)
#endif
#undef TILEVIZ_PRODUCT
#undef TILEVIZ_PRODUCTS
#undef TILEVIZ_MATRICES
