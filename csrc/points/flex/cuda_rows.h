// Reading rows of features in CUDA. A row is one point's channels. A thread takes a pack of kWidth
// adjacent channels of one target, up to 16 bytes where alignment allows (a vectorised load). The
// threads of a target then read each source's row in one piece (coalesced access).
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "points/flex/cuda_chunks.h"
#include "points/flex/lists.h"

namespace warpbox {

// Calls `visitor.operator()<Stored, kWidth>()` for the first view's type, and the widest packs that
// all the views' rows allow, of up to kMostWidth channels.
template <int kMostWidth = 8, class Visitor>
void visit_packs(std::initializer_list<View<3>> views, const Visitor& visitor) {
  visit_floating(views.begin()->dtype, [&]<class Stored>(Stored) {
    constexpr int kWide = std::min<int>(16 / sizeof(Stored), kMostWidth);
    bool wide = true;
    for (const View<3>& view : views) {
      wide &= reinterpret_cast<uintptr_t>(view.data) % (kWide * sizeof(Stored)) == 0 &&
              view.size[2] % kWide == 0 && view.stride[1] % kWide == 0 &&
              (view.size[0] == 1 || view.stride[0] % kWide == 0);
    }
    if (wide) return visitor.template operator()<Stored, kWide>();
    visitor.template operator()<Stored, 1>();
  });
}

// Starts a thread for each pack of `channels` in the chunk.
template <int kWidth, class... Parameters>
void launch_rows(void (*kernel)(Chunk, Parameters...), Cuda cuda, const Chunk& chunk,
                 int64_t channels, std::type_identity_t<Parameters>... arguments) {
  launch(kernel, ceil_div(chunk.rows() * (channels / kWidth), kBlockThreads), kBlockThreads, 0,
         cuda.stream, chunk, arguments...);
}

// The target and the channels of the calling thread, in a kernel that launch_rows started.
template <int kWidth>
struct RowThread {
  // A chunk has few enough threads for 32-bit division.
  __device__ __forceinline__ RowThread(const Chunk& chunk, int64_t channels) {
    const auto packs = static_cast<unsigned>(channels / kWidth);
    const auto thread = static_cast<unsigned>(thread_in_grid());
    const auto targets = static_cast<unsigned>(chunk.targets);
    row = thread / packs;
    channel = thread % packs * kWidth;
    batch = chunk.first_batch + row / targets;
    target = chunk.first_target + row % targets;
  }

  // This thread's channels of one of its cloud's points.
  template <class T>
  __device__ __forceinline__ Array<T, kWidth> read(const View<3>& view, int64_t point) const {
    return load_pack<kWidth>(view.at<T>(batch, point) + channel);
  }

  unsigned row;  // in the chunk; past its end, there is nothing to do
  unsigned channel;
  int64_t batch, target;
};

// Calls `use(source, fetch(source))` for each source of the thread's target, in order, and skips
// padding. kInFlight sources are fetched before the first is used, so that the waits for memory
// overlap. From the first padding on, which is usually at the end, they go one at a time.
//
// It returns whether every index was a source or -1, which saves a kernel. Asserting that here
// would put a function call among the caller's sums, and cost registers.
template <int kInFlight, int kWidth, class Fetch, class Use>
__device__ __forceinline__ bool for_each_source(const SourceLists& lists,
                                                const RowThread<kWidth>& thread, const Fetch& fetch,
                                                const Use& use) {
  const Indices list = lists.of(thread.batch, thread.target);
  const auto sources = static_cast<uint32_t>(lists.graph.sources());
  bool valid = true;
  const auto walk = [&]<class Index>(const Index* entry) WARPBOX_INLINE_LAMBDA {
    using Unsigned = std::make_unsigned_t<Index>;  // A negative index is then huge.
    int64_t left = list.size;
    WARPBOX_DO_NOT_UNROLL
    for (; left >= kInFlight; left -= kInFlight, entry += kInFlight * list.stride) {
      Unsigned source[kInFlight];
      bool all_linked = true;
      WARPBOX_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        source[k] = entry[k * list.stride];
        all_linked &= source[k] < sources;
      }
      if (!all_linked) break;
      decltype(fetch(0U)) fetched[kInFlight];
      WARPBOX_UNROLL
      for (int k = 0; k < kInFlight; ++k) fetched[k] = fetch(static_cast<uint32_t>(source[k]));
      WARPBOX_UNROLL
      for (int k = 0; k < kInFlight; ++k) use(static_cast<int32_t>(source[k]), fetched[k]);
    }
    WARPBOX_DO_NOT_UNROLL
    for (; left > 0; --left, entry += list.stride) {
      const Index source = *entry;
      if (static_cast<Unsigned>(source) < sources) {
        use(static_cast<int32_t>(source), fetch(static_cast<uint32_t>(source)));
      } else {
        valid &= source == -1;
      }
    }
  };
  if (list.wide) {
    walk(static_cast<const int64_t*>(list.data));
  } else {
    walk(static_cast<const int32_t*>(list.data));
  }
  return valid;
}

}  // namespace warpbox
