// Annotations for code that a CPU and a GPU both run.
#pragma once

// Forced inlining is also what keeps an AVX-512 copy of a shared function away from the linker.
#ifdef __CUDACC__
#define WARPBOX_INLINE __host__ __device__ __forceinline__
#define WARPBOX_CALLS_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define WARPBOX_INLINE [[gnu::always_inline]] inline
#define WARPBOX_CALLS_EITHER_SIDE
#endif
#define WARPBOX_INLINE_LAMBDA __attribute__((always_inline))

#if defined(__CUDA_ARCH__) || defined(__clang__)
#define WARPBOX_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define WARPBOX_UNROLL
#else
#define WARPBOX_UNROLL _Pragma("GCC unroll 64")
#endif

// For a GPU's loop whose copies would take too many registers.
#ifdef __NVCC__
#define WARPBOX_DO_NOT_UNROLL _Pragma("unroll 1")
#else
#define WARPBOX_DO_NOT_UNROLL
#endif
