// Narrowing several vectors of floats to one whole vector of shorter elements. AVX2 has no
// instruction that narrows one vector, but its packs take two and saturate on the way.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/array.h"
#include "core/cpu/convert.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// How many vectors of Real are best stored together.
template <class Stored, class Real>
constexpr int kPackedVectors =
    WARPBOX_ISA == 256 && std::is_same_v<Real, float> && !std::is_same_v<Stored, Half>
        ? std::max(kLanes<Stored> / kLanes<float>, 1)
        : 1;

template <class Stored, class V>
WARPBOX_INLINE void store_packed(Stored* to, const Array<V, 1>& vectors) {
  store_narrowed(to, vectors[0]);
}

#if WARPBOX_ISA == 256
// Integers that a saturating pack turns into what `narrow` gives.
template <class Stored>
WARPBOX_INLINE __m256i packable(Vector<float> values) {
  using V = Vector<float>;
  if constexpr (std::is_same_v<Stored, BFloat16>) {
    return reinterpret_cast<__m256i>(bfloat16_bits_from_float<Vector<uint32_t>>(values));
  } else {
    if constexpr (std::is_signed_v<Stored>) values = is_nan(values) ? V{} : values;
    // This min keeps a NaN. That, like any number too low, converts to the least integer.
    return _mm256_cvtps_epi32(native_min(splat<V>(Saturation<Stored, V>::kHigh), values));
  }
}

// A pack works within each half of a vector, so a permutation follows to restore the order.
template <class Stored>
WARPBOX_INLINE void store_packed(Stored* to, const Array<Vector<float>, 2>& vectors) {
  const __m256i first = packable<Stored>(vectors[0]);
  const __m256i second = packable<Stored>(vectors[1]);
  const __m256i packed = std::is_signed_v<Stored> ? _mm256_packs_epi32(first, second)
                                                  : _mm256_packus_epi32(first, second);
  store_lanes(to, _mm256_permute4x64_epi64(packed, 0b11'01'10'00), kLanes<int64_t>);
}

template <class Stored>
WARPBOX_INLINE void store_packed(Stored* to, const Array<Vector<float>, 4>& vectors) {
  const __m256i low =
      _mm256_packs_epi32(packable<Stored>(vectors[0]), packable<Stored>(vectors[1]));
  const __m256i high =
      _mm256_packs_epi32(packable<Stored>(vectors[2]), packable<Stored>(vectors[3]));
  const __m256i packed =
      std::is_signed_v<Stored> ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  constexpr Vector<int32_t> kOrder = {0, 4, 1, 5, 2, 6, 3, 7};
  store_lanes(to, permute(reinterpret_cast<Vector<int32_t>>(packed), kOrder), kLanes<int32_t>);
}
#endif

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
