#include "analysis/listing/console_lister.hpp"
#include "analysis/listing/timeline.hpp"
#include "cli/reader.hpp"
#include "reports/listing/writers.hpp"
#include "reports/timeline/perfetto.hpp"

namespace kvmscope {
namespace {

constexpr u64 kMostExits = 100000;
constexpr std::string_view kTimelineFormat = "perfetto";

struct EventsOptions {
  Reader reader;
  ListQuery query;
  bool shows_console = false;

  void pick(ListQuery::Pick how, u64 count) {
    if (query.pick != ListQuery::Pick::stream && query.pick != how) {
      fail_usage("give --slowest or --last, not both");
    }
    query.pick = how;
    query.count = count;
  }
};

ExitStatus write_timeline(EventsOptions& options) {
  const ListQuery& query = options.query;
  if (query.pick != ListQuery::Pick::stream || !query.event_names.empty() ||
      !query.unwanted_names.empty()) {
    fail_usage(
        "a timeline shows whole exits in order. Narrow it with --time or the keys of report, not "
        "with --slowest, --last or event=");
  }
  Reader& reader = options.reader;
  Output output(reader.output().path());
  PerfettoWriter writer(output,
                        [&reader](const Warning& warning) { reader.warn({warning}, false); });
  PipelineOptions pipeline = reader.pipeline_options();
  pipeline.shown_keys = {&key_named("detail")};
  const auto warnings = Timeline(reader.open(false), std::move(pipeline), writer).run();
  writer.finish();
  output.flush();
  reader.warn(warnings, false);
  return reader.status();
}

void check_console(EventsOptions& options) {
  const ListQuery& query = options.query;
  if (query.pick == ListQuery::Pick::slowest || !query.event_names.empty() ||
      !query.unwanted_names.empty() || options.reader.output().format() == kTimelineFormat)
    fail_usage("--console prints lines, so it does not go with --slowest, event= or a timeline");
  if (query.shows_input)
    fail_usage("--console never shows input, so it does not take --show-input");
}

ExitStatus run(EventsOptions& options) {
  Reader& reader = options.reader;
  options.query.event_names = reader.take_conditions("event");
  options.query.unwanted_names = reader.take_conditions("event!");
  if (options.shows_console) check_console(options);
  if (reader.output().format() == kTimelineFormat) return write_timeline(options);
  const ListingFormat& format = reader.output().format_in(kListingFormats);
  Output output(reader.output().path());
  const ListWriter writer{[&](const ListedEvent& event) { format.write_event(event, output); },
                          [&](const ListedExit& exit) { format.write_exit(exit, output); }};
  PipelineOptions pipeline = reader.pipeline_options();
  if (pipeline.window && pipeline.window->has_time_of_day()) options.query.shows_time_of_day = true;
  // A whole exit is shown with its mark.
  pipeline.shown_keys = {
      &key_named(options.query.pick == ListQuery::Pick::stream ? "detail" : "mark")};
  const auto warnings =
      options.shows_console
          ? list_console(reader.open(false), std::move(pipeline), options.query,
                         [&](const ListedLine& line) { format.write_line(line, output); })
          : EventLister(reader.open(true), std::move(pipeline), options.query, writer).run();
  output.flush();
  reader.warn(warnings, false);
  return reader.status();
}

}  // namespace

Command events_command() {
  using Text = const std::string&;
  const auto options = std::make_shared<EventsOptions>();
  std::vector<Flag> flags{
      {"--slowest", "N", "Show the N slowest exits, each with its events",
       [options](Text count) {
         options->pick(ListQuery::Pick::slowest, positive_number("--slowest", count, kMostExits));
       }},
      {"--last", "N", "Show the last N exits, each with its events",
       [options](Text count) {
         options->pick(ListQuery::Pick::last, positive_number("--last", count, kMostExits));
       }},
      {"--console", "", "Show the lines that guests wrote to their serial and debug ports",
       [options](Text) { options->shows_console = true; }},
      {"--time-of-day", "", "Show the time of day, in place of the seconds from the start",
       [options](Text) { options->query.shows_time_of_day = true; }},
      {"--show-input", "", "Show what was typed at the guest, if the trace holds it",
       [options](Text) { options->query.shows_input = true; }},
  };
  std::vector<std::string> formats = names_in(kListingFormats);
  formats.emplace_back(kTimelineFormat);
  options->reader.add_flags(formats, flags);
  options->reader.add_input_flags(flags);
  return {"events", "Print the decoded events, whole exits, or a guest's console",
          "--where takes the keys of report, and event=NAME or event!=NAME with wildcards.",
          std::move(flags),
          [options](const std::vector<std::string>& /*command*/) { return run(*options); }};
}

}  // namespace kvmscope
