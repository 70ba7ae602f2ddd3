// A box along one axis: from its two stored coordinates to its two ends, and back for gradients.
#pragma once

#include "boxes/jobs.h"
#include "core/math.h"

namespace warpbox {

// What becomes of a box with a negative width or height.
enum class Inverted : bool { kCollapse, kReorder };

template <class V>
struct Pair {
  V first, second;
};

template <class V>
WARPBOX_INLINE auto is_inverted(BoxFormat format, Pair<V> stored) {
  return stored.second < (format == BoxFormat::kXyxy ? stored.first : V{});
}

// The low and the high end. A collapsed interval lies at its first coordinate.
template <class V>
WARPBOX_INLINE Pair<V> interval_ends(BoxFormat format, Inverted rule, Pair<V> stored) {
  const auto [first, second] = stored;
  Pair<V> ends = stored;
  if (format == BoxFormat::kXywh) ends = {first, first + second};
  if (format == BoxFormat::kCxcywh) ends = {first - second * 0.5F, first + second * 0.5F};
  const auto mended =
      rule == Inverted::kReorder ? Pair<V>{ends.second, ends.first} : Pair<V>{first, first};
  const auto inverted = is_inverted(format, stored);
  return {inverted ? mended.first : ends.first, inverted ? mended.second : ends.second};
}

template <class V>
WARPBOX_INLINE Pair<V> interval_ends_backward(BoxFormat format, Inverted rule, Pair<V> stored,
                                              Pair<V> grad_ends) {
  const auto inverted = is_inverted(format, stored);
  const V both = grad_ends.first + grad_ends.second;
  const V start = inverted ? grad_ends.second : grad_ends.first;
  const V end = inverted ? grad_ends.first : grad_ends.second;
  Pair<V> grad{start, end};
  if (format == BoxFormat::kXywh) grad = {both, end};
  if (format == BoxFormat::kCxcywh) grad = {both, (end - start) * 0.5F};
  if (rule == Inverted::kReorder) return grad;
  return {inverted ? both : grad.first, inverted ? V{} : grad.second};
}

}  // namespace warpbox
