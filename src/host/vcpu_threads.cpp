#include "host/vcpu_threads.hpp"

#include <linux/kvm.h>
#include <sys/syscall.h>

#include <array>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/processes.hpp"

namespace kvmscope {
namespace {

std::optional<u32> number_between(std::string_view text, std::string_view before,
                                  std::string_view after) {
  if (!text.starts_with(before)) return std::nullopt;
  text.remove_prefix(before.size());
  if (!text.ends_with(after)) return std::nullopt;
  const auto number = parse_number(text.substr(0, text.size() - after.size()));
  return number ? std::optional(static_cast<u32>(*number)) : std::nullopt;
}

}  // namespace

std::optional<u32> vcpu_in_thread_name(std::string_view comm) {
  // QEMU, Firecracker, Cloud Hypervisor, crosvm and kvmtool.
  constexpr auto kNames = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"CPU ", "/KVM"}, {"fc_vcpu ", ""}, {"vcpu", ""}, {"crosvm_vcpu", ""}, {"kvm-vcpu-", ""}});
  for (const auto& [before, after] : kNames) {
    if (const auto number = number_between(comm, before, after)) return number;
  }
  return std::nullopt;
}

std::optional<u32> vcpu_run_by(u32 thread) {
  // "16 0xb 0xae80 ...": the call's number and its arguments.
  const std::string call = try_read_file(fmt::format("/proc/{}/syscall", thread)).value_or("");
  const auto words = split_words(call);
  if (words.size() > 2 && parse_number(words[0]) == SYS_ioctl &&
      parse_number(words[2]) == KVM_RUN) {
    const u64 descriptor = parse_number(words[1]).value_or(0);
    return number_between(read_link(fmt::format("/proc/{}/fd/{}", thread, descriptor)),
                          "anon_inode:kvm-vcpu:", "");
  }
  return vcpu_in_thread_name(comm_of(thread));
}

}  // namespace kvmscope
