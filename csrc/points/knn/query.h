// One query's part of a job: what its search starts from, and where its result goes.
#pragma once

#include "points/knn/nearest.h"

namespace warpbox {

template <class Real>
struct Query {
  WARPBOX_INLINE Query(const Knn& job, int32_t its_number, bool is_finite)
      : number(its_number),
        finite(is_finite),
        own_point(job.queries.positions ? -1 : number),
        id(cloud_id(job.queries.positions ? job.queries : job.points, number)) {}

  WARPBOX_INLINE Query(const Knn& job, const Tree<Real>& queries, int32_t place)
      : Query(job, queries.points[place], !is_nan(*queries.at(place))) {}

  // Writes the query's k results: itself if it is one of the points, then `nearest(rank)` for up
  // to `found` ranks, then padding.
  template <class Nearest>
  WARPBOX_INLINE void write(const Knn& job, int32_t found, const Nearest& nearest) const {
    const int64_t k = job.neighbors.size[2];
    const int64_t first_point = job.points.ids ? 0 : id * job.points.positions.size[1];
    int32_t* points = job.neighbors.at<int32_t>() + number * k;
    Real* distances = job.distances.at<Real>() + number * k;
    int64_t slot = 0;
    if (finite && own_point >= 0 && job.squared_radius != 0) {
      points[slot] = static_cast<int32_t>(own_point - first_point);
      distances[slot++] = 0;
    }
    for (int32_t rank = 0; rank < found; ++rank) {
      const Neighbor<Real, int32_t> neighbor = nearest(rank);
      if (!is_point(neighbor.point)) break;
      points[slot] = static_cast<int32_t>(neighbor.point - first_point);
      distances[slot++] = std::sqrt(neighbor.squared_distance);
    }
    for (; slot < k; ++slot) {
      points[slot] = -1;
      distances[slot] = kInfinity<Real>;
    }
  }

  int32_t number;
  bool finite;
  int32_t own_point;
  int64_t id;
};

// How many neighbours a search must keep: not the query itself, nor more than a cloud can have.
WARPBOX_INLINE int32_t slots_needed(const Knn& job) {
  const int64_t most = min(job.neighbors.size[2], job.points.positions.size[1]);
  return static_cast<int32_t>(job.queries.positions ? most : most - 1);
}

}  // namespace warpbox
