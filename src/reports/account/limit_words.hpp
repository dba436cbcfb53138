// A limit as the operator set it. The kernel knows cpu.max, but libvirt, systemd or a runtime wrote
// that file, and would undo a change that was made behind its back.
#pragma once

#include "model/account.hpp"

namespace kvmscope {

// Of a loss to a limit, such as "vcpu_quota=20000" or "riops=50". Empty if it is not known.
std::string setting_of(const Loss& loss, const VmAccount& account);
// It ends a sentence about a limit, as ", with qm set 100 --cpulimit N", or is empty.
std::string way_to_raise(const Loss& loss, const VmAccount& account);
// "docker update 3f2a1b9c0d1e --cpus N". Empty unless the culprit has such a manager.
std::string way_to_limit_culprit(const Loss& loss);

}  // namespace kvmscope
