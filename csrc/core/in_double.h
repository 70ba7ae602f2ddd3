// Doing part of a float formula in double, for a number and for a CPU vector alike.
#pragma once

#include <cstring>
#include <type_traits>

#include "core/array.h"
#include "core/math.h"

namespace warpbox {

// `function` maps an Array of doubles, or of vectors of them, to an Array of kResults.
WARPBOX_CALLS_EITHER_SIDE
template <int kResults, class V, int kArguments, class Function>
WARPBOX_INLINE Array<V, kResults> in_double(const Array<V, kArguments>& arguments,
                                            const Function& function) {
  Array<V, kResults> results;
  if constexpr (std::is_same_v<ScalarOf<V>, double>) {
    results = function(arguments);
  } else if constexpr (std::is_same_v<V, float>) {
    Array<double, kArguments> wide;
    WARPBOX_UNROLL
    for (int index = 0; index < kArguments; ++index) wide[index] = arguments[index];
    const auto exact = function(wide);
    WARPBOX_UNROLL
    for (int index = 0; index < kResults; ++index)
      results[index] = static_cast<float>(exact[index]);
  } else {
#ifdef WARPBOX_ISA
    using HalfVector = Vector<float, kLanes<double>>;
    for (int half = 0; half < 2; ++half) {
      Array<Vector<double>, kArguments> wide;
      WARPBOX_UNROLL
      for (int index = 0; index < kArguments; ++index) {
        HalfVector part;
        std::memcpy(&part, reinterpret_cast<const HalfVector*>(&arguments[index]) + half,
                    sizeof(part));
        wide[index] = widen_to_double(part);
      }
      const auto exact = function(wide);
      WARPBOX_UNROLL
      for (int index = 0; index < kResults; ++index) {
        const auto part = __builtin_convertvector(exact[index], HalfVector);
        std::memcpy(reinterpret_cast<HalfVector*>(&results[index]) + half, &part, sizeof(part));
      }
    }
#endif
  }
  return results;
}

}  // namespace warpbox
