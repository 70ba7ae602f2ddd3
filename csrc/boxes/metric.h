// Kernels are templates on a metric: the class that holds one measure's formulas, such as
// AxisAlignedIou. `visit_metric` calls a function with the metric that a job's options ask for.
#pragma once

#include "boxes/axis_aligned.h"
#include "boxes/jobs.h"
#include "boxes/probiou.h"
#include "boxes/rotated.h"

namespace warpbox {

template <class Metric, class V>
using BoxOf = typename Metric::template Box<V>;
template <class Metric, class V>
using CoordinatesOf = typename Metric::template Coordinates<V>;

template <IouKind kKind, class Real, class Visitor>
void visit_axis_aligned(const IouOptions& options, const Visitor& visitor) {
  if (options.format == BoxFormat::kXyxy) {
    return visitor(AxisAlignedIou<kKind, CornerIntervals, Real>(options));
  }
  visitor(AxisAlignedIou<kKind, SizedIntervals, Real>(options));
}

template <class Real, class Visitor>
void visit_rotated(const IouOptions& options, const Visitor& visitor) {
  if (coordinate_count(options.format) == 7) return visitor(RotatedIou<Real, 7>(options));
  visitor(RotatedIou<Real, 5>(options));
}

template <class Visitor>
void visit_metric(const IouOptions& options, const Visitor& visitor) {
  visit_real(options.precision, [&]<class Real>(Real) {
    if (is_rotated(options.format)) {
      if (options.kind == IouKind::kProbiou) return visitor(ProbIou<Real, 5>(options));
      return visit_rotated<Real>(options, visitor);
    }
    switch (options.kind) {
      case IouKind::kIou: return visit_axis_aligned<IouKind::kIou, Real>(options, visitor);
      case IouKind::kIof: return visit_axis_aligned<IouKind::kIof, Real>(options, visitor);
      case IouKind::kGiou: return visit_axis_aligned<IouKind::kGiou, Real>(options, visitor);
      case IouKind::kDiou: return visit_axis_aligned<IouKind::kDiou, Real>(options, visitor);
      case IouKind::kCiou: return visit_axis_aligned<IouKind::kCiou, Real>(options, visitor);
      case IouKind::kProbiou: return visitor(ProbIou<Real, 4>(options));
    }
  });
}

}  // namespace warpbox
