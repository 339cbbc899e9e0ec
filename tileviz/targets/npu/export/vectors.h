// What exported vector C++ calls. A script gets only the paragraphs that its kernels need, and
// compiler/vector_cycles.py prices them.

#define INLINE __attribute__((always_inline)) static inline

#define NOINLINE __attribute__((noinline)) static

template <typename T, unsigned N> using vec = aie::vector<T, N>;

constexpr float infinity = __builtin_inff();

// Makes a function round and wrap as NumPy does, and gives the core its own modes back afterwards.
struct NumPyModes {
  const aie::rounding_mode rounding = aie::swap_rounding(aie::rounding_mode::conv_even);
  const aie::saturation_mode saturation = aie::swap_saturation(aie::saturation_mode::none);
  ~NumPyModes() {
    aie::set_rounding(rounding);
    aie::set_saturation(saturation);
  }
};

template <unsigned N, typename T> INLINE vec<T, N> splat(T value) {
  return aie::broadcast<T, N>(value);
}

// Returns every Stride-th element, for a power of two.
template <unsigned N, int Stride, bool Aligned, typename T>
INLINE vec<T, N> load_every(const T *from) {
  if constexpr (Stride > 1) {
    const auto low = load_every<N, Stride / 2, Aligned>(from);
    const auto high = load_every<N, Stride / 2, Aligned>(from + N * Stride / 2);
    return aie::interleave_unzip(low, high, 1).first;
  } else if constexpr (Aligned) {
    return aie::load_v<N>(from);
  } else {
    return aie::load_unaligned_v<N>(from);
  }
}

// Loads the first Count lanes one by one.
template <unsigned N, unsigned Count, typename T>
INLINE vec<T, N> load_lanes(const T *from, int stride) {
  vec<T, N> lanes = aie::zeros<T, N>();
  for (unsigned i = 0; i < Count; ++i, from += stride)
    lanes.set(*from, i);
  return lanes;
}

template <typename T, unsigned N, unsigned Count, typename Element>
INLINE vec<T, N> gather(Element element) {
  vec<T, N> lanes = aie::zeros<T, N>();
  for (unsigned i = 0; i < Count; ++i)
    lanes.set(element(i), i);
  return lanes;
}

// Stores the first Count lanes one by one.
template <unsigned Count, typename T, unsigned N>
INLINE void store_lanes(T *to, int stride, const vec<T, N> &lanes) {
  for (unsigned i = 0; i < Count; ++i, to += stride)
    *to = lanes.get(i);
}

// Counts a negative index from the end.
INLINE int wrapped(int index, int size) { return index + (size & index >> 31); }

