// ProbIoU, from Llerena et al., "Gaussian Bounding Boxes and Probabilistic Intersection-over-Union
// for Object Detection" (2021), as a metric with the same steps as AxisAlignedIou.
//
// A box is a Gaussian with the variances w² / 12 and h² / 12 along its axes. The value is
// 1 - √(1 - B + eps), where B is the two Gaussians' Bhattacharyya coefficient. That root magnifies
// the rounding of nearly equal boxes, so B is written here in terms that are never subtracted:
//
//   B = √(P / T) e⁻ᵐ          T = P + X          P = 4 w₁h₁ w₂h₂
//   X = (w₁h₁ - w₂h₂)² + cos²(δ) (w₁h₂ - h₁w₂)² + sin²(δ) (w₁w₂ - h₁h₂)²
//   m = 3 ((h₁u₁)² + (w₁v₁)² + (h₂u₂)² + (w₂v₂)²) / T
//
// δ is the angle between the boxes, and (u, v) the offset of their centres along a box's own axes.
// T is 144 times the determinant of the sum of the covariances, and X is 0 for boxes of one shape.
#pragma once

#include "boxes/arithmetic.h"
#include "boxes/frame.h"
#include "boxes/jobs.h"
#include "core/elementary.h"

namespace warpbox {

template <class T, int kCount>
class ProbIou : public BoxFrames<T, kCount> {
  using Frames = BoxFrames<T, kCount>;

 public:
  static constexpr int kFields = Frames::kFrameFields;
  template <class V>
  using Box = Array<V, kFields>;

  WARPBOX_INLINE explicit ProbIou(const IouOptions& options)
      : Frames(options.format, options.eps), eps_(static_cast<T>(options.eps)) {}

  template <class V>
  WARPBOX_INLINE Box<V> prepare(const Array<V, kCount>& stored) const {
    return this->frame(stored);
  }

  template <class V>
  WARPBOX_INLINE V value(const Box<V>& a, const Box<V>& b) const {
    const Terms<V> t = terms(this->rectangle(&a[0]), this->rectangle(&b[0]));
    // 1 - root, in a form that keeps the precision of a small value.
    return (t.coefficient - eps_) / (1 + t.root);
  }

  template <class V>
  WARPBOX_INLINE Pair<Box<V>> value_backward(const Box<V>& a, const Box<V>& b, V grad) const {
    const Rectangle<V> boxes[2] = {this->rectangle(&a[0]), this->rectangle(&b[0])};
    const Terms<V> t = terms(boxes[0], boxes[1]);
    // The derivatives of log B by X and by the sum of squares in m, both doubled for the squares
    // that they multiply, and by the logarithm of any one side through P.
    const V by_excess = t.per_total * (2 * t.exponent - 1);
    const V by_squares = t.per_total * -6;
    const V by_log_side = t.excess_share * 0.5F + t.exponent * t.product_share;
    const V grad_log = gradient_ratio(grad * t.coefficient, 2 * t.root);

    const V cos_part = t.cos * t.cos * t.crossed;
    const V sin_part = t.sin * t.sin * t.matched;
    const V by_turn = by_excess * t.cos * t.sin * (t.crossed * t.crossed - t.matched * t.matched);
    Box<V> grads[2] = {};
    Array<V, 2> centre{};
    RectangleGradient<V> by[2];
    WARPBOX_UNROLL
    for (int which = 0; which < 2; ++which) {
      const T sign = which == 0 ? 1 : -1;
      const auto [w, h] = t.size[which].values;
      const auto [other_w, other_h] = t.size[1 - which].values;
      const auto [u, v] = t.offset[which].values;
      const V by_u = by_squares * h * h * u;
      const V by_v = by_squares * w * w * v;
      centre += boxes[which].from_own(by_u, by_v);
      const V by_w = by_excess * (sign * (t.areas * h + cos_part * other_h) + sin_part * other_w) +
                     by_squares * w * v * v + gradient_ratio(by_log_side, w);
      const V by_h = by_excess * (sign * (t.areas * w - cos_part * other_w) - sin_part * other_h) +
                     by_squares * h * u * u + gradient_ratio(by_log_side, h);
      by[which].size[0] = by_w * grad_log * t.unit;
      by[which].size[1] = by_h * grad_log * t.unit;
      by[which].turn = (sign * by_turn + (by_v * u - by_u * v)) * grad_log;
    }
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) {
      by[0].centre[i] = centre[i] * grad_log * t.unit;
      by[1].centre[i] = -by[0].centre[i];
    }
    WARPBOX_UNROLL
    for (int which = 0; which < 2; ++which) {
      this->rectangle_backward(boxes[which], by[which], &grads[which][0]);
    }
    return {grads[0], grads[1]};
  }

