#pragma once

namespace warpbox::gpumat {

// Refuses a DLPack export that no mat can borrow, and makes any other fit for PyTorch to import.
// `managed` is a DLManagedTensor, or a DLManagedTensorVersioned, that the caller has been given.
void prepare_dlpack(void* managed, bool versioned);

}  // namespace warpbox::gpumat
