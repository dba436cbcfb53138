// Words for ports, addresses, MSRs, leaves and vectors.
#pragma once

#include "decoders/guest_devices.hpp"
#include "model/event.hpp"
#include "model/report.hpp"

namespace kvmscope {

class DetailNames {
 public:
  explicit DetailNames(GuestDevices devices = {}) : devices_(std::move(devices)) {}

  Label describe(Detail kind, u64 value) const;

 private:
  std::string port_name(u64 port) const;
  std::string mmio_name(u64 address) const;
  Label hypercall_label(u64 value) const;

  GuestDevices devices_;
  NameTable ports_{"x86_ports"};
  NameTable mmio_{"x86_mmio"};
  NameTable msrs_{"x86_msrs"};
  NameTable apic_{"x86_apic"};
  NameTable cpuid_{"x86_cpuid"};
  NameTable exceptions_{"x86_exceptions"};
  NameTable host_vectors_{"x86_host_vectors"};
  NameTable vmm_reasons_{"vmm_reasons"};
  // In the order of HypercallAbi.
  std::array<NameTable, 3> hypercalls_{NameTable("x86_hypercalls_kvm"),
                                       NameTable("x86_hypercalls_hyperv"),
                                       NameTable("x86_hypercalls_xen")};
};

// "write, user mode, not present", for a host page fault.
std::string describe_fault_code(u64 error_code);

}  // namespace kvmscope
