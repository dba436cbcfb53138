// The loop detector, with one round of a guest's exits beside the verdict.
#include "base/text.hpp"
#include "catch.hpp"
#include "story.hpp"

namespace kvmscope {
namespace {

// Repeats the round for a second. In it, {} is the round's number. Each exit takes 40 microseconds,
// and the guest then runs for `guest_time`. Returns "stuck at RIP" or "healthy".
std::string verdict(std::string_view round, u64 guest_time) {
  std::string story;
  u64 number = 0;
  for (u64 time = 0; time < 1000000; ++number) {
    for (const std::string_view line : split(round, '\n')) {
      if (trim(line).empty()) continue;
      for (const std::string_view event : split(line, ';'))
        story += fmt::format("{} 7 {}\n", time, fmt::format(fmt::runtime(trim(event)), number));
      story += fmt::format("{} 7 kvm_entry: vcpu 0\n", time + 40);
      time += 40 + guest_time;
    }
  }
  for (const Finding& finding : report_for(story).findings) {
    if (finding.kind == FindingKind::stuck_loop) {
      return fmt::format("stuck at {:#x}",
                         std::get<facts::Loop>(finding.facts).places.front().rip.address);
    }
  }
  return "healthy";
}

TEST_CASE("a guest that polls one port and reads one value is stuck") {
  CHECK(verdict(R"(
    kvm_exit: reason IO_INSTRUCTION rip 0x1000; kvm_pio: pio_read at 0x1f7 size 1 count 1 val 0x80
  )",
                200) == "stuck at 0x1000");
}

TEST_CASE("a new value or a new page is progress") {
  CHECK(verdict(R"(
    kvm_exit: reason IO_INSTRUCTION rip 0x1000; kvm_pio: pio_read at 0x1f0 size 4 count 1 val {:#x}
  )",
                200) == "healthy");
  CHECK(verdict(R"(
    kvm_exit: reason EPT_VIOLATION rip 0x1000; kvm_page_fault: vcpu 0 address {:#x}000 error_code 0x2
  )",
                200) == "healthy");
}

TEST_CASE("a halt ends a loop") {
  CHECK(verdict(R"(
    kvm_exit: reason MSR_READ rip 0x1000; kvm_msr: msr_read 1b = 0x0
    kvm_exit: reason HLT rip 0x2000
  )",
                200) == "healthy");
}

TEST_CASE("a host interrupt that lands anywhere does not hide a loop") {
  CHECK(verdict(R"(
    kvm_exit: reason MSR_READ rip 0x1000; kvm_msr: msr_read 1b = 0x0
    kvm_exit: reason MSR_READ rip 0x1000; kvm_msr: msr_read 1b = 0x0
    kvm_exit: reason MSR_READ rip 0x1000; kvm_msr: msr_read 1b = 0x0
    kvm_exit: reason EXTERNAL_INTERRUPT rip 0x2{:x}
  )",
                100) == "stuck at 0x1000");
}

TEST_CASE("a guest that mostly runs does its work between the exits") {
  CHECK(verdict(R"(
    kvm_exit: reason MSR_READ rip 0x1000; kvm_msr: msr_read 1b = 0x0
  )",
                700) == "healthy");
}

}  // namespace
}  // namespace kvmscope
