#include "sources/saved_report.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <set>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

using Node = nlohmann::json;

const Node& member(const Node& object, std::string_view name) {
  static const Node null;
  const auto found = object.find(name);
  return found == object.end() ? null : *found;
}

// Some tools rewrite large integers with an exponent.
std::optional<u64> as_count(const Node& value, const std::string& name) {
  if (value.is_null()) return std::nullopt;
  if (value.is_number_unsigned()) return value.get<u64>();
  if (!value.is_number_float() || value.get<double>() < 0 || value.get<double>() > 1e19)
    fail("its \"{}\" is no count", name);
  return static_cast<u64>(std::round(value.get<double>()));
}

std::optional<u64> maybe_count(const Node& object, const std::string& name) {
  return as_count(member(object, name), name);
}

u64 count(const Node& object, const std::string& name) {
  const auto value = maybe_count(object, name);
  if (!value) fail("it lacks a \"{}\"", name);
  return *value;
}

std::string text(const Node& value) { return value.is_null() ? "" : value.get<std::string>(); }

Stats read_stats(const Node& json) {
  Stats stats;
  stats.count = count(json, "count");
  stats.timed = count(json, "timed");
  const Node& time = member(json, "time_ns");
  if (time.is_null() || stats.timed == 0) return stats;
  stats.time = {count(time, "total"),  count(time, "min"),  count(time, "mean"),
                count(time, "stddev"), count(time, "p50"),  count(time, "p90"),
                count(time, "p99"),    count(time, "p999"), count(time, "max")};
  if (const Node& range = member(json, "p99_range_ns"); !range.is_null()) {
    stats.time->p99_low = as_count(range.at(0), "p99_range_ns").value_or(0);
    stats.time->p99_high = as_count(range.at(1), "p99_range_ns").value_or(0);
  }
  if (const Node& split = member(json, "split_ns"); !split.is_null()) {
    stats.split.emplace();
    for (const Phase phase : kPhases) {
      const std::string name(kPhaseWords[phase].name);
      (*stats.split)[phase] =
          phase == Phase::kernel ? count(split, name) : maybe_count(split, name);
    }
  }
  return stats;
}

std::vector<Row> read_rows(const Node& rows, const std::vector<std::string>& by) {
  if (!rows.is_array()) fail("its \"rows\" are no list");
  std::vector<Row> read;
  for (const Node& json : rows) {
    Row& row = read.emplace_back(Row{{}, read_stats(json), member(json, "other") == true});
    if (const Node& rest = member(json, "without_halts"); !rest.is_null())
      row.without_halts = read_stats(rest);
    for (const std::string& key : by) {
      const Node& value = json.at("key").at(key);
      row.key.push_back({value.is_number() ? std::to_string(*as_count(value, key)) : text(value),
                         text(member(member(json, "names"), key)), value.is_number()});
    }
  }
  std::stable_partition(read.begin(), read.end(), [](const Row& row) { return !row.other; });
  return read;
}

VmAccount read_verdict(const Node& json) {
  VmAccount account;
  account.vm = text(json.at("vm"));
  account.vcpus.push_back({.who = {account.vm}, .observed = count(json, "vcpu_ns")});
  Verdict& verdict = account.verdict;
  const auto* standing = std::ranges::find(kStandingNames, text(json.at("standing")));
  if (standing != kStandingNames.end())
    verdict.standing = static_cast<Standing>(standing - kStandingNames.begin());
  const auto problem_in = [](const Node& object) {
    return member(object, "problem").is_null() ? Problem::unexplained
                                               : problem_with_word(text(object.at("problem")));
  };
  verdict.cause = {problem_in(json), text(member(json, "culprit"))};
  if (!member(json, "lost").is_null())
    verdict.lost = std::clamp(json.at("lost").get<double>(), 0.0, 1.0);
  for (const Node& loss : member(json, "losses"))
    account.losses.push_back({problem_in(loss), text(member(loss, "culprit")), count(loss, "ns"),
                              count(loss, "worst_vcpu_ns")});
  return account;
}

// A report without verdicts does not split its rows either. One with halted time, or with as many
// exits as there were halts, cannot be told from idling.
void set_halts_apart(Report& report) {
  const u64 halts = report.total.count - report.total_without_halts.value_or(report.total).count;
  for (Row& row : report.rows) {
    if ((row.stats.split && (*row.stats.split)[Phase::halted] > 0U) || row.stats.count == halts)
      row.without_halts.emplace();
  }
}

Report read_report(const Node& json) {
  if (count(json, "schema") != kJsonSchema)
    fail("a newer kvmscope wrote it (schema {}). Upgrade to read it", count(json, "schema"));
  if (const std::string type = text(json.at("type")); type != "report" && type != "interval")
    fail("it is of type {}, and no report", type);
  Report report;
  const Node& trace = json.at("trace");
  report.trace.format = text(member(trace, "format"));
  report.trace.arch = text(trace.at("arch"));
  report.trace.kernel = text(member(trace, "kernel"));
  report.trace.duration = maybe_count(trace, "duration_ns");
  report.trace.losses = {count(trace, "lost_events"), count(trace, "gaps"),
                         maybe_count(trace, "damaged").value_or(0)};
  report.by = json.at("by").get<std::vector<std::string>>();
  if (report.by.empty() || std::set(report.by.begin(), report.by.end()).size() < report.by.size())
    fail("its \"by\" is empty, or repeats a key");
  for (const Node& condition : member(json, "where")) report.where.push_back(text(condition));
  report.rows = read_rows(json.at("rows"), report.by);
  report.total = read_stats(json.at("total"));
  if (const Node& total = member(json, "total_without_halts"); !total.is_null())
    report.total_without_halts = read_stats(total);
  for (const Node& verdict : member(json, "verdicts"))
    report.accounts.push_back(read_verdict(verdict));
  if (member(json, "verdicts").is_null()) set_halts_apart(report);
  for (const Node& warning : member(json, "warnings"))
    report.warnings.push_back({text(warning.at("kind")), text(warning.at("message"))});
  return report;
}

Node parse(const std::string& content) {
  const std::string_view whole = trim(content);
  const std::string_view first_line = whole.substr(0, whole.find('\n'));
  if (first_line.size() < whole.size() && Node::accept(first_line))
    fail("it holds several objects. Save one report, without -I");
  return Node::parse(whole);
}

}  // namespace

std::optional<Report> read_saved_report(const File& file) {
  if (!trim(as_utf8(as_text(file.read_at(0, 256)))).starts_with('{')) return std::nullopt;
  try {
    if (file.size() > limits::kSectionSize)
      fail("it is larger than {}", format_size(limits::kSectionSize));
    Report report = read_report(parse(as_utf8(as_text(file.read_at(0, file.size())))));
    report.trace.name = file.name();
    return report;
  } catch (const Node::exception& error) {
    const std::string_view what = error.what();
    fail("cannot read {} as a saved report: {}", file.name(), what.substr(what.find(']') + 2, 200));
  } catch (const Error& error) {
    fail("cannot read {} as a saved report: {}", file.name(), error.what());
  }
}

}  // namespace kvmscope
