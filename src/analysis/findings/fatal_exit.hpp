// A vCPU's death, with the exits and the exceptions that led to it: a triple fault, a failed entry,
// an internal error, or an error from KVM_RUN itself. Also a double fault, which is the last step
// before a triple one, and a failed entry of a nested guest, which its own hypervisor survives.
// Any of them is only a note if the guest ran on.
#pragma once

#include <deque>

#include "analysis/findings/history.hpp"
#include "analysis/findings/vitals.hpp"

namespace kvmscope {

class FatalWatch {
 public:
  // Whether see() needs this exit. Nearly none is.
  static bool concerns(const Exit& exit) {
    return exit.failed_in_vmm() || exit.has_trait(trait::kFatal | trait::kEntersNested) ||
           exit.has_sign(sign::kException);
  }
  // The exit is the latest in `history`, unless it is a stand-in.
  void see(const Exit& exit, const History& history, const FindingContext& context, u64 times = 1);
  void report(const History& history, const Guest& guest, const FindingContext& context,
              std::vector<Finding>& findings);

 private:
  struct Injection {
    u64 exit_number;
    u64 exception;
  };
  // The first; a guest that reboots into the same fault only adds to the count.
  struct Incident {
    Exit exit;
    std::vector<BriefExit> history{};
    std::vector<u64> exceptions{};
    u64 count = 0;
    // Of the latest.
    u64 time = 0;
    u64 life_before = 0;  // since the one before it
    bool guest_ran_again = false;
  };

  bool is_death(const Exit& exit, const FindingContext& context);
  void note(std::optional<Incident>& incident, const Exit& exit, const History& history,
            u64 times) const;
  static Finding describe(FindingKind kind, const Incident& incident, bool has_recovered,
                          const FindingContext& context);

  bool vmm_repairs_errors_ = false;
  bool runs_nested_guests_ = false;
  std::deque<Injection> injections_;  // the latest
  std::optional<Incident> death_;
  std::optional<Incident> double_fault_;
  std::optional<Incident> nested_failure_;
};

}  // namespace kvmscope
