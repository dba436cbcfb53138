#include "host/libvirt.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/text.hpp"
#include "host/processes.hpp"

namespace kvmscope {
namespace {

// Any process can put a domain's name on its command line, so libvirt's own file must agree.
// virsh would take a name that is a number for a domain's id, and so it gets the UUID.
std::string domain_of(u32 pid) {
  // libvirt allows no slash in a name, and one would lead to a file of the process's own choice.
  const std::string name = guest_name_of(pid);
  const auto pid_file = name.empty() || contains(name, "/")
                            ? std::nullopt
                            : try_read_file(fmt::format("/run/libvirt/qemu/{}.pid", name));
  if (pid_file && parse_number(trim(*pid_file)) == pid) {
    const std::string line = try_read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
    const auto arguments = split(line, '\0');
    const auto flag = std::ranges::find(arguments, "-uuid");
    if (arguments.end() - flag > 1) return std::string(flag[1]);
  }
  fail("it is no QEMU domain of qemu:///system");
}

// A child that is killed if it is still running when its answer is no longer wanted.
class Virsh {
 public:
  explicit Virsh(std::vector<std::string> words) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot run virsh: {}", errno_text());
    output_ = File(ends[0], "virsh");
    const File childs_end(ends[1], "virsh");
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    // A session of its own keeps it from the terminal, which may be top's.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    const int error = posix_spawnp(&pid_, "virsh", &files, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) fail("cannot run virsh: {}", errno_text(error));
  }
  Virsh(const Virsh&) = delete;
  Virsh& operator=(const Virsh&) = delete;
  ~Virsh() {
    if (pid_ == 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  std::string answer(const Patience& patience) {
    std::string text;
    std::array<char, 16 * kKiB> block{};
    while (true) {
      if (!patience.wait_to_read(output_))
        fail("libvirt did not answer within {}", patience.length());
      const ssize_t size = read(output_.descriptor(), block.data(), block.size());
      if (size <= 0) break;
      text.append(block.data(), static_cast<size_t>(size));
      if (text.size() > kLongestAnswer)
        fail("virsh printed more than {}", format_size(kLongestAnswer));
    }
    // virsh leaves its output open until it has ended.
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    if (status == 0) return text;
    std::ranges::replace(text, '\n', ' ');
    fail("virsh failed: {}", trim(text).substr(0, 300));
  }

 private:
  File output_;
  pid_t pid_ = 0;
};

}  // namespace

void check_virsh() {
  const char* path = getenv("PATH");
  for (const std::string_view folder : split(path != nullptr ? path : "/bin:/usr/bin", ':')) {
    if (access(fmt::format("{}/virsh", folder).c_str(), X_OK) == 0) return;
  }
  fail("--devices libvirt needs virsh, which is not on the PATH. Install libvirt-clients");
}

MonitorAnswer ask_libvirt(u32 pid, const std::vector<std::string>& commands,
                          const Patience& patience) {
  const std::string domain = domain_of(pid);
  MonitorAnswer answer{pid, {}};
  for (const std::string& command : commands) {
    Virsh virsh({"virsh", "--connect", "qemu:///system", "qemu-monitor-command", "--domain", domain,
                 "--hmp", "--cmd", command});
    answer.outputs.push_back(virsh.answer(patience));
  }
  return answer;
}

}  // namespace kvmscope
