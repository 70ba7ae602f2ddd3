// Adjacent stored elements to and from a vector of float or double. A `count` is at least 1.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/convert.h"
#include "core/cpu/simd.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// As many stored elements as a Vector<Real> has lanes.
template <class Stored, class Real>
using StoredVector =
    Vector<std::conditional_t<std::is_class_v<Stored>, uint16_t, Stored>, kLanes<Real>>;

template <class Real, class Stored>
WARPBOX_INLINE Vector<Real> load_widened(const Stored* from, int64_t count = kLanes<Real>) {
  using Floats = Vector<float, kLanes<Real>>;
  using Words = Vector<uint32_t, kLanes<Real>>;
  const auto stored = load_lanes<StoredVector<Stored, Real>>(from, count);
  if constexpr (std::is_same_v<Stored, Half>) {
#if WARPBOX_ISA > 128
    if constexpr (std::is_same_v<Real, float>) {
      return WARPBOX_X86(cvtph_ps)(reinterpret_cast<Vector<long long, kLanes<Real> / 4>>(stored));
    }
#endif
    const Words words = resize_lanes<Words>(stored);
    return __builtin_convertvector(float_from_half_bits<Floats>(words), Vector<Real>);
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    const Words words = resize_lanes<Words>(stored) << 16;
    return __builtin_convertvector(reinterpret_cast<Floats>(words), Vector<Real>);
  } else if constexpr (sizeof(Stored) < sizeof(int32_t)) {
    using Integers = Vector<int32_t, kLanes<Real>>;
    return __builtin_convertvector(resize_lanes<Integers>(stored), Vector<Real>);
  } else {
    return __builtin_convertvector(stored, Vector<Real>);
  }
}

template <class Stored, class V>
WARPBOX_INLINE auto narrow_lanes(V vector) {
  using Real = ScalarOf<V>;
  using Result = StoredVector<Stored, Real>;
  if constexpr (std::is_class_v<Stored>) {
    using Words = Vector<uint32_t, kLanes<Real>>;
    const auto floats = __builtin_convertvector(vector, Vector<float, kLanes<Real>>);
    if constexpr (std::is_same_v<Stored, BFloat16>) {
      return resize_lanes<Result>(bfloat16_bits_from_float<Words>(floats));
#if WARPBOX_ISA > 128
    } else if constexpr (std::is_same_v<Real, float>) {
      return reinterpret_cast<Result>(WARPBOX_X86(cvtps_ph)(floats, _MM_FROUND_TO_NEAREST_INT));
#endif
    } else {
      return resize_lanes<Result>(half_bits_from_float<Words>(floats));
    }
  } else if constexpr (std::is_floating_point_v<Stored>) {
    return __builtin_convertvector(vector, Result);
  } else if constexpr (sizeof(Stored) < sizeof(int32_t)) {
    using Integers = Vector<int32_t, kLanes<Real>>;
#ifdef WARPBOX_X86
    // x86 converts with rounding, and its max gives the second argument for NaN.
    if constexpr (std::is_unsigned_v<Stored> && std::is_same_v<Real, float>) {
      const V inside = min(max(vector, V{}), splat<V>(Saturation<Stored, V>::kHigh));
      return resize_lanes<Result>(reinterpret_cast<Integers>(WARPBOX_X86(cvtps_epi32)(inside)));
    }
#endif
    return resize_lanes<Result>(
        __builtin_convertvector(Saturation<Stored, V>::rounded(vector), Integers));
  } else {
    using Range = Saturation<Stored, V>;
    const auto whole = __builtin_convertvector(Range::rounded(vector), Result);
    if constexpr (Range::kExact) return whole;
    return whole | (__builtin_convertvector(Range::beyond(vector), Result) & Range::kGreatest);
  }
}

template <class Stored, class V>
WARPBOX_INLINE void store_narrowed(Stored* to, V vector, int64_t count = kLanes<ScalarOf<V>>) {
  store_lanes(to, narrow_lanes<Stored>(vector), count);
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
