// The calls that GPU streams have not finished yet, and the memory that they use.
//
// Memory is known by its addresses, so the order holds between mats that share it unawares, such
// as two that were made from one tensor.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <vector>

#include "gpumat/stream.h"

namespace warpbox::gpumat {

// A use of the bytes from a tensor's first element to its last.
struct Access {
  Access(const at::Tensor& tensor, bool writing);

  bool overlaps(const Access& other) const { return begin < other.end && other.begin < end; }
  bool conflicts(const Access& other) const { return (writes || other.writes) && overlaps(other); }

  uintptr_t begin = 0;
  uintptr_t end = 0;
  bool writes;
};
using Accesses = c10::SmallVector<Access, 6>;

// Makes `stream` wait for earlier writers of this memory and, before a write, for readers too.
void wait_for_conflicts(const Stream& stream, const Access& access);

// Notes what has just been queued on `stream`, and holds `kept` until that has finished.
void note_queued_work(const Stream& stream, Accesses accesses, std::vector<at::Tensor> kept);

void forget_finished_work();

}  // namespace warpbox::gpumat
