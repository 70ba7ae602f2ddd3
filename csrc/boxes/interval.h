// A box along one axis. The classes here hide whether its two numbers are two ends, or a position
// and a size. An inverted interval (one of negative size) is empty and lies at its first number.
#pragma once

#include "boxes/arithmetic.h"
#include "boxes/format.h"
#include "core/math.h"

namespace warpbox {

template <class V>
struct Pair {
  V first, second;
};

// How two intervals, a and b, lie to each other.
template <class V>
struct Relation {
  V overlap;                  // negative if they are apart
  V hull;                     // the length of the shortest interval that holds both
  V low_offset, high_offset;  // a's low end minus b's, and the same for the high ends
};

// The gradients of two like ends that are `offset` apart. The inner end bounds the overlap and the
// outer one the hull, so each gets one of those gradients, or at a tie half of both.
template <class V>
WARPBOX_INLINE Pair<V> split_gradient(V offset, V for_greater, V for_lesser) {
  const V half = (for_greater + for_lesser) * 0.5F;
  return {offset > 0 ? for_greater : (offset < 0 ? for_lesser : half),
          offset > 0 ? for_lesser : (offset < 0 ? for_greater : half)};
}

// An interval is its low end and its high end.
struct CornerIntervals {
  WARPBOX_INLINE explicit CornerIntervals(BoxFormat /*format*/) {}

  // From the first number to the middle, as a fraction of the size.
  WARPBOX_INLINE float to_middle() const { return 0.5F; }

  template <class V>
  WARPBOX_INLINE V size(Pair<V> interval) const {
    return interval.second - interval.first;
  }
  template <class V>
  WARPBOX_INLINE Pair<V> size_backward(V grad) const {
    return {-grad, grad};
  }

  template <class V>
  WARPBOX_INLINE Pair<V> moved(Pair<V> interval, V distance) const {
    return {interval.first + distance, interval.second + distance};
  }

  // The same interval, with a size of 0 if it is inverted.
  template <class V>
  WARPBOX_INLINE Pair<V> clamped(Pair<V> stored) const {
    return {stored.first, stored.second < stored.first ? stored.first : stored.second};
  }

  // From the gradients of the clamped interval's two ends to those of the stored numbers.
  template <class V>
  WARPBOX_INLINE Pair<V> ends_backward(Pair<V> stored, Pair<V> grad) const {
    const auto inverted = stored.second < stored.first;
    return {inverted ? grad.first + grad.second : grad.first, inverted ? V{} : grad.second};
  }

  template <class V>
  WARPBOX_INLINE Relation<V> relation(Pair<V> a, Pair<V> b) const {
    return {min(a.second, b.second) - max(a.first, b.first),
            max(a.second, b.second) - min(a.first, b.first), a.first - b.first,
            a.second - b.second};
  }
};

// An interval is a position (its low end or its middle) and a size. Its ends are never computed:
// far from the origin, rounding position + size would lose a small box.
class SizedIntervals {
 public:
  WARPBOX_INLINE explicit SizedIntervals(BoxFormat format)
      : centred_(format == BoxFormat::kCxcywh), to_low_(centred_ ? -0.5F : 0) {}

  WARPBOX_INLINE float to_middle() const { return to_low_ + 0.5F; }

  template <class V>
  WARPBOX_INLINE V size(Pair<V> interval) const {
    return interval.second;
  }
  template <class V>
  WARPBOX_INLINE Pair<V> size_backward(V grad) const {
    return {V{}, grad};
  }

  template <class V>
  WARPBOX_INLINE Pair<V> moved(Pair<V> interval, V distance) const {
    return {interval.first + distance, interval.second};
  }

  template <class V>
  WARPBOX_INLINE Pair<V> clamped(Pair<V> stored) const {
    const V length = stored.second < 0 ? V{} : stored.second;
    return {stored.first, length + nan_unless_finite(stored.first + length)};
  }

  template <class V>
  WARPBOX_INLINE Pair<V> ends_backward(Pair<V> stored, Pair<V> grad) const {
    const V grad_size = grad.first * to_low_ + grad.second * (to_low_ + 1);
    return {grad.first + grad.second, stored.second < 0 ? V{} : grad_size};
  }

  // The positions are subtracted first, which is exact if they are within a factor of two of each
  // other (Sterbenz's lemma). Of the four spans from a low end to a high end, the least is then the
  // overlap and the greatest the hull. Two of them are the sizes, which no rounding touches.
  template <class V>
  WARPBOX_INLINE Relation<V> relation(Pair<V> a, Pair<V> b) const {
    const V distance = a.first - b.first;
    V least, greatest;  // of the two spans from one interval's low end to the other's high end
    if (centred_) {
      least = multiply_add(a.second + b.second, splat<V>(0.5F), -absolute(distance));
      greatest = multiply_add(a.second + b.second, splat<V>(0.5F), absolute(distance));
    } else {
      least = min(a.second + distance, b.second - distance);
      greatest = max(a.second + distance, b.second - distance);
    }
    return {min(min(a.second, b.second), least), max(max(a.second, b.second), greatest),
            multiply_add(a.second - b.second, splat<V>(to_low_), distance),
            multiply_add(a.second - b.second, splat<V>(to_low_ + 1), distance)};
  }

 private:
  bool centred_;
  float to_low_;  // from the position to the low end, as a fraction of the size
};

}  // namespace warpbox
