// `top --history`: its flags, and the history that they keep.
#pragma once

#include "cli/command.hpp"
#include "history/recordings.hpp"

namespace kvmscope {

// The flags refer to this object.
struct HistoryFlags {
  std::string path;
  history::Bounds bounds;
  history::RecordingBudget budget;
  std::string dependent;  // a flag that was given, and needs --history

  void add_to(std::vector<Flag>& flags);
};

// Stands between a collector and its listener. Without --history it does nothing.
class KeptHistory {
 public:
  // Fails at once if the file is not for us to write.
  explicit KeptHistory(const HistoryFlags& flags);

  // As Collector::run(). A warning about the history goes into the next report.
  bool run(Collector& collector, u64 count, Collector::Listener listener);
  // Those that came after the last report.
  const std::vector<Warning>& last_warnings() const { return last_warnings_; }

 private:
  const HistoryFlags& flags_;
  std::optional<history::Store> store_;
  std::vector<Warning> last_warnings_;
};

}  // namespace kvmscope
