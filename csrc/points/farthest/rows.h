// The plain algorithm of farthest-point sampling, for the CPU and CUDA alike. See Gonzalez,
// "Clustering to Minimize the Maximum Intercluster Distance" (Theoretical Computer Science, 1985).
//
// Each point has a priority: its squared distance from the nearest pick so far. A new pick lowers
// the priorities around it, and the point with the highest is picked next.
//
// Points are stored in rows, with one in each lane of a CPU vector or of a warp. `Lanes` gives:
//   V, I            a number in each lane, and an index of the same size
//   Field           the memory for one V, which `own(field)` refers to
//   kCount          the number of lanes, and `numbers()`, each lane's own
//   greatest, least a reduction, whose result is in all lanes
//   bits(mask)      a bit for each lane, and `lowest_lane(bits)`, the first that is set
//   any_one(index)  the index that all lanes have
//   for_each(body)  calls `body(lane)` for each lane
#pragma once

#include <cstdint>

#include "points/farthest/jobs.h"
#include "points/knn/distance.h"

namespace warpbox {

// Priorities below any distance.
constexpr int kNotFinitePriority = -1;
constexpr int kPickedPriority = -2;

// The fields of a row. A number is stored as the bits of a V.
enum PointField : uint8_t { kPriorityField, kNumberField, kAxisFields };

template <class Lanes>
struct RankedPoint {
  using V = typename Lanes::V;
  using I = typename Lanes::I;

  V priority;
  I number;

  WARPBOX_INLINE static RankedPoint none() {
    return {splat<V>(kPickedPriority), splat<I>(kNoPoint)};
  }

  WARPBOX_INLINE static RankedPoint read(typename Lanes::Field* row) {
    return {Lanes::own(row[kPriorityField]), __builtin_bit_cast(I, Lanes::own(row[kNumberField]))};
  }
  WARPBOX_INLINE void write(typename Lanes::Field* row) const {
    Lanes::own(row[kPriorityField]) = priority;
    Lanes::own(row[kNumberField]) = __builtin_bit_cast(V, number);
  }

  WARPBOX_INLINE void set_lane(int lane, const RankedPoint& other) {
    const auto chosen = Lanes::numbers() == lane;
    priority = chosen ? other.priority : priority;
    number = chosen ? other.number : number;
  }

  // Keeps the better in each lane. The lower number wins a tie.
  WARPBOX_INLINE void offer(const RankedPoint& other) {
    const auto better =
        (other.priority > priority) | ((other.priority == priority) & (other.number < number));
    priority = better ? other.priority : priority;
    number = better ? other.number : number;
  }

  // The best of the lanes, in all of them.
  WARPBOX_INLINE RankedPoint best() const {
    const V highest = Lanes::greatest(priority);
    return {highest, Lanes::least(priority == highest ? number : splat<I>(kNoPoint))};
  }
};

// The point that was picked last, in all lanes. kDims is kUsualDims, or 0 for any number of axes.
template <class Lanes, int kDims>
struct LastPick {
  using V = typename Lanes::V;

  WARPBOX_INLINE LastPick(const InputPoint<ScalarOf<V>>& its_point, int32_t its_number)
      : number(splat<typename Lanes::I>(its_number)), point(its_point) {
    if constexpr (kDims > 0) {
      WARPBOX_UNROLL
      for (int axis = 0; axis < kDims; ++axis)
        held[axis] = splat<V>(axis < point.dims ? point[axis] : 0);
    }
  }

  WARPBOX_INLINE V operator[](int axis) const {
    return kDims > 0 ? held[axis] : splat<V>(point[axis]);
  }

  typename Lanes::I number;
  InputPoint<ScalarOf<V>> point;
  V held[kDims > 0 ? kDims : 1] = {};
};

// One cloud's points. Row r holds the places from r · Lanes::kCount on, so the cloud's first and
// last rows may have spare lanes.
template <class Lanes, int kDims>
class PointRows {
  using V = typename Lanes::V;
  using I = typename Lanes::I;
  using Real = ScalarOf<V>;
  using Field = typename Lanes::Field;

 public:
  WARPBOX_INLINE static int dims_of(const FarthestPoints& job) {
    return kDims > 0 ? kDims : static_cast<int>(job.points.positions.size[2]);
  }

  // Enough memory for `clouds` clouds that have `points` points in all.
  WARPBOX_INLINE static int64_t field_count(const FarthestPoints& job, int64_t points,
                                            int64_t clouds) {
    return (points / Lanes::kCount + clouds + 1) * (kAxisFields + dims_of(job));
  }

  // Where a cloud's rows begin, in memory that all clouds share.
  WARPBOX_INLINE static int64_t offset(const FarthestPoints& job, int64_t cloud) {
    return field_count(job, job.task(cloud).points.begin, cloud - 1);
  }

