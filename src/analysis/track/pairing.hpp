// Pairs each kvm_exit with its thread's next kvm_entry, and gathers what happened between them. It
// knows nothing of the scheduler. Each vCPU is in one of two states:
//
//                       kvm_exit
//      +----------+ --------------> +---------+ --+  details, emulations and returns to the VMM
//      | in guest |                 | in exit |   |  add to the open exit
//      +----------+ <-------------- +---------+ <-+
//                      kvm_entry:        |
//                  closed and timed      +--> a second kvm_exit, the thread's end or the trace's:
//                                             closed, and counted but not timed
//
// An exit that a gap on any CPU has touched is also counted but not timed, since the gap may hide
// an entry and another exit. tests/unit/tracker_test.cpp shows events beside the exits they make.
#pragma once

#include "analysis/track/exit_details.hpp"
#include "analysis/track/vcpu_table.hpp"

namespace kvmscope {

class Pairing {
 public:
  // `sink` is that of the current call.
  Pairing(const Decoder& decoder, ThreadDirectory& directory, VcpuTable& vcpus, GapLedger& gaps,
          Coverage& coverage, ExitSink* const& sink)
      : architecture_(decoder.architecture()),
        reasons_(decoder.reasons()),
        details_(decoder),
        directory_(directory),
        vcpus_(vcpus),
        gaps_(gaps),
        coverage_(coverage),
        sink_(sink) {}

  void on_exit(const Event& event);
  void on_entry(const Event& event);
  void on_detail(const Event& event);
  // For the other kinds that belong to an exit.
  void on_rarer_event(const Event& event);
  // These two are in pairing_failures.cpp.
  void on_emulation(const Event& event);
  void on_return_to_vmm(const Event& event);

  // Whether the vCPU is in an exit that no gap has touched.
  bool is_in_unbroken_exit(const Vcpu& vcpu) const {
    return vcpu.exit.was_logged && vcpu.exit.time >= gaps_.end();
  }
  void close_without_entry(Vcpu& vcpu, u64 time, bool guest_ran_again);

 private:
  // A gap on another CPU does not part an exit from what follows it on its own CPU.
  bool belongs_to_exit(const Event& event, const Vcpu& vcpu) const {
    const Exit& exit = vcpu.exit;
    return is_in_unbroken_exit(vcpu) ||
           (exit.was_logged && event.cpu == exit.cpu && exit.time >= gaps_.end_on(exit.cpu));
  }
  void open(Vcpu& vcpu, const Event& event);
  void close_before_exit(Vcpu& vcpu, const Event& event);
  void time_exit(Vcpu& vcpu, const Event& entry);
  void close(Vcpu& vcpu);
  static void reset(Exit& exit);
  void adopt_early_details(Vcpu& vcpu);
  void on_detail_outside_exit(Vcpu* vcpu, const Event& event);
  void on_echoing_detail(const Event& event);
  Vcpu* find_or_open_echoed(const Event& event, const Event::Exit& echo, bool was_echoed);
  void begin_failure(Vcpu& vcpu, const Event::Emulation& emulation);
  [[gnu::noinline]] void deliver_failure(Vcpu& vcpu);

  const Architecture& architecture_;
  const Reasons& reasons_;
  ExitDetails details_;
  ThreadDirectory& directory_;
  VcpuTable& vcpus_;
  GapLedger& gaps_;
  Coverage& coverage_;
  ExitSink* const& sink_;
};

}  // namespace kvmscope
