#pragma once

#include <c10/core/Allocator.h>

namespace warpbox {

// PyTorch's, except that large buffers ask for huge pages: a kernel can fill a fresh buffer several
// times faster than Linux maps it in 4 KiB pages.
c10::Allocator* cpu_allocator();

}  // namespace warpbox
