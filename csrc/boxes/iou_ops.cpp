// box_iou and box_iou_loss. Autocast leaves them alone: they widen their inputs anyway.
#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <tuple>

#include "boxes/arguments.h"
#include "boxes/flat_batch.h"
#include "boxes/jobs.h"
#include "boxes/operators.h"
#include "bridge/autograd.h"
#include "bridge/define.h"
#include "bridge/execute.h"

namespace warpbox {

Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2, std::string_view fmt,
               std::string_view kind, bool aligned, double eps, bool detach_alpha) {
  const BoxArguments args("box_iou", {"boxes1", &boxes1}, {"boxes2", &boxes2}, !aligned,
                          {fmt, kind, eps, detach_alpha});
  Tensor values = aligned ? args.result() : args.result({boxes1.sym_size(-2), boxes2.sym_size(-2)});
  if (nothing_to_compute(values)) return values;

  FlatBatch batch(args.batch);
  if (aligned) {
    execute(values.device(),
            AlignedIou{{args.options, batch.view<2>(boxes1), batch.view<2>(boxes2)},
                       /*sum=*/false,
                       merged_view<1>(values)});
  } else {
    execute(values.device(), PairwiseIou{args.options, batch.view<3>(boxes1), batch.view<3>(boxes2),
                                         merged_view<3>(values)});
  }
  return values;
}

namespace {

// A gradient to fill, which has the shape of its operand: a batch and `trailing` more dimensions.
struct Gradient {
  const Tensor& tensor;
  int trailing;
};

// Fills the gradients by calling `pass(batch, tensors)`, where `tensors` has those to fill now.
// One pass serves all the operands that are not broadcast. A broadcast one has a pass of its own,
// with the batch in an order that lets the kernel sum its gradient without storing the terms.
template <size_t kCount, class Pass>
void fill_gradients(const Shape& shape, bool no_pairs, const Gradient (&gradients)[kCount],
                    const Pass& pass) {
  FlatBatch batch(shape);
  std::array<Tensor, kCount> together;
  for (size_t place = 0; place < kCount; ++place) {
    const auto& [tensor, trailing] = gradients[place];
    if (tensor.defined() && no_pairs) tensor.zero_();
    if (!tensor.defined() || no_pairs) continue;
    if (c10::multiply_integers(tensor.sizes().slice(0, tensor.dim() - trailing)) == batch.size()) {
      together[place] = tensor;
      continue;
    }
    std::array<Tensor, kCount> alone;
    alone[place] = tensor;
    FlatBatch reordered(shape, tensor, trailing);
    pass(reordered, alone);
  }
  if (std::ranges::any_of(together, &Tensor::defined)) pass(batch, together);
}

std::tuple<Tensor, Tensor> box_iou_backward(const Tensor& grad, const Tensor& boxes1,
                                            const Tensor& boxes2, std::string_view fmt,
                                            std::string_view kind, bool aligned, double eps,
                                            bool detach_alpha, std::array<bool, 2> needed) {
  const BoxArguments args("_box_iou_backward", {"boxes1", &boxes1}, {"boxes2", &boxes2}, !aligned,
                          {fmt, kind, eps, detach_alpha});
  args.checks.typed("grad", grad, {args.result_type});
  args.checks.shape("grad", grad,
                    aligned ? args.batch : args.shape({boxes1.sym_size(-2), boxes2.sym_size(-2)}));
  Tensor grad1 = args.gradient_for(boxes1, needed[0]);
  Tensor grad2 = args.gradient_for(boxes2, needed[1]);
  if (grad.is_meta()) return {grad1, grad2};

  const bool no_pairs = grad.numel() == 0;
  if (aligned) {
    fill_gradients(
        args.batch, no_pairs, {{grad1, 1}, {grad2, 1}}, [&](FlatBatch& batch, const auto& now) {
          execute(grad.device(),
                  AlignedIouBackward{{args.options, batch.view<2>(boxes1), batch.view<2>(boxes2)},
                                     batch.view<1>(grad),
                                     merged_view<2>(now[0]),
                                     merged_view<2>(now[1])});
        });
  } else {
    fill_gradients(args.batch, no_pairs, {{grad1, 2}, {grad2, 2}},
                   [&](FlatBatch& batch, const auto& now) {
                     execute(grad.device(),
                             PairwiseIouBackward{args.options, batch.view<3>(boxes1),
                                                 batch.view<3>(boxes2), batch.view<3>(grad),
                                                 merged_view<3>(now[0]), merged_view<3>(now[1])});
                   });
  }
  return {grad1, grad2};
}

struct LossArguments : BoxArguments {
  enum class Reduction : uint8_t { kNone, kMean, kSum };

