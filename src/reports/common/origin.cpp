#include "reports/common/origin.hpp"

#include "base/text.hpp"
#include "base/time_of_day.hpp"

namespace kvmscope {
namespace {

std::string join_known(std::vector<std::string> parts, std::string_view separator) {
  std::erase(parts, "");
  return join(parts, separator);
}

}  // namespace

std::string describe_period(const TraceSummary& trace) {
  if (!trace.calendar) return "";
  const Moment from = trace.calendar->at(trace.calendar->from);
  const Moment until = trace.calendar->at(trace.calendar->until);
  const bool goes_without_saying = until.time - from.time < kDay && until.zone == from.zone;
  return fmt::format("{} to {}", format_moment(from),
                     goes_without_saying ? format_time_of_day(until) : format_moment(until));
}

std::string describe_host(const HostFacts& host) {
  return join_known({host.name, host.processor}, ", ");
}

std::string describe_kvm_parameters(const HostFacts& host) {
  std::vector<std::string> settings;
  settings.reserve(host.kvm_parameters.size());
  for (const auto& [name, value] : host.kvm_parameters)
    settings.push_back(fmt::format("{}={}", name.substr(name.find('.') + 1), value));
  return join(settings, " ");
}

std::string describe_vmm(const VmFacts& facts) {
  return join_known({facts.vmm, facts.vmm_version}, " ");
}

std::string describe_moment(const TraceSummary& trace, u64 since_start) {
  if (trace.is_history()) {
    const std::string moment =
        format_moment(trace.calendar->at(trace.calendar->start + since_start));
    return moment.substr(0, moment.rfind(' '));
  }
  return trace.calendar
             ? format_time_of_day(trace.calendar->at(trace.calendar->start + since_start))
             : fmt::format("{:.3f}s", static_cast<double>(since_start) / 1e9);
}

}  // namespace kvmscope
