#include "analysis/findings/lost_time.hpp"

#include "analysis/account/rows.hpp"
#include "analysis/account/verdict.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

// In a shorter trace, one slow exit would be a large share.
constexpr u64 kLeastLostTime = 100 * kMillisecond;
constexpr u64 kLeastWaitPercent = 20;

std::optional<Finding> runqueue_wait(const VmAccount& account, const VcpuAccountRows& vcpu,
                                     const FindingContext& context) {
  const u64 waited = time_in(State::runqueue, vcpu.rows);
  const u64 observed = vcpu.observed - time_in(State::unknown, vcpu.rows);
  if (waited < kLeastLostTime || u128{waited} * 100 < u128{observed} * kLeastWaitPercent)
    return std::nullopt;
  const AccountRow holder = main_holder(vcpu.rows).value_or(AccountRow{});
  const std::string culprit = holder_in_words(holder);
  std::string who = vcpu.vcpu ? fmt::format("vCPU {}", *vcpu.vcpu) : "A vCPU";
  who += " of " + account.vm;
  if (vcpu.thread) who += fmt::format(" (thread {})", *vcpu.thread);
  const auto same_cause = std::ranges::find_if(account.losses, [&](const Loss& loss) {
    return loss.row.state == State::runqueue && loss.row.cause == holder.cause &&
           loss.row.name == holder.name;
  });
  return Finding{
      "runqueue_wait",
      Severity::warning,
      fmt::format(
          "{} spent {} of its time waiting for a host CPU: {} in all, and up to {} in one exit.{}",
          who, format_share(waited, observed), format_duration(waited),
          format_duration(vcpu.longest_runqueue),
          culprit.empty() ? ""
          : holder.cause == WaitCause::throttled
              ? fmt::format(" For {} of that it was throttled, and the CPU was idle.",
                            rough_share(holder.time, waited))
              : fmt::format(" For {} of that, {} had the CPU.", rough_share(holder.time, waited),
                            culprit)),
      same_cause != account.losses.end() ? as_sentence(same_cause->next_step)
                                         : "Check the thread's pinning, its cgroup's CPU limit and "
                                           "what else runs there. This lists them: " +
                                               suggested_command("why", context.info),
      {{"vm", account.vm},
       {"vcpu", vcpu.vcpu ? Value{u64{*vcpu.vcpu}} : Value{}},
       {"kvm_id", vcpu.kvm_id ? Value{u64{*vcpu.kvm_id}} : Value{}},
       {"thread", vcpu.thread ? Value{u64{*vcpu.thread}} : Value{}},
       {"runqueue_ns", waited},
       {"observed_ns", observed},
       {"max_ns", vcpu.longest_runqueue},
       {"cause", text_or_null(name_of(holder.cause))},
       {"name", text_or_null(holder.name)},
       {"cause_ns", holder.time > 0 ? holder.time : Value{}}}};
}

Finding slow_vm(const VmAccount& account, const Loss& loss) {
  const AccountRow& row = loss.plain_row;
  // A healthy guest that boots, or runs on a slow host, keeps KVM and the VMM busy too.
  const bool is_work = row.state == State::kvm || row.state == State::vmm;
  // A sleep that no other thread ends is one that the VMM chose, and the guest may have asked for.
  const bool is_chosen = row.state == State::sleeping && row.cause != WaitCause::waker;
  const bool is_mild = is_chosen || row.is_paused || (is_work && row.time * 2 < account.observed);
  return {"slow_vm",
          is_mild ? Severity::note : Severity::warning,
          fmt::format("{} is slow. {}", account.vm, loss.plain_message),
          as_sentence(loss.next_step),
          {{"vm", account.vm},
           {"state", std::string(name_of(row.state))},
           {"cause", text_or_null(name_of(row.cause))},
           {"name", text_or_null(row.name)},
           {"reason", text_or_null(row.reason)},
           {"detail", text_or_null(row.detail.value)},
           {"ns", row.time},
           {"observed_ns", account.observed}}};
}

}  // namespace

void report_lost_time(const VmAccount& account, const FindingContext& context,
                      std::vector<Finding>& findings) {
  bool has_named_the_wait = false;
  for (const VcpuAccountRows& vcpu : account.vcpus) {
    auto finding = context.coverage.shows(Phase::runqueue) ? runqueue_wait(account, vcpu, context)
                                                           : std::nullopt;
    has_named_the_wait = has_named_the_wait || finding;
    if (finding) findings.push_back(std::move(*finding));
  }
  bool has_a_note = false;
  for (const Loss& loss : account.losses) {
    const State state = loss.row.state;
    if (loss.row.time < kLeastLostTime || state == State::unknown ||
        (state == State::runqueue && has_named_the_wait))
      continue;
    Finding finding = slow_vm(account, loss);
    if (finding.severity != Severity::note || !std::exchange(has_a_note, true))
      findings.push_back(std::move(finding));
  }
}

}  // namespace kvmscope
