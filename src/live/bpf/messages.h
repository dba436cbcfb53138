// What the eBPF program sends to its reader through a ring, as it happens. It is compiled as C and
// as C++. These are measurements: whether such time was lost, and to what, is for the reader to
// say.
//
// A wait of more than a millisecond is sent whole. Of a vCPU's shorter ones only a sample is: the
// one in which their sum passes another millisecond. So the messages grow with the time that is
// waited, however many tasks and CPUs the host has, and the kernel keeps no table of culprits.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
namespace kvmscope::bpf {
#endif

enum { kWaitMessage, kRequestMessage, kAnswerMessage, kSignalMessage };

struct Heading {
  uint32_t kind;
  uint32_t serial;  // of the vCPU that it is about
};

struct Name {
  uint64_t words[2];
};

struct Task {
  uint32_t id, pid;
  struct Name name;
};

// How long a vCPU was halted while something else went on.
struct Meanwhile {
  uint64_t halted;
  uint64_t halted_since;  // 0 unless it still is
  uint64_t exit_time;
};

enum {
  kIsOpen = 1,  // it has not ended
  kWasPreempted = 2,
  kIsInVmm = 4,
  kWasSignalled = 8,
  kAwaitsPage = 16,
  kIsSample = 32,  // it stands for kLongStep
  kHasHolder = 64,
  kIsRealTime = 128,  // the holder is
  kWasStopped = 256,  // by a signal or a shutdown, earlier in the same exit
};

// A stretch in which a thread did not get on: it waited, served the host's interrupts, or worked
// for long in one piece. The thread is a vCPU, or a helper that has one of its requests.
struct Wait {
  struct Heading heading;
  uint64_t start, end;
  uint64_t from, until;  // the part that this message is about
  uint64_t detail;       // with the reason and the traits, of the exit in which it lay
  uint32_t reason;
  uint16_t cpu, flags;
  uint8_t table, detail_kind, traits, was_logged, nesting, fault;
  uint8_t state, cause;
  uint8_t softirq;     // one more than its number; of ksoftirqd's turn, the longest
  struct Task other;   // who had the CPU, or ended the sleep; or an interrupt, as in Culprit
  struct Task helper;  // its id is 0 for the vCPU's own wait
  struct Meanwhile vcpu;
  uint64_t turn;  // when the helper's turn began
};

// What a device has completed so far, of the requests that took kLongStep or more.
struct Served {
  uint32_t all, own;
  uint64_t sectors;
};

// A request to one of the host's disks, which a VMM may have sent for its guest.
struct Request {
  struct Heading heading;
  uint64_t turn;       // as in Wait
  uint64_t kicked_at;  // 0 unless the VMM sat on the kick, or a kernel worker sent the request on
  uint64_t queued_at, issued_at, completed_at;
  uint64_t counts_from;  // `vcpu` is of the time from here on
  struct Meanwhile vcpu;
  struct Served when_queued, when_issued, when_completed;
  uint64_t time_alone;
  struct Task other;  // who else has used the device lately
  uint32_t device;
  uint32_t is_of_worker;
};

// The VMM has interrupted the guest, after a message that a helper or a request took long.
struct Answer {
  struct Heading heading;
  uint64_t time, turn;
  uint32_t has_several_devices;  // among the requests since the answer before
};

// A write to a register through which a guest may say something of itself.
struct Write {
  struct Heading heading;
  uint64_t time, rip, access, value;
  uint32_t kind;
};

#ifdef __cplusplus
}  // namespace kvmscope::bpf
#endif
