// Sets the verdicts and the losses of two reports' VMs side by side.
#pragma once

#include "model/comparison.hpp"

namespace kvmscope {

// "qemu" from "qemu:17".
std::string without_pid(const std::string& vm);
std::vector<ComparedVm> compare_verdicts(const Report& before, const Report& after);
// "Cannot tell" on either side is no change.
bool has_worsened(const ComparedVm& vm);

}  // namespace kvmscope
