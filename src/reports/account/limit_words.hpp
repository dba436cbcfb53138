// A limit as the operator set it. The kernel knows cpu.max, but libvirt, systemd or a runtime wrote
// that file, and would undo a change that was made behind its back.
#pragma once

#include "model/account.hpp"

namespace kvmscope {

// Of a loss to a limit, such as "vcpu_quota=20000" or "riops=50". Empty if it is not known.
std::string setting_of(const Loss& loss, const VmAccount& account);
// These two end a sentence about a limit, as ", with qm set 100 --cpulimit", or are empty.
std::string way_to_raise(const Loss& loss, const VmAccount& account);
std::string way_to_limit_culprit(const Loss& loss);

}  // namespace kvmscope
