// Answers GET /metrics with the latest page, through libmicrohttpd. This is the only code that
// reads what a client sends, and it runs in a process of its own; see page_server.hpp.
#pragma once

#include <list>
#include <memory>

#include "base/file.hpp"

struct MHD_Daemon;
struct MHD_Response;

namespace kvmscope {

class HttpServer {
 public:
  // It takes over the listening socket.
  explicit HttpServer(int listener);

  // Serves until `awaited` is readable.
  void serve_until(int awaited);
  // It takes over the descriptor. A client that has begun to read an older page gets all of that.
  void set_page(int descriptor);

 private:
  struct Client {
    int socket;
    u64 deadline;
    bool has_asked = false;
    bool is_dismissed = false;
  };
  struct Callbacks;

  void dismiss_surplus();

  using Response = std::unique_ptr<MHD_Response, void (*)(MHD_Response*)>;
  Response page_;
  std::list<Client> clients_;  // the newest first
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
};

}  // namespace kvmscope
