// Non-local means (Buades, Coll and Morel, 2005) on the CPU: each pixel becomes a mean of those in
// its search window, weighted by how alike the blocks around the two are.
//
// A tile of the image is compared with itself shifted, for one offset of the window at a time. The
// blocks' squared differences then come from a box filter: a running sum down each column and a
// prefix sum along the row, whose cost does not depend on the block's size (the integral-image
// method of Darbon et al., 2008). Two pixels weigh the same to each other, so half the offsets
// suffice.
#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/tiles.h"
#include "denoise/cpu_levels.h"
#include "denoise/formulas.h"
#include "denoise/jobs.h"

namespace warpbox {
namespace {

using Floats = Vector<float>;
using Integers = Vector<int32_t>;
// Prefix sums may wrap around: their differences are right all the same.
using Sums = Vector<uint32_t>;
constexpr int kWidth = kLanes<float>;

// The Hillis-Steele scan, across the lanes of one vector.
template <int kDistance, int... kLane>
WARPBOX_INLINE Sums prefix_sums(Sums sums, std::integer_sequence<int, kLane...> lanes) {
  if constexpr (kDistance < kWidth) {
    const Sums earlier = __builtin_shufflevector(Sums{}, sums, (kWidth + kLane - kDistance)...);
    return prefix_sums<2 * kDistance>(sums + earlier, lanes);
  }
  return sums;
}

// Tiles of equal size, and the scratch memory for one.
struct Tiling {
  // A tile's planes stay in the second-level cache, and its halo (the pixels around it that it
  // reads) is a small part of it.
  static constexpr int kMostRows = 96;
  static constexpr int kMostColumns = 320;

  explicit Tiling(const NonLocalMeans& job)
      : down(ceil_div(job.from.size[1], kMostRows)),
        across(ceil_div(job.from.size[2], kMostColumns)),
        rows(static_cast<int>(ceil_div(job.from.size[1], down))),
        columns(static_cast<int>(round_up(ceil_div(job.from.size[2], across), kWidth))),
        halo(job.search_radius + job.block_radius),
        margin(round_up(halo, kWidth)),
        pitch(columns + 2 * margin + 2 * kWidth) {}

  int64_t padded_floats(int64_t channels) const { return (rows + 2 * halo) * channels * pitch; }
  int64_t total_floats(int64_t channels) const { return rows * (channels + 1) * columns; }
  int64_t floats(int64_t channels) const {
    return padded_floats(channels) + total_floats(channels) + 3 * pitch + kWidth;
  }

  int64_t down, across;
  int rows, columns, halo, margin;
  int64_t pitch;
};

template <int kChannels>
class Tile {
 public:
  Tile(const NonLocalMeans& job, const Tiling& tiling, int64_t index, float* scratch)
      : job_(job),
        tiling_(tiling),
        from_(job.from[index / tiling.across / tiling.down]),
        to_(job.to[index / tiling.across / tiling.down]),
        top_(index / tiling.across % tiling.down * tiling.rows),
        left_(index % tiling.across * tiling.columns),
        rows_(tile_extent(job.from.size[1], top_, tiling.rows)),
        columns_(tile_extent(job.from.size[2], left_, tiling.columns)),
        origin_(scratch + tiling.halo * kChannels * tiling.pitch + tiling.margin),
        totals_(scratch + tiling.padded_floats(kChannels)),
        column_sums_(totals_ + tiling.total_floats(kChannels)),
        weights_(column_sums_ + tiling.pitch),
        prefixes_(reinterpret_cast<uint32_t*>(weights_ + tiling.pitch + kWidth)) {}

  void denoise() const {
    for (int y = -tiling_.halo; y < rows_ + tiling_.halo; ++y) read_row(y);
    for (int y = 0; y < rows_; ++y) start_totals(y);
    prefixes_[-1] = 0;
    for (int dy = 0; dy <= job_.search_radius; ++dy) {
      for (int dx = dy == 0 ? 1 : -job_.search_radius; dx <= job_.search_radius; ++dx) {
        add_pairs(dy, dx);
      }
    }
    for (int y = 0; y < rows_; ++y) write_row(y);
  }

 private:
  // The channels of a row are `pitch` apart.
  float* pixel(int y, int x) const { return origin_ + y * kChannels * tiling_.pitch + x; }
  // For each vector of pixels: the weighted sum of each channel, and the sum of weights.
  Array<Floats, kChannels + 1>* totals(int y) const {
    return reinterpret_cast<Array<Floats, kChannels + 1>*>(totals_) +
           y * (tiling_.columns / kWidth);
  }

  void read_row(int y) const {
    const int64_t row = inside(top_ + y, from_.size[0], job_.border);
    for (int x = -tiling_.margin; x < tiling_.pitch - tiling_.margin; x += kWidth) {
      const int64_t first = left_ + x;
      const bool whole = row >= 0 && first >= 0 && first + kWidth <= from_.size[1];
      for (int c = 0; c < kChannels; ++c) {
        float* to = pixel(y, x) + c * tiling_.pitch;
        store(to, whole ? load_levels(from_.at<uint8_t>(row, first, c), from_.stride[1], kWidth)
                        : Floats{});
        for (int lane = 0; !whole && row >= 0 && lane < kWidth; ++lane) {
          const int64_t column = inside(first + lane, from_.size[1], job_.border);
          if (column >= 0) to[lane] = *from_.at<uint8_t>(row, column, c);
        }
      }
    }
  }

