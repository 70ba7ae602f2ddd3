// From a job's options to the metric that its kernel is compiled for.
#pragma once

#include "boxes/axis_aligned.h"
#include "boxes/jobs.h"
#include "boxes/rotated.h"

namespace warpbox {

template <class Metric, class V>
using BoxOf = typename Metric::template Box<V>;
template <class Metric, class V>
using CoordinatesOf = typename Metric::template Coordinates<V>;

template <class Real, class Visitor>
void visit_metric_of(const IouOptions& options, const Visitor& visitor) {
  if (is_rotated(options.format)) return visitor(RotatedIou<Real>(options));
  switch (options.kind) {
    case IouKind::kIou: return visitor(AxisAlignedIou<IouKind::kIou, Real>(options));
    case IouKind::kIof: return visitor(AxisAlignedIou<IouKind::kIof, Real>(options));
    case IouKind::kGiou: return visitor(AxisAlignedIou<IouKind::kGiou, Real>(options));
    case IouKind::kDiou: return visitor(AxisAlignedIou<IouKind::kDiou, Real>(options));
    case IouKind::kCiou: return visitor(AxisAlignedIou<IouKind::kCiou, Real>(options));
  }
}

template <class Visitor>
void visit_metric(const IouOptions& options, const Visitor& visitor) {
  visit_real(options.precision, [&]<class Real>(Real) { visit_metric_of<Real>(options, visitor); });
}

}  // namespace warpbox
