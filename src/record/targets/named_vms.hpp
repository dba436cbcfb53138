// Finds the VMs that --vm names, and finds them again when they are restarted. A restarted VM is
// another process, which the kernel's filter does not know.
//
//   web      process 293 ---- ends ---- is awaited ---- process 410
//   web*     likewise, and any later VM that matches is traced too
//   web:293  only that process
#pragma once

#include <map>

#include "base/pace.hpp"
#include "host/vms/vm_facts.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

class NamedVms {
 public:
  // Each of `lists` has names, UUIDs, the platforms' names or wildcards, between commas. Fails
  // unless each of those matches a running VM. `patience` is how long the last VM to end is waited
  // for.
  NamedVms(const std::vector<std::string>& lists, u64 patience);

  std::vector<u32> pids() const;

  struct Changes {
    std::vector<u32> new_pids;
    std::vector<Warning> news;
  };
  // It may be called often, since it paces itself.
  Changes follow();
  // Whether a VM has ended that may yet come back.
  bool is_waiting() const;

 private:
  struct Pattern {
    std::string text;
    bool is_own_name;  // the names that platforms have for the VMs do not count
  };
  struct Vm : VmNames {
    explicit Vm(u32 process);
    bool is_called(const Pattern& pattern) const;

    u32 pid;
    std::optional<u64> start_time;
    std::string with_pid;
  };

  static bool is_own_name(const std::string& text, const std::vector<Vm>& running);
  void choose(const std::string& pattern, const std::vector<Vm>& running);
  void note_ended(Changes& changes);
  void find_new(Changes& changes);

  u64 patience_;
  std::vector<Pattern> followed_;  // the patterns that are not bound to a process
  std::map<u32, Vm> traced_;       // these two by pid
  std::map<u32, Vm> others_;
  u64 last_end_ = 0;
  Pace pace_{20 * kMillisecond};
};

}  // namespace kvmscope