  void start_totals(int y) const {
    auto* total = totals(y);
    for (int x = 0; x < columns_; x += kWidth, ++total) {
      for (int c = 0; c < kChannels; ++c) (*total)[c] = load(pixel(y, x) + c * tiling_.pitch);
      (*total)[kChannels] = splat<Floats>(1);
    }
  }

  void write_row(int y) const {
    const auto* total = totals(y);
    for (int x = 0; x < columns_; x += kWidth, ++total) {
      for (int c = 0; c < kChannels; ++c) {
        store_levels(to_.at<uint8_t>(top_ + y, left_ + x, c), to_.stride[1],
                     (*total)[c] / (*total)[kChannels], tile_extent(columns_, x, kWidth));
      }
    }
  }

  // Every pair of pixels (y, x) and (y + dy, x + dx) of which either is in the tile.
  void add_pairs(int dy, int dx) const {
    const int radius = job_.block_radius;
    const int first = min(0, -dx);
    const int count = round_up(columns_, kWidth) + max(dx, -dx);
    const int64_t shift = pixel(dy, dx) - pixel(0, 0);
    const float of_distance = distance_exponent(job_, dy, dx);

    std::fill_n(column_sums_, tiling_.pitch, 0.0F);
    for (int y = -dy - radius; y < radius - dy; ++y) {
      const float* entering = pixel(y, first - radius);
      for (int x = 0; x < count + 2 * radius; x += kWidth) {
        store(column_sums_ + x,
              add_squares(load(column_sums_ + x), entering + x, shift, tiling_.pitch));
      }
    }
    for (int y = -dy; y < rows_; ++y) {
      slide_down(pixel(y + radius, first - radius), pixel(y - radius, first - radius), shift,
                 count + 2 * radius);
      weigh(count, of_distance);
      if (y >= 0) accumulate(y, weights_ - first, pixel(y + dy, dx));
      if (y + dy < rows_) accumulate(y + dy, weights_ - first - dx, pixel(y, -dx));
    }
  }

  WARPBOX_INLINE static Floats add_squares(Floats sum, const float* pixels, int64_t shift,
                                           int64_t pitch) {
    WARPBOX_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const Floats difference = load(pixels + c * pitch) - load(pixels + c * pitch + shift);
      sum = multiply_add(difference, difference, sum);
    }
    return sum;
  }

  // Completes the column sums with one row, takes their prefix sums, and drops their oldest row.
  WARPBOX_INLINE void slide_down(const float* entering, const float* leaving, int64_t shift,
                                 int count) const {
    const int64_t pitch = tiling_.pitch;
    float* const column_sums = column_sums_;
    uint32_t* const prefixes = prefixes_;
    Sums carry{};
    for (int x = 0; x < count; x += kWidth) {
      const Floats sums = add_squares(load(column_sums + x), entering + x, shift, pitch);
      store(column_sums + x, sums - add_squares(Floats{}, leaving + x, shift, pitch));
      const Sums own =
          prefix_sums<1>(reinterpret_cast<Sums>(__builtin_convertvector(sums, Integers)),
                         std::make_integer_sequence<int, kWidth>());
      store(prefixes + x, own + carry);
      carry += permute(own, Integers{} + (kWidth - 1));
    }
  }

  WARPBOX_INLINE void weigh(int count, float of_distance) const {
    const uint32_t* const before = prefixes_ - 1;
    const uint32_t* const through = prefixes_ + 2 * job_.block_radius;
    float* const weights = weights_;
    const float per_difference = job_.per_difference;
    for (int x = 0; x < count; x += kWidth) {
      const auto block = reinterpret_cast<Integers>(load(through + x) - load(before + x));
      store(weights + x,
            block_weight(__builtin_convertvector(block, Floats), per_difference, of_distance));
    }
  }

  WARPBOX_INLINE void accumulate(int y, const float* weights, const float* others) const {
    const int64_t pitch = tiling_.pitch;
    auto* total = totals(y);
    for (int x = 0, count = columns_; x < count; x += kWidth, ++total) {
      const Floats weight = load(weights + x);
      WARPBOX_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        (*total)[c] = multiply_add(weight, load(others + c * pitch + x), (*total)[c]);
      }
      (*total)[kChannels] += weight;
    }
  }

  const NonLocalMeans& job_;
  const Tiling& tiling_;
  View<3> from_;
  MutableView<3> to_;
  int64_t top_, left_;
  int rows_, columns_;
  float *origin_, *totals_, *column_sums_, *weights_;
  uint32_t* prefixes_;
};

void denoise_tile(const NonLocalMeans& job, const Tiling& tiling, int64_t index, float* scratch) {
  switch (job.from.size[3]) {
    case 1: return Tile<1>(job, tiling, index, scratch).denoise();
    case 2: return Tile<2>(job, tiling, index, scratch).denoise();
    default: return Tile<3>(job, tiling, index, scratch).denoise();
  }
}

}  // namespace

void run(Cpu cpu, const NonLocalMeans& job) {
  const Tiling tiling(job);
  const int64_t tiles = job.from.size[0] * tiling.down * tiling.across;
  const int64_t workers = min<int64_t>(cpu.threads(), tiles);
  const int64_t floats = tiling.floats(job.from.size[3]);
  float* scratch = cpu.workspace->allocate<float>(workers * floats);
  cpu.parallel_for(workers, 1, [&](int64_t begin, int64_t end) {
    for (int64_t tile = tiles * begin / workers; tile < tiles * end / workers; ++tile) {
      denoise_tile(job, tiling, tile, scratch + begin * floats);
    }
  });
}

}  // namespace warpbox
