#include "analysis/account/culprits.hpp"

#include "base/text.hpp"
#include "decoders/devices/emulated.hpp"
#include "model/cgroup_owner.hpp"

namespace kvmscope {
namespace {

// QEMU's names up to version 9.0, and from 9.1 on.
bool is_migration_thread(const HelperThread& thread) {
  return time_in(State::vmm, thread.rows) > 0 &&
         std::ranges::any_of(
             std::array{"live_migration", "multifdsend", "bg_snapshot", "postcopy/", "mig/src",
                        "mig/dst", "mig/snapshot"},
             [&thread](std::string_view start) { return thread.name.starts_with(start); });
}

bool is_slow(const DiskUse& disk) {
  const auto& device = disk.layer(DiskLayer::device);
  return device && device->mean >= threshold::kSlowRequest;
}

// For the cgroup whose limit was reached.
void add_limited(const std::string& cgroup, Blamed& named) {
  named.name = cgroup;
  const CgroupOwner owner = owner_of_cgroup(cgroup);
  // crun puts a container's processes and limits one level down.
  if (!owner || (cgroup != owner.cgroup && cgroup != owner.cgroup + "/container")) return;
  named.group = cgroup;
  named.owner = owner.label();
}

}  // namespace

std::string thread_name(u32 thread, const Comm& comm, const AccountContext& context) {
  // A switch names only the thread that leaves, so one that still had its CPU had no name yet.
  const Thread* later =
      comm[0] == 0 && context.timelines != nullptr ? context.timelines->find(thread) : nullptr;
  std::string name(until_nul({(later != nullptr ? later->comm : comm).data(), comm.size()}));
  if (name.empty() && thread != 0) name = context.names.threads().comm(thread);
  return name.empty() && thread != 0 ? fmt::format("thread {}", thread) : name;
}

Culprits::Culprits(const AccountContext& context, std::span<const VcpuLosses> vcpus,
                   const VmAccount& account)
    : context_(context),
      names_(context.names),
      account_(account),
      vm_(vcpus.front().vcpu.vm),
      pid_(vcpus.front().vcpu.pid) {
  if (const auto found = std::ranges::find_if(account.helpers, is_migration_thread);
      found != account.helpers.end())
    migration_thread_ = found->name;
  for (const VcpuLosses& losses : vcpus) {
    for (const auto& [line, time] : losses.lines) {
      if (line.detail_kind == Detail::mmio) mmio_addresses_.insert(access_address(line.detail));
    }
  }
}

Problem Culprits::problem_of(const Line& line) const {
  using enum Problem;
  Problem problem = line.problem;
  const auto trap_of = names_.architecture().trap_of;
  const bool is_fault =
      line.is_work && (problem == first_touch || problem == remapped || problem == dirty_logging);
  if (trap_of != nullptr && line.reason != Line::kNoReason && (problem == exits || is_fault)) {
    const Problem trap =
        trap_of(Reason::unpack(line.reason), line.detail_kind, line.detail, line.is_work);
    if (trap != none) problem = trap;
  }
  if (problem == swap && account_.host && account_.host->has_hit_memory_limit())
    return memory_limit;
  const bool may_be_migration = problem == paused || problem == snapshot ||
                                problem == dirty_logging || (problem == remapped && line.is_work);
  return may_be_migration && !migration_thread_.empty() ? migration : problem;
}

Blamed Culprits::blamed_for(const Line& line, const AccountRow& row) const {
  using enum Problem;
  const HostSetup& setup = context_.info.host_setup();
  if (const std::string_view fixed = culprit_of(row.problem); !fixed.empty())
    return {.name = std::string(fixed)};
  if (resource_of(row.problem) == "disk") return for_disk(line, row.problem);
  if (line.holder.cause != WaitCause::none) return name(line.holder);
  if (line.state == State::runqueue) return name(line.culprit);
  switch (row.problem) {
    case host_interrupts:
      if (line.culprit.cause == WaitCause::interrupt) return name(line.culprit);
      return line.is_work ? Blamed{} : Blamed{.name = row.reason + " " + row.detail.value};
    case memory_limit: {
      const VmSetup& own = setup.of(pid_);
      Blamed blamed{.setting = own.memory_limit != 0 ? format_size(own.memory_limit) : ""};
      add_limited(own.memory_cgroup, blamed);
      return blamed;
    }
    case swap:
      return {.name = account_.host && account_.host->end.swap_bytes > 0U
                          ? join(setup.swap_areas, " or ")
                          : ""};
    case migration:
      return {.name = migration_thread_};
    case snapshot:
      return {.name = thread_name(pid_, {}, context_)};
    case split_lock:
      if (line.subject == 0) return {};
      return {.name = std::string(
                  trim(hex(line.subject) + " " + names_.symbols().locate(line.subject)))};
    case vmm_busy:
    case vmm_wait:
    case exits:
      if (line.state == State::halted)
        return {.name = thread_name(line.held_thread, line.held_comm, context_),
                .cause = WaitCause::waker};
      if (row.problem == vmm_wait && line.culprit.cause == WaitCause::waker)
        return name(line.culprit);
      return for_exit(line, row);
    default:
      return {};
  }
}

Blamed Culprits::for_disk(const Line& line, Problem problem) const {
  const HostSetup& setup = context_.info.host_setup();
  const auto number = static_cast<u32>(line.subject);
  if (problem == Problem::disk_limit) {
    const auto& limits = setup.of(pid_).disk_limits;
    if (line.subject == 0 || line.subject > limits.size()) return {};
    const DiskLimit& limit = limits[number - 1];
    Blamed blamed{.disk = disk_name(limit.device, pid_, setup), .setting = limit.setting};
    add_limited(limit.cgroup, blamed);
    return blamed;
  }
  std::string disk = disk_name(number, pid_, setup);
  // A thread can also wait for another's requests, such as those of the file system's journal.
  if (number == 0 && line.culprit.cause != WaitCause::disk) {
    const auto slow = std::ranges::find_if(account_.disks, is_slow);
    if (slow != account_.disks.end() && std::ranges::count_if(account_.disks, is_slow) == 1)
      disk = slow->devices.size() == 1 ? slow->devices.front() : slow->name;
  }
  Blamed blamed =
      problem == Problem::disk_contention
          ? name(line.holder)
          : Blamed{.name =
                       problem == Problem::vmm_throttle ? thread_name(pid_, {}, context_) : disk};
  blamed.disk = disk;
  return blamed;
}

// A device's cost is spread over its registers, so the device is blamed where it is known.
Blamed Culprits::for_exit(const Line& line, const AccountRow& row) const {
  Blamed blamed{.name = std::string(trim(row.reason + " " + row.detail.value)),
                .group = row.reason};
  if (!names_.devices().is_access(line.detail_kind)) return blamed;
  Details details;
  details.set(line.detail_kind, line.detail);
  const auto pattern_of = names_.architecture().costly_pattern_of;
  if (const CostlyPattern* pattern = pattern_of != nullptr ? pattern_of(details) : nullptr)
    return {.name = std::string(pattern->name), .group = row.reason, .advice = pattern->advice};
  const EmulatedDevice* device = emulated_device_named(row.detail.name);
  if (device == nullptr && row.detail.name.empty() && line.detail_kind == Detail::mmio)
    device = emulated_device_at(access_address(line.detail), mmio_addresses_);
  if (device != nullptr)
    return {.name = std::string(device->name), .group = row.reason, .advice = device->advice};
  // A map's names are such as virtio-pci-common-virtio-blk+0x14.
  if (const size_t plus = row.detail.name.find('+'); plus != std::string::npos)
    blamed.name = row.detail.name.substr(0, plus);
  return blamed;
}

Blamed Culprits::name(const Culprit& who) const {
  Blamed named{.cause = who.cause, .is_real_time = who.is_real_time};
  if (who.cpu != kNoCpu) named.cpu = who.cpu;
  if (who.cause == WaitCause::vm) {
    named.is_own_vm = who.id == vm_;
    if (names_.threads().has_vm(who.id)) named.name = names_.threads().vm_label(who.id);
    if (!named.name.empty() && !named.is_own_vm)
      named.owner = names_.threads().vm_facts(who.id).platform.beside(named.name);
  } else if (who.cause == WaitCause::throttled) {
    const CpuLimits& limits = context_.info.limits();
    if (const auto limit = limits.find(who.id); limit != limits.end())
      add_limit(limit->second, named);
  } else if (who.cause == WaitCause::interrupt) {
    const std::string_view name = until_nul({who.comm.data(), who.comm.size()});
    named.name = who.id != 0 ? trim(fmt::format("irq {} {}", who.id - 1, name)) : name;
  } else {
    if (who.id != 0 || who.comm[0] != 0) named.name = thread_name(who.id, who.comm, context_);
    if (who.id != 0) named.thread = who.id;
    if (who.cgroup != 0) add_cgroup(context_.cgroups[who.cgroup], named);
  }
  return named;
}

// A cgroup that holds the VM too, as the root does, tells nothing.
void Culprits::add_cgroup(const std::string& cgroup, Blamed& named) const {
  std::string own = account_.host ? account_.host->end.unit_cgroup : "";
  if (account_.host && own.empty()) own = account_.host->end.cgroup;
  const auto holds_vm = [&own](const std::string& path) {
    return path == "/" || (own + "/").starts_with(path + "/");
  };
  if (holds_vm(cgroup)) return;
  named.group = cgroup;
  if (const CgroupOwner owner = owner_of_cgroup(cgroup); owner && !holds_vm(owner.cgroup))
    named.owner = owner.label();
}

void Culprits::add_limit(const CpuLimit& limit, Blamed& named) const {
  add_limited(limit.cgroup, named);
  named.quota = limit.quota;
  named.period = limit.period;
  const u64 before = limit.at(context_.span.start).periods;
  named.throttled_periods = std::max(before, limit.from(context_.span.end).periods) - before;
}

}  // namespace kvmscope
