// Converts pixels between sRGB and Lab (see lab.h) on the CPU, a pixel to each SIMD lane.
#include <cstdint>

#include "core/tiles.h"
#include "denoise/cpu_levels.h"
#include "denoise/jobs.h"
#include "denoise/lab.h"

namespace warpbox {
namespace {

void convert_row(const View<2>& from, const MutableView<2>& to, bool to_lab) {
  for (int64_t column = 0; column < from.size[0]; column += kLanes<float>) {
    const int count = tile_extent(from.size[0], column, kLanes<float>);
    Array<Vector<float>, 3> colour;
    for (int c = 0; c < 3; ++c) {
      colour[c] = load_levels(from.at<uint8_t>(column, c), from.stride[0], count);
    }
    colour = to_lab ? lab_from_bgr(colour) : bgr_from_lab(colour);
    for (int c = 0; c < 3; ++c) {
      store_levels(to.at<uint8_t>(column, c), to.stride[0], colour[c], count);
    }
  }
}

}  // namespace

void run(Cpu cpu, const ConvertLab& job) {
  constexpr int64_t kPixelsPerThread = 4096;
  const int64_t height = job.from.size[1];
  const auto convert_rows = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      convert_row(job.from[row / height][row % height], job.to[row / height][row % height],
                  job.to_lab);
    }
  };
  cpu.parallel_for(job.from.size[0] * height, kPixelsPerThread / job.from.size[2], convert_rows);
}

}  // namespace warpbox
