#include "adapter/workspace.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/sort.h>

#include "adapter/cpu_allocator.h"
#include "adapter/tensors.h"

namespace warpbox {
namespace {

template <int kRank>
Tensor borrow(const View<kRank>& view, c10::Device device) {
  return at::for_blob(view.data, view.size)
      .strides(at::IntArrayRef(view.stride))
      .options(at::device(device).dtype(scalar_type(view.dtype)))
      .target_device(device)
      .make_tensor();
}

}  // namespace

void* DeviceWorkspace::allocate_bytes(size_t bytes) {
  c10::Allocator* allocator =
      device_.is_cpu() ? cpu_allocator() : c10::GetAllocator(device_.type());
  return blocks_.emplace_back(allocator->allocate(bytes)).get();
}

void DeviceWorkspace::copy(const View<3>& from, const View<3>& to) {
  borrow(to, device_).copy_(borrow(from, device_));
}

void DeviceWorkspace::multiply(const View<2>& a, const View<2>& b, const View<2>& product) {
  Tensor out = borrow(product, device_);
  at::mm_out(out, borrow(a, device_), borrow(b, device_));
}

void DeviceWorkspace::multiply_add(const View<2>& a, const View<2>& b, const View<2>& sum) {
  const Tensor out = borrow(sum, device_);
  if (sum.dtype == a.dtype) {
    out.addmm_(borrow(a, device_), borrow(b, device_));
  } else {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    out.add_(at::mm(borrow(a, device_), borrow(b, device_)));
  }
}

void DeviceWorkspace::sort(const View<1>& keys, void* sorted, int64_t* order) {
  Tensor values = borrow(dense_view(sorted, keys.dtype, keys.size[0]), device_);
  Tensor indices = borrow(dense_view(order, DType::kInt64, keys.size[0]), device_);
  at::sort_out(values, indices, borrow(keys, device_), /*stable=*/std::optional(true), /*dim=*/0);
}

}  // namespace warpbox
