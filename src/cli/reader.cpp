#include "cli/reader.hpp"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "decoders/architectures.hpp"
#include "decoders/kvm_grammar.hpp"

namespace kvmscope {
namespace {

constexpr const char* kDefaultInput = "kvmscope.dat";

Span parse_window(const std::string& text) {
  const auto bounds = split(text, ',');
  const auto bound = [&](size_t index, u64 if_empty) {
    const auto time = bounds.size() != 2            ? std::nullopt
                      : trim(bounds[index]).empty() ? std::optional(if_empty)
                                                    : parse_duration(bounds[index]);
    if (!time)
      fail_usage("--time needs START,END in seconds, such as 1.5,3 or ,10, and got '{}'", text);
    return *time;
  };
  const Span window{bound(0, 0), bound(1, kNever)};
  if (window.end <= window.start) fail_usage("--time {} does not end after it starts", text);
  return window;
}

// "FILE", or "FILE@OFFSET" with the offset in hex.
void load_symbols(const std::string& argument, Symbols& symbols) {
  const size_t at = argument.rfind('@');
  if (at == std::string::npos || access(argument.c_str(), F_OK) == 0) {
    return symbols.add_file(argument, 0);
  }
  const bool negative = argument[at + 1] == '-';
  const auto offset = parse_number(argument.substr(at + (negative ? 2 : 1)), 16);
  if (!offset)
    fail_usage("--symbols {}: there is no such file, and no hex offset after @", argument);
  symbols.add_file(argument.substr(0, at), negative ? 0 - *offset : *offset);
}

// Past four, the one thread that merges is the limit.
unsigned default_jobs() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return 4;
  return static_cast<unsigned>(std::clamp(CPU_COUNT(&cpus), 1, 4));
}

bool is_same_file(const std::string& input, const std::string& output) {
  struct stat left {};
  struct stat right {};
  return (input == "-" ? fstat(STDIN_FILENO, &left) : stat(input.c_str(), &left)) == 0 &&
         stat(output.c_str(), &right) == 0 && S_ISREG(left.st_mode) &&
         left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

}  // namespace

void Reader::add_flags(const std::vector<std::string>& formats, std::vector<Flag>& flags) {
  using Text = const std::string&;
  const std::vector<Flag> common{
      {"file", "FILE", "The trace (kvmscope.dat); - is standard input",
       [this](Text path) { set_input(path); }},
      {"--where", "KEY=VALUE,...", "Keep only what matches; may be repeated",
       [this](Text condition) { add_condition(condition); }},
      {"-p,--pid", "PID,...",
       "Short for --where pid=", [this](Text list) { add_condition("pid=" + list); }},
      {"--vcpu", "N,...",
       "Short for --where vcpu=", [this](Text list) { add_condition("vcpu=" + list); }},
      {"--time", "START,END", "Only these seconds, counted from the start of the trace",
       [this](Text window) { window_ = parse_window(window); }},
      {"--symbols", "FILE[@OFFSET]", "The guest's kallsyms, System.map or ELF file",
       [this](Text path) { symbol_files_.push_back(path); }},
      {"--names", "FILE", "The guest's /proc/iomem or /proc/ioports, or QEMU's info mtree -f",
       [this](Text path) { name_files_.push_back(path); }},
      {"--format", "FORMAT", join(formats, ", "),
       [this, formats](Text name) { set_format(name, formats); }},
      {"--json", "", "Short for --format json",
       [this, formats](Text) { set_format("json", formats); }},
      {"-i,--input", "FILE", "The trace, as perf spells it",
       [this](Text path) { set_input(path); }},
      {"-o,--output", "FILE", "Write to FILE", [this](Text path) { output_ = path; }},
      {"--strict", "", "Exit with 3 if data was lost or damaged", [this](Text) { strict_ = true; }},
      {"--arch", "NAME", "Settle an ambiguous trace: " + join(architecture_names(), ", "),
       [this](Text name) { architecture_named(arch_ = name); }},
      {"--jobs", "N", "Threads to use",
       [this](Text count) {
         jobs_ = static_cast<unsigned>(positive_number("--jobs", count, 256));
       }},
  };
  flags.insert(flags.end(), common.begin(), common.end());
}

void Reader::set_input(const std::string& path) {
  if (path.empty()) fail_usage("the trace's file name is empty");
  if (!input_.empty()) fail_usage("give one trace, not both {} and {}", input_, path);
  input_ = path;
}

void Reader::set_format(const std::string& name, const std::vector<std::string>& formats) {
  if (std::find(formats.begin(), formats.end(), name) == formats.end()) {
    fail_usage("there is no format '{}' here. The formats are: {}", name, join(formats, ", "));
  }
  if (std::exchange(format_was_given_, true) && name != format_) {
    fail_usage("give one format, not both {} and {}", format_, name);
  }
  format_ = name;
}

std::vector<std::string> Reader::take_conditions(std::string_view key) {
  const std::string prefix = fmt::format("{}=", key);
  std::vector<std::string> values;
  std::erase_if(where_, [&](const std::string& condition) {
    if (condition.starts_with(prefix)) values.push_back(condition.substr(prefix.size()));
    return condition.starts_with(prefix);
  });
  return values;
}

void Reader::check_usable(const Key& key) const {
  if (key.name == "symbol" && symbol_files_.empty()) {
    fail_usage("the symbol key needs the guest's symbols. Give --symbols FILE");
  }
}

PipelineOptions Reader::pipeline_options() const {
  PipelineOptions options;
  for (const std::string& condition : where_)
    check_usable(options.where.emplace_back(condition).key());
  for (const std::string& argument : symbol_files_) load_symbols(argument, options.symbols);
  for (const std::string& path : name_files_) {
    options.devices.add_listing(read_whole(File::open_to_read(path)), path);
  }
  options.window = window_;
  options.jobs = jobs_ != 0 ? jobs_ : default_jobs();
  return options;
}

Source Reader::open(bool keep_text) const {
  if (input_.empty() && access(kDefaultInput, F_OK) != 0) {
    fail("there is no {} here. Name a trace, or make one with: kvmscope record -p PID",
         kDefaultInput);
  }
  const std::string input = input_.empty() ? kDefaultInput : input_;
  if (is_same_file(input, output_)) fail_usage("-o {} would overwrite the trace", output_);
  Source source = open_source(input, {make_kvm_grammar(arch_), keep_text});
  if (!arch_.empty()) source.info.arch = arch_;
  return source;
}

void Reader::warn(const std::vector<Warning>& warnings, bool shown_in_output) {
  for (const Warning& warning : warnings) {
    const bool is_about_missing_data = means_missing_data(warning);
    is_missing_data_ = is_missing_data_ || is_about_missing_data;
    if (is_about_missing_data && shown_in_output) continue;
    if (warned_.insert(warning.message).second) print_message("warning: " + warning.message);
  }
}

}  // namespace kvmscope
