#include "consumer/reader_session.h"

#include "stream/logging.h"
#include "stream/names.h"

namespace runnel::consumer {
namespace {

std::shared_ptr<Feed> start_feed(Client& client, const ReaderOptions& options, Feed::Mode mode) {
  if (!options.group.empty()) check_name("group", options.group);
  if (options.ack_interval < 1ms || options.ack_interval > 24h || options.read_ahead_bytes == 0) {
    throw Error{
        ErrorCode::invalid_argument,
        "the ack interval must be from 1 ms to 24 hours, and the read-ahead at least 1 byte"};
  }
  std::shared_ptr<Feed> feed;
  client.loop().run([&] { feed = Feed::start(client.loop(), client.connection(), options, mode); });
  return feed;
}

}  // namespace

ReaderSession::ReaderSession(std::string_view broker, const ClientOptions& client,
                             const ReaderOptions& options, Feed::Mode mode)
    : client_{broker, client},
      outlet_{std::make_shared<Outlet>(start_feed(client_, options, mode))} {}

ReaderSession::~ReaderSession() {
  close_or_log("a reader", [this] {
    // An application that has just heard that the broker is away should not wait for it again.
    if (const auto lock = outlet_->feed().lock(); outlet_->feed().offline()) return;
    close();
  });
  client_.loop().stop();
}

void ReaderSession::subscribe(std::string_view topic, std::optional<From> from) {
  Feed& feed = outlet().feed();
  KnownTopic known = client_.find_topic(topic);
  client_.loop().await<std::monostate>([&](const Feed::Done& done) {
    feed.subscribe(std::move(known), from.value_or(feed.options().from), done);
  });
  // The first assignment comes ahead of this answer, so the caller can seek at once.
  if (!feed.options().group.empty()) client_.request(wire::PingT{});
}

void ReaderSession::store_positions() {
  client_.loop().await<std::monostate>(
      [this](const Feed::Done& done) { outlet_->feed().store_positions(done); });
}

void ReaderSession::unsubscribe(const std::optional<std::string>& topic) {
  outlet_->end_lease();
  client_.loop().await<std::monostate>(
      [&](const Feed::Done& done) { outlet_->feed().unsubscribe(topic, done); });
}

void ReaderSession::close() {
  if (!std::exchange(closed_, true)) unsubscribe(std::nullopt);
}

}  // namespace runnel::consumer