// Returns first, first + Step, first + 2 * Step and so on.
template <unsigned N, int Step> INLINE vec<int32_t, N> arange(int32_t first) {
  alignas(64) static constexpr int32_t lane_numbers[32] = {
      0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
      16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
  const auto lanes = aie::load_v<N>(lane_numbers);
  if constexpr (Step == 1)
    return aie::add(lanes, first);
  else
    return aie::add(aie::mul(lanes, Step).template to_vector<int32_t>(), first);
}

// Converts between the two floats, or between integers.
template <typename To, typename T, unsigned N> INLINE vec<To, N> convert(const vec<T, N> &x) {
  constexpr bool is_float = std::is_same_v<T, float> || std::is_same_v<T, bfloat16>;
  if constexpr (std::is_same_v<To, T>) {
    return x;
  } else {
    aie::accum<std::conditional_t<is_float, accfloat, acc32>, N> wide;
    wide.from_vector(x);
    return wide.template to_vector<To>();
  }
}

// Returns sum + a * b in float32, for factors in bfloat16.
template <typename T, unsigned N, typename B>
INLINE vec<float, N> multiply_add(const vec<T, N> &sum, const vec<bfloat16, N> &a, const B &b) {
  aie::accum<accfloat, N> wide;
  wide.from_vector(sum);
  return aie::mac(wide, a, b).template to_vector<float>();
}

// Returns sum - a * b in bfloat16, having rounded only once.
template <unsigned N>
INLINE vec<bfloat16, N> residual(const vec<bfloat16, N> &sum, const vec<bfloat16, N> &a,
                                 const vec<bfloat16, N> &b) {
  aie::accum<accfloat, N> wide;
  wide.from_vector(sum);
  return aie::msc(wide, a, b).template to_vector<bfloat16>();
}

template <typename To, typename T, unsigned N>
INLINE vec<To, N> multiply(const vec<T, N> &a, const vec<T, N> &b) {
  return aie::mul(a, b).template to_vector<To>();
}

// Returns x * (high + low), having rounded only once.
template <unsigned N>
INLINE vec<bfloat16, N> scale(const vec<bfloat16, N> &x, const vec<bfloat16, N> &high,
                              const vec<bfloat16, N> &low) {
  return aie::mac(aie::mul(x, high), x, low).template to_vector<bfloat16>();
}

// Clears the low bits first, so that the rounding mode has nothing to round.
template <typename T, unsigned N> INLINE vec<T, N> right_shift(const vec<T, N> &x, unsigned bits) {
  return aie::downshift(aie::bit_and(T(~0u << bits), x), bits);
}

template <typename T, unsigned N> INLINE vec<T, N> absolute(const vec<T, N> &x) {
  if constexpr (std::is_unsigned_v<T>) {
    return x;
  } else if constexpr (std::is_integral_v<T>) {
    return aie::abs(x);
  } else {
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int16_t>;
    const Bits magnitude = sizeof(T) == 4 ? 0x7fffffff : 0x7fff;
    return aie::bit_and(magnitude, x.template cast_to<Bits>()).template cast_to<T>();
  }
}

template <typename T, unsigned N> INLINE vec<T, N> signum(const vec<T, N> &x) {
  return aie::select(aie::select(x, T(-1), aie::lt(x, T(0))), T(1), aie::gt(x, T(0)));
}

// Rounds to whole numbers: down if Way is -1, up if it is 1, and to the nearest if it is 0.
template <int Way, typename T, unsigned N> INLINE vec<T, N> whole(const vec<T, N> &given) {
  const auto x = convert<float>(given), size = absolute(x);
  auto y = aie::sub(aie::add(size, 0x1p23f), 0x1p23f);
  y = aie::select(y, aie::neg(y), aie::lt(x, 0.0f));
  if constexpr (Way != 0)
    y = aie::select(y, aie::add(y, float(Way)), Way < 0 ? aie::gt(y, x) : aie::lt(y, x));
  return convert<T>(aie::select(x, y, aie::lt(size, 0x1p23f)));
}

// Converts floats to integers, rounding toward zero.
template <typename To, typename T, unsigned N> INLINE vec<To, N> truncated(const vec<T, N> &given) {
  const auto x = convert<float>(given), size = whole<-1>(absolute(x));
  return convert<To>(aie::to_fixed<int32_t>(aie::select(size, aie::neg(size), aie::lt(x, 0.0f))));
}

// Refining an estimate of 0 or infinity gives NaN, and there the estimate was right.
template <typename T, unsigned N>
INLINE vec<T, N> finite_or(const vec<T, N> &refined, const vec<T, N> &estimate) {
  return aie::select(estimate, refined, aie::lt(absolute(refined), T(infinity)));
}

template <unsigned N>
INLINE vec<bfloat16, N> divide_bfloat16(const vec<bfloat16, N> &a, const vec<bfloat16, N> &b) {
  const auto inverse = aie::inv(b), q = multiply<bfloat16>(a, inverse);
  return finite_or(convert<bfloat16>(multiply_add(q, residual(a, q, b), inverse)), q);
}

// Improves y toward a solution of y * factor = product, by seven bits. `slope` is near 1 / factor.
template <unsigned N>
INLINE vec<float, N> improved(const vec<float, N> &y, const vec<float, N> &factor,
                              const vec<float, N> &product, const vec<bfloat16, N> &slope) {
  return multiply_add(y, convert<bfloat16>(aie::sub(product, multiply<float>(y, factor))), slope);
}

template <unsigned N>
NOINLINE vec<float, N> divide_float32(const vec<float, N> a, const vec<float, N> b) {
  const auto inverse = aie::inv(convert<bfloat16>(b));
  const auto q = multiply<float>(convert<bfloat16>(a), inverse);
  const auto twice = improved(improved(q, b, a, inverse), b, a, inverse);
  return finite_or(improved(twice, b, a, inverse), q);
}

template <unsigned N> INLINE vec<bfloat16, N> sqrt_bfloat16(const vec<bfloat16, N> &x) {
  const auto inverse = aie::invsqrt(x), y = multiply<bfloat16>(x, inverse);
  const auto slope = multiply<bfloat16>(inverse, splat<N>(bfloat16(0.5f)));
  const auto root = convert<bfloat16>(multiply_add(y, residual(x, y, y), slope));
  return finite_or(root, aie::select(x, bfloat16(__builtin_nanf("")), aie::lt(x, bfloat16(0.0f))));
}

template <unsigned N> NOINLINE vec<float, N> sqrt_float32(const vec<float, N> x) {
  const auto rough = convert<bfloat16>(x), inverse = aie::invsqrt(rough);
  const auto slope = multiply<bfloat16>(inverse, splat<N>(bfloat16(0.5f)));
  auto y = multiply<float>(rough, inverse);
  y = improved(y, y, x, slope);
  y = improved(y, y, x, slope);
  y = improved(y, y, x, slope);
  return finite_or(y, aie::select(x, __builtin_nanf(""), aie::lt(x, 0.0f)));
}

// Adding this rounds a float to a whole number, and leaves that number in its low bits.
constexpr float rounder = 0x1.8p23f;

// Returns x times 2 to the power of a number that has `rounder` added.
template <unsigned N>
INLINE vec<float, N> times_power_of_two(const vec<float, N> &x, const vec<float, N> &power) {
  const auto exponent = aie::upshift(power.template cast_to<int32_t>(), 23);
  return aie::add(x.template cast_to<int32_t>(), exponent).template cast_to<float>();
}

// Returns y, which is exp(x) where that is in range, with 0 and infinity elsewhere.
template <typename T, unsigned N>
INLINE vec<T, N> in_exp_range(const vec<T, N> &y, const vec<T, N> &x, T most) {
  const auto bounded = aie::select(aie::max(x, T(infinity)), y, aie::le(x, most));
  return aie::select(bounded, T(0.0f), aie::lt(x, T(-87.0f)));
}

// Returns exp(x) to about ten bits, for x from -87 to 88.5.
template <unsigned N> INLINE vec<float, N> rough_exp(const vec<bfloat16, N> &x) {
  const auto leading = aie::mul(x, bfloat16(1.4453125f)); // log2(e), in two parts
  const auto t = aie::mac(leading, x, bfloat16(-0.00261746f)).template to_vector<float>();
  const auto power = aie::add(t, rounder);
  const auto f = convert<bfloat16>(aie::sub(t, aie::sub(power, rounder)));
  auto p = convert<bfloat16>(multiply_add(splat<N>(0.2426f), f, bfloat16(0.0558f)));
  p = convert<bfloat16>(multiply_add(splat<N>(0.69314718f), f, p));
  return times_power_of_two(multiply_add(splat<N>(1.0f), f, p), power);
}

template <unsigned N> INLINE vec<bfloat16, N> exp_bfloat16(const vec<bfloat16, N> &x) {
  return in_exp_range(convert<bfloat16>(rough_exp(x)), x, bfloat16(88.5f));
}

// Returns y, and sets `power` (with `rounder` added), so that exp(x) is (1 + y) * 2**power.
template <unsigned N> INLINE vec<float, N> reduced_exp(const vec<float, N> &x, vec<float, N> &power) {
  const auto high = convert<bfloat16>(x);
  const auto low = convert<bfloat16>(aie::sub(x, convert<float>(high)));
  auto t = aie::mac(aie::mul(high, bfloat16(1.4453125f)), high, bfloat16(-0.00261746f));
  power = aie::add(aie::mac(t, low, bfloat16(1.4453125f)).template to_vector<float>(), rounder);
  const auto k = convert<bfloat16>(aie::sub(power, rounder));
  auto r = multiply_add(x, k, bfloat16(-0x1.62p-1f)); // log(2), in four parts
  r = multiply_add(r, k, bfloat16(-0x1.c8p-10f));
  r = multiply_add(r, k, bfloat16(-0x1.8p-20f));
  r = multiply_add(r, k, bfloat16(0x1.06p-29f));
  auto p = multiply_add(splat<N>(0.00833338f), convert<bfloat16>(r), bfloat16(0.001393f));
  p = aie::add(multiply<float>(p, r), 0.04166667f);
  p = aie::add(multiply<float>(p, r), 0.16666667f);
  p = aie::add(multiply<float>(p, r), 0.5f);
  return aie::add(multiply<float>(multiply<float>(p, r), r), r);
}

template <unsigned N> NOINLINE vec<float, N> exp_float32(const vec<float, N> x) {
  vec<float, N> power;
  const auto y = aie::add(reduced_exp(x, power), 1.0f);
  return in_exp_range(times_power_of_two(y, power), x, 88.7228f);
}

template <unsigned N> INLINE vec<bfloat16, N> tanh_bfloat16(const vec<bfloat16, N> &x) {
  const auto size = aie::min(absolute(x), bfloat16(10.0f));
  const auto e = rough_exp(multiply<bfloat16>(size, splat<N>(bfloat16(2.0f))));
  const auto inverse = aie::inv(convert<bfloat16>(aie::add(e, 1.0f)));
  const auto far = convert<bfloat16>(multiply_add(splat<N>(1.0f), inverse, bfloat16(-2.0f)));
  const auto square = multiply<bfloat16>(x, x), cube = multiply<bfloat16>(square, x);
  const auto p = multiply_add(splat<N>(-0.3325f), square, bfloat16(0.1168f));
  const auto near = convert<bfloat16>(multiply_add(x, cube, convert<bfloat16>(p)));
  const auto signed_far = aie::select(far, aie::neg(far), aie::lt(x, bfloat16(0.0f)));
  return aie::select(near, signed_far, aie::gt(size, bfloat16(0.6f)));
}

template <unsigned N> NOINLINE vec<float, N> tanh_float32(const vec<float, N> x) {
  vec<float, N> power;
  const auto size = aie::min(absolute(x), 10.0f), y = reduced_exp(aie::add(size, size), power);
  const auto scaled = aie::sub(times_power_of_two(aie::add(y, 1.0f), power), 1.0f);
  const auto expm1 = aie::select(y, scaled, aie::gt(power, rounder));
  const auto t = divide_float32(expm1, aie::add(expm1, 2.0f));
  return aie::select(aie::select(x, t, aie::gt(x, 0.0f)), aie::neg(t), aie::lt(x, 0.0f));
}

// Returns some rows of a matrix as one vector.
template <unsigned Rows, unsigned Columns, bool Aligned, typename T>
INLINE vec<T, Rows * Columns> load_rows(const T *from, int stride) {
  if constexpr (Rows == 1) {
    return load_every<Columns, 1, Aligned>(from);
  } else {
    return aie::concat(load_rows<Rows / 2, Columns, Aligned>(from, stride),
                       load_rows<Rows / 2, Columns, Aligned>(from + Rows / 2 * stride, stride));
  }
}

// Returns two blocks of a matrix that lie side by side.
template <unsigned Rows, unsigned Columns, bool Aligned, typename T>
INLINE auto load_blocks(const T *from, int stride) {
  const auto top = load_rows<Rows / 2, 2 * Columns, Aligned>(from, stride);
  const auto bottom = load_rows<Rows / 2, 2 * Columns, Aligned>(from + Rows / 2 * stride, stride);
  return aie::interleave_unzip(top, bottom, Columns);
}

template <unsigned Columns, bool Aligned, unsigned Row = 0, typename T, unsigned N>
INLINE void store_rows(T *to, int stride, const vec<T, N> &block) {
  if constexpr (Aligned)
    aie::store_v(to, block.template extract<Columns>(Row));
  else
    aie::store_unaligned_v(to, block.template extract<Columns>(Row));
  if constexpr (Row + 1 < N / Columns)
    store_rows<Columns, Aligned, Row + 1>(to + stride, stride, block);
}
