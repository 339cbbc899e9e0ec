// Block floating point: 8 or 16 signed mantissas of 8 bits, which share an exponent.
#pragma once
#include "registers.h"

namespace tileviz {

// What a pointer to blocks points at. Chess steps over a whole block, and Peano over one byte.
template <unsigned Size> struct BlockFloat {
  static constexpr unsigned block_size = Size;

#ifdef __chess__
  uint8_t bytes[1 + Size];
#endif
};

template <typename T>
concept BlockType = is_one_of<T, BlockFloat<8>, BlockFloat<16>>;

// One block as it lies in memory. A number is its mantissa times 2 to the power (exponent - 133).
template <unsigned Size> struct Block {
  uint8_t exponent;
  int8_t mantissas[Size];

  float unit() const { return __builtin_bit_cast(float, uint32_t(exponent) << 23) / 64; }

  // The exponent is that of the largest number, or one more if rounding overflows its mantissa.
  static Block encode(const float *numbers) {
    int exponents[Size], largest = 0;
    int32_t significands[Size];
    for (unsigned i = 0; i < Size; ++i) {
      const int32_t word = __builtin_bit_cast(int32_t, numbers[i]);
      exponents[i] = word >> 23 & 0xff;
      const int32_t magnitude = exponents[i] ? (word & 0x7fffff) | 0x800000 : 0;
      significands[i] = word < 0 ? -magnitude : magnitude;
      largest = exponents[i] > largest ? exponents[i] : largest;
    }
    for (Block block{uint8_t(largest)};; ++block.exponent) {
      bool fits = true;
      for (unsigned i = 0; i < Size; ++i) {
        const int shift = 17 + block.exponent - exponents[i];
        const RoundingShift<int32_t> round(shift < 30 ? shift : 30, modes.rounding);
        const int32_t mantissa = round(significands[i]);
        block.mantissas[i] = int8_t(mantissa);
        fits &= mantissa <= INT8_MAX;
      }
      if (fits || block.exponent == UINT8_MAX)
        return block;
    }
  }
};

// The compiler's own vectors of blocks, such as v64bfp16ebs8.
template <unsigned Size, unsigned N> struct BlockRegister {
  Block<Size> blocks_[N / Size];

  static constexpr unsigned size() { return N; }

  float lane(unsigned i) const {
    return blocks_[i / Size].mantissas[i % Size] * blocks_[i / Size].unit();
  }

  static BlockRegister encode(const Register<accfloat, N> &acc) {
    count(Kind::convert, acc.bits());
    BlockRegister result;
    for (unsigned i = 0; i < N / Size; ++i)
      result.blocks_[i] = Block<Size>::encode(acc.lanes + i * Size);
    return result;
  }

  Register<accfloat, N> decode() const {
    count(Kind::convert, 32 * N);
    return generate<Register<accfloat, N>>([&](unsigned i) { return lane(i); });
  }
};

} // namespace tileviz

#if __AIE_ARCH__ == 21
using bfp16ebs8 = tileviz::BlockFloat<8>;
using bfp16ebs16 = tileviz::BlockFloat<16>;
using v8bfp16ebs8 = tileviz::BlockRegister<8, 8>;
using v64bfp16ebs8 = tileviz::BlockRegister<8, 64>;
using v128bfp16ebs8 = tileviz::BlockRegister<8, 128>;
using v16bfp16ebs16 = tileviz::BlockRegister<16, 16>;
using v64bfp16ebs16 = tileviz::BlockRegister<16, 64>;
using v128bfp16ebs16 = tileviz::BlockRegister<16, 128>;

template <unsigned N> auto to_v64bfp16ebs8(const tileviz::Register<accfloat, N> &acc) {
  return tileviz::BlockRegister<8, N>::encode(acc);
}
template <unsigned N> auto to_v64bfp16ebs16(const tileviz::Register<accfloat, N> &acc) {
  return tileviz::BlockRegister<16, N>::encode(acc);
}
template <unsigned Size> auto to_v64accfloat(const tileviz::BlockRegister<Size, 64> &blocks) {
  return blocks.decode();
}
#endif
