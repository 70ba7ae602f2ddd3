// The job of resize_normalize and letterbox, and its formulas for the CPU and CUDA alike.
#pragma once

#include <cstdint>

#include "core/math.h"
#include "core/tiles.h"
#include "images/jobs.h"

namespace warpbox {

// What is read of one image, and where it lands. It is small, to travel as a kernel's argument.
struct Placement {
  const void* pixels;
  int64_t channel_stride, row_stride, column_stride;
  int source_width, source_height;
  int x, y, width, height;
};

struct ResizeOptions {
  // A longer side would make the weights of Taps<float> inexact.
  static constexpr int kMostSide = 1 << 22;
  static constexpr int kMostChannels = 4;

  DType source_dtype;
  MutableView<4> to;    // [N, C, H, W], with planar or interleaved rows
  MutableView<2> maps;  // [N, 4] float, or absent
  SampleMask hflip, vflip;
  bool antialias;
  bool reverse_channels;
  // In the result's order of channels. `fill` is in the source's units.
  double offset[kMostChannels] = {}, factor[kMostChannels] = {}, fill = 0;

  WARPBOX_INLINE int channels() const { return static_cast<int>(to.size[1]); }
  WARPBOX_INLINE int source_channel(int channel) const {
    return reverse_channels ? channels() - 1 - channel : channel;
  }
  WARPBOX_INLINE DType precision() const {
    return source_dtype == DType::kDouble ? source_dtype : to.dtype;
  }
};

struct Resize : ResizeOptions {
  const Placement* placements;  // N of them, in host memory
};
WARPBOX_DECLARE_KERNELS(Resize);

// Calls `visitor` with a value of one of the types that can be resized. Only mats have 16-bit
// integers.
WARPBOX_CALLS_EITHER_SIDE
template <class Visitor>
WARPBOX_INLINE void visit_resizable(DType dtype, const Visitor& visitor) {
  if (dtype == DType::kUInt8) return visitor(uint8_t{});
  if (dtype == DType::kUInt16) return visitor(uint16_t{});
  if (dtype == DType::kInt16) return visitor(int16_t{});
  visit_floating(dtype, visitor);
}

// The source pixels that make one pixel of the result, along one axis: those under a triangle
// (tent) filter about its centre. The triangle reaches one source pixel to each side, or with
// antialiasing one pixel of the result if that is more. Weights are scaled to a sum of 1.
//
// Lengths are in units of 1 / (2 * size) source pixels. That makes them whole numbers, so positions
// do not drift along a wide image, and no tap has a weight of 0 through which a NaN could spread.
template <class Real>
struct Taps {
  WARPBOX_INLINE static Taps of(int pixel, int source_size, int size, bool antialias) {
    const int64_t step = 2 * int64_t{size};
    const int64_t reach = antialias ? max(step, 2 * int64_t{source_size}) : step;
    const int64_t centre = (2 * int64_t{pixel} + 1) * source_size - size;
    const auto first = static_cast<int>(max<int64_t>(centre - reach + step, 0) / step);
    const auto end = static_cast<int>(min<int64_t>(ceil_div(centre + reach, step), source_size));
    if (end - first == 1) return {first, 1, 0, 0, 1, 1};

    const int64_t start = first * step - centre;
    int64_t total = 0;
    WARPBOX_DO_NOT_UNROLL
    for (int64_t at = start; at < end * step - centre; at += step) total += reach - max(at, -at);
    return {first,
            end - first,
            static_cast<Real>(start),
            static_cast<Real>(step),
            static_cast<Real>(reach),
            1 / static_cast<Real>(total)};
  }

  // No pixel has more.
  static constexpr int64_t most(int64_t source_size, int64_t size) {
    return 2 * ceil_div(source_size, size) + 1;
  }

  WARPBOX_INLINE Real whole_weight(int tap) const {
    return reach - absolute(start + static_cast<Real>(tap) * step);
  }
  WARPBOX_INLINE Real weight(int tap) const { return whole_weight(tap) * scale; }

  int first, count;
  Real start, step, reach, scale;
};

// Writes (sx, sy, dx, dy), which takes a point of the source to the result.
WARPBOX_INLINE void write_map(const ResizeOptions& job, int64_t sample, const Placement& image) {
  const bool mirrored = job.hflip[sample];
  const bool upside_down = job.vflip[sample];
  float* map = job.maps.at<float>(sample);
  map[0] = static_cast<float>(mirrored ? -image.width : image.width) /
           static_cast<float>(image.source_width);
  map[1] = static_cast<float>(upside_down ? -image.height : image.height) /
           static_cast<float>(image.source_height);
  map[2] = static_cast<float>(image.x + (mirrored ? image.width : 0));
  map[3] = static_cast<float>(image.y + (upside_down ? image.height : 0));
}

}  // namespace warpbox
