#include "analysis/track/consoles.hpp"

#include "base/text_file.hpp"

namespace kvmscope {

void Consoles::show(ConsoleLine& line) {
  if (line.text.find('\x1b') == std::string::npos) {
    if (!line.text.empty()) reader_(line);
    return;
  }
  ConsoleLine plain = line;
  plain.text = without_decoration(line.text);
  if (!plain.text.empty()) reader_(plain);
}

void Consoles::see(const VcpuThread& vcpu, const Event& event) {
  // Linux cuts its own messages at this length.
  constexpr size_t kLongestLine = 1024;
  constexpr u64 kDivisorLatch = 0x80;
  const u64 address = access_address(event.detail.value);
  if (event.detail.signal == Signal::line_control) {
    ports_[{vcpu.vm, address - kLineControlOffset}].sets_speed =
        (event.detail.data & kDivisorLatch) != 0;
  }
  if (event.detail.signal != Signal::character) return;
  auto& [line, sets_speed] = ports_[{vcpu.vm, address}];
  const auto byte = static_cast<char>(event.detail.data);
  if (sets_speed || byte == '\0') return;
  const bool ends_line = byte == '\n' || byte == '\r';
  if (!ends_line) {
    if (line.text.empty()) line.start = event.time;
    line.vcpu = vcpu;
    line.port = address;
    line.end = event.time;
    line.text += byte;
  }
  if (!ends_line && line.text.size() < kLongestLine) return;
  show(line);
  line.text.clear();
}

void Consoles::show_unfinished(u32 vm) {
  for (auto port = ports_.lower_bound({vm, 0}); port != ports_.end() && port->first.first == vm;
       ++port)
    show(port->second.line);
}

void Consoles::end_lines() {
  for (auto& [key, port] : std::exchange(ports_, {})) show(port.line);
}

void Consoles::keep_vms(const std::set<u32>& running) {
  std::erase_if(ports_, [&](const auto& entry) { return !running.contains(entry.first.first); });
}

}  // namespace kvmscope
