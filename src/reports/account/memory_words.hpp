// As loss_in_words() and advice_for(), for the problems of memory.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

std::string memory_loss_in_words(const Loss& loss, const VmAccount& account);
std::string step_against_memory_loss(const Loss& loss, const VmAccount& account);

}  // namespace kvmscope