 private:
  template <class V>
  struct Terms {
    V unit;  // 1 over the sum of the four sides, by which all lengths here are multiplied
    Array<V, 2> size[2];            // (w, h) of each box
    Array<V, 2> offset[2];          // (u, v) likewise
    V cos, sin;                     // of δ
    V areas, crossed, matched;      // the three differences in X
    V per_total;                    // 1 / T
    V product_share, excess_share;  // P / T and X / T
    V exponent;                     // m
    V coefficient, root;            // B and √(1 - B + eps)
  };

  template <class V>
  WARPBOX_INLINE Terms<V> terms(const Rectangle<V>& a, const Rectangle<V>& b) const {
    Terms<V> t;
    // B does not depend on the scale. Taking that out keeps fourth powers from overflowing.
    t.unit = gradient_ratio(splat<V>(0.5F), (a.half[0] + a.half[1]) + (b.half[0] + b.half[1]));
    const V w1 = a.half[0] * (2 * t.unit);
    const V h1 = a.half[1] * (2 * t.unit);
    const V w2 = b.half[0] * (2 * t.unit);
    const V h2 = b.half[1] * (2 * t.unit);
    t.size[0] = {w1, h1};
    t.size[1] = {w2, h2};
    // Beyond this distance m is above kLongestDecay anyway.
    const V far = splat<V>(16);
    const V dx = clamp(a.offset_from(b, 0) * t.unit, -far, far);
    const V dy = clamp(a.offset_from(b, 1) * t.unit, -far, far);
    t.offset[0] = a.to_own(dx, dy);
    t.offset[1] = b.to_own(dx, dy);
    t.cos = a.cos * b.cos + a.sin * b.sin;
    t.sin = a.cos * b.sin - a.sin * b.cos;

    t.areas = w1 * h1 - w2 * h2;
    t.crossed = w1 * h2 - h1 * w2;
    t.matched = w1 * w2 - h1 * h2;
    const V product = 4 * (w1 * h1) * (w2 * h2);
    const V excess = square(t.areas) + square(t.cos * t.crossed) + square(t.sin * t.matched);
    t.per_total = reciprocal(product + excess);
    t.excess_share = t.per_total == 0 ? splat<V>(1) : excess * t.per_total;
    // Near 1 this form is exact for equal boxes, which a product with a reciprocal would not be.
    t.product_share = t.excess_share < 0.5F ? 1 - t.excess_share : product * t.per_total;

    const V squares = (square(h1 * t.offset[0][0]) + square(w1 * t.offset[0][1])) +
                      (square(h2 * t.offset[1][0]) + square(w2 * t.offset[1][1]));
    t.exponent = min(3 * squares * t.per_total, splat<V>(kLongestDecay<T>));
    const Decay<V> apart = decay(t.exponent);
    const V shape = square_root(t.product_share);
    t.coefficient = shape * (t.exponent < kLongestDecay<T> ? apart.left : V{});
    // 1 - B, as (1 - shape) + shape (1 - e⁻ᵐ).
    t.root = square_root(t.excess_share / (1 + shape) + shape * apart.lost + eps_);
    return t;
  }

  template <class V>
  WARPBOX_INLINE static V square(V value) {
    return value * value;
  }

  // 1 / value, or 0 where a gradient made from that could overflow.
  template <class V>
  WARPBOX_INLINE static V reciprocal(V value) {
    constexpr auto kLeast = static_cast<T>(sizeof(T) == sizeof(float) ? 1e-33 : 1e-300);
    return value < kLeast ? V{} : 1 / value;
  }

  T eps_;
};

}  // namespace warpbox
