#include "reports/account/disk_words.hpp"

#include "base/text.hpp"
#include "reports/account/limit_words.hpp"
#include "reports/account/row_words.hpp"
#include "reports/common/text_layout.hpp"

namespace kvmscope {
namespace {

// Null unless the device serves just one of the VM's disks.
const DiskUse* use_of(const std::string& device, const VmAccount& account) {
  const auto is_on_it = [&device](const DiskUse& disk) {
    return disk.requests > 0 &&
           (disk.name == device || std::ranges::count(disk.devices, device) > 0);
  };
  return std::ranges::count_if(account.disks, is_on_it) == 1
             ? &*std::ranges::find_if(account.disks, is_on_it)
             : nullptr;
}

std::string slow_disk_in_words(const Loss& loss, const VmAccount& account) {
  const DiskUse* use = use_of(loss.culprit, account);
  if (use == nullptr || !use->layer(DiskLayer::device)) {
    // Its requests were timed, and only the disk's figures are not at hand.
    if (loss.row.cause == WaitCause::disk)
      return "waiting for its disk" +
             (loss.culprit.empty() ? "" : ": " + loss.culprit + " is slow");
    return blocked_in_words(loss.row) +
           (loss.culprit.empty() ? pressure_in_words(account, &HostSample::io_pressure, "I/O")
                                 : ", most likely for " + loss.culprit);
  }
  const DiskUse::Times& times = *use->layer(DiskLayer::device);
  return fmt::format("waiting for its disk: {} takes {} a request, p99 {}", loss.culprit,
                     format_duration(times.mean), format_duration(times.p99));
}

std::string or_the_disk(const std::string& disk) { return disk.empty() ? "the host's disk" : disk; }

}  // namespace

std::string disk_loss_in_words(const Loss& loss, const VmAccount& account) {
  const Blamed& blamed = loss.row.blamed;
  switch (loss.problem) {
    case Problem::disk_contention:
      return fmt::format("waiting for its disk, behind the requests of {} on {}", holder_of(loss),
                         or_the_disk(blamed.disk));
    case Problem::disk_limit:
      if (loss.culprit.empty()) return "waiting for its disk, whose requests io.max held back";
      return fmt::format("waiting for its disk: io.max allows {} on {} for {}", blamed.setting,
                         blamed.disk, limited_in_words(blamed));
    case Problem::vmm_throttle:
      return fmt::format(
          "waiting for its disk: the VMM's own throttle held its requests to {} until a timer{}",
          or_the_disk(blamed.disk),
          account.vmm_disk_limits.empty() ? ""
                                          : "; libvirt's iotune has " + setting_of(loss, account));
    default:
      return slow_disk_in_words(loss, account);
  }
}

std::string step_against_disk_loss(const Loss& loss, const VmAccount& account) {
  const AccountRow& row = loss.row;
  if (loss.problem == Problem::vmm_throttle)
    return "raise the disk's limits in the VMM" + way_to_raise(loss, account);
  if (loss.problem == Problem::disk_limit) {
    return loss.culprit.empty()
               ? "raise io.max of its cgroup, or its share under io.cost or io.latency"
               : "raise io.max of the cgroup " + loss.culprit + way_to_raise(loss, account);
  }
  if (loss.problem == Problem::disk_contention) {
    const std::string way = way_to_limit_culprit(loss);
    return fmt::format("limit {} with io.max{}, or move the VM's disk off {}",
                       loss.culprit.empty() ? "the others" : loss.culprit,
                       way.empty() ? "" : " (" + way + ")", or_the_disk(row.blamed.disk));
  }
  if (loss.culprit.empty()) {
    return fmt::format("check the latency of its disk on the host{}{}",
                       row.state == State::halted ? ": the guest only looks idle"
                                                  : ", and let an I/O thread do that I/O",
                       std::ranges::count(account.unseen, Unseen::disk) > 0
                           ? "; kvmscope record --capture host names the disk"
                           : "");
  }
  const bool is_mount = loss.culprit == join(account.hidden_mounts, " or ");
  return fmt::format("check {} {}, or move the VM's disk to a faster one",
                     is_mount ? "what serves" : "the health and the load of", loss.culprit);
}

std::vector<std::string> disk_lines(const VmAccount& account) {
  constexpr size_t kMostDisks = 8;
  constexpr std::array kHeadings{"in the VMM", "held by a limit", "queued", "in the device",
                                 "in all"};
  std::vector<std::string> lines;
  for (const DiskUse& disk :
       std::span(account.disks).first(std::min(account.disks.size(), kMostDisks))) {
    lines.push_back(printable(
        fmt::format("  Disk {}{}: {}{}", disk.name,
                    disk.devices.empty() ? "" : ", on " + join(disk.devices, " and "),
                    count_of(disk.requests, "request"),
                    disk.own_requests > 0
                        ? fmt::format(", and {} of the VMM's own", format_count(disk.own_requests))
                        : "")));
    if (disk.requests == 0) continue;
    std::array<std::string, 3> rows{"        ", "    mean", "    p99 "};
    for (size_t layer = 0; layer < kHeadings.size(); ++layer) {
      const std::string_view heading =
          disk.is_mount && layer == static_cast<size_t>(DiskLayer::device) ? "in the mount"
                                                                           : kHeadings[layer];
      const auto& times = disk.layers[layer];
      const size_t width = std::max<size_t>(heading.size(), 7) + 2;
      rows[0] += fmt::format("{:>{}}", heading, width);
      rows[1] += fmt::format("{:>{}}", times ? format_duration(times->mean) : "-", width);
      rows[2] += fmt::format("{:>{}}", times ? format_duration(times->p99) : "-", width);
    }
    lines.insert(lines.end(), rows.begin(), rows.end());
  }
  if (account.disks.size() > kMostDisks)
    lines.push_back(fmt::format("  And {}, which --json lists.",
                                count_of(account.disks.size() - kMostDisks, "quieter disk")));
  return lines;
}

// The disk is at work for most of the time, and no vCPU is.
std::string bounding_disk_in_words(const VmAccount& account) {
  if (account.disks.empty()) return "";
  const DiskUse& disk = account.disks.front();
  u64 length = 0;
  for (const VcpuAccountRows& vcpu : account.vcpus) {
    length = std::max(length, vcpu.observed);
    if (time_in(State::guest, vcpu.rows) > disk.busy) return "";
  }
  if (2 * disk.busy < length) return "";
  return fmt::format(" It kept {} busy for {} of the time, so that disk is what bounds it.",
                     disk.name, rough_share(std::min(disk.busy, length), length));
}

}  // namespace kvmscope
