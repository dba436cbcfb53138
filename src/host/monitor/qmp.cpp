#include "host/monitor/qmp.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <nlohmann/json.hpp>

#include "base/clocks.hpp"

namespace kvmscope {
namespace {

class QmpClient {
 public:
  QmpClient(const std::string& path, const Patience& patience)
      : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), path),
        patience_(patience) {
    check_socket_path(path);
    sockaddr_un address{AF_UNIX, {}};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    // The kernel then says who sent each message. The process that made the socket may only be the
    // one that started QEMU.
    const int on = 1;
    if (!socket_ ||
        setsockopt(socket_.descriptor(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
        connect(socket_.descriptor(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
      if (errno == EAGAIN) fail("it takes no connection. Another client may be using it");
      fail("cannot connect: {}", errno_text());
    }
    // QEMU can send an event, or an answer that was meant for the client before, ahead of this.
    while (!receive().contains("QMP")) {
    }
    was_greeted_ = true;
    execute({{"execute", "qmp_capabilities"}});
  }

  // Returns the reply, which has either `return` or `error`.
  nlohmann::json execute(nlohmann::json request) {
    const std::string id = fmt::format("kvmscope-{}", monotonic_now());
    request["id"] = id;
    const std::string line = request.dump() + "\n";
    if (send(socket_.descriptor(), line.data(), line.size(), MSG_NOSIGNAL) != std::ssize(line))
      fail("cannot write to it: {}", errno_text());
    while (true) {
      nlohmann::json reply = receive();
      if (reply.contains("id") && reply["id"] == id) return reply;
    }
  }

  u32 sender() const { return sender_; }

 private:
  // A message is one line, or with pretty=on, lines up to one that begins with the closing brace.
  nlohmann::json receive() {
    size_t searched = 0;
    while (true) {
      pending_.erase(0, pending_.find_first_not_of(" \r\n"));
      if (!pending_.empty() && pending_[0] != '{') {
        fail("it does not speak QMP. Give a socket of QEMU's -qmp, and not one of -monitor");
      }
      const bool is_pretty = pending_.starts_with("{\n") || pending_.starts_with("{\r");
      const size_t end = pending_.find(is_pretty ? "\n}" : "\n", searched);
      if (end != std::string::npos) {
        const size_t length = end + (is_pretty ? 2 : 1);
        auto message = nlohmann::json::parse(pending_.substr(0, length), nullptr, false);
        if (!message.is_object()) fail("it sent a message that is not JSON");
        pending_.erase(0, length);
        return message;
      }
      searched = std::max<size_t>(pending_.size(), 1) - 1;
      read_more();
    }
  }

  void read_more() {
    if (!patience_.wait_to_read(socket_)) {
      if (was_greeted_) fail("QEMU did not answer within {}", patience_.length());
      fail("it sent no greeting within {}. Another client may be using it", patience_.length());
    }
    std::array<char, 16 * kKiB> block{};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    iovec part{block.data(), block.size()};
    msghdr message{};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    const ssize_t size = recvmsg(socket_.descriptor(), &message, MSG_CMSG_CLOEXEC);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (size <= 0) fail("it closed the connection");
    if (const cmsghdr* header = CMSG_FIRSTHDR(&message);
        header != nullptr && header->cmsg_type == SCM_CREDENTIALS) {
      ucred credentials{};
      std::memcpy(&credentials, CMSG_DATA(header), sizeof credentials);
      sender_ = static_cast<u32>(credentials.pid);
    }
    received_ += static_cast<size_t>(size);
    if (received_ > kLongestAnswer) fail("it sent more than {}", format_size(kLongestAnswer));
    pending_.append(block.data(), static_cast<size_t>(size));
  }

  File socket_;
  const Patience& patience_;
  std::string pending_;
  size_t received_ = 0;
  u32 sender_ = 0;
  bool was_greeted_ = false;
};

}  // namespace

void check_socket_path(const std::string& path) {
  if (path.size() >= sizeof(sockaddr_un::sun_path)) {
    fail_usage("a socket's path can have {} bytes, and {} is longer. Give a relative path",
               sizeof(sockaddr_un::sun_path) - 1, path);
  }
}

MonitorAnswer ask_qmp(const std::string& path, const std::vector<std::string>& commands,
                      const Patience& patience) {
  QmpClient client(path, patience);
  MonitorAnswer answer;
  for (const std::string& command : commands) {
    nlohmann::json reply = client.execute(
        {{"execute", "human-monitor-command"}, {"arguments", {{"command-line", command}}}});
    const bool has_text = reply["return"].is_string();
    if (!has_text && answer.outputs.empty()) {
      const nlohmann::json& error = reply["error"];
      const bool says_why = error.contains("desc") && error["desc"].is_string();
      fail("it refused `{}`: {}", command,
           says_why ? error["desc"].get<std::string>() : "it gave no cause");
    }
    answer.outputs.push_back(has_text ? reply["return"].get<std::string>() : "");
  }
  answer.pid = client.sender();
  return answer;
}

}  // namespace kvmscope
