// OpenCV's CUDA matrices on PyTorch's allocator and streams. See docs/gpumat.md.
//
// This header and those that it includes are public, and need only LibTorch.
// Bad input throws c10::Error, and leaves every argument as it was.
#pragma once

#include "gpumat/buffer_pool.h"
#include "gpumat/device.h"
#include "gpumat/mat.h"
#include "gpumat/operators.h"
#include "gpumat/stream.h"
#include "gpumat/type.h"
