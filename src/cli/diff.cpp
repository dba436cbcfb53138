#include <unistd.h>

#include <algorithm>
#include <memory>

#include "analysis/compare/diff.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "base/units.hpp"
#include "cli/query_flags.hpp"
#include "cli/reader.hpp"
#include "decoders/text/kvm_grammar.hpp"
#include "reports/comparison/writers.hpp"
#include "sources/saved_report.hpp"
#include "sources/unpack.hpp"

namespace kvmscope {
namespace {

const std::vector<std::string>& all_measures() {
  static const std::vector<std::string> measures{"mean", "p99", "rate", "new", "verdict"};
  return measures;
}

struct DiffOptions {
  Reader reader;
  QueryFlags flags;
  std::array<std::string, 2> paths;
  std::array<std::vector<std::string>, 2> own_where;
  std::array<std::string, 2> own_time;
  std::optional<double> threshold;
  std::set<std::string> fail_on;
};

double parse_percent(std::string_view text) {
  std::string_view number = trim(text);
  if (number.ends_with('%')) number = trim(number.substr(0, number.size() - 1));
  const bool is_plain = number.find_first_not_of("0123456789.") == std::string_view::npos;
  const auto billionths = is_plain ? parse_duration(number) : std::nullopt;
  if (!billionths) fail_usage("--fail-above needs a percentage such as 10%, and got '{}'", text);
  return static_cast<double>(*billionths) / 1e11;
}

void add_measures(std::string_view list, std::set<std::string>& chosen) {
  for (const std::string_view part : split(list, ',')) {
    const std::string measure(trim(part));
    if (std::count(all_measures().begin(), all_measures().end(), measure) == 0)
      fail_usage("--fail-on takes {}, and got '{}'", join(all_measures(), ", "), measure);
    chosen.insert(measure);
  }
}

std::optional<Gate> gate_of(const DiffOptions& options) {
  std::set<std::string> chosen = options.fail_on;
  if (!options.threshold && chosen.empty()) return std::nullopt;
  if (!options.threshold && chosen.count("new") + chosen.count("verdict") < chosen.size())
    fail_usage("--fail-on needs a threshold, such as --fail-above 10%");
  if (options.threshold && !chosen.contains("mean") && !chosen.contains("p99"))
    chosen.insert({"mean", "p99"});
  Gate gate{options.threshold.value_or(0), all_measures()};
  std::erase_if(gate.measures,
                [&](const std::string& measure) { return !chosen.contains(measure); });
  return gate;
}

// A saved report cannot be judged by its head, so it is copied until it is larger than any may be.
bool check_side_head(const File& head) {
  if (trim(as_utf8(as_text(head.read_at(0, 256)))).starts_with('{'))
    return head.size() > limits::kSectionSize && read_saved_report(head).has_value();
  check_trace_head(head, *make_kvm_grammar(""));
  return true;
}

// A trace or a saved report. A pipe can be read only once, so it is unpacked once, and can then
// serve both sides.
class Input {
 public:
  Input(std::string path, const Reader& reader) : path_(std::move(path)) {
    reader.check_not_overwritten(path_);
    if (access((path_ + "/.").c_str(), F_OK) == 0) return;
    Reader::show_progress(path_);
    file_ = unpacked(File::open_to_read(path_), warnings_, check_side_head);
    saved_ = read_saved_report(file_);
  }

  const std::optional<Report>& saved() const { return saved_; }

  // `reader` has the conditions of one side.
  Report report(const QueryFlags& flags, const Reader& reader) const {
    Report report;
    if (saved_) {
      check_fits(flags.query, reader);
      report = *saved_;
    } else {
      Source source = file_ ? reader.open(open_again()) : reader.open(path_, false);
      source.info.path = path_;
      reader.drive_reports(std::move(source), reader.pipeline_options(), flags,
                           [&report](const Report& whole) { report = whole; });
    }
    report.warnings.insert(report.warnings.end(), warnings_.begin(), warnings_.end());
    return report;
  }

 private:
  File open_again() const {
    File again(dup(file_.descriptor()), file_.name());
    if (!again) fail("cannot open {}: {}", file_.name(), errno_text());
    return again;
  }

  void check_fits(const Query& query, const Reader& reader) const {
    const std::vector<std::string> by = names_of(query.shape.by);
    if (!std::is_permutation(by.begin(), by.end(), saved_->by.begin(), saved_->by.end())) {
      fail(
          "{} was saved with --by {}, and cannot be compared by {}. Save it again, or give its "
          "trace",
          path_, join(saved_->by, ","), join(by, ","));
    }
    for (const std::string& condition : reader.where()) {
      if (std::count(saved_->where.begin(), saved_->where.end(), condition) > 0) continue;
      fail(
          "{} was saved without --where {}, which cannot be applied now. Save it again, or give "
          "its trace",
          path_, condition);
    }
  }

