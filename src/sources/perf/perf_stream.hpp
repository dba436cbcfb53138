// Puts perf's samples in time order, without holding the whole file in memory.
//
// perf empties each CPU's ring in turn, so the file is a series of sorted runs that overlap in
// time. The stream reads on to a place from which it has a horizon, and merges the CPUs' samples up
// to that:
//
//   runs      CPU 0: 10 20 30   CPU 1: 15 25 | CPU 0: 40 50   CPU 1: 28 45
//                                  horizon 28
//
// Here 10 15 20 25 are delivered, and 30 stays pending. There are two ways to know a horizon.
//
// In a single pass it comes from the marks at which perf ends a round of all rings: nothing after
// one is earlier than that round's start. The stream checks that as it goes, and throws NeedsSurvey
// at any sign of disorder, loss or damage. After a survey, the horizons are those that it measured.
#pragma once

#include <deque>

#include "base/interleaver.hpp"
#include "sources/perf/perf_survey.hpp"

namespace kvmscope {

class PerfStream final : public RecordStream {
 public:
  // Without a `survey` it makes the single pass. `period_id` is that of the record which follows
  // each sampled one (kSampleEvent).
  PerfStream(const PerfFile& file, std::optional<u16> period_id, std::optional<PerfSurvey> survey);

  u64 read(RecordSink& sink, size_t budget) override;

 private:
  // Holds copies of the pending records' data, each after its PerfIds. It is reused once its
  // `latest` has been delivered.
  struct Block {
    Buffer bytes;
    size_t used = 0;
    u64 latest = 0;
  };

  // One CPU's pending records.
  struct Queue {
    std::vector<Record> records;
    bool is_sorted = true;
    u64 last_time = 0;  // also of one that has been delivered
  };

  Queue& queue_of(u16 cpu);
  void keep(const PerfSample& sample);
  void keep(const PerfSample& sample, Bytes data);
  size_t keep_successors(PerfSample& latest, Bytes& following, size_t most);
  void read_slice();
  void read_round();
  void refill();
  void check_edges(std::span<const Record> ready);
  void deliver(std::span<const Record> ready, RecordSink& sink);

  PerfRecords records_;
  PerfSamples samples_;
  bool swap_;
  std::optional<u16> period_id_;
  std::optional<PerfSurvey> survey_;
  PerfTasks tasks_;
  u64 horizon_ = 0;  // of what has not been read
  size_t slices_read_ = 0;

  std::deque<Block> blocks_;
  std::vector<Buffer> spare_blocks_;
  std::vector<Queue> queues_;
  std::vector<u32> queue_by_cpu_;  // one more than its index, or 0
  size_t pending_ = 0;
  Interleaver<Record> order_;

  // For the checks of a single pass.
  u64 latest_read_ = 0;
  u64 delivered_ = 0;
  u64 last_delivered_ = 0;
  u64 last_step_ = 0;
};

}  // namespace kvmscope
