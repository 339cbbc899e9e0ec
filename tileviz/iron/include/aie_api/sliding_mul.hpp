// Sliding products, as in a filter, and weighted sums of vectors.
//
// The symmetric sliding products are missing because neither NPU has them.
#pragma once
#include "../tileviz/products.h"
#include "arithmetic.hpp"
#include "multiply.hpp"

namespace aie {
namespace detail {

template <Window W, Accum Acc, typename Coeff, typename Data>
Acc slide(Acc acc, const Coeff &coeff, unsigned coeff_start, const Data &data,
          unsigned data_start) {
  count_products<element_t<Coeff>, element_t<Data>>(Acc::size() * W.points);
  add_sliding_product<W>(acc, coeff, coeff_start, data, data_start);
  return acc;
}

template <typename Acc> Acc negated(const Acc &acc) {
  return generate<Acc>([&](unsigned i) { return -acc.lane(i); });
}

template <Window W, typename Acc, typename... Operands>
Acc slide(const Subtracting<Acc> &from, const Operands &...operands) {
  return negated(slide<W>(negated(from.acc), operands...));
}

template <Window W, unsigned Lanes, typename CoeffType, typename DataType, typename Tag>
struct SlidingOps {
  using coeff_type = CoeffType;
  using data_type = DataType;
  using accum_type = accum<product_tag_t<CoeffType, DataType, Tag>, Lanes>;

  static constexpr unsigned lanes = Lanes, points = W.points;

