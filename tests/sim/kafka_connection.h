#pragma once

#include <deque>

#include "async/waiting.h"
#include "gateway/kafka/wire/api.h"

namespace runnel::sim {

/// A Kafka client's side of a connection: frames, versions, and answers that come in order.
class KafkaConnection {
 public:
  /// Thrown to all who wait for an answer when the connection ends.
  struct Lost : std::exception {};

  /// An answer, with the bytes that its batches lie in.
  template <class Request>
  struct Reply : Request::Response {
    std::shared_ptr<const std::string> frame;
  };

  /// `on_hang_up` runs if the connection ends other than by close().
  KafkaConnection(EventLoop& loop, Task on_hang_up)
      : loop_{loop}, on_hang_up_{std::move(on_hang_up)} {}

  [[nodiscard]] bool is_open() const { return socket_ != nullptr; }
  /// Throws Lost if nobody listens there.
  Async<> open(std::uint16_t port);
  void close();

  /// Sends the request in any version from `least` on. It closes the connection if the answer takes
  /// longer than `patience`.
  template <class Request>
  Async<Reply<Request>> ask(Request request, Duration patience, kafka::Version least = 0);

 private:
  using Frame = std::shared_ptr<const std::string>;

  Async<Frame> exchange(kafka::Encoder& request, Duration patience);
  void receive(std::string_view bytes);

  EventLoop& loop_;
  const Task on_hang_up_;
  std::shared_ptr<Socket> socket_;
  std::string input_;
  /// Each gets null if the connection ends first.
  std::deque<async::Completion<Frame>> unanswered_;
  std::int32_t requests_ = 0;
};

/// Draws one of the versions that the gateway offers, but none with tagged fields.
kafka::Version some_version(const kafka::Api& api, kafka::Version least);
/// Checks that all of an answer was decoded, and that it is the one to this request.
void check_answer(const kafka::Decoder& decoded, std::int32_t number,
                  const kafka::RequestHeader& request);

template <class Request>
Async<KafkaConnection::Reply<Request>> KafkaConnection::ask(Request request, Duration patience,
                                                            kafka::Version least) {
  kafka::RequestHeader header{Request::api.key, some_version(Request::api, least), ++requests_,
                              "simulated"};
  kafka::Encoder encode{header.version};
  encode(header);
  encode(request);
  Reply<Request> reply;
  reply.frame = co_await exchange(encode, patience);
  kafka::Decoder decode{*reply.frame, header.version};
  std::int32_t number = 0;
  decode(number);
  decode(static_cast<typename Request::Response&>(reply));
  check_answer(decode, number, header);
  co_return reply;
}

}  // namespace runnel::sim
