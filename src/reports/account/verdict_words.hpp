// A VM's verdict, in words.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

struct VerdictWords {
  std::string message;
  std::string next_step;  // empty for a healthy VM
};
VerdictWords verdict_in_words(const VmAccount& account, const Report& report);

// "vCPU 0 lost 7.90s waiting for ...", for one of the account's problems.
std::string problem_in_words(const Loss& loss, const VmAccount& account);
// "vCPU 0", or "a vCPU".
std::string vcpu_in_words(const VcpuName& who);

// The verdict, the problems, the bad moments, the next step and the larger rows, as printable lines
// of at most `width` columns. The first empty line ends the verdict.
std::vector<std::string> account_lines(const VmAccount& account, const Report& report,
                                       size_t width);
// What those say between the verdict and the next step, as sentences.
std::vector<std::string> moments_in_words(const VmAccount& account, const Report& report);

}  // namespace kvmscope
