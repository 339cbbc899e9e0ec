// Stands in for the header of this name in mlir-aie's runtime library, for those who lack it.
//
// The error function and the sigmoid are the library's short polynomials. Its roots are within
// about 2%, and ours are rounded once.
#pragma once
#include <aie_api/aie.hpp>

namespace tileviz {

// Apply a function of floats to each lane, at the cost of so many products.
template <unsigned N, typename Function>
auto approximated(const Register<bfloat16, N> &v, int products, Function function) {
  for (int i = 0; i < products; ++i)
    count(Kind::mul_bfloat16, N);
  return srs(generate<Register<accfloat, N>>([&](unsigned i) { return function(v.lane(i)); }));
}

} // namespace tileviz

template <unsigned N> auto getRsqrtBf16(const tileviz::Register<bfloat16, N> &v) {
  return approximated(v, 4, [](float x) { return 1 / std::sqrt(x); });
}

template <unsigned N> auto getSqrtBf16(const tileviz::Register<bfloat16, N> &v) {
  return approximated(v, 5, [](float x) { return std::sqrt(x); });
}

// Three terms of the Maclaurin series, clipped.
template <unsigned N> auto getErfBf16(const tileviz::Register<bfloat16, N> &v) {
  return approximated(v, 7, [](float x) {
    const float square = x * x, series = x * (1 - square / 3 + square * square / 10);
    return std::clamp(1.1283792f * series, -1.0f, 1.0f);
  });
}

// Two parabolas, which reach 0 at -4 and 1 at 4.
template <unsigned N> auto getSigmoidBf16(const tileviz::Register<bfloat16, N> &v) {
  return approximated(v, 3, [](float x) {
    const float clipped = std::clamp(x, -4.0f, 4.0f);
    return 0.5f + clipped / 4 - clipped * std::fabs(clipped) / 32;
  });
}

template <unsigned N> auto getCeilBf16(const tileviz::Register<bfloat16, N> &v) {
  return approximated(v, 1, [](float x) { return std::ceil(x); });
}

template <unsigned N> auto getFloorBf16(const tileviz::Register<bfloat16, N> &v) {
  return approximated(v, 1, [](float x) { return std::floor(x); });
}

template <typename T, unsigned N> auto getAbs(const tileviz::Register<T, N> &v) { return ::abs(v); }
