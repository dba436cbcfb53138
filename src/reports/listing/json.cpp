#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/json_values.hpp"
#include "reports/listing/writers.hpp"

namespace kvmscope {
namespace {

void add_device(const DeviceSummary& reached, Json& json) {
  json["device"] = or_null(reached.device);
  json["register"] = or_null(reached.device_register);
  json["pci"] = or_null(reached.pci_function.value);
}

Json event_json(const ListedEvent& event) {
  const bool is_time = event.clock_is_time;
  Json json{
      {"schema", kJsonSchema},
      {"type", "event"},
      {"time_ns", is_time ? Json(event.time) : Json()},
      {"timestamp", is_time ? format_timestamp(event.timestamp) : std::to_string(event.timestamp)},
      {"cpu", or_null(event.cpu)},
      {"thread", or_null(event.thread)},
      {"comm", or_null(event.comm)},
      {"name", event.name},
      {"fields", to_json(event.fields)},
      {"text", event.text}};
  if (!event.mark.empty()) json["mark"] = event.mark;
  if (!event.time_of_day.empty()) json["time_of_day"] = event.time_of_day;
  // Most events are no access, and a listing can have millions.
  if (!event.reached.device.empty()) add_device(event.reached, json);
  return json;
}

}  // namespace

void write_event_json(const ListedEvent& event, Output& output) {
  output.write(dump(event_json(event)) + "\n");
}

void write_line_json(const ListedLine& line, Output& output) {
  Json json{{"schema", kJsonSchema}, {"type", "console"},      {"time_ns", or_null(line.time)},
            {"vm", line.vm},         {"port", hex(line.port)}, {"text", line.text}};
  if (!line.time_of_day.empty()) json["time_of_day"] = line.time_of_day;
  output.write(dump(json) + "\n");
}

void write_exit_json(const ListedExit& exit, Output& output) {
  const ExitSummary& summary = exit.summary;
  Json json{{"schema", kJsonSchema},
            {"type", "exit"},
            {"time_ns", or_null(summary.time)},
            {"duration_ns", or_null(summary.duration)},
            {"age_ns", or_null(exit.age)},
            {"untimed", or_null(std::string(exit.untimed))},
            {"reason", summary.reason},
            {"code", exit.code},
            {"detail", or_null(summary.detail.value)},
            {"vm", exit.vm},
            {"vcpu", or_null(exit.vcpu)},
            {"kvm_id", or_null(exit.kvm_id)},
            {"thread", or_null(exit.thread)},
            {"rip", hex(summary.rip)},
            {"symbol", or_null(exit.symbol)},
            {"level", or_null(exit.level)},
            {"reflected", or_null(exit.reflected)},
            {"split_ns", exit.split ? split_json(*exit.split) : Json()},
            {"omitted_events", exit.omitted_events},
            {"events", Json::array()}};
  add_device(exit.reached, json);
  json["mark"] = or_null(exit.mark);
  if (!exit.time_of_day.empty()) json["time_of_day"] = exit.time_of_day;
  for (const ListedEvent& event : exit.events) json["events"].push_back(event_json(event));
  output.write(dump(json) + "\n");
}

}  // namespace kvmscope
