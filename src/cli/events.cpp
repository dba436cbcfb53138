#include "analysis/event_lister.hpp"
#include "cli/reader.hpp"
#include "reports/listing_writers.hpp"

namespace kvmscope {
namespace {

constexpr u64 kMostExits = 100000;

struct EventsOptions {
  Reader reader;
  ListQuery query;

  void pick(ListQuery::Pick how, u64 count) {
    if (query.pick != ListQuery::Pick::stream && query.pick != how) {
      fail_usage("give --slowest or --last, not both");
    }
    query.pick = how;
    query.count = count;
  }
};

ExitStatus run(EventsOptions& options) {
  Reader& reader = options.reader;
  options.query.event_names = reader.take_conditions("event");
  const ListingFormat& format = reader.output().format_in(kListingFormats);
  Output output(reader.output().path());
  const ListWriter writer{[&](const ListedEvent& event) { format.write_event(event, output); },
                          [&](const ListedExit& exit) { format.write_exit(exit, output); }};
  PipelineOptions pipeline = reader.pipeline_options();
  const auto warnings =
      EventLister(reader.open(true), std::move(pipeline), options.query, writer).run();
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
  };
  options->reader.add_flags(names_in(kListingFormats), flags);
  options->reader.add_input_flags(flags);
  return {"events", "Print the decoded events, or whole exits",
          "--where takes the keys of report, and event=NAME with wildcards.", std::move(flags),
          [options](const std::vector<std::string>& /*command*/) { return run(*options); }};
}

}  // namespace kvmscope
