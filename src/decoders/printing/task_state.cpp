#include "decoders/printing/task_state.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

struct StateLetters {
  std::pair<u64, u64> since;
  std::string_view letters;  // from the lowest bit on; the bit after them says "preempted"
};

// The newest first. Linux 4.8 added a bit that sched_switch has no letter for.
constexpr auto kStateLetters = std::to_array<StateLetters>({
    {{4, 14}, "SDTtXZPI"},
    {{4, 8}, "SDTtZXxKWPN?"},
    {{4, 2}, "SDTtZXxKWPN"},
    {{3, 9}, "SDTtZXxKWP"},
    {{3, 2}, "SDTtZXxKW"},
});
constexpr std::string_view kLettersOfAllKernels = "SDTt";

// Empty if a bit's meaning is not certain.
std::string letters_for(u64 state, std::pair<u64, u64> kernel) {
  const auto* table =
      std::find_if(kStateLetters.begin(), kStateLetters.end(),
                   [kernel](const StateLetters& one) { return kernel >= one.since; });
  const bool is_known = table != kStateLetters.end();
  const std::string_view letters = is_known ? table->letters : kLettersOfAllKernels;
  const u64 above = state >> letters.size();
  if (above > (is_known ? 1 : 0)) return "";
  std::vector<std::string> set;
  for (size_t bit = 0; bit < letters.size(); ++bit) {
    if ((state >> bit & 1) == 0) continue;
    if (letters[bit] == '?') return "";
    set.emplace_back(1, letters[bit]);
  }
  return (set.empty() ? "R" : join(set, "|")) + (above != 0 ? "+" : "");
}

// A task can call itself "prev_state=S", but its name is too short to hold the fields before that.
std::string_view printed_state(const RecordView& record, std::string_view text) {
  constexpr std::string_view kField = "prev_state=";
  const size_t after_name =
      text.find(fmt::format(" prev_pid={} prev_prio=", record.number("prev_pid")));
  const size_t field = text.find(kField, after_name == std::string_view::npos ? 0 : after_name);
  if (field == std::string_view::npos) return {};
  const std::string_view rest = text.substr(field + kField.size());
  return rest.substr(0, rest.find(' '));
}

// libtraceevent's plugin writes "vmm:7 [120] S ==> ...". It gets the rarer states' letters wrong.
std::string state_from_plugin(std::string_view text) {
  for (const char* letter : {"R", "R+", "S", "D", "T", "t"}) {
    if (contains(text, fmt::format("] {} ==> ", letter))) return letter;
  }
  return "";
}

}  // namespace

void name_task_state(const RecordView& record, std::pair<u64, u64> least_kernel, std::string& text,
                     NamedValues& fields) {
  if (record.format().name != "sched_switch") return;
  const auto field = std::ranges::find(fields, "prev_state", &NamedValues::value_type::first);
  if (field == fields.end() || std::holds_alternative<std::monostate>(field->second)) return;
  const u64 state = record.number("prev_state");
  const std::string_view printed = printed_state(record, text);
  const bool has_letters = !printed.empty() && !parse_number(printed);
  // From a line of text that has letters, the number is our own and no raw value.
  const bool is_raw = !record.has(kOriginalText) || parse_number(printed);
  const std::string letters = has_letters ? std::string(printed)
                              : is_raw    ? letters_for(state, least_kernel)
                                          : state_from_plugin(text);
  if (is_raw && !printed.empty() && !letters.empty()) {
    text.replace(static_cast<size_t>(printed.data() - text.data()), printed.size(),
                 fmt::format("{} ({:#x})", letters, state));
  }
  fields.emplace(field + 1, "prev_state_name", letters.empty() ? Value() : Value(letters));
}

}  // namespace kvmscope
