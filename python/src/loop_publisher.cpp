#include "python/src/loop_publisher.h"

#include <boost/asio/co_spawn.hpp>

#include "async/producer.h"
#include "stream/base/logging.h"

namespace runnel::python {

/// Each of its coroutines keeps it alive.
struct LoopPublisher::Engine {
  explicit Engine(Client& client)
      : admin{client},
        producer{client.connection(), admin},
        calls{client.loop().context().get_executor()} {}

  static Async<> publish(std::shared_ptr<Engine> self, std::string topic,
                         std::shared_ptr<Copied> copy, std::shared_ptr<Mailbox::Reply> reply) {
    try {
      const std::span<const Record> one{&copy->record, 1};
      const std::vector<RecordPosition> positions = co_await self->producer.produce(topic, one);
      reply->send(nullptr, positions.at(0));
    } catch (const Error& error) {
      reply->send(&error);
    }
  }

  static Async<> close(std::shared_ptr<Engine> self) {
    co_await self->calls.join();
    co_await self->producer.close();
  }

  async::Admin admin;
  async::Producer producer;
  async::TaskGroup calls;
};

LoopPublisher::LoopPublisher(const Producer& producer)
    : client_{client_of(producer)}, engine_{std::make_shared<Engine>(*client_)} {}

LoopPublisher::~LoopPublisher() {
  close_or_log("a producer", [this] { close(no_timeout); });
}

void LoopPublisher::begin(const std::string& topic, std::shared_ptr<Copied> record,
                          std::shared_ptr<Mailbox::Reply> reply) {
  if (is_closed_) throw Error{ErrorCode::closed, "the producer is closed"};
  client_->loop().post(
      [engine = engine_, topic, record = std::move(record), reply = std::move(reply)] {
        engine->calls.spawn(Engine::publish(engine, topic, record, reply));
      });
}

void LoopPublisher::close(std::chrono::nanoseconds timeout) {
  if (!engine_ || std::exchange(is_closed_, true)) return;
  client_->loop().await<std::monostate>(
      [engine = engine_, &loop = client_->loop()](const auto& done) {
        boost::asio::co_spawn(loop.context(), Engine::close(engine),
                              [done](const std::exception_ptr&) { done(std::monostate{}); });
      },
      deadline_after(timeout));
}

}  // namespace runnel::python
