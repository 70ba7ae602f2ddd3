// flip_normalize in CUDA: (pixel - offset) * factor for each channel, with flips and a change of
// layout. A block stages pieces of rows in shared memory (see cuda_segments.h). A planar row is one
// segment for each channel, and an interleaved row is one for all.
#include <cstdint>
#include <type_traits>

#include "core/tiles.h"
#include "images/cuda_segments.h"
#include "images/formulas.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

// One channel of one staged row: where its pixels lie, in the result's order, and its constants.
template <class Real>
struct alignas(16) ChannelOfRow {
  int start, step;  // in bytes
  Real offset, factor;

  template <class From>
  __device__ __forceinline__ Real normalized(const Segments& segments, int pixel) const {
    return normalize(widen<Real>(*segments.staged<From>(start + pixel * step)), offset, factor);
  }
};

// kInterleaved is how many channels a target segment has, or 0 to find that out at run time.
template <class From, class To, int kInterleaved>
WARPBOX_KERNEL normalize_kernel(const FlipNormalize job, const RowTiling tiling,
                                const Extent extent) {
  using Real = NormalizeReal<From, To>;
  __shared__ Segments segments;
  __shared__ ChannelOfRow<Real> table[kBlockThreads];

  const auto channels = static_cast<int>(job.from.size[1]);
  const int64_t height = job.from.size[2];
  const int64_t width = job.from.size[3];
  const int from_channels = is_interleaved(job.from) ? channels : 1;  // of one segment
  const int to_channels = kInterleaved > 0 ? kInterleaved : channels;
  const int rows = tile_extent(job.from.size[0] * height, tiling.first_row(), tiling.rows);
  const int64_t first_pixel = tiling.first_pixel();
  const int pixels = tile_extent(width, first_pixel, tiling.pixels);
  const int pixel_bytes = from_channels * int{sizeof(From)};

  if (const int thread = thread_in_block(); thread < rows * channels) {
    const int channel = thread % channels;
    const int64_t sample = (tiling.first_row() + thread / channels) / height;
    const int64_t row = tiling.first_row() + thread / channels - sample * height;
    const bool mirrored = job.hflip[sample];
    const int place_in_pixel = channel % from_channels;
    const auto* source = reinterpret_cast<const uint8_t*>(job.from.at<From>(
        sample, channel - place_in_pixel, job.vflip[sample] ? height - 1 - row : row,
        mirrored ? width - first_pixel - pixels : first_pixel));
    if (place_in_pixel == 0) segments.sources[thread / from_channels] = source;
    if (channel % to_channels == 0) {
      segments.targets[thread / to_channels] =
          reinterpret_cast<uint8_t*>(job.to.at<To>(sample, channel, row, first_pixel));
    }
    const int start = Segments::start_of(thread / from_channels, pixels * pixel_bytes, source) +
                      place_in_pixel * int{sizeof(From)};
    table[thread] = {mirrored ? start + (pixels - 1) * pixel_bytes : start,
                     mirrored ? -pixel_bytes : pixel_bytes, static_cast<Real>(job.offset[channel]),
                     static_cast<Real>(job.factor[channel])};
  }
  segments.stage(rows * channels / from_channels, pixels * pixel_bytes, extent);

  constexpr int kWidth = kChunkBytes / sizeof(To);
  segments.write<To>(
      rows * channels / to_channels, pixels * to_channels, [&](int segment, int first) {
        // Elements that are a pixel apart share an entry of the table, so it is read once for them
        // all.
        constexpr int kEntries = kInterleaved > 0 && kInterleaved < kWidth ? kInterleaved : kWidth;
        Array<To, kWidth> values;
        WARPBOX_UNROLL
        for (int entry = 0; entry < kEntries; ++entry) {
          // Counting from a few pixels earlier keeps the number positive.
          const auto element = static_cast<unsigned>(first + entry + kWidth * to_channels);
          const ChannelOfRow<Real>& channel = table[segment * to_channels + element % to_channels];
          int pixel = static_cast<int>(element / to_channels) - kWidth;
          WARPBOX_UNROLL
          for (int e = entry; e < kWidth; e += kEntries, ++pixel) {
            values[e] = narrow<To>(
                channel.template normalized<From>(segments, min(max(pixel, 0), pixels - 1)));
          }
        }
        return values;
      });
}

template <class From, class To>
auto choose_kernel(int to_channels) {
  if (to_channels == 1) return normalize_kernel<From, To, 1>;
  if constexpr (std::is_same_v<From, uint8_t>) {  // as decoded photographs are
    if (to_channels == 3) return normalize_kernel<From, To, 3>;
    if (to_channels == 4) return normalize_kernel<From, To, 4>;
  }
  return normalize_kernel<From, To, 0>;
}

}  // namespace

void run(Cuda cuda, const FlipNormalize& job) {
  const auto channels = static_cast<int>(job.from.size[1]);
  const int from_segments = is_interleaved(job.from) ? 1 : channels;
  const RowTiling tiling(job.from.size[0] * job.from.size[2], job.from.size[3],
                         channels / from_segments * element_size(job.from.dtype), from_segments,
                         channels);
  visit_types(job, [&]<class From, class To>(From, To) {
    launch(choose_kernel<From, To>(is_interleaved(job.to) ? channels : 1), tiling.blocks,
           kBlockThreads, 0, cuda.stream, job, tiling, extent_of(job.from));
  });
}

}  // namespace warpbox
