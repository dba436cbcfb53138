// Answers the shells' completion scripts from the tables of flags.
#include <algorithm>

#include "base/text.hpp"
#include "cli/command.hpp"

namespace kvmscope {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kFiles = ":files";

const Flag* flag_named(const Command& command, std::string_view word) {
  for (const Flag& flag : command.flags) {
    const auto names = split(flag.names, ',');
    if (word.starts_with('-') && std::find(names.begin(), names.end(), word) != names.end())
      return &flag;
  }
  return nullptr;
}

Words values_for(const Flag& flag, std::string_view typed) {
  if (flag.value.starts_with("FILE") || flag.value == "FOLDER") return {kFiles};
  const bool is_list = flag.value.ends_with(",...") && !contains(flag.value, "=");
  const std::string_view done = is_list ? typed.substr(0, typed.rfind(',') + 1) : "";
  Words values;
  for (const std::string& choice : flag.choices) values.push_back(std::string(done) + choice);
  return values;
}

Words candidates(const std::vector<Command>& commands, const Words& words) {
  const std::string& typed = words.back();
  Words found;
  if (words.size() == 1) {
    if (typed.starts_with('-')) return {"--help", "--version"};
    for (const Command& command : commands) found.push_back(command.name + "\t" + command.summary);
    return found;
  }
  const auto command = std::find_if(commands.begin(), commands.end(),
                                    [&](const Command& known) { return known.name == words[0]; });
  if (command == commands.end()) return {};
  if (std::find(words.begin(), words.end() - 1, "--") != words.end() - 1) return {kFiles};
  if (const Flag* flag = flag_named(*command, words[words.size() - 2]);
      flag != nullptr && !flag->value.empty())
    return values_for(*flag, typed);
  for (const Flag& flag : command->flags) {
    if (!flag.names.starts_with('-') && !typed.starts_with('-')) return {kFiles};
    for (const std::string_view name : split(flag.names, ',')) {
      if (name.starts_with('-')) found.push_back(fmt::format("{}\t{}", name, flag.help));
    }
  }
  found.emplace_back("--help");
  return found;
}

}  // namespace

Words completions(const std::vector<Command>& commands, const Words& words) {
  if (words.empty()) return {};
  Words found = candidates(commands, words);
  std::erase_if(found, [&](const std::string& line) {
    return line != kFiles && !line.starts_with(words.back());
  });
  return found;
}

}  // namespace kvmscope
