// Reads a trace.dat's kernel symbols if it has stacks for them to name. kvmscope's recorder saves
// symbols only then. trace-cmd always saves them all, which is megabytes, and nothing in its
// metadata says whether stacks were taken, so the first pages of each CPU are searched for one.
#pragma once

#include "sources/trace_dat/trace_dat_index.hpp"

namespace kvmscope {

// Sets `index.info.kernel_symbols`, or notes that they are damaged.
void read_symbols_for_stacks(const SharedFile& file, TraceDatIndex& index);

}  // namespace kvmscope
