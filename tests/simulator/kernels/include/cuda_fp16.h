// Stands in for CUDA's header, with the compiler's own 16-bit type.
#pragma once

#include <bit>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's own names
inline _Float16 __float2half_rn(float value) { return static_cast<_Float16>(value); }
inline float __half2float(_Float16 value) { return value; }
inline uint16_t __half_as_ushort(_Float16 value) { return std::bit_cast<uint16_t>(value); }
inline _Float16 __ushort_as_half(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
