#include "cli/reader.hpp"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "decoders/architecture.hpp"
#include "decoders/lttng/lttng_events.hpp"
#include "decoders/text/kvm_grammar.hpp"
#include "history/read/history.hpp"
#include "host/machine/machine.hpp"

namespace kvmscope {
namespace {

using Text = const std::string&;

constexpr const char* kDefaultInput = "kvmscope.dat";
// As in data/monitoring/kvmscope.service.
constexpr const char* kServiceHistory = "/var/lib/kvmscope/history.db";
constexpr size_t kMostWarningsKept = 1000;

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

// Past eight, the one thread that merges is the limit, and the host has guests to serve.
unsigned default_jobs() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return 4;
  return static_cast<unsigned>(std::clamp(CPU_COUNT(&cpus), 1, 8));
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
  std::vector<std::string> conditions = names_in(all_keys());
  for (std::string& key : conditions) key += '=';
  const std::vector<Flag> own{
      {"--where", "KEY=VALUE,...", "Keep only what matches; may be repeated",
       [this](Text condition) { where_.push_back(condition); }, conditions},
      {"--vcpu", "N,...",
       "Short for --where vcpu=", [this](Text list) { where_.push_back("vcpu=" + list); }},
      {"--symbols", "FILE[@OFFSET]", "The guest's kallsyms, System.map or ELF file",
       [this](Text path) { symbol_files_.push_back(path); }},
      {"--names", "[VM=]FILE", kNamesHelp, [this](Text path) { name_arguments_.push_back(path); }},
      {"--strict", "", "Exit with 3 if data was lost or damaged", [this](Text) { strict_ = true; }},
  };
  flags.insert(flags.end(), own.begin(), own.end());
  output_.add_to(formats, flags);
}

void Reader::add_file_flags(std::vector<Flag>& flags) {
  const std::vector<Flag> own{
      {"-p,--pid", "PID,...",
       "Short for --where pid=", [this](Text list) { where_.push_back("pid=" + list); }},
      {"--vm", "NAME,...",
       "Short for --where vm=, which takes UUIDs, platforms' names and wildcards too",
       [this](Text list) { add_vms(list); }},
      {"--time", "START,END", "Only this part: seconds from the start, or times of day",
       [this](Text window) { window_.emplace(window); }},
      {"--arch", "NAME", "Settle an ambiguous trace: " + join(architecture_names(), ", "),
       [this](Text name) { architecture_named(arch_ = name); }, architecture_names()},
      {"--jobs", "N", "Threads to use",
       [this](Text count) {
         jobs_ = static_cast<unsigned>(positive_number("--jobs", count, 256));
       }},
  };
  flags.insert(flags.end(), own.begin(), own.end());
}

void Reader::add_history_flags(std::vector<Flag>& flags) {
  const auto settle = [this] {
    if (!looks_back_) return;
    if (window_) fail_usage("give --since or --time, not both");
    since_ = parse_duration(*looks_back_);
    if (since_ > 0U) return;
    if (!parse_moment(*looks_back_))
      fail_usage(
          "--since needs a length such as 8h or 7d, or a moment such as 03:00 or 2026-12-24, and "
          "got '{}'",
          *looks_back_);
    window_.emplace(*looks_back_ + ",");
  };
  flags.push_back({"--since",
                   "TIME",
                   "Only the last TIME of a history, such as 8h, or all from a moment on",
                   [this](Text time) { looks_back_ = time; },
                   {},
                   settle});
}

void Reader::add_input_flags(std::vector<Flag>& flags) {
  const auto apply = [this](Text path) { set_input(path); };
  flags.push_back({"file", "FILE", "The file to read (kvmscope.dat); - is standard input", apply});
  flags.push_back({"-i,--input", "FILE", "The trace, as perf spells it", apply});
  add_file_flags(flags);
}

void Reader::set_window(const std::string& text) {
  window_.emplace(text);
  since_.reset();
}

// As for the recorder, a second --vm adds to the first.
void Reader::add_vms(const std::string& list) {
  if (vm_condition_) {
    where_.at(*vm_condition_) += "," + list;
  } else {
    vm_condition_ = where_.size();
    where_.push_back("vm=" + list);
  }
}

void Reader::set_input(const std::string& path) {
  if (path.empty()) fail_usage("the trace's file name is empty");
  if (!input_.empty()) fail_usage("give one trace, not both {} and {}", input_, path);
  input_ = path;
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

void Reader::check_usable(const std::vector<const Key*>& keys) const {
  if (std::count(keys.begin(), keys.end(), &key_named("symbol")) > 0 && symbol_files_.empty()) {
    fail_usage("the symbol key needs the guest's symbols. Give --symbols FILE");
  }
}

const std::vector<NameFile>& Reader::name_files() const {
  while (name_files_.size() < name_arguments_.size())
    name_files_.push_back(read_name_file(name_arguments_[name_files_.size()]));
  return name_files_;
}

PipelineOptions Reader::pipeline_options() const {
  PipelineOptions options;
  for (const std::string& condition : where_)
    check_usable({options.where.emplace_back(condition).key});
  for (const std::string& argument : symbol_files_) load_symbols(argument, options.symbols);
  for (const NameFile& file : name_files()) options.devices.push_back({file.map.vm, file.listing});
  options.window = window_;
  options.jobs = jobs();
  return options;
}

Source Reader::open(bool keep_text) const {
  if (input_.empty() && looks_back_) {
    if (access(kServiceHistory, R_OK) == 0) return open(kServiceHistory, keep_text);
    fail("cannot read the service's history, {}: {}. {}", kServiceHistory, errno_text(),
         errno == EACCES ? "Only root may"
                         : "Name another, or begin one with: systemctl enable --now kvmscope");
  }
  if (input_.empty() && access(kDefaultInput, F_OK) != 0) {
    fail("there is no {} here. Name a trace, or make one with: kvmscope record -p PID",
         kDefaultInput);
  }
  return open(input_.empty() ? kDefaultInput : input_, keep_text);
}

void Reader::drive_reports(Source source, PipelineOptions options, const QueryFlags& flags,
                           const std::function<void(const Report& report)>& deliver) const {
  Query query = flags.query;
  if (source.history) {
    if (flags.has_added_detail) query.shape.by.pop_back();
    return history::History(source.history).drive_reports(options, since_, query, deliver);
  }
  if (since_)
    fail_usage("--since is for a history, and {} is a trace. Give --time", source.info.name);
  kvmscope::drive_reports(std::move(source), std::move(options), query, deliver);
}

void Reader::check_not_overwritten(const std::string& input) const {
  if (is_same_file(input, output_.path()))
    fail_usage("-o {} would overwrite the trace", output_.path());
}

Source Reader::open(const std::string& path, bool keep_text) const {
  check_not_overwritten(path);
  show_progress(path);
  return with_arch(open_source(path, source_options(keep_text)));
}

void Reader::show_progress(const std::string& name) {
  // One line serves the whole process, also where diff has a reader for each side.
  static std::optional<ReadingProgress> progress;
  progress.emplace(name == "-" ? "standard input" : name);
}

Source Reader::open(File file) const {
  show_progress(file.name());
  return with_arch(open_source(std::move(file), source_options(false)));
}

// A thread needs a few MiB for its stack and its buffers, and most of a limit must stay for the
// results.
unsigned Reader::jobs() const {
  const u64 most = std::max<u64>(address_space_limit().value_or(kNever) / (32 * kMiB), 1);
  return static_cast<unsigned>(std::min<u64>(jobs_ != 0 ? jobs_ : default_jobs(), most));
}

SourceOptions Reader::source_options(bool keep_text) const {
  return {make_kvm_grammar(arch_), keep_text, jobs() > 1, translate_lttng_event};
}

Source Reader::with_arch(Source source) const {
  if (!arch_.empty()) source.info.arch = arch_;
  return source;
}

void Reader::note(const std::vector<Warning>& warnings) {
  is_missing_data_ =
      is_missing_data_ || std::any_of(warnings.begin(), warnings.end(), means_missing_data);
}

void Reader::warn(const std::vector<Warning>& warnings, bool shown_in_output) {
  note(warnings);
  if (warned_.size() > kMostWarningsKept) warned_.clear();
  for (const Warning& warning : warnings) {
    if (means_missing_data(warning) && shown_in_output) continue;
    if (warned_.insert(warning.message).second) print_message("warning: " + warning.message);
  }
}

}  // namespace kvmscope
