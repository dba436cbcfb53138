// What `diff` is given as a saved report.
#include "sources/saved_report.hpp"

#include "analysis/compare/diff.hpp"
#include "harness.hpp"
#include "reports/comparison/writers.hpp"

int LLVMFuzzerTestOneInput(const kvmscope::u8* data, size_t size) {
  using namespace kvmscope;
  try {
    const auto before = read_saved_report(file_with({data, size}));
    if (!before) return 0;
    Report after = *before;
    for (size_t i = 1; i < after.rows.size(); ++i) after.rows[i].stats = before->rows[i - 1].stats;
    if (!after.rows.empty()) after.rows.pop_back();
    const Comparison comparison = compare(
        *before, after, {before->by, nullptr, 0, Gate{0.1, {"mean", "p99", "rate", "new"}}});
    Output output("/dev/null");
    for (const ComparisonFormat& format : kComparisonFormats) format.write(comparison, output);
  } catch (const Error&) {
    // A refusal is a right answer.
  }
  return 0;
}
