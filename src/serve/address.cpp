#include "serve/address.hpp"

#include <arpa/inet.h>

#include <array>

#include "base/text.hpp"

namespace kvmscope {

ListenAddress::ListenAddress(std::string_view text) {
  text = trim(text);
  const size_t colon = text.rfind(':');
  const auto port = parse_number(text.substr(colon + 1));
  if (!port || *port > UINT16_MAX || contains(text, "/"))
    fail_usage("--listen needs [HOST:]PORT, with a port up to 65535, and got '{}'", text);
  std::string host(colon != std::string_view::npos ? text.substr(0, colon) : "localhost");
  // Some programs take this for every address and some for loopback.
  if (host.empty())
    fail_usage("--listen :{0} names no address. Give {0} for loopback, or 0.0.0.0:{0} for all",
               *port);
  // IPv4 may have brackets too, so that one manifest fits the pods of either kind of cluster.
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  if (equal_ignoring_case(host, "localhost")) host = "127.0.0.1";
  if (has_brackets && inet_pton(AF_INET6, host.c_str(), &address_.v6.sin6_addr) == 1) {
    address_.v6.sin6_family = AF_INET6;
    address_.v6.sin6_port = htons(static_cast<u16>(*port));
  } else if (inet_pton(AF_INET, host.c_str(), &address_.v4.sin_addr) == 1) {
    address_.v4.sin_family = AF_INET;
    address_.v4.sin_port = htons(static_cast<u16>(*port));
  } else {
    fail_usage(
        "--listen looks up no names, and '{0}' is no address. Give one such as 10.0.0.5:{1}, "
        "0.0.0.0:{1} or [::]:{1}",
        host, *port);
  }
}

File ListenAddress::listen() {
  File file(socket(address_.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), text());
  const auto set = [&file](int level, int option, int value) {
    return setsockopt(file.descriptor(), level, option, &value, sizeof value) == 0;
  };
  socklen_t size = is_v6() ? sizeof address_.v6 : sizeof address_.v4;
  if (!file || !set(SOL_SOCKET, SO_REUSEADDR, 1) ||
      (is_v6() && !set(IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
      bind(file.descriptor(), &address_.any, size) != 0 ||
      ::listen(file.descriptor(), SOMAXCONN) != 0 ||
      getsockname(file.descriptor(), &address_.any, &size) != 0) {
    const int cause = errno;
    fail("cannot listen on {}: {}{}", text(), errno_text(cause),
         cause == EADDRINUSE      ? ". Give --listen another port"
         : cause == EADDRNOTAVAIL ? ". Give --listen an address of this host"
         : cause == EAFNOSUPPORT && !is_v6()
             ? ". Under systemd, the unit needs the drop-in listen.conf"
             : "");
  }
  return file;
}

std::string ListenAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  if (is_v6()) {
    inet_ntop(AF_INET6, &address_.v6.sin6_addr, host.data(), host.size());
    return fmt::format("[{}]:{}", host.data(), ntohs(address_.v6.sin6_port));
  }
  inet_ntop(AF_INET, &address_.v4.sin_addr, host.data(), host.size());
  return fmt::format("{}:{}", host.data(), ntohs(address_.v4.sin_port));
}

}  // namespace kvmscope
