#include "core/cpu/parallel.h"

#include <ATen/Parallel.h>

#include <algorithm>

namespace warpbox {

int thread_count() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

void parallel_for(int64_t count, int64_t grain, RangeFunction function, const void* context) {
  at::parallel_for(0, count, std::max<int64_t>(grain, 1),
                   [&](int64_t begin, int64_t end) { function(context, begin, end); });
}

}  // namespace warpbox
