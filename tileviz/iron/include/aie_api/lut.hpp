// Look-up tables: aie::lut, aie::parallel_lookup and aie::linear_approx.
#pragma once
#include "../tileviz/intrinsics/conversions.h"
#include "../tileviz/intrinsics/tables.h"
#include "multiply.hpp"

namespace aie {

enum class lut_oor_policy { saturate, truncate };

template <unsigned ParallelAccesses, typename OffsetType, typename SlopeType = OffsetType>
struct lut {
  static_assert(ParallelAccesses == 4, "the chip reads only tables made for 4 parallel accesses");

  using offset_type = OffsetType;
  using slope_type = SlopeType;

  lut(unsigned elems, const void *ab, const void *cd) : elems(elems), ab(ab), cd(cd) {}

  int elems;
  const void *ab, *cd;
};

namespace detail {

// Return a function from a key to its index. The chip rounds the entry's address by the core's
// mode, so in any mode but floor a key just below a step may read the next entry.
template <typename Entry> auto table_indexing(int step_bits) {
  constexpr int address_bits = __builtin_ctz(2 * sizeof(Entry));
  return [address = narrowing<int32_t, int64_t>(step_bits - address_bits, true)](int64_t key) {
    return address(key) >> address_bits;
  };
}

constexpr int clamped(int64_t index, int elems) {
  return index < 0 ? 0 : index < elems ? int(index) : elems - 1;
}

} // namespace detail

template <typename T, typename Lut, lut_oor_policy Policy = lut_oor_policy::saturate>
class parallel_lookup {
  using Value = typename Lut::offset_type;
  using Entry = std::conditional_t<sizeof(Value) == 1, int16_t, Value>;

public:
  parallel_lookup(const Lut &table, unsigned step_bits = 0, unsigned bias = 0)
      : table(table), step_bits(step_bits), bias(bias) {}

  template <unsigned Size, Vector Keys> vector<Value, Size> fetch(const Keys &keys) const {
    count(detail::Kind::lookup, Size);
    const auto index_of = detail::table_indexing<Entry>(step_bits);
    return detail::generate<vector<Value, Size>>([&](unsigned i) {
      const int index = in_range(index_of(keys.lane(i)) + bias);
      return detail::table_entry<Entry>(table.ab, table.cd, index, i);
    });
  }
  template <Vector Keys> auto fetch(const Keys &keys) const { return fetch<Keys::size()>(keys); }

private:
  Lut table;
  int step_bits, bias;

  int in_range(int index) const {
    return Policy == lut_oor_policy::truncate ? index & (table.elems - 1)
                                              : detail::clamped(index, table.elems);
  }
};

template <typename T, typename Lut> class linear_approx {
  using Offset = typename Lut::offset_type;

  struct Line {
    Offset slope, offset;
  };

public:
  linear_approx(const Lut &table, unsigned step_bits, int bias = 0, int shift_offset = 0)
      : table(table), step_bits(step_bits), bias(bias), shift_offset(shift_offset) {}

  template <Vector V> auto compute(const V &input) const {
    using Tag = std::conditional_t<detail::is_floating<T>, accfloat,
                                   std::conditional_t<sizeof(T) == 1, acc32, acc64>>;
    count(detail::Kind::lookup, V::size());
    count(detail::product_kind<T, typename Lut::slope_type>(detail::Kind::mul_int8), V::size());
    return detail::generate<accum<Tag, V::size()>>(
        [&](unsigned i) { return approximate(input.lane(i), i); });
  }

private:
  Lut table;
  int step_bits, bias, shift_offset;

  Line line(int64_t step, unsigned lane) const {
    const int index = detail::clamped(step + bias, table.elems);
    return detail::table_entry<Line>(table.ab, table.cd, index, lane);
  }

  auto approximate(T x, unsigned lane) const {
    if constexpr (detail::is_floating<T>) {
      const auto [slope, offset] = line(detail::floor_to_int(x, -step_bits), lane);
      return float(bfloat16(slope, bfloat16::rounding(rnd_sym_floor))) * float(x) + offset;
    } else {
      const auto [slope, offset] = line(x >> step_bits, lane);
      return int64_t(slope) * (x & ((1 << step_bits) - 1)) + (int64_t(offset) << shift_offset);
    }
  }
};

} // namespace aie