  template <typename Acc, HasLanes Coeff, HasLanes Data>
  static accum_type mac(const Acc &acc, const Coeff &coeff, unsigned coeff_start, const Data &data,
                        unsigned data_start) {
    return slide<W>(acc, coeff, coeff_start, data, data_start);
  }
  template <typename... Operands> static accum_type mul(const Operands &...operands) {
    return mac(accum_type(), operands...);
  }
  template <typename... Operands> static accum_type negmul(const Operands &...operands) {
    return negated(mul(operands...));
  }
};

constexpr Window plain_window(int points, int coeff_step, int step_x, int step_y) {
  return {.points = points, .coeff_step = coeff_step, .point_step = step_x, .output_step = step_y};
}

constexpr Window channel_window(int channels, int points, int coeff_step, int step_x, int step_y) {
  return {points, channels, coeff_step, step_x, step_x, step_y};
}

// With channels, products of 16-bit integers go to the wide accumulator.
template <typename Coeff, typename Data, typename Tag>
using channel_tag_t =
    std::conditional_t<std::is_same_v<Tag, accauto> && bits_of<Data> == 16 && is_integral_v<Data>,
                       acc64, product_tag_t<Coeff, Data, Tag>>;

} // namespace detail

template <unsigned Lanes, unsigned Points, int CoeffStep, int DataStepX, int DataStepY,
          typename Coeff, typename Data, typename Tag = accauto>
using sliding_mul_ops =
    detail::SlidingOps<detail::plain_window(Points, CoeffStep, DataStepX, DataStepY), Lanes, Coeff,
                       Data, Tag>;

template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep, int DataStepX,
          int DataStepY, typename Coeff, typename Data, typename Tag = accauto>
using sliding_mul_ch_ops =
    detail::SlidingOps<detail::channel_window(Channels, Points, CoeffStep, DataStepX, DataStepY),
                       Outputs * Channels, Coeff, Data, detail::channel_tag_t<Coeff, Data, Tag>>;

// These take one step, for the axes that they name. The other axis steps by 1.
#define TILEVIZ_SLIDING(axes, x, y)                                                                \
  template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, typename Coeff,              \
            typename Data, typename Tag = accauto>                                                 \
  using sliding_mul_##axes##_ops =                                                                 \
      sliding_mul_ops<Lanes, Points, CoeffStep, x, y, Coeff, Data, Tag>;                           \
  template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep, int Step,         \
            typename Coeff, typename Data, typename Tag = accauto>                                 \
  using sliding_mul_ch_##axes##_ops =                                                              \
      sliding_mul_ch_ops<Outputs, Channels, Points, CoeffStep, x, y, Coeff, Data, Tag>;
TILEVIZ_SLIDING(x, Step, 1)
TILEVIZ_SLIDING(y, 1, Step)
TILEVIZ_SLIDING(xy, Step, Step)
#undef TILEVIZ_SLIDING

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, typename Tag = accauto, typename Coeff, typename Data>
auto sliding_mul(const Coeff &coeff, unsigned coeff_start, const Data &data, unsigned data_start) {
  using Ops = sliding_mul_ops<Lanes, Points, CoeffStep, DataStepX, DataStepY,
                              detail::element_t<Coeff>, detail::element_t<Data>, Tag>;
  return Ops::mul(coeff, coeff_start, data, data_start);
}

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, typename Acc, typename Coeff, typename Data>
auto sliding_mac(const Acc &acc, const Coeff &coeff, unsigned coeff_start, const Data &data,
                 unsigned data_start) {
  constexpr auto window = detail::plain_window(Points, CoeffStep, DataStepX, DataStepY);
  return detail::slide<window>(acc, coeff, coeff_start, data, data_start);
}

template <unsigned Lanes, unsigned Points, int CoeffStart = 0, int CoeffStep = 1, int DataStep = 1,
          typename Tag = accauto, typename Coeff, typename Data>
auto sliding_mul(const Coeff &coeff, const Data &data, unsigned data_start) {
  return sliding_mul<Lanes, Points, CoeffStep, DataStep, DataStep, Tag>(coeff, CoeffStart, data,
                                                                        data_start);
}

template <unsigned Lanes, unsigned Points, int CoeffStart = 0, int CoeffStep = 1, int DataStep = 1,
          typename Acc, typename Coeff, typename Data>
auto sliding_mac(const Acc &acc, const Coeff &coeff, const Data &data, unsigned data_start) {
  return sliding_mac<Lanes, Points, CoeffStep, DataStep>(acc, coeff, CoeffStart, data, data_start);
}

template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep = 1,
          int DataStepX = 1, int DataStepY = DataStepX, typename Tag = accauto, typename Coeff,
          typename Data>
auto sliding_mul_ch(const Coeff &coeff, unsigned coeff_start, const Data &data,
                    unsigned data_start) {
  using Ops = sliding_mul_ch_ops<Outputs, Channels, Points, CoeffStep, DataStepX, DataStepY,
                                 detail::element_t<Coeff>, detail::element_t<Data>, Tag>;
  return Ops::mul(coeff, coeff_start, data, data_start);
}

template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep = 1,
          int DataStepX = 1, int DataStepY = DataStepX, typename Acc, typename Coeff, typename Data>
auto sliding_mac_ch(const Acc &acc, const Coeff &coeff, unsigned coeff_start, const Data &data,
                    unsigned data_start) {
  constexpr auto window = detail::channel_window(Channels, Points, CoeffStep, DataStepX, DataStepY);
  return detail::slide<window>(acc, coeff, coeff_start, data, data_start);
}

// Add each vector of data, times the next coefficient, to the accumulator.
template <unsigned Lanes, Accum Acc, Vector Coeff, Vector Data, size_t Count>
Acc accumulate(Acc acc, const Coeff &coeff, unsigned coeff_start,
               const std::array<Data, Count> &data) {
  static_assert(Acc::size() == Lanes && Data::size() >= Lanes, "the sizes must agree");
  detail::count_products<typename Coeff::value_type, typename Data::value_type>(Lanes * Count);
  for (const Data &each : data)
    detail::add_sliding_product<detail::Window{1}>(acc, coeff, coeff_start++, each, 0);
  return acc;
}

template <unsigned Lanes, typename Acc, Vector Coeff, Vector Data, size_t Count>
Acc accumulate(const detail::Subtracting<Acc> &from, const Coeff &coeff, unsigned coeff_start,
               const std::array<Data, Count> &data) {
  return detail::negated(accumulate<Lanes>(detail::negated(from.acc), coeff, coeff_start, data));
}

template <unsigned Lanes, typename Acc, Vector Coeff, Vector... Data>
auto accumulate(const Acc &acc, const Coeff &coeff, unsigned coeff_start, const Data &...data) {
  return aie::accumulate<Lanes>(acc, coeff, coeff_start, std::array{data...});
}

template <unsigned Lanes, typename Tag = accauto, Vector Coeff, Vector Data, size_t Count>
auto accumulate(const Coeff &coeff, unsigned coeff_start, const std::array<Data, Count> &data) {
  using Sum = detail::product_tag_t<typename Coeff::value_type, typename Data::value_type, Tag>;
  return aie::accumulate<Lanes>(accum<Sum, Lanes>(), coeff, coeff_start, data);
}

template <unsigned Lanes, typename Tag = accauto, Vector Coeff, Vector... Data>
auto accumulate(const Coeff &coeff, unsigned coeff_start, const Data &...data) {
  return aie::accumulate<Lanes, Tag>(coeff, coeff_start, std::array{data...});
}

} // namespace aie
