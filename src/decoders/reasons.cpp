#include "decoders/reasons.hpp"

#include "base/data_table.hpp"
#include "base/text.hpp"
#include "decoders/architecture.hpp"

namespace kvmscope {
namespace {

// The classes in data/exit_reasons/ are:
//   halt      the guest is idle
//   spin      the guest waits for a lock
//   async     the instruction at rip did not cause it
//   host      the same, and it is an interrupt for the host
//   opaque    without a detail, two such exits at one rip may be about different things
//   nested    the guest enters a guest of its own
//   shutdown  the guest has crashed or reset itself
//   fatal     the guest could not be entered
u8 traits_of_class(std::string_view name) {
  if (name == "halt") return trait::kHalt;
  if (name == "spin") return trait::kSpin;
  if (name == "async") return trait::kAsync;
  if (name == "host") return trait::kAsync | trait::kOfHost;
  if (name == "opaque") return trait::kNeedsDetail;
  if (name == "nested") return trait::kEntersNested;
  if (name == "shutdown") return trait::kFatal | trait::kShutdown;
  return name == "fatal" ? trait::kFatal : 0;
}

}  // namespace

Reasons::Reasons(const Architecture& architecture, const std::vector<EventFormat>& formats)
    : architecture_(architecture) {
  enum { kCode, kName, kClass, kOtherNames, kMeaning };
  u8 table = 0;
  for (const ReasonTable& source : architecture.reason_tables) {
    for (const DataRow& row : data_table(fmt::format("exit_reasons/{}", source.file))) {
      const Reason reason{table, static_cast<u32>(parse_number(row.at(kCode)).value())};
      ReasonInfo& info = known_[reason.packed()];
      info = {std::string(row.at(kName)), std::string(row.at(kMeaning))};
      for (const std::string_view name : split(row.at(kOtherNames), ',')) {
        if (!name.empty()) info.other_names.emplace_back(trim(name));
      }
      info.traits = traits_of_class(row.at(kClass));
    }
    for (u32 number = 0; number < kCommonNumbers; ++number)
      common_.push_back(look_up({table, number}));
    ++table;
  }
  if (architecture.learn_reasons == nullptr) return;
  for (const EventFormat& format : formats) architecture.learn_reasons(format, *this);
}

void Reasons::add(Reason reason, std::string name) {
  known_.try_emplace(reason.packed(), ReasonInfo{std::move(name)});
}

Reasons::Facts Reasons::look_up(Reason reason) const {
  const auto found = known_.find(reason.packed());
  const auto possible_details = architecture_.possible_details;
  return {possible_details != nullptr ? possible_details(reason) : kAnyDetail,
          found != known_.end() ? found->second.traits : u8{0}};
}

ReasonInfo Reasons::describe(Reason reason) const {
  const auto found = known_.find(reason.packed());
  return found != known_.end() ? found->second : ReasonInfo{hex(reason.number)};
}

std::optional<u32> Reasons::number_named(u8 table, std::string_view name, bool exact_case) const {
  const auto is_it = [&](const std::string& known) {
    return exact_case ? known == name : equal_ignoring_case(known, name);
  };
  for (const auto& [packed, info] : known_) {
    if (Reason::unpack(packed).table != table) continue;
    if (is_it(info.name) || std::any_of(info.other_names.begin(), info.other_names.end(), is_it))
      return Reason::unpack(packed).number;
  }
  return std::nullopt;
}

}  // namespace kvmscope
