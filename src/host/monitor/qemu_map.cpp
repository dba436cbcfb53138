#include "host/monitor/qemu_map.hpp"

#include "base/text.hpp"

namespace kvmscope {

const std::vector<std::string>& map_commands() {
  static const std::vector<std::string> commands{"info mtree -f", "info pci"};
  return commands;
}

// QEMU prints a view for each device that can reach memory, in an order that changes. Only the two
// that the vCPUs see are kept, so that the text changes only when the map does.
QemuMap map_in(const MonitorAnswer& answer) {
  std::array<std::string, 2> views;
  std::string* view = nullptr;
  for (const std::string_view raw : split(answer.outputs.at(0), '\n')) {
    const std::string_view line = trim(raw);
    if (line.starts_with("FlatView")) view = nullptr;
    if (line.starts_with("AS \"memory\"")) view = &(views[0] = fmt::format("{}\n", line));
    if (line.starts_with("AS \"I/O\"")) view = &(views[1] = fmt::format("{}\n", line));
    if (view != nullptr && contains(line, "(prio")) *view += fmt::format("  {}\n", line);
  }
  if (!contains(views[0], "(prio")) {
    fail("its answer to `{}` is no map: {}", map_commands()[0],
         trim(split(answer.outputs[0], '\n')[0]).substr(0, 100));
  }
  QemuMap map{views[0] + views[1]};
  for (const std::string_view raw : split(answer.outputs.at(1), '\n')) {
    const std::string_view line = trim(raw);
    const bool is_bar = line.starts_with("BAR") && !line.starts_with("BAR6");  // that is the ROM
    if (is_bar && (contains(line, "0xffffffffffffffff") || contains(line, "not mapped")))
      map.awaits_firmware = true;
    if (is_bar || line.starts_with("Bus ") || line.starts_with("id ") ||
        contains(line, "PCI device"))
      map.text += fmt::format("{}{}\n", line.starts_with("Bus ") ? "" : "  ", line);
  }
  return map;
}

}  // namespace kvmscope
