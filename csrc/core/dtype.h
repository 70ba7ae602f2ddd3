// The element types that kernels read and write.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/portability.h"

namespace warpbox {

// Storage only: kernels widen these before any arithmetic (see convert.h).
struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

enum class DType : uint8_t {
  kUInt8,
  kInt8,
  kUInt16,
  kInt16,
  kUInt32,
  kInt32,
  kUInt64,
  kInt64,
  kHalf,
  kBFloat16,
  kFloat,
  kDouble,
};

// Calls `visitor` with a value of the C++ type that `dtype` names.
WARPBOX_CALLS_EITHER_SIDE
template <class Visitor>
WARPBOX_INLINE auto visit_dtype(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::kUInt8: return visitor(uint8_t{});
    case DType::kInt8: return visitor(int8_t{});
    case DType::kUInt16: return visitor(uint16_t{});
    case DType::kInt16: return visitor(int16_t{});
    case DType::kUInt32: return visitor(uint32_t{});
    case DType::kInt32: return visitor(int32_t{});
    case DType::kUInt64: return visitor(uint64_t{});
    case DType::kInt64: return visitor(int64_t{});
    case DType::kHalf: return visitor(Half{});
    case DType::kBFloat16: return visitor(BFloat16{});
    case DType::kFloat: return visitor(float{});
    case DType::kDouble: return visitor(double{});
  }
  __builtin_unreachable();
}

// The same for a dtype that is known to be a floating-point one.
WARPBOX_CALLS_EITHER_SIDE
template <class Visitor>
WARPBOX_INLINE auto visit_floating(DType dtype, const Visitor& visitor) {
  if (dtype == DType::kFloat) return visitor(float{});
  if (dtype == DType::kDouble) return visitor(double{});
  return dtype == DType::kHalf ? visitor(Half{}) : visitor(BFloat16{});
}

// With the type in which to compute: double for double, and otherwise float.
WARPBOX_CALLS_EITHER_SIDE
template <class Visitor>
WARPBOX_INLINE auto visit_real(DType dtype, const Visitor& visitor) {
  return dtype == DType::kDouble ? visitor(double{}) : visitor(float{});
}

// The type in which to compute with a floating-point type.
template <class Stored>
using RealOf = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

WARPBOX_INLINE int element_size(DType dtype) {
  return visit_dtype(dtype, [](auto element) { return int{sizeof(element)}; });
}

// The dtype of a type that kernels compute in: float or double.
template <class Real>
constexpr DType kRealDType = sizeof(Real) == sizeof(double) ? DType::kDouble : DType::kFloat;

}  // namespace warpbox
