#include "record/targets/vm_births.hpp"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/clocks.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/vms/vm_facts.hpp"

namespace kvmscope {
namespace {

// The rings overflow long before their reader is this many VMs behind.
constexpr size_t kMostBirths = 256;

File open_uevents() {
  constexpr u32 kFromTheKernel = 1;
  File file(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT),
            "uevents");
  const sockaddr_nl address{AF_NETLINK, 0, 0, kFromTheKernel};
  if (bind(file.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return {};
  return file;
}

// The thread that has created a VM, or 0 if the message is about something else.
u32 creator_in(std::string_view message) {
  constexpr std::string_view kLabel = "PID=";
  const auto parts = split(message, '\0');
  const auto id = std::ranges::find_if(parts, [&](auto part) { return part.starts_with(kLabel); });
  if (id == parts.end() || !parts.front().ends_with("/misc/kvm") ||
      std::ranges::count(parts, "EVENT=create") == 0)
    return 0;
  return static_cast<u32>(parse_number(id->substr(kLabel.size())).value_or(0));
}

std::optional<VmBirth> look_at_new_vm(u32 pid) {
  const auto start_time = process_start_time(pid);
  if (!start_time) return std::nullopt;
  VmBirth birth{pid, guest_name_of(pid)};
  for (const u32 thread : threads_of(pid)) {
    if (auto status = thread_status(thread)) birth.threads.emplace(thread, std::move(*status));
  }
  const auto main = birth.threads.find(pid);
  if (main == birth.threads.end() || main->second.start_time != start_time) return std::nullopt;
  birth.seen_at = monotonic_now();
  birth.facts = vm_facts_of(pid);
  // Its vCPUs are still being created, so a count would be too low.
  birth.facts.vcpus = 0;
  return birth;
}

}  // namespace

VmBirths::VmBirths() : announcements_(open_uevents()) {}

void VmBirths::receive() {
  std::array<char, 4 * kKiB> message{};
  const ssize_t size = recv(announcements_.descriptor(), message.data(), message.size(), 0);
  const u32 creator = size > 0 ? creator_in({message.data(), static_cast<size_t>(size)}) : 0;
  auto birth = creator != 0 ? look_at_new_vm(process_of(creator)) : std::nullopt;
  if (!birth) return;
  const std::lock_guard lock(mutex_);
  if (latest_.size() == kMostBirths) latest_.pop_front();
  latest_.push_back(std::move(*birth));
}

std::vector<VmBirth> VmBirths::take() {
  const std::lock_guard lock(mutex_);
  std::vector<VmBirth> births(latest_.begin(), latest_.end());
  latest_.clear();
  return births;
}

std::optional<VmBirth> VmBirths::find(u32 thread, u64 time) const {
  const std::lock_guard lock(mutex_);
  for (const VmBirth& birth : latest_) {
    const auto found = birth.threads.find(thread);
    if (found != birth.threads.end() && found->second.born_from <= time && time <= birth.seen_at)
      return birth;
  }
  return std::nullopt;
}

}  // namespace kvmscope
