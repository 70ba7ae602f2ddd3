// For the CPU kernels in the sanitizer build: three threads that run one after another.
#include <algorithm>

#include "core/cpu/parallel.h"

namespace warpbox {

int thread_count() { return 3; }

void parallel_for(int64_t count, int64_t grain, RangeFunction function, const void* context) {
  const int64_t threads =
      std::clamp<int64_t>(count / std::max<int64_t>(grain, 1), 1, thread_count());
  for (int64_t thread = 0; thread < threads; ++thread) {
    const int64_t begin = count * thread / threads;
    const int64_t end = count * (thread + 1) / threads;
    if (begin < end) function(context, begin, end);
  }
}

}  // namespace warpbox
