#include "history/histogram_blob.hpp"

namespace kvmscope::history {
namespace {

constexpr u64 kInAnOctave = 16;
constexpr u64 kBuckets = 61 * kInAnOctave;

void put_number(u64 number, Buffer& blob) {
  for (; number >= 0x80; number >>= 7) blob.push_back(static_cast<u8>(number | 0x80));
  blob.push_back(static_cast<u8>(number));
}

// It is kNever if the blob ends within it.
u64 take_number(Bytes& blob) {
  u64 number = 0;
  for (unsigned shift = 0; shift < 64 && !blob.empty(); shift += 7) {
    const u8 byte = blob.front();
    blob = blob.subspan(1);
    number |= u64{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  return kNever;
}

}  // namespace

BucketCounts counts_of(const std::vector<Histogram::Step>& steps) {
  BucketCounts counts;
  for (const Histogram::Step& step : steps) {
    const auto shift = static_cast<u64>(std::bit_width(step.lowest / (2 * kInAnOctave)));
    counts.resize(shift * kInAnOctave + (step.lowest >> shift) + 1);
    counts.back() += step.count;
  }
  return counts;
}

std::vector<Histogram::Step> steps_of(const BucketCounts& counts) {
  std::vector<Histogram::Step> steps;
  for (u64 bucket = 0; bucket < counts.size(); ++bucket) {
    if (counts[bucket] == 0) continue;
    const u64 shift = std::max<u64>(bucket / kInAnOctave, 1) - 1;
    const u64 lowest = (bucket - shift * kInAnOctave) << shift;
    // An odd one goes up and down in turn, so that the percentiles lean to neither side.
    const u64 lower = (counts[bucket] + bucket % 2) / 2;
    steps.push_back({lowest, 0, lower});
    steps.push_back({lowest + (u64{1} << shift) / 2, 0, counts[bucket] - lower});
  }
  return steps;
}

Buffer as_blob(const BucketCounts& counts) {
  Buffer blob;
  for (size_t bucket = 0; bucket < counts.size();) {
    put_number(counts[bucket], blob);
    if (counts[bucket++] != 0) continue;
    const size_t first = bucket;
    while (bucket < counts.size() && counts[bucket] == 0) ++bucket;
    put_number(bucket - first, blob);
  }
  return blob;
}

std::optional<u64> add_blob(Bytes blob, BucketCounts& counts) {
  u64 sum = 0;
  for (u64 bucket = 0; !blob.empty(); ++bucket) {
    const u64 count = take_number(blob);
    if (count == 0) bucket += std::min(take_number(blob), kBuckets);
    if (count == kNever || bucket >= kBuckets) return std::nullopt;
    if (bucket >= counts.size()) counts.resize(bucket + 1);
    counts[bucket] += count;
    sum += count;
  }
  return sum;
}

}  // namespace kvmscope::history
