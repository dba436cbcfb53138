// The tracker, with the events that go in beside the exits that come out. Times are microseconds,
// and the expected figures can be worked out from the lines by hand.
#include <random>

#include "catch.hpp"
#include "story.hpp"

namespace kvmscope {
namespace {

using Lines = std::vector<std::string>;

// "THREAD REASON [DETAIL]: PHASE TIME...", leaving out the phases that took no time.
Lines exits_in(std::string_view story) {
  const auto pipeline = pipeline_for(story);
  Lines lines;
  for (const Exit& exit : exits_of(*pipeline)) {
    const ExitSummary summary = pipeline->names().summarize(exit);
    std::string line =
        fmt::format("{} {}{}{}:", exit.vcpu.thread, exit.was_logged ? summary.reason : "stand-in",
                    summary.detail.value.empty() ? "" : " ", summary.detail.value);
    for (const Phase phase : kPhases) {
      if (exit.is_timed && exit.phases[phase] > 0)
        line += fmt::format(" {} {}", kPhaseWords[phase].name, exit.phases[phase] / kMicrosecond);
    }
    lines.push_back(exit.is_timed ? line : line + " not timed");
  }
  return lines;
}

TEST_CASE("an exit is paired with the next entry of its own thread") {
  CHECK(exits_in(R"(
    10 7 kvm_exit: reason CPUID rip 0x1000
    12 8 kvm_exit: reason MSR_READ rip 0x2000
    13 8 kvm_msr: msr_read 1b = 0x0
    15 8 kvm_entry: vcpu 0
    30 7 kvm_entry: vcpu 0
  )") == Lines{"8 MSR_READ 0x1b:R: kernel 3", "7 CPUID: kernel 20"});
}

TEST_CASE("an exit without its entry is counted and not timed") {
  CHECK(exits_in(R"(
     5 7 kvm_entry: vcpu 0
    10 7 kvm_exit: reason CPUID rip 0x1000
    20 7 kvm_exit: reason VMCALL rip 0x1002
    24 7 kvm_entry: vcpu 0
    30 7 kvm_exit: reason HLT rip 0x1005
  )") == Lines{"7 CPUID: not timed", "7 VMCALL: kernel 4", "7 HLT: not timed"});
}

TEST_CASE("no exit is timed across lost events") {
  CHECK(exits_in(R"(
    10 7 kvm_exit: reason CPUID rip 0x1000
    CPU:0 [LOST 2 EVENTS]
    90 7 kvm_entry: vcpu 0
    95 7 kvm_exit: reason VMCALL rip 0x1002
    97 7 kvm_entry: vcpu 0
  )") == Lines{"7 CPUID: not timed", "7 VMCALL: kernel 2"});
}

TEST_CASE("a sleep in the VMM is its time, and the wait for a CPU after it is not") {
  CHECK(exits_in(R"(
     0 7 kvm_exit: reason IO_INSTRUCTION rip 0x1000
     1 7 kvm_pio: pio_write at 0x3f8 size 1 count 1 val 0x41
     2 7 kvm_userspace_exit: reason KVM_EXIT_IO (2)
     5 7 sched_switch: prev_comm=vmm prev_pid=7 prev_prio=120 prev_state=S ==> next_comm=x next_pid=9
    20 9 sched_wakeup: comm=vmm pid=7 prio=120 target_cpu=000
    24 9 sched_switch: prev_comm=x prev_pid=9 prev_prio=120 prev_state=S ==> next_comm=vmm next_pid=7
    26 7 kvm_fpu: load
    27 7 kvm_entry: vcpu 0
  )") == Lines{"7 IO_INSTRUCTION 0x3f8:W: kernel 3 user 20 runqueue 4"});
}

TEST_CASE("a halt is logged at its end, and a wait for a CPU is cut out of it") {
  CHECK(exits_in(R"(
      0 7 kvm_exit: reason HLT rip 0x1000
     12 7 sched_switch: prev_comm=vmm prev_pid=7 prev_prio=120 prev_state=S ==> next_comm=x next_pid=9
     90 9 sched_wakeup: comm=vmm pid=7 prio=120 target_cpu=000
    100 9 sched_switch: prev_comm=x prev_pid=9 prev_prio=120 prev_state=S ==> next_comm=vmm next_pid=7
    102 7 kvm_vcpu_wakeup: wait time 100000 ns, polling valid
    103 7 kvm_entry: vcpu 0
  )") == Lines{"7 HLT: kernel 3 halted 90 runqueue 10"});
}

TEST_CASE("the most telling detail explains an exit, and an injection does not") {
  CHECK(exits_in(R"(
     0 7 kvm_exit: reason EPT_VIOLATION rip 0x1000
     1 7 kvm_page_fault: vcpu 0 rip 0x1000 address 0xfe003004 error_code 0x182
     2 7 kvm_mmio: mmio write len 4 gpa 0xfe003004 val 0x1
     3 7 kvm_entry: vcpu 0
    10 7 kvm_exit: reason INTERRUPT_WINDOW rip 0x1004
    11 7 kvm_inj_virq: IRQ 0x30
    12 7 kvm_entry: vcpu 0
  )") == Lines{"7 EPT_VIOLATION 0xfe003004:W: kernel 3", "7 INTERRUPT_WINDOW: kernel 2"});
}

TEST_CASE("a thread id that is used again starts afresh") {
  CHECK(exits_in(R"(
    10 7 kvm_exit: reason HLT rip 0x1000
    20 7 sched_process_exit: comm=vmm pid=7 prio=120
    90 7 kvm_entry: vcpu 0
    95 7 kvm_exit: reason CPUID rip 0x1000
    96 7 kvm_entry: vcpu 0
  )") == Lines{"7 HLT: not timed", "7 CPUID: kernel 1"});
}

TEST_CASE("an entry that fails with no exit arrives as a stand-in") {
  CHECK(exits_in(R"(
    10 7 kvm_exit: reason CPUID rip 0x1000
    11 7 kvm_entry: vcpu 0
    12 7 kvm_userspace_exit: reason KVM_EXIT_FAIL_ENTRY (9)
  )") == Lines{"7 CPUID: kernel 1", "7 stand-in: not timed"});
}

// Under the sanitizers this guards against a use after free too.
TEST_CASE("a thread is still switched after its end, and its id is used again") {
  CHECK(exits_in(R"(
     1 0 sched_wakeup: vmm:7 [120] CPU:000
     5 7 kvm_entry: vcpu 0
    10 7 kvm_exit: reason HLT rip 0x1000
    12 7 sched_switch: vmm:7 [120] R ==> other:9 [120]
    13 9 sched_switch: other:9 [120] R ==> vmm:7 [120]
    20 7 sched_process_exit: comm=vmm pid=7 prio=120
    22 7 sched_switch: vmm:7 [120] R ==> other:9 [120]
    30 9 task_newtask: pid=7 comm=other clone_flags=0 oom_score_adj=0
    40 9 sched_switch: other:9 [120] R ==> third:8 [120]
  )") == Lines{"7 HLT: not timed"});
}

TEST_CASE("no order of events makes or loses time") {
  constexpr auto kEvents = std::to_array<std::string_view>({
      "7 kvm_exit: reason HLT rip 0x1000",
      "7 kvm_exit: reason IO_INSTRUCTION rip 0x1000",
      "7 kvm_entry: vcpu 0",
      "7 kvm_userspace_exit: reason KVM_EXIT_IO (2)",
      "7 kvm_fpu: load",
      "7 kvm_fpu: unload",
      "7 kvm_vcpu_wakeup: wait time 90000 ns, polling valid",
      "7 sched_switch: vmm:7 [120] R ==> other:9 [120]",
      "7 sched_switch: vmm:7 [120] S ==> other:9 [120]",
      "9 sched_switch: other:9 [120] R ==> vmm:7 [120]",
      "9 sched_wakeup: vmm:7 [120] CPU:000",
  });
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::string story = "0 7 kvm_entry: vcpu 0\n";
    u64 now = 0;
    for (u64 steps = 1 + random() % 400; steps > 0; --steps)
      story +=
          fmt::format("{} {}\n", now += 1 + random() % 50, kEvents.at(random() % kEvents.size()));
    for (const Exit& exit : exits_of(*pipeline_for(story))) {
      u64 time = 0;
      for (const Phase phase : kPhases) time += exit.phases[phase];
      if (exit.is_timed) REQUIRE(time == exit.duration);
    }
    u64 time = 0;
    const Report report = report_for(story);
    for (const AccountRow& row : report.accounts.at(0).rows) time += row.time;
    REQUIRE(time == now * kMicrosecond);
  }
}

}  // namespace
}  // namespace kvmscope
