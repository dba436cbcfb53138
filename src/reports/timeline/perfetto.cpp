#include "reports/timeline/perfetto.hpp"

#include "base/units.hpp"
#include "reports/common/json_values.hpp"

namespace kvmscope {
namespace {

// A viewer holds several times a JSON file's size in one browser tab.
constexpr u64 kMostForViewer = 256 * kMiB;

// The format's unit, written exactly.
std::string microseconds(u64 nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

std::string place(TrackId track) {
  return fmt::format(R"("pid":{},"tid":{})", track.process, track.thread);
}

std::string json_string(const std::string& text) { return dump(Json(text)); }

}  // namespace

PerfettoWriter::PerfettoWriter(Output& output, std::function<void(const Warning&)> warn)
    : output_(output), warn_(std::move(warn)) {
  output_.write(R"({"displayTimeUnit":"ns","traceEvents":[)");
}

void PerfettoWriter::write_event(std::string_view members) {
  output_.write(size_ == 0 ? "\n{" : ",\n{");
  output_.write(members);
  output_.write("}");
  const u64 before = std::exchange(size_, size_ + members.size() + 4);
  if (before > kMostForViewer || size_ <= kMostForViewer) return;
  warn_({"too_large", fmt::format("the timeline is growing past {}, too large for a viewer. Narrow "
                                  "it with --time or --where",
                                  format_size(kMostForViewer))});
}

void PerfettoWriter::name_track(TrackId track, const std::string& vm, const std::string& vcpu) {
  for (const auto& [what, name] : {std::pair("process", &vm), std::pair("thread", &vcpu)}) {
    write_event(fmt::format(R"("ph":"M","name":"{}_name",{},"args":{{"name":{}}})", what,
                            place(track), json_string(*name)));
  }
}

void PerfettoWriter::add(const Slice& slice) {
  const ExitSummary& exit = slice.exit;
  const std::string where = place(slice.track);
  std::string arguments = fmt::format(R"("rip":"{:#x}")", exit.rip);
  if (!slice.symbol.empty()) arguments += R"(,"symbol":)" + json_string(slice.symbol);
  if (!exit.detail.name.empty()) arguments += R"(,"meaning":)" + json_string(exit.detail.name);
  if (!exit.duration) arguments += R"(,"timed":false)";
  write_event(fmt::format(
      R"("ph":"X","cat":"exit","name":{},{},"ts":{},"dur":{},"args":{{{}}})",
      json_string(exit.detail.value.empty() ? exit.reason : exit.reason + " " + exit.detail.value),
      where, microseconds(exit.time.value_or(0)), microseconds(exit.duration.value_or(0)),
      arguments));
  for (const PhaseSpan& part : slice.parts) {
    const std::string time = fmt::format(R"("ts":{},"dur":{})", microseconds(part.start),
                                         microseconds(part.end - part.start));
    write_event(fmt::format(R"("ph":"X","cat":"phase","name":"{}",{},{})",
                            kPhaseWords[part.phase].name, where, time));
    // Whoever had the CPU is a slice under the wait for it.
    const std::string& holder = part.holder_name;
    if (holder.empty()) continue;
    write_event(fmt::format(R"("ph":"X","cat":"holder","name":{},{},{},"args":{{"thread":{}}})",
                            json_string(holder), where, time,
                            part.holder != 0 ? std::to_string(part.holder) : "null"));
  }
}

void PerfettoWriter::add(const Marker& marker) {
  write_event(fmt::format(R"("ph":"i","s":"{}","cat":"{}","name":{},{},"ts":{},"args":{})",
                          marker.track ? "t" : "g", marker.kind, json_string(marker.name),
                          place(marker.track.value_or(TrackId{0, 0})), microseconds(marker.time),
                          dump(to_json(marker.details))));
}

void PerfettoWriter::finish() { output_.write("\n]}\n"); }

}  // namespace kvmscope
