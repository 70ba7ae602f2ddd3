// One channel of up to a vector's worth of pixels, `stride` bytes apart, as floats.
#pragma once

#include <cstdint>

#include "core/cpu/convert.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

WARPBOX_INLINE Vector<float> load_levels(const uint8_t* from, int64_t stride, int count) {
  if (stride == 1) return load_widened<float>(from, count);
  uint8_t levels[kLanes<float>] = {};
  for (int lane = 0; lane < count; ++lane) levels[lane] = from[lane * stride];
  return load_widened<float>(levels);
}

WARPBOX_INLINE void store_levels(uint8_t* to, int64_t stride, Vector<float> values, int count) {
  if (stride == 1) return store_narrowed(to, values, count);
  const auto levels = narrow_lanes<uint8_t>(values);
  for (int lane = 0; lane < count; ++lane) to[lane * stride] = levels[lane];
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
