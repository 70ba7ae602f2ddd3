// Finds each anchor's best target on the CPU (see match.h). A thread takes a tile of anchors, one
// to each SIMD lane, and compares every target with it.
#include <algorithm>
#include <bit>
#include <cstdint>

#include "boxes/cpu_tile.h"
#include "boxes/match.h"
#include "core/maximum.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

constexpr int kTileAnchors = 512;
constexpr int kTileTargets = 64;
constexpr int64_t kPairsPerThread = 16384;

template <class Metric>
class Matcher {
  using Real = typename Metric::Real;
  using V = Vector<Real>;
  using I = LaneIndices<Real>;
  using Key = ScalarOf<I>;
  using Anchors = BoxTile<Metric, kTileAnchors>;
  static constexpr int kTileVectors = kTileAnchors / kLanes<Real>;

 public:
  Matcher(Cpu cpu, const MatchBoxes& job, const Metric& metric)
      : cpu_(cpu), job_(job), metric_(metric) {
    if (!job.allow_low_quality) return;
    const int64_t count = job.targets.items.size[0] * job.targets.items.size[1];
    target_keys_ = cpu.workspace->allocate<Key>(count);
    std::fill_n(target_keys_, count, 0);
  }

  void match() const {
    for_each_tile(&Matcher::find_best);
    if (job_.allow_low_quality) for_each_tile(&Matcher::rescue);
  }

 private:
  struct Tile {
    int64_t batch, first;
    int count;
  };

  void for_each_tile(void (Matcher::*pass)(const Anchors&, Tile) const) const {
    const int64_t anchors = job_.anchors.items.size[1];
    const int64_t per_batch = ceil_div(anchors, kTileAnchors);
    const int64_t grain =
        kPairsPerThread / (min<int64_t>(anchors, kTileAnchors) * job_.targets.items.size[1]);
    cpu_.parallel_for(
        job_.anchors.items.size[0] * per_batch, grain, [&](int64_t begin, int64_t end) {
          Anchors boxes;
          for (int64_t index = begin; index < end; ++index) {
            const int64_t first = index % per_batch * kTileAnchors;
            const Tile tile{index / per_batch, first, tile_extent(anchors, first, kTileAnchors)};
            boxes.prepare(metric_, job_.anchors[tile.batch], first, tile.count);
            (this->*pass)(boxes, tile);
          }
        });
  }

  // Calls `body(target, its box in every lane)`.
  template <class Body>
  WARPBOX_INLINE void for_each_target(int64_t batch, const Body& body) const {
    BoxTile<Metric, kTileTargets> boxes;
    for (int64_t first = 0; first < job_.targets.items.size[1]; first += kTileTargets) {
      const int count = tile_extent(job_.targets.items.size[1], first, kTileTargets);
      boxes.prepare(metric_, job_.targets[batch], first, count);
      for (int box = 0; box < count; ++box) body(first + box, boxes.broadcast(box));
    }
  }

  Key* keys_of(int64_t batch) const { return target_keys_ + batch * job_.targets.items.size[1]; }

  void find_best(const Anchors& anchors, const Tile tile) const {
    const Metric metric = metric_;
    const int vectors = ceil_div(tile.count, kLanes<Real>);
    RunningMaximum<V, I> best[kTileVectors];
    for (int v = 0; v < vectors; ++v) best[v].start(V{}, I{});
    for_each_target(tile.batch, [&](int64_t target, const BoxOf<Metric, V>& box) {
      I keys{};  // Spare lanes hold an empty box, whose IoU is 0.
      for (int v = 0; v < vectors; ++v) {
        const V iou = as_result(job_.options, metric.value(box, anchors.lanes(v * kLanes<Real>)));
        best[v].offer(iou, splat<I>(target));
        keys = max(keys, key_of<I>(iou));
      }
      if (job_.allow_low_quality) raise(keys_of(tile.batch) + target, keys);
    });

    int64_t* matches = job_.matches.at<int64_t>(tile.batch, tile.first);
    for (int anchor = 0; anchor < tile.count; ++anchor) {
      const auto& [values, targets] = best[anchor / kLanes<Real>];
      const Real iou = *job_.iou.at<Real>(tile.batch, tile.first + anchor) =
          values[anchor % kLanes<Real>];
      matches[anchor] =
          final_match(job_, targets[anchor % kLanes<Real>], iou, job_.allow_low_quality);
    }
  }

  // An atomic maximum of `*best` and all the lanes, by a compare-and-swap loop.
  static void raise(Key* best, I keys) {
    Key known = __atomic_load_n(best, __ATOMIC_RELAXED);
    while (const unsigned higher = lane_bits(keys > known)) {
      const Key key = keys[std::countr_zero(higher)];  // the first lane that is higher
      if (__atomic_compare_exchange_n(best, &known, key, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        known = key;
    }
  }

  void rescue(const Anchors& anchors, const Tile tile) const {
    const Metric metric = metric_;
    const Real* best_ious = job_.iou.at<Real>(tile.batch, tile.first);
    I rescued[kTileVectors] = {};
    for_each_target(tile.batch, [&](int64_t target, const BoxOf<Metric, V>& box) {
      const auto wanted = __builtin_bit_cast(Real, keys_of(tile.batch)[target]);
      if (!needs_rescue(job_, wanted)) return;
      for (int anchor = 0; anchor < tile.count; anchor += kLanes<Real>) {
        // No anchor has an IoU above its own best.
        if (lane_bits(load(best_ious + anchor, tile.count - anchor) >= wanted) == 0) continue;
        rescued[anchor / kLanes<Real>] |=
            as_result(job_.options, metric.value(box, anchors.lanes(anchor))) == wanted;
      }
    });
    int64_t* matches = job_.matches.at<int64_t>(tile.batch, tile.first);
    for (int anchor = 0; anchor < tile.count; ++anchor) {
      matches[anchor] = final_match(job_, matches[anchor], best_ious[anchor],
                                    rescued[anchor / kLanes<Real>][anchor % kLanes<Real>] != 0);
    }
  }

  Cpu cpu_;
  MatchBoxes job_;
  Metric metric_;
  Key* target_keys_ = nullptr;  // [B, T]
};

}  // namespace

void run(Cpu cpu, const MatchBoxes& job) {
  visit_matching_metric(job.options,
                        [&](const auto& metric) { Matcher(cpu, job, metric).match(); });
}

}  // namespace warpbox
