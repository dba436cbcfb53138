// Puts perf's samples in time order, without holding the whole file in memory.
//
// perf empties each CPU's ring in turn, so the file is a series of sorted runs that overlap in
// time. The stream reads on to a place from which it has a horizon, sorts, and delivers what lies
// before that:
//
//   runs      CPU 0: 10 20 30   CPU 1: 15 25 | CPU 0: 40 50   CPU 1: 28 45
//                                  horizon 28
//
// Here 10 15 20 25 are delivered, and 30 stays pending. There are two ways to know a horizon.
//
// In a single pass it comes from the marks at which perf ends a round of all rings: nothing after
// one is earlier than the round before. The stream checks that as it goes, and throws NeedsSurvey
// at any sign of disorder, loss or damage. After a survey, the horizons are those that it measured.
#pragma once

#include <deque>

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

  void refill();
  void read_slice();
  void read_round();
  void keep(const PerfSample& sample);
  void keep(const PerfSample& sample, Bytes data);
  size_t keep_successors(PerfSample& latest, Bytes& following, size_t most);
  void sort_pending();
  void check_edges();

  PerfRecords records_;
  PerfSamples samples_;
  bool swap_;
  std::optional<u16> period_id_;
  std::optional<PerfSurvey> survey_;
  PerfTasks tasks_;
  u64 horizon_ = 0;  // of what has not been read
  size_t slices_read_ = 0;

  // For the checks of a single pass.
  std::vector<u64> last_on_cpu_;
  u64 latest_ = 0;
  u64 earlier_count_ = 0;  // of the samples before those that are ready
  u64 last_ready_ = 0;
  u64 last_step_ = 0;

  std::deque<Block> blocks_;
  std::vector<Buffer> spare_blocks_;
  std::vector<Record> pending_;
  std::vector<Record> scratch_;
  std::vector<size_t> run_starts_;
  // pending_ is | delivered | ready, up to the horizon | waiting |, and these are the two borders.
  size_t delivered_ = 0;
  size_t ready_count_ = 0;
};

}  // namespace kvmscope
