#include "python/src/loop_publisher.h"

#include "async/producer.h"
#include "stream/base/logging.h"
#include "stream/client.h"

namespace runnel::python {

struct LoopPublisher::Engine {
  explicit Engine(Connection& connection)
      : admin{connection},
        producer{connection, admin},
        calls{connection.loop()},
        closing{connection.loop()} {}

  Async<> publish(std::string topic, std::shared_ptr<Copied> copy,
                  std::shared_ptr<Mailbox::Reply> reply) {
    try {
      const std::span<const Record> one{&copy->record, 1};
      const std::vector<RecordPosition> positions = co_await producer.produce(topic, one);
      reply->send(nullptr, positions.at(0));
    } catch (const Error& error) {
      reply->send(&error);
    }
  }

  Async<> close() {
    co_await calls.join();
    co_await producer.close();
  }

  async::Admin admin;
  async::Producer producer;
  async::TaskGroup calls;
  async::TaskGroup closing;
};

LoopPublisher::LoopPublisher(const Producer& producer)
    : client_{client_of(producer)}, engine_{std::make_shared<Engine>(client_->connection())} {}

LoopPublisher::~LoopPublisher() {
  close_or_log("a producer", [this] { close(no_timeout); });
}

void LoopPublisher::begin(const std::string& topic, std::shared_ptr<Copied> record,
                          std::shared_ptr<Mailbox::Reply> reply) {
  if (is_closed_) throw Error{ErrorCode::closed, "the producer is closed"};
  client_->loop().post(
      [engine = engine_, topic, record = std::move(record), reply = std::move(reply)] {
        engine->calls.spawn(engine->publish(topic, record, reply));
      });
}

void LoopPublisher::close(std::chrono::nanoseconds timeout) {
  if (!engine_ || std::exchange(is_closed_, true)) return;
  const auto begin_closing = [engine = engine_](const auto& done) {
    engine->closing.spawn(engine->close(), [done](const std::exception_ptr&) { done({}); });
  };
  try {
    client_->loop().await<void>(begin_closing, deadline_after(timeout));
  } catch (const Error&) {
    // The engine's coroutines go on after the time-out, so the loop keeps it until the loop ends.
    client_->loop().after(std::chrono::years{100}, [engine = engine_] {});
    throw;
  }
}

}  // namespace runnel::python
