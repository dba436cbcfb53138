// The pieces of JSON that several outputs share, so that they spell them alike.
#pragma once

#include <nlohmann/json.hpp>

#include "base/output.hpp"
#include "base/text.hpp"
#include "base/time_of_day.hpp"
#include "base/units.hpp"
#include "reports/findings/words.hpp"

namespace kvmscope {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

template <typename T, typename Convert>
Json list(const std::vector<T>& items, Convert convert) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(convert(item));
  return array;
}

template <typename T, typename Convert>
Json maybe(const std::optional<T>& value, Convert convert) {
  return value ? convert(*value) : Json();
}

inline Json to_json(const NamedValues& values) {
  Json object = Json::object();
  for (const auto& [name, value] : values) {
    Json& member = object[name];
    std::visit(
        [&member]<typename T>(const T& held) {
          if constexpr (!std::is_same_v<T, std::monostate>) member = held;
        },
        value);
  }
  return object;
}

inline Json split_json(const TimeSplit& split) {
  Json json;
  for (const Phase phase : kPhases) json[kPhaseWords[phase].name] = or_null(split[phase]);
  return json;
}

inline Json trace_json(const TraceSummary& trace) {
  return {{"format", trace.format},
          {"arch", trace.arch},
          {"kernel", or_null(trace.kernel)},
          {"clock", or_null(trace.clock)},
          {"duration_ns", or_null(trace.duration)},
          {"lost_events", trace.losses.lost_events},
          {"gaps", trace.losses.gaps},
          {"damaged", trace.losses.damaged},
          {"complete_from_ns", or_null(trace.complete_from)},
          {"start_time", maybe(trace.calendar,
                               [](const Calendar& calendar) {
                                 return Json(format_date(calendar.at(calendar.start).time));
                               })},
          {"host", or_null(trace.host.name)},
          {"processor", or_null(trace.host.processor)},
          {"kvm_parameters",
           trace.host.kvm_parameters.empty() ? Json() : Json(trace.host.kvm_parameters)}};
}

inline Json machine_json(const VmSummary& machine) {
  const VmFacts& facts = machine.facts;
  return {{"vm", machine.vm},
          {"uuid", or_null(facts.uuid)},
          {"vmm", or_null(facts.vmm)},
          {"vmm_version", or_null(facts.vmm_version)},
          {"vcpus", facts.vcpus > 0 ? Json(facts.vcpus) : Json()},
          {"platform", or_null(facts.platform.kind)},
          {"platform_name", or_null(facts.platform.name)},
          {"project", or_null(facts.platform.project)}};
}

inline Json key_json(const std::vector<Label>& labels, const std::vector<std::string>& by) {
  Json key = Json::object();
  Json names = Json::object();
  for (size_t i = 0; i < labels.size(); ++i) {
    key[by[i]] =
        labels[i].is_number ? or_null(parse_number(labels[i].value)) : or_null(labels[i].value);
    names[by[i]] = or_null(labels[i].name);
  }
  return {{"key", key}, {"names", names}};
}

inline Json losses_json(const VmAccount& account) {
  return list(account.losses, [](const LostTime& loss) {
    return Json{{"problem", or_null(name_of(loss.problem))},
                {"culprit", or_null(loss.culprit)},
                {"ns", loss.time},
                {"worst_vcpu_ns", loss.on_worst_vcpu}};
  });
}

inline Json finding_json(const FindingWords& finding) {
  Json evidence = to_json(finding.evidence);
  if (!finding.exits.empty() ||
      (finding.kind == FindingKind::fatal_exit && !evidence.contains("last_time"))) {
    evidence["exits"] = list(finding.exits, [](const ExitSummary& exit) {
      return Json{{"time_ns", or_null(exit.time)},
                  {"duration_ns", or_null(exit.duration)},
                  {"reason", exit.reason},
                  {"rip", hex(exit.rip)},
                  {"detail", or_null(exit.detail.value)}};
    });
  }
  return {{"kind", name_of(finding.kind)},
          {"severity", name_of(finding.severity)},
          {"message", finding.message},
          {"next_step", finding.next_step},
          {"evidence", evidence}};
}

inline Json findings_json(const Report& report) {
  return list(report.findings, [&report](const Finding& finding) {
    return finding_json(finding_in_words(finding, report));
  });
}

inline Json warning_json(const Warning& warning) {
  return {{"kind", warning.kind}, {"message", warning.message}};
}

// In ASCII, so that no name can steer a terminal. Invalid UTF-8 becomes U+FFFD.
inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

// One object, row by row: as one tree, 50,000 rows would take ten times the memory of the analysis.
template <typename T, typename Convert>
void write_with_rows(const Json& head, const std::vector<T>& rows, Convert convert,
                     const Json& tail, Output& output, std::string_view name = "rows") {
  std::string text = dump(head);
  text.back() = ',';
  output.write(fmt::format("{}\"{}\":[", text, name));
  for (const T& row : rows) {
    if (&row != rows.data()) output.write(",");
    output.write(dump(convert(row)));
  }
  output.write("]," + dump(tail).substr(1) + "\n");
}

}  // namespace kvmscope