  WARPBOX_INLINE PointRows(const FarthestPoints& job, IndexSpan places, Field* memory)
      : memory_(memory),
        dims_(dims_of(job)),
        places_(places),
        rows_{places.begin / Lanes::kCount, (places.end - 1) / Lanes::kCount + 1} {}

  WARPBOX_INLINE int dims() const { return kDims > 0 ? kDims : dims_; }
  WARPBOX_INLINE IndexSpan rows() const { return rows_; }
  WARPBOX_INLINE Field* operator[](int32_t row) const {
    return memory_ + int64_t{row - rows_.begin} * (kAxisFields + dims());
  }

  // Copies a row from the input. `order` is the result of SpatialOrder, or null to keep the
  // input's. Spare lanes, and points that are not finite, get NaN on every axis.
  WARPBOX_INLINE void load(const Clouds& clouds, const int64_t* order, int32_t row) const {
    const int32_t first_number = clouds.ids ? 0 : places_.begin;
    Lanes::for_each([&](int lane) {
      const auto own = [&](int field) -> Real& {
        return reinterpret_cast<Real*>((*this)[row] + field)[lane];
      };
      const int32_t place = row * Lanes::kCount + lane;
      const bool spare = place < places_.begin || place >= places_.end;
      int32_t number = spare ? places_.begin : place;
      if (order != nullptr) number = first_number + static_cast<int32_t>(order[number]);
      const InputPoint<Real> point(clouds, number);
      const Real nan_unless_finite = spare ? kNan<Real> : point.nan_unless_finite();
      own(kPriorityField) =
          spare ? kPickedPriority
                : (is_nan(nan_unless_finite) ? kNotFinitePriority : kInfinity<Real>);
      own(kNumberField) = __builtin_bit_cast(Real, ScalarOf<I>{spare ? kNoPoint : number});
      for (int axis = 0; axis < dims(); ++axis)
        own(kAxisFields + axis) = (axis < point.dims ? point[axis] : 0) + nan_unless_finite;
    });
  }

  // Lowers the priorities in every `step`th of some rows, and returns the best point in those.
  WARPBOX_INLINE RankedPoint<Lanes> update(const LastPick<Lanes, kDims>& pick, IndexSpan rows,
                                           int step) const {
    V highest = splat<V>(kPickedPriority);
    for (int32_t row = rows.begin; row < rows.end; row += step) {
      Field* fields = (*this)[row];
      const auto [before, number] = RankedPoint<Lanes>::read(fields);
      const V squared = sum_of_squares<kDims>(
          dims(), [&](int axis) { return Lanes::own(fields[kAxisFields + axis]) - pick[axis]; });
      // A NaN changes nothing.
      const V lowered = squared < before ? squared : before;
      const V priority = number == pick.number ? splat<V>(kPickedPriority) : lowered;
      Lanes::own(fields[kPriorityField]) = priority;
      highest = max(highest, priority);
    }
    highest = Lanes::greatest(highest);
    I lowest = splat<I>(kNoPoint);
    for (int32_t row = rows.begin; row < rows.end; row += step) {
      const auto [priority, number] = RankedPoint<Lanes>::read((*this)[row]);
      lowest = min(lowest, priority == highest ? number : splat<I>(kNoPoint));
    }
    return {highest, Lanes::least(lowest)};
  }

 private:
  Field* memory_;
  int dims_;
  IndexSpan places_;
  IndexSpan rows_;
};

// The number of a cloud's first pick. A start that is not finite gives way to the first point that
// is.
template <class Real>
WARPBOX_INLINE int32_t first_pick(const FarthestPoints& job, int64_t cloud, IndexSpan points) {
  int32_t number = points.begin;
  if (job.starts) number += static_cast<int32_t>(indices_of(job.starts)[cloud]);
  for (int32_t next = points.begin;
       is_nan(InputPoint<Real>(job.points, number).nan_unless_finite()); number = next++) {
    if (next == points.end) return points.begin;
  }
  return number;
}

// Makes all of a cloud's picks. `update(pick)` returns the next one. Only one thread `writes`.
template <class Lanes, int kDims, class Update>
WARPBOX_INLINE void pick_all(const FarthestPoints& job, int64_t cloud, bool writes,
                             const Update& update) {
  using Real = ScalarOf<typename Lanes::V>;
  const CloudTask task = job.task(cloud);
  const int32_t first_number = job.points.ids ? 0 : task.points.begin;
  const InputPoint<Real> origin(job.points, task.points.begin);
  int32_t number = first_pick<Real>(job, cloud, task.points);
  for (int32_t turn = task.picks.begin;;) {
    if (writes) job.picks.at<int64_t>()[turn] = number - first_number;
    if (++turn == task.picks.end) return;
    InputPoint<Real> point = origin;
    point.first += (number - task.points.begin) * job.points.positions.stride[1];
    number = Lanes::any_one(update(LastPick<Lanes, kDims>(point, number)).number);
  }
}

}  // namespace warpbox