  LossArguments(const char* op, const Tensor& pred, const Tensor& target, IouWords words,
                const std::optional<Tensor>& optional_weight, std::string_view reduction_word)
      : BoxArguments(op, {"pred", &pred}, {"target", &target}, /*sets=*/false, words),
        weight(optional_weight.value_or(Tensor())),
        reduction(checks.one_of<Reduction>(
            "reduction", reduction_word,
            {{"none", Reduction::kNone}, {"mean", Reduction::kMean}, {"sum", Reduction::kSum}})) {
    if (!weight.defined()) return;
    if (weight_is_mask()) {
      checks.placed("weight", weight);
    } else {
      checks.numeric("weight", weight);
    }
    if (weight.dim() == std::ssize(batch) + 1) {
      checks.fail("weight", c10::str("broadcast to ", c10::SymIntArrayRef(batch)),
                  c10::str(weight.sym_sizes(),
                           ". It has one number for each pair, and no dimension for coordinates: "
                           "pass weight.squeeze(-1), or weight.mean(-1)"));
    }
    checks.broadcasts_to("weight", weight, batch);
  }

  bool weight_is_mask() const { return weight.defined() && weight.scalar_type() == at::kBool; }
  bool reduces() const { return reduction != Reduction::kNone; }
  Shape loss_shape() const { return reduces() ? Shape() : batch; }

  AlignedPairs pairs(FlatBatch& flat, const Tensor& pred, const Tensor& target) const {
    return {options,
            flat.view<2>(pred),
            flat.view<2>(target),
            /*loss=*/true,
            flat.view<1>(weight),
            weight_is_mask(),
            reduction == Reduction::kMean ? 1 / static_cast<double>(flat.size()) : 1};
  }

  Tensor weight;
  Reduction reduction;
};

Tensor box_iou_loss(const Tensor& pred, const Tensor& target, std::string_view fmt,
                    std::string_view kind, const std::optional<Tensor>& weight,
                    std::string_view reduction, double eps, bool detach_alpha) {
  const LossArguments args("box_iou_loss", pred, target, {fmt, kind, eps, detach_alpha}, weight,
                           reduction);
  Tensor loss = allocate(args.loss_shape(), args.result_type, pred);
  if (loss.is_meta()) return loss;

  FlatBatch batch(args.batch);
  if (batch.size() == 0) return loss.zero_();
  const bool narrows_sum = args.reduces() && args.precision != args.result_type;
  const Tensor terms = narrows_sum ? allocate({}, args.precision, pred) : loss;
  execute(loss.device(),
          AlignedIou{args.pairs(batch, pred, target), args.reduces(), merged_view<1>(terms)});
  if (narrows_sum) loss.copy_(terms);
  return loss;
}

std::tuple<Tensor, Tensor, Tensor> box_iou_loss_backward(
    const Tensor& grad, const Tensor& pred, const Tensor& target, std::string_view fmt,
    std::string_view kind, const std::optional<Tensor>& weight, std::string_view reduction,
    double eps, bool detach_alpha, std::array<bool, 3> needed) {
  const LossArguments args("_box_iou_loss_backward", pred, target, {fmt, kind, eps, detach_alpha},
                           weight, reduction);
  args.checks.typed("grad", grad, {args.result_type});
  args.checks.shape("grad", grad, args.loss_shape());
  Tensor grad_pred = args.gradient_for(pred, needed[0]);
  Tensor grad_target = args.gradient_for(target, needed[1]);
  Tensor grad_weight = args.gradient_for(args.weight, needed[2]);
  if (grad.is_meta()) return {grad_pred, grad_target, grad_weight};

  const auto pass = [&](FlatBatch& batch, const auto& now) {
    execute(grad.device(), AlignedIouBackward{args.pairs(batch, pred, target), batch.view<1>(grad),
                                              merged_view<2>(now[0]), merged_view<2>(now[1]),
                                              merged_view<1>(now[2]).batched().transposed()});
  };
  const bool no_pairs = FlatBatch(args.batch).size() == 0;
  fill_gradients(args.batch, no_pairs, {{grad_pred, 1}, {grad_target, 1}, {grad_weight, 0}}, pass);
  return {grad_pred, grad_target, grad_weight};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<box_iou>(library,
                  "box_iou(Tensor boxes1, Tensor boxes2, str fmt='xyxy', str kind='iou', "
                  "bool aligned=False, float eps=0.0, bool detach_alpha=False) -> Tensor");
  define<box_iou_backward>(
      library,
      "_box_iou_backward(Tensor grad, Tensor boxes1, Tensor boxes2, str fmt, str kind, "
      "bool aligned, float eps, bool detach_alpha, bool[2] needed) -> (Tensor, Tensor)");
  define<box_iou_loss>(library,
                       "box_iou_loss(Tensor pred, Tensor target, str fmt='xyxy', str kind='giou', "
                       "Tensor? weight=None, str reduction='none', float eps=0.0, bool "
                       "detach_alpha=False) -> Tensor");
  define<box_iou_loss_backward>(
      library,
      "_box_iou_loss_backward(Tensor grad, Tensor pred, Tensor target, str fmt, str kind, "
      "Tensor? weight, str reduction, float eps, bool detach_alpha, bool[3] needed) "
      "-> (Tensor, Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  differentiate_once(library, "box_iou", "_box_iou_backward");
  differentiate_once(library, "box_iou_loss", "_box_iou_loss_backward");
}

}  // namespace warpbox
