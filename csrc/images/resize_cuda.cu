// resize_normalize in CUDA: a gather. A block makes a tile of one image of the result. It first
// finds the taps of the tile's rows and columns, in shared memory. A thread then makes whole pixels
// of one column, so a warp reads and writes along rows, and neighbours share taps in the L1 cache.
#include <algorithm>
#include <cstdint>

#include "core/array.h"
#include "core/convert.h"
#include "core/cuda/launch.h"
#include "core/tiles.h"
#include "images/formulas.h"
#include "images/resize.h"

namespace warpbox {
namespace {

constexpr int kTileWidth = kWarpSize;
constexpr int kTileHeight = 32;
constexpr int kMostChannels = ResizeOptions::kMostChannels;

// The images' descriptions are an argument, as copying them to the GPU would break graph capture.
// A launch takes longer with more bytes of arguments, so there are two sizes.
constexpr int kFewImages = 32;
constexpr int kManyImages = 256;

template <class Real>
using Pixel = Array<Real, kMostChannels>;

// Sums down each column and then across, in the order of the CPU's two passes.
template <class From, class Real>
__device__ __forceinline__ Pixel<Real> filtered(const ResizeOptions& job, const Placement& image,
                                                const Taps<Real>& across, const Taps<Real>& down) {
  const int64_t channel_step = job.reverse_channels ? -image.channel_stride : image.channel_stride;
  const From* top = static_cast<const From*>(image.pixels) +
                    job.source_channel(0) * image.channel_stride + down.first * image.row_stride +
                    across.first * image.column_stride;
  Pixel<Real> sum{};
  WARPBOX_DO_NOT_UNROLL
  for (int x = 0; x < across.count; ++x, top += image.column_stride) {
    Pixel<Real> column{};
    const From* from = top;
    WARPBOX_DO_NOT_UNROLL
    for (int y = 0; y < down.count; ++y, from += image.row_stride) {
      const Real weight = down.weight(y);
      WARPBOX_UNROLL
      for (int c = 0; c < kMostChannels; ++c) {
        if (c >= job.channels()) continue;
        column[c] = multiply_add(widen<Real>(from[c * channel_step]), weight, column[c]);
      }
    }
    const Real weight = across.weight(x);
    WARPBOX_UNROLL
    for (int c = 0; c < kMostChannels; ++c) sum[c] = multiply_add(column[c], weight, sum[c]);
  }
  return sum;
}

template <class Real, int kImages>
WARPBOX_KERNEL resize_kernel(const ResizeOptions job, const Array<Placement, kImages> images,
                             const int64_t first_sample, const unsigned tiles_across,
                             const unsigned tiles_down) {
  __shared__ Taps<Real> taps[kTileWidth + kTileHeight];  // None for a pixel outside the place.

  const unsigned tile_row = blockIdx.x / tiles_across;
  const auto left = static_cast<int>(blockIdx.x % tiles_across) * kTileWidth;
  const auto top = static_cast<int>(tile_row % tiles_down) * kTileHeight;
  const auto index = static_cast<int>(tile_row / tiles_down);
  const Placement image = images[index];
  const int64_t sample = first_sample + index;
  const int thread = thread_in_block();

  if (thread < kTileWidth + kTileHeight) {
    const bool is_column = thread < kTileWidth;
    const int pixel = is_column ? left + thread - image.x : top + thread - kTileWidth - image.y;
    const int size = is_column ? image.width : image.height;
    const bool flipped = is_column ? job.hflip[sample] : job.vflip[sample];
    taps[thread] = pixel < 0 || pixel >= size
                       ? Taps<Real>{}
                       : Taps<Real>::of(flipped ? size - 1 - pixel : pixel,
                                        is_column ? image.source_width : image.source_height, size,
                                        job.antialias);
  }
  if (job.maps && thread == 0 && left == 0 && top == 0) write_map(job, sample, image);
  __syncthreads();

  const int x = left + thread % kTileWidth;
  if (x >= job.to.size[3]) return;
  const Taps<Real> across = taps[thread % kTileWidth];
  const int rows = tile_extent(job.to.size[2], top, kTileHeight);
  const auto fill = static_cast<Real>(job.fill);
  Pixel<Real> offset, factor;
  WARPBOX_UNROLL
  for (int c = 0; c < kMostChannels; ++c) {
    offset[c] = static_cast<Real>(job.offset[c]);
    factor[c] = static_cast<Real>(job.factor[c]);
  }
  WARPBOX_DO_NOT_UNROLL
  for (int row = thread / kTileWidth; row < rows; row += kBlockThreads / kTileWidth) {
    const Taps<Real> down = taps[kTileWidth + row];
    Pixel<Real> pixel{{fill, fill, fill, fill}};
    if (across.count > 0 && down.count > 0) {
      visit_resizable(job.source_dtype,
                      [&]<class From>(From) { pixel = filtered<From>(job, image, across, down); });
    }
    visit_resizable(job.to.dtype, [&]<class To>(To) {
      To* to = job.to.at<To>(sample, 0, top + row, x);
      WARPBOX_UNROLL
      for (int c = 0; c < kMostChannels; ++c) {
        if (c >= job.channels()) continue;
        to[c * job.to.stride[1]] = narrow<To>(normalize(pixel[c], offset[c], factor[c]));
      }
    });
  }
}

template <class Real, int kImages>
void launch_in_groups(Cuda cuda, const Resize& job) {
  const int64_t across = ceil_div(job.to.size[3], kTileWidth);
  const int64_t down = ceil_div(job.to.size[2], kTileHeight);
  for (int64_t first = 0; first < job.to.size[0]; first += kImages) {
    const int count = tile_extent(job.to.size[0], first, kImages);
    Array<Placement, kImages> images{};
    std::copy_n(job.placements + first, count, images.values);
    launch(resize_kernel<Real, kImages>, count * down * across, kBlockThreads, 0, cuda.stream,
           static_cast<const ResizeOptions&>(job), images, first, static_cast<unsigned>(across),
           static_cast<unsigned>(down));
  }
}

}  // namespace

void run(Cuda cuda, const Resize& job) {
  visit_real(job.precision(), [&]<class Real>(Real) {
    if (job.to.size[0] <= kFewImages) return launch_in_groups<Real, kFewImages>(cuda, job);
    launch_in_groups<Real, kManyImages>(cuda, job);
  });
}

}  // namespace warpbox
