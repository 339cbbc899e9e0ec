// Intrinsics that make registers, and take and replace their lanes and parts.
#pragma once
#include "../blocks.h"

// Call `family(type)` for each register type that has intrinsics by its name.
#define TILEVIZ_NAMES(family, name, a, b, c, d, e)                                                 \
  family(v##a##name) family(v##b##name) family(v##c##name) family(v##d##name) family(v##e##name)
#define TILEVIZ_EACH_INTEGER(family)                                                               \
  TILEVIZ_NAMES(family, int4, 16, 32, 64, 128, 256)                                                \
  TILEVIZ_NAMES(family, uint4, 16, 32, 64, 128, 256)                                               \
  TILEVIZ_NAMES(family, int8, 8, 16, 32, 64, 128)                                                  \
  TILEVIZ_NAMES(family, uint8, 8, 16, 32, 64, 128)                                                 \
  TILEVIZ_NAMES(family, int16, 4, 8, 16, 32, 64)                                                   \
  TILEVIZ_NAMES(family, uint16, 4, 8, 16, 32, 64)                                                  \
  TILEVIZ_NAMES(family, int32, 2, 4, 8, 16, 32)                                                    \
  TILEVIZ_NAMES(family, uint32, 2, 4, 8, 16, 32)                                                   \
  TILEVIZ_NAMES(family, cint16, 2, 4, 8, 16, 32)                                                   \
  family(v2cint32) family(v4cint32) family(v8cint32) family(v16cint32)
#define TILEVIZ_EACH_ACCUMULATOR(family)                                                           \
  family(v8acc32) family(v16acc32) family(v32acc32) family(v64acc32)                               \
  family(v4acc64) family(v8acc64) family(v16acc64) family(v32acc64)                                \
  family(v8accfloat) family(v16accfloat) family(v32accfloat) family(v64accfloat)                   \
  family(v4cacc64) family(v8cacc64) family(v16cacc64)
#define TILEVIZ_EACH_REGISTER(family)                                                              \
  TILEVIZ_EACH_INTEGER(family)                                                                     \
  TILEVIZ_NAMES(family, bfloat16, 4, 8, 16, 32, 64)                                                \
  TILEVIZ_NAMES(family, float, 4, 8, 16, 32, 64)                                                   \
  TILEVIZ_EACH_ACCUMULATOR(family)

namespace tileviz {

// A type that counts as depending on `Ignored`, so that an unused intrinsic costs no compile time.
template <typename T, typename... Ignored> struct Deferred {
  using type = T;
};
template <typename T, typename... Ignored>
using deferred_t = typename Deferred<T, Ignored...>::type;

// Return where the part with this index starts. Indices wrap around, as on the chip.
template <typename Part, typename Whole> char *part_of(const Whole &whole, unsigned index) {
  static_assert(sizeof(Part) <= sizeof(Whole), "the part must be no larger than the whole");
  return (char *)&whole + index % (sizeof(Whole) / sizeof(Part)) * sizeof(Part);
}

template <typename Part, typename Whole> Part extract_part(const Whole &whole, unsigned index) {
  Part part;
  __builtin_memcpy(&part, part_of<Part>(whole, index), sizeof part);
  return part;
}

template <typename Whole, typename Part>
Whole insert_part(Whole whole, int index, const Part &part) {
  __builtin_memcpy(part_of<Part>(whole, index), &part, sizeof part);
  return whole;
}

// Fill a register with a lane, or with repeats of a smaller register.
template <typename Result, typename Value> Result repeated(const Value &value) {
  count(Kind::shuffle, Result::bits());
  return generate<Result>([&](unsigned i) {
    if constexpr (requires { value.lanes; })
      return value.lane(i % Value::size());
    else
      return value;
  });
}

} // namespace tileviz

// Lanes that the chip leaves undefined are zero here, so that runs repeat.
#define TILEVIZ_PARTS(V)                                                                           \
  template <typename... None> auto undef_##V() { return tileviz::deferred_t<V, None...>(); }       \
  template <typename... None> auto broadcast_zero_to_##V() { return undef_##V<None...>(); }        \
  template <typename Whole> auto extract_##V(const Whole &whole, int index) {                      \
    return tileviz::extract_part<V>(whole, index);                                                 \
  }                                                                                                \
  template <typename Part> auto set_##V(int index, const Part &part) {                             \
    return tileviz::insert_part(undef_##V<Part>(), index, part);                                   \
  }
