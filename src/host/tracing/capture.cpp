#include "host/tracing/capture.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"
#include "decoders/architecture.hpp"
#include "decoders/common/interrupt_delivery.hpp"

namespace kvmscope {
namespace {

constexpr std::string_view kInputSet = "input";

constexpr auto kSets = std::to_array<NamedSet>({
    {"minimal", CaptureSet::minimal},
    {"default", CaptureSet::standard},
    {"host", CaptureSet::host},
    {"mmu", CaptureSet::mmu},
    {"faults", CaptureSet::faults},
    {"all", CaptureSet::faults, "kvm*:*"},
    {kInputSet, CaptureSet::standard},
});

// Every set has the minimal events, and every larger one has the standard events too.
bool is_in(const EventRule& rule, CaptureSet set) {
  return rule.capture == set || rule.capture <= std::min(set, CaptureSet::standard);
}

struct Chosen {
  std::set<std::string> by_rule;
  std::set<std::string> by_name;
};

// True if `item` is a set, or matches an event.
bool add(std::string_view item, const std::vector<std::string>& available, Chosen& chosen) {
  for (const NamedSet& set : kSets) {
    if (set.name != item) continue;
    for (const EventRule* rule : all_event_rules()) {
      if (is_in(*rule, set.rules) && std::ranges::count(available, rule->event) > 0)
        chosen.by_rule.emplace(rule->event);
    }
    if (!set.more.empty()) add(set.more, available, chosen);
    return true;
  }
  // A bare word is an event or a whole system, as in trace-cmd.
  std::vector<std::string> patterns{std::string(item)};
  if (!contains(item, ":")) patterns = {fmt::format("*:{}", item), fmt::format("{}:*", item)};
  bool matched = false;
  for (const std::string& event : available) {
    for (const std::string& pattern : patterns) {
      if (fnmatch(pattern.c_str(), event.c_str(), 0) != 0) continue;
      chosen.by_name.insert(event);
      matched = true;
    }
  }
  return matched;
}

// Every host has kvm_mmio, but x86 comes first, and only that has kvm_pio.
void leave_out_input(const std::vector<std::string>& available, Capture& capture) {
  for (const Architecture* architecture : all_architectures()) {
    const TypedInput& input = *architecture->typed_input;
    if (std::ranges::count(available, input.event) == 0) continue;
    if (std::ranges::count(capture.events, input.event) > 0)
      capture.filters.emplace(input.event, input.filter());
    return;
  }
}

}  // namespace

std::span<const NamedSet> capture_sets() { return kSets; }

Capture choose_events(std::string_view list, const std::vector<std::string>& available,
                      const RedundantEvents& redundant) {
  Capture capture;
  Chosen chosen;
  const auto items = split(list, ',');
  for (const std::string_view item : items) {
    if (!add(trim(item), available, chosen)) capture.unknown.emplace_back(trim(item));
    if (trim(item) == "host") capture.has_whole_host = true;
    if (trim(item) == kInputSet) capture.has_typed_input = true;
  }
  if (capture.unknown.size() == items.size()) {
    fail_usage(
        "--capture {} matches no event of this kernel. Give minimal, default, host, mmu, faults, "
        "all, input, or events such as kvm:kvm_pio",
        list);
  }
  add("minimal", available, chosen);
  capture.names_interrupt_delivery = std::ranges::any_of(chosen.by_name, logs_interrupt_delivery);
  std::set<std::string> events = chosen.by_name;
  for (const std::string& event : chosen.by_rule) {
    if (redundant.whole.contains(event) || !events.insert(event).second) continue;
    if (const auto filter = redundant.unless.find(event); filter != redundant.unless.end())
      capture.filters.insert(*filter);
  }
  capture.events.assign(events.begin(), events.end());
  if (!capture.has_typed_input) leave_out_input(available, capture);
  return capture;
}

}  // namespace kvmscope
