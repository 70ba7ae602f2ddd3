// Max pooling over neighbour lists, and its gradient, on the CPU. Each lane of a SIMD vector takes
// one channel.
#include <cstdint>

#include "core/maximum.h"
#include "points/flex/cpu_groups.h"
#include "points/flex/cpu_rows.h"
#include "points/flex/jobs.h"

namespace warpbox {
namespace {

constexpr int kMostVectors = kVectorRegisters / 8;

template <class Real>
using Points = Vector<int32_t, kLanes<Real>>;

// The matrix copies only take floating-point types, so int32 indices pass through them as floats
// with the same bits.
template <class Data>
View<3, Data> as_floats(View<3, Data> view) {
  view.dtype = DType::kFloat;
  return view;
}

Tiling tiling_for(Cpu cpu, const Graph& graph, int64_t channels) {
  return {cpu, graph.batches(), graph.targets(),
          4 * max<int64_t>(channels, 16) * graph.neighbors.size[2]};
}

// For each centre of a tile and kVectors vectors of channels, finds the greatest of its neighbours'
// features and the point that has it.
template <class Stored, int kVectors, class Real = RealOf<Stored>>
void pool_pass(const SourceLists lists, const Tile tile, const RowReader<Stored, kVectors> features,
               Real* values, float* argmax, int64_t stride) {
  using Index = LaneIndices<Real>;
  for (int row = 0; row < tile.rows; ++row, values += stride, argmax += stride) {
    features.prefetch_after(lists, tile.batch, tile.first + row);
    RunningMaximum<Vector<Real>, Index> best[kVectors];
    const Indices list = lists.of(tile.batch, tile.first + row);
    bool started = false;
    for (int64_t k = 0; k < list.size; ++k) {
      const int64_t point = list[k];
      if (!in_range(point, lists.graph.points)) continue;
      WARPBOX_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto feature = features.read(point, v);
        if (started) {
          best[v].offer(feature, splat<Index>(point));
        } else {
          best[v].start(feature, splat<Index>(point));
        }
      }
      started = true;
    }
    WARPBOX_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(values + v * kLanes<Real>, best[v].value);
      const auto points = __builtin_convertvector(best[v].index, Points<Real>);
      std::memcpy(argmax + v * kLanes<Real>, &points, sizeof(points));
    }
  }
}

template <class Real>
void pool(Cpu cpu, const Pool& job) {
  const int64_t channels = job.features.size[2];
  const View<3> features = with_adjacent_channels<Real>(cpu, job.features);
  const SourceLists lists = source_lists(cpu, job.graph);
  const Tiling tiling = tiling_for(cpu, job.graph, channels);
  const PerThread<Real> values(cpu, tiling, kTileRows, channels);
  const PerThread<float, Real> argmax(cpu, tiling, kTileRows, channels);
  const int64_t stride = values.stride();
  const bool in_place =
      job.values.dtype == kRealDType<Real> && job.values.stride[2] == 1 && channels == stride;
  tiling.for_each([&](const Tile& tile) {
    Real* value_rows = in_place ? job.values.at<Real>(tile.batch, tile.first) : values[tile.thread];
    float* argmax_rows =
        in_place ? job.argmax.at<float>(tile.batch, tile.first) : argmax[tile.thread];
    visit_stored<Real>(features.dtype, [&]<class Stored>(Stored) {
      for_each_vector_group<kMostVectors>(stride / kLanes<Real>, [&]<int kVectors>(int64_t vector) {
        const int64_t channel = vector * kLanes<Real>;
        pool_pass<Stored, kVectors>(lists, tile, {features, tile.batch, channel},
                                    value_rows + channel, argmax_rows + channel, stride);
      });
    });
    if (in_place) return;
    write_matrix(values[tile.thread], stride, tile.of(job.values));
    write_matrix(argmax[tile.thread], stride, tile.of(as_floats(job.argmax)));
  });
}

// Each point of a tile walks its inverse list, and sums the gradients of the centres whose maximum
// it supplied.
template <class Stored, int kVectors, class Real = RealOf<Stored>>
void unpool_pass(const SourceLists lists, const Tile tile, const RowReader<Stored, kVectors> grad,
                 const RowReader<int32_t, kVectors, Real> argmax, Real* out, int64_t stride) {
  for (int row = 0; row < tile.rows; ++row, out += stride) {
    const int64_t point = tile.first + row;
    grad.prefetch_after(lists, tile.batch, point);
    argmax.prefetch_after(lists, tile.batch, point);
    Vector<Real> sums[kVectors] = {};
    const Indices list = lists.of(tile.batch, point);
    for (int64_t k = 0; k < list.size; ++k) {
      const int64_t centre = list[k];
      if (!in_range(centre, lists.graph.sources())) continue;
      if (k > 0 && centre == list[k - 1]) continue;  // A repeated edge counts once.
      WARPBOX_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto winners = load_lanes<Points<Real>>(argmax.address(centre, v), argmax.lanes(v));
        const auto won =
            __builtin_convertvector(winners, LaneIndices<Real>) == static_cast<int32_t>(point);
        sums[v] += won ? grad.read(centre, v) : Vector<Real>{};
      }
    }
    WARPBOX_UNROLL
    for (int v = 0; v < kVectors; ++v) store(out + v * kLanes<Real>, sums[v]);
  }
}

template <class Real>
void pool_backward(Cpu cpu, const PoolBackward& job) {
  const int64_t channels = job.grad_values.size[2];
  const View<3> grad = with_adjacent_channels<Real>(cpu, job.grad_values);
  const View<3> argmax = with_adjacent_channels<float>(cpu, as_floats(job.argmax));
  const SourceLists lists = source_lists(cpu, job.graph);
  const Tiling tiling = tiling_for(cpu, job.graph, channels);
  const PerThread<Real> sums(cpu, tiling, kTileRows, channels);
  const int64_t stride = sums.stride();
  tiling.for_each([&](const Tile& tile) {
    visit_stored<Real>(grad.dtype, [&]<class Stored>(Stored) {
      for_each_vector_group<kMostVectors>(stride / kLanes<Real>, [&]<int kVectors>(int64_t vector) {
        const int64_t channel = vector * kLanes<Real>;
        unpool_pass<Stored, kVectors>(lists, tile, {grad, tile.batch, channel},
                                      {argmax, tile.batch, channel}, sums[tile.thread] + channel,
                                      stride);
      });
    });
    write_matrix(sums[tile.thread], stride, tile.of(job.grad_features));
  });
}

}  // namespace

void run(Cpu cpu, const Pool& job) {
  visit_real(job.features.dtype, [&]<class Real>(Real) { pool<Real>(cpu, job); });
}

void run(Cpu cpu, const PoolBackward& job) {
  visit_real(job.grad_values.dtype, [&]<class Real>(Real) { pool_backward<Real>(cpu, job); });
}

}  // namespace warpbox
