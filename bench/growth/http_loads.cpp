#include <fmt/format.h>
#include <netinet/in.h>
#include <runnel/units.h>

#include <deque>
#include <future>
#include <iostream>
#include <thread>

#include "bench/growth/loads.h"
#include "stream/base/address.h"
#include "stream/base/descriptor.h"

namespace runnel::bench {
namespace {

/// One connection, which blocks.
class HttpClient {
 public:
  explicit HttpClient(const Server& server)
      : socket_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)}, token_{server.token()} {
    const sockaddr_in target{
        AF_INET, htons(Address::parse(server.http_address()).port), {htonl(INADDR_LOOPBACK)}};
    if (::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) != 0)
      throw file_error("connect to", server.http_address(), errno);
  }

  /// `request` is a method and a target.
  HttpClient& send(std::string_view request, std::string_view body = "") {
    write(
        fmt::format("{} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nContent-Length: "
                    "{}\r\n\r\n{}",
                    request, token_, body.size(), body));
    return *this;
  }

  /// Reads until `text` has come, and returns all up to its end.
  std::string await(std::string_view text) {
    while (received_.find(text) == std::string::npos) {
      std::array<char, 16_KiB> bytes{};
      const ssize_t count = ::read(socket_.get(), bytes.data(), bytes.size());
      if (count <= 0) throw std::runtime_error{fmt::format("no {} in: {}", text, received_)};
      received_.append(bytes.data(), count);
    }
    std::string part = received_.substr(0, received_.find(text) + text.size());
    received_.erase(0, part.size());
    return part;
  }

  /// For an answer in JSON, which ends its line.
  void require_success() {
    const std::string answer = await("}\n");
    if (!answer.starts_with("HTTP/1.1 2")) throw std::runtime_error{answer};
  }

 private:
  void write(std::string_view bytes) {
    if (::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes))
      throw file_error("send to", "the broker", errno);
  }

  Descriptor socket_;
  std::string token_;
  std::string received_;
};

using HttpClients = std::deque<HttpClient>;

constexpr std::string_view publish = "POST /v1/topics/t/records";
constexpr std::string_view long_poll = "GET /v1/topics/t/records?from=0&wait_ms=60000";
constexpr std::string_view follow = "GET /v1/topics/t/events?from=start";

void add_waiters(HttpClients& waiters, const Server& server, std::size_t count,
                 std::string_view request, std::string_view body = "") {
  for (; count > 0; --count) waiters.emplace_back(server).send(request, body);
}

void measure_waiters(Server& server, std::string_view kind, std::string_view request,
                     std::string_view body, std::string_view waking_request,
                     std::string_view waking_body) {
  HttpClient{server}.send("PUT /v1/topics/t").require_success();
  HttpClients waiters;
  add_waiters(waiters, server, 10'000, request, body);
  std::this_thread::sleep_for(3s);
  const double idle = server.idle_load().broker;
  const std::uint64_t threads = server.threads();
  const double serving = milliseconds_of([&] {
    HttpClient{server}.send(waking_request, waking_body).require_success();
    for (HttpClient& waiter : waiters) waiter.await("awaited");
  });
  std::cout << fmt::format(
      "10,000 {}: {} MiB, {} threads, {:.2f}% of a core when idle; all are served in {:.0f} ms\n",
      kind, server.peak_mib(), threads, idle, serving);
}

}  // namespace

void measure_long_polls(Server& server) {
  measure_waiters(server, "long polls", long_poll, "", publish, R"({"value": "awaited"})");
}

void measure_event_streams(Server& server) {
  measure_waiters(server, "event streams", follow, "", publish, R"({"value": "awaited"})");
}

void measure_waiting_takes(Server& server) {
  const std::vector<std::string_view> items(10'000, R"({"value": "awaited"})");
  measure_waiters(server, "waiting takes", "POST /v1/queues/q/take", R"({"wait_ms": 60000})",
                  "POST /v1/queues/q/items",
                  fmt::format(R"({{"items": [{}]}})", fmt::join(items, ",")));
}

void measure_fan_out(Server& server) {
  HttpClient publisher{server};
  publisher.send("PUT /v1/topics/t").require_success();
  HttpClients streams;
  add_waiters(streams, server, 1000, follow);
  for (HttpClient& stream : streams) stream.await("id: ");
  std::this_thread::sleep_for(2s);
  const double delivery = median_of(41, [&](std::size_t run) {
    const std::string value = fmt::format(R"("<{}>")", run);
    return milliseconds_of([&] {
      publisher.send(publish, R"({"value": )" + value + "}").require_success();
      for (HttpClient& stream : streams) stream.await(value);
    });
  });
  std::cout << fmt::format(
      "1,000 event streams: a record reaches them all {:.1f} ms after it is sent\n", delivery);
}

void measure_large_requests(Server& server) {
  const std::string body = fmt::format(R"({{"value": "{}"}})", std::string(7_MiB, 'x'));
  std::vector<std::future<void>> clients;
  while (clients.size() < 200) {
    clients.push_back(std::async(std::launch::async, [&, topic = clients.size()] {
      const std::string records = fmt::format("/v1/topics/{}/records", topic);
      HttpClient client{server};
      client.send("POST " + records, body).require_success();
      client.send("GET " + records).require_success();
    }));
  }
  for (auto& client : clients) client.get();
  std::cout << fmt::format("200 clients that each write 7 MiB at once, and read it back: {} MiB\n",
                           server.peak_mib());
}

void measure_connection_limit(Server& server) {
  HttpClient{server}.send("PUT /v1/topics/t").require_success();
  HttpClients waiters;
  while (!HttpClient{server}.send("GET /").await("\r\n").starts_with("HTTP/1.1 503"))
    add_waiters(waiters, server, 100, long_poll);
  const double check = median_of(41, [&](std::size_t) {
    return milliseconds_of(
        [&] { HttpClient{server}.send("GET /api/v1.0/healthcheck").await("OK!"); });
  });
  std::cout << fmt::format(
      "{} connections, which is the limit: {} MiB; the health check answers in {:.1f} ms\n",
      waiters.size(), server.peak_mib(), check);
}

}  // namespace runnel::bench
