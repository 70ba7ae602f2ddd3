#include "gpumat/type.h"

#include <algorithm>
#include <array>

#include "bridge/checks.h"
#include "gpumat/errors.h"

namespace warpbox::gpumat {
namespace {

constexpr std::array kDepths{at::kByte, at::kChar,  at::kUInt16, at::kShort,
                             at::kInt,  at::kFloat, at::kDouble, at::kHalf};
constexpr int64_t kDepthCount = kDepths.size();
// The step from one channel count to the next in OpenCV 5's codes. OpenCV 4's is kDepthCount.
constexpr int64_t kChannelStep = 32;
constexpr int64_t kLastDepthOfOpenCv5 = 12;

}  // namespace

Type Type::from_code(int64_t code) {
  require(code < kDepthCount || code > kLastDepthOfOpenCv5, "GpuMat",
          "type must mean the same in OpenCV 4 and 5, as warpbox.gpumat's constants do, but got ",
          code);
  if (code >= 0 && code < kChannelStep)
    return {kDepths[code % kDepthCount], code / kDepthCount + 1};
  require(code >= 0 && code < kChannelStep * kMostChannels && code % kChannelStep < kDepthCount,
          "GpuMat", "type must be a code such as CV_8UC3, but got ", code);
  return {kDepths[code % kChannelStep], code / kChannelStep + 1};
}

int64_t Type::code() const { return depth() + (channels - 1) * kChannelStep; }

int64_t Type::depth() const {
  const int64_t depth = std::ranges::find(kDepths, dtype) - kDepths.begin();
  if (depth == kDepthCount) {
    require(
        false, "GpuMat",
        "dtype must be uint8, int8, uint16, int16, int32, float16, float32 or float64, but got ",
        dtype_name(dtype));
  }
  require(channels >= 1 && channels <= kMostChannels, "GpuMat", "a pixel must have 1 to ",
          kMostChannels, " channels, but got ", channels);
  return depth;
}

}  // namespace warpbox::gpumat
