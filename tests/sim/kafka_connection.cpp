#include "tests/sim/kafka_connection.h"

#include "tests/sim/machine.h"

namespace runnel::sim {

kafka::Version some_version(const kafka::Api& api, kafka::Version least) {
  const int first = std::max(least, api.first);
  const int last = std::min<int>(api.last, api.flexible_from - 1);
  return static_cast<kafka::Version>(first + below(last - first + 1));
}

void check_answer(const kafka::Decoder& decoded, std::int32_t number,
                  const kafka::RequestHeader& request) {
  expect(number == request.number, "a Kafka client gets its answers out of order");
  expect(decoded.rest().empty(), "the answer to Kafka's request {} is too long in version {}",
         request.key, request.version);
}

Async<> KafkaConnection::open(std::uint16_t port) {
  const async::Completion<std::shared_ptr<Socket>> connected;
  loop_.connect({"127.0.0.1", port}, connected);
  try {
    socket_ = co_await connected.result();
  } catch (const Error&) {
    throw Lost{};
  }
  socket_->start([this](std::string_view bytes) { receive(bytes); },
                 [this](const Error&) {
                   close();
                   on_hang_up_();
                 });
}

void KafkaConnection::close() {
  if (socket_) std::exchange(socket_, nullptr)->close();
  input_.clear();
  for (const auto& answer : std::exchange(unanswered_, {})) answer(Frame{});
}

Async<KafkaConnection::Frame> KafkaConnection::exchange(kafka::Encoder& request,
                                                        Duration patience) {
  if (!socket_) throw Lost{};
  for (const std::string_view part : request.frame()) socket_->send(part);
  const async::Completion<Frame> answer = unanswered_.emplace_back();
  const std::unique_ptr<Timer> timeout = loop_.make_timer([this] { close(); });
  timeout->set(loop_.deadline_after(patience));
  Frame frame = co_await answer.result();
  if (!frame) throw Lost{};
  co_return frame;
}

void KafkaConnection::receive(std::string_view bytes) {
  input_ += bytes;
  while (input_.size() >= sizeof(std::uint32_t)) {
    kafka::ByteReader in{input_};
    const auto size = in.number<std::uint32_t>();
    if (in.rest().size() < size) return;
    expect(!unanswered_.empty(), "a Kafka client gets an answer that it has not asked for");
    unanswered_.front()(Frame{std::make_shared<std::string>(in.take(size))});
    unanswered_.pop_front();
    input_.erase(0, sizeof size + size);
  }
}

}  // namespace runnel::sim
