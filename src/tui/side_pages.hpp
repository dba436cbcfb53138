// The pages that take the place of top's table. They wrap their text, and cut none of it.
#pragma once

#include "tui/screen.hpp"

namespace kvmscope {

std::vector<ScreenLine> help_page();
std::vector<ScreenLine> account_page(const Report& report, const std::string& vm,
                                     const ScreenSize& size);
// The alerts from `first` on, as many as fit whole.
std::vector<ScreenLine> alerts_page(const std::vector<Alert>& alerts, size_t first,
                                    const ScreenSize& size);

}  // namespace kvmscope
