#include "analysis/findings/findings.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostOfAKind = 20;

// The gravest first.
constexpr std::array<std::string_view, 5> kOrder{"fatal_exit", "stuck_loop", "emulation_failure",
                                                 "runqueue_wait", "costly_pattern"};

}  // namespace

void Findings::admit(const Exit& exit) {
  if (exit.slot >= vcpus_.size()) vcpus_.resize(exit.slot + 1);
  if (exit.vm >= vms_.size()) vms_.resize(exit.vm + 1);
  Vcpu& vcpu = vcpus_[exit.slot];
  if (!vcpu.made(exit)) {
    conclude(vcpu);
    vcpu = {};
  }
  vcpu.who = exit;
  vcpu.is_active = true;
  ++active_threads_;
  active_vms_.push_back(exit.vm);
}

void Findings::conclude(Vcpu& vcpu) {
  if (!std::exchange(vcpu.is_active, false)) return;
  vcpu.fatal.report(context_, found_);
  vcpu.loop.report(vcpu.who, context_, found_);
  vcpu.runqueue.report(vcpu.who, context_, found_);
}

void Findings::summarize(Report& report) {
  for (Vcpu& vcpu : vcpus_) conclude(vcpu);
  std::sort(active_vms_.begin(), active_vms_.end());
  active_vms_.erase(std::unique(active_vms_.begin(), active_vms_.end()), active_vms_.end());
  for (const u32 vm : std::exchange(active_vms_, {})) {
    report.vms.push_back(context_.naming.threads().vm_label(vm));
    vms_[vm].report(vm, context_, found_);
  }
  report.vcpu_threads = std::exchange(active_threads_, 0);

  for (Finding& finding : std::exchange(report.findings, {})) found_.push_back(std::move(finding));
  for (const std::string_view kind : kOrder) {
    size_t count = 0;
    for (const Finding& finding : found_) {
      if (finding.kind == kind && ++count <= kMostOfAKind) report.findings.push_back(finding);
    }
    if (count <= kMostOfAKind) continue;
    report.warnings.push_back(
        {"too_many_findings", fmt::format("only {} of {} {} findings are shown. Narrow the report "
                                          "with --where vm=NAME",
                                          kMostOfAKind, count, kind)});
  }
  found_.clear();
}

}  // namespace kvmscope
