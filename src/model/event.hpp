// A record as the decoders interpret it: the same for every kernel, architecture and container.
//
// Tens of millions pass through the merge, so an Event is 48 plain bytes: a header, and a payload
// that `kind` selects. A port write that QEMU handles arrives as:
//
//   kvm_exit            exit       reason io, rip 0x1007, and the port as a hint
//   kvm_pio             detail     the port again, and the value written
//   kvm_userspace_exit  to_vmm     KVM_EXIT_IO
//   kvm_fpu             fpu        loaded, so the VMM has called KVM_RUN again
//   kvm_entry           entry
#pragma once

#include <array>
#include <type_traits>

#include "model/detail.hpp"
#include "model/phase.hpp"
#include "model/record.hpp"
#include "model/signal.hpp"
#include "model/wait.hpp"

namespace kvmscope {

// What the analysis needs to know about a reason. Most come from data/exit_reasons/.
namespace trait {
constexpr u8 kHalt = 1;           // the guest has nothing to do
constexpr u8 kAsync = 2;          // not caused by the instruction at rip, such as a host interrupt
constexpr u8 kFatal = 4;          // the vCPU cannot go on
constexpr u8 kShutdown = 8;       // with kFatal: the guest did it, and no entry failed
constexpr u8 kNeedsDetail = 16;   // it is about an address or a call that only a later event tells
constexpr u8 kSilentHalt = 32;    // with kHalt: KVM logs no kvm_vcpu_wakeup at its end
constexpr u8 kEntersNested = 64;  // the guest starts a guest of its own
constexpr u8 kSpin = 128;         // the guest waits for a lock
constexpr u8 kOfHost = 8;         // with kAsync: the interrupt is the host's, and not the guest's
}  // namespace trait

// What a detail event shows beyond its value.
namespace sign {
constexpr u8 kInjected = 1;      // KVM gave it to the guest afterwards, so it explains nothing
constexpr u8 kException = 2;     // with kInjected: it is an exception, and no interrupt
constexpr u8 kDoubleFault = 4;   // an exception arose while another was being delivered
constexpr u8 kRefused = 8;       // KVM refused the access, and the guest gets a fault
constexpr u8 kProgress = 16;     // the same again is no sign of a loop, as with a kick to a device
constexpr u8 kWalkFailed = 32;   // KVM could not walk the guest's page tables
constexpr u8 kHalts = 64;        // the call makes the vCPU idle, and logs no end
constexpr u8 kNoSyndrome = 128;  // the processor did not describe the access that faulted
}  // namespace sign

// A page fault's error code, in the same bits for every vendor. 0 is no fault, or not known.
namespace fault {
constexpr u8 kKnown = 1;
constexpr u8 kWrite = 2;
constexpr u8 kFetch = 4;
constexpr u8 kPresent = 8;  // the page is mapped, and does not allow this access
constexpr u8 kReserved = 16;
constexpr u8 kInPageWalk = 32;  // while reading the guest's own page tables
}  // namespace fault

// The guest instruction that KVM's emulator worked on.
struct Instruction {
  std::array<u8, 15> bytes;
  u8 length;  // what KVM's decoder consumed, which can be too little
  u8 mode;    // the processor's, as its architecture numbers them; 0 is unknown
  u8 logged;  // how many of the bytes the trace holds
};

constexpr u32 kNoVcpu = ~u32{0};

enum class EventKind : u8 {
  exit,
  entry,
  refinement,      // corrects the open exit's reason or traits
  detail,          // says what the open exit is about
  emulation,       // KVM tried to emulate an instruction, or failed to
  to_vmm,          // KVM_RUN returns
  fpu,             // `value` is 1 when the guest's FPU is loaded, as KVM_RUN begins, else 0
  halt_end,        // `value` is how long the halt lasted
  nested_exit,     // an exit came from a nested guest (L2); `exit` is an echo of its record
  nested_reflect,  // an exit is passed on to the nested guest's hypervisor (L1), as `exit`
  sched_switch,
  sched_wake,
  sched_migrate,  // a thread moves to another CPU, which `wake` names
  stack,          // of the thread that was just switched out; `value` is a number from KernelStacks
  thread_start,
  thread_rename,
  thread_end,
  shadow_page,  // `value` is a ShadowPageAction
  host_fault,   // `value` is the error code << 1, plus 1 if the kernel took the fault
  sample,       // `value` is how many events the one before stands for
  mark,         // someone wrote to trace_marker; `value` is a number from MarkTexts
  block,        // a step of a request to one of the host's disks
  block_issue,  // these two steps are kinds of their own, so that a trace can be seen to lack them
  block_end,
  ring,             // a step of a read, a write or a flush through io_uring
  guest_interrupt,  // the thread raises an interrupt in its guest
  host_interrupt,   // a hard or soft interrupt of the host's begins or ends
  host_timer,       // `value` is 1 when a timer's function begins, and 0 when it ends
  page_wait,   // a page is being fetched for this vCPU, which need not wait; `value` is its address
  page_ready,  // it has arrived
  unmap,       // some VM loses the mapping of this `range` of its VMM's addresses
  housekeeping,  // `value` is the Housekeeping that the thread does from now on
  gap,           // events are missing from `time` on
  raw,           // the record itself, ahead of its interpretation; only on request
};

enum class ShadowPageAction : u8 { created, reused, synced, unsynced, zapped };
// What the host's kernel can make any thread do, when memory is short.
enum class Housekeeping : u8 { none, cgroup_reclaim, reclaim, compaction };

struct Event {
  struct Exit {
    // As the `table` of a refinement or of a nested_exit, it says that the event has no reason.
    static constexpr u8 kKeepReason = 0xff;

