// Graph capture. A captured stream keeps its work instead of running it. A replay runs exactly that
// work, on the same addresses, so whatever the host did during the capture is not done again.
#pragma once

#include "runtime/streams.h"

namespace simulator {

void add_to_capture(Stream& stream, const Work& work);

// `stream` waits for an event that was recorded in `capture`, or outside any if that is null.
void wait_in_capture(Stream& stream, Capture* capture);

// For a call that CUDA forbids while any stream is being captured, unless this thread is exempt.
void refuse_during_capture(const char* call);
// Likewise, and always if the call's stream or event belongs to a capture.
void refuse_if_captured(const Capture* capture, const char* call);

}  // namespace simulator
