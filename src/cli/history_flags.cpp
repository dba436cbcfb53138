#include "cli/history_flags.hpp"

namespace kvmscope {
namespace {

u64 size_for(std::string_view flag, const std::string& text, bool may_be_off) {
  constexpr u64 kLeast = kMiB;
  const auto size = parse_size(text, 1);
  if (!size || (*size < kLeast && !(may_be_off && *size == 0))) {
    fail_usage("{} needs a size of 1M or more{}, and got '{}'", flag, may_be_off ? ", or 0" : "",
               text);
  }
  return *size;
}

}  // namespace

void HistoryFlags::add_to(std::vector<Flag>& flags) {
  using Text = const std::string&;
  const std::vector<Flag> own{
      {"--history",
       "FILE",
       "Keep a history in FILE, for why, report and diff",
       [this](Text file) {
         if (file.empty() || file == "-") fail_usage("--history needs a file's name");
         path = file;
       },
       {},
       [this] {
         if (path.empty() && !dependent.empty()) fail_usage("{} needs --history FILE", dependent);
       }},
      {"--keep", "TIME", "How much watched time the history holds (28d)",
       [this](Text time) { bounds.age = positive_duration(dependent = "--keep", time); }},
      {"--keep-size", "SIZE", "How large the history may grow (1G)",
       [this](Text size) { bounds.size = size_for(dependent = "--keep-size", size, false); }},
      {"--record-time", "TIME", "For how long in an hour trouble may be recorded; 0 is never (60s)",
       [this](Text time) {
         dependent = "--record-time";
         budget.time = parse_duration(time) == 0U ? 0 : positive_duration(dependent, time);
         if (budget.time != 0 && budget.time < kSecond)
           fail_usage("--record-time needs at least 1s, or 0");
       }},
      {"--record-size", "SIZE", "How much space those recordings may take (512M)",
       [this](Text size) { budget.size = size_for(dependent = "--record-size", size, true); }},
  };
  flags.insert(flags.end(), own.begin(), own.end());
}

KeptHistory::KeptHistory(const HistoryFlags& flags) : flags_(flags) {
  if (!flags.path.empty()) store_.emplace(flags.path, flags.bounds);
}

bool KeptHistory::run(Collector& collector, u64 count, Collector::Listener listener) {
  if (!store_) return collector.run(count, listener);
  history::Keeper keeper(*store_);
  std::optional<history::TroubleRecorder> recorder;
  if (!flags_.budget.is_off()) {
    recorder.emplace(store_->path(), flags_.budget, keeper);
    listener.suspects = [&recorder](const std::vector<Suspect>& found) { recorder->see(found); };
  }
  listener.deliver = [&, deliver = listener.deliver](Interval interval) {
    keeper.add(history::entry_of(interval));
    if (recorder && !interval.is_last) recorder->see(interval.report);
    std::ranges::move(keeper.take_warnings(), std::back_inserter(interval.report.warnings));
    deliver(std::move(interval));
  };
  const bool ended_by_itself = collector.run(count, listener);
  recorder.reset();
  keeper.finish();
  last_warnings_ = keeper.take_warnings();
  return ended_by_itself;
}

}  // namespace kvmscope
