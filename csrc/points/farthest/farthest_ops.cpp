// farthest_points. Autocast leaves it alone: positions keep their precision.
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "bridge/autograd.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "points/farthest/jobs.h"
#include "points/knn/arguments.h"

namespace warpbox {
namespace {

// How many points to pick from each cloud.
class Quota {
 public:
  Quota(const Checks& checks, const std::optional<c10::SymInt>& count, std::optional<double> ratio)
      : count_(count), share_(ratio.value_or(0) * kJustUnderOne) {
    if (count.has_value() == ratio.has_value())
      checks.fail_value("one of count and ratio", "be given", count ? "both" : "neither");
    if (count && !expect(count->sym_ge(0)))
      checks.fail_value("count", "not be negative", c10::str(*count));
    if (ratio && (*ratio < 0 || *ratio > 1 || std::isnan(*ratio)))
      checks.fail_value("ratio", "lie in [0, 1]", c10::str(*ratio));
  }

  c10::SymInt of(const c10::SymInt& points) const {
    if (count_) return *count_;
    if (const std::optional<int64_t> known = points.maybe_as_int())
      return static_cast<int64_t>(std::ceil(static_cast<double>(*known) * share_));
    return {(c10::SymFloat(points) * share_).toSymNodeImpl()->ceil()};
  }

 private:
  // 100 * 0.07 is just over 7 in float64, and must not be rounded up to 8.
  static constexpr double kJustUnderOne = 1 - 1e-14;

  std::optional<c10::SymInt> count_;
  double share_;
};

// Finds the packed clouds on the host, which must know the result's size anyway.
std::vector<CloudTask> packed_tasks(const Checks& checks, const Tensor& batch, const Quota& quota) {
  const Tensor on_host = batch.cpu();
  const Indices ids = indices_of(view_of<1>(on_host));
  std::vector<CloudTask> tasks;
  for (int32_t begin = 0, end = 0, picked = 0; begin < ids.size; begin = end) {
    while (end < ids.size && ids[end] == ids[begin]) ++end;
    if (end < ids.size && ids[end] < ids[begin]) fail_unsorted(checks, "batch", on_host, end);
    const int64_t picks = std::min<int64_t>(quota.of(end - begin).expect_int(), end - begin);
    tasks.push_back({{begin, end}, {picked, picked + static_cast<int32_t>(picks)}});
    picked = tasks.back().picks.end;
  }
  return tasks;
}

void check_start_shape(const Checks& checks, const std::optional<Tensor>& start,
                       const c10::SymInt& clouds) {
  if (start && start->dim() > 0) checks.shape("start", *start, {clouds});
}

// Completes the job and runs it.
void sample(const Checks& checks, FarthestPoints job, const Tensor& positions,
            const std::optional<Tensor>& batch, const std::optional<Tensor>& start) {
  const Tensor points = positions.to(real_type({positions}));
  job.points = clouds_of(points, batch);
  job.starts = view_of<1>(start ? start->expand({job.clouds}) : Tensor());
  for (int64_t cloud = 0; start && start->is_cpu() && cloud < job.clouds; ++cloud) {
    const int64_t index = indices_of(job.starts)[cloud];
    const int32_t size = job.task(cloud).size();
    if (index < 0 || index >= size)
      checks.fail_index("start", c10::str("lie in [0, ", size, ") for cloud ", cloud),
                        c10::str(index));
  }
  execute(points.device(), job);
}

Tensor sample_packed(const Checks& checks, const Tensor& positions, const Quota& quota,
                     const Tensor& batch, const std::optional<Tensor>& start) {
  check_ids(checks, "batch", batch, positions);
  if (batch.is_meta())
    checks.fail("batch", "have values, on which the result's size depends", "a meta tensor");
  checks.fits_int32("positions", batch.numel());
  std::vector<CloudTask> tasks = packed_tasks(checks, batch, quota);
  const auto clouds = static_cast<int64_t>(tasks.size());
  check_start_shape(checks, start, clouds);
  Tensor picks = allocate({1, tasks.empty() ? 0 : tasks.back().picks.end}, at::kLong, positions);
  if (picks.numel() == 0) return picks;

  const Tensor table = at::from_blob(tasks.data(), {clouds * int64_t{sizeof(CloudTask)}}, at::kByte)
                           .to(positions.device());
  const FarthestPoints job{{},
                           clouds,
                           static_cast<const CloudTask*>(table.const_data_ptr()),
                           std::ranges::max(tasks, {}, &CloudTask::size),
                           {},
                           mutable_view_of<2>(picks)};
  sample(checks, job, positions, batch, start);
  return picks;
}

Tensor farthest_points(const Tensor& positions, std::optional<c10::SymInt> count,
                       std::optional<double> ratio, const std::optional<Tensor>& batch,
                       const std::optional<Tensor>& start) {
  const Checks checks("farthest_points", "positions", positions);
  check_positions(checks, positions);
  const Quota quota(checks, count, ratio);
  if (start) checks.typed("start", *start, {at::kInt, at::kLong});
  if (batch) return sample_packed(checks, positions, quota, *batch, start);

  const c10::SymInt size = positions.sym_size(2);
  if (count && !expect(count->sym_le(size)))
    checks.fail_value("count", c10::str("lie in [0, ", size, "]"), c10::str(*count));
  check_start_shape(checks, start, positions.sym_size(0));
  Tensor picks = allocate({positions.sym_size(0), quota.of(size)}, at::kLong, positions);
  if (nothing_to_compute(picks)) return picks;
  checks.fits_int32("positions", positions.size(0) * positions.size(2));
  const CloudTask each{{0, static_cast<int32_t>(positions.size(2))},
                       {0, static_cast<int32_t>(picks.size(1))}};
  sample(checks, {{}, positions.size(0), nullptr, each, {}, mutable_view_of<2>(picks)}, positions,
         batch, start);
  return picks;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<farthest_points>(
      library,
      "farthest_points(Tensor positions, SymInt? count=None, float? ratio=None, "
      "Tensor? batch=None, Tensor? start=None) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) { never_differentiate(library, "farthest_points"); }

}  // namespace warpbox
