#include "host/vcpu_threads.hpp"

#include <linux/kvm.h>
#include <sys/syscall.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/processes.hpp"
#include "model/vcpu_name.hpp"

namespace kvmscope {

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
