// assign_task_aligned in CUDA (see task_aligned.h), in four kernels:
//
// 1. `prepare` clears the results, converts the points and targets, and finds the regions.
// 2. `pick` has a block for each target. It claims its best anchors with an integer atomic.
// 3. `settle` has a thread for each anchor, which finds the target that gets it.
// 4. `label` has a block for each target, which writes the results of its anchors.
#include <cstdint>

#include "assignment/cuda_best.h"
#include "assignment/cuda_block.h"
#include "assignment/task_aligned.h"
#include "boxes/cuda_tile.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

constexpr int kTileAnchors = 8 * kBlockThreads;

// A claim adds this and its target's number. So a sum below twice this names the only claimant.
using Claims = unsigned long long;
constexpr Claims kOneClaim = Claims{1} << 32;

template <class Real>
struct Scratch {
  Real* points;           // [sets, A, 2]
  Real* targets;          // [B, T, coordinates]
  Region<Real>* regions;  // [B, T]; that of padding is empty
  Claims* claims;         // [B, A], as are the rest
  int* owners;            // a target, or -1
  Real* overlaps;         // with the owner

  __device__ const Real* points_of(const AssignTaskAligned& job, int64_t image) const {
    return points + (job.point_sets() == 1 ? 0 : image) * job.detections.predictions() * 2;
  }
  template <class Metric>
  __device__ auto target_box(const Metric& metric, int64_t item) const {
    return metric.prepare(load_pack<Metric::kCoordinates>(targets + item * Metric::kCoordinates));
  }
};

// Unlike load_record, this has no code for integers, which keeps each metric's kernels small.
template <int kFields, class Real>
__device__ __forceinline__ Array<Real, kFields> load_floating(const View<2>& view, int64_t row) {
  return visit_floating(view.dtype, [&]<class Stored>(Stored) {
    Array<Real, kFields> record;
    WARPBOX_UNROLL
    for (int f = 0; f < kFields; ++f) record[f] = widen<Real>(*view.at<Stored>(row, f));
    return record;
  });
}

// The target of a block, in a grid with one for each.
struct BlockTarget {
  __device__ explicit BlockTarget(const Detections& given)
      : image(blockIdx.x / given.targets()),
        index(static_cast<int>(blockIdx.x % given.targets())),
        label(given.labels(image)[index]),
        first_anchor(image * given.predictions()) {}

  __device__ View<2> scores(const Detections& given) const {
    return given.scores[image].sliced(1, label, 1);
  }

  int64_t image;
  int index;
  int64_t label;
  int64_t first_anchor;  // in an array of [B, A]
};

template <class Real, int kCoordinates>
WARPBOX_KERNEL prepare_kernel(const AssignTaskAligned job, const Scratch<Real> scratch) {
  const Detections& given = job.detections;
  const int64_t item = thread_in_grid();
  if (item < given.images() * given.predictions()) {
    job.matches.at<int64_t>()[item] = -1;
    job.quality.at<Real>()[item] = 0;
    scratch.claims[item] = 0;
  }
  if (item < job.point_sets() * given.predictions()) {
    const View<2> points = job.points[item / given.predictions()];
    store_pack(scratch.points + 2 * item, load_record<2, Real>(points, item % given.predictions()));
  }
  if (item >= given.images() * given.targets()) return;
  const int64_t image = item / given.targets();
  const auto target = static_cast<int>(item % given.targets());
  const auto stored = load_record<kCoordinates, Real>(given.target_boxes[image], target);
  store_pack(scratch.targets + item * kCoordinates, stored);
  scratch.regions[item] =
      checked_label(given, image, target) < 0 ? Region<Real>{} : Region<Real>::of(job, stored);
}

