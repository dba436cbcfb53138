// Holds a trace.dat's table of CPUs, and its notes, against what else the file says. The table has
// no checksum, and a wrong number in it would drop events in silence. A contradiction is reported
// as damage, and is mended where the rest of the file tells how.
#pragma once

#include "sources/trace_dat/trace_dat_index.hpp"

namespace kvmscope {

// The ranges must fill the buffer's part of the file, with only zeros between them. If they do not,
// the end of `data` may be at fault too, so they are sought up to `next_part`, which is where
// something else is known to begin.
void check_ranges(const File& file, FileRange data, u64 next_part, BufferIndex& buffer,
                  TraceDatIndex& index);

void check_page_size(u32 size, TraceDatIndex& index);

// Checks each buffer's CPU numbers, clock and page size.
void check_buffers(TraceDatIndex& index);

// The kernel's statistics are read after a recording's end. If the notes say otherwise, their times
// are on another clock, as in an older file that was recorded in a time namespace.
void check_noted_times(TraceDatIndex& index);

}  // namespace kvmscope
