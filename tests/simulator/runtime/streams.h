// Streams, and what is known to happen before what.
//
// Work runs as soon as it is queued, but counts as unfinished until the host has waited for it.
// Vector clocks (Fidge, 1988; Mattern, 1989) then show a missing wait whatever the timing: it is a
// fault to touch memory that another stream's unfinished work uses, unless both only read.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "runtime/simulator.h"

namespace simulator {

struct Stream;
struct Capture;

// For each stream, how many of its operations come before some point.
using Clock = std::map<const Stream*, int64_t>;

struct Stream {
  struct Use {
    int64_t operation;
    std::string by;
  };

  int device;
  uintptr_t handle;
  Clock clock = {};                       // of the next operation
  std::map<Access, Use> unfinished = {};  // the latest use of each range
  Capture* capture = nullptr;
};

// The stream that a cudaStream_t stands for. The default stream is the current device's.
Stream& stream_of(void* handle);

void join(Clock& clock, const Clock& other);

// Whether the host knows that everything before `clock` has finished.
bool has_finished(const Clock& clock);
// The host waits for that.
void finish(const Clock& clock);
void finish_device(int device);

// Answers a query. Work finishes by itself only when it is polled so often that a loop must be
// waiting for it; until then this throws "not ready".
void poll(const Clock& clock);

// Runs work now and checks it, or adds it to the stream's capture.
void enqueue(Stream& stream, const Work& work);

// For work that is running: its stream, which in a replay is not the one that captured it.
const Stream& running_stream();

}  // namespace simulator
