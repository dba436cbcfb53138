// The output formats of a Report.
#pragma once

#include <array>

#include "base/output.hpp"
#include "model/report.hpp"

namespace kvmscope {

struct ReportFormat {
  std::string_view name;
  // `is_first` is false from the second interval on.
  void (*write)(const Report& report, bool is_first, Output& output);
};

void write_text(const Report& report, bool is_first, Output& output);
void write_json(const Report& report, bool is_first, Output& output);
void write_csv(const Report& report, bool is_first, Output& output);

inline constexpr auto kReportFormats = std::to_array<ReportFormat>({
    {"text", write_text},
    {"json", write_json},
    {"csv", write_csv},
});

}  // namespace kvmscope
