#include <runnel/broker_producer.h>

#include <deque>

#include "producer/registering.h"
#include "stream/base/logging.h"

namespace runnel {

struct BrokerProducer::Impl {
  Impl(std::string_view broker, std::string_view topic, const ClientOptions& options)
      : client{broker, with_direct_access(options)},
        identity{producer::register_writer(client, client.find_topic(topic))} {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    close_or_log("a broker producer", [this] { close(); });
  }

  void close() {
    if (!std::exchange(closed, true)) client.request(identity.farewell());
  }

  Client client;
  producer::WriterIdentity identity;
  std::uint64_t answered = 0;
  std::deque<std::future<Result<wire::CommittedT>>> unacked;
  bool closed = false;
};

BrokerProducer::BrokerProducer(std::string_view broker, std::string_view topic,
                               const ClientOptions& options)
    : impl_{std::make_unique<Impl>(broker, topic, options)} {}
BrokerProducer::BrokerProducer(BrokerProducer&& other) noexcept = default;
BrokerProducer& BrokerProducer::operator=(BrokerProducer&& other) noexcept = default;
BrokerProducer::~BrokerProducer() = default;

const TopicInfo& BrokerProducer::topic() const { return impl_->identity.topic.info; }
std::uint64_t BrokerProducer::answered_sequence() const { return impl_->answered; }
std::uint64_t BrokerProducer::next_sequence() const {
  return impl_->answered + impl_->unacked.size() + 1;
}
void BrokerProducer::close() { impl_->close(); }

BrokerProducer::Segment BrokerProducer::open_segment() {
  const SegmentId id{
      impl_->client.request<wire::SegmentT>(impl_->identity.request<wire::OpenSegmentT>()).id};
  return {id, format::segment_path(impl_->client.info().data_directory, topic().id, id),
          impl_->identity.segment_header(id)};
}

void BrokerProducer::send_notification(const FlushNotification& notification) {
  if (impl_->unacked.size() >= wire::max_unanswered_flushes) {
    throw make_error(ErrorCode::limit_exceeded,
                     "{} notifications are unacked: receive an ack first", impl_->unacked.size());
  }
  wire::NotifyT notify;
  impl_->identity.add_flush(notify, next_sequence(), impl_->answered, notification.segment,
                            notification.extents);
  impl_->unacked.push_back(impl_->client.send<wire::CommittedT>(std::move(notify)));
}

FlushAck BrokerProducer::receive_ack() {
  if (impl_->unacked.empty())
    throw Error{ErrorCode::invalid_argument, "no notification awaits an ack"};
  Result<wire::CommittedT> answer = impl_->unacked.front().get();
  impl_->unacked.pop_front();
  if (!answer) {
    impl_->unacked.clear();
    throw naming_topic(answer.error(), topic().name);
  }
  return {++impl_->answered, std::move(answer.value().first_offsets)};
}

}  // namespace runnel
