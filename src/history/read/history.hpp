// Makes a Report of a part of a history, so that every writer serves it as it does a trace. The
// report's clock is the host's own, and it starts where the history does.
#pragma once

#include "analysis/report_driver.hpp"
#include "history/database.hpp"

namespace kvmscope::history {

// A question that it cannot answer fails with this, and what the history does keep.
[[noreturn]] void refuse(std::string_view question);

class History {
 public:
  // It sees the file as it is now, however long it is then read.
  explicit History(std::shared_ptr<const File> file);

  // As for a trace. `since` is how far back from now to look.
  void drive_reports(const PipelineOptions& options, std::optional<u64> since, const Query& query,
                     const std::function<void(const Report& report)>& deliver);

 private:
  void open();
  void read_calendar();
  template <typename Read>
  auto reading(Read read);

  std::shared_ptr<const File> file_;
  std::shared_ptr<void> mapping_;
  std::optional<Database> database_;
  Calendar held_;
};

}  // namespace kvmscope::history
