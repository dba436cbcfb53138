// A histogram as the history stores it: the count of each bucket in turn, as LEB128. A count of 0
// is followed by the number of further empty buckets.
#pragma once

#include "analysis/aggregate/tally.hpp"

namespace kvmscope::history {

// Up to the last bucket that is used. Each is two of a Histogram's, since these are most of a
// history's bytes.
using BucketCounts = std::vector<u64>;

BucketCounts counts_of(const std::vector<Histogram::Step>& steps);
// Each has only its lowest value and its count, which is half of a bucket's.
std::vector<Histogram::Step> steps_of(const BucketCounts& counts);

Buffer as_blob(const BucketCounts& counts);
// Returns the sum of the blob's counts, or nothing if it is damaged.
std::optional<u64> add_blob(Bytes blob, BucketCounts& counts);

}  // namespace kvmscope::history
