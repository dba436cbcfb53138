#include "reports/findings/parts.hpp"

namespace kvmscope {

FindingWords finding_in_words(const Finding& finding, const Report& report) {
  FindingWords words =
      std::visit([&](const auto& facts) { return finding_words::word(facts, finding, report); },
                 finding.facts);
  words.kind = finding.kind;
  words.severity = finding.severity;
  return words;
}

}  // namespace kvmscope
