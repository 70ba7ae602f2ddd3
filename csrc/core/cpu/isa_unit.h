// Compiles the file WARPBOX_SOURCE for the instruction set WARPBOX_ISA. The build makes one such
// unit for each `*_cpu.cpp` file and each instruction set.
//
// A compiler flag would apply to every inline function in the unit, and the linker could keep the
// AVX-512 copy of one for all callers. So the target begins here, after the shared headers, and
// what follows is force-inlined, in an anonymous namespace, or in the instruction set's own.
// A kernel that needs another standard header adds it to this list.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>
#ifdef __x86_64__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"  // GCC 12 warns of its own intrinsics.
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "core/job.h"
#include "core/view.h"

#define WARPBOX_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define WARPBOX_TARGET(features) \
  WARPBOX_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#else
#define WARPBOX_TARGET(features) WARPBOX_PRAGMA(GCC target(features))
#endif

#if WARPBOX_ISA == 512
WARPBOX_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c,bmi,bmi2,popcnt")
#elif WARPBOX_ISA == 256
WARPBOX_TARGET("avx2,fma,f16c,bmi,bmi2,popcnt")
#endif

#include "core/cpu/instructions.h"
#include WARPBOX_SOURCE

#if defined(__clang__) && WARPBOX_ISA != 128
#pragma clang attribute pop
#endif
