// The findings on top's screen. They stay until cleared, since a guest's death shows in one
// interval only.
#pragma once

#include <map>

#include "reports/findings/words.hpp"

namespace kvmscope {

// A finding, or another line that asks for attention.
struct Alert {
  std::string subject;  // the same in each interval, although the figures in its words change
  std::string text;
  u64 last_seen = 0;
  std::optional<FindingWords> finding{};
};

class Alerts {
 public:
  void remember(const Report& report);
  void clear() { by_subject_.clear(); }
  // The warnings of `latest`, the findings with the gravest first, and its open exits.
  std::vector<Alert> list(const Report& latest) const;

 private:
  std::map<std::string, Alert> by_subject_;
};

}  // namespace kvmscope
