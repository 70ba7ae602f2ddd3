#include "gpumat/dlpack.h"

#include <ATen/dlpack.h>

#include <algorithm>

#include "gpumat/device.h"
#include "gpumat/errors.h"
#include "gpumat/pixels.h"

namespace warpbox::gpumat {

// PyTorch ignores the read-only flag, ends the process on negative strides, and knows neither
// managed nor pinned memory by DLPack's names for them.
void prepare_dlpack(void* managed, bool versioned) {
  constexpr const char* kOp = "as_gpumat";
  auto* modern = static_cast<DLManagedTensorVersioned*>(managed);
  if (versioned) {
    require(modern->version.major == DLPACK_MAJOR_VERSION, kOp, "the array must come as DLPack ",
            DLPACK_MAJOR_VERSION, ", but got version ", modern->version.major);
    require((modern->flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0, kOp,
            "the array must be writable, but got a read-only one");
  }
  DLTensor& array =
      versioned ? modern->dl_tensor : static_cast<DLManagedTensor*>(managed)->dl_tensor;
  if (array.strides != nullptr) {
    const at::IntArrayRef strides(array.strides, array.ndim);
    checked_pitch(kOp, at::IntArrayRef(array.shape, array.ndim), strides);
    require(std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; }), kOp,
            "strides must not be negative, but got ", strides);
  }
  if (array.device.device_type == kDLCUDAHost) array.device = {kDLCPU, 0};
  if (array.device.device_type == kDLCUDAManaged) {
    const c10::Device gpu =
        array.data != nullptr ? device_of_address(array.data) : resolve_device(c10::kCUDA);
    array.device = {kDLCUDA, gpu.index()};
  }
}

}  // namespace warpbox::gpumat
