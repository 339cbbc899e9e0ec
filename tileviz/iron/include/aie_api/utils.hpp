// Printing vectors, and loops that the chip's compiler unrolls or pipelines.
#pragma once
#include "accum.hpp"
#include "mask.hpp"
#include <stdio.h>

namespace aie {
namespace detail {

template <typename T> void print_lane(T value) {
  if constexpr (is_complex<T>) {
    print_lane(value.real);
    print_lane(value.imag);
  } else if constexpr (is_floating<T>) {
    printf("%f ", double(value));
  } else {
    printf("%lld ", (long long)value);
  }
}

// The index of an unrolled loop, which converts to a constant.
template <typename T, T Start, T End, T Index> struct Iteration {
  constexpr operator T() const { return Index; }
  constexpr T current() const { return Index; }
  constexpr T min() const { return Start; }
  constexpr T max() const { return End; }
};

template <typename Function, typename... Indices>
void call_body(Function &function, Indices... indices) {
  if constexpr (std::is_invocable_v<Function, Indices...>)
    function(indices...);
  else
    function();
}

} // namespace detail

template <detail::HasLanes V>
void print(const V &v, bool new_line = false, const char *prefix = nullptr) {
  printf("%s", prefix ? prefix : "");
  for (unsigned i = 0; i < V::size(); ++i)
    detail::print_lane(v.lane(i));
  printf(new_line ? "\n" : "");
}

template <Vector V>
void print_fixed(const V &v, int scale, bool new_line = false, const char *prefix = nullptr) {
  const auto scaled = [&](unsigned i) { return __builtin_ldexpf(v.lane(i), -scale); };
  print(detail::generate<vector<float, V::size()>>(scaled), new_line, prefix);
}

template <detail::HasLanes V>
void print_matrix(const V &v, unsigned columns, const char *prefix = "") {
  prefix = prefix ? prefix : "";
  for (unsigned row = 0; row < V::size() / columns; ++row) {
    printf("%*s", int(strlen(prefix)), row ? "" : prefix);
    for (unsigned column = 0; column < columns; ++column)
      detail::print_lane(v.lane(row * columns + column));
    printf("\n");
  }
}

template <typename T, T Start, T End, T Step = 1, typename Function>
void unroll_for(Function &&function) {
  constexpr long long distance = Step > 0 ? (long long)End - Start : (long long)Start - End;
  constexpr size_t times = distance > 0 ? (distance - 1) / (Step > 0 ? Step : -Step) + 1 : 0;
  [&]<size_t... I>(std::index_sequence<I...>) {
    (detail::call_body(function, detail::Iteration<T, Start, End, T(Start + I * Step)>()), ...);
  }(std::make_index_sequence<times>());
}

template <typename T, T StartY, T EndY, T StepY, T StartX, T EndX, T StepX, typename Function>
void unroll_for_2d(Function &&function) {
  unroll_for<T, StartY, EndY, StepY>([&](auto y) {
    unroll_for<T, StartX, EndX, StepX>([&](auto x) { detail::call_body(function, y, x); });
  });
}

template <unsigned Times, typename Function> void unroll_times(Function &&function) {
  unroll_for<unsigned, 0, Times>(function);
}
template <unsigned TimesY, unsigned TimesX, typename Function>
void unroll_times_2d(Function &&function) {
  unroll_for_2d<unsigned, 0, TimesY, 1, 0, TimesX, 1>(function);
}

struct LoopOptions {
  unsigned peel_front = 0, peel_back = 0;
  int preamble_offset = 0;
};

template <unsigned MinIterations, LoopOptions = LoopOptions{}, typename Function>
void pipelined_loop(unsigned times, Function &&function) {
  for (unsigned i = 0; i < times; ++i)
    detail::call_body(function, i);
}

template <unsigned MinIterations, LoopOptions = LoopOptions{}, LoopOptions = LoopOptions{},
          typename First, typename Second>
void pipelined_loops(unsigned times, First &&first, Second &&second) {
  pipelined_loop<MinIterations>(times, [&](unsigned i) {
    detail::call_body(first, i);
    detail::call_body(second, i);
  });
}

enum class AIE_RegFile { Default, R, P, M, DC, DJ, DN, Vector, Accum };

template <unsigned Register = ~0u, AIE_RegFile = AIE_RegFile::Default, typename T>
T locate_in_register(T value) {
  return value;
}

// The same helpers under the names that kernels copy from the library's own code.
namespace detail::utils {
using aie::locate_in_register, aie::unroll_for, aie::unroll_for_2d, aie::unroll_times,
    aie::unroll_times_2d;
}
namespace Utils = detail::utils;

} // namespace aie
