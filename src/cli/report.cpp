#include <unistd.h>

#include "analysis/analyzer.hpp"
#include "base/text.hpp"
#include "cli/reader.hpp"
#include "reports/writers.hpp"

namespace kvmscope {
namespace {

constexpr size_t kRowsInText = 50;

struct ReportOptions {
  Reader reader;
  Query query;
  std::optional<size_t> limit;
};

void add_keys(std::string_view list, ReportOptions& options) {
  std::vector<const Key*>& by = options.query.table.by;
  for (const std::string_view name : split(list, ',')) {
    const Key* key = &key_named(trim(name));
    if (std::find(by.begin(), by.end(), key) == by.end()) by.push_back(key);
  }
}

std::string_view key_for_perf_event(std::string_view event) {
  if (event == "vmexit") return "reason";
  if (event == "ioport") return "port";
  if (event == "mmio" || event == "msr") return event;
  fail_usage("--event takes vmexit, mmio, ioport or msr, and got '{}'. --by has more keys", event);
}

ExitStatus run(ReportOptions& options) {
  Reader& reader = options.reader;
  TableQuery& table = options.query.table;
  if (table.by.empty()) add_keys("reason", options);
  for (const Key* key : table.by) reader.check_usable(*key);
  const ReportFormat& format = reader.format_in(kReportFormats);
  const bool is_text = format.name == "text";
  table.limit = options.limit.value_or(is_text ? kRowsInText : 0);

  PipelineOptions pipeline = reader.pipeline_options();
  Analyzer analyzer(reader.open(false), std::move(pipeline), options.query);
  Output output(reader.output());
  const bool shows_missing_data = is_text && output.is_standard() && isatty(STDOUT_FILENO) != 0;
  bool is_first = true;
  analyzer.run([&](const Report& report) {
    format.write(report, std::exchange(is_first, false), output);
    output.flush();
    reader.warn(report.warnings, shows_missing_data);
  });
  return reader.status();
}

std::string footer() {
  std::string text = "Keys:\n";
  for (const Key& key : all_keys()) text += fmt::format("  {:<12}{}\n", key.name, key.help);
  return text + "\nColumns:\n  " + join(names_in(all_sort_columns()), " ");
}

}  // namespace

Command report_command() {
  using Text = const std::string&;
  const auto options = std::make_shared<ReportOptions>();
  std::vector<Flag> flags{
      {"--by", "KEY,...", "Group by these keys (reason)",
       [options](Text list) { add_keys(list, *options); }},
      {"--by-reason", "", "Short for --by reason",
       [options](Text) { add_keys("reason", *options); }},
      {"--event", "EVENT", "As in perf: vmexit, mmio, ioport or msr",
       [options](Text event) { add_keys(key_for_perf_event(event), *options); }},
      {"-k,--sort,--key", "COLUMN", "Sort by this column (count)",
       [options](Text name) { options->query.table.sort = &sort_column_named(name); }},
      {"--limit", "N", "Show N rows and sum the rest; 0 shows all (50 in text)",
       [options](Text count) {
         options->limit = count == "0" ? 0 : positive_number("--limit", count);
       }},
      {"-I,--interval", "TIME", "One report for each TIME, such as 1s",
       [options](Text time) {
         options->query.interval = positive_duration("-I", time);
         if (options->query.interval < kMicrosecond) fail_usage("-I needs at least 1us");
       }},
      {"--histogram", "", "Add each row's latency distribution",
       [options](Text) { options->query.histogram = true; }},
      {"--max-groups", "N", "Keep at most N groups, and sum the rest (50000)",
       [options](Text count) {
         options->query.table.max_groups = positive_number("--max-groups", count, 100'000'000);
       }},
  };
  options->reader.add_flags(names_in(kReportFormats), flags);
  return {"report", "Count and time the exits in a trace", footer(), std::move(flags),
          [options](const std::vector<std::string>& /*command*/) { return run(*options); }};
}

}  // namespace kvmscope