TILEVIZ_EACH_REGISTER(TILEVIZ_PARTS)
#if __AIE_ARCH__ == 21
TILEVIZ_PARTS(v64bfp16ebs8)
TILEVIZ_PARTS(v128bfp16ebs8)
TILEVIZ_PARTS(v64bfp16ebs16)
TILEVIZ_PARTS(v128bfp16ebs16)
#endif
#undef TILEVIZ_PARTS

#define TILEVIZ_BROADCAST_TO(V, Lane)                                                              \
  template <typename... None> auto broadcast_to_##V(Lane value) {                                  \
    return tileviz::repeated<tileviz::deferred_t<V, None...>>(value);                              \
  }                                                                                                \
  template <typename T, unsigned N> auto broadcast_to_##V(const tileviz::Register<T, N> &part) {   \
    return tileviz::repeated<V>(part);                                                             \
  }                                                                                                \
  template <typename... None> auto broadcast_one_to_##V() { return broadcast_to_##V<None...>({1}); }
#define TILEVIZ_BROADCAST(V, Lane, suffix)                                                         \
  TILEVIZ_BROADCAST_TO(V, Lane)                                                                    \
  template <typename... None> auto broadcast_##suffix(Lane value) {                                \
    return broadcast_to_##V<None...>(value);                                                       \
  }                                                                                                \
  template <typename... None> auto broadcast_zero_##suffix() { return undef_##V<None...>(); }      \
  template <typename... None> auto broadcast_one_##suffix() {                                      \
    return broadcast_one_to_##V<None...>();                                                        \
  }
TILEVIZ_BROADCAST(v64int8, int8_t, s8)
TILEVIZ_BROADCAST(v64uint8, uint8_t, u8)
TILEVIZ_BROADCAST(v32int16, int16_t, s16)
TILEVIZ_BROADCAST(v32uint16, uint16_t, u16)
TILEVIZ_BROADCAST(v16int32, int32_t, s32)
TILEVIZ_BROADCAST(v16uint32, uint32_t, u32)
TILEVIZ_BROADCAST(v16cint16, cint16, c16)
TILEVIZ_BROADCAST(v8cint32, cint32, c32)
TILEVIZ_BROADCAST(v32bfloat16, bfloat16, bfloat16)
TILEVIZ_BROADCAST(v16float, float, float)
TILEVIZ_BROADCAST_TO(v16accfloat, float)
#undef TILEVIZ_BROADCAST
#undef TILEVIZ_BROADCAST_TO

template <typename T, unsigned N>
auto ext_elem(const tileviz::Register<T, N> &v, int index, int /* sign */ = 0) {
  count(tileviz::Kind::lane, v.bits());
  return v.lane(unsigned(index) % N);
}
template <typename T, unsigned N>
auto extract_elem(const tileviz::Register<T, N> &v, int index, int sign = 0) {
  return ext_elem(v, index, sign);
}
template <typename T, unsigned N> auto broadcast_elem(const tileviz::Register<T, N> &v, int index) {
  return tileviz::repeated<tileviz::Register<T, N>>(v.lane(unsigned(index) % N));
}

template <typename T, unsigned N>
auto upd_elem(tileviz::Register<T, N> v, int index, tileviz::lane_t<T> value) {
  count(tileviz::Kind::lane, v.bits());
  v.set_lane(unsigned(index) % N, value);
  return v;
}
template <typename T, unsigned N>
auto insert(const tileviz::Register<T, N> &v, int index, tileviz::lane_t<T> value) {
  return upd_elem(v, index, value);
}
template <typename T, unsigned N, typename U, unsigned M>
auto insert(const tileviz::Register<T, N> &v, int index, const tileviz::Register<U, M> &part) {
  return tileviz::insert_part(v, index, part);
}

template <typename T, unsigned N, typename... Rest>
auto concat(const tileviz::Register<T, N> &first, const Rest &...rest) {
  const tileviz::Register<T, N> parts[] = {first, rest...};
  return __builtin_bit_cast(tileviz::Register<T, N * (1 + sizeof...(rest))>, parts);
}
