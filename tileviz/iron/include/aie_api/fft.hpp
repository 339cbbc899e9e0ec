// The stages of a decimation-in-time FFT of complex integers.
//
// Radices 2 and 4 are exact. Radices 3 and 5 rotate in double precision, where the chip rounds.
#pragma once
#include "../tileviz/products.h"
#include "accum.hpp"

namespace aie {
namespace detail {

using WideComplex = Complex<int64_t>;

// Rotate clockwise by some steps, of which a whole turn has `Radix`.
template <unsigned Radix> WideComplex rotated(WideComplex z, unsigned steps) {
  if constexpr (4 % Radix == 0) {
    constexpr WideComplex quarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
    return z * quarters[steps * 4 / Radix % 4];
  } else {
    const double angle = -6.283185307179586 * (steps % Radix) / Radix;
    const auto exact = z * Complex<double>{__builtin_cos(angle), __builtin_sin(angle)};
    return {__builtin_llround(exact.real), __builtin_llround(exact.imag)};
  }
}

// `twiddles[r - 1]` is the table for the r-th input of each butterfly.
template <unsigned Radix, typename In, typename Twiddle, typename Out>
void fft_stage(const In *x, std::array<const Twiddle *, Radix - 1> twiddles, unsigned n,
               unsigned vectorization, unsigned shift_tw, unsigned shift, bool inverse, Out *out) {
  static_assert(Radix % 2 == 0 || __AIE_ARCH__ == 20, "this chip has FFT stages of radix 2 and 4");
  const auto narrow = narrowing<Out, WideComplex>(shift, true);
  for (unsigned i = 0; i < n / Radix; ++i) {
    const unsigned group = i / vectorization;
    const In *inputs = x + group * Radix * vectorization + i % vectorization;
    WideComplex terms[Radix];
    for (unsigned r = 0; r < Radix; ++r) {
      WideComplex factor = {int64_t(1) << shift_tw, 0};
      if (r)
        factor = lane_cast<WideComplex>(twiddles[r - 1][group]);
      if (inverse)
        factor.imag = -factor.imag;
      terms[r] = factor * inputs[r * vectorization];
    }
    for (unsigned q = 0; q < Radix; ++q) {
      WideComplex sum = {};
      for (unsigned r = 0; r < Radix; ++r)
        sum = sum + rotated<Radix>(terms[r], r * (inverse ? Radix - q : q));
      out[q * n / Radix + i] = narrow(sum);
    }
  }
  for (unsigned i = 0; i < n; i += 8) {
    count(Kind::load, 8 * bits_of<In>);
    count_products<In, Twiddle>(8 * (Radix - 1));
    count(Kind::store, 8 * bits_of<Out>);
  }
}

} // namespace detail

// After its tables, each stage takes: n, vectorization, shift_tw, shift, inverse, out.
template <typename In, typename Twiddle, typename... Rest>
void fft_dit_r2_stage(const In *x, const Twiddle *tw, unsigned n, Rest... rest) {
  detail::fft_stage<2>(x, std::array{tw}, n, rest...);
}
template <typename In, typename Twiddle, typename... Rest>
void fft_dit_r3_stage(const In *x, const Twiddle *tw0, const Twiddle *tw1, unsigned n,
                      Rest... rest) {
  detail::fft_stage<3>(x, std::array{tw0, tw1}, n, rest...);
}
// Radix 4 alone takes the table of its second rotation first.
template <typename In, typename Twiddle, typename... Rest>
void fft_dit_r4_stage(const In *x, const Twiddle *tw0, const Twiddle *tw1, const Twiddle *tw2,
                      unsigned n, Rest... rest) {
  detail::fft_stage<4>(x, std::array{tw1, tw0, tw2}, n, rest...);
}
template <typename In, typename Twiddle, typename... Rest>
void fft_dit_r5_stage(const In *x, const Twiddle *tw0, const Twiddle *tw1, const Twiddle *tw2,
                      const Twiddle *tw3, unsigned n, Rest... rest) {
  detail::fft_stage<5>(x, std::array{tw0, tw1, tw2, tw3}, n, rest...);
}

// The same stages, with the vectorization as a template argument.
template <unsigned Vectorization, typename In, typename Twiddle, typename... Rest>
void fft_dit_r2_stage(const In *x, const Twiddle *tw, unsigned n, Rest... rest) {
  fft_dit_r2_stage(x, tw, n, Vectorization, rest...);
}
template <unsigned Vectorization, typename In, typename Twiddle, typename... Rest>
void fft_dit_r3_stage(const In *x, const Twiddle *tw0, const Twiddle *tw1, unsigned n,
                      Rest... rest) {
  fft_dit_r3_stage(x, tw0, tw1, n, Vectorization, rest...);
}
template <unsigned Vectorization, typename In, typename Twiddle, typename... Rest>
void fft_dit_r4_stage(const In *x, const Twiddle *tw0, const Twiddle *tw1, const Twiddle *tw2,
                      unsigned n, Rest... rest) {
  fft_dit_r4_stage(x, tw0, tw1, tw2, n, Vectorization, rest...);
}
template <unsigned Vectorization, typename In, typename Twiddle, typename... Rest>
void fft_dit_r5_stage(const In *x, const Twiddle *tw0, const Twiddle *tw1, const Twiddle *tw2,
                      const Twiddle *tw3, unsigned n, Rest... rest) {
  fft_dit_r5_stage(x, tw0, tw1, tw2, tw3, n, Vectorization, rest...);
}

} // namespace aie
