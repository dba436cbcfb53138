#include "host/tracing/redundant_events.hpp"

#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>

#include <array>

#include "base/file.hpp"

namespace kvmscope {
namespace {

// Where KVM offers guests MPX or CET, reading a vCPU's state loads its FPU too. The processor's
// flags do not tell, since that depends on the kernel and on its backports.
bool only_running_loads_the_fpu() {
#ifdef __x86_64__
  // C++ gives some versions of <linux/kvm.h>'s kvm_cpuid2 another size than C does, and with it
  // KVM_GET_SUPPORTED_CPUID another number than the kernel's.
  struct Header {
    u32 count, padding;
  };
  constexpr auto kGetSupportedCpuid = _IOWR(KVMIO, 0x05, Header);
  constexpr u32 kMostLeaves = 256;
  struct {
    Header header{kMostLeaves, 0};
    std::array<kvm_cpuid_entry2, kMostLeaves> leaves{};
  } answer;
  const File kvm(open("/dev/kvm", O_RDONLY | O_CLOEXEC), "/dev/kvm");
  if (!kvm || ioctl(kvm.descriptor(), kGetSupportedCpuid, &answer) != 0) return false;
  for (const kvm_cpuid_entry2& leaf : answer.leaves) {
    constexpr u32 kMpx = 1 << 14;
    constexpr u32 kShadowStacks = 1 << 7;
    constexpr u32 kBranchTracking = 1 << 20;
    if (leaf.function == 7 && leaf.index == 0)
      return ((leaf.ebx & kMpx) | (leaf.ecx & kShadowStacks) | (leaf.edx & kBranchTracking)) == 0;
  }
#endif
  return false;
}

}  // namespace

RedundantEvents redundant_events() {
  RedundantEvents events;
  // With AMD's nested paging, the exit's own record has the same address.
  if (try_read_file("/sys/module/kvm_amd/parameters/npt") == "Y\n")
    events.whole.insert("kvm:kvm_page_fault");
  // Each unload is then followed at once by kvm_userspace_exit.
  if (only_running_loads_the_fpu()) events.unless["kvm:kvm_fpu"] = "load != 0";
  return events;
}

}  // namespace kvmscope
