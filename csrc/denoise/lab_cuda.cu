// Converts pixels between sRGB and Lab (see lab.h) in CUDA, a pixel to a thread.
#include <cstdint>

#include "core/convert.h"
#include "core/cuda/launch.h"
#include "core/tiles.h"
#include "denoise/jobs.h"
#include "denoise/lab.h"

namespace warpbox {
namespace {

WARPBOX_KERNEL lab_kernel(const ConvertLab job) {
  const auto [images, height, width, channels] = job.from.size;
  const int64_t image = thread_in_grid() / width / height;
  const int64_t row = thread_in_grid() / width % height;
  const int64_t column = thread_in_grid() % width;
  if (image >= images) return;
  Array<float, 3> colour;
  WARPBOX_UNROLL
  for (int c = 0; c < 3; ++c) colour[c] = *job.from.at<uint8_t>(image, row, column, c);
  colour = job.to_lab ? lab_from_bgr(colour) : bgr_from_lab(colour);
  WARPBOX_UNROLL
  for (int c = 0; c < 3; ++c)
    *job.to.at<uint8_t>(image, row, column, c) = narrow<uint8_t>(colour[c]);
}

}  // namespace

void run(Cuda cuda, const ConvertLab& job) {
  const int64_t pixels = job.from.size[0] * job.from.size[1] * job.from.size[2];
  launch(lab_kernel, ceil_div(pixels, kBlockThreads), kBlockThreads, 0, cuda.stream, job);
}

}  // namespace warpbox
