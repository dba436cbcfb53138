#include "serve/page_server.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "serve/http.hpp"
#include "serve/sandbox.hpp"

namespace kvmscope {
namespace {

// The server's only message is this, or else why it cannot start.
constexpr std::string_view kServing = "serving";

// A message of one byte, which carries a descriptor.
struct Parcel {
  explicit Parcel(int descriptor = -1) {
    header.msg_iov = &content;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(sizeof descriptor);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  }
  int descriptor() {
    int descriptor = -1;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&header))
      std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    return descriptor;
  }

  char byte = 0;
  iovec content{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

[[noreturn]] void run_server(int listener, int channel) {
  const auto tell = [channel](std::string_view text) {
    send(channel, text.data(), text.size(), 0);
  };
  try {
    // A terminal and systemd signal both processes, and the collector may have a last page.
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    prctl(PR_SET_NAME, "kvmscope-http");
    drop_privileges({listener, channel});
    HttpServer server(listener);
    restrict_system_calls();
    tell(kServing);
    for (;;) {
      server.serve_until(channel);
      Parcel parcel;
      if (recvmsg(channel, &parcel.header, 0) <= 0) _exit(0);
      if (parcel.descriptor() >= 0) server.set_page(parcel.descriptor());
    }
  } catch (const std::exception& error) {
    tell(error.what());
  }
  _exit(1);
}

}  // namespace

PageServer::PageServer(ListenAddress address) : address_(address) {
  const File listener = address_.listen();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0 ||
      (pid_ = fork()) < 0)
    fail("cannot start the server for --listen: {}", errno_text());
  if (pid_ == 0) run_server(listener.descriptor(), ends[1]);
  close(ends[1]);
  channel_ = File(ends[0], "the server");
  std::string answer(kKiB, '\0');
  answer.resize(
      static_cast<size_t>(std::max<ssize_t>(recv(ends[0], answer.data(), answer.size(), 0), 0)));
  if (answer != kServing)
    fail("cannot start the server for --listen: {}", answer.empty() ? "it was killed" : answer);
  // From here on it is not trusted. The least buffer lets only a few pages wait for it.
  const int least = 0;
  shutdown(ends[0], SHUT_RD);
  setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &least, sizeof least);
}

// The port is free once the server has ended. One that does not is not waited for, and it cannot be
// killed without CAP_KILL.
PageServer::~PageServer() {
  shutdown(channel_.descriptor(), SHUT_RDWR);
  for (int waited_ms = 0; waited_ms < 1000 && waitpid(pid_, nullptr, WNOHANG) == 0; ++waited_ms)
    usleep(1000);
}

void PageServer::publish(std::string_view page) const {
  const File file(memfd_create("metrics", MFD_CLOEXEC | MFD_ALLOW_SEALING), "the page of metrics");
  if (!file) fail("cannot make a file for {}: {}", file.name(), errno_text());
  file.write(as_bytes(page));
  fcntl(file.descriptor(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK);
  Parcel parcel(file.descriptor());
  // A server that is behind misses a page, and no count: those are running totals.
  if (sendmsg(channel_.descriptor(), &parcel.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
      (errno == EPIPE || errno == ECONNRESET))
    fail("the process that served {} has ended, as when it is killed. Start top again", url());
}

}  // namespace kvmscope
