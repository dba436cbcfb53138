#include "host/vms/libvirt_status.hpp"

#include <expat.h>
#include <fcntl.h>
#include <unistd.h>

#include <memory>

#include "base/file.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {
namespace {

// A domain with hundreds of devices takes a tenth of this.
constexpr u64 kLargestStatus = 2 * kMiB;

std::string attribute(const char** attributes, std::string_view name) {
  for (; *attributes != nullptr; attributes += 2) {
    if (attributes[0] == name) return attributes[1];
  }
  return "";
}

class StatusReader {
 public:
  void begin(const char* name, const char** attributes) {
    enter(name, attributes);
    text_.clear();
    if (path_ == "/domstatus") status.pid = parse_number(attribute(attributes, "pid")).value_or(0);
    if (is_at("metadata/kubevirt") && attribute(attributes, "xmlns") == "http://kubevirt.io")
      status.is_of_kubevirt = true;
    if (is_at(kProject)) status.project = attribute(attributes, "uuid");
    if (is_at("devices/disk/target")) disk_ = attribute(attributes, "dev").substr(0, kLongestWords);
  }

  void add_text(std::string_view text) { text_ += text; }

  void end(std::string_view name) {
    if (is_at("metadata/{nova}instance/{nova}name")) status.instance_name = text_;
    if (is_at(kProject) && !text_.empty() && text_ != "N/A") status.project = text_;
    if (is_at("devices/disk") && !limits_.empty())
      status.disk_limits.push_back(disk_ + std::exchange(limits_, ""));
    path_.resize(open_.back().length_before);
    open_.pop_back();
    if (is_at("devices/disk/iotune") && contains(name, "_sec") && limits_.size() < kLongestWords &&
        parse_number(text_) > 0U)
      limits_ += fmt::format(" {}={}", name, text_);
  }

  DomainStatus status;

 private:
  static constexpr std::string_view kProject = "metadata/{nova}instance/{nova}owner/{nova}project";

  static constexpr size_t kLongestWords = 256;

  struct Element {
    size_t length_before = 0;                  // of the path
    std::optional<std::string> nova_prefix{};  // "nova:" as a rule; empty for the default namespace
  };

  // Expat could resolve the prefixes, but it would copy a namespace into every name. A small file
  // can make gigabytes of that. Nova has had the versions 1.0 and 1.1 of its namespace.
  void enter(std::string_view name, const char** attributes) {
    Element element{path_.size(), open_.back().nova_prefix};
    for (; *attributes != nullptr; attributes += 2) {
      const std::string_view key = attributes[0];
      if (key.size() < kLongestWords && (key == "xmlns" || key.starts_with("xmlns:")) &&
          std::string_view(attributes[1]).starts_with("http://openstack.org/xmlns/libvirt/nova/"))
        element.nova_prefix = key == "xmlns" ? "" : std::string(key.substr(6)) + ":";
    }
    const size_t local = name.find(':') + 1;
    path_ += name.substr(0, local) == element.nova_prefix
                 ? "/{nova}" + std::string(name.substr(local))
                 : "/" + std::string(name);
    open_.push_back(std::move(element));
  }

  bool is_at(std::string_view place) const {
    constexpr std::string_view kDomain = "/domstatus/domain/";
    return path_.starts_with(kDomain) && std::string_view(path_).substr(kDomain.size()) == place;
  }

  std::string path_;
  std::vector<Element> open_{Element{}};
  std::string text_;
  std::string disk_;
  std::string limits_;
};

// Whoever started the process may have made its files, and we are root. So this follows no link,
// and opens nothing but a regular file.
std::string file_in_root_of(u32 pid, std::string_view path) {
  File place(open(fmt::format("/proc/{}/root", pid).c_str(), O_PATH | O_CLOEXEC), "");
  for (const std::string_view part : split(path, '/'))
    place = File(
        openat(place.descriptor(), std::string(part).c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC), "");
  if (!place || !place.is_regular() || place.size() > kLargestStatus) return "";
  // It may grow meanwhile, and a lease on it would block an ordinary open.
  const File file(open(fmt::format("/proc/self/fd/{}", place.descriptor()).c_str(),
                       O_RDONLY | O_NONBLOCK | O_CLOEXEC),
                  "");
  std::string text(std::min(place.size(), kLargestStatus), '\0');
  text.resize(
      static_cast<size_t>(std::max<ssize_t>(read(file.descriptor(), text.data(), text.size()), 0)));
  return text;
}

}  // namespace

std::optional<DomainStatus> parse_domain_status(std::string_view xml) {
  // libvirt writes no DOCTYPE, whose entities could make a small file large, and no UTF-16.
  if (contains(xml, "<!DOCTYPE") || contains(xml, std::string_view("\0", 1))) return std::nullopt;
  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate(nullptr),
                                                                       XML_ParserFree);
  StatusReader reader;
  XML_SetUserData(parser.get(), &reader);
  XML_SetElementHandler(
      parser.get(),
      [](void* self, const char* name, const char** attributes) {
        static_cast<StatusReader*>(self)->begin(name, attributes);
      },
      [](void* self, const char* name) { static_cast<StatusReader*>(self)->end(name); });
  XML_SetCharacterDataHandler(parser.get(), [](void* self, const char* text, int size) {
    static_cast<StatusReader*>(self)->add_text({text, static_cast<size_t>(size)});
  });
  if (XML_Parse(parser.get(), xml.data(), static_cast<int>(xml.size()), 1) != XML_STATUS_OK ||
      reader.status.pid == 0)
    return std::nullopt;
  return reader.status;
}

// The file is looked for where QEMU would see it, since libvirt may run in a container, as may we.
// The second folder is that of a libvirt without root, as KubeVirt sets it up.
std::optional<DomainStatus> domain_status_of(u32 pid, const std::string& name) {
  if (name.empty() || contains(name, "/")) return std::nullopt;
  for (const char* folder : {"run/libvirt/qemu", "run/libvirt/qemu/run"}) {
    auto status = parse_domain_status(file_in_root_of(pid, fmt::format("{}/{}.xml", folder, name)));
    // Any process can put a domain's name on its command line.
    if (status && is_pid_of(status->pid, pid)) return status;
  }
  return std::nullopt;
}

void read_vmm_disk_limits(u32 pid, VmSetup& setup) {
  constexpr size_t kMostDisks = 8;
  auto status = domain_status_of(pid, guest_name_of(pid));
  if (!status) return;
  setup.vmm_disk_limits = std::move(status->disk_limits);
  setup.vmm_disk_limits.resize(std::min(setup.vmm_disk_limits.size(), kMostDisks));
}

}  // namespace kvmscope