    u64 rip;
    u64 hint;    // a detail that the exit's own record holds
    u32 reason;  // `code` without its flag bits
    u32 code;
    u32 vcpu;
    u8 table;  // which of the architecture's tables has `reason`
    Detail hint_kind;
    u8 traits;
    u8 fault;
  };
  struct Entry {
    u32 vcpu;
    bool shares_thread;  // this thread may run other vCPUs too
  };
  struct Clue {
    u64 value;
    u64 data;  // read or written
    Detail kind;
    u8 signs;
    u8 fault;
    Signal signal;
    // Only in an echo, which repeats these from its exit. The reason is otherwise 0.
    u32 reason;
    u64 rip;
  };
  struct Return {
    u32 reason;  // a vmm_reason
    u32 error;   // the errno, if the reason is vmm_reason::kFailedCall
  };
  struct Emulation {
    u64 rip;
    Instruction instruction;
    bool failed;
  };
  struct Switch {
    u32 from;
    u32 to;
    Comm from_comm;
    State from_state;  // runqueue, sleeping or blocked; unknown if the thread has died
    bool from_is_real_time;
    bool to_is_real_time;
  };
  struct Wake {
    // In an interrupt, the event's own thread is only the one that happened to be running.
    enum class Context : u8 { thread, hard_interrupt, soft_interrupt };

    Comm comm;
    u32 thread;
    u16 target_cpu;
    Context context;
    bool is_first_half;  // sched_waking, which is always logged by the true waker
  };
  struct Task {
    Comm comm;
    u32 thread;
    bool shares_process;  // with the thread that started it
    u32 pid;              // 0 unless a source tells it, with a new name
  };
  // A device's number is its major << 20 | its minor. A flush has no sectors.
  struct Block {
    enum class Step : u8 { queued, remapped, issued, completed, completed_on_top };

    u64 sector;      // for `ring`, the address of the kernel's request
    u64 old_sector;  // this and `old_device` only if it was remapped
    u32 device;
    u32 old_device;
    u32 sectors;
    Step step;
  };
  struct Interrupt {
    Comm name;  // only as it begins
    u32 number;
    bool is_soft;
    bool begins;
  };
  struct Range {
    u64 start;
    u64 end;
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
  u8 instance;  // of tracefs, for a file that holds several
  union {
    Exit exit;  // also for a refinement
    Entry entry;
    Clue detail;
    Emulation emulation;
    Return to_vmm;
    Switch sched_switch;
    Wake wake;
    Task task;    // for thread_*
    Block block;  // also for `ring`
    Interrupt interrupt;
    Range range;
    Gap gap;
    Raw raw;
    u64 value;
  };
};
static_assert(sizeof(Event) == 48 && std::is_trivially_copyable_v<Event>);

}  // namespace kvmscope
