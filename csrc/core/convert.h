// Stored elements as the numbers that kernels compute with.
#pragma once

#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include "core/dtype.h"
#include "core/math.h"
#include "core/portability.h"

namespace warpbox {

// Float is float or a vector of floats, and Bits is as many uint32_t, each with a half in its low
// 16 bits. No step makes a subnormal, so the result does not depend on flush-to-zero.
template <class Float, class Bits>
WARPBOX_INLINE Float float_from_half_bits(Bits half) {
  constexpr uint32_t kExponentStep = 1U << 23;
  const Bits magnitude = (half & 0x7FFFU) << 13;
  const Bits normal = magnitude + (127 - 15) * kExponentStep;
  const Float subnormal = __builtin_bit_cast(Float, normal + kExponentStep) - 0x1p-14F;
  const Bits finite = magnitude < kExponentStep ? __builtin_bit_cast(Bits, subnormal) : normal;
  const Bits bits = magnitude >= 31 * kExponentStep ? magnitude | 255 * kExponentStep : finite;
  return __builtin_bit_cast(Float, bits | (half & 0x8000U) << 16);
}

template <class Real, class Stored>
WARPBOX_INLINE Real widen(Stored value) {
  if constexpr (std::is_same_v<Stored, Half>) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(value.bits));
#else
    return float_from_half_bits<float>(uint32_t{value.bits});
#endif
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return __builtin_bit_cast(float, uint32_t{value.bits} << 16);
  } else {
    return static_cast<Real>(value);
  }
}

}  // namespace warpbox
