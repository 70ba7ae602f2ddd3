// The ways in which a box is stored.
#pragma once

#include <cstdint>

#include "core/portability.h"

namespace warpbox {

// The letters name the coordinates in order: xy is a corner, cxcy or cxcycz the centre, and wh or
// lwh the sizes. r is an angle in degrees, anticlockwise in an image. Rad and Deg are an angle in
// that unit the other way round: it turns the x axis toward the y axis.
enum class BoxFormat : uint8_t {
  kXyxy,
  kXywh,
  kCxcywh,
  kXywhr,
  kCxcywhr,
  kCxcywhRad,
  kCxcywhDeg,
  kCxcyczlwhRad,
};

WARPBOX_INLINE bool is_rotated(BoxFormat format) { return format >= BoxFormat::kXywhr; }

WARPBOX_INLINE bool begins_with_corner(BoxFormat format) {
  return format == BoxFormat::kXyxy || format == BoxFormat::kXywh || format == BoxFormat::kXywhr;
}

WARPBOX_INLINE int coordinate_count(BoxFormat format) {
  if (format == BoxFormat::kCxcyczlwhRad) return 7;
  return is_rotated(format) ? 5 : 4;
}

// 0 for a finite coordinate. Adding it carries a NaN to a result that would not use the coordinate.
template <class V>
WARPBOX_INLINE V nan_unless_finite(V coordinate) {
  return coordinate * 0;
}

}  // namespace warpbox
