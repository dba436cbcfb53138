// The exit reasons of one trace: their names, and what the analysis must know about them.
//
// The names come from data/exit_reasons/ rather than from the trace, because kernels rename
// reasons and reports must compare across kernels. The trace fills in only what no table has.
#pragma once

#include <map>

#include "model/exit.hpp"

namespace kvmscope {

struct Architecture;

struct ReasonInfo {
  std::string name;
  std::string meaning{};
  std::vector<std::string> other_names{};
  u8 traits = 0;
};

class Reasons {
 public:
  Reasons(const Architecture& architecture, const std::vector<EventFormat>& formats);

  // Does nothing if the reason has a name already.
  void add(Reason reason, std::string name);

  // An unknown reason is named by its number.
  ReasonInfo describe(Reason reason) const;
  std::optional<u32> number_named(u8 table, std::string_view name, bool exact_case) const;

  // By Reason::packed().
  const std::map<u64, ReasonInfo>& known() const { return known_; }

  // These two are asked for each exit.
  u8 traits(Reason reason) const { return facts(reason).traits; }
  DetailSet possible_details(Reason reason) const { return facts(reason).possible_details; }

 private:
  // Smaller numbers are looked up in an array. They reach to AMD's nested page fault and AVIC.
  // That saves 13% of the plain report's instructions.
  static constexpr u32 kCommonNumbers = 0x410;

  struct Facts {
    DetailSet possible_details;
    u8 traits;
  };

  Facts facts(Reason reason) const {
    if (reason.number >= kCommonNumbers) return look_up(reason);
    return common_[reason.table * kCommonNumbers + reason.number];
  }
  [[gnu::cold]] Facts look_up(Reason reason) const;

  const Architecture& architecture_;
  std::map<u64, ReasonInfo> known_;  // by Reason::packed()
  std::vector<Facts> common_;
};

}  // namespace kvmscope
