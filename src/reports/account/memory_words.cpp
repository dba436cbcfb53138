#include "reports/account/memory_words.hpp"

#include "base/text.hpp"
#include "reports/account/limit_words.hpp"
#include "reports/account/row_words.hpp"

namespace kvmscope {
namespace {

struct TakerWords {
  Problem problem;
  std::string_view deed;  // follows "pages that"
  std::string_view step;
};
constexpr auto kTakers = std::to_array<TakerWords>({
    {Problem::ksm, "KSM had merged",
     "keep KSM off this VM with mem-merge=off or libvirt's nosharepages, or write 0 to "
     "/sys/kernel/mm/ksm/run"},
    {Problem::compaction, "the host's compaction had moved",
     "set vm.compaction_proactiveness to 0, or back the guest with reserved huge pages"},
    {Problem::khugepaged, "khugepaged had gathered into huge ones",
     "back the guest with reserved huge pages, or raise khugepaged's scan_sleep_millisecs"},
    {Problem::numa_balancing, "NUMA balancing had unmapped",
     "bind the VM to a node with virsh numatune, or set kernel.numa_balancing to 0"},
    {Problem::balloon, "its balloon had given back to the host",
     "stop resizing its balloon, and turn free page reporting off if the guest needs those pages "
     "again"},
    {Problem::dirty_logging, "KVM had write-protected to log them",
     "see whether it is being migrated, or whether its dirty rate is being measured"},
    {Problem::remapped, "the host had taken away or write-protected",
     "see whether it is being migrated, or whether KSM, compaction or NUMA balancing works on its "
     "memory"},
});

const TakerWords& words_for(Problem problem) {
  return *std::ranges::find(kTakers.begin(), kTakers.end() - 1, problem, &TakerWords::problem);
}

std::string wait_in_words(const AccountRow& row) {
  if (row.is_work) return "in faults on pages that the host had reclaimed";
  return row.cause == WaitCause::page ? "waiting for pages, while it looked idle"
                                      : blocked_in_words(row);
}

std::optional<u64> swapped_out(const VmAccount& account) {
  return account.host ? std::max(account.host->start.swap_bytes, account.host->end.swap_bytes)
                      : std::nullopt;
}

}  // namespace

std::string memory_loss_in_words(const Loss& loss, const VmAccount& account) {
  const AccountRow& row = loss.row;
  if (loss.problem == Problem::first_touch)
    return fmt::format("in {}, most likely for the first touch of its memory", in_exits(row));
  if (loss.problem == Problem::memory_limit || loss.problem == Problem::swap) {
    const u64 swapped = swapped_out(account).value_or(0);
    const bool has_limit = loss.problem == Problem::memory_limit && !loss.culprit.empty();
    return wait_in_words(row) +
           (has_limit ? fmt::format(": {} may use only {}", limited_in_words(row.blamed),
                                    row.blamed.setting)
                      : "") +
           (swapped == 0
                ? pressure_in_words(account, &HostSample::memory_pressure, "memory")
                : fmt::format(", and {} of its memory is swapped out{}", format_size(swapped),
                              has_limit || loss.culprit.empty() ? "" : " to " + loss.culprit));
  }
  if (!row.is_work && loss.problem == Problem::remapped) return blocked_in_words(row);
  return fmt::format("on pages that {}", words_for(loss.problem).deed);
}

std::string step_against_memory_loss(const Loss& loss, const VmAccount& account) {
  if (loss.problem == Problem::first_touch)
    return "back the guest with huge pages, or allocate its memory beforehand";
  if (loss.problem == Problem::memory_limit)
    return "raise memory.high or memory.max of " +
           (loss.culprit.empty() ? "its cgroup" : "the cgroup " + loss.culprit) +
           way_to_raise(loss, account);
  if (loss.problem != Problem::swap) return std::string(words_for(loss.problem).step);
  if (swapped_out(account) == 0U) {
    return "none of its private memory is in swap, so check the file, the shared memory or the "
           "userfaultfd handler that supplies its pages";
  }
  return "free memory on the host or in the VM's cgroup, or lock the guest's memory in";
}

}  // namespace kvmscope
