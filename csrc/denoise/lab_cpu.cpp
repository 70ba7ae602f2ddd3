// To and from Lab on the CPU.
#include <cstdint>

#include "denoise/cpu_levels.h"
#include "denoise/jobs.h"
#include "denoise/lab.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

void convert_row(const ConvertLab& job, int64_t row) {
  for (int64_t column = 0; column < job.from.size[1]; column += kLanes<float>) {
    const int count = tile_extent(job.from.size[1], column, kLanes<float>);
    Array<Vector<float>, 3> colour;
    for (int c = 0; c < 3; ++c) {
      colour[c] = load_levels(job.from.at<uint8_t>(row, column, c), job.from.stride[1], count);
    }
    colour = job.to_lab ? lab_from_bgr(colour) : bgr_from_lab(colour);
    for (int c = 0; c < 3; ++c) {
      store_levels(job.to.at<uint8_t>(row, column, c), job.to.stride[1], colour[c], count);
    }
  }
}

}  // namespace

void run(Cpu cpu, const ConvertLab& job) {
  constexpr int64_t kPixelsPerThread = 4096;
  cpu.parallel_for(job.from.size[0], kPixelsPerThread / job.from.size[1],
               [&](int64_t begin, int64_t end) {
                 for (int64_t row = begin; row < end; ++row) convert_row(job, row);
               });
}

}  // namespace warpbox
