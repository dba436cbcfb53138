// Hands each event to the stage that it is for, and ends a vCPU when its thread or the trace does.
//
//   KVM's events ---------> Pairing ----> Exit ------------------+
//                              |                                 +-> ExitSink
//   the scheduler's events -> Timelines -> VcpuClock -> pieces --+
//   the disks' events ------> GuestRequests -> DiskRequest ------+
#pragma once

#include "analysis/track/guest_memory.hpp"
#include "analysis/track/guest_requests.hpp"
#include "analysis/track/mark_log.hpp"
#include "analysis/track/pairing.hpp"

namespace kvmscope {

class Tracker {
 public:
  Tracker(const Decoder& decoder, const TraceInfo& info, ThreadDirectory& directory,
          GapLedger& gaps, MarkLog& marks);
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;

  // The events must come in time order.
  void consume(std::span<const Event* const> events, ExitSink& sink);
  // For a detail that has been consumed, if only a map of devices tells its signal.
  void on_signal(const Event& event);
  // Closes the exits that have no entry, in the order in which they began.
  void finish(u64 time, ExitSink& sink);
  // Closes the exits that killed their vCPU, so that they count in the interval where they
  // happened.
  void close_fatal_exits(u64 time, ExitSink& sink);
  // Passes on each vCPU's time up to here, so that none of it falls into a later interval.
  void pass_on_time(u64 time, ExitSink& sink);
  // The exits other than halts that have been open for kLongOpen, oldest first. One whose thread
  // has ended is returned once.
  std::vector<StillOpen> take_open_exits(u64 time);

  // Null if the thread is in no exit. The caller may add the details that no event has.
  Exit* open_exit(u32 id) {
    Vcpu* vcpu = vcpus_.find(id);
    return vcpu != nullptr && vcpu->exit.was_logged ? &vcpu->exit : nullptr;
  }
  const Coverage& coverage() const { return coverage_; }
  Timelines& timelines() { return timelines_; }
  GuestRequests& requests() { return requests_; }
  GuestMemory& memory() { return memory_; }
  VcpuTable& vcpus() { return vcpus_; }
  std::set<u32> vms_with_a_vcpu_thread() const;

 private:
  void on_rarer_event(const Event& event);
  void on_host_event(const Event& event);
  void note_stop(const Event& event);
  bool is_ipi(const Event& wake) const;
  void end_thread(u32 id, u64 time, bool has_ended);
  void settle_before_last_gap(u64 time);
  std::optional<StillOpen> as_open(const Vcpu& vcpu, u64 time) const;

  ThreadDirectory& directory_;
  GapLedger& gaps_;
  MarkLog& marks_;
  Coverage coverage_;
  Timelines timelines_;
  VcpuClock::Context context_{timelines_, gaps_, coverage_};
  VcpuTable vcpus_;
  Pairing pairing_;
  GuestRequests requests_;
  GuestMemory memory_;
  std::vector<StillOpen> left_open_;  // by threads that have ended
};

}  // namespace kvmscope
