// A histogram as the history stores it: the count of each bucket in turn, as LEB128. A count of 0
// is followed by the number of further empty buckets.
#pragma once

#include "analysis/aggregate/tally.hpp"

namespace kvmscope::history {

// By the buckets of a Histogram, up to the last that is used.
using BucketCounts = std::vector<u64>;

BucketCounts counts_of(const std::vector<Histogram::Step>& steps);
// Each has only its lowest value and its count.
std::vector<Histogram::Step> steps_of(const BucketCounts& counts);

Buffer as_blob(const BucketCounts& counts);
// False if the blob is damaged.
bool add_blob(Bytes blob, BucketCounts& counts);

}  // namespace kvmscope::history
