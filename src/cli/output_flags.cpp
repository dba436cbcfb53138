#include "cli/output_flags.hpp"

#include <utility>

#include "base/text.hpp"

namespace kvmscope {

void OutputFlags::add_to(const std::vector<std::string>& formats, std::vector<Flag>& flags) {
  using Text = const std::string&;
  flags.push_back({"--format", "FORMAT", join(formats, ", "),
                   [this, formats](Text name) { set_format(name, formats); }, formats});
  flags.push_back({"--json", "", "Short for --format json",
                   [this, formats](Text) { set_format("json", formats); }});
  flags.push_back({"-o,--output", "FILE", "Write to FILE", [this](Text path) { path_ = path; }});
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
