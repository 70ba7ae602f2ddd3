// hflip and vflip.
#include <optional>

#include "bridge/autograd.h"
#include "bridge/checks.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "images/layout.h"
#include "images/operators.h"

namespace warpbox {
namespace {

// Up to this size, what lies inside the flipped dimension moves as a pixel; beyond it, as a row.
constexpr int64_t kMostPixelBytes = 32;

// Empty if the strides do not fit the job's dimensions. `to` is dense, and `dim` has a size
// above 1.
std::optional<Flip> plan_flip(const Tensor& from, const Tensor& to, int64_t dim,
                              const Tensor& where) {
  Spans spans = merged_spans(from, to, {dim, where.defined() ? 0 : -1});
  const int64_t segment = take_dense_segment(spans);
  if (spans.back().dim != dim) return std::nullopt;
  const auto element_bytes = static_cast<int64_t>(to.itemsize());
  const bool as_pixels =
      segment * element_bytes <= kMostPixelBytes && spans.back().from_stride == segment;
  if (!as_pixels && segment == 1) return std::nullopt;  // Gathering lone elements is ATen's job.
  const int64_t row_elements = as_pixels ? segment * spans.pop_back_val().size : segment;

  Span outer[3];
  const bool by_sample = where.defined() && to.size(0) > 1;
  if (by_sample) {
    if (spans.empty() || spans.front().dim != 0) return std::nullopt;
    outer[0] = spans.front();
    spans.erase(spans.begin());
  }
  if (spans.size() > (where.defined() ? 2U : 3U)) return std::nullopt;
  std::ranges::copy_backward(spans, std::end(outer));

  const auto as_bytes = [&]<class Data>(Data* data, int64_t Span::* stride) {
    View<4, Data> view{data, DType::kUInt8, {0, 0, 0, row_elements * element_bytes}, {0, 0, 0, 1}};
    for (int axis = 0; axis < 3; ++axis) {
      view.size[axis] = outer[axis].size;
      view.stride[axis] = outer[axis].*stride * element_bytes;
    }
    return view;
  };
  return Flip{.from = as_bytes(from.const_data_ptr(), &Span::from_stride),
              .to = as_bytes(to.mutable_data_ptr(), &Span::to_stride),
              .pixel_bytes = static_cast<int>(as_pixels ? segment * element_bytes : 1),
              .reverse_rows = !as_pixels,
              .reverse_pixels = as_pixels,
              .chosen = {view_of<1>(where), true}};
}

void flip_into(const Tensor& from, const Tensor& to, int64_t dim, const Tensor& where) {
  if (const std::optional<Flip> job = plan_flip(from, to, dim, where))
    return execute(to.device(), *job);
  if (from.strides() != to.strides()) return flip_into(stored_like(from, to), to, dim, where);
  // What remains is a batch whose samples are not outermost in memory.
  const Tensor flipped = allocate(to.sym_sizes(), to.scalar_type(), to);
  flip_into(from, flipped, dim, where);
  to.copy_(flipped);
}

template <int kDim>
Tensor flip(const Tensor& images, const std::optional<Tensor>& where) {
  const Checks checks(kDim == -1 ? "hflip" : "vflip", "images", images);
  checks.least_rank("images", images, "[..., H, W]", 2);
  if (where) {
    checks.least_rank("images", images, "[N, ..., H, W] (as where is given)", 3);
    checks.typed("where", *where, {at::kBool});
    checks.shape("where", *where, {images.sym_size(0)});
  }
  Tensor out = allocate_in_order_of(images, images.scalar_type());
  if (nothing_to_compute(out)) return out;
  if (images.size(kDim) == 1) return out.copy_(images);
  flip_into(images, out, images.dim() + kDim, where.value_or(Tensor()));
  return out;
}

// A flip is its own transpose.
template <int kDim>
void differentiate_flip(torch::Library& library, Operator<flip<kDim>> op) {
  differentiate(
      library, op,
      [](const Tensor& /*out*/, const Tensor& /*images*/, const auto& where) {
        return std::tuple(where);
      },
      [op](const Tensor& grad, auto /*needed*/, const auto& where) {
        return Gradients{op(grad, where)};
      });
}

}  // namespace

void copy_pixels(const Tensor& from, const Tensor& to, bool reverse_rows, bool reverse_pixels) {
  const int64_t pixel_bytes = to.size(2) * to.element_size();
  const auto as_bytes = [&]<class Data>(Data* data, const Tensor& image) {
    return View<4, Data>{data,
                         DType::kUInt8,
                         {1, 1, to.size(0), to.size(1) * pixel_bytes},
                         {0, 0, image.stride(0) * to.element_size(), 1}};
  };
  execute(to.device(),
          Flip{as_bytes(from.const_data_ptr(), from), as_bytes(to.mutable_data_ptr(), to),
               static_cast<int>(reverse_pixels ? pixel_bytes : 1), reverse_rows, reverse_pixels});
}

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<flip<-1>>(library, "hflip(Tensor images, Tensor? where=None) -> Tensor");
  define<flip<-2>>(library, "vflip(Tensor images, Tensor? where=None) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  differentiate_flip<-1>(library, {"hflip"});
  differentiate_flip<-2>(library, {"vflip"});
}

}  // namespace warpbox
