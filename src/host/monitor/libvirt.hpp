// Runs commands of QEMU's human monitor through libvirt, which holds the only monitor of the VMs
// that it starts. It does so with virsh, so that kvmscope need not be linked with libvirt. libvirt
// marks a domain that has been asked in this way as tainted.
#pragma once

#include "host/monitor/qmp.hpp"

namespace kvmscope {

// Fails if there is no virsh on the PATH.
void check_virsh();
// Fails with the cause, and without asking if the process is no domain of libvirt's system daemon.
MonitorAnswer ask_libvirt(u32 pid, const std::vector<std::string>& commands,
                          const Patience& patience);

}  // namespace kvmscope
