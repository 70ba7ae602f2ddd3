// The arguments that flip_normalize, resize_normalize and letterbox have in common.
#pragma once

#include <cstdint>
#include <optional>

#include "bridge/checks.h"
#include "images/jobs.h"

namespace warpbox {

struct Statistics {
  // Checks all but the rank of `images`, which is [..., C, H, W]. `pattern` is its shape in words.
  void check(const Checks& checks, const char* name, const char* pattern,
             const Tensor& images) const;

  // The terms of `normalize` for a channel of images of this type.
  double offset(int64_t channel, at::ScalarType type) const;
  double factor(int64_t channel, at::ScalarType type) const;

  at::ArrayRef<double> mean, std;
};

struct Flips {
  // Each is one bool, or has the shape `samples`.
  void check(const Checks& checks, c10::SymIntArrayRef samples) const;

  SampleMask horizontal() const { return {view_of<1>(hflip.value_or(Tensor())), false}; }
  SampleMask vertical() const { return {view_of<1>(vflip.value_or(Tensor())), false}; }

  std::optional<Tensor> hflip, vflip;
};

// Uninitialised [N, C, H, W] or [C, H, W].
Tensor allocate_images(c10::SymIntArrayRef shape, at::ScalarType type, bool channels_last,
                       const Tensor& like);

}  // namespace warpbox
