// Gradients of the pairwise matrix on the CPU. A box's gradient is the sum over its row or column,
// and one pass over the matrix, in tiles and with SIMD, gives both.
//
// Each thread takes a part of the matrix's longer side. No other thread touches those boxes. For
// the shorter side it keeps private sums, which are added in order at the end (privatisation).
// If a broadcast set of boxes is repeated in many small matrices, threads take whole matrices.
#include <cstdint>
#include <cstring>

#include "boxes/cpu_tile.h"
#include "boxes/jobs.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

constexpr int kTileRows = 128;
constexpr int kTileColumns = 512;
constexpr int64_t kPairsPerThread = 8192;

// Where the gradients of one set of boxes add up: [parts, n, boxes, coordinates].
template <class Metric>
class GradientSums {
 public:
  using Real = typename Metric::Real;

  GradientSums(Cpu cpu, const Batch<3>& boxes, const MutableView<3>& grad, int64_t parts)
      : boxes_(boxes), grad_(grad), parts_(parts) {
    if (!grad_) return;
    part_size_ = grad.size[0] * grad.size[1] * Metric::kCoordinates;
    std::memset(grad_.data, 0, part_size_ * sizeof(Real));
    if (parts_ == 1) return;
    later_parts_ = cpu.workspace->allocate<Real>((parts_ - 1) * part_size_);
    std::memset(later_parts_, 0, (parts_ - 1) * part_size_ * sizeof(Real));
  }

  // Adds the gradients of `count` prepared boxes.
  template <class Tile>
  void add(const Metric& metric, const Tile& tile, int64_t part, int64_t batch, int64_t first,
           int count) const {
    if (!grad_) return;
    const View<2> boxes = boxes_[batch];
    Real* sums = part_data(parts_ == 1 ? 0 : part) + batch % grad_.size[0] * grad_.stride[0];
    for (int box = 0; box < count; box += kLanes<Real>) {
      Real* records = sums + (first + box) * Metric::kCoordinates;
      auto total = load_records<Metric::kCoordinates>(records, count - box);
      total += metric.prepare_backward(load_records<Metric::kCoordinates, Real>(boxes, first + box),
                                       tile.lanes(box));
      store_records(records, total, count - box);
    }
  }

  void add_up_parts() const {
    Real* total = part_data(0);
    for (int64_t part = 1; grad_ && part < parts_; ++part) {
      const Real* sums = part_data(part);
      for (int64_t index = 0; index < part_size_; ++index) total[index] += sums[index];
    }
  }

 private:
  Real* part_data(int64_t part) const {
    return part == 0 ? grad_.at<Real>() : later_parts_ + (part - 1) * part_size_;
  }

  const Batch<3>& boxes_;
  MutableView<3> grad_;
  int64_t parts_;
  int64_t part_size_ = 0;
  Real* later_parts_ = nullptr;
};

template <class Metric>
struct Tiles {
  BoxTile<Metric, kTileRows> rows, grad_rows;
  BoxTile<Metric, kTileColumns> columns, grad_columns;
};

// Sets the tile's row gradients and adds to its column gradients. `grad` is the tile's part of
// the incoming gradient.
template <class Metric, class Real = typename Metric::Real>
void differentiate_tile(const Metric metric, Tiles<Metric>& tiles, int height, int width,
                        const View<2>& grad) {
  Real widened[kTileColumns];
  for (int row = 0; row < height; ++row) {
    const Real* grad_row = grad.at<Real>(row);
    int64_t column_stride = grad.stride[1];
    if (sizeof(Real) > sizeof(float) && grad.dtype != kRealDType<Real>) {
      read(grad[row], 0, width, widened);
      grad_row = widened;
      column_stride = 1;
    }
    const auto a = tiles.rows.broadcast(row);
    BoxOf<Metric, Vector<Real>> grad_a{};
    for (int column = 0; column < width; column += kLanes<Real>) {
      // Spare lanes hold an all-zero box with a zero gradient, which adds nothing.
      const auto grads = metric.value_backward(
          a, tiles.columns.lanes(column),
          load_strided(grad_row + column * column_stride, column_stride, width - column));
      grad_a += grads.first;
      tiles.grad_columns.set(column, tiles.grad_columns.lanes(column) += grads.second);
    }
    WARPBOX_UNROLL
    for (int f = 0; f < Metric::kFields; ++f) tiles.grad_rows.field(f)[row] = sum_lanes(grad_a[f]);
  }
}

