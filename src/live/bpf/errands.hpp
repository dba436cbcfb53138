// Finds the part of one vCPU's halts in which it waited for a thread of its VMM or for a disk.
//
// The VMM also sends requests of its own, as for a backup, and one can get into a guest's turn. So
// a request counts only once the turn that its end began has interrupted the guest.
#pragma once

#include "live/bpf/ledger.hpp"

namespace kvmscope::bpf {

class Errands {
 public:
  void add_wait(const Wait& wait, Ledger& ledger, const Books& books);
  void add_request(const Request& request, const Books& books);
  void add_answer(const Answer& answer, Ledger& ledger, const Books& books);
  // At an interval's end, for a request or a helper that hangs.
  void add_open(const Thread& thread, Helper helper, Ledger& ledger, const Books& books);

 private:
  struct Hold {
    Span time;
    Line line;
    Path path;
    Span measured;  // the time that `vcpu` is of
    Meanwhile vcpu;
  };

  void await_answer(u64 turn, const Hold& hold);
  void pass_on(const Hold& hold, Ledger& ledger, const Books& books);

  std::vector<Hold> unanswered_;
  u64 passed_until_ = 0;
};

}  // namespace kvmscope::bpf
