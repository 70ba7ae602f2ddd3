// Compares every box of one set with every box of another, on the CPU. The matrix is cut into tiles
// (cache blocking). A tile's boxes are prepared once, and each SIMD lane then computes one cell.
#include <cstdint>

#include "boxes/cpu_result.h"
#include "boxes/cpu_tile.h"
#include "boxes/jobs.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

constexpr int kTileRows = 64;
constexpr int kTileColumns = 1024;
constexpr int64_t kPairsPerThread = 16384;

// Any shape: a vector holds adjacent columns of one row.
template <class Metric>
void fill_by_rows(Cpu cpu, const PairwiseIou& job, const Metric& shared_metric) {
  using Real = typename Metric::Real;
  const int64_t rows = job.values.size[1];
  const int64_t columns = job.values.size[2];
  const int64_t row_tiles = ceil_div(rows, kTileRows);
  const int64_t column_tiles = ceil_div(columns, kTileColumns);
  // Tiles of nearly one size give the threads equal work.
  const auto tile_rows = static_cast<int>(ceil_div(rows, row_tiles));
  const auto tile_columns =
      static_cast<int>(ceil_div(columns, column_tiles * kLanes<Real>) * kLanes<Real>);
  const int64_t tiles = job.values.size[0] * row_tiles * column_tiles;
  const int64_t grain = ceil_div(kPairsPerThread, int64_t{tile_rows} * tile_columns);

  cpu.parallel_for(tiles, grain, [&](int64_t begin, int64_t end) {
    const Metric metric = shared_metric;  // A local copy cannot alias the stores.
    const MutableView<3> values = job.values;
    BoxTile<Metric, kTileRows> row_boxes;
    BoxTile<Metric, kTileColumns> column_boxes;
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t batch = tile / column_tiles / row_tiles;
      const int64_t first_row = tile / column_tiles % row_tiles * tile_rows;
      const int64_t first_column = tile % column_tiles * tile_columns;
      const int height = tile_extent(rows, first_row, tile_rows);
      const int width = tile_extent(columns, first_column, tile_columns);
      row_boxes.prepare(metric, job.boxes1[batch], first_row, height);
      column_boxes.prepare(metric, job.boxes2[batch], first_column, width);

      int64_t out = (batch * rows + first_row) * columns + first_column;
      for (int row = 0; row < height; ++row, out += columns) {
        const auto a = row_boxes.broadcast(row);
        for (int column = 0; column < width; column += kLanes<Real>) {
          store_results(values, out + column, metric.value(a, column_boxes.lanes(column)),
                        width - column);
        }
      }
    }
  });
}

template <class Real>
constexpr int kShortRow = 3 * kLanes<Real>;

// Short rows would leave lanes idle, so here a vector continues into the next row. A strip of
// kLanes rows is then exactly `columns` full vectors.
template <class Metric>
void fill_short_rows(Cpu cpu, const PairwiseIou& job, const Metric& shared_metric) {
  using Real = typename Metric::Real;
  constexpr int kStripRows = kLanes<Real>;
  const int64_t rows = job.values.size[1];
  const auto columns = static_cast<int>(job.values.size[2]);
  const int64_t strips = ceil_div(rows, kStripRows);

  // For each vector of a strip: the column that it starts in, and each lane's row.
  int start_column[kShortRow<Real>];
  LaneIndices<Real> lane_rows[kShortRow<Real>];
  for (int vector = 0, row = 0, column = 0; vector < columns; ++vector) {
    start_column[vector] = column;
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      lane_rows[vector][lane] = row;
      if (++column == columns) {
        column = 0;
        ++row;
      }
    }
  }

  const int64_t grain = kPairsPerThread / kStripRows / columns;
  cpu.parallel_for(job.values.size[0] * strips, grain, [&](int64_t begin, int64_t end) {
    const Metric metric = shared_metric;
    const MutableView<3> values = job.values;
    BoxTile<Metric, kShortRow<Real>> cycle;  // the columns, and then the first ones again
    for (int64_t batch = begin / strips; batch * strips < end; ++batch) {
      cycle.prepare(metric, job.boxes2[batch], 0, columns);
      for (int f = 0; f < Metric::kFields; ++f) {
        Real* field = cycle.field(f);
        for (int lane = 0; lane < kLanes<Real>; ++lane) field[columns + lane] = field[lane];
      }
      const View<2> boxes1 = job.boxes1[batch];
      const int64_t last_row = min(rows, (end - batch * strips) * kStripRows);
      for (int64_t row = max<int64_t>(begin - batch * strips, 0) * kStripRows; row < last_row;
           row += kStripRows) {
        const auto strip = metric.prepare(load_records<Metric::kCoordinates, Real>(boxes1, row));
        int64_t out = (batch * rows + row) * columns;
        int remaining = tile_extent(rows, row, kStripRows) * columns;
        for (int vector = 0; remaining > 0; ++vector, remaining -= kLanes<Real>) {
          auto a = strip;
          WARPBOX_UNROLL
          for (int f = 0; f < Metric::kFields; ++f) a[f] = permute(strip[f], lane_rows[vector]);
          store_results(values, out, metric.value(a, cycle.lanes(start_column[vector])), remaining);
          out += kLanes<Real>;
        }
      }
    }
  });
}

}  // namespace

void run(Cpu cpu, const PairwiseIou& job) {
  visit_metric(job.options, [&]<class Metric>(const Metric& metric) {
    using Real = typename Metric::Real;
    const int64_t columns = job.values.size[2];
    const bool is_short = columns < kShortRow<Real> && columns % kLanes<Real> != 0;
    if (is_short && job.values.size[1] >= kTileRows) return fill_short_rows(cpu, job, metric);
    fill_by_rows(cpu, job, metric);
  });
}

}  // namespace warpbox
