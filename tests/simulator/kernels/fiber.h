#pragma once

#include <csetjmp>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace simulator {

// A stack of its own on which `body` runs, and runs again each time it has returned.
//
// ucontext only makes the stack. Switches use _longjmp, which saves a system call each.
class Fiber {
 public:
  explicit Fiber(void (*body)());

  // Runs the fiber until it suspends itself or its body returns.
  void resume();
  void suspend();

  static constexpr size_t kStackBytes = size_t{256} << 10;
  uintptr_t stack_begin() const { return reinterpret_cast<uintptr_t>(stack_.get()); }

 private:
  static void start();

  void (*body_)();
  std::unique_ptr<char[]> stack_;
  bool started_ = false;
  jmp_buf inside_{};
  jmp_buf outside_{};
  const void* outside_stack_ = nullptr;
  size_t outside_bytes_ = 0;
};

}  // namespace simulator
