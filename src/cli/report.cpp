#include <memory>

#include "cli/query_flags.hpp"
#include "cli/reader.hpp"
#include "reports/report/writers.hpp"

namespace kvmscope {
namespace {

struct ReportOptions {
  Reader reader;
  QueryFlags flags;
};

const ReportFormat& format_for(const Query& query, const OutputFlags& output) {
  const ReportFormat& format = output.format_in(kReportFormats);
  if (query.interval == 0 || format.appends) return format;
  if (output.format_was_given())
    fail_usage("--format {} covers the whole trace. Leave out -I", format.name);
  output.warn_of_text(fmt::format("{} cannot show the intervals of -I", format.name));
  static_assert(kReportFormats[0].name == "text");
  return kReportFormats[0];
}

ExitStatus run(ReportOptions& options) {
  Reader& reader = options.reader;
  const Query& query = options.flags.query;
  const ReportFormat& format = format_for(query, reader.output());
  options.flags.prepare_for(format.name);
  reader.check_usable(query.shape.by);
  PipelineOptions pipeline_options = reader.pipeline_options();
  Source source = reader.open(false);
  Output output(reader.output().path());
  const bool shows_missing_data = format.name == "text" && output.is_terminal();
  const ReportWriter write = format.open(output, options.flags.limit);
  reader.drive_reports(std::move(source), std::move(pipeline_options), options.flags,
                       [&](const Report& report) {
                         write(report);
                         reader.warn(report.warnings, shows_missing_data);
                       });
  return reader.status();
}

}  // namespace

Command report_command() {
  const auto options = std::make_shared<ReportOptions>();
  std::vector<Flag> flags;
  options->flags.add_table_flags(flags);
  options->reader.add_flags(names_in(kReportFormats), flags);
  options->reader.add_input_flags(flags);
  options->reader.add_history_flags(flags);
  return {"report", "Count and time the exits in a trace", describe_keys_and_columns(),
          std::move(flags),
          [options](const std::vector<std::string>& /*command*/) { return run(*options); }};
}

}  // namespace kvmscope
