// Collects one image's candidates on the CPU and puts them in order. SIMD passes over the scores in
// the order in which they are stored, and a radix sort ranks the few that pass the threshold.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "core/cpu/read.h"
#include "core/maximum.h"
#include "core/tiles.h"
#include "suppression/candidates.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

template <class Score>
class Ranking {
  using V = Vector<Score>;
  using I = LaneIndices<Score>;
  static constexpr int kWidth = kLanes<Score>;
  static constexpr int kStrip = 1024;

 public:
  // `memory` has room for twice the most candidates.
  Ranking(const Suppression& job, int64_t image, ScoredCandidate<Score>* memory)
      : job_(job), memory_(memory), list_(memory) {
    const View<2> scores = job.scores[image];
    const int classes = job.classes();
    const bool by_class = classes == 1 || scores.stride[0] < scores.stride[1];
    if (classes > 1 && !job.multi_label) {
      if (by_class) {
        collect_best_by_class(scores.transposed());
      } else {
        collect_best_by_box(scores);
      }
    } else if (by_class) {
      for (int c = 0; c < classes; ++c) collect(scores.transposed()[c], c, classes);
      // The sort by score is stable, so this settles its ties.
      const auto bits = static_cast<int>(std::bit_width<uint32_t>(job.most_candidates()));
      if (classes > 1) sort_by(bits, [](const auto& candidate) { return candidate.number; });
    } else if (scores.stride[0] == classes * scores.stride[1]) {
      collect({scores.data, scores.dtype, {job.most_candidates()}, {scores.stride[1]}}, 0, 1);
    } else {
      for (int box = 0; box < scores.size[0]; ++box) collect(scores[box], box * classes, 1);
    }
    sort_by(8 * sizeof(Score), [](const auto& candidate) { return candidate.key; });
  }

  int size() const { return size_; }
  // The candidate's number.
  int operator[](int place) const { return list_[place].number; }

 private:
  // Up to kStrip scores from `first` on, as an array of Score. `copy` is used if need be.
  WARPBOX_INLINE static const Score* strip_of(const View<1>& scores, int64_t first, int count,
                                              Score* copy) {
    if (scores.dtype == kRealDType<Score> && scores.stride[0] == 1) return scores.at<Score>(first);
    read(scores, first, count, copy);
    return copy;
  }

  // Calls `body(lane)` for each of the first `count` lanes in which `mask` holds.
  template <class Body>
  WARPBOX_INLINE static void for_each_lane(I mask, int count, const Body& body) {
    const unsigned present = (1U << min(count, kWidth)) - 1;
    for (unsigned lanes = lane_bits(mask) & present; lanes != 0; lanes &= lanes - 1) {
      body(std::countr_zero(lanes));
    }
  }

  // Score i belongs to the candidate `number + i * step`.
  void collect(const View<1>& scores, int number, int step) {
    Score copy[kStrip];
    const V threshold = splat<V>(job_.score_threshold);
    const I all = job_.has_score_threshold ? I{} : I{} == 0;
    ScoredCandidate<Score>* end = list_ + size_;
    for (int64_t first = 0; first < scores.size[0]; first += kStrip) {
      const int count = tile_extent(scores.size[0], first, kStrip);
      const Score* strip = strip_of(scores, first, count, copy);
      const auto passing = [&](int at, int left) WARPBOX_INLINE_LAMBDA {
        return uint64_t{lane_bits((load(strip + at, left) > threshold) | all)};
      };
      // Few scores pass, so one branch tests four vectors.
      for (int group = 0; group < count; group += 4 * kWidth) {
        uint64_t lanes = 0;
        if (count - group >= 4 * kWidth) [[likely]] {
          WARPBOX_UNROLL
          for (int at = 0; at < 4 * kWidth; at += kWidth) {
            lanes |= passing(group + at, kWidth) << at;
          }
        } else {
          for (int at = group; at < count; at += kWidth) {
            lanes |= passing(at, count - at) << (at - group);
          }
          lanes &= (uint64_t{1} << (count - group)) - 1;
        }
        for (; lanes != 0; lanes &= lanes - 1) {
          const int at = group + std::countr_zero(lanes);
          *end++ =
              ScoredCandidate<Score>::of(strip[at], number + static_cast<int>(first + at) * step);
        }
      }
    }
    size_ = static_cast<int>(end - list_);
  }

