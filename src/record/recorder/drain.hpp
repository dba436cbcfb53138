// Moves pages from the kernel's per-CPU rings to the file while a recording runs. The pages are
// compressed but never decoded, which keeps the cost to the host low. Only with stacks are they
// searched, for the addresses in those.
//
//   CPUs 0-3: trace_pipe_raw -> worker thread -> zstd -+-> SpoolWriter
//   CPUs 4-7: trace_pipe_raw -> worker thread -> zstd -+
//
// A worker wakes when one of its rings is a quarter full, and also visits them all on a timer.
#pragma once

#include <list>

#include "base/stoppable_thread.hpp"
#include "host/tracing/instance.hpp"
#include "record/notes/stack_symbols.hpp"
#include "record/output/spool_writer.hpp"

namespace kvmscope {

class Drain {
 public:
  static constexpr size_t kChunkSize = 128 * kKiB;

  // Starts the threads, each of which serves a few CPUs. `symbols` may be null.
  Drain(const Instance& instance, SpoolWriter& file, StackSymbols* symbols);

  // Every event before this time is in the file.
  u64 complete_until() const;
  // After finish(): the time of the first event that the file had no room for, or kNever.
  u64 cut_at() const;
  u64 events_left_out() const;
  bool has_failed() const { return has_failed_; }
  // Call this once tracing is off. It saves the last, partly filled pages, and rethrows any error
  // that a worker met.
  void finish();

 private:
  struct Worker {
    std::vector<KernelPages> buffers;
    Buffer chunk;
    std::atomic<u64> complete_until = 0;
    u64 cut_at = kNever;
    u64 events_left_out = 0;
    std::exception_ptr error;
    std::optional<StoppableThread> thread;
  };
  using State = KernelPages::State;

  void work(Worker& worker, int dismissal);
  State save_chunk(Worker& worker, const KernelPages& buffer, bool to_the_end);

  SpoolWriter& file_;
  StackSymbols* symbols_;
  std::atomic<bool> has_failed_ = false;
  std::list<Worker> workers_;
};

}  // namespace kvmscope
