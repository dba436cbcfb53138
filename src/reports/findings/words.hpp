// Puts a finding's facts into sentences, and names them as its evidence.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

struct FindingWords {
  FindingKind kind{};
  Severity severity{};
  std::string message{};
  std::string next_step{};
  NamedValues evidence{};
  std::vector<ExitSummary> exits{};  // oldest first
};

FindingWords finding_in_words(const Finding& finding, const Report& report);

}  // namespace kvmscope
