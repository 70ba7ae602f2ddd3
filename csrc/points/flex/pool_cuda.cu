// Max pooling over neighbour lists, and its gradient, in CUDA.
#include <cstdint>

#include "core/maximum.h"
#include "points/flex/cuda_checks.h"
#include "points/flex/cuda_rows.h"
#include "points/flex/cuda_staging.h"
#include "points/flex/jobs.h"

namespace warpbox {
namespace {

// A thread walks one centre's list. For each of kWidth channels, it finds the greatest feature and
// the point that has it.
template <class Stored, int kWidth>
WARPBOX_KERNEL pool_kernel(const Chunk chunk, const SourceLists lists, const View<3> features,
                           const MutableView<2> values, const MutableView<2> argmax) {
  using Real = RealOf<Stored>;
  const RowThread<kWidth> thread(chunk, features.size[2]);
  if (thread.row >= chunk.rows()) return;

  RunningMaximum<Real, int> best[kWidth];
  const bool valid = for_each_source<4>(
      lists, thread, [&](uint32_t point) { return thread.template read<Stored>(features, point); },
      [&](int point, const Array<Stored, kWidth>& row) {
        WARPBOX_UNROLL
        for (int c = 0; c < kWidth; ++c) {
          const Real feature = widen<Real>(row[c]);
          if (best[c].index < 0) {
            best[c].start(feature, point);
          } else {
            best[c].offer(feature, point);
          }
        }
      });

  Array<Real, kWidth> maxima;
  Array<int32_t, kWidth> points;
  WARPBOX_UNROLL
  for (int c = 0; c < kWidth; ++c) {
    maxima[c] = best[c].value;
    points[c] = best[c].index;
  }
  store_narrowed(values.at<Stored>(thread.row) + thread.channel, maxima);
  store_pack(argmax.at<int32_t>(thread.row) + thread.channel, points);
  require_valid_neighbors(valid);
}

// A thread walks one point's inverse list. For each of kWidth channels, it sums the gradients of
// the centres whose maximum the point supplied.
template <class Stored, int kWidth>
WARPBOX_KERNEL unpool_kernel(const Chunk chunk, const SourceLists lists, const View<3> grad,
                             const View<3> argmax, const MutableView<2> out) {
  using Real = RealOf<Stored>;
  const RowThread<kWidth> thread(chunk, grad.size[2]);
  if (thread.row >= chunk.rows()) return;

  struct Centre {
    Array<Stored, kWidth> grad;
    Array<int32_t, kWidth> winner;
  };
  Array<Real, kWidth> sums{};
  int previous = -1;
  for_each_source<sizeof(Centre) <= 32 ? 4 : 2>(
      lists, thread,
      [&](uint32_t centre) {
        return Centre{thread.template read<Stored>(grad, centre),
                      thread.template read<int32_t>(argmax, centre)};
      },
      [&](int index, const Centre& centre) {
        if (index == previous) return;  // A repeated edge counts once.
        previous = index;
        WARPBOX_UNROLL
        for (int c = 0; c < kWidth; ++c) {
          if (centre.winner[c] == thread.target) sums[c] += widen<Real>(centre.grad[c]);
        }
      });
  store_narrowed(out.at<Stored>(thread.row) + thread.channel, sums);
}

// Pooling needs scratch memory only to stage a result that is not stored point by point. So its
// chunks may be larger than the cache, and a channel is counted as one byte.
Chunking chunking_for(Cuda cuda, const Graph& graph, int64_t channels) {
  return {cuda, graph, channels};
}

}  // namespace

void run(Cuda cuda, const Pool& job) {
  const View<3> features = with_adjacent_channels(cuda, job.features);
  const SourceLists lists = source_lists(cuda, job.graph);
  const Chunking chunking = chunking_for(cuda, job.graph, features.size[2]);
  const ChunkMatrix values(cuda, chunking, job.values);
  const ChunkMatrix argmax(cuda, chunking, job.argmax);
  visit_packs({features}, [&]<class Stored, int kWidth> {
    chunking.for_each([&](const Chunk& chunk) {
      values.write(chunk, [&](const MutableView<2>& value_rows) {
        argmax.write(chunk, [&](const MutableView<2>& argmax_rows) {
          launch_rows<kWidth>(pool_kernel<Stored, kWidth>, cuda, chunk, features.size[2], lists,
                              features, value_rows, argmax_rows);
        });
      });
    });
  });
}

void run(Cuda cuda, const PoolBackward& job) {
  const View<3> grad = with_adjacent_channels(cuda, job.grad_values);
  const View<3> argmax = with_adjacent_channels(cuda, job.argmax);
  const SourceLists lists = source_lists(cuda, job.graph);
  const Chunking chunking = chunking_for(cuda, job.graph, grad.size[2]);
  const ChunkMatrix out(cuda, chunking, job.grad_features);
  visit_packs({grad, argmax}, [&]<class Stored, int kWidth> {
    chunking.for_each([&](const Chunk& chunk) {
      out.write(chunk, [&](const MutableView<2>& rows) {
        launch_rows<kWidth>(unpool_kernel<Stored, kWidth>, cuda, chunk, grad.size[2], lists, grad,
                            argmax, rows);
      });
    });
  });
}

}  // namespace warpbox