template <class Metric>
void backward(Cpu cpu, const PairwiseIouBackward& job, const Metric& metric) {
  using Real = typename Metric::Real;
  const auto [batches, rows, columns] = job.grad_values.items.size;
  const int64_t sets = (job.grad_boxes1 ? job.grad_boxes1 : job.grad_boxes2).size[0];
  const int64_t repeats = batches / sets;
  const int64_t threads = min<int64_t>(cpu.threads(), batches * rows * columns / kPairsPerThread);
  const int64_t parts = sets >= 4 * threads ? 1 : threads;
  const bool cut_repeats = repeats > max(rows, columns);
  const bool cut_rows = !cut_repeats && rows > columns;
  const bool cut_columns = !cut_repeats && !cut_rows;
  const GradientSums<Metric> row_sums(cpu, job.boxes1, job.grad_boxes1, cut_rows ? 1 : parts);
  const GradientSums<Metric> column_sums(cpu, job.boxes2, job.grad_boxes2, cut_columns ? 1 : parts);

  const int64_t grain = ceil_div(kPairsPerThread * parts, repeats * rows * columns);
  cpu.parallel_for(sets * parts, grain, [&](int64_t begin, int64_t end) {
    Tiles<Metric> tiles;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task % parts;
      const auto range = [&](int64_t total, bool cut, int64_t unit) {
        const int64_t extent = round_up(ceil_div(total, parts), unit);
        return cut ? Pair<int64_t>{part * extent, min(total, (part + 1) * extent)}
                   : Pair<int64_t>{0, total};
      };
      const auto [first_repeat, repeat_end] = range(repeats, cut_repeats, 1);
      const auto [first_row, row_end] = range(rows, cut_rows, kLanes<Real>);
      const auto [first_column, column_end] = range(columns, cut_columns, kLanes<Real>);
      for (int64_t repeat = first_repeat; repeat < repeat_end; ++repeat) {
        const int64_t batch = repeat * sets + task / parts;
        const View<2> grad = job.grad_values[batch];
        for (int64_t row = first_row; row < row_end; row += kTileRows) {
          const int height = tile_extent(row_end, row, kTileRows);
          tiles.rows.prepare(metric, job.boxes1[batch], row, height);
          for (int64_t column = first_column; column < column_end; column += kTileColumns) {
            const int width = tile_extent(column_end, column, kTileColumns);
            tiles.columns.prepare(metric, job.boxes2[batch], column, width);
            tiles.grad_rows.clear(height);
            tiles.grad_columns.clear(width);
            differentiate_tile(metric, tiles, height, width,
                               grad.sliced(0, row, height).sliced(1, column, width));
            row_sums.add(metric, tiles.grad_rows, part, batch, row, height);
            column_sums.add(metric, tiles.grad_columns, part, batch, column, width);
          }
        }
      }
    }
  });
  row_sums.add_up_parts();
  column_sums.add_up_parts();
}

}  // namespace

void run(Cpu cpu, const PairwiseIouBackward& job) {
  // A vector holds adjacent columns, so transpose if that makes the rows long, or contiguous.
  constexpr int64_t kLongEnough = 48;
  const View<3>& grad = job.grad_values.items;
  const bool transpose = min(grad.size[1], grad.size[2]) < kLongEnough
                             ? grad.size[1] > grad.size[2]
                             : grad.stride[1] < grad.stride[2];
  const PairwiseIouBackward oriented = transpose ? job.transposed() : job;
  visit_metric(oriented.options, [&](const auto& metric) { backward(cpu, oriented, metric); });
}

}  // namespace warpbox
