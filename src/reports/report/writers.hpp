// The output formats of a Report. A new format is a file in this folder and a row in the table at
// the end, which also gives --format and completion their choices.
#pragma once

#include <array>
#include <functional>

#include "base/output.hpp"
#include "model/report.hpp"

namespace kvmscope {

// Takes a whole report, or one interval after another. Each is out when it returns.
using ReportWriter = std::function<void(const Report& report)>;

struct ReportFormat {
  std::string_view name;
  bool appends;  // can show one interval after another
  // `limit` is --limit, for a format that does its own cutting.
  ReportWriter (*open)(Output& output, std::optional<size_t> limit);
};

// `is_first` is false from the second interval on.
void write_text(const Report& report, bool is_first, Output& output);
void write_json(const Report& report, bool is_first, Output& output);
void write_csv(const Report& report, bool is_first, Output& output);
void write_html(const Report& report, bool is_first, Output& output);
// The bound on a metric's label sets, given --limit.
size_t most_metric_series(std::optional<size_t> limit);
// Makes a page of metrics of one report after another. They must hold running totals.
std::function<std::string(const Report& report)> metric_pages(std::optional<size_t> limit);
// Replaces the output with each of those pages.
ReportWriter open_prometheus(Output& output, std::optional<size_t> limit);

template <void (*Write)(const Report&, bool, Output&)>
ReportWriter open_plain(Output& output, std::optional<size_t> /*limit*/) {
  return [&output, is_first = true](const Report& report) mutable {
    Write(report, is_first, output);
    is_first = false;
    output.flush();
  };
}

inline constexpr auto kReportFormats = std::to_array<ReportFormat>({
    {"text", true, open_plain<write_text>},
    {"json", true, open_plain<write_json>},
    {"csv", true, open_plain<write_csv>},
    {"prometheus", false, open_prometheus},
    {"html", false, open_plain<write_html>},
});

}  // namespace kvmscope
