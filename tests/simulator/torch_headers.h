// Precompiled for the sanitizer build, in which parsing these would take most of the time.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>
