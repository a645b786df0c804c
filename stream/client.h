#pragma once

#include "stream/os/loop_thread.h"
#include "stream/protocol/admin_messages.h"
#include "stream/protocol/connection.h"

namespace runnel {

/// An I/O thread with a broker connection on it, and blocking requests for other threads.
/// Nothing that runs on that thread may own the Client, since destroying it joins the thread.
class Client {
 public:
  /// Connects, or throws.
  Client(std::string_view broker, const ClientOptions& options);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  LoopThread& loop() { return *loop_; }
  Connection& connection() { return connection_; }

  template <class Reply, class Request>
  std::future<Result<Reply>> send(Request message) {
    return loop_->begin<Reply>([this, message = std::move(message)](auto done) mutable {
      connection_.call<Reply>(std::move(message), std::move(done));
    });
  }

  template <class Reply = wire::DoneT, class Request>
  Reply request(Request message, Instant deadline = Instant::max()) {
    return LoopThread::result_by(send<Reply>(std::move(message)), deadline);
  }

  KnownTopic create_topic(std::string_view name, const TopicSettings& settings,
                          Creation creation = Creation::asked_for);
  KnownTopic find_topic(std::string_view name);
  ConnectionInfo info();
  /// As SegmentSource::read().
  std::size_t read(const SegmentName& name, FilePosition position, std::span<char> bytes,
                   bool afresh);
  /// For a writer that could not close. It does not wait.
  void deregister_soon(const wire::DeregisterProducerT& request);

 private:
  std::unique_ptr<LoopThread> loop_;
  Connection connection_;
};

/// For BrokerProducer and BrokerConsumer.
ClientOptions with_direct_access(ClientOptions options);

}  // namespace runnel
