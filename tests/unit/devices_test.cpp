#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/clocks.hpp"
#include "base/text.hpp"
#include "catch.hpp"
#include "decoders/devices/range_map.hpp"
#include "record/notes/device_maps.hpp"

namespace kvmscope {
namespace {

constexpr const char* kGreeting = "{\"QMP\": {\"capabilities\": []}}\r\n";

// Serves one client after another. With no `reply` it says nothing after its greeting.
class MockMonitor {
 public:
  using Reply = std::function<std::string(const nlohmann::json& request)>;

  MockMonitor(std::string greeting, Reply reply)
      : greeting_(std::move(greeting)), reply_(std::move(reply)) {
    REQUIRE(mkdtemp(folder_.data()) != nullptr);
    sockaddr_un address{AF_UNIX, {}};
    path().copy(address.sun_path, sizeof address.sun_path - 1);
    const auto* name = reinterpret_cast<sockaddr*>(&address);
    REQUIRE(bind(listener_.descriptor(), name, sizeof address) == 0);
    REQUIRE(listen(listener_.descriptor(), 1) == 0);
    server_ = std::thread([this] {
      while (const File client{accept(listener_.descriptor(), nullptr, nullptr), "client"})
        serve(client.descriptor());
    });
  }
  MockMonitor(const MockMonitor&) = delete;
  MockMonitor& operator=(const MockMonitor&) = delete;
  ~MockMonitor() {
    shutdown(listener_.descriptor(), SHUT_RDWR);
    server_.join();
    unlink(path().c_str());
    rmdir(folder_.c_str());
  }

  std::string path() const { return folder_ + "/qmp"; }

 private:
  void serve(int client) const {
    const auto say = [client](const std::string& text) {
      send(client, text.data(), text.size(), MSG_NOSIGNAL);
    };
    say(greeting_);
    std::string line;
    for (char letter = 0; read(client, &letter, 1) == 1;) {
      line += letter;
      if (letter == '\n' && reply_) say(reply_(nlohmann::json::parse(std::exchange(line, ""))));
    }
  }

  std::string folder_ = "/tmp/kvmscope-test-XXXXXX";
  File listener_{socket(AF_UNIX, SOCK_STREAM, 0), "listener"};
  std::string greeting_;
  Reply reply_;
  std::thread server_;
};

std::string command_in(const nlohmann::json& request) {
  return request.value(nlohmann::json::json_pointer("/arguments/command-line"), "");
}

std::string returning(const nlohmann::json& request, const std::string& text, int indent = -1) {
  return nlohmann::json{{"return", text}, {"id", request["id"]}}.dump(indent) + "\r\n";
}

std::string failure_of(const MockMonitor& monitor, u64 patience = 30 * kSecond) {
  try {
    map_in(ask_qmp(monitor.path(), map_commands(), Patience(patience, -1)));
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace

TEST_CASE("a range map finds what a search of all ranges finds") {
  struct Range {
    u64 first;
    u64 last;
    int number;
  };
  std::mt19937_64 random(1);
  for (const u64 base : {u64{0}, kNever - 31}) {
    for (int round = 0; round < 100; ++round) {
      std::vector<Range> ranges;
      for (int number = 0; number < 8; ++number) {
        const u64 one = base + random() % 32;
        const u64 other = base + random() % 32;
        ranges.push_back({std::min(one, other), std::max(one, other), number});
      }
      const RangeMap<Range> map(ranges);
      for (u64 at = base; at - base < 32; ++at) {
        Range best{0, kNever, -1};
        for (const Range& range : ranges) {
          if (range.first <= at && at <= range.last &&
              range.last - range.first <= best.last - best.first)
            best = range;
        }
        REQUIRE((map.find(at) != nullptr ? map.find(at)->number : -1) == best.number);
      }
    }
  }
}

TEST_CASE("QMP's answers are found among events and the answers to an earlier client") {
  for (const int indent : {-1, 4}) {
    const MockMonitor monitor(kGreeting, [indent](const nlohmann::json& request) {
      return "{\"event\": \"RESUME\"}\r\n{\"return\": \"stale\"}\r\n" +
             returning(request, command_in(request) + std::string(40000, '}'), indent);
    });
    const MonitorAnswer answer = ask_qmp(monitor.path(), {"a", "b"}, Patience(30 * kSecond, -1));
    CHECK(answer.pid == static_cast<u32>(getpid()));
    CHECK(answer.outputs ==
          std::vector{"a" + std::string(40000, '}'), "b" + std::string(40000, '}')});
  }
}

TEST_CASE("a monitor that gives no map fails with the cause") {
  CHECK(contains(failure_of({"", nullptr}, 20 * kMillisecond), "Another client"));
  CHECK(contains(failure_of({"QEMU 7.2 monitor\r\n(qemu) ", nullptr}), "not one of -monitor"));
  CHECK(contains(failure_of({"{oh\n", nullptr}), "not JSON"));
  CHECK(contains(failure_of({"{" + std::string(17 * kMiB, ' '), nullptr}), "more than 16"));
  const auto refuse = [](const nlohmann::json& request) {
    return nlohmann::json{{"error", {{"desc", "disabled"}}}, {"id", request["id"]}}.dump() + "\n";
  };
  CHECK(contains(failure_of({kGreeting, refuse}), "refused `info mtree -f`: disabled"));
  const auto shrug = [](const nlohmann::json& request) { return returning(request, "unknown"); };
  CHECK(contains(failure_of({kGreeting, shrug}), "is no map: unknown"));
}

TEST_CASE("each map is kept once, and a hung monitor delays neither another nor the end") {
  std::atomic<int> fetches = 0;
  const MockMonitor hung(kGreeting, nullptr);
  const MockMonitor booting(kGreeting, [&fetches](const nlohmann::json& request) {
    if (command_in(request) != "info mtree -f") return returning(request, "");
    return returning(request, fmt::format(" AS \"memory\", root: system\r\n  0-f (prio 0, i/o): {}",
                                          ++fetches <= 2 ? "early" : "late"));
  });
  const u64 began = monotonic_now();
  {
    DeviceMaps maps({.sockets = {hung.path(), booting.path()}, .files = {}});
    while (fetches < 5) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const std::vector<DeviceMap> kept = maps.take_new();
    REQUIRE(kept.size() == 2);
    CHECK(kept[0].text.ends_with("early\n"));
    CHECK(kept[1].text.ends_with("late\n"));
    CHECK(kept[0].from < kept[0].until);
    CHECK(kept[0].until < kept[1].from);
    CHECK(maps.take_new().empty());
    CHECK(maps.maps_after(kept[0].pid, kept[0].from).size() == 1);
  }
  // The hung monitor would be given up only after 10 s.
  CHECK(monotonic_now() - began < 9 * kSecond);
}

}  // namespace kvmscope
