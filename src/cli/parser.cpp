#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/output.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/command.hpp"
#include "version.hpp"

// Only the static file defines this. Its objects are those of any other build, so what it holds is
// known only when they are linked.
extern "C" [[gnu::weak]] const char kvmscope_static_contents[];

namespace kvmscope {
namespace {

// Scripts read the first line.
std::string version_text() {
  return fmt::format("kvmscope " KVMSCOPE_VERSION "\n{}\ncollects with eBPF: " KVMSCOPE_HAS_BPF,
                     kvmscope_static_contents != nullptr
                         ? kvmscope_static_contents
                         : "linked: dynamically\nreads LTTng (CTF): " KVMSCOPE_READS_CTF);
}

void add_flag(CLI::App& app, const Flag& flag) {
  if (flag.value.empty()) {
    app.add_flag_callback(
        flag.names, [&flag] { flag.apply(""); }, flag.help);
    return;
  }
  const auto apply_each = [&flag](const CLI::results_t& values) {
    for (const std::string& value : values) flag.apply(value);
    return true;
  };
  CLI::Option* option = app.add_option(flag.names, apply_each, flag.help)->type_name(flag.value);
  if (flag.value.starts_with('[') && flag.value.ends_with(']')) option->expected(0, 1);
  if (flag.names.starts_with('-')) option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

[[noreturn]] void reject(const std::string& word, const Command& command) {
  constexpr std::string_view kBy = "--by-";
  if (word.starts_with(kBy) && std::any_of(command.flags.begin(), command.flags.end(),
                                           [](const Flag& flag) { return flag.names == "--by"; })) {
    fail_usage("there is no {}. Write: --by {}", word, word.substr(kBy.size()));
  }
  if (command.takes_command && !word.starts_with('-')) {
    fail_usage("unexpected '{}'. To run a command, put -- before it", word);
  }
  if (command.takes_command && (word == "-d" || word.starts_with("--duration"))) {
    fail_usage("there is no {}. To set the length, write: --for 10s", word);
  }
  fail_usage("unexpected '{}'. See: kvmscope {} --help", word, command.name);
}

void print(const std::string& text) {
  Output output("");
  output.write(text);
  output.flush();
}

}  // namespace

u64 positive_number(std::string_view flag, std::string_view value, u64 most) {
  const u64 number = parse_number(trim(value)).value_or(0);
  if (number == 0) fail_usage("{} needs a positive whole number, and got '{}'", flag, value);
  if (number > most) fail_usage("{} takes at most {}, and got {}", flag, most, number);
  return number;
}

u64 positive_duration(std::string_view flag, std::string_view value) {
  const u64 duration = parse_duration(value).value_or(0);
  if (duration == 0)
    fail_usage("{} needs a time such as 10s, 500ms or 2m, and got '{}'", flag, value);
  return duration;
}

ExitStatus run_command_line(const std::vector<Command>& commands, std::vector<std::string> words) {
  CLI::App app("kvmscope: why KVM guests exit, and what it costs", "kvmscope");
  app.set_version_flag("-V,--version", version_text());
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(28);
  const Command* chosen = nullptr;
  if (words.empty()) fail_usage("give a command, such as record or report. See: kvmscope --help");
  if (words[0] == "__complete") {
    for (const std::string& line : completions(commands, {words.begin() + 1, words.end()}))
      print(line + "\n");
    return ExitStatus::done;
  }
  for (const Command& command : commands) {
    CLI::App& parser = *app.add_subcommand(command.name, command.summary);
    parser.footer(command.footer)->allow_extras();
    for (const Flag& flag : command.flags) add_flag(parser, flag);
    if (command.name == words[0]) chosen = &command;
  }
  if (chosen == nullptr && !words[0].starts_with('-')) {
    fail_usage("there is no command '{}'. See: kvmscope --help", words[0]);
  }
  std::vector<std::string> command_words;
  if (const auto dashes = std::find(words.begin(), words.end(), "--");
      dashes != words.end() && chosen != nullptr && chosen->takes_command) {
    command_words.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  try {
    std::reverse(words.begin(), words.end());
    app.parse(words);
  } catch (const CLI::CallForVersion& version) {
    print(std::string(version.what()) + "\n");
    return ExitStatus::done;
  } catch (const CLI::Success&) {
    print(app.help());
    return ExitStatus::done;
  } catch (const CLI::ParseError& error) {
    fail_usage("{}. See: kvmscope {}--help", error.what(),
               chosen != nullptr ? chosen->name + " " : "");
  }
  if (chosen == nullptr) fail_usage("the command comes first. See: kvmscope --help");
  for (const std::string& word : app.remaining(true)) {
    if (word != "--") reject(word, *chosen);
  }
  for (const Flag& flag : chosen->flags) {
    if (flag.settle) flag.settle();
  }
  return chosen->run(command_words);
}

}  // namespace kvmscope
