// flip_normalize in CUDA. A planar row is one run for each channel, and an interleaved row is one.
#include <cstdint>

#include "core/tiles.h"
#include "images/cuda_runs.h"
#include "images/formulas.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

template <class From, class To>
WARPBOX_KERNEL normalize_kernel(const FlipNormalize job, const RowTiling tiling,
                                const Extent extent) {
  using Real = NormalizeReal<From, To>;
  __shared__ Runs runs;
  __shared__ bool mirrored[kBlockThreads];
  __shared__ Real offset[FlipNormalize::kMostChannels];
  __shared__ Real factor[FlipNormalize::kMostChannels];

  const auto channels = static_cast<int>(job.from.size[1]);
  const int64_t height = job.from.size[2];
  const int64_t width = job.from.size[3];
  const int from_runs = is_interleaved(job.from) ? 1 : channels;
  const int to_runs = is_interleaved(job.to) ? 1 : channels;
  const int rows = tile_extent(job.from.size[0] * height, tiling.first_row(), tiling.rows);
  const int64_t first = tiling.first_pixel();
  const int pixels = tile_extent(width, first, tiling.pixels);

  if (const int channel = thread_in_block(); channel < channels) {
    offset[channel] = static_cast<Real>(job.offset[channel]);
    factor[channel] = static_cast<Real>(job.factor[channel]);
  }
  const int most_runs = max(from_runs, to_runs);
  if (const int line = thread_in_block() / most_runs; line < rows) {
    const int channel = thread_in_block() % most_runs;
    const int64_t sample = (tiling.first_row() + line) / height;
    const int64_t row = (tiling.first_row() + line) % height;
    if (channel == 0) mirrored[line] = job.hflip[sample];
    if (channel < from_runs) {
      runs.sources[line * from_runs + channel] = reinterpret_cast<const uint8_t*>(
          job.from.at<From>(sample, channel, job.vflip[sample] ? height - 1 - row : row,
                            job.hflip[sample] ? width - first - pixels : first));
    }
    if (channel < to_runs) {
      runs.targets[line * to_runs + channel] =
          reinterpret_cast<uint8_t*>(job.to.at<To>(sample, channel, row, first));
    }
  }
  const int from_step = channels / from_runs;
  const int to_step = channels / to_runs;
  const int from_bytes = pixels * from_step * int{sizeof(From)};
  runs.stage(rows * from_runs, from_bytes, extent);

  runs.write<To>(rows * to_runs, pixels * to_step, [&](int run, int element) {
    const int line = run / to_runs;
    const int direction = mirrored[line] ? -1 : 1;
    int pixel = mirrored[line] ? pixels - 1 - element / to_step : element / to_step;
    int channel = run % to_runs + element % to_step;
    return [=]() mutable {
      const From* source = from_runs == 1
                               ? runs.staged<From>(line, from_bytes) + channel
                               : runs.staged<From>(line * from_runs + channel, from_bytes);
      const Real value =
          normalize(widen<Real>(source[pixel * from_step]), offset[channel], factor[channel]);
      if (to_step > 1) channel = channel + 1 == channels ? 0 : channel + 1;
      if (to_step == 1 || channel == 0) pixel += direction;
      return narrow<To>(value);
    };
  });
}

}  // namespace

void run(Cuda cuda, const FlipNormalize& job) {
  const auto channels = static_cast<int>(job.from.size[1]);
  const int from_runs = is_interleaved(job.from) ? 1 : channels;
  const RowTiling tiling(job.from.size[0] * job.from.size[2], job.from.size[3],
                         channels / from_runs * element_size(job.from.dtype), from_runs,
                         is_interleaved(job.to) ? from_runs : channels);
  visit_types(job, [&]<class From, class To>(From, To) {
    launch(normalize_kernel<From, To>, tiling.blocks, kBlockThreads, 0, cuda.stream, job, tiling,
           extent_of(job.from));
  });
}

}  // namespace warpbox
