// What the operators that search clouds have in common. Tensors are [B, Dp, points]; the kernels'
// views are [B, points, Dp].
#pragma once

#include <optional>

#include "bridge/checks.h"
#include "points/knn/jobs.h"

namespace warpbox {

inline void check_positions(const Checks& checks, const Tensor& positions) {
  checks.floating("positions", positions);
  checks.rank("positions", positions, "[B, Dp, N]", 3);
  if (!expect(positions.sym_size(1).sym_gt(0))) {
    checks.fail("positions", "have shape [B, Dp, N] with Dp > 0", c10::str(positions.sym_sizes()));
  }
}

// Checks the type and the shape of packed clouds' ids, but not their values.
inline void check_ids(const Checks& checks, const char* name, const Tensor& ids,
                      const Tensor& positions) {
  checks.size("positions", positions, "[1, Dp, N] (as batch is given)", 0, 1);
  checks.typed(name, ids, {at::kInt, at::kLong});
  checks.shape(name, ids, {positions.sym_size(2)});
}

[[noreturn]] inline void fail_unsorted(const Checks& checks, const char* name, const Tensor& ids,
                                       int64_t place) {
  checks.fail_index(name, "be sorted",
                    c10::str(ids[place].item().toLong(), " after ", ids[place - 1].item().toLong(),
                             " at place ", place));
}

inline Clouds clouds_of(const Tensor& positions, const std::optional<Tensor>& ids) {
  return {view_of<3>(positions).transposed(), view_of<1>(ids.value_or(Tensor()))};
}

}  // namespace warpbox
