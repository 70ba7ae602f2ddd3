// Non-local means (Buades, Coll and Morel, 2005) in CUDA, by the box filter that means_cpu.cpp
// describes.
//
// A first kernel copies the image with its border, a pixel to a word. In the second, a thread block
// walks down a strip of the image, a thread to a column, with a batch of 32 offsets of the search
// window. For each offset a thread keeps the running sum of its column's squared differences.
// Prefix sums across the threads turn those into the sums of whole blocks of pixels.
#include <cstdint>

#include "core/convert.h"
#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/tiles.h"
#include "denoise/formulas.h"
#include "denoise/jobs.h"

namespace warpbox {
namespace {

constexpr int kBatch = kWarpSize;
constexpr int kWarps = kBlockThreads / kWarpSize;
constexpr int kWeightSlot = NonLocalMeans::kMostChannels;

// A pixel's weighted sum of each channel, and its sum of weights.
using Totals = Array<float, kWeightSlot + 1>;

struct Strips {
  int rows, columns;
  int64_t down, across;  // how many an image has
  // Each image and its border, a pixel to a word, as wide as the last strip's threads read.
  uint32_t* padded;
  int64_t padded_rows, pitch;
  float* totals;
};

WARPBOX_KERNEL pad_kernel(const NonLocalMeans job, const Strips strips) {
  const int64_t place = thread_in_grid();
  const int64_t image = place / strips.pitch / strips.padded_rows;
  if (image >= job.from.size[0]) return;
  const int halo = job.search_radius + job.block_radius;
  const int64_t row =
      inside(place / strips.pitch % strips.padded_rows - halo, job.from.size[1], job.border);
  const int64_t column = inside(place % strips.pitch - halo, job.from.size[2], job.border);
  uint32_t word = 0;
  for (int c = 0; row >= 0 && column >= 0 && c < job.from.size[3]; ++c) {
    word |= uint32_t{*job.from.at<uint8_t>(image, row, column, c)} << 8 * c;
  }
  strips.padded[place] = word;
}

__device__ __forceinline__ uint32_t squared_difference(uint32_t pixel, uint32_t other) {
  const uint32_t differences = __vabsdiffu4(pixel, other);
  return __dp4a(differences, differences, 0U);
}

// A block's shared memory.
struct Batch {
  int64_t shift[kBatch];
  float of_distance[kBatch];
  // Thread t's column is at t + 1, after a 0. The odd length also spreads rows over the banks.
  uint32_t sums[kBatch][kBlockThreads + 1];
  uint32_t part_sums[kWarps][kBatch];

  // Takes the offsets from number `first` on. The last batch is filled up with offsets that weigh
  // nothing.
  __device__ void choose(const NonLocalMeans& job, int64_t pitch, int first) {
    if (const int slot = thread_in_block(); slot < kBatch) {
      const int side = 2 * job.search_radius + 1;
      const int dy = (first + slot) / side - job.search_radius;
      const int dx = (first + slot) % side - job.search_radius;
      const bool spare = dy > job.search_radius;
      shift[slot] = spare ? 0 : dy * pitch + dx;
      of_distance[slot] = spare ? kLeastExponent : distance_exponent(job, dy, dx);
      sums[slot][0] = 0;
    }
    __syncthreads();
  }

  // A two-pass (reduce, then scan) prefix sum along each offset's row. Each lane takes one offset,
  // and each warp a part of the columns.
  __device__ void take_prefix_sums() {
    const int slot = thread_in_block() % kWarpSize;
    const int warp = thread_in_block() / kWarpSize;
    uint32_t* part = &sums[slot][1 + warp * kWarpSize];
    __syncthreads();
    uint32_t sum = 0;
    for (int column = 0; column < kWarpSize; ++column) sum += part[column];
    part_sums[warp][slot] = sum;
    __syncthreads();
    sum = 0;
    for (int earlier = 0; earlier < warp; ++earlier) sum += part_sums[earlier][slot];
    for (int column = 0; column < kWarpSize; ++column) part[column] = sum += part[column];
    __syncthreads();
  }

