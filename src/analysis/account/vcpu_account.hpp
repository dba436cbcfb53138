// All of each vCPU's time, by state and by what lay behind it. Each nanosecond is added to exactly
// one line, so the lines sum to the time that was observed.
#pragma once

#include <memory>

#include "analysis/account/guest_profile.hpp"
#include "analysis/account/losses_over_time.hpp"
#include "analysis/blame/cpu.hpp"
#include "analysis/verdict/moments.hpp"
#include "base/flat_index.hpp"

namespace kvmscope {

struct AccountShape {
  u64 stall = threshold::kStall;  // the length that makes a VM slow
  size_t most_stalls = kMostMoments;
  std::optional<u64> charts_from{};
};

// One vCPU's time in one interval.
struct VcpuLosses {
  VcpuThread vcpu;
  std::vector<std::pair<Line, u64>> lines{};
  u64 longest_runqueue = 0;
  Stalls stalls{};
  std::vector<Episode> episodes{};
  u64 wakeups = 0;  // from a halt
  u64 timer_wakeups = 0;
  GuestProfile profile{};
  std::unique_ptr<LossesOverTime> over_time{};
};

class VcpuAccount {
 public:
  struct Entry {
    Span time;
    Line line;
    u64 exit_time;
    Path path;
  };
  // What its earlier faults tell about the next.
  struct Faults {
    u64 latest_page = ~u64{0};
    Problem latest_problem = Problem::none;
    u64 waited_at = 0;
    std::vector<u64> pages;  // some of the earlier ones
  };

  VcpuAccount(const VcpuThread& who, const AccountShape& shape)
      : vcpu(who),
        over_time_(shape.charts_from ? std::make_unique<LossesOverTime>(*shape.charts_from)
                                     : nullptr),
        stalls_(shape.stall, shape.most_stalls) {}

  // These two are for the short pieces that nearly all exits consist of. A short piece is part of
  // no stall or episode and has no culprit but its exit, so its key is small.
  void add_guest(u64 time) { guest_ += time; }
  void add_work(const Exit& exit, u64 detail, State state, Problem problem, u64 time) {
    const WorkKey key{exit.reason.number,
                      static_cast<u8>(exit.reason.table),
                      exit.details.cause(),
                      state,
                      problem,
                      detail};
    const u32 number = work_.find(key.packed());
    work_times_[number != FlatIndex::kAbsent ? number : make_room(key)] += time;
    if (over_time_) [[unlikely]]
      over_time_->add_work(exit.time, time, problem);
  }
  // In time order.
  void add(Span time, const Line& line, u64 exit_time, const Path& path);
  void add(const Entry& entry) { add(entry.time, entry.line, entry.exit_time, entry.path); }
  // These three are for time that was measured elsewhere. The first has no moments, and returns
  // the line's number.
  u32 add(const Line& line, u64 time);
  // It came in short pieces all over the span, and so is part of no stall.
  void add_scattered(const Line& line, u64 time, Span span);
  // For time that is counted by other means.
  void add_to_stalls(const Entry& entry) {
    stalls_.add(entry.time, entry.line, entry.exit_time, entry.path);
  }
  void see_runqueue(u64 in_one_exit) {
    longest_runqueue_ = std::max(longest_runqueue_, in_one_exit);
  }
  void see_wakeup(WaitCause cause) {
    ++wakeups_;
    timer_wakeups_ += cause == WaitCause::timer ? 1 : 0;
  }

  // What was added since the last call.
  VcpuLosses take();

  VcpuThread vcpu;
  ThrottledTime throttled;
  Faults faults;
  GuestProfile profile;
  bool is_listed = false;        // even if it has no time
  std::vector<Entry> held_back;  // by DiskBlame

 private:
  struct WorkKey {
    u32 reason;
    u8 table;
    Detail detail_kind;
    State state;
    Problem problem;
    u64 detail;

    std::array<u64, 2> packed() const { return std::bit_cast<std::array<u64, 2>>(*this); }
  };
  using LineKey = std::array<u64, sizeof(Line) / sizeof(u64)>;

  u32 number_of(const Line& line);
  void add_to_episodes(Span time, u32 line);
  [[gnu::cold, gnu::noinline]] u32 make_room(WorkKey key);
  [[gnu::cold, gnu::noinline]] u32 make_room(const Line& line);

  u64 guest_ = 0;
  std::unique_ptr<LossesOverTime> over_time_;
  u64 longest_runqueue_ = 0;
  u64 wakeups_ = 0;
  u64 timer_wakeups_ = 0;
  FlatIndex work_{2};
  std::vector<u64> work_times_;
  FlatIndex lines_{std::tuple_size_v<LineKey>};
  std::vector<u64> line_times_;
  // Lines that were lately added, by a hash of their few most telling members. That saves 3% of
  // a report's instructions on a real guest.
  std::array<u32, 64> recent_lines_{};
  StallWatch stalls_;
  std::unique_ptr<EpisodeWatch> episodes_;  // from the first loss on
};

// The accounts of all vCPUs.
class AccountBook {
 public:
  explicit AccountBook(const AccountShape& shape) : shape_(shape) {}

  VcpuAccount& of(const VcpuThread& vcpu) {
    const bool is_known = vcpu.index < by_index_.size() && by_index_[vcpu.index] != nullptr &&
                          by_index_[vcpu.index]->vcpu.serial == vcpu.serial;
    VcpuAccount& account = is_known ? *by_index_[vcpu.index] : open(vcpu);
    // A vCPU's number may be learnt late, and on POWER one thread can run several.
    if (vcpu.number < account.vcpu.number) account.vcpu.number = vcpu.number;
    if (vcpu.kvm_id < account.vcpu.kvm_id) account.vcpu.kvm_id = vcpu.kvm_id;
    return account;
  }
  template <typename Visit>
  void for_each(Visit visit) {
    for (auto& [key, account] : accounts_) visit(account);
  }
  // Of the vCPUs that had any time since the last call or are listed, by VM and then by thread.
  std::vector<VcpuLosses> take();
  const AccountShape& shape() const { return shape_; }

 private:
  [[gnu::cold, gnu::noinline]] VcpuAccount& open(const VcpuThread& vcpu);

  AccountShape shape_;
  std::map<std::tuple<u32, u32, u32>, VcpuAccount> accounts_;  // by VM, thread and serial number
  std::vector<VcpuAccount*> by_index_;
};

}  // namespace kvmscope
