// top --listen. The collector runs as root, and so never touches the network:
//
//   collector --- each finished page, as a sealed file in memory ---> server <--- HTTP --- clients
//   (root)        one way, and without waiting                        (nobody)
//
// So no client can slow the collector or make it do work. The server ends when the collector does.
#pragma once

#include <sys/types.h>

#include "serve/address.hpp"

namespace kvmscope {

class PageServer {
 public:
  // It forks, so call it before there is a thread, or anything in memory that a client may not see.
  explicit PageServer(ListenAddress address);
  PageServer(const PageServer&) = delete;
  PageServer& operator=(const PageServer&) = delete;
  ~PageServer();

  std::string url() const { return "http://" + address_.text() + "/metrics"; }
  // Fails if the server has ended.
  void publish(std::string_view page) const;

 private:
  ListenAddress address_;
  File channel_;
  pid_t pid_ = 0;
};

}  // namespace kvmscope
