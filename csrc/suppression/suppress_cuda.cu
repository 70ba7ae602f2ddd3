// Greedy suppression in CUDA (see jobs.h). A block takes one image, and its ranked candidates in
// chunks, one to a thread. For each chunk:
//
// 1. Each thread looks for a box, kept from an earlier chunk, that drops its candidate.
// 2. Each survivor marks in a bit matrix the better survivors of the chunk that would drop it.
// 3. One warp settles, in order, those that have a mark.
// 4. The winners are written out and join the kept boxes.
#include <bit>
#include <cstdint>

#include "boxes/cuda_tile.h"
#include "boxes/rounding.h"
#include "core/tiles.h"
#include "suppression/candidates.h"
#include "suppression/cuda_kept.h"
#include "suppression/cuda_ranking.h"

namespace warpbox {
namespace {

constexpr int kWarps = kBlockThreads / kWarpSize;

// Sets of a chunk's threads, with a word for each warp.
struct ChunkSets {
  unsigned rivals[kWarps];  // the survivors that can drop another box
  unsigned winners[kWarps];
  unsigned contested[kWarps];
  unsigned threats[kWarps][kBlockThreads + 1];  // for each thread. The spare avoids bank conflicts.
};

// Step 3. Lane w holds warp w's winners. Only a better candidate is ever a threat, so each is
// settled before it is needed.
__device__ __forceinline__ void settle(ChunkSets& sets) {
  const int lane = thread_in_block();
  unsigned winners = lane < kWarps ? sets.winners[lane] : 0;
  for (int warp = 0; warp < kWarps; ++warp) {
    for (unsigned left = sets.contested[warp]; left != 0; left &= left - 1) {
      const int thread = warp * kWarpSize + __ffs(left) - 1;
      const bool dropped = lane <= warp && (sets.threats[lane][thread] & winners) != 0;
      if (__ballot_sync(kWholeWarp, dropped) == 0 && lane == warp) winners |= lowest_set_bit(left);
    }
  }
  if (lane < kWarps) sets.winners[lane] = winners;
}

template <class Metric, class Real = typename Metric::Real>
WARPBOX_METRIC_KERNEL suppress_kernel(const Suppression job, const Metric metric,
                                      const Reach<Real> reach, const RankedCandidates ranked,
                                      const KeptLists<Metric> all_kept) {
  __shared__ PreparedCandidate<Metric> chunk[kBlockThreads];
  __shared__ ChunkSets sets;
  __shared__ SharedLevels levels;
  const int64_t image = blockIdx.x;
  const int thread = thread_in_block();
  const int warp = thread / kWarpSize;
  const unsigned own_bit = 1U << thread % kWarpSize;
  const int count = ranked.counts[image];
  const KeptLists<Metric> kept = all_kept.start(image, count, levels);
  __syncthreads();

  int written = 0;
  for (int64_t first = 0; first < count && written < kept.most; first += kBlockThreads) {
    const bool exists = first + thread < count;
    const int number = *ranked.numbers.at<int>(image, exists ? first + thread : first);
    const int box = number / job.classes();
    const int its_class = number % job.classes();
    const auto stored = load_box<Metric>(job.boxes, image, box);
    const PreparedCandidate<Metric> own{reach.footprint(stored), metric.prepare(stored),
                                        label_of(job, image, box, its_class)};
    const auto drops = [&](const PreparedCandidate<Metric>& other) {
      return other.label == own.label && reach.may_drop(other.footprint, own.footprint) &&
             as_result(job.options, metric.value(own.box, other.box)) >
                 static_cast<Real>(job.iou_threshold);
    };

    const bool takes_part = exists && own.footprint.takes_part();
    const bool is_rival = takes_part && !kept.any(reach, levels, written, own, drops);
    const unsigned rivals = __ballot_sync(kWholeWarp, is_rival);
    if (own_bit == 1) sets.rivals[warp] = rivals;
    chunk[thread] = own;
    __syncthreads();

    bool contested = false;
    for (int word = 0; is_rival && word <= warp; ++word) {
      unsigned threats = 0;
      const unsigned better = word < warp ? kWholeWarp : own_bit - 1;
      for (unsigned left = sets.rivals[word] & better; left != 0; left &= left - 1) {
        if (drops(chunk[word * kWarpSize + __ffs(left) - 1])) threats |= lowest_set_bit(left);
      }
      sets.threats[word][thread] = threats;
      contested |= threats != 0;
    }
    const unsigned sure = __ballot_sync(kWholeWarp, takes_part ? is_rival && !contested : exists);
    const unsigned unsure = __ballot_sync(kWholeWarp, contested);
    if (own_bit == 1) {
      sets.winners[warp] = sure;
      sets.contested[warp] = unsure;
    }
    __syncthreads();
    if (warp == 0) settle(sets);
    __syncthreads();

    int place = 0;
    for (int word = 0; word < kWarps; ++word) {
      if (word == warp) place = written + __popc(sets.winners[word] & (own_bit - 1));
      written += __popc(sets.winners[word]);
    }
    if ((sets.winners[warp] & own_bit) != 0 && place < kept.most) {
      write_result(job, image, place, box, its_class);
      kept.add(place, own, levels);
    }
    __syncthreads();
  }

  written = min(written, kept.most);
  if (job.kept_counts) {
    if (thread == 0) *job.kept_counts.at<int64_t>(image) = written;
    return;
  }
  for (int64_t place = int64_t{written} + thread; place < job.max_kept(); place += kBlockThreads) {
    write_result(job, image, place, -1, -1);
  }
}

template <class Metric>
void suppress(Cuda cuda, const Suppression& job, const Metric& metric,
              const RankedCandidates& ranked) {
  const int64_t images = job.scores.count();
  const int64_t most = job.most_kept();
  // Two to four buckets for each box.
  const int log_buckets = min(static_cast<int>(std::bit_width<uint64_t>(most)) + 1, 30);
  launch(suppress_kernel<Metric>, images, kBlockThreads, 0, cuda.stream, job, metric,
         {job.options, job.iou_threshold}, ranked,
         {cuda.workspace->allocate<PreparedCandidate<Metric>>(images * most),
          cuda.workspace->allocate<unsigned>(images * most * kMostCellsOfBox),
          cuda.workspace->allocate<unsigned>(images << log_buckets), job.most_kept(), log_buckets});
}

}  // namespace

void run(Cuda cuda, const Suppression& job) {
  const RankedCandidates ranked = rank_candidates(cuda, job);
  visit_metric(job.options, [&](const auto& metric) { suppress(cuda, job, metric, ranked); });
}

}  // namespace warpbox
