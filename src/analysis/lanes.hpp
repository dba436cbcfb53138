// Counts exits and looks for findings on several threads. Each VM belongs to one lane, which gets
// its runs and its other exits in order, and has an Aggregate of its own:
//
//                       +-> lane 0: VMs 0, 2, 4 -> Aggregate -+
//   merge -> tracker ---+                                     +-> join()
//                       +-> lane 1: VMs 1, 3, 5 -> Aggregate -+
//
// Work is handed over in rounds, of which several are under way at once. So the lanes never wait
// for each other, and the tracker waits only for a lane that is several rounds behind.
//
// The result is that of one thread, since each VM's exits keep their order and sums do not depend
// on theirs. Only a table that overflows would, so has_room() says when the lanes must be joined.
#pragma once

#include <condition_variable>

#include "analysis/aggregate/aggregate.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/pipeline.hpp"

namespace kvmscope {

class Lanes {
 public:
  // Throws std::system_error at the limit of threads.
  Lanes(Pipeline& pipeline, const AggregateShape& shape, Findings& findings);
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes();

  // Whether the tables can take one more run or exit, however many groups those under way add.
  bool has_room() const { return has_room_; }
  void add_run(const Run& run, const VcpuThread& vcpu, RunStart start);
  void add_exit(const Exit& exit);
  void add_time(const TimeSpent& spent);
  void keep(std::vector<BatchPool::Loan>& batches);
  // Waits for all the work so far, and moves its figures into `whole`, which has no accounts yet.
  void join(Aggregate& whole);

 private:
  struct Job {
    enum class Kind : u8 { run, exit, time };

    Kind kind;
    Findings::Vcpu* watch = nullptr;
    const Run* run = nullptr;
    VcpuThread vcpu{};
    RunStart start{};
  };
  // A TimeSpent, apart from its exit and its waits.
  struct Time {
    u64 guest;
    u64 unknown;
    ByPhase<u64> phases;
    size_t wait_count;
  };
  // One lane's share of a round. The jobs that are no runs take their data from the lists in turn.
  struct Share {
    std::vector<Job> jobs;
    std::vector<Exit> exits;
    std::vector<Time> times;
    std::vector<Wait> waits;
  };
  struct Round {
    std::vector<Share> shares;
    std::vector<BatchPool::Loan> batches;
    Coverage coverage;
    size_t weight = 0;  // at least its number of exits
  };
  class Lane;

  Share& share_for(const VcpuThread& vcpu, size_t weight);
  Findings::Vcpu* watch_of(const VcpuThread& vcpu);
  Round& current() { return rounds_.at(submitted_ % rounds_.size()); }
  void submit();
  // Until at most `most` rounds are under way.
  void await(u64 most);
  void work(Lane& lane, size_t number);
  void stop();

  Pipeline& pipeline_;
  const AggregateShape& shape_;
  Findings& findings_;
  std::array<Round, 4> rounds_;
  bool has_room_ = false;

  std::mutex mutex_;
  std::condition_variable round_submitted_;
  std::condition_variable round_done_;
  u64 submitted_ = 0;
  bool is_stopping_ = false;
  std::exception_ptr error_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<std::thread> threads_;
};

}  // namespace kvmscope
