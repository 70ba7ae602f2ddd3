// The work that the image operators hand to their kernels. No job is empty.
//
// Each works on rows that are dense, at any pitch and alignment. `from` and `to` do not overlap.
#pragma once

#include <cstdint>

#include "core/job.h"
#include "core/portability.h"
#include "core/view.h"

namespace warpbox {

// A bool for each sample. An absent one has the value `otherwise` for all.
struct SampleMask {
  View<1> flags;
  bool otherwise;

  WARPBOX_INLINE bool operator[](int64_t sample) const {
    return flags ? *flags.at<uint8_t>(sample) != 0 : otherwise;
  }
};

// Moves bytes, whatever they mean. Samples that are not chosen are copied.
struct Flip {
  static constexpr int kMostPixelBytes = 1024;

  View<4> from;  // [samples, planes, rows, bytes]
  MutableView<4> to;
  int pixel_bytes;
  bool reverse_rows;
  bool reverse_pixels;
  SampleMask chosen{{}, true};
};
WARPBOX_DECLARE_KERNELS(Flip);

enum class Activation : uint8_t { kNone, kRelu, kRelu6, kLeakyRelu };

struct ScaleOptions {
  double scale = 1;
  double bias = 0;
  bool bias_after_scale = true;
  Activation activation = Activation::kNone;
  double negative_slope = 0;
};

struct Scale {
  ScaleOptions options;
  View<3> from;       // [planes, rows, elements], of any dtype. It may be the very same as `to`.
  MutableView<3> to;  // of any dtype
};
WARPBOX_DECLARE_KERNELS(Scale);

// All three are dense, and of one floating-point dtype.
struct ScaleBackward {
  ScaleOptions options;
  View<1> x;
  View<1> grad_result;
  MutableView<1> grad_x;
};
WARPBOX_DECLARE_KERNELS(ScaleBackward);

// to = (from - offset) * factor, channel by channel. The rows of each side are planar (adjacent
// elements are pixels) or interleaved (they are channels, and pixels are dense).
struct FlipNormalize {
  // They travel as kernel arguments: copying them to a GPU would break graph capture.
  static constexpr int kMostChannels = 64;

  View<4> from;       // [N, C, H, W], uint8 or floating-point
  MutableView<4> to;  // floating-point
  SampleMask hflip;
  SampleMask vflip;
  double offset[kMostChannels] = {};
  double factor[kMostChannels] = {};
};
WARPBOX_DECLARE_KERNELS(FlipNormalize);

}  // namespace warpbox
