#include "tui/verdict_lines.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "reports/account/row_words.hpp"
#include "reports/common/phrases.hpp"
#include "reports/common/text_layout.hpp"

namespace kvmscope {
namespace {

struct VerdictLine {
  std::string vm;
  Standing standing;
  std::string lost = "-";
  std::string problem{};
  std::string culprit{};
};

// Where only one of its names fits, that is the one that its operator knows.
std::string name_within(const VmAccount& account, size_t width) {
  const std::string both = printable(vm_in_words(account));
  const std::string known_as = account.facts.platform.beside(account.vm);
  return display_width(both) <= width || known_as.empty() ? both : printable(known_as);
}

// A container's or a service's name says all that the path of its cgroup does.
std::string culprit_in_brief(const Loss& loss) {
  return loss.culprit == loss.cgroup() && !loss.culprit.empty()
             ? loss.known_as()
             : with_alias(loss.culprit, loss.known_as());
}

VerdictLine line_for(const VmAccount& account, const Report& report, size_t name_width) {
  const Verdict& verdict = account.verdict;
  VerdictLine line{name_within(account, name_width), verdict.standing};
  if (verdict.lost) line.lost = fmt::format("{:.0f}%", 100 * *verdict.lost);
  if (verdict.basis == Verdict::Basis::finding)
    line.problem = name_of(report.findings[verdict.subject].kind);
  if (verdict.has_cause())
    std::tie(line.problem, line.culprit) =
        std::pair(word_for(verdict.cause.problem), printable(culprit_in_brief(verdict.cause)));
  return line;
}

// It is the end of a cgroup's path that tells it from the others.
std::string fitted(const std::string& culprit, size_t width) {
  std::string_view rest = culprit;
  while (rest.starts_with('/') && display_width(rest) + 3 > width && contains(rest.substr(1), "/"))
    rest.remove_prefix(rest.find('/', 1));
  return display_width(culprit) <= width || rest.size() == culprit.size()
             ? culprit
             : "..." + std::string(rest);
}

}  // namespace

std::vector<ScreenLine> verdict_lines(const Report& report, size_t room, size_t width) {
  std::vector<VerdictLine> all;
  for (const VmAccount* account : slowest_first(report.accounts))
    all.push_back(line_for(*account, report, width / 4));
  for (const std::string& vm : report.live->running_vms) {
    if (std::ranges::count(report.accounts, vm, &VmAccount::vm) == 0)
      all.push_back({printable(vm), Standing::unknown});
  }
  if (all.empty() || room < 2) return {};
  const size_t shown = all.size() < room ? all.size() : std::max<size_t>(room - 2, 1);
  size_t name_width = 2;
  for (const VerdictLine& line : std::span(all).first(shown))
    name_width = std::max(name_width, display_width(line.vm));
  name_width = std::min(name_width, width / 4);
  const auto text_of = [&](const VerdictLine& line, std::string_view standing) {
    std::string text =
        fmt::format("{}  {:<7} {:>4}  {:<16} ", pad_right(shorten(line.vm, name_width), name_width),
                    standing, line.lost, line.problem);
    text += fitted(line.culprit, width - std::min(width, display_width(text)));
    return text.substr(0, text.find_last_not_of(' ') + 1);
  };
  std::vector<ScreenLine> lines{
      {text_of({"VM", {}, "LOST", "PROBLEM", "CULPRIT"}, "VERDICT"), ScreenLine::Style::heading}};
  for (const VerdictLine& line : std::span(all).first(shown)) {
    lines.push_back({text_of(line, name_of(line.standing)), line.standing <= Standing::slow
                                                                ? ScreenLine::Style::alert
                                                                : ScreenLine::Style::plain});
  }
  std::map<Standing, size_t> rest;
  for (const VerdictLine& line : std::span(all).subspan(shown)) ++rest[line.standing];
  std::vector<std::string> counts;
  counts.reserve(rest.size());
  for (const auto& [standing, count] : rest)
    counts.push_back(fmt::format("{} {}", count, name_of(standing)));
  if (!rest.empty() && lines.size() < room)
    lines.push_back({fmt::format("and {} more: {}", all.size() - shown, join(counts, ", "))});
  return lines;
}

}  // namespace kvmscope
