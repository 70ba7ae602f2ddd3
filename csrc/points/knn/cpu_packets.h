// Between a job's queries and the packets in which the CPU searches for them.
#pragma once

#include <cstdint>

#include "core/tiles.h"
#include "points/knn/cpu_lists.h"
#include "points/knn/query.h"
#include "points/knn/search.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// The queries from place `first` on. Spare lanes repeat the last query. The packet refers to
// `coordinates`, which has room for each axis.
template <class Lanes, int kDims, class Real>
WARPBOX_INLINE Packet<Lanes, kDims> load_packet(const Knn& job, const Tree<Real>& queries,
                                                int32_t first, typename Lanes::V* coordinates) {
  Packet<Lanes, kDims> packet{};
  packet.stored = coordinates;
  IndexSpan cloud{};
  for (int lane = 0; lane < Lanes::kCount; ++lane) {
    const int32_t place = min(first + lane, queries.count - 1);
    const Query<Real> query(job, queries, place);
    // Finding a cloud's span may take a binary search, so reuse the previous lane's if it fits.
    if (query.number < cloud.begin || query.number >= cloud.end || job.queries.positions) {
      cloud = cloud_span(job.points, query.id);
    }
    for (int axis = 0; axis < queries.dims; ++axis)
      lane_of(coordinates[axis], lane) = queries.at(place)[axis];
    lane_of(packet.begin, lane) = query.finite ? cloud.begin : 0;
    lane_of(packet.end, lane) = query.finite ? cloud.end : 0;
    lane_of(packet.own_point, lane) = query.own_point;
  }
  for (int axis = 0; axis < kDims; ++axis) packet.held[axis] = coordinates[axis];
  return packet;
}

// Writes the results of the queries from place `first` on.
template <class Lanes, class Best, class Real>
WARPBOX_INLINE void write_packet(const Knn& job, const Tree<Real>& queries, int32_t first,
                                 Best& best) {
  best.sort();
  for (int lane = 0; lane < tile_extent(queries.count, first, Lanes::kCount); ++lane) {
    Query<Real>(job, queries, first + lane).write(job, best.length(), [&](int64_t slot) {
      return Neighbor<Real, int32_t>{lane_of(best[slot].squared_distance, lane),
                                     static_cast<int32_t>(lane_of(best[slot].point, lane))};
    });
  }
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
