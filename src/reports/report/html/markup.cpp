#include "reports/report/html/markup.hpp"

#include "base/data_table.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/text_layout.hpp"

namespace kvmscope {

std::string escape(std::string_view text, size_t most_width) {
  // Characters of no width count too.
  std::string safe;
  for (const char letter : shorten(printable(text.substr(0, 4 * most_width)), most_width)) {
    if (contains("&<>\"'", {&letter, 1})) {
      safe += fmt::format("&#{};", int{letter});
    } else {
      safe += letter;
    }
  }
  return safe;
}

std::string page_start(std::string_view title) {
  return fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,"><title>kvmscope: {}</title>
<style>{}</style>
)",
                     escape(title), embedded_text("html/style"));
}

std::string page_end() {
  return fmt::format("\n<div id=\"tip\" hidden></div>\n<script>{}</script>\n</html>\n",
                     embedded_text("html/script"));
}

std::string warning_boxes(const std::vector<Warning>& warnings) {
  constexpr size_t kMostWarningBytes = 25 * kKiB;
  std::string html;
  for (const Warning& warning : warnings) {
    if (html.size() < kMostWarningBytes)
      html += fmt::format(R"(<p class="warning"><b>Warning:</b> {}.</p>)", escape(warning.message));
  }
  return html;
}

std::string swatch(std::string_view colour, std::string_view escaped_label) {
  return fmt::format(
      R"(<span><svg width="12" height="12" aria-hidden="true"><rect class="{}" width="12" height="12"/></svg> {}</span>)",
      colour, escaped_label);
}

std::string describe_octave(size_t bits) {
  if (bits == 0) return "0ns";
  const u64 lowest = u64{1} << (bits - 1);
  return fmt::format("{} to {}", format_duration(lowest), format_duration(lowest - 1 + lowest));
}

}  // namespace kvmscope
