#include "gateway/kafka/session.h"

#include <deque>

#include "gateway/kafka/entrance.h"
#include "gateway/kafka/frames.h"

namespace runnel::kafka {
namespace {

// Kafka's own defaults.
constexpr std::size_t max_request_bytes = 100_MiB;
constexpr Duration idle_time = 10min;

constexpr std::size_t max_bytes_before_entry = 4_KiB;
constexpr Duration time_to_enter = 30s;
constexpr Duration transfer_time = 60s;
constexpr std::size_t most_unanswered_batches = 4096;

ApiVersions::Response versions_served(Code error) {
  ApiVersions::Response response{.error = error};
  for_each_request([&]<class Request> {
    response.ranges.push_back({Request::api.key, Request::api.first, Request::api.last});
  });
  return response;
}

bool is_for_entering(std::int16_t key) {
  return key == ApiVersions::api.key || key == SaslHandshake::api.key ||
         key == SaslAuthenticate::api.key;
}

class Session {
 public:
  Session(Services& services, gateway::Transport& transport)
      : services_{services},
        transport_{transport},
        frames_{transport, services.uploads, *services.frames},
        entrance_{services, transport},
        tasks_{services.clients.loop} {}

  Async<> run() {
    try {
      transport_.allow(time_to_enter);
      if (!co_await transport_.shake_hands()) {
        // A probe that connects and hangs up fails the handshake too, and is logged like this.
        if (!transport_.is_stopping())
          refuse(
              "its TLS handshake failed: a Kafka client needs security.protocol=SASL_SSL or SSL, "
              "and must trust the certificate");
        co_return;
      }
      while (!entrance_.refusal() && !transport_.is_stopping()) co_await serve_next();
      if (entrance_.refusal()) refuse(*entrance_.refusal());
    } catch (const HungUp&) {
      transport_.stop();
    } catch (const Malformed& defect) {
      refuse(fmt::format("what it sent is not a Kafka request: {}", defect.what()));
    } catch (const std::exception& refusal) {
      refuse(refusal.what());
    }
    transport_.allow(transfer_time);
    co_await tasks_.join();
    co_await transport_.finish(100ms);
  }

 private:
  using Serve = Async<> (Session::*)(std::string_view body);

  void refuse(std::string_view why) {
    const Requester* const requester = entrance_.requester();
    services_.visitors.log_refusal(requester != nullptr ? requester->user().name : "",
                                   transport_.peer(), why);
  }

  Async<> serve_next() {
    const bool may_stay =
        entrance_.requester() != nullptr || !services_.options.anonymous_user.empty();
    if (may_stay) transport_.allow(idle_time);
    const Frames::Start start = co_await frames_.peek();
    if (start.size > max_request_bytes)
      throw Malformed{"it has more than 100 MiB, or is another protocol, such as TLS or HTTP"};
    if (entrance_.requester() == nullptr && !entrance_.expects_bare_message() &&
        !is_for_entering(start.key))
      co_await entrance_.admit_anonymously();
    Requester* const requester = entrance_.requester();
    if (requester == nullptr && start.size > max_bytes_before_entry)
      throw Malformed{"it is too long for SASL"};
    if (requester != nullptr && requester->has_a_pace() && start.key == Produce::api.key) {
      transport_.lift_deadline();
      co_await requester->keep_pace(Instant::max());
      requester->spend(start.size);
    }
    if (may_stay) transport_.allow(transfer_time);
    const std::string_view frame = co_await frames_.read(start);
    if (entrance_.expects_bare_message()) co_return co_await serve_bare(frame);
    Decoder decode{frame, 0};
    decode(header_);
    co_await (this->*server_of_request())(decode.rest());
  }

  // Kafka's protocol has no answer that says "no such request", so the connection is closed, as
  // Kafka does.
  [[nodiscard]] Serve server_of_request() const {
    Serve found = nullptr;
    for_each_request([&]<class Request> {
      const Version first = std::is_same_v<Request, Fetch> ? Version{0} : Request::api.first;
      if (header_.key == Request::api.key && header_.version >= first &&
          header_.version <= Request::api.last)
        found = &Session::serve<Request>;
    });
    if (found != nullptr) return found;
    if (header_.key == ApiVersions::api.key) return &Session::serve_unknown_api_versions;
    throw Refusal{Code::unsupported_version, "Kafka's request {} is not served in version {}",
                  header_.key, header_.version};
  }

