#include <memory>

#include "base/text.hpp"
#include "cli/history_flags.hpp"
#include "cli/query_flags.hpp"
#include "cli/reader.hpp"
#include "cli/session_flags.hpp"
#include "host/machine/container.hpp"
#include "live/collector.hpp"
#include "reports/report/writers.hpp"
#include "serve/page_server.hpp"
#include "tui/screen.hpp"
#include "tui/terminal.hpp"

namespace kvmscope {
namespace {

constexpr u64 kShortestInterval = 10 * kMillisecond;

struct TopOptions {
  SessionOptions session;
  Reader reader;
  QueryFlags flags;
  HistoryFlags history;
  u64 count = kNever;
  CollectorChoice collector = CollectorChoice::tracefs;
  std::optional<ListenAddress> listen;
};

CollectorChoice collector_named(const std::string& name) {
  if (name == "auto") return CollectorChoice::automatic;
  if (name == "bpf") return CollectorChoice::bpf;
  if (name == "tracefs") return CollectorChoice::tracefs;
  fail_usage("--collector takes auto, bpf or tracefs, and got '{}'", name);
}

std::unique_ptr<Collector> open_collector(TopOptions& options) {
  if (!options.history.path.empty()) options.flags.query.keep_history();
  return open_collector(options.collector, options.session, options.reader.pipeline_options(),
                        options.flags.query);
}

// The page goes to -o too, if that was given.
ReportWriter open_served(const PageServer& server, Output& output, const TopOptions& options) {
  print_message("serving " + server.url());
  return [&, page_of = metric_pages(options.flags.limit)](const Report& report) {
    const std::string page = page_of(report);
    server.publish(page);
    if (!options.reader.output().path().empty()) output.replace(page);
  };
}

void append(TopOptions& options, KeptHistory& history, const std::optional<PageServer>& server) {
  Reader& reader = options.reader;
  const ReportFormat& format =
      server ? *std::ranges::find(kReportFormats, "prometheus", &ReportFormat::name)
             : reader.output().format_in(kReportFormats);
  if (format.name == "text") options.flags.default_to("vm,reason");
  options.flags.prepare_for(format.name);
  if (!format.appends) options.flags.query.running_totals = most_metric_series(options.flags.limit);
  const auto collector = open_collector(options);
  Output output(reader.output().path());
  output.give_up_on(collector->signals().stop_descriptor());
  // A path that cannot be written should fail now, not after the first interval.
  if (format.appends) {
    output.flush();
  } else {
    output.check_replaceable();
  }
  const ReportWriter write =
      server ? open_served(*server, output, options) : format.open(output, options.flags.limit);
  const bool shows_missing_data = format.name == "text" && output.is_terminal();
  history.run(*collector, options.count, {[&](const Interval& interval) {
    write(interval.report);
    reader.warn(interval.report.warnings, shows_missing_data);
  }});
  reader.warn(history.last_warnings(), false);
  collector->conclude();
}

void show_on_screen(TopOptions& options, KeptHistory& history) {
  Query& query = options.flags.query;
  const std::vector<std::string> own_keys = names_of(query.shape.by);
  for (const std::string& keys : View::keys_to_keep(own_keys))
    query.shape.more_tables.push_back(keys_named(keys));
  options.flags.default_to("vm,reason");
  options.flags.prepare_for("text");
  query.shows_accounts = true;
  const auto collector = open_collector(options);
  std::optional<Report> last_with_exits;
  std::vector<Warning> of_history;  // for when the screen is gone
  bool ended_by_itself = false;
  {
    Terminal terminal;
    View view(own_keys, std::string(query.order.sort->name));
    const auto draw = [&] { terminal.draw(render(view, terminal.size())); };
    const auto deliver = [&](Interval interval) {
      options.reader.note(interval.report.warnings);
      std::ranges::copy_if(interval.report.warnings, std::back_inserter(of_history),
                           [](const Warning& warning) { return warning.kind == "history"; });
      if (interval.report.total.count > 0) last_with_exits = interval.report;
      view.show(std::move(interval.report), std::move(interval.breakdown));
      draw();
    };
    const auto attend = [&](bool was_resized) {
      if (was_resized) terminal.resize();
      const std::vector<Keystroke> keys = terminal.read_keys();
      for (const Keystroke key : keys) view.press(key);
      if (was_resized || !keys.empty()) draw();
      return !view.has_quit();
    };
    draw();
    ended_by_itself = history.run(*collector, options.count, {deliver, attend, terminal.input()});
  }
  options.reader.warn(of_history, false);
  options.reader.warn(history.last_warnings(), false);
  if (ended_by_itself && last_with_exits) {
    // The screen is gone, and the user has not seen its end.
    Output output("");
    output.give_up_on(collector->signals().stop_descriptor());
    write_text(*last_with_exits, true, output);
    output.flush();
  }
  collector->conclude();
}

ExitStatus run(TopOptions& options, const std::vector<std::string>& command) {
  TargetChoice& targets = options.session.targets;
  if (targets.is_empty() && command.empty()) targets.whole_host = true;
  // A history wants the disks and the memory, which eBPF follows by itself.
  options.session.follows_host = !options.history.path.empty() && options.session.capture.empty();
  settle_session(options.session, command);
  Query& query = options.flags.query;
  if (query.interval == 0) query.interval = kSecond;
  if (query.interval < kShortestInterval)
    fail_usage("-I needs at least {} here", format_duration(kShortestInterval));
  options.reader.check_usable(query.shape.by);
  const OutputFlags& output = options.reader.output();
  if (!options.history.path.empty()) {
    if (!options.reader.where().empty())
      fail_usage(
          "--history keeps all of a VM's exits, and so takes no --where. Choose VMs with -p or "
          "--vm");
    if (are_one_file(options.history.path, output.path()))
      fail_usage("-o {} would overwrite the history", output.path());
  }
  if (options.listen && output.format() != "prometheus" &&
      (output.format_was_given() || output.format() != "text"))
    fail_usage("--listen serves Prometheus' format, and cannot write {} too", output.format());
  std::optional<PageServer> server;
  if (options.listen) {
    // Nobody would read a warning, and the metrics would have the wrong VMs and culprits.
    if (const auto obstacle = what_hides_the_host(); obstacle) fail("{}", obstacle->message());
    server.emplace(*options.listen);
  }
  KeptHistory history(options.history);
  if (!server && output.format() == "text" && !query.histogram &&
      Output(output.path()).wants_colour() && Terminal::is_usable()) {
    show_on_screen(options, history);
  } else {
    append(options, history, server);
  }
  return options.reader.status();
}

}  // namespace

Command top_command() {
  const auto options = std::make_shared<TopOptions>();
  std::vector<Flag> flags;
  add_session_flags(options->session, flags);
  flags.push_back(
      {"-n,--count", "N", "Stop after N intervals",
       [options](const std::string& count) { options->count = positive_number("-n", count); }});
  flags.push_back(
      {"--collector",
       "NAME",
       "tracefs (the default); bpf, which costs the guest less; or auto",
       [options](const std::string& name) { options->collector = collector_named(name); },
       {"auto", "bpf", "tracefs"}});
  flags.push_back({"--listen", "[HOST:]PORT",
                   "Serve /metrics for Prometheus; a bare port is loopback",
                   [options](const std::string& address) { options->listen.emplace(address); }});
  options->history.add_to(flags);
  options->flags.add_table_flags(flags);
  options->reader.add_flags({"text", "json", "csv", "prometheus"}, flags);
  return {"top",
          "Watch running VMs, and keep their history",
          "Without -p, --vm or -- COMMAND it watches every VM.\n\n" + describe_keys_and_columns(),
          std::move(flags),
          [options](const std::vector<std::string>& command) { return run(*options, command); },
          true};
}

}  // namespace kvmscope
