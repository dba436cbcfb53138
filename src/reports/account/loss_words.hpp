// A row of words for each problem: how the time was lost, and what to do about it.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

// What follows "lost 48% of its time", such as "waiting for a host CPU, behind backup (pid 912)".
std::string loss_in_words(const Loss& loss, const VmAccount& account);
// It ends in a full stop, unless it ends in a command.
std::string advice_for(const Loss& loss, const VmAccount& account, const Report& report);

}  // namespace kvmscope
