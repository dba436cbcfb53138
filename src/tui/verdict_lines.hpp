// The verdicts at the top of the first screen.
#pragma once

#include "tui/screen.hpp"

namespace kvmscope {

// A heading and a line for each VM, the gravest first, in at most `room` lines. If they do not all
// fit, the last one counts the rest.
std::vector<ScreenLine> verdict_lines(const Report& report, size_t room, size_t width);

}  // namespace kvmscope
