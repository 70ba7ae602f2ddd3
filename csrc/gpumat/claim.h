// Lets Python's threads share mats. PyTorch releases the GIL around a call, so without this one
// thread could reallocate or overwrite a mat while another reads it.
#pragma once

#include <c10/util/SmallVector.h>

#include <initializer_list>
#include <thread>

#include "gpumat/in_flight.h"
#include "gpumat/mat.h"

namespace warpbox::gpumat {

// A readers-writer lock on some mats and their pixels, whichever other mats share those. It takes
// all at once, so two calls cannot deadlock, and first come, first served, so no writer starves.
class Claim {
 public:
  struct Use {
    const GpuMat* mat = nullptr;  // null stands for nothing
    bool writes = false;
  };

  Claim(std::initializer_list<Use> uses);
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

 private:
  bool is_free();

  c10::SmallVector<Use, 6> uses_;
  Accesses pixels_;
  bool held_ = false;
  std::thread::id thread_ = std::this_thread::get_id();
};

}  // namespace warpbox::gpumat
