// Which events to record. The sets come from the decoders' rules, so the recorder takes just what
// a report can use.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "decoders/event_rule.hpp"
#include "host/tracing/redundant_events.hpp"

namespace kvmscope {

// A value of --capture.
struct NamedSet {
  std::string_view name;
  CaptureSet rules;
  std::string_view more{};  // a pattern for events that need no rule
};
std::span<const NamedSet> capture_sets();

struct Capture {
  std::vector<std::string> events;             // "system:event"
  std::vector<std::string> unknown;            // what the user named and this kernel lacks
  std::map<std::string, std::string> filters;  // by event
  bool has_typed_input = false;
  bool has_whole_host = false;  // the host's own events are wanted of every task
  bool names_interrupt_delivery = false;
};

// `list` holds sets, events and globs, separated by commas. What is `redundant` is left out, unless
// the list names the event itself or has a glob for it. What is typed at a guest is left out,
// unless the list has the set `input`.
Capture choose_events(std::string_view list, const std::vector<std::string>& available,
                      const RedundantEvents& redundant = {});

}  // namespace kvmscope
