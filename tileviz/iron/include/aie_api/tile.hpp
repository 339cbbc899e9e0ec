// aie::tile: the core on which a kernel runs.
#pragma once
#include "accum.hpp"

namespace aie {

struct tile_id {
  uint16_t row, col;
};

class tile {
public:
  static tile current() { return {}; }

  void set_rounding(rounding_mode mode) { aie::set_rounding(mode); }
  rounding_mode get_rounding() const { return aie::get_rounding(); }
  void set_saturation(saturation_mode mode) { aie::set_saturation(mode); }
  saturation_mode get_saturation() const { return aie::get_saturation(); }

  // The timer stands still: a call's time is estimated after it has run.
  uint64_t cycles() const { return 0; }

  template <bool Known = false> tile_id global_id() const {
    static_assert(Known, "a kernel cannot ask for its tile here; pass that as an argument");
    return {};
  }
  template <bool Known = false> tile_id id() const { return global_id<Known>(); }
};

} // namespace aie
