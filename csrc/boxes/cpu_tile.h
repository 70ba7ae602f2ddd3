// Prepared boxes as a structure of arrays: each field has an array, from which a SIMD vector loads
// that field of adjacent boxes. A tile is small enough to stay in the L1 cache.
#pragma once

#include <cstdint>

#include "boxes/metric.h"
#include "core/cpu/read.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

template <class Metric, int kCapacity>
class BoxTile {
 public:
  using Real = typename Metric::Real;
  using Boxes = BoxOf<Metric, Vector<Real>>;

  void prepare(const Metric& metric, const View<2>& boxes, int64_t first, int count) {
    for (int box = 0; box < count; box += kLanes<Real>) {
      set(box, metric.prepare(load_records<Metric::kCoordinates, Real>(boxes, first + box)));
    }
  }

  void clear(int count) {
    for (int box = 0; box < count; box += kLanes<Real>) set(box, Boxes{});
  }

  WARPBOX_INLINE Real* field(int index) { return fields_[index]; }

  // A box to each lane, from `first` on.
  WARPBOX_INLINE Boxes lanes(int first) const {
    Boxes boxes;
    WARPBOX_UNROLL
    for (int f = 0; f < Metric::kFields; ++f) boxes[f] = load(&fields_[f][first]);
    return boxes;
  }

  // One box in every lane.
  WARPBOX_INLINE Boxes broadcast(int box) const {
    Boxes boxes;
    WARPBOX_UNROLL
    for (int f = 0; f < Metric::kFields; ++f) boxes[f] = splat<Vector<Real>>(fields_[f][box]);
    return boxes;
  }

  WARPBOX_INLINE void set(int first, const Boxes& boxes) {
    WARPBOX_UNROLL
    for (int f = 0; f < Metric::kFields; ++f) store(&fields_[f][first], boxes[f]);
  }

 private:
  // The spare vector keeps the fields from falling into the same cache sets.
  alignas(64) Real fields_[Metric::kFields][kCapacity + kLanes<Real>];
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
