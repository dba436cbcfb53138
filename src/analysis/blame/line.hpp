// What a part of a vCPU's time is put down to. It holds only integers, and no byte of it is
// padding, so that it can be a key as it is.
#pragma once

#include "model/exit.hpp"
#include "model/problem.hpp"

namespace kvmscope {

// Who had a CPU, or what ended a sleep.
struct Culprit {
  WaitCause cause = WaitCause::none;
  bool is_real_time = false;
  u16 cpu = kNoCpu;  // that was waited for
  u32 id = 0;        // a thread, a VM's number, a limit's, or one more than a hard interrupt's
  u32 cgroup = 0;    // as in Thread
  Comm comm{};

  bool operator==(const Culprit&) const = default;
};

struct Line {
  static constexpr u64 kNoReason = ~u64{0};

  State state = State::unknown;
  Problem problem = Problem::none;
  bool is_work = false;     // as in AccountRow
  bool is_paused = false;   // likewise
  bool is_silence = false;  // the thread ran for long with no event
  bool is_silent = false;   // as in AccountRow
  Detail detail_kind = Detail::none;
  u8 unused = 0;
  u64 reason = kNoReason;  // Reason::packed() of the exit in which the time passed
  u64 detail = 0;
  u64 stack = 0;
  u64 subject = 0;  // a disk's number, a VM's disk limit counting from 1, or a split lock's rip
  Culprit culprit{};
  // The thread for which the vCPU waited in the end, and what that did meanwhile.
  Culprit holder{};  // of the CPU or the disk for which it waited
  u64 held_stack = 0;
  u32 held_thread = 0;
  State held_state = State::unknown;
  std::array<u8, 3> unused_too{};
  Comm held_comm{};

  bool operator==(const Line&) const = default;
};
static_assert(std::has_unique_object_representations_v<Line>);

// The threads through which a wait was followed, from the vCPU's waker on. Unused ones have id 0.
struct Hop {
  u32 id = 0;
  Comm comm{};
};
using Path = std::array<Hop, 4>;

}  // namespace kvmscope
