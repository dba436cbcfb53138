// Lets trouble record itself. A thread runs a live `why` on the VMs that are in trouble, as another
// process, and hands its verdicts to the history. So a question about last night reads no trace,
// and still has its answer when the recording has had to make room.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "history/keeper.hpp"
#include "live/collector.hpp"

namespace kvmscope::history {

struct RecordingBudget {
  static constexpr u64 kLength = 3 * kSecond;  // of one

  u64 time = 60 * kSecond;  // in any hour
  u64 size = 512 * u64{kMiB};

  bool is_off() const { return time == 0 || size == 0; }
};

class TroubleRecorder {
 public:
  // Make it once the signals are blocked.
  TroubleRecorder(const std::string& history, const RecordingBudget& budget, Keeper& keeper);
  TroubleRecorder(const TroubleRecorder&) = delete;
  TroubleRecorder& operator=(const TroubleRecorder&) = delete;
  // It waits for a recording that is under way.
  ~TroubleRecorder();

  // Both return at once. The VMs of one call share a recording.
  void see(const std::vector<Suspect>& suspects);
  void see(const Report& report);

 private:
  struct Watched {
    std::string vm;
    bool is_wanted = false;
    bool is_explained = false;     // its last recording found trouble, which has not ended since
    bool has_failed = false;       // it was stuck or dead then
    std::set<Problem> problems{};  // that it has seemed to have since
    u64 troubled_until = 0;
    u64 recorded_at = 0;
    u64 rest = 0;
  };

  // With the mutex held. It will be said again within `period` if the trouble goes on.
  void note(const Suspect& suspect, Standing standing, u64 period);
  void work();
  std::map<u32, std::string> take_wanted();
  // Both return the pids of the VMs that they found in trouble.
  std::set<u32> record_survivors(std::map<u32, std::string> vms);
  std::set<u32> record(const std::map<u32, std::string>& vms);
  void make_room() const;

  std::string folder_;
  RecordingBudget budget_;
  Keeper& keeper_;
  std::mutex mutex_;
  std::condition_variable news_;
  std::map<u32, Watched> vms_;    // by pid
  std::deque<u64> counts_until_;  // when each of the last hour's stops counting
  bool is_over_ = false;
  std::thread thread_;
};

}  // namespace kvmscope::history
