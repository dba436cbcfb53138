// What a VM's disks did, and what they cost it, in words.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

// As loss_in_words() and advice_for(), for the problems of a disk.
std::string disk_loss_in_words(const Loss& loss, const VmAccount& account);
std::string step_against_disk_loss(const Loss& loss, const VmAccount& account);
// A table with each disk's layers. Empty if the VM sent no request.
std::vector<std::string> disk_lines(const VmAccount& account);
// For a healthy VM that mostly waits for a fast disk. Else empty.
std::string bounding_disk_in_words(const VmAccount& account);

}  // namespace kvmscope
