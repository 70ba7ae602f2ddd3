// What a candidate is, how candidates rank, and how a kept one is written out.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/convert.h"
#include "core/math.h"
#include "suppression/jobs.h"

namespace warpbox {

// Score is float or double. The better of two candidates is the lesser.
template <class Score>
struct alignas(2 * sizeof(Score)) ScoredCandidate {
  using Key = std::conditional_t<sizeof(Score) == 8, uint64_t, uint32_t>;

  // The key is the score's bits, changed as for a radix sort so that it falls as the score rises.
  // NaN comes first, and the two zeros are equal.
  WARPBOX_INLINE static ScoredCandidate of(Score score, int number) {
    constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
    const auto bits = __builtin_bit_cast(Key, score + 0);
    return {is_nan(score) ? 0 : (bits & kSign ? bits : ~bits ^ kSign), number};
  }

  WARPBOX_INLINE bool operator<(const ScoredCandidate& other) const {
    return (key < other.key) | ((key == other.key) & (number < other.number));
  }

  Key key;
  int number;
};

template <class V>
WARPBOX_INLINE auto is_candidate(const Suppression& job, V score) {
  return job.has_score_threshold ? score > splat<V>(job.score_threshold) : V{} == 0;
}

// The next two are static so that each instruction set keeps its own copy of their lambdas.

// A number that is equal for equal labels. A floating-point label gives its bits.
WARPBOX_INLINE static int64_t label_of(const Suppression& job, int64_t image, int box,
                                       int its_class) {
  if (job.class_agnostic) return 0;
  if (!job.labels) return its_class;
  const View<2>& labels = job.labels.items;
  const int64_t offset = job.labels.offset(image);
  return visit_dtype(labels.dtype, [&]<class Stored>(Stored) {
    const Stored label = *labels.at<Stored>(offset, box);
    if constexpr (std::is_integral_v<Stored>) {
      return static_cast<int64_t>(label);
    } else {
      return __builtin_bit_cast(int64_t, widen<double>(label) + 0);
    }
  });
}

// Fills one place of an image's results with a candidate, or with padding if `box` is -1.
WARPBOX_INLINE static void write_result(const Suppression& job, int64_t image, int64_t place,
                                        int box, int its_class) {
  *job.kept_boxes.at<int64_t>(image, place) = box;
  if (!job.kept_classes) return;
  *job.kept_classes.at<int64_t>(image, place) = its_class;
  visit_floating(job.kept_scores.dtype, [&]<class Stored>(Stored) {
    *job.kept_scores.at<Stored>(image, place) =
        box < 0 ? Stored{} : *job.scores.items.at<Stored>(job.scores.offset(image), box, its_class);
  });
}

}  // namespace warpbox
