// A command is a table of flags and a function. Only parser.cpp knows CLI11.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

struct Flag {
  std::string names;  // "-o,--output"; a name without dashes is a positional argument
  std::string value;  // "FILE", or "[FILE]" if it may be left out; empty for a switch
  std::string help;
  std::function<void(const std::string& value)> apply;  // once for each use
  std::vector<std::string> choices{};                   // for completion
  std::function<void()> settle{};  // once, when all flags are known, whether or not this was given
};

struct Command {
  std::string name;
  std::string summary;
  std::string footer;
  std::vector<Flag> flags;
  // Gets the words after "--", if `takes_command`.
  std::function<ExitStatus(const std::vector<std::string>& command)> run;
  bool takes_command = false;
};

Command why_command();
Command record_command();
Command report_command();
Command top_command();
Command events_command();
Command mark_command();
Command diff_command();
Command doctor_command();

// What could follow `words`, the last of which is being typed. Each line is a word, and after a tab
// its help. ":files" asks the shell for file names.
std::vector<std::string> completions(const std::vector<Command>& commands,
                                     const std::vector<std::string>& words);
ExitStatus run_command_line(const std::vector<Command>& commands, std::vector<std::string> words);

template <typename Table>
std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& row : table) names.emplace_back(row.name);
  return names;
}

// Each is a usage error, naming the flag, unless the value is positive and well formed.
u64 positive_number(std::string_view flag, std::string_view value, u64 most = ~u64{0});
u64 positive_duration(std::string_view flag, std::string_view value);

}  // namespace kvmscope
