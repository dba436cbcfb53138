// The argument of --listen. A host is an address and never a name: the static file has no resolver.
//
//   9477   localhost:9477     only this host
//   10.0.0.5:9477             one address
//   0.0.0.0:9477  [::]:9477   all of IPv4; all of both
#pragma once

#include <netinet/in.h>

#include "base/file.hpp"

namespace kvmscope {

class ListenAddress {
 public:
  // Anything else than those forms is a usage error.
  explicit ListenAddress(std::string_view text);

  // For port 0 the kernel chooses one, which text() has afterwards.
  File listen();
  std::string text() const;

 private:
  bool is_v6() const { return address_.any.sa_family == AF_INET6; }

  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } address_{};
};

}  // namespace kvmscope
