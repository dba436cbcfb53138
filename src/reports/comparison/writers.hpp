// The output formats of `diff`.
#pragma once

#include "base/output.hpp"
#include "reports/comparison/figures.hpp"

namespace kvmscope {

void write_comparison_text(const Comparison& comparison, Output& output);
void write_comparison_json(const Comparison& comparison, Output& output);
void write_comparison_html(const Comparison& comparison, Output& output);

struct ComparisonFormat {
  std::string_view name;
  void (*write)(const Comparison& comparison, Output& output);
};

inline constexpr auto kComparisonFormats = std::to_array<ComparisonFormat>({
    {"text", write_comparison_text},
    {"json", write_comparison_json},
    {"html", write_comparison_html},
});

}  // namespace kvmscope
