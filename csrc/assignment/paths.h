// Linear assignment by shortest augmenting paths, for the CPU and CUDA alike: Crouse, "On
// implementing 2D rectangular assignment algorithms" (IEEE Trans. Aerosp. Electron. Syst., 2016).
//
// There are no more rows than columns, and the rows get a column one after another. For each,
// Dijkstra's search finds the cheapest chain of exchanges that ends in a free column. Every row and
// column has a potential (a dual variable), which keeps the search's edges from being negative.
//
// Of equally near columns, a search takes a free one, which ends it, and then the first. Both back
// ends do the same arithmetic in double, so they break ties alike.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/math.h"
#include "core/tiles.h"

namespace warpbox {

// 0 for a cost that is not finite.
template <class V>
WARPBOX_INLINE V finite_magnitude(V cost) {
  const V magnitude = absolute(cost);
  return magnitude < ScalarOf<V>{INFINITY} ? magnitude : V{};
}

// Makes every cost finite, so that every search ends. NaN and +inf become a number that outweighs
// any choice among the other costs, and -inf becomes its negative.
class FiniteCosts {
 public:
  // `greatest` is the greatest finite magnitude. Scaling by a power of two keeps sums in range.
  WARPBOX_INLINE FiniteCosts(double greatest, int rows)
      : scale_(greatest > 0x1p850 ? 0x1p-170 : 1),
        worst_(greatest > 0 ? greatest * scale_ * (2.0 * rows + 1) : 1) {}

  template <class V>
  WARPBOX_INLINE V operator()(V cost) const {
    const V scaled = cost * scale_;
    return max(scaled < worst_ ? scaled : splat<V>(worst_), splat<V>(-worst_));
  }

 private:
  double scale_, worst_;
};

// A column that a search has reached, and its distance.
struct alignas(16) Visit {
  double distance;
  int column;
};

// One problem's arrays, which lie in one block of memory.
struct Paths {
  static constexpr int kNone = -1;

  WARPBOX_INLINE static int64_t bytes(int64_t rows, int64_t columns) {
    constexpr int64_t kPerColumn = 3 * sizeof(double) + sizeof(int);
    constexpr int64_t kPerRow = sizeof(Visit) + sizeof(double) + sizeof(int);
    // An even number of columns keeps the visits aligned.
    return round_up(columns, 2) * kPerColumn + rows * kPerRow;
  }

  WARPBOX_INLINE Paths(void* memory, int rows, int columns)
      : column_potential(static_cast<double*>(memory)),
        distance(column_potential + columns),
        previous_row(reinterpret_cast<int64_t*>(distance + columns)),
        visits(reinterpret_cast<Visit*>(previous_row + round_up(columns, 2))),
        row_potential(reinterpret_cast<double*>(visits + rows)),
        row_of(reinterpret_cast<int*>(row_potential + rows)),
        column_of(row_of + columns) {}

  // Accounts for one visit of a search from the row `start`, which ended at the distance `total`.
  WARPBOX_INLINE void update_potentials(const Visit& visit, int start, double total) const {
    const int row = row_of[visit.column];
    if (row == kNone) {
      row_potential[start] = total;
    } else {
      row_potential[row] += total - visit.distance;
      column_potential[visit.column] -= total - visit.distance;
    }
  }

  // Makes the exchanges along the path from a free column back to the row `start`.
  WARPBOX_INLINE void augment(int start, int column) const {
    for (int row = kNone; row != start;) {
      row = static_cast<int>(previous_row[column]);
      row_of[column] = row;
      const int left = column_of[row];
      column_of[row] = column;
      column = left;
    }
  }

  // NaN for a column that takes no part. No comparison with NaN holds, so a search passes it by.
  double* column_potential;
  double* distance;       // likewise NaN once the search has visited the column
  int64_t* previous_row;  // on the shortest path; as wide as a distance, for SIMD lanes
  Visit* visits;
  double* row_potential;
  int* row_of;
  int* column_of;
};

}  // namespace warpbox
