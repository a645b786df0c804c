#include "stream/client.h"

#include "stream/names.h"

namespace runnel {

Client::Client(std::string_view broker, const ClientOptions& options)
    : loop_{LoopThread::start(options.io_backend)},
      connection_{*loop_, Address::parse(broker), options} {
  loop_->post([this] { connection_.observe(farewells_); });
  try {
    request(wire::PingT{});
  } catch (const Error&) {
    loop_->stop();
    throw;
  }
}

Client::~Client() { loop_->stop(); }

KnownTopic Client::create_topic(std::string_view name, const TopicSettings& settings) {
  check_name("topic", name);
  wire::CreateTopicT message;
  message.name = name;
  message.settings = to_wire(settings);
  return from_wire(request<wire::TopicStateT>(std::move(message)));
}

KnownTopic Client::find_topic(std::string_view name) {
  check_name("topic", name);
  return from_wire(request<wire::TopicStateT>(wire::DescribeTopicT{.name = std::string{name}}));
}

ConnectionInfo Client::info() {
  ConnectionInfo info;
  loop_->run([&] { info = connection_.info(); });
  return info;
}

void Client::deregister_soon(const wire::DeregisterProducerT& request) {
  loop_->run([&] { farewells_->send(request); });
}

ClientOptions with_direct_access(ClientOptions options) {
  if (options.access == Access::relayed) {
    throw Error{ErrorCode::invalid_argument,
                "a client that does its own file I/O cannot be relayed"};
  }
  options.access = Access::direct;
  return options;
}

}  // namespace runnel