  template <class Request>
  Async<> serve(std::string_view body) {
    Request request;
    async::MemoryBudget::Share memory{services_.clients.memory};
    const std::size_t decoded_bytes = decode_request(body, header_.version, request);
    if (frames_.is_large()) memory.grow_to(decoded_bytes);
    if (Requester* const requester = entrance_.requester()) {
      requester->header = header_;
      requester->is_java = is_java_;
      requester->turn.begin();
      transport_.lift_deadline();
    }
    if constexpr (std::is_same_v<Request, Produce>) {
      std::shared_ptr<PendingAnswer> pending = co_await take(*entrance_.requester(), request);
      frames_.release();
      co_await queue(std::move(pending));
    } else {
      // Only a Produce refers to the bytes of its frame, so any other request can give them back
      // before it waits.
      frames_.release();
      co_await tasks_.join();
      typename Request::Response response = co_await respond(request);
      Encoder encoded = encode_response<Request>(header_, response);
      if (std::is_same_v<Request, Fetch>) entrance_.requester()->spend(encoded.size());
      co_await send(encoded);
    }
  }

  template <class Request>
  Async<typename Request::Response> respond(const Request& request) {
    return answer(*entrance_.requester(), request);
  }
  Async<ApiVersions::Response> respond(const ApiVersions& request) {
    is_java_ = request.software == "apache-kafka-java";
    co_return versions_served(Code::none);
  }
  Async<SaslHandshake::Response> respond(const SaslHandshake& request) {
    co_return entrance_.answer(request, header_.version);
  }
  Async<SaslAuthenticate::Response> respond(const SaslAuthenticate& request) {
    return entrance_.answer(request);
  }

  Async<> serve_unknown_api_versions(std::string_view /*body*/) {
    co_await tasks_.join();
    header_.version = 0;
    ApiVersions::Response response = versions_served(Code::unsupported_version);
    Encoder encoded = encode_response<ApiVersions>(header_, response);
    co_await send(encoded);
  }

  Async<> serve_bare(std::string_view message) {
    const SaslAuthenticate request{{std::string{message}}};
    const SaslAuthenticate::Response response = co_await entrance_.answer(request);
    if (response.error != Code::none) co_return;
    std::array<char, sizeof(std::int32_t)> size{};
    put_number(size.data(), static_cast<std::int32_t>(response.reply.bytes.size()));
    std::array<std::string_view, 2> parts{std::string_view{size.data(), size.size()},
                                          response.reply.bytes};
    co_await frames_.send(parts);
  }

  Async<> send(Encoder& encoded) {
    if (entrance_.requester() != nullptr) transport_.allow(transfer_time);
    std::vector<std::string_view> parts = encoded.frame();
    co_await frames_.send(parts);
  }

  Async<> queue(std::shared_ptr<PendingAnswer> pending) {
    unanswered_ += 1 + pending->partitions;
    pending_.push_back(std::move(pending));
    if (!std::exchange(is_sending_, true)) tasks_.spawn(send_pending());
    transport_.allow(transfer_time);
    while (unanswered_ > most_unanswered_batches) co_await answered_.wait();
  }

  Async<> send_pending() {
    while (!pending_.empty()) {
      const std::shared_ptr<PendingAnswer> first = pending_.front();
      while (first->uncommitted > 0) co_await first->committed.wait();
      std::string bytes;
      for (; !pending_.empty() && pending_.front()->uncommitted == 0; pending_.pop_front())
        add_answer(*pending_.front(), bytes);
      std::array<std::string_view, 1> parts{bytes};
      try {
        if (!bytes.empty()) co_await frames_.send(parts);
      } catch (const HungUp&) {
        transport_.stop();
      }
      answered_.notify_all();
    }
    is_sending_ = false;
  }

  void add_answer(PendingAnswer& pending, std::string& bytes) {
    unanswered_ -= 1 + pending.partitions;
    if (pending.is_wanted) {
      Encoder encoded = encode_response<Produce>(pending.header, pending.response);
      for (const std::string_view part : encoded.frame()) bytes += part;
      return;
    }
    // With acks=0 there is no answer, so closing the connection is the only way to tell the
    // producer of a failure.
    for (const auto& [name, outcomes] : pending.response.topics) {
      for (const Produce::Outcome& outcome : outcomes) {
        if (outcome.error == Code::none || transport_.is_stopping()) continue;
        refuse(
            fmt::format("its batch for topic {}: {}", quote(name), outcome.message.value_or("")));
        transport_.stop();
      }
    }
  }

  Services& services_;
  gateway::Transport& transport_;
  Frames frames_;
  Entrance entrance_;
  RequestHeader header_;
  bool is_java_ = false;
  std::deque<std::shared_ptr<PendingAnswer>> pending_;
  std::size_t unanswered_ = 0;
  bool is_sending_ = false;
  async::WaitList answered_;
  async::TaskGroup tasks_;
};

}  // namespace

Async<> serve_connection(Services& services, gateway::Transport& transport,
                         bool is_past_the_limit) {
  if (is_past_the_limit) {
    services.visitors.log_refusal("", transport.peer(),
                                  "the Kafka gateway is at its limit of connections");
    co_return;
  }
  Session session{services, transport};
  co_await session.run();
}

}  // namespace runnel::kafka
