// Copies and memsets.
//
// The host's own reads and writes cannot be watched, so copies to and from pinned memory are made
// as late as CUDA may make them. A download arrives only when the host has waited for it, and it is
// a fault to change an upload's source before then.
#pragma once

namespace simulator {

void complete_finished_transfers();

}  // namespace simulator
