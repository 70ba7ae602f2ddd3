// scale and its gradient on the CPU: one SIMD loop over each segment of adjacent elements converts
// them, applies the formula of formulas.h, and converts them back.
#include <cstdint>
#include <type_traits>

#include "core/cpu/byte_shuffle.h"
#include "core/cpu/convert.h"
#include "core/tiles.h"
#include "images/cpu_pack.h"
#include "images/formulas.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

constexpr int64_t kElementsPerThread = 16384;

template <class Real, class From, class To, class Function>
WARPBOX_INLINE void map(const From* from, To* to, int64_t count, const Function& function) {
  constexpr int kVectors = kPackedVectors<To, Real>;
  int64_t done = 0;
#pragma GCC unroll 2
  for (; done + kVectors * kLanes<Real> <= count; done += kVectors * kLanes<Real>) {
    Array<Vector<Real>, kVectors> results;
    WARPBOX_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      results[v] = function(load_widened<Real>(from + done + v * kLanes<Real>));
    }
    store_packed(to + done, results);
  }
  for (; done < count; done += kLanes<Real>) {
    store_narrowed(to + done, function(load_widened<Real>(from + done, count - done)),
                   count - done);
  }
}

template <class Real>
using SegmentFunction = void (*)(Scaling<Real>, const void* from, void* to, int64_t count);

#if WARPBOX_ISA == 512
// A byte has so few values that looking its result up is faster than working it out.
template <class From, class To, class Real>
void look_up(const Scaling<Real>& scaling, const void* from, void* to, int64_t count) {
  From values[256];
  To results[256];
  for (int value = 0; value < 256; ++value) values[value] = static_cast<From>(value);
  map<Real>(values, results, 256, scaling);
  const ByteTable table(reinterpret_cast<uint8_t*>(results));
  for (int64_t done = 0; done < count; done += kLanes<uint8_t>) {
    store(static_cast<uint8_t*>(to) + done,
          table(load(static_cast<const uint8_t*>(from) + done, count - done)), count - done);
  }
}
#endif

template <class Real, class From, class To>
void scale_segment(const Scaling<Real> scaling, const void* from, void* to, int64_t count) {
#if WARPBOX_ISA == 512
  if constexpr (sizeof(From) == 1 && sizeof(To) == 1) {
    if (count > 1024) return look_up<From, To>(scaling, from, to, count);
  }
#endif
  const auto apply = [&](const auto& function) {
    map<Real>(static_cast<const From*>(from), static_cast<To*>(to), count, function);
  };
  if (!scaling.activates()) return apply([scaling](Vector<Real> x) { return scaling.linear(x); });
  if (scaling.leaks()) return apply(scaling);
  apply([scaling](Vector<Real> x) { return scaling.clamped(x); });
}

// The loop for one pair of types. To keep the library small there is one only where the two are
// equal or one of them is Real. For other pairs this is null, and values pass through a buffer.
template <class Real>
SegmentFunction<Real> direct_segment(DType from, DType to) {
  if (from == kRealDType<Real>) {
    return visit_dtype(
        to, []<class To>(To) -> SegmentFunction<Real> { return scale_segment<Real, Real, To>; });
  }
  return visit_dtype(from, [to, from]<class From>(From) -> SegmentFunction<Real> {
    if constexpr (sizeof(From) < sizeof(Real) || sizeof(Real) == sizeof(double)) {
      if (to == kRealDType<Real>) return scale_segment<Real, From, Real>;
    }
    if constexpr ((sizeof(From) < sizeof(float)) == (sizeof(Real) == sizeof(float))) {
      if (to == from) return scale_segment<Real, From, From>;
    }
    return nullptr;
  });
}

template <class Real>
void scale(Cpu cpu, const Scale& job) {
  const Scaling<Real> scaling(job.options);
  const Scaling<Real> unchanged({.bias = -0.0});
  const SegmentFunction<Real> direct = direct_segment<Real>(job.from.dtype, job.to.dtype);
  const SegmentFunction<Real> to_real = direct_segment<Real>(job.from.dtype, kRealDType<Real>);
  const SegmentFunction<Real> from_real = direct_segment<Real>(kRealDType<Real>, job.to.dtype);
  const int64_t rows = job.from.size[1];
  const int64_t length = job.from.size[2];

  // In whole cache lines, so that threads neither share one nor lose their alignment.
  constexpr int kUnit = 64;
  const int64_t total = job.from.size[0] * rows * length;
  cpu.parallel_for(
      ceil_div(total, kUnit), kElementsPerThread / kUnit, [&](int64_t begin, int64_t end) {
        constexpr int kBuffered = 1024;
        alignas(64) Real buffer[kBuffered];
        end = min(end * kUnit, total);
        for (int64_t done = begin * kUnit, count = 0; done < end; done += count) {
          const int64_t row = done / length;
          const int64_t first = done - row * length;
          count = min(min(length - first, end - done), direct != nullptr ? length : kBuffered);
          const void* from = job.from[row / rows][row % rows].sliced(0, first, count).data;
          void* to = job.to[row / rows][row % rows].sliced(0, first, count).data;
          if (direct != nullptr) {
            direct(scaling, from, to, count);
          } else {
            to_real(scaling, from, buffer, count);
            from_real(unchanged, buffer, to, count);
          }
        }
      });
}

}  // namespace

void run(Cpu cpu, const Scale& job) {
  visit_real(scale_precision(job), [&]<class Real>(Real) { scale<Real>(cpu, job); });
}

void run(Cpu cpu, const ScaleBackward& job) {
  visit_floating(job.x.dtype, [&]<class Stored>(Stored) {
    using Real = RealOf<Stored>;
    cpu.parallel_for(job.x.size[0], kElementsPerThread, [&](int64_t begin, int64_t end) {
      const Scaling<Real> scaling(job.options);
      const Stored* x = job.x.at<Stored>();
      const Stored* grad = job.grad_result.at<Stored>();
      Stored* out = job.grad_x.at<Stored>();
      for (int64_t done = begin; done < end; done += kLanes<Real>) {
        const int64_t count = end - done;
        store_narrowed(out + done,
                       scaling.backward(load_widened<Real>(x + done, count),
                                        load_widened<Real>(grad + done, count)),
                       count);
      }
    });
  });
}

}  // namespace warpbox
