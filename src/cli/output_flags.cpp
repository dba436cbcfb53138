#include "cli/output_flags.hpp"

#include <utility>

#include "base/output.hpp"
#include "base/text.hpp"

namespace kvmscope {

void OutputFlags::add_to(const std::vector<std::string>& formats, std::vector<Flag>& flags) {
  using Text = const std::string&;
  flags.push_back({"--format", "FORMAT", join(formats, ", "),
                   [this, formats](Text name) { set_format(name, formats); }, formats});
  flags.push_back({"--json", "", "Short for --format json",
                   [this, formats](Text) { set_format("json", formats); }});
  flags.push_back({"-o,--output",
                   "FILE",
                   "Write to FILE, in the format that its ending names",
                   [this](Text path) { path_ = path; },
                   {},
                   [this, formats] { follow_file_name(formats); }});
}

void OutputFlags::follow_file_name(const std::vector<std::string>& formats) {
  const size_t dot = path_.rfind('.');
  if (format_was_given_ || dot == std::string::npos) return;
  for (const char* name : {"html", "json", "csv"}) {
    if (!equal_ignoring_case(path_.substr(dot + 1), name)) continue;
    if (std::find(formats.begin(), formats.end(), name) != formats.end()) {
      format_ = name;
    } else {
      warn_of_text(fmt::format("this command has no {} format", name));
    }
  }
}

// This is no error, because scripts have long written text under any name.
void OutputFlags::warn_of_text(std::string_view cause) const {
  print_message(
      fmt::format("warning: {}, so {} gets text. --format chooses another", cause, path_));
}

void OutputFlags::set_format(const std::string& name, const std::vector<std::string>& formats) {
  if (std::find(formats.begin(), formats.end(), name) == formats.end()) {
    fail_usage("there is no format '{}' here. The formats are: {}", name, join(formats, ", "));
  }
  if (std::exchange(format_was_given_, true) && name != format_)
    fail_usage("give one format, not both {} and {}", format_, name);
  format_ = name;
}

}  // namespace kvmscope
