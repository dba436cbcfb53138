#include "history/histogram_blob.hpp"

namespace kvmscope::history {
namespace {

constexpr u64 kInAnOctave = 32;
constexpr u64 kBuckets = 60 * kInAnOctave;

void put_number(u64 number, Buffer& blob) {
  for (; number >= 0x80; number >>= 7) blob.push_back(static_cast<u8>(number | 0x80));
  blob.push_back(static_cast<u8>(number));
}

std::optional<u64> take_number(Bytes& blob) {
  u64 number = 0;
  for (unsigned shift = 0; shift < 64 && !blob.empty(); shift += 7) {
    const u8 byte = blob.front();
    blob = blob.subspan(1);
    number |= u64{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

}  // namespace

BucketCounts counts_of(const std::vector<Histogram::Step>& steps) {
  BucketCounts counts;
  for (const Histogram::Step& step : steps) {
    const u64 shift = std::bit_width(step.lowest / (2 * kInAnOctave));
    counts.resize(shift * kInAnOctave + (step.lowest >> shift));
    counts.push_back(step.count);
  }
  return counts;
}

std::vector<Histogram::Step> steps_of(const BucketCounts& counts) {
  std::vector<Histogram::Step> steps;
  for (u64 bucket = 0; bucket < counts.size(); ++bucket) {
    if (counts[bucket] == 0) continue;
    const u64 shift = std::max<u64>(bucket / kInAnOctave, 1) - 1;
    steps.push_back({(bucket - shift * kInAnOctave) << shift, 0, counts[bucket]});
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

bool add_blob(Bytes blob, BucketCounts& counts) {
  for (u64 bucket = 0; !blob.empty(); ++bucket) {
    const auto count = take_number(blob);
    const auto skipped = count == 0U ? take_number(blob) : 0;
    if (!count || !skipped || *skipped >= kBuckets || (bucket += *skipped) >= kBuckets)
      return false;
    if (bucket >= counts.size()) counts.resize(bucket + 1);
    counts[bucket] += *count;
  }
  return true;
}

}  // namespace kvmscope::history
