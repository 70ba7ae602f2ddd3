// The arithmetic of scale and flip_normalize, for the CPU and CUDA alike.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/math.h"
#include "images/jobs.h"

namespace warpbox {

template <class Real>
class Scaling {
 public:
  // Adding -0 changes no number, not even the sign of a zero.
  WARPBOX_INLINE explicit Scaling(const ScaleOptions& options)
      : before_(static_cast<Real>(options.bias_after_scale ? -0.0 : options.bias)),
        scale_(static_cast<Real>(options.scale)),
        after_(static_cast<Real>(options.bias_after_scale ? options.bias : -0.0)),
        negative_slope_(static_cast<Real>(options.negative_slope)),
        ceiling_(options.activation == Activation::kRelu6 ? 6 : INFINITY),
        activation_(options.activation) {}

  WARPBOX_INLINE bool activates() const { return activation_ != Activation::kNone; }
  WARPBOX_INLINE bool leaks() const { return activation_ == Activation::kLeakyRelu; }

  template <class V>
  WARPBOX_INLINE V linear(V x) const {
    return (x + before_) * scale_ + after_;
  }

  template <class V>
  WARPBOX_INLINE V clamped(V x) const {
    return clamp_keeping_nan(linear(x), V{}, splat<V>(ceiling_));
  }

  template <class V>
  WARPBOX_INLINE V operator()(V x) const {
    if (!activates()) return linear(x);
    if (!leaks()) return clamped(x);
    const V y = linear(x);
    return y < 0 ? y * negative_slope_ : y;
  }

  // At a kink it takes the flatter side, as PyTorch does.
  template <class V>
  WARPBOX_INLINE V backward(V x, V grad) const {
    const V y = linear(x);
    if (activation_ == Activation::kLeakyRelu) grad = y <= 0 ? grad * negative_slope_ : grad;
    if (activation_ == Activation::kRelu || activation_ == Activation::kRelu6)
      grad = y <= 0 ? V{} : grad;
    if (activation_ == Activation::kRelu6) grad = y >= 6 ? V{} : grad;
    return grad * scale_;
  }

 private:
  Real before_, scale_, after_, negative_slope_, ceiling_;
  Activation activation_;
};

// The dtype to compute in: float, if it holds every value of both dtypes exactly.
WARPBOX_INLINE DType scale_precision(const Scale& job) {
  const auto fits = [](DType dtype) { return element_size(dtype) < 4 || dtype == DType::kFloat; };
  return fits(job.from.dtype) && fits(job.to.dtype) ? DType::kFloat : DType::kDouble;
}

template <class V>
WARPBOX_INLINE V normalize(V value, V offset, V factor) {
  return (value - offset) * factor;
}

template <class From, class To>
using NormalizeReal = std::common_type_t<RealOf<From>, RealOf<To>>;

// Calls `visitor` with values of a job's two element types.
template <class Visitor>
void visit_types(const FlipNormalize& job, const Visitor& visitor) {
  visit_floating(job.to.dtype, [&](auto to) {
    if (job.from.dtype == DType::kUInt8) return visitor(uint8_t{}, to);
    visit_floating(job.from.dtype, [&](auto from) { visitor(from, to); });
  });
}

WARPBOX_INLINE bool is_interleaved(const View<4>& images) {
  return images.size[1] > 1 && images.stride[1] == 1 && images.stride[3] == images.size[1];
}

}  // namespace warpbox
