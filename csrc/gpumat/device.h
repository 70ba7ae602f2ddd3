// Where mats and streams live: on a GPU, or in host memory.
#pragma once

#include <c10/core/Device.h>
#include <c10/macros/Export.h>

#include <cstdint>
#include <optional>

namespace warpbox::gpumat {

using OptionalDevice = std::optional<c10::Device>;

// The GPUs that this build can use.
C10_EXPORT int64_t device_count();

// A GPU becomes this thread's current one, for PyTorch too. The host is chosen for all threads,
// until a GPU is.
C10_EXPORT void set_device(c10::Device device);

// `device`, checked and with its index. By default the current GPU, or the host if it was chosen
// or there is no GPU.
C10_EXPORT c10::Device resolve_device(OptionalDevice device = {});

// The GPU that holds `address`. It is the host only if `claimed` or set_device says so.
C10_EXPORT c10::Device device_of_address(const void* address, OptionalDevice claimed = {});

}  // namespace warpbox::gpumat
