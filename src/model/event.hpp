// A record as the decoders interpret it: the same for every kernel, architecture and container.
#pragma once

#include <array>
#include <type_traits>

#include "model/record.hpp"

namespace kvmscope {

// Whose numbering an exit code follows. The x86 values are those of kvm_exit's isa field.
enum class Isa : u8 {
  unknown = 0,
  vmx = 1,
  svm = 2,
  pvm = 3,
  arm64,
  riscv,
  s390,
  ppc64,
  loongarch
};
constexpr size_t kIsaCount = static_cast<size_t>(Isa::loongarch) + 1;

// What an exit was about, in the order in which they explain it.
enum class Detail : u8 {
  port,       // an access
  msr,        // an access
  cpuid,      // the leaf
  hypercall,  // HypercallAbi << 32 | number
  sysreg,     // an access
  mmio,       // an access
  apic,       // an access to a register offset
  cr,         // an access
  page,       // the faulting address
  exception,  // the vector, with kInjected
  irq,        // the vector, with kInjected
  vmm_reason,
  none,
};
constexpr size_t kDetailCount = static_cast<size_t>(Detail::none);

enum class HypercallAbi : u8 { kvm, hyperv, xen, smccc, papr, diagnose };

// Marks a vector that KVM gave to the guest, as against one that caused the exit.
constexpr u64 kInjected = 0x100;

constexpr u64 make_access(u64 address, bool write) { return address << 1 | (write ? 1 : 0); }
constexpr u64 access_address(u64 access) { return access >> 1; }
constexpr bool access_is_write(u64 access) { return (access & 1) != 0; }

// kvm_run.exit_reason values that the analysis treats specially.
namespace vmm_reason {
constexpr u32 kShutdown = 8;
constexpr u32 kFailEntry = 9;
constexpr u32 kSignal = 10;
constexpr u32 kInternalError = 17;
constexpr u32 kSystemEvent = 24;
constexpr u32 kFailedCall = ~u32{0};  // KVM_RUN itself returned an error
}  // namespace vmm_reason

namespace trait {
constexpr u8 kHalt = 1;
constexpr u8 kAsync = 2;  // not caused by the instruction at rip
constexpr u8 kFatal = 4;
constexpr u8 kMayRunCpuid = 8;
constexpr u8 kHasAddress = 16;  // which only a detail event tells
}  // namespace trait

enum class CpuMode : u8 { unknown, real, vm86, prot16, prot32, prot64 };

struct Instruction {
  std::array<u8, 15> bytes;
  u8 length;  // what KVM's decoder consumed, which can be too little
  CpuMode mode;
  u8 logged;  // how many of the bytes the trace holds
};

constexpr u32 kNoVcpu = ~u32{0};

enum class EventKind : u8 {
  exit,
  entry,
  refinement,  // corrects the open exit's reason or traits
  detail,
  emulation,
  to_vmm,
  fpu,  // its loading stands in for the VMM's next KVM_RUN
  halt_end,
  nested_exit,
  nested_reflect,
  sched_switch,
  sched_wake,
  thread_start,
  thread_rename,
  thread_end,
  shadow_page,
  host_fault,
  gap,
  raw,  // the record itself, ahead of its interpretation; only on request
};

enum class ShadowPageAction : u8 { created, reused, synced, unsynced, zapped };

struct Event {
  struct Exit {
    u64 rip;
    u64 hint;    // what the info fields say of `hint_kind`
    u32 reason;  // `code` without its flag bits
    u32 code;
    u32 vcpu;
    Isa isa;
    Detail hint_kind;
    u8 traits;
  };
  struct Entry {
    u32 vcpu;
    bool shares_thread;  // this thread may run other vCPUs too
  };
  struct Cause {
    u64 value;
    u64 data;  // read or written
    Detail kind;
  };
  struct Emulation {
    u64 rip;
    Instruction instruction;
    bool failed;
  };
  struct Switch {
    u32 from;
    u32 to;
    bool preempted;
  };
  struct Task {
    std::array<char, 16> comm;
    u32 thread;
    bool shares_process;
  };
  struct Raw {
    const EventFormat* format;
    size_t offset;  // in the batch, until the batch is complete and `data` is set
    const u8* data;
    u32 size;
  };

  u64 time;
  u32 thread;
  u16 cpu;
  EventKind kind;
  u8 instance;
  union {
    Exit exit;  // also for a refinement, which keeps the reason if `isa` is unknown
    Entry entry;
    Cause detail;
    Emulation emulation;
    Switch sched_switch;
    Task task;  // sched_wake and thread_*
    Gap gap;    // `time` is its start
    Raw raw;
    // to_vmm: the reason. fpu: 1 for load. halt_end: its length. shadow_page: the action.
    // host_fault: error code << 1 | in the kernel.
    u64 value;
  };
};
static_assert(sizeof(Event) == 48 && std::is_trivially_copyable_v<Event>);

// The kinds of event that a trace can show, so that "none" is told from "not recorded".
class Coverage {
 public:
  void add(EventKind kind) { kinds_ |= 1U << static_cast<unsigned>(kind); }
  bool has(EventKind kind) const { return (kinds_ >> static_cast<unsigned>(kind) & 1) != 0; }
  bool shows_runqueue() const { return has(EventKind::sched_switch) && has(EventKind::sched_wake); }

 private:
  u32 kinds_ = 0;
};

}  // namespace kvmscope
