// A box along one axis: from its two stored coordinates to its two ends, and back for gradients.
#pragma once

#include "boxes/jobs.h"
#include "core/math.h"

namespace warpbox {

template <class V>
struct Pair {
  V first, second;
};

// How two intervals lie to each other.
template <class V>
struct Relation {
  V overlap;  // negative if they are apart
  V hull;
  V low_offset, high_offset;  // of the first's ends from the second's
  // For each end, two numbers that compare as the first's and the second's do.
  Pair<V> lows, highs;
};

// Two ends, stored as they are. Here and below, an inverted interval is empty and lies at its first
// coordinate.
struct CornerIntervals {
  static constexpr int kParts = 1;

  WARPBOX_INLINE explicit CornerIntervals(BoxFormat /*format*/) {}

  template <class V>
  using End = V;

  // Negative if it is inverted.
  template <class V>
  WARPBOX_INLINE V signed_size(Pair<V> stored) const {
    return stored.second - stored.first;
  }
  template <class V>
  WARPBOX_INLINE Pair<V> signed_size_backward(V grad) const {
    return {-grad, grad};
  }

  // From the first coordinate to the middle, as a share of the signed size.
  WARPBOX_INLINE float to_middle() const { return 0.5F; }

  template <class V>
  WARPBOX_INLINE Pair<V> ends(Pair<V> stored) const {
    return {stored.first, stored.second < stored.first ? stored.first : stored.second};
  }

  template <class V>
  WARPBOX_INLINE Pair<V> ends_backward(Pair<V> stored, Pair<V> grad) const {
    const auto inverted = stored.second < stored.first;
    return {inverted ? grad.first + grad.second : grad.first, inverted ? V{} : grad.second};
  }

  template <class V>
  WARPBOX_INLINE static Relation<V> relation(Pair<V> a, Pair<V> b) {
    return {min(a.second, b.second) - max(a.first, b.first),
            max(a.second, b.second) - min(a.first, b.first),
            a.first - b.first,
            a.second - b.second,
            {a.first, b.first},
            {a.second, b.second}};
  }
};

// A sum with nothing lost: its rounded value, and what the rounding left out.
template <class V>
struct ExactSum {
  V rounded, rest;

  // Knuth's TwoSum.
  WARPBOX_INLINE static ExactSum of(V a, V b) {
    const V sum = a + b;
    const V b_taken = sum - a;
    return {sum, (a - (sum - b_taken)) + (b - b_taken)};
  }

  WARPBOX_INLINE V operator-(const ExactSum& other) const {
    return (rounded - other.rounded) + (rest - other.rest);
  }
};

// A position and a size. Rounding their sum would lose a small box that is far from the origin, so
// an end keeps both parts until another is subtracted from it.
class SizedIntervals {
 public:
  static constexpr int kParts = 2;

  WARPBOX_INLINE explicit SizedIntervals(BoxFormat format)
      : to_low_(format == BoxFormat::kCxcywh ? -0.5F : 0) {}

  template <class V>
  using End = ExactSum<V>;

  template <class V>
  WARPBOX_INLINE V signed_size(Pair<V> stored) const {
    return stored.second;
  }
  template <class V>
  WARPBOX_INLINE Pair<V> signed_size_backward(V grad) const {
    return {V{}, grad};
  }

  WARPBOX_INLINE float to_middle() const { return to_low_ + 0.5F; }

  template <class V>
  WARPBOX_INLINE Pair<End<V>> ends(Pair<V> stored) const {
    const V size = stored.second < 0 ? V{} : stored.second;
    return {End<V>::of(stored.first, size * to_low_),
            End<V>::of(stored.first, size * (to_low_ + 1))};
  }

  template <class V>
  WARPBOX_INLINE Pair<V> ends_backward(Pair<V> stored, Pair<V> grad) const {
    const V grad_size = grad.first * to_low_ + grad.second * (to_low_ + 1);
    return {grad.first + grad.second, stored.second < 0 ? V{} : grad_size};
  }

  // Of the four spans from a low end to a high one, the least is the overlap and the greatest the
  // hull. So however they round, each interval's own size lies between the two.
  template <class V>
  WARPBOX_INLINE static Relation<V> relation(Pair<End<V>> a, Pair<End<V>> b) {
    const Pair<V> own{a.second - a.first, b.second - b.first};
    const Pair<V> across{a.second - b.first, b.second - a.first};
    const V low_offset = a.first - b.first;
    const V high_offset = a.second - b.second;
    return {min(min(own.first, own.second), min(across.first, across.second)),
            max(max(own.first, own.second), max(across.first, across.second)),
            low_offset,
            high_offset,
            {low_offset, V{}},
            {high_offset, V{}}};
  }

 private:
  float to_low_;  // from the position, as a share of the size
};

}  // namespace warpbox
