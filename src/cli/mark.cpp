#include <memory>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "host/tracing/marks.hpp"
#include "host/tracing/tracefs.hpp"

namespace kvmscope {
namespace {

ExitStatus put_mark(std::string_view text) {
  if (text.empty()) fail_usage("give the mark's text: kvmscope mark TEXT");
  if (text.size() > limits::kMarkLength)
    fail_usage("a mark holds {} bytes, and this has {}", limits::kMarkLength, text.size());
  if (mark_all_instances(find_usable_tracefs(), text) == 0)
    fail(
        "no recording or top is running that takes marks, so there is nothing to mark. A top takes "
        "them only with --collector tracefs");
  return ExitStatus::done;
}

}  // namespace

Command mark_command() {
  const auto words = std::make_shared<std::vector<std::string>>();
  std::vector<Flag> flags{{"text", "TEXT", "What begins now, such as restore",
                           [words](const std::string& word) { words->push_back(word); }}};
  return {"mark", "Mark this moment in every running recording and top",
          "A report can then be split into phases, with --by mark,reason. A top that counts with "
          "eBPF takes no marks.",
          std::move(flags), [words](const std::vector<std::string>& /*command*/) {
            return put_mark(trim(join(*words, " ")));
          }};
}

}  // namespace kvmscope
