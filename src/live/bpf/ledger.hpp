// Gives one vCPU's time to its account, and cuts it into intervals. How much passed in each state
// comes from the thread's own clocks, which can be read at any moment. What lay behind it comes
// from the messages and the sums, which get a wait or an exit only when it ends:
//
//   interval     |      1      |      2      |      3      |
//   a sleep           |--------------------------|
//                     |  open  |    open     |   | the message brings the rest
#pragma once

#include "live/bpf/rivals.hpp"

namespace kvmscope::bpf {

// Where a vCPU's time goes, and what its blame needs.
struct Books {
  VcpuAccount& account;
  Span interval;
  Rivals& rivals;
  std::span<const CpuLog> cpus;
  const Coverage& coverage;
  const TraceInfo& info;
};

class Ledger {
 public:
  // For the time that an exit, or a sum of them, spent on a CPU.
  void add_on_cpu(const Exit& exit, u64 in_kvm, u64 in_vmm, const Books& books);
  // For the vCPU's own.
  void add_wait(const Wait& wait, const Books& books);
  // These two are as VcpuAccount's.
  void add(const VcpuAccount::Entry& entry, const Books& books);
  void add_scattered(const Line& line, u64 time, Span span, const Books& books);
  // Passes on all of the thread's time up to the interval's end.
  void cut(const Thread& thread, bool lacks_messages, const Books& books);

  struct Glance {
    u64 waited = 0;  // and lost
    u64 worked = 0;  // in exits
    Problem problem = Problem::none;
  };
  // Since the last call that began anew.
  Glance glance(const Thread& thread, u64 now, bool begins_anew);

 private:
  void count(const Line& line, u64 time);
  Line work_in(const Exit& exit, State state, const Books& books) const;
  void add_sleep(const Wait& wait, Span time, const Books& books);
  void add_part(const Wait& wait, Span time, const Line& line, const Books& books);

  std::vector<std::pair<Line, u64>> work_;
  std::array<u64, kStates> passed_on_{};
  std::map<std::pair<State, u64>, u64> advances_;  // of an open exit's work, by state and reason
  u64 advanced_exit_ = 0;                          // its time
  bool has_waited_for_pages_ = false;              // in this interval
  // Since the glance that began anew.
  std::array<u64, kProblemNames.size()> waited_{};
  u64 worked_before_ = 0;
};

}  // namespace kvmscope::bpf
