// Checking neighbour lists, and building their inverse lists, on the CPU.
#include "points/flex/lists.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/cpu/simd.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

constexpr int64_t kEdgesPerThread = 32768;

// Takes the least and the greatest index, in a loop without branches that the compiler vectorises.
template <class Index>
void find_bad(Cpu cpu, const FindBadNeighbor& job) {
  // Any order will do, so follow the order in memory, and join the lines if no gap parts them.
  View<3> view = job.graph.neighbors;
  if (view.stride[1] < view.stride[2]) view = view.transposed();
  if (view.stride[1] == view.size[2] * view.stride[2]) {
    view.size[2] *= view.size[1];
    view.size[1] = 1;
  }
  constexpr int kPieceSize = 4096;
  const int64_t pieces = ceil_div(view.size[2], kPieceSize);
  const int64_t grain = kEdgesPerThread / min<int64_t>(view.size[2], kPieceSize);
  cpu.parallel_for(view.size[0] * view.size[1] * pieces, grain, [&](int64_t begin, int64_t end) {
    Index least = -1;
    Index most = -1;
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t line = piece / pieces;
      const int64_t first = piece % pieces * kPieceSize;
      const Index* indices = view.at<Index>(line / view.size[1], line % view.size[1], first);
      const int count = tile_extent(view.size[2], first, kPieceSize);
      for (int place = 0; place < count; ++place) {
        least = min(least, indices[place * view.stride[2]]);
        most = max(most, indices[place * view.stride[2]]);
      }
    }
    if (least < -1 || most >= job.graph.points) {
      __atomic_store_n(job.found, least < -1 ? least : most, __ATOMIC_RELAXED);
    }
  });
}

// A counting sort of the edges by their point: count each point's edges, turn the counts into
// starts with a prefix sum, and then put each edge in its place. Each cloud's centres are cut into
// parts with counters of their own, so threads share nothing and the order stays the same.
template <class Index>
void invert(Cpu cpu, const Graph& graph, const MutableView<2>& inverse) {
  const auto [batches, centres, per_centre] = graph.neighbors.size;
  const int64_t points = graph.points;
  const int64_t edges = centres * per_centre;
  const int64_t useful_parts = min(edges / kEdgesPerThread, edges / points);
  const int64_t parts =
      max<int64_t>(1, min(ceil_div<int64_t>(cpu.threads(), batches), useful_parts));
  auto* cursors = cpu.workspace->allocate<Index>(batches * parts * points);

  const auto for_each_edge = [&](const auto& visit) {
    cpu.parallel_for(
        batches * parts, kEdgesPerThread * parts / edges, [&](int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t part = task % parts;
            const View<3> neighbors = graph.neighbors;
            const int64_t count = graph.points;
            Index* counters = cursors + task * points;
            Index* lists = inverse.at<Index>(task / parts, count + 1);
            const int64_t last = neighbors.size[1] * (part + 1) / parts;
            for (int64_t centre = neighbors.size[1] * part / parts; centre < last; ++centre) {
              const Indices list = neighbors_of(neighbors, task / parts, centre);
              for (int64_t k = 0; k < list.size; ++k) {
                if (const int64_t point = list[k]; in_range(point, count))
                  visit(counters[point], lists, centre);
              }
            }
          }
        });
  };

  std::fill_n(cursors, batches * parts * points, 0);
  for_each_edge([](Index& count, Index* /*lists*/, int64_t /*centre*/) { ++count; });
  for (int64_t batch = 0; batch < batches; ++batch) {
    Index* starts = inverse.at<Index>(batch);
    Index total = 0;
    for (int64_t point = 0; point < points; ++point) {
      starts[point] = total;
      for (int64_t part = 0; part < parts; ++part) {
        total += std::exchange(cursors[(batch * parts + part) * points + point], total);
      }
    }
    starts[points] = total;
    std::fill_n(starts + points + 1 + total, edges - total, -1);
  }
  for_each_edge([](Index& cursor, Index* lists, int64_t centre) {
    lists[cursor++] = static_cast<Index>(centre);
  });
}

}  // namespace

void run(Cpu cpu, const FindBadNeighbor& job) {
  if (job.graph.neighbors.dtype == DType::kInt64) return find_bad<int64_t>(cpu, job);
  find_bad<int32_t>(cpu, job);
}

void run(Cpu cpu, const InvertNeighbors& job) {
  if (job.inverse.dtype == DType::kInt64) return invert<int64_t>(cpu, job.graph, job.inverse);
  invert<int32_t>(cpu, job.graph, job.inverse);
}

}  // namespace warpbox
