// Who the threads in a perf.data are, told to the analysis as it changes. COMM records give names,
// FORK records begin a new life of an id, and each sample gives its thread's process.
//
// Those ids are of perf's own PID namespace, while the tracepoints have the host's. Where the two
// differ, only a thread's first sample connects them.
#pragma once

#include <bitset>

#include "base/limits.hpp"
#include "base/units.hpp"
#include "sources/perf/perf_records.hpp"
#include "sources/perf/perf_samples.hpp"

namespace kvmscope {

class PerfTasks {
 public:
  static bool is_about_tasks(const PerfRecord& record) {
    return record.type == PERF_RECORD_COMM || record.type == PERF_RECORD_FORK;
  }
  // Takes those records in any order. For the tasks that were there before it started, perf makes
  // some up, with a time of 0.
  void add(u64 time, const PerfRecord& record);

  // These two are for the samples in time order.
  void tell_news_before(const Record& sample, PerfIds ids, RecordSink& sink);
  // Of the first samples, before which there is nothing to tell.
  size_t count_without_news(std::span<const Record> samples) const;

 private:
  struct Change {
    PerfIds ids;
    std::optional<u32> parent;  // of a fork, whose name the thread takes
    Comm comm;
  };
  struct Task {
    u32 pid = 0;
    u32 thread = 0;  // the host's id, once that is known
    Comm comm{};
  };

  u64 next_change() const { return changes_.empty() ? kNever : changes_.begin()->first; }
  bool has_met(u32 thread) const { return thread > limits::kThreads || (*met_)[thread]; }
  void apply(const Change& change, bool is_birth, u64 time, RecordSink& sink);
  void meet(const Record& sample, PerfIds ids, RecordSink& sink);

  std::multimap<u64, Change> changes_;  // those still to come, by time
  std::map<u32, Task> tasks_;           // by perf's id
  using Threads = std::bitset<limits::kThreads + 1>;
  std::unique_ptr<Threads> met_ = std::make_unique<Threads>();
  std::optional<bool> has_hosts_ids_;
};

}  // namespace kvmscope
