// The one rule by which a VM is slow, paused, healthy or unknown. It is a pure function of the
// vCPUs' losses, and the findings about lost time are read off its result. See docs/verdict.md.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

// One vCPU's time, with names. Its times count from the start of the trace.
struct NamedLosses {
  struct Moment {
    explicit Moment(Span when) : span(when) {}

    Span span;
    u64 lost = 0;
    std::vector<AccountRow> rows;
    std::vector<std::vector<ChainLink>> chains;  // of a stall, one for each row
  };

  std::vector<AccountRow> rows;
  std::vector<Moment> stalls;
  std::vector<Moment> episodes;
};

struct Hearing {
  Coverage coverage;
  Span span;
  u64 stall;  // the length that makes a VM slow
  size_t most_stalls;
  bool has_gaps;
};

// `vcpus` are in the order of the account's. Sets its verdict, problems, moments and `unseen`.
void judge(const std::vector<NamedLosses>& vcpus, const Hearing& hearing, VmAccount& account);

// Lets the report's other findings overrule its verdicts, as a death does, and adds the findings
// that state the verdicts. The gravest then come first.
void reconcile_findings(Report& report);

}  // namespace kvmscope
