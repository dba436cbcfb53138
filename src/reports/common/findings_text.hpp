// The findings as text, which `report`, `top` and `why` all end with.
#pragma once

#include "model/report.hpp"
#include "reports/common/text_layout.hpp"

namespace kvmscope {

// One of a finding's exits, as a printable line.
std::string describe_last_exit(const ExitSummary& exit);
void print_findings(const std::vector<Finding>& findings, const Report& report, Page& page);

}  // namespace kvmscope
