#include "analysis/findings/findings.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostOfAKind = 20;

}  // namespace

void Findings::admit(const Exit& exit) {
  while (exit.slot >= vcpus_.size()) vcpus_.push_back(std::make_unique<Vcpu>());

  Vcpu& vcpu = *vcpus_[exit.slot];
  if (vcpu.who.life != exit.life) {
    conclude(vcpu);
    vcpu = {};
  }
  vcpu.who = exit;
  vcpu.active_life = exit.life;
  ++active_threads_;
  vcpu.vm = &vms_[exit.vm];
}

void Findings::conclude(Vcpu& vcpu) {
  if (std::exchange(vcpu.active_life, 0) == 0) return;
  vcpu.fatal.report(context_, found_);
  vcpu.loop.report(vcpu.who, context_, found_);
  vcpu.runqueue.report(vcpu.who, context_, found_);
}

void Findings::summarize(Report& report) {
  for (const auto& vcpu : vcpus_) conclude(*vcpu);
  for (auto& [vm, patterns] : std::exchange(vms_, {})) {
    report.vms.push_back(context_.naming.threads().vm_label(vm));
    patterns.report(vm, context_, found_);
  }
  report.vcpu_threads = std::exchange(active_threads_, 0);

  for (Finding& finding : std::exchange(report.findings, {})) found_.push_back(std::move(finding));
  for (const std::string_view kind : kFindingKinds) {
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
