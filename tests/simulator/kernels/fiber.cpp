#undef _FORTIFY_SOURCE  // which forbids a jump to another stack
#include "kernels/fiber.h"

#include <ucontext.h>

#ifdef SIMULATOR_SANITIZE
#include <sanitizer/common_interface_defs.h>
#endif

namespace simulator {
namespace {

// AddressSanitizer must be told which stack is in use.
void leave_for([[maybe_unused]] const void* stack, [[maybe_unused]] size_t bytes) {
#ifdef SIMULATOR_SANITIZE
  __sanitizer_start_switch_fiber(nullptr, stack, bytes);
#endif
}

void arrive_from([[maybe_unused]] const void** stack, [[maybe_unused]] size_t* bytes) {
#ifdef SIMULATOR_SANITIZE
  __sanitizer_finish_switch_fiber(nullptr, stack, bytes);
#endif
}

Fiber* starting = nullptr;

}  // namespace

Fiber::Fiber(void (*body)()) : body_(body), stack_(new char[kStackBytes]) {}

void Fiber::start() {
  Fiber& fiber = *starting;
  arrive_from(&fiber.outside_stack_, &fiber.outside_bytes_);
  while (true) {
    fiber.body_();
    fiber.suspend();
  }
}

void Fiber::resume() {
  if (_setjmp(outside_) != 0) return arrive_from(nullptr, nullptr);
  leave_for(stack_.get(), kStackBytes);
  if (started_) _longjmp(inside_, 1);
  started_ = true;
  starting = this;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack_.get(), .ss_flags = 0, .ss_size = kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, start, 0);
  setcontext(&context);
}

void Fiber::suspend() {
  if (_setjmp(inside_) != 0) return arrive_from(&outside_stack_, &outside_bytes_);
  leave_for(outside_stack_, outside_bytes_);
  _longjmp(outside_, 1);
}

}  // namespace simulator
