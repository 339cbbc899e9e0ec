// Sums of products, from which both the library's functions and the intrinsics are made.
//
// An operand is anything with `size()` and `lane(i)`. Integers wrap at the accumulator's width.
#pragma once
#include "registers.h"

namespace tileviz {

// Record one operation that makes so many products of an A and a B.
template <typename A, typename B> void count_products(unsigned products) {
  count(product_kind<A, B>(Kind::mac_int8), products << (is_complex<A> + is_complex<B>));
}

// Reads a row-major matrix of this shape as its transpose.
template <unsigned Rows, unsigned Columns, typename Matrix> struct Transposed {
  const Matrix &matrix;

  auto lane(unsigned i) const { return matrix.lane(i % Rows * Columns + i / Rows); }
};

template <typename Lane, unsigned Size, typename Operand>
[[gnu::always_inline]] inline void widen(Lane (&lanes)[Size], const Operand &operand) {
  for (unsigned i = 0; i < Size; ++i)
    lanes[i] = lane_cast<Lane>(operand.lane(i));
}

// Add the product of a row-major M x K matrix and a row-major K x N matrix to an accumulator.
template <unsigned M, unsigned K, unsigned N, typename Acc, typename A, typename B>
void add_matrix_product(Acc &acc, const A &a, const B &b) {
  using Lane = typename Acc::lane_type;
  Lane left[M * K], right[K * N];
  widen(left, a);
  widen(right, b);
  for (unsigned m = 0; m < M; ++m) {
    Lane row[N] = {};
#pragma GCC unroll 16
    for (unsigned k = 0; k < K; ++k)
      for (unsigned n = 0; n < N; ++n)
        row[n] = row[n] + left[m * K + k] * right[k * N + n];
    for (unsigned n = 0; n < N; ++n)
      acc.lanes[m * N + n] = acc.lanes[m * N + n] + row[n];
  }
}

// Where a sliding product finds its operands. Lanes are outputs, each with adjacent channels.
struct Window {
  int points, channels = 1;
  int coeff_step = 1, point_step = 1, output_step = 1, channel_step = 1;
};

// Add to each lane the sum over a window of the data. Indices wrap around at an operand's end.
template <Window W, typename Acc, typename Coeff, typename Data>
void add_sliding_product(Acc &acc, const Coeff &coeff, unsigned coeff_start, const Data &data,
                         unsigned data_start) {
  using Lane = typename Acc::lane_type;
  for (unsigned point = 0; point < W.points; ++point) {
    for (unsigned i = 0; i < Acc::size(); ++i) {
      const unsigned output = i / W.channels, channel = i % W.channels;
      const unsigned c = (coeff_start + point * W.coeff_step) * W.channels + channel;
      const unsigned d = (data_start + output * W.output_step + point * W.point_step) * W.channels +
                         channel * W.channel_step;
      acc.lanes[i] = acc.lanes[i] + lane_cast<Lane>(coeff.lane(c % Coeff::size())) *
                                        lane_cast<Lane>(data.lane(d % Data::size()));
    }
  }
}

} // namespace tileviz
