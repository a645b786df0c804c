#include "stream/client.h"

#include <cerrno>

#include "stream/base/environment.h"

namespace runnel {

namespace {

ClientOptions with_identity(ClientOptions options) {
  if (options.name.empty())
    options.name = environment("RUNNEL_CLIENT_NAME", program_invocation_short_name);
  if (options.host.empty()) options.host = host_name();
  return options;
}

}  // namespace

Client::Client(std::string_view broker, const ClientOptions& options)
    : loop_{LoopThread::start(options.io_backend)},
      connection_{*loop_, Address::parse_list(broker), with_identity(options)} {
  try {
    request(wire::PingT{});
  } catch (const Error&) {
    loop_->stop();
    throw;
  }
}

Client::~Client() { loop_->stop(); }

KnownTopic Client::create_topic(std::string_view name, const TopicSettings& settings,
                                Creation creation) {
  return from_wire(request<wire::TopicStateT>(create_request(name, settings, creation)));
}

KnownTopic Client::find_topic(std::string_view name) {
  return from_wire(request<wire::TopicStateT>(describe_topic_request(name)));
}

ConnectionInfo Client::info() {
  ConnectionInfo info;
  loop_->run([&] { info = connection_.info(); });
  return info;
}

std::size_t Client::read(const SegmentName& name, FilePosition position, std::span<char> bytes,
                         bool afresh) {
  return loop_->await<std::size_t>(
      [&](const auto& done) { connection_.segments().read(name, position, bytes, afresh, done); });
}

void Client::deregister_soon(const wire::DeregisterProducerT& request) {
  loop_->run([&] { connection_.deregister(request); });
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
