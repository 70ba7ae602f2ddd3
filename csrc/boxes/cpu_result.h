// Writing a dense result, which is float even where wide integers are computed in double.
#pragma once

#include <cstdint>

#include "core/cpu/convert.h"
#include "core/view.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

template <class Real>
class Results {
 public:
  template <int kRank>
  WARPBOX_INLINE explicit Results(const MutableView<kRank>& view)
      : data_(view.data), is_float_(view.dtype == DType::kFloat) {}

  WARPBOX_INLINE void store(int64_t first, Vector<Real> values, int64_t count) const {
    if constexpr (sizeof(Real) > sizeof(float)) {
      if (is_float_) return store_narrowed(static_cast<float*>(data_) + first, values, count);
    }
    store_lanes(static_cast<Real*>(data_) + first, values, count);
  }

 private:
  void* data_;
  bool is_float_;
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
