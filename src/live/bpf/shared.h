// What the eBPF program and its reader both see. It is compiled as C and as C++.
//
//   Settings   are fixed before loading, so the verifier drops the code that is not needed
//   Control    is mapped into the reader, which switches the program and its side
//   Thread     is mapped too, so a vCPU's time and its open exit are read without a call
//   the sums   are cells and incidents. Each kind has two sides, and the program fills one while
//              the reader empties the other.
//   messages   go through a ring; see messages.h
//
// Every key holds a thread's serial number. So each entry has one writer, and adding to it needs no
// atomics.
#pragma once

#include "live/bpf/messages.h"

#ifdef __cplusplus
namespace kvmscope::bpf {
#endif

// These repeat the numbers of src/model/, which is C++. translate.cpp asserts that they agree.
enum { kGuest, kKvm, kVmm, kRunqueue, kSleeping, kBlocked, kHalted, kUnknown, kStates };
enum { kNoCause, kByWaker = 4, kByTimer, kByInterrupt = 7 };
enum { kLongStep = 1000000 };
enum { kMmio, kPage, kHypercall, kVmmReason, kNoDetail = 15, kDetailKinds };
enum { kHalt = 1, kAsync = 2, kFatal = 4, kNeedsDetail = 16, kSilentHalt = 32 };
enum {
  kInjected = 1,
  kException = 2,
  kDoubleFault = 4,
  kRefused = 8,
  kProgress = 16,
  kHalts = 64,
};
enum { kKnownFault = 1, kWriteFault = 2, kFetchFault = 4, kPresentFault = 8 };
enum { kReservedFault = 16, kWalkFault = 32 };
enum { kNoOutcome, kInvalidOpcode, kProtectionFault, kVmmError, kLeftToVmm };

enum {
  kThreadIds = 1 << 22,  // the most that pid_max can be
  kFollowed = 0xffff,    // in place of a slot: a chosen thread that has not run a vCPU
  kReasonTables = 4,
  kCommonReasons = 0x410,
  kAskedDetails = 2,
  kShortDurations = 4096,  // in units of kSteps
  kHistoryLength = 32,
  kHolders = 32,
  kHelpers = 1 << 13,
  kDevices = 1 << 10,
  kSignalAddresses = 1 << 12,
  kSteps = 32,      // in an octave of a histogram
  kUntimed = 0xff,  // in place of an octave
};

// The fields that the program reads from tracepoints' records. Kernels move them, and the verifier
// allows only fixed offsets. So each is compiled as a load from kFieldMark plus its number, and the
// reader puts in this kernel's offset and size before it loads the program.
enum { kCode, kKind, kRip, kIsa, kInfo1, kInfo2, kInterruption, kVcpu, kCallNumber, kFields };
enum { kFieldMark = 0x7000 };

struct Settings {
  uint32_t fine_cells, coarse_cells;  // on each side
  uint32_t bios;
  uint32_t ring_size;
  uint8_t is_whole_host;
  uint8_t is_arm64;
  uint8_t shows_details;  // not under --capture minimal
  uint8_t keeps_pages;    // or else all page faults are one cell
  uint8_t keeps_cpu;
  uint8_t asked[kAskedDetails];  // the kinds that the query needs beside each exit's cause
  uint8_t fault_event_has_vcpu;
  // The kinds that each architecture numbers for itself.
  uint8_t port, msr, cpuid, apic, cr, exception, irq, sysreg;
};

// What the decoders know of one exit reason.
struct ReasonRule {
  uint16_t possible;  // the kinds of detail that it can have
  uint16_t early;     // those that a kernel may log just before it
  uint32_t traits;
};

struct Control {
  uint32_t is_on;
  uint32_t
      first_cell;  // of the side that is being filled; 0 is the first side of the incidents too
  uint32_t thread_changes;  // counts births and ends, so that the reader knows when to look
  uint64_t exits_without_slot;
  uint64_t lost_incidents;
  uint64_t lost_messages;
  uint8_t rank[kDetailKinds];       // of two details, the one with the lower rank explains the exit
  uint8_t shifts[kShortDurations];  // what shift_for() would compute
  uint8_t may_signal[kSignalAddresses];  // by the low bits of a register's address
  struct ReasonRule rules[kReasonTables * kCommonReasons];
  // For each thread id: 0, kFollowed, or its slot plus 1. Unlike task storage, it takes no call.
  uint16_t slots[kThreadIds];
};

// A ticket for one Thread. The reader queues these, and takes a slot back when its thread has
// ended.
struct Ticket {
  uint32_t slot;
  uint32_t serial;
};

// What an exit gathers while it is open. The next exit starts with all of it afresh.
struct Gathered {
  uint64_t kvm, vmm;  // on a CPU
  uint64_t slept_in_vmm, halted, runqueue;
  uint64_t waited_in_halt;  // the part of `halted` and `runqueue` that a halt's end will include
  uint64_t data;
  uint64_t emulations;
  uint32_t return_reason, return_error;
  uint16_t present, hinted;  // sets of kinds
  uint8_t was_logged, traits, signs, cause;
  uint8_t nesting;  // kIsL2 and kWasReflected
  uint8_t has_failure;
  uint8_t was_in_vmm, awaits_return, early_count, exception, fault;
};

struct Failure {
  uint64_t rip;
  uint8_t outcome;
  uint8_t has_bytes;  // on x86
  uint8_t was_decoded;
  uint8_t mode;  // KVM's x86emul_mode
  uint8_t length;
  uint8_t bytes[15];
};

struct OpenExit {
  struct Gathered so_far;
  uint64_t time, rip, guest_time;
  uint64_t duration;  // 0 unless it has been closed and timed
  uint32_t reason;
  uint16_t possible;  // as in ReasonRule
  uint16_t cpu;
  uint8_t table;
  uint8_t guest_ran_again;
  uint64_t details[kDetailKinds];
  struct Failure failure;
};

struct Brief {
  uint64_t time, rip, duration, detail;
  uint32_t reason;
  uint8_t table, cause, signs, traits, exception;
  // These are stale unless the thread may loop.
  uint8_t fault, return_error;
  uint16_t present, interrupt;
  uint64_t guest_time, data;
};

struct History {
  uint64_t count;
  struct Brief ring[kHistoryLength];
};

struct Clue {
  uint64_t value, data;
  uint32_t kind, signs;
};

// A moment, and how long a vCPU had been halted by then.
struct Stamp {
  uint64_t time, halted;
};

// What a vCPU has asked of its VMM.
struct Asked {
  struct Stamp answered;
  struct Stamp unserved;  // the first kick since the last answer or request; its time may be 0
  struct Stamp issued;    // the latest request that is in a device; likewise
  uint32_t device;        // of that, or of any since the last answer
  uint32_t helper;        // the thread that had its turn last
  uint8_t has_several_devices;
  uint8_t awaits_answer;  // the reader does
};

// The thread's own programs can be interrupted or preempted half way, as they are from Linux 7.0
// on. So each member has one writer: those programs, or the ones that run while they cannot.
struct Thread {
  uint32_t serial;  // 0: the slot is free
  uint32_t slot, id, pid, vcpu;
  uint8_t state;     // on its CPU
  uint8_t may_loop;  // the reader sets it while the vCPU does not rest
  uint64_t born, ended_at;
  // Its own programs have counted its time on a CPU up to `since`, which leaps over its absences.
  uint64_t since, away_seen, queued_seen;
  uint64_t spent[kStates];
  // The others count its waits, and the host's interrupts on its time. `away` is their sum.
  uint64_t away;
  uint64_t waited[kStates];
  uint64_t unsampled[kStates];
  uint64_t entered_at;
  uint64_t emulations;  // outside any exit
  uint64_t uncounted;   // exits for which not even a coarse cell was free
  uint64_t settled;     // the reader has counted the open exit that began at this time
  uint64_t rests;       // its halts, and the exits that show progress
  uint64_t places;      // a bit for each place at which it exits; the reader clears them
  uint64_t awaited_pages, page_asked_at;  // likewise a bit for each
  uint64_t process_start;
  struct Name name, process_name;
  struct Clue early[2];
  struct OpenExit exit;
  struct Wait wait;
  struct Asked asked;
  struct History history;
};

// A thread of a VMM, in a turn that goes back to a vCPU's kick or to a timer:
//
//   vCPU      kick | halted ............................................. | runs
//   helper         ^ runs, sends a request | sleeps ...... ^ runs, answers ^
//   disk                                   | in the device ^
enum { kIsIdle, kHasErrand, kHasAnswered, kWasTimed };

struct Helper {
  struct Wait wait;  // its `helper` is this thread, and its heading names the vCPU served last
  uint32_t slot;     // of that vCPU
  uint32_t served;   // as Served::own, of the process whose pid has this place
  uint8_t duty;
  uint8_t hand_overs;
  uint8_t has_sent;  // a request, since it was woken
};

// A request that is under way. Its heading has serial 0 unless it may be a guest's.
struct Bio {
  uint64_t address;
  struct Request request;
  struct Task sender;
  uint32_t slot;
  uint32_t hand_overs;
};

struct Device {
  uint32_t number;
  uint32_t served;
  uint64_t sectors;
  uint64_t time_alone;
  struct Task senders[2];  // the latest, and the latest of another process
};

enum {
  kIsCoarse = 1,  // the map was full, so the cell is of any reason
  kIdles = 2,
  kIsL2 = 4,
  kWasReflected = 8,
  kHasFirstAsked = 16,
  kHasSecondAsked = 32,
};

// A cell sums the exits of one thread that the query cannot tell apart, and whose durations lie in
// one octave. The program builds the key as five little-endian words.
struct CellKey {
  uint32_t serial, reason;
  uint64_t detail;
  uint16_t cpu;
  uint8_t table, cause, traits, octave, flags, fault;
  uint64_t asked[kAskedDetails];
};

struct Cell {
  uint64_t total, shortest, longest, squares_low, squares_high;
  uint64_t guest, kvm, vmm, slept_in_vmm, halted, runqueue, longest_runqueue, emulations;
  uint64_t steps[kSteps];  // an untimed cell has its count in the first
};

struct KeyedCell {
  struct CellKey key;  // its first word is 0 while the cell is free
  struct Cell sums;
};

// Who got a host CPU, and when.
struct Holder {
  uint64_t since;
  struct Task task;
  uint8_t is_real_time;
  uint8_t softirq;  // as in Wait
};

struct CpuLog {
  uint64_t count;
  uint8_t in_timer, in_handler, in_soft_interrupt;
  uint8_t has_just_completed;               // in the interrupt that goes on
  uint64_t interrupted_at;                  // 0 unless that has a vCPU's time
  uint64_t softirq_since, longest_softirq;  // in ksoftirqd's present turn
  struct Bio completed;                     // the latest
  struct Holder ring[kHolders];
};

enum { kFailedEmulation, kTrouble };

// Deaths, refusals and emulation failures. They are summed too, since a guest can repeat them as
// fast as it exits.
struct IncidentKey {
  uint32_t serial, reason;
  uint64_t rip, detail;
  uint32_t return_reason;
  uint8_t kind, outcome, signs, was_prompt;
};

struct Incident {
  uint64_t count, last_time;
  struct OpenExit first;
  struct History history;  // up to the first
};

#ifdef __cplusplus
}  // namespace kvmscope::bpf
#endif
