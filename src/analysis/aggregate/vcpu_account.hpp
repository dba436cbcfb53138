// All of one vCPU's time, by state and by what lay behind it. Each nanosecond is added to exactly
// one line, so the lines sum to the time that was observed.
#pragma once

#include <map>

#include "model/exit.hpp"

namespace kvmscope {

class VcpuAccount {
 public:
  static constexpr u64 kNoReason = ~u64{0};

  struct Line {
    State state;
    u64 reason = kNoReason;  // Reason::packed() of the exit in which the time passed
    Detail detail_kind = Detail::none;
    u64 detail = 0;
    Culprit culprit{};
    u64 stack = 0;
    bool is_paused = false;
    u32 blocked_thread = 0;  // these two as in WakerDelay
    u64 blocked_stack = 0;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the 0 in a defaulted <=>.
    auto operator<=>(const Line&) const = default;
  };
  struct Amount {
    u64 time = 0;
    u64 waker_blocked = 0;
    u64 waker_runqueue = 0;
  };

  // These two are for an exit that `tells_all_time`. Without `with_detail`, time on a CPU goes only
  // by the reason.
  void add_guest(u64 time) { guest_ += time; }
  void add_on_cpu(const Exit& exit, bool with_detail) {
    OnCpu& on_cpu = on_cpu_for(exit, with_detail);
    on_cpu.kvm += exit.phases[Phase::kernel];
    on_cpu.vmm += exit.phases[Phase::user];
  }
  void add(const TimeSpent& spent, bool with_detail);
  // These two are for time that was summed elsewhere.
  void add_time(const Line& line, u64 time) { add(line, {time}); }
  void see_runqueue(u64 in_one_exit) {
    longest_runqueue_ = std::max(longest_runqueue_, in_one_exit);
  }
  void merge(const VcpuAccount& other);

  std::map<Line, Amount> lines() const;
  u64 longest_runqueue() const { return longest_runqueue_; }

 private:
  // The latest exits' time on a CPU is summed here, and reaches `lines_` only when another exit
  // needs the place. That saves 24% of the plain report's instructions.
  struct OnCpu {
    Reason reason{~u32{0}, 0};
    Detail detail_kind = Detail::none;
    u64 detail = 0;
    u64 kvm = 0;
    u64 vmm = 0;
  };

  OnCpu& on_cpu_for(const Exit& exit, bool with_detail) {
    OnCpu& on_cpu = on_cpu_[exit.reason.number % on_cpu_.size()];
    return !with_detail && on_cpu.reason == exit.reason ? on_cpu : find_place(exit, with_detail);
  }
  OnCpu& find_place(const Exit& exit, bool with_detail);
  void add(Line line, const Amount& amount);
  void flush(const OnCpu& on_cpu);

  u64 guest_ = 0;
  u64 halted_ = 0;  // with no known end, as when KVM polled
  u64 unknown_ = 0;
  u64 longest_runqueue_ = 0;
  std::array<OnCpu, 64> on_cpu_{};  // with 32, AMD's interrupts and page faults would share a place
  std::map<Line, Amount> lines_;
};

}  // namespace kvmscope
