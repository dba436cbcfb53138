#include "serve/sandbox.hpp"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "base/file.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr uid_t kNobody = 65534;

// What libmicrohttpd and malloc call, under the names of every architecture. There is no fcntl,
// with which a descriptor can be made to signal a process.
constexpr std::string_view kAllowedCalls =
    "accept4 recv recvfrom recvmsg send sendto sendmsg sendfile sendfile64 setsockopt shutdown "
    "pread64 lseek _llseek close poll ppoll epoll_ctl epoll_wait epoll_pwait clock_gettime "
    "clock_gettime64 "
    "gettimeofday time brk mmap mmap2 mremap munmap madvise futex restart_syscall rt_sigreturn "
    "exit exit_group";

}  // namespace

void drop_privileges(const std::set<int>& kept_descriptors) {
  const int nothing = open("/dev/null", O_RDWR);
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const auto descriptor = static_cast<int>(parse_number(name).value_or(0));
    if (descriptor == nothing || kept_descriptors.contains(descriptor)) continue;
    descriptor <= STDERR_FILENO ? dup2(nothing, descriptor) : close(descriptor);
  }
  // A flood of requests must take the CPU neither from the collector nor from a guest.
  constexpr int kLowestPriority = 19;
  const sched_param ordinary{};
  sched_setscheduler(0, SCHED_BATCH, &ordinary);
  setpriority(PRIO_PROCESS, 0, kLowestPriority);
  if ((getuid() == 0 || geteuid() == 0) &&
      (setgroups(0, nullptr) != 0 || setresgid(kNobody, kNobody, kNobody) != 0 ||
       setresuid(kNobody, kNobody, kNobody) != 0)) {
    fail(
        "it cannot become the user nobody: {}. That takes CAP_SETUID and CAP_SETGID: in a "
        "container, --cap-add SETUID,SETGID, or those two in securityContext.capabilities.add",
        errno_text());
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  if (syscall(SYS_capset, &header, none.data()) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0)
    fail("it cannot give up its capabilities: {}", errno_text());
}

void restrict_system_calls() {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                      seccomp_release);
  for (const std::string_view call : split_words(kAllowedCalls)) {
    seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW,
                     seccomp_syscall_resolve_name(std::string(call).c_str()), 0);
  }
  seccomp_attr_set(filter.get(), SCMP_FLTATR_API_SYSRAWRC, 1);
  if (const int error = seccomp_load(filter.get()); error != 0)
    fail("it cannot restrict its system calls with seccomp: {}", errno_text(-error));
}

}  // namespace kvmscope
