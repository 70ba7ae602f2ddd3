// The ways in which a box is stored.
#pragma once

#include <cstdint>

#include "core/portability.h"

namespace warpbox {

// The letters name the coordinates in order: xy is a corner, cxcy the centre, wh the width and the
// height, and r an angle in degrees.
enum class BoxFormat : uint8_t { kXyxy, kXywh, kCxcywh, kXywhr, kCxcywhr };

WARPBOX_INLINE bool is_rotated(BoxFormat format) { return format >= BoxFormat::kXywhr; }

// 0 for a finite coordinate. Adding it carries a NaN to a result that would not use the coordinate.
template <class V>
WARPBOX_INLINE V nan_unless_finite(V coordinate) {
  return coordinate * 0;
}

}  // namespace warpbox
