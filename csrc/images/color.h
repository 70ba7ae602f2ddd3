// The job of cvtColor, and its formula for the CPU and CUDA alike.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/job.h"
#include "core/math.h"
#include "core/view.h"

namespace warpbox {

// Between grey, colour, and colour with alpha: 1, 3 and 4 channels. A new alpha is opaque.
struct ConvertColor {
  static constexpr int kAlpha = 3;

  // For a result in colour: which channel of the source a channel copies, or -1 for a new alpha.
  WARPBOX_INLINE int source_of(int channel) const {
    if (channel == kAlpha) return from.size[2] > kAlpha ? kAlpha : -1;
    if (from.size[2] == 1) return 0;
    return swap_red_and_blue ? 2 - channel : channel;
  }

  View<3> from;       // [H, W, C] with dense pixels: uint8, uint16 or float
  MutableView<3> to;  // of the same dtype
  // For a grey result, whether the source is RGB and not BGR.
  bool swap_red_and_blue;
};
WARPBOX_DECLARE_KERNELS(ConvertColor);

template <class Visitor>
void visit_color_type(const ConvertColor& job, const Visitor& visitor) {
  if (job.from.dtype == DType::kUInt8) return visitor(uint8_t{});
  job.from.dtype == DType::kUInt16 ? visitor(uint16_t{}) : visitor(float{});
}

template <class Stored>
constexpr Stored kOpaque = std::is_integral_v<Stored> ? std::numeric_limits<Stored>::max() : 1;

// The luma of ITU-R BT.601. For integers the weights have 15 bits and a tie rounds up, as in
// OpenCV.
template <class Stored, class V>
WARPBOX_INLINE V luma(V blue, V green, V red) {
  if constexpr (std::is_integral_v<Stored>) {
    return (blue * 3735 + green * 19235 + red * 9798 + 0.5F) * 0x1p-15F;
  } else {
    return blue * 0.114F + green * 0.587F + red * 0.299F;
  }
}

}  // namespace warpbox