  std::string path_;
  File file_;
  std::optional<Report> saved_;
  std::vector<Warning> warnings_;
};

// One file stands for both sides.
void settle_paths(DiffOptions& options) {
  auto& [before, after] = options.paths;
  const auto is_a_part = [&options](size_t side) {
    return !options.own_where.at(side).empty() || !options.own_time.at(side).empty();
  };
  if (before.empty() || (after.empty() && !is_a_part(0) && !is_a_part(1))) {
    fail_usage(
        "give two traces or saved reports: kvmscope diff BEFORE AFTER. For two parts of one trace "
        "or history, "
        "give it with --where-before and --where-after, or with --time-before and --time-after");
  }
  if (after.empty() && !(is_a_part(0) && is_a_part(1))) {
    fail_usage(
        "two parts of one trace need both --where-before and --where-after, or both --time-before "
        "and --time-after. KEY!=VALUE is all that KEY=VALUE is not");
  }
  if (before == "-" && after == "-" && !is_a_part(0) && !is_a_part(1))
    fail_usage("only one side can be standard input");
  if (after.empty()) after = before;
}

// A mistake in either side's conditions should show before the first side is read.
Reader reader_for(const DiffOptions& options, size_t side) {
  Reader reader = options.reader;
  for (const std::string& condition : options.own_where.at(side)) {
    std::ignore = Condition(condition);
    reader.add_condition(condition);
  }
  if (!options.own_time.at(side).empty()) reader.set_window(options.own_time.at(side));
  return reader;
}

ExitStatus run(DiffOptions& options) {
  settle_paths(options);
  const auto& paths = options.paths;
  const std::optional<Gate> gate = gate_of(options);
  Reader& reader = options.reader;
  const std::array readers{reader_for(options, 0), reader_for(options, 1)};
  QueryFlags& flags = options.flags;
  const Input before(paths[0], reader);
  std::optional<Input> second;
  const Input& after = paths[1] == paths[0] ? before : second.emplace(paths[1], reader);
  if ((before.saved() && after.saved() && reader.has_window()) ||
      (before.saved() && !options.own_time[0].empty()) ||
      (after.saved() && !options.own_time[1].empty()))
    fail_usage("--time cannot apply to saved reports");
  const auto& saved = before.saved() ? before.saved() : after.saved();
  flags.default_to(saved ? join(saved->by, ",") : "reason");
  const AggregateShape& shape = flags.query.shape;
  if (!before.saved() || !after.saved()) reader.check_usable(shape.by);

  const ComparisonFormat& format = reader.output().format_in(kComparisonFormats);
  Report earlier = before.report(flags, readers[0]);
  Report later = after.report(flags, readers[1]);
  for (const auto& [report, own] :
       {std::pair(&earlier, &options.own_where[0]), std::pair(&later, &options.own_where[1])}) {
    if (gate && report->total.count == 0 && !own->empty())
      fail("no exit matches {}, so the check cannot be made", join(*own, " and "));
  }
  const Comparison comparison =
      compare(std::move(earlier), std::move(later),
              {names_of(shape.by), flags.sort_was_given ? flags.query.order.sort : nullptr,
               flags.limit_for(format.name), gate, options.own_where});
  Output output(reader.output().path());
  format.write(comparison, output);
  output.flush();
  const bool is_on_screen = format.name == "text" && output.is_terminal();
  reader.warn(comparison.warnings, is_on_screen);
  for (const GateFailure& failure : comparison.failures) {
    if (!is_on_screen) print_message("failed: " + describe_failure(failure));
  }
  return comparison.failures.empty() ? reader.status() : ExitStatus::check_failed;
}

}  // namespace

Command diff_command() {
  using Text = const std::string&;
  const auto options = std::make_shared<DiffOptions>();
  std::vector<std::string> conditions = names_in(all_keys());
  for (std::string& key : conditions) key += '=';
  std::vector<Flag> flags{
      {"before", "FILE", "A trace, a history, or a report saved with --json",
       [options](Text path) { options->paths[0] = path; }},
      {"after", "FILE", "Another; without it, two parts of the first are compared",
       [options](Text path) { options->paths[1] = path; }},
      {"--where-before", "KEY=VALUE,...", "As --where, for the first side only",
       [options](Text condition) { options->own_where[0].push_back(condition); }, conditions},
      {"--where-after", "KEY=VALUE,...", "As --where, for the second side only",
       [options](Text condition) { options->own_where[1].push_back(condition); }, conditions},
      {"--time-before", "START,END", "As --time, for the first side only",
       [options](Text window) { options->own_time[0] = window; }},
      {"--time-after", "START,END", "As --time, for the second side only",
       [options](Text window) { options->own_time[1] = window; }},
      {"--fail-above", "PERCENT", "Exit with 3 if a mean or p99 rose by more, beyond noise",
       [options](Text size) { options->threshold = parse_percent(size); }},
      {"--fail-on", "WHAT,...", "mean, p99, rate, new, verdict (mean,p99)",
       [options](Text list) { add_measures(list, options->fail_on); }, all_measures()},
  };
  options->flags.add_grouping_flags(flags);
  options->reader.add_flags(names_in(kComparisonFormats), flags);
  options->reader.add_file_flags(flags);
  options->reader.add_history_flags(flags);
  return {"diff", "Compare two runs, or two parts of one",
          "The keys and columns are those of report.", std::move(flags),
          [options](const std::vector<std::string>& /*command*/) { return run(*options); }};
}

}  // namespace kvmscope
