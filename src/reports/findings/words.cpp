#include "base/time_of_day.hpp"
#include "reports/findings/parts.hpp"

namespace kvmscope {

FindingWords finding_words::word(const facts::Kept& kept, const Finding& finding,
                                 const Report& report) {
  const Calendar& calendar = *report.trace.calendar;
  return {
      .message = fmt::format("Until {}: {}", describe_moment(report.trace, kept.end), kept.message),
      .next_step = kept.next_step,
      .evidence = {{"vm", text_or_null(finding.who.vm)},
                   {"first_time", format_date(calendar.start + kept.start)},
                   {"last_time", format_date(calendar.start + kept.end)}}};
}

FindingWords finding_in_words(const Finding& finding, const Report& report) {
  FindingWords words =
      std::visit([&](const auto& facts) { return finding_words::word(facts, finding, report); },
                 finding.facts);
  words.kind = finding.kind;
  words.severity = finding.severity;
  return words;
}

}  // namespace kvmscope