  // For the pixel whose block begins at this thread's column.
  template <int kChannels>
  __device__ void add_weighted(const NonLocalMeans& job, const uint32_t* pixel,
                               Totals& totals) const {
    const int first = thread_in_block();
    for (int slot = 0; slot < kBatch; ++slot) {
      const uint32_t block = sums[slot][first + 2 * job.block_radius + 1] - sums[slot][first];
      const float weight =
          block_weight(static_cast<float>(block), job.per_difference, of_distance[slot]);
      const uint32_t other = pixel[shift[slot]];
      WARPBOX_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        totals[c] = multiply_add(weight, static_cast<float>(other >> 8 * c & 0xFFU), totals[c]);
      }
      totals[kWeightSlot] += weight;
    }
  }
};

template <int kChannels>
WARPBOX_KERNEL means_kernel(const NonLocalMeans job, const Strips strips) {
  __shared__ Batch batch;
  const int thread = thread_in_block();
  const int64_t image = blockIdx.x / strips.across / strips.down;
  const int64_t top = blockIdx.x / strips.across % strips.down * strips.rows;
  const int64_t column = blockIdx.x % strips.across * strips.columns + thread;
  const int rows = tile_extent(job.from.size[1], top, strips.rows);
  const bool has_pixel = thread < strips.columns && column < job.from.size[2];
  const int offsets = (2 * job.search_radius + 1) * (2 * job.search_radius + 1);
  const int reach = 2 * job.block_radius;

  for (int first = 0; first < offsets; first += kBatch) {
    batch.choose(job, strips.pitch, first);
    Array<uint32_t, kBatch> column_sums{};
    const uint32_t* entering =
        strips.padded + (image * strips.padded_rows + top + job.search_radius) * strips.pitch +
        column + job.search_radius;
    for (int y = -reach; y < rows; ++y, entering += strips.pitch) {
      WARPBOX_UNROLL
      for (int slot = 0; slot < kBatch; ++slot) {
        column_sums[slot] += squared_difference(*entering, entering[batch.shift[slot]]);
      }
      if (y < 0) continue;
      const uint32_t* leaving = entering - reach * strips.pitch;
      WARPBOX_UNROLL
      for (int slot = 0; slot < kBatch; ++slot) {
        batch.sums[slot][thread + 1] = column_sums[slot];
        column_sums[slot] -= squared_difference(*leaving, leaving[batch.shift[slot]]);
      }
      batch.take_prefix_sums();
      if (has_pixel) {
        float* saved =
            strips.totals +
            ((image * job.from.size[1] + top + y) * job.from.size[2] + column) * (kWeightSlot + 1);
        Totals totals = first == 0 ? Totals{} : load_pack<kWeightSlot + 1>(saved);
        batch.add_weighted<kChannels>(job, leaving + job.block_radius * (strips.pitch + 1), totals);
        if (first + kBatch < offsets) {
          store_pack(saved, totals);
        } else {
          WARPBOX_UNROLL
          for (int c = 0; c < kChannels; ++c) {
            *job.to.at<uint8_t>(image, top + y, column, c) =
                narrow<uint8_t>(totals[c] / totals[kWeightSlot]);
          }
        }
      }
      __syncthreads();
    }
  }
}

// A strip first spends `reach` rows on filling its sums, so it should be at least that tall. A GPU
// runs thread blocks in waves, and a last wave of a few takes as long as a full one (the tail
// effect). So strips grow until their number fills whole waves.
int strip_rows(Cuda cuda, int64_t height, int64_t across, int reach) {
  constexpr int kLeastRows = 16;
  const int least = max(kLeastRows, reach);
  const int64_t per_wave = int64_t{kLeastResidentBlocks} * cuda.multiprocessors;
  const int64_t waves = ceil_div(height, least) * across / per_wave;
  const int64_t down = waves * per_wave / across;
  return down == 0 ? least : max(least, static_cast<int>(ceil_div(height, down)));
}

}  // namespace

void run(Cuda cuda, const NonLocalMeans& job) {
  const auto [images, height, width, channels] = job.from.size;
  const int reach = 2 * job.block_radius;
  Strips strips{};
  strips.columns = kBlockThreads - reach;
  strips.across = ceil_div(width, strips.columns);
  strips.rows = strip_rows(cuda, height, images * strips.across, reach);
  strips.down = ceil_div(height, strips.rows);
  strips.padded_rows = height + reach + 2 * job.search_radius;
  strips.pitch = strips.across * strips.columns + reach + 2 * job.search_radius;
  const int64_t words = images * strips.padded_rows * strips.pitch;
  strips.padded = cuda.workspace->allocate<uint32_t>(words);
  strips.totals = cuda.workspace->allocate<float>(images * height * width * (kWeightSlot + 1));

  launch(pad_kernel, ceil_div(words, kBlockThreads), kBlockThreads, 0, cuda.stream, job, strips);
  const auto kernel = channels == 1   ? means_kernel<1>
                      : channels == 2 ? means_kernel<2>
                                      : means_kernel<3>;
  launch(kernel, images * strips.down * strips.across, kBlockThreads, 0, cuda.stream, job, strips);
}

}  // namespace warpbox
