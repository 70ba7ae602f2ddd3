// The two simulated GPUs.
#pragma once

#include <cstddef>

namespace simulator {

constexpr int kDevices = 2;
constexpr size_t kDeviceBytes = size_t{16} << 30;

// The calling thread's.
int current_device();

}  // namespace simulator
