#include "serve/http.hpp"

#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/clocks.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

// These three bound the memory, whatever the clients do. The library's own timeout would not: it
// counts from a client's last byte, so one that trickles could stay for ever.
constexpr size_t kMostClients = 128;
constexpr size_t kBytesForRequest = 8 * kKiB;
constexpr u64 kLongestVisit = 30 * kSecond;

MHD_Result refuse(MHD_Connection* connection, unsigned status, std::string_view text) {
  MHD_Response* response = MHD_create_response_from_buffer(
      text.size(), const_cast<char*>(text.data()), MHD_RESPMEM_PERSISTENT);
  MHD_add_response_header(response, "Content-Type", "text/plain");
  MHD_add_response_header(response, "Allow", "GET, HEAD");
  const MHD_Result result = MHD_queue_response(connection, status, response);
  MHD_destroy_response(response);
  return result;
}

}  // namespace

struct HttpServer::Callbacks {
  // An answer that is queued at the first call ends the connection, and no body is read.
  static MHD_Result answer(void* self, MHD_Connection* connection, const char* path,
                           const char* method, const char* /*version*/, const char* /*body*/,
                           size_t* /*body_size*/, void** /*state*/) {
    using namespace std::string_view_literals;
    MHD_Response* page = static_cast<HttpServer*>(self)->page_.get();
    if (path != "/metrics"sv)
      return refuse(connection, MHD_HTTP_NOT_FOUND, "kvmscope serves only /metrics.\n");
    if (method != "GET"sv && method != "HEAD"sv)
      return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "/metrics can only be read.\n");
    if (page == nullptr)
      return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                    "The first interval has not ended.\n");
    const auto* info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT);
    static_cast<Client*>(info->socket_context)->has_asked = true;
    return MHD_queue_response(connection, MHD_HTTP_OK, page);
  }

  static void note(void* self, MHD_Connection* connection, void** own,
                   MHD_ConnectionNotificationCode change) {
    std::list<Client>& clients = static_cast<HttpServer*>(self)->clients_;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
      const auto* info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
      *own = &clients.emplace_front(Client{info->connect_fd, monotonic_now() + kLongestVisit});
    } else {
      clients.remove_if([own](const Client& client) { return &client == *own; });
    }
  }
};

// The library's limit leaves room for those that it accepts before the dismissed have gone.
HttpServer::HttpServer(int listener)
    : page_(nullptr, MHD_destroy_response),
      daemon_(MHD_start_daemon(MHD_USE_EPOLL, 0, nullptr, nullptr, Callbacks::answer, this,
                               MHD_OPTION_LISTEN_SOCKET, listener,                       //
                               MHD_OPTION_CONNECTION_LIMIT, unsigned{2 * kMostClients},  //
                               MHD_OPTION_CONNECTION_MEMORY_LIMIT, kBytesForRequest,     //
                               MHD_OPTION_NOTIFY_CONNECTION, Callbacks::note, this,      //
                               MHD_OPTION_END),
              MHD_stop_daemon) {
  if (!daemon_) fail("libmicrohttpd did not start: {}", errno_text());
  // A short page is in the kernel's hands at once, and would stay there for a client that never
  // reads.
  const auto patience_ms = static_cast<unsigned>(kLongestVisit / kMillisecond);
  setsockopt(listener, IPPROTO_TCP, TCP_USER_TIMEOUT, &patience_ms, sizeof patience_ms);
}

void HttpServer::set_page(int descriptor) {
  page_.reset(
      MHD_create_response_from_fd64(static_cast<u64>(lseek(descriptor, 0, SEEK_END)), descriptor));
  MHD_add_response_header(page_.get(), "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
}

// New clients push out the oldest, so that idle ones cannot lock Prometheus out. One that is
// reading the page keeps its place against any number of those, unless half of all are reading.
void HttpServer::dismiss_surplus() {
  const u64 now = monotonic_now();
  std::array<size_t, 2> staying{};  // by `has_asked`
  for (Client& client : clients_) {
    if (client.is_dismissed ||
        (now < client.deadline && ++staying.at(client.has_asked ? 1 : 0) <= kMostClients / 2))
      continue;
    // Otherwise the kernel would go on holding what the client has not read.
    const linger at_once{1, 0};
    setsockopt(client.socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    shutdown(client.socket, SHUT_RDWR);
    client.is_dismissed = true;
  }
}

void HttpServer::serve_until(int awaited) {
  constexpr MHD_UNSIGNED_LONG_LONG kLongestNapMs = 1000;
  const int events = MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
  std::array<pollfd, 2> polled{{{awaited, POLLIN, 0}, {events, POLLIN, 0}}};
  while (polled[0].revents == 0) {
    MHD_run(daemon_.get());
    dismiss_surplus();
    MHD_UNSIGNED_LONG_LONG nap = kLongestNapMs;
    MHD_get_timeout(daemon_.get(), &nap);
    poll(polled.data(), polled.size(), static_cast<int>(std::min(nap, kLongestNapMs)));
  }
}

}  // namespace kvmscope
