// What `doctor` found.
#pragma once

#include <algorithm>

#include "model/report.hpp"

namespace kvmscope {

struct Check {
  enum class Status : u8 { ok, warning, problem, unknown };  // a problem prevents recording

  std::string name;
  Status status;
  std::string message;
  std::string fix{};
  NamedValues facts{};
};

struct RunningVm {
  u32 pid;
  std::string name;  // empty: it has none
  std::string comm;
  u64 vcpus;
};

struct Diagnosis {
  std::vector<Check> checks;
  std::vector<RunningVm> vms;

  bool can_record() const {
    return std::none_of(checks.begin(), checks.end(),
                        [](const Check& check) { return check.status == Check::Status::problem; });
  }
};

}  // namespace kvmscope
