// The work that the denoisers hand to their kernels. No job is empty.
//
// Images are [images, rows, columns, channels] of uint8, with any strides. `from` and `to` do not
// overlap.
#pragma once

#include <cstdint>

#include "core/job.h"
#include "core/view.h"

namespace warpbox {

// OpenCV's border modes, with its numbers.
enum class Border : uint8_t { kZero, kReplicate, kReflect, kWrap, kReflect101 };

struct NonLocalMeans {
  static constexpr int kMostChannels = 3;
  // Keeps the sum down a block's column exact in a float, and the whole block's in an int32.
  static constexpr int kMostBlockRadius = 31;
  static constexpr int kMostSearchRadius = 127;

  View<4> from;
  MutableView<4> to;
  int search_radius;
  int block_radius;
  Border border;
  // A weight is 2 to the power of these times the squared difference of two blocks, and times
  // their squared distance. Neither is positive.
  float per_difference;
  float per_distance;
};
WARPBOX_DECLARE_KERNELS(NonLocalMeans);

// Between sRGB, stored as BGR, and OpenCV's 8-bit Lab.
struct ConvertLab {
  View<4> from;
  MutableView<4> to;
  bool to_lab;
};
WARPBOX_DECLARE_KERNELS(ConvertLab);

}  // namespace warpbox
