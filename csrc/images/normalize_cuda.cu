// flip_normalize in CUDA: (pixel - offset) * factor for each channel, with flips and a change of
// layout. A block stages pieces of rows in shared memory (see cuda_segments.h). A planar row is one
// segment for each channel, and an interleaved row is one for all.
#include <cstdint>

#include "core/tiles.h"
#include "images/cuda_segments.h"
#include "images/formulas.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

template <class From, class To>
WARPBOX_KERNEL normalize_kernel(const FlipNormalize job, const RowTiling tiling,
                                const Extent extent) {
  using Real = NormalizeReal<From, To>;
  __shared__ Segments segments;
  __shared__ bool mirrored[kBlockThreads];
  __shared__ Real offset[FlipNormalize::kMostChannels];
  __shared__ Real factor[FlipNormalize::kMostChannels];

  const auto channels = static_cast<int>(job.from.size[1]);
  const int64_t height = job.from.size[2];
  const int64_t width = job.from.size[3];
  const int from_segments = is_interleaved(job.from) ? 1 : channels;
  const int to_segments = is_interleaved(job.to) ? 1 : channels;
  const int rows = tile_extent(job.from.size[0] * height, tiling.first_row(), tiling.rows);
  const int64_t first = tiling.first_pixel();
  const int pixels = tile_extent(width, first, tiling.pixels);

  if (const int channel = thread_in_block(); channel < channels) {
    offset[channel] = static_cast<Real>(job.offset[channel]);
    factor[channel] = static_cast<Real>(job.factor[channel]);
  }
  const int most_segments = max(from_segments, to_segments);
  if (const int line = thread_in_block() / most_segments; line < rows) {
    const int channel = thread_in_block() % most_segments;
    const int64_t sample = (tiling.first_row() + line) / height;
    const int64_t row = (tiling.first_row() + line) % height;
    if (channel == 0) mirrored[line] = job.hflip[sample];
    if (channel < from_segments) {
      segments.sources[line * from_segments + channel] = reinterpret_cast<const uint8_t*>(
          job.from.at<From>(sample, channel, job.vflip[sample] ? height - 1 - row : row,
                            job.hflip[sample] ? width - first - pixels : first));
    }
    if (channel < to_segments) {
      segments.targets[line * to_segments + channel] =
          reinterpret_cast<uint8_t*>(job.to.at<To>(sample, channel, row, first));
    }
  }
  const int from_step = channels / from_segments;
  const int to_step = channels / to_segments;
  const int from_bytes = pixels * from_step * int{sizeof(From)};
  segments.stage(rows * from_segments, from_bytes, extent);

  segments.write<To>(rows * to_segments, pixels * to_step, [&](int segment, int element) {
    const int line = segment / to_segments;
    const int direction = mirrored[line] ? -1 : 1;
    int pixel = mirrored[line] ? pixels - 1 - element / to_step : element / to_step;
    int channel = segment % to_segments + element % to_step;
    return [=]() mutable {
      const From* source = from_segments == 1
                               ? segments.staged<From>(line, from_bytes) + channel
                               : segments.staged<From>(line * from_segments + channel, from_bytes);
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
  const int from_segments = is_interleaved(job.from) ? 1 : channels;
  const RowTiling tiling(job.from.size[0] * job.from.size[2], job.from.size[3],
                         channels / from_segments * element_size(job.from.dtype), from_segments,
                         is_interleaved(job.to) ? from_segments : channels);
  visit_types(job, [&]<class From, class To>(From, To) {
    launch(normalize_kernel<From, To>, tiling.blocks, kBlockThreads, 0, cuda.stream, job, tiling,
           extent_of(job.from));
  });
}

}  // namespace warpbox
