// Puts perf's samples in time order, without holding the whole file in memory.
//
// perf empties each CPU's ring in turn, so the file is a series of sorted runs that overlap in
// time. perf's own round markers should say when it is safe to sort, but they can be missing or
// wrong. So the first pass cuts the file into slices of kSamplesPerSlice samples, and notes the
// earliest time in each. The earliest time of all unread slices is then an exact horizon:
//
//   runs      CPU 0: 10 20 30   CPU 1: 15 25   CPU 0: 40 50   CPU 1: 28 45
//   slices   |______________________________| |___________________________|
//              earliest 10                      earliest 28
//
// After the first slice, 10 15 20 25 are delivered. 30 stays pending, since the horizon is 28.
#pragma once

#include <deque>

#include "sources/perf/perf_survey.hpp"

namespace kvmscope {

class PerfStream final : public RecordStream {
 public:
  static constexpr size_t kSamplesPerSlice = 8192;

  struct Slice {
    u64 earliest = kNever;
    u64 start = 0;  // in the file
    u64 end = 0;
  };

  // What an unusual file needs done to its samples.
  struct Edits {
    WildSamples wild;              // these are left out
    std::optional<u16> period_id;  // of the record that follows each sampled one (kSampleEvent)

    bool is_empty() const { return wild.empty() && !period_id; }
  };

  // `slices` are this stream's own. If `stream_count` is over 1, the other streams have the slices
  // in between, and this one jumps over them.
  PerfStream(PerfRecords records, PerfSamples samples, bool swap, std::vector<Slice> slices,
             size_t stream_count, Edits edits);

  u64 read(RecordSink& sink, size_t budget) override;

 private:
  // Holds copies of the pending records' data. It is reused once its `latest` has been delivered.
  struct Block {
    Buffer bytes;
    size_t used = 0;
    u64 latest = 0;
  };

  u64 horizon() const {
    return next_slice_ < slices_.size() ? slices_[next_slice_].earliest : kNever;
  }
  void refill();
  void read_slice();
  void read_slice_with_edits();
  void keep_copy(const PerfSample& sample, Bytes data);
  void keep_successors(PerfSample& latest, Bytes& following, size_t most);
  void add_block();
  void sort_pending();

  PerfRecords records_;
  PerfSamples samples_;
  bool swap_;
  std::vector<Slice> slices_;  // here `earliest` also covers all later slices
  size_t stream_count_;
  Edits edits_;
  size_t next_slice_ = 0;

  std::deque<Block> blocks_;  // the pending records' data
  std::vector<Buffer> spare_blocks_;
  std::vector<Record> pending_;
  std::vector<Record> scratch_;
  std::vector<size_t> run_starts_;
  // pending_ is | delivered | ready, up to the horizon | waiting |, and these are the two borders.
  size_t delivered_ = 0;
  size_t ready_count_ = 0;
};

}  // namespace kvmscope
