// trace-cmd writes the table that says where each CPU's data is at the very end of a v7 file. A
// file that was cut short thus loses the table, but keeps most of its events. This finds the CPUs'
// data from its structure alone, which also serves where the table is damaged.
#pragma once

#include "sources/trace_dat/trace_dat_index.hpp"

namespace kvmscope {

// Replaces the buffer's ranges with those that `data` holds. They keep the table's CPU numbers if
// there are as many.
void salvage_ranges(const File& file, FileRange data, BufferIndex& buffer, TraceDatIndex& index);

// Numbers the ranges after the CPUs whose statistics show events, or else in their order.
void guess_cpu_numbers(BufferIndex& buffer, TraceDatIndex& index);

}  // namespace kvmscope