  // From [C, A]. Each lane follows one box through the classes.
  void collect_best_by_class(const View<2>& scores) {
    Score copy[kStrip];
    RunningMaximum<V, I> best[kStrip / kWidth];
    const int classes = job_.classes();
    for (int64_t first = 0; first < scores.size[1]; first += kStrip) {
      const int count = tile_extent(scores.size[1], first, kStrip);
      for (int at = 0; at < count; at += kWidth) best[at / kWidth].start(splat<V>(-INFINITY), I{});
      for (int c = 0; c < classes; ++c) {
        const Score* strip = strip_of(scores[c], first, count, copy);
        for (int at = 0; at < count; at += kWidth) {
          best[at / kWidth].offer(load(strip + at, count - at), splat<I>(c));
        }
      }
      for (int at = 0; at < count; at += kWidth) {
        const RunningMaximum<V, I>& found = best[at / kWidth];
        for_each_lane(is_candidate(job_, found.value), count - at, [&](int lane) {
          const auto number = static_cast<int>((first + at + lane) * classes + found.index[lane]);
          list_[size_++] = ScoredCandidate<Score>::of(found.value[lane], number);
        });
      }
    }
  }

  // From [A, C]. A box's best class is looked for only if some class passes.
  void collect_best_by_box(const View<2>& scores) {
    Score copy[kStrip];
    const int classes = job_.classes();
    for (int box = 0; box < scores.size[0]; ++box) {
      RunningMaximum<Score, int> best{-INFINITY, 0};
      for (int first = 0; first < classes; first += min(classes - first, kStrip)) {
        const int count = tile_extent(classes, first, kStrip);
        const Score* strip = strip_of(scores[box], first, count, copy);
        for (int at = 0; at < count; at += kWidth) {
          const V some = load(strip + at, count - at);
          for_each_lane(is_candidate(job_, some) | is_nan(some), count - at,
                        [&](int lane) { best.offer(strip[at + lane], first + at + lane); });
        }
      }
      if (is_candidate(job_, best.value)) {
        list_[size_++] = ScoredCandidate<Score>::of(best.value, box * classes + best.index);
      }
    }
  }

  // A stable, least-significant-digit radix sort by the low `bits` of `key_of(candidate)`.
  template <class KeyOf>
  void sort_by(int bits, const KeyOf& key_of) {
    if (size_ < 32) return sort_by_insertion();
    // Scores from 2⁻¹⁵ to 1 differ in 27 bits, and a digit that all share takes no pass.
    if (size_ < 16384) return sort_digits<9>(bits, key_of);
    sort_digits<11>(bits, key_of);
  }

  void sort_by_insertion() {
    for (int sorted = 1; sorted < size_; ++sorted) {
      const ScoredCandidate<Score> next = list_[sorted];
      int place = sorted;
      for (; place > 0 && next < list_[place - 1]; --place) list_[place] = list_[place - 1];
      list_[place] = next;
    }
  }

  template <int kDigitBits, class KeyOf>
  void sort_digits(int bits, const KeyOf& key_of) {
    constexpr int kDigits = ceil_div<int>(8 * sizeof(key_of(*list_)), kDigitBits);
    const auto digit = [&](const ScoredCandidate<Score>& candidate, int which) {
      return key_of(candidate) >> (which * kDigitBits) & ((1 << kDigitBits) - 1);
    };
    const int size = size_;
    int places[kDigits][1 << kDigitBits] = {};
    for (int index = 0; index < size; ++index) {
      WARPBOX_UNROLL
      for (int which = 0; which < kDigits; ++which) ++places[which][digit(list_[index], which)];
    }
    for (int which = 0; which * kDigitBits < bits; ++which) {
      if (places[which][digit(*list_, which)] == size) continue;
      for (int before = 0; int& place : places[which]) before += std::exchange(place, before);
      const ScoredCandidate<Score>* from = list_;
      ScoredCandidate<Score>* to = list_ = from == memory_ ? memory_ + size : memory_;
      for (int index = 0; index < size; ++index) {
        const ScoredCandidate<Score> candidate = from[index];
        to[places[which][digit(candidate, which)]++] = candidate;
      }
    }
  }

  const Suppression& job_;
  ScoredCandidate<Score>* memory_;
  ScoredCandidate<Score>*
      list_;  // at the start of that, or just after the room that it takes there
  int size_ = 0;
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
