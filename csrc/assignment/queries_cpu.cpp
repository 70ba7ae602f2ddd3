// match_queries on the CPU. A thread takes one image at a time: it works out the costs of that
// image's real targets, with a query to each SIMD lane, and solves them while they are in its
// cache.
#include <algorithm>
#include <cstdint>

#include "assignment/cpu_overlaps.h"
#include "assignment/cpu_solver.h"
#include "assignment/query_costs.h"
#include "core/cpu/read.h"
#include "core/cpu/workers.h"

namespace warpbox {
namespace {

template <class Real>
class QueryMatcher {
 public:
  QueryMatcher(Cpu cpu, const MatchQueries& job)
      : cpu_(cpu),
        job_(&job),
        queries_(job.detections.predictions()),
        coordinates_(job.detections.coordinates()),
        solver_(cpu, job.detections.targets(), queries_),
        real_targets_(allocate<int>(job.detections.targets())),
        by_label_(allocate<int>(job.detections.targets())),
        target_boxes_(allocate<Real>(int64_t{job.detections.targets()} * coordinates_)),
        query_boxes_(allocate<Real>(int64_t{queries_} * coordinates_)),
        costs_(allocate<Real>(int64_t{job.detections.targets()} * queries_)),
        class_costs_(allocate<Real>(queries_)),
        greatest_(allocate<Real>(queries_)),
        totals_(allocate<Real>(queries_)) {}

  void operator()(int64_t image) const {
    int64_t* result = job_->queries.at<int64_t>(image);
    std::fill_n(result, job_->detections.targets(), -1);
    const int count = read_real_targets(image);
    if (count == 0) return;
    fill_costs(image, count);
    const int* found = solver_.solve(dense_view(costs_, kRealDType<Real>, count, queries_));
    for (int row = 0; row < count; ++row) result[real_targets_[row]] = found[row];
  }

 private:
  using V = Vector<Real>;

  template <class T>
  T* allocate(int64_t count) const {
    return cpu_.workspace->allocate<T>(count);
  }

  int read_real_targets(int64_t image) const {
    const Indices labels = job_->detections.labels(image);
    const View<2> boxes = job_->detections.target_boxes[image];
    int count = 0;
    for (int target = 0; target < labels.size; ++target) {
      if (labels[target] < 0) continue;
      read(boxes[target], 0, coordinates_, target_boxes_ + int64_t{count} * coordinates_);
      real_targets_[count++] = target;
    }
    return count;
  }

  void fill_costs(int64_t image, int count) const {
    const View<2> logits = job_->detections.scores[image];
    const View<2> boxes = job_->detections.boxes[image];
    fill_overlaps(cpu_, job_->detections.options,
                  dense_view(target_boxes_, kRealDType<Real>, count, coordinates_), boxes, costs_);
    for (int c = 0; c < coordinates_; ++c) {
      read(boxes.transposed()[c], 0, queries_, query_boxes_ + int64_t{c} * queries_);
    }
    if (job_->class_cost == ClassCost::kSoftmax) find_softmax_totals(logits);

    // In this order, the targets of one class share its term.
    const Indices labels = job_->detections.labels(image);
    const auto label_of = [&](int row) { return labels[real_targets_[row]]; };
    for (int row = 0; row < count; ++row) by_label_[row] = row;
    std::sort(by_label_, by_label_ + count,
              [&](int a, int b) { return label_of(a) < label_of(b); });
    for (int place = 0; place < count; ++place) {
      const int64_t label = label_of(by_label_[place]);
      if (place == 0 || label != label_of(by_label_[place - 1])) {
        fill_class_costs(logits.transposed()[label]);
      }
      add_to_overlaps(by_label_[place]);
    }
  }

  void find_softmax_totals(const View<2>& logits) const {
    const int64_t classes = logits.size[1];
    for (int query = 0; query < queries_; ++query) {
      const auto logits_from = [row = logits[query], classes](int64_t first) WARPBOX_INLINE_LAMBDA {
        const int count = tile_extent(classes, first, kLanes<Real>);
        return lane_numbers<Real>() < count ? load<Real>(row, first) : splat<V>(-INFINITY);
      };
      V highest = logits_from(0);
      for (int64_t first = kLanes<Real>; first < classes; first += kLanes<Real>) {
        highest = max(highest, logits_from(first));
      }
      const Real greatest = greatest_[query] = greatest_lane(highest);
      V total{};
      for (int64_t first = 0; first < classes; first += kLanes<Real>) {
        total += exp_of_minus(greatest - logits_from(first));
      }
      totals_[query] = sum_lanes(total);
    }
  }

  void fill_class_costs(const View<1>& logits) const {
    const QueryMatcher local = *this;  // which cannot alias the stores
    const bool focal = job_->class_cost == ClassCost::kFocal;
    read(logits, 0, queries_, class_costs_);
    for (int query = 0; query < local.queries_; query += kLanes<Real>) {
      const int left = local.queries_ - query;
      const V logit = load(local.class_costs_ + query, left);
      store(local.class_costs_ + query,
            focal ? focal_cost(logit)
                  : softmax_cost(logit, load(local.greatest_ + query, left),
                                 load(local.totals_ + query, left)),
            left);
    }
  }

  // Turns a row of overlaps into costs.
  void add_to_overlaps(int row) const {
    const QueryMatcher local = *this;
    const Real* target = target_boxes_ + int64_t{row} * coordinates_;
    Real* costs = costs_ + int64_t{row} * queries_;
    const CostWeights<V> weights(*job_);
    for (int query = 0; query < local.queries_; query += kLanes<Real>) {
      const int left = local.queries_ - query;
      V l1{};
      for (int64_t c = 0; c < local.coordinates_; ++c) {
        l1 += absolute(load(local.query_boxes_ + c * local.queries_ + query, left) - target[c]);
      }
      store(costs + query,
            weights.cost(load(local.class_costs_ + query, left), l1, load(costs + query, left)),
            left);
    }
  }

  Cpu cpu_;
  const MatchQueries* job_;
  int queries_, coordinates_;
  Solver<Real> solver_;
  int* real_targets_;                        // the target of each row
  int* by_label_;                            // the rows, sorted
  Real* target_boxes_;                       // [rows, coordinates]
  Real* query_boxes_;                        // [coordinates, Q]
  Real* costs_;                              // [rows, Q]
  Real *class_costs_, *greatest_, *totals_;  // [Q]
};

}  // namespace

void run(Cpu cpu, const MatchQueries& job) {
  const Detections& given = job.detections;
  visit_real(given.options.precision, [&]<class Real>(Real) {
    share_out(cpu, given.images(), int64_t{given.predictions()} * given.targets(),
              [&] { return QueryMatcher<Real>(cpu, job); });
  });
}

}  // namespace warpbox
