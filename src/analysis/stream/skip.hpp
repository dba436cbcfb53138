// For --time: skips the part of a long trace that lies well before the window. An exit counts where
// it ends, so reading must begin early enough to see each vCPU enter its guest before the window:
//
//   vCPU 0   ..entry..exit..entry..|..exit..entry..|
//   vCPU 1   entry..exit...........|.......entry...|     halted: reading must begin at its entry
//                       ^ too late   the window
//
// So a start is tried first, by decoding from there, and moved back until it is early enough.
#pragma once

#include "decoders/decoder.hpp"
#include "model/report.hpp"
#include "sources/source.hpp"

namespace kvmscope {

// When the trace begins. Nothing unless all its streams can skip.
std::optional<u64> start_if_it_can_skip(Source& source, const Decoder& decoder);

// Replaces the source's streams, if that saves enough. `start` and `window` are on its clock.
void skip_towards(Source& source, const Decoder& decoder, u64 start, Span window);

}  // namespace kvmscope
