// Flips in CUDA. A block stages pieces of rows in shared memory, and writes them out in the flipped
// order, so that both its reads and its writes coalesce. See cuda_segments.h.
#include <cstdint>

#include "core/tiles.h"
#include "images/cuda_segments.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

// Pixels, pitches and addresses are all multiples of Unit.
template <class Unit>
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
  const int pixel_units = job.pixel_bytes / int{sizeof(Unit)};
  segments.write<Unit>(rows, count, [&](int segment, int element) {
    const Unit* source = segments.staged<Unit>(segment, bytes);
    int part = element % pixel_units;
    int place = mirrored[segment] ? count - pixel_units - element + 2 * part : element;
    const int back = mirrored[segment] ? 2 * pixel_units : 0;
    return [=]() mutable {
      const Unit unit = source[place++];
      if (++part == pixel_units) {
        part = 0;
        place -= back;
      }
      return unit;
    };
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
  const auto kernel = unit == 1   ? flip_kernel<uint8_t>
                      : unit == 2 ? flip_kernel<uint16_t>
                      : unit == 4 ? flip_kernel<uint32_t>
                                  : flip_kernel<uint64_t>;
  launch(kernel, tiling.blocks, kBlockThreads, 0, cuda.stream, job, tiling, extent_of(job.from));
}

}  // namespace warpbox
