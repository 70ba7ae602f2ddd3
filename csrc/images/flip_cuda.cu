// Flips in CUDA. A block stages pieces of rows in shared memory, and writes them out in the flipped
// order, so that both its reads and its writes coalesce. See cuda_segments.h.
#include <cstdint>

#include "core/tiles.h"
#include "images/cuda_segments.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

// kWords words of the bytes that begin `skip` bytes into `words`. Each takes one funnel shift.
template <int kWords>
__device__ __forceinline__ Array<uint32_t, kWords> skip_bytes(const uint32_t* words, int skip) {
  Array<uint32_t, kWords> result;
  WARPBOX_UNROLL
  for (int word = 0; word < kWords; ++word) {
    result[word] =
        static_cast<uint32_t>((uint64_t{words[word + 1]} << 32 | words[word]) >> 8 * skip);
  }
  return result;
}

// The chunk at byte `first` of a flipped segment of `bytes`, which is staged at `start`. Shared
// memory is read in whole words, since single bytes would take four times the instructions.
template <int kPixelBytes>
__device__ __forceinline__ Array<uint32_t, 4> chunk_of_bytes(const Segments& segments, int start,
                                                             int bytes, int first, bool mirrored) {
  // The whole pixels that cover a chunk, wherever in a pixel it begins.
  constexpr int kWindowBytes = round_up(kChunkBytes + kPixelBytes - 1, kPixelBytes);
  constexpr int kWords = ceil_div(kWindowBytes, 4);
  const int part =
      mirrored ? static_cast<unsigned>(first + kChunkBytes * kPixelBytes) % kPixelBytes : 0;
  const int offset = start + (mirrored ? bytes - (first - part) - kWindowBytes : first);
  const auto window = skip_bytes<kWords>(segments.staged<uint32_t>(offset & ~3), offset & 3);

  Array<uint32_t, 5> flipped{};
  WARPBOX_UNROLL
  for (int byte = 0; byte < kWindowBytes; ++byte) {
    const int source = kWindowBytes - kPixelBytes - byte + 2 * (byte % kPixelBytes);
    flipped[byte / 4] |= (window[source / 4] >> source % 4 * 8 & 0xFFU) << byte % 4 * 8;
  }
  if (mirrored) return skip_bytes<4>(flipped.values, part);
  return {window[0], window[1], window[2], window[3]};
}

// The same for any pixels, a Unit at a time. `first`, `count` and `pixel_units` count Units.
template <class Unit>
__device__ __forceinline__ auto chunk_of_units(const Unit* source, int count, int pixel_units,
                                               int first, bool mirrored) {
  constexpr int kWidth = kChunkBytes / sizeof(Unit);
  int part = (first + kWidth * pixel_units) % pixel_units;
  int place = mirrored ? count - pixel_units - first + 2 * part : first;
  Array<Unit, kWidth> units;
  WARPBOX_UNROLL
  for (int unit = 0; unit < kWidth; ++unit) {
    units[unit] = source[min(max(place++, 0), count - 1)];
    if (++part < pixel_units) continue;
    part = 0;
    place -= mirrored ? 2 * pixel_units : 0;
  }
  return units;
}

// Pixels, pitches and addresses are all multiples of Unit. kPixelBytes is the size of a grey or an
// RGB pixel of bytes, or else 0.
template <class Unit, int kPixelBytes = 0>
WARPBOX_KERNEL flip_kernel(const Flip job, const RowTiling tiling, const Extent extent) {
  __shared__ Segments segments;
  __shared__ bool mirrored[kBlockThreads];

  const auto [samples, planes, height, row_bytes] = job.from.size;
  const int rows = tile_extent(samples * planes * height, tiling.first_row(), tiling.rows);
  const int64_t first_byte = tiling.first_pixel() * job.pixel_bytes;
  const int bytes = tile_extent(row_bytes, first_byte, tiling.pixels * job.pixel_bytes);
  if (const int segment = thread_in_block(); segment < rows) {
    const int64_t row = (tiling.first_row() + segment) % height;
    const int64_t plane = (tiling.first_row() + segment) / height % planes;
    const int64_t sample = (tiling.first_row() + segment) / height / planes;
    const bool chosen = job.chosen[sample];
    mirrored[segment] = chosen && job.reverse_pixels;
    segments.sources[segment] =
        job.from.at<uint8_t>(sample, plane, chosen && job.reverse_rows ? height - 1 - row : row) +
        (mirrored[segment] ? row_bytes - first_byte - bytes : first_byte);
    segments.targets[segment] = job.to.at<uint8_t>(sample, plane, row) + first_byte;
  }
  segments.stage(rows, bytes, extent);

  const int count = bytes / int{sizeof(Unit)};
  segments.write<Unit>(rows, count, [&](int segment, int first) {
    const int start = Segments::start_of(segment, bytes, segments.sources[segment]);
    if constexpr (kPixelBytes > 0) {
      return chunk_of_bytes<kPixelBytes>(segments, start, bytes, first, mirrored[segment]);
    } else {
      return chunk_of_units(segments.staged<Unit>(start), count,
                            job.pixel_bytes / int{sizeof(Unit)}, first, mirrored[segment]);
    }
  });
}

}  // namespace

void run(Cuda cuda, const Flip& given) {
  Flip job = given;
  // The widest unit, up to 8 bytes, that divides every address, pitch and pixel. A number's lowest
  // set bit is the greatest power of two that divides it, and OR keeps the lowest of several
  // numbers'.
  uint64_t multiples = reinterpret_cast<uintptr_t>(job.from.data) |
                       reinterpret_cast<uintptr_t>(job.to.data) |
                       (job.reverse_pixels ? job.pixel_bytes : job.from.size[3]) | 8;
  for (int dim = 0; dim < 3; ++dim) multiples |= job.from.stride[dim] | job.to.stride[dim];
  const auto unit = static_cast<int>(lowest_set_bit(multiples));
  if (!job.reverse_pixels) job.pixel_bytes = unit;

  const auto [samples, planes, height, row_bytes] = job.from.size;
  const RowTiling tiling(samples * planes * height, row_bytes / job.pixel_bytes, job.pixel_bytes, 1,
                         1);
  const auto kernel = job.pixel_bytes == 1   ? flip_kernel<uint8_t, 1>
                      : job.pixel_bytes == 3 ? flip_kernel<uint8_t, 3>
                      : unit == 1            ? flip_kernel<uint8_t>
                      : unit == 2            ? flip_kernel<uint16_t>
                      : unit == 4            ? flip_kernel<uint32_t>
                                             : flip_kernel<uint64_t>;
  launch(kernel, tiling.blocks, kBlockThreads, 0, cuda.stream, job, tiling, extent_of(job.from));
}

}  // namespace warpbox
