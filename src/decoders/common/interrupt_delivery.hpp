// An interrupt is logged by the thread that delivers it. Through an irqfd that can be any thread of
// the host, such as a vhost-user back end or a kernel worker, and the event does not say which VM
// it is for. So a trace of chosen threads has only some of these events. No count in a report comes
// from them: the `irq` key is from the vCPU's own thread.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace kvmscope {

// For "system:event" or a bare name.
inline bool logs_interrupt_delivery(std::string_view event) {
  constexpr auto kEvents = std::to_array<std::string_view>(
      {"kvm_set_irq", "kvm_msi_set_irq", "kvm_ioapic_set_irq", "kvm_pic_set_irq",
       "kvm_apic_accept_irq", "kvm_apicv_accept_irq", "vgic_update_irq_pending"});
  return std::ranges::count(kEvents, event.substr(event.find(':') + 1)) > 0;
}

constexpr std::string_view kUnseenInterrupts =
    "only the chosen processes are traced, so the interrupts that other threads deliver through "
    "irqfd are missing from kvm_set_irq, kvm_msi_set_irq and their like. Record with -a to see "
    "them";

}  // namespace kvmscope
