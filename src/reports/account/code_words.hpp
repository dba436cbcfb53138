// The time that is a guest's own, in words.
#pragma once

#include "model/account.hpp"

namespace kvmscope {

// A sentence with a leading space if some vCPU mostly ran the guest's code, and else nothing.
std::string own_time_in_words(const VmAccount& account);
// Where in that code it ran. Empty if no vCPU ran it for much of its time, or the samples are few.
std::string code_in_words(const VmAccount& account);

}  // namespace kvmscope