// Lists the anchors of one tile that are inside the region, in any order (stream compaction), so
// that the costly work on them keeps whole warps busy. The whole block calls it.
template <class Real>
__device__ int list_candidates(const Real* points, const Region<Real> region, int first, int end,
                               int* candidates, int* counter) {
  if (thread_in_block() == 0) *counter = 0;
  __syncthreads();
  for (int anchor = first + thread_in_block(); anchor < end; anchor += kBlockThreads) {
    const auto point = load_pack<2>(points + 2 * int64_t{anchor});
    if (region.contains(point[0], point[1])) candidates[atomicAdd(counter, 1)] = anchor;
  }
  __syncthreads();
  const int count = *counter;
  __syncthreads();
  return count;
}

template <class Metric, class Real = typename Metric::Real>
WARPBOX_METRIC_KERNEL pick_kernel(const AssignTaskAligned job, const Metric metric,
                                  const Scratch<Real> scratch) {
  __shared__ BestCandidates<Real> best;
  __shared__ int candidates[kTileAnchors];
  __shared__ int counter;
  const Detections& given = job.detections;
  const BlockTarget target(given);
  if (target.label < 0) return;
  const auto box = scratch.target_box(metric, blockIdx.x);
  const Real* points = scratch.points_of(job, target.image);
  const View<2> predictions = given.boxes[target.image];
  const View<2> scores = target.scores(given);

  best.clear(Candidate<Real>::unaligned());
  for (int first = 0; first < given.predictions(); first += kTileAnchors) {
    const int end = min(first + kTileAnchors, given.predictions());
    const int count =
        list_candidates(points, scratch.regions[blockIdx.x], first, end, candidates, &counter);
    for (int done = 0; done < count; done += kBlockThreads) {
      auto candidate = Candidate<Real>::worst();
      if (done + thread_in_block() < count) {
        const int anchor = candidates[done + thread_in_block()];
        const auto predicted = load_floating<Metric::kCoordinates, Real>(predictions, anchor);
        const Real overlap = candidate_overlap(metric.value(box, metric.prepare(predicted)));
        candidate = {Alignment<Real>(job).log(load_floating<1, Real>(scores, anchor)[0], overlap),
                     anchor};
      }
      best.offer(candidate, job.k);
    }
  }
  if (thread_in_block() >= best.size()) return;
  atomicAdd(scratch.claims + target.first_anchor + best[thread_in_block()].anchor,
            kOneClaim + target.index);
}

template <class Metric, class Real = typename Metric::Real>
WARPBOX_METRIC_KERNEL settle_kernel(const AssignTaskAligned job, const Metric metric,
                                    const Scratch<Real> scratch) {
  const Detections& given = job.detections;
  const int64_t item = thread_in_grid();
  if (item >= given.images() * given.predictions()) return;
  const Claims claims = scratch.claims[item];
  int owner = -1;
  if (claims != 0) {
    const int64_t image = item / given.predictions();
    const int64_t anchor = item % given.predictions();
    const auto point = load_pack<2>(scratch.points_of(job, image) + 2 * anchor);
    const auto predicted =
        metric.prepare(load_floating<Metric::kCoordinates, Real>(given.boxes[image], anchor));
    const Region<Real>* regions = scratch.regions + image * given.targets();
    const bool contested = claims >= 2 * kOneClaim;
    const int first = contested ? 0 : static_cast<int>(claims - kOneClaim);
    Real greatest = -1;
    WARPBOX_DO_NOT_UNROLL
    for (int target = first; target < (contested ? given.targets() : first + 1); ++target) {
      if (!regions[target].contains(point[0], point[1])) continue;
      const auto box = scratch.target_box(metric, image * given.targets() + target);
      const Real overlap = candidate_overlap(metric.value(box, predicted));
      if (overlap > greatest) owner = target;
      greatest = max(greatest, overlap);
    }
    scratch.overlaps[item] = greatest;
  }
  scratch.owners[item] = owner;
}

