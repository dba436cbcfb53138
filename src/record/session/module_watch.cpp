#include "record/session/module_watch.hpp"

#include "base/clocks.hpp"
#include "base/text.hpp"
#include "sources/ring/event_format.hpp"

namespace kvmscope {

bool has_same_fields(const EventFormat& left, const EventFormat& right) {
  return std::ranges::equal(left.fields, right.fields,
                            [](const FieldFormat& one, const FieldFormat& other) {
                              return std::tie(one.name, one.offset, one.size) ==
                                     std::tie(other.name, other.offset, other.size);
                            });
}

Warning module_was_unloaded() {
  return {"module_unloaded", "the kvm module was unloaded. Waiting for it to return"};
}

Warning module_was_reloaded(u64 gap) {
  return {"module_reloaded",
          "the kvm module was reloaded. Tracing again, after a gap of " + format_duration(gap)};
}

ModuleWatch::ModuleWatch(Instance& instance, const std::vector<std::string>& events)
    : instance_(instance) {
  for (const std::string& event : events) {
    const auto parts = split(event, ':');
    if (!parts.front().starts_with("kvm")) continue;
    if (auto format = read_format(std::string(parts.front()), std::string(parts.back())))
      formats_.push_back(std::move(*format));
  }
}

std::optional<EventFormat> ModuleWatch::read_format(const std::string& system,
                                                    const std::string& name) const {
  const auto text = instance_.try_read(fmt::format("events/{}/{}/format", system, name));
  return text ? parse_event_format(system, *text) : std::nullopt;
}

// POWER has its events in two modules, so one event of each system is looked at.
bool ModuleWatch::is_attached() const {
  std::string_view system;
  return std::ranges::all_of(formats_, [&](const EventFormat& format) {
    if (std::exchange(system, format.system) == format.system) return true;
    const auto state = instance_.try_read(fmt::format("events/{}/{}/enable", system, format.name));
    return state && state->starts_with('1');
  });
}

bool ModuleWatch::attach_again() {
  std::map<u16, u16> first_ids;
  std::vector<std::string> events;
  for (const EventFormat& first : formats_) {
    const auto format = read_format(first.system, first.name);
    if (!format) return false;
    if (!has_same_fields(first, *format)) {
      failure_ = fmt::format(
          "the kvm module was replaced by one whose {} has other fields. Start kvmscope again",
          first.name);
      return false;
    }
    if (format->id != first.id) first_ids[format->id] = first.id;
    events.push_back(fmt::format("{}:{}", first.system, first.name));
  }
  instance_.renumbering().set(monotonic_now(), std::move(first_ids));
  try {
    instance_.restore(events);
  } catch (const Error&) {
    return false;  // it has gone again
  }
  return true;
}

std::vector<Warning> ModuleWatch::check() {
  std::vector<Warning> news;
  pace_.run_if_due([&] {
    if (outages_.empty() || outages_.back().end != kNever) {
      const u64 now = monotonic_now();
      if (is_attached()) {
        attached_at_ = now;
        return;
      }
      outages_.push_back({attached_at_, kNever});
      news.push_back(module_was_unloaded());
    }
    if (!failure_.empty() || !attach_again()) return;
    attached_at_ = outages_.back().end = monotonic_now();
    news.push_back(module_was_reloaded(attached_at_ - outages_.back().start));
  });
  return news;
}

}  // namespace kvmscope
