// match_boxes.
#include <cmath>
#include <string_view>
#include <tuple>

#include "boxes/arguments.h"
#include "boxes/flat_batch.h"
#include "boxes/rounding.h"
#include "bridge/autograd.h"
#include "bridge/define.h"
#include "bridge/execute.h"

namespace warpbox {
namespace {

std::tuple<Tensor, Tensor> match_boxes(const Tensor& targets, const Tensor& anchors, double high,
                                       double low, bool allow_low_quality, std::string_view fmt) {
  const BoxArguments args("match_boxes", {"targets", &targets}, {"anchors", &anchors},
                          /*sets=*/true, {fmt});
  if (!std::islessequal(low, high)) {
    args.checks.fail_value("low", c10::str("be at most high, which is ", high), c10::str(low));
  }
  Tensor iou = args.result({anchors.sym_size(-2)});
  Tensor matches = allocate(iou.sym_sizes(), at::kLong, iou);
  if (nothing_to_compute(iou)) return {matches, iou};
  if (targets.size(-2) == 0) return {matches.fill_(-1), iou.zero_()};
  args.checks.fits_int32("targets", targets.size(-2));

  const Tensor best =
      args.precision == args.result_type ? iou : allocate(iou.sym_sizes(), args.precision, iou);
  FlatBatch batch(args.batch);
  execute(iou.device(), MatchBoxes{args.options, batch.view<3>(targets), batch.view<3>(anchors),
                                   threshold_as_result(args.options, high),
                                   threshold_as_result(args.options, low), allow_low_quality,
                                   merged_view<2>(matches), merged_view<2>(best)});
  if (!best.is_same(iou)) iou.copy_(best);
  return {matches, iou};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<match_boxes>(library,
                      "match_boxes(Tensor targets, Tensor anchors, float high, float low, "
                      "bool allow_low_quality=False, str fmt='xyxy') -> (Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) { never_differentiate(library, "match_boxes"); }

}  // namespace warpbox
