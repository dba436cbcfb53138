#include "analysis/findings/costly_pattern.hpp"

namespace kvmscope {
namespace {

constexpr u64 kLeastPerSecond = 1000;
constexpr u64 kLeastPercent = 10;

struct Words {
  std::string_view name;
  std::string_view what;
  std::string_view advice;
};

constexpr std::string_view kUseParavirtualClock =
    "Let the guest use the TSC or a paravirtual clock: kvm-clock for Linux (see its "
    "current_clocksource), hv-time for Windows (and unset useplatformclock).";

// In the order of PatternWatch::Pattern.
constexpr std::array<Words, PatternWatch::kPatternCount> kWords{{
    {},
    {"acpi_pm_timer", "polls the ACPI PM timer", kUseParavirtualClock},
    {"hpet", "polls the HPET counter", kUseParavirtualClock},
    {"serial", "drives a serial port byte by byte",
     "Lower the guest's console log level, or move the console to virtio-console."},
    {"pit", "polls or reprograms the PIT",
     "Outside boot-time calibration, let the guest use the local APIC timer and kvm-clock."},
    {"rtc", "polls or services the RTC",
     "Windows uses the RTC as its tick unless it has hv-time and hv-stimer: enable those."},
    {"io_delay", "writes port 0x80 as a delay",
     "Boot a Linux guest with io_delay=none, or avoid the legacy driver that does this."},
}};

PatternWatch::PortMap make_port_map() {
  PatternWatch::PortMap map{};
  const auto mark = [&map](u64 first, u64 count, PatternWatch::Pattern pattern) {
    std::fill_n(&map.at(make_access(first, false)), 2 * count, pattern);
  };
  for (const u64 port : {0x608U, 0xb008U}) mark(port, 1, PatternWatch::kPmTimer);
  for (const u64 port : {0x3f8U, 0x2f8U, 0x3e8U, 0x2e8U}) mark(port, 8, PatternWatch::kSerial);
  mark(0x40, 4, PatternWatch::kPit);
  mark(0x61, 1, PatternWatch::kPit);
  mark(0x70, 2, PatternWatch::kRtc);
  mark(0x80, 1, PatternWatch::kPortDelay);
  return map;
}

}  // namespace

const PatternWatch::PortMap PatternWatch::kByPort = make_port_map();

void PatternWatch::report(u32 vm, const FindingContext& context,
                          std::vector<Finding>& findings) const {
  for (size_t pattern = kNone + 1; pattern < kPatternCount; ++pattern) {
    const u64 count = uses_[pattern].count;
    if (uses_[pattern].peak_rate < kLeastPerSecond || count * 100 < exits_ * kLeastPercent)
      continue;
    const Words& words = kWords[pattern];
    const std::string name = context.naming.threads().vm_label(vm);
    const u64 time = uses_[pattern].time;
    findings.push_back({"costly_pattern",
                        fmt::format("{} {}: {}, {} of its exits{}.", name, words.what,
                                    count_of(count, "exit"), format_share(count, exits_),
                                    time > 0 ? ", taking " + format_duration(time) : ""),
                        std::string(words.advice),
                        {{"vm", name},
                         {"pattern", std::string(words.name)},
                         {"count", count},
                         {"total_ns", time > 0 ? time : Value{}}}});
  }
}

}  // namespace kvmscope