template <class Real>
WARPBOX_KERNEL label_kernel(const AssignTaskAligned job, const Scratch<Real> scratch) {
  __shared__ BestCandidates<Real> best;
  const Detections& given = job.detections;
  const BlockTarget target(given);
  if (target.label < 0) return;
  const int anchors = given.predictions();
  const int* owners = scratch.owners + target.first_anchor;
  const Real* overlaps = scratch.overlaps + target.first_anchor;
  const View<2> scores = target.scores(given);
  const auto candidate_at = [&](int anchor) {
    return Candidate<Real>{
        Alignment<Real>(job).log(load_floating<1, Real>(scores, anchor)[0], overlaps[anchor]),
        anchor};
  };
  // A target has few anchors, so a thread remembers between which of its own they lie.
  int begin = anchors;
  int end = 0;
  for (int anchor = thread_in_block(); anchor < anchors; anchor += kBlockThreads) {
    if (owners[anchor] != target.index) continue;
    begin = min(begin, anchor);
    end = anchor + 1;
  }
  const auto next_owned = [&](int anchor) {
    while (anchor < end && owners[anchor] != target.index) anchor += kBlockThreads;
    return anchor;
  };

  best.clear(Candidate<Real>::worst());
  for (int anchor = begin; job.final_k > 0 && block_max(anchor < end ? 1 : 0) != 0;) {
    best.offer(anchor < end ? candidate_at(anchor) : Candidate<Real>::worst(), job.final_k);
    if (anchor < end) anchor = next_owned(anchor + kBlockThreads);
  }
  const auto for_each_kept = [&](const auto& body) {
    for (int anchor = begin; anchor < end; anchor = next_owned(anchor + kBlockThreads)) {
      const Candidate<Real> candidate = candidate_at(anchor);
      if (!best.bar().beats(candidate)) body(anchor, candidate.log_alignment);
    }
  };

  Real greatest_overlap = 0;
  Real greatest_log = -INFINITY;
  for_each_kept([&](int anchor, Real log) {
    greatest_overlap = max(greatest_overlap, overlaps[anchor]);
    greatest_log = max(greatest_log, log);
  });
  greatest_overlap = block_max(greatest_overlap);
  const SoftLabels<Real> soft_label(greatest_overlap, block_max(greatest_log));
  for_each_kept([&](int anchor, Real log) {
    *job.matches.at<int64_t>(target.image, anchor) = target.index;
    *job.quality.at<Real>(target.image, anchor) = soft_label(log);
  });
}

template <class Metric>
void assign(Cuda cuda, const AssignTaskAligned& job, const Metric& metric) {
  using Real = typename Metric::Real;
  const int64_t anchors = job.detections.images() * job.detections.predictions();
  const int64_t targets = job.detections.images() * job.detections.targets();
  Workspace& workspace = *cuda.workspace;
  const Scratch<Real> scratch{
      workspace.allocate<Real>(job.point_sets() * job.detections.predictions() * 2),
      workspace.allocate<Real>(targets * Metric::kCoordinates),
      workspace.allocate<Region<Real>>(targets),
      workspace.allocate<Claims>(anchors),
      workspace.allocate<int>(anchors),
      workspace.allocate<Real>(anchors)};
  launch(prepare_kernel<Real, Metric::kCoordinates>, ceil_div(max(anchors, targets), kBlockThreads),
         kBlockThreads, 0, cuda.stream, job, scratch);
  launch(pick_kernel<Metric>, targets, kBlockThreads, 0, cuda.stream, job, metric, scratch);
  launch(settle_kernel<Metric>, ceil_div(anchors, kBlockThreads), kBlockThreads, 0, cuda.stream,
         job, metric, scratch);
  launch(label_kernel<Real>, targets, kBlockThreads, 0, cuda.stream, job, scratch);
}

}  // namespace

void run(Cuda cuda, const AssignTaskAligned& job) {
  visit_metric(job.detections.options, [&]<class Metric>(const Metric& metric) {
    // The operator refuses 3-D boxes.
    if constexpr (Metric::kCoordinates <= 5) assign(cuda, job, metric);
  });
}

}  // namespace warpbox
