#include <runnel/broker_consumer.h>
#include <runnel/format/segment.h>

#include "consumer/reader_session.h"
#include "stream/base/names.h"

namespace runnel {
namespace {

ReaderOptions with_manual_acks(ReaderOptions options) {
  if (!options.subscriber.empty())
    throw Error{ErrorCode::invalid_argument, "a BrokerConsumer takes a group, not a subscriber id"};
  options.ack_mode = AckMode::manual;
  return options;
}

}  // namespace

struct BrokerConsumer::Impl : consumer::ReaderSession {
  using ReaderSession::ReaderSession;
  std::string topic;
};

BrokerConsumer::BrokerConsumer(std::string_view broker, std::string_view topic,
                               const ReaderOptions& options, const ClientOptions& client)
    : impl_{std::make_unique<Impl>(broker, with_direct_access(client), with_manual_acks(options),
                                   consumer::Fetcher::Mode::notifications_only)} {
  check_name("topic", topic);
  impl_->topic = topic;
  impl_->subscribe(topic);
}

BrokerConsumer::BrokerConsumer(BrokerConsumer&& other) noexcept = default;
BrokerConsumer& BrokerConsumer::operator=(BrokerConsumer&& other) noexcept = default;
BrokerConsumer::~BrokerConsumer() = default;

std::optional<BatchNotification> BrokerConsumer::receive_notification(
    std::chrono::nanoseconds timeout) {
  consumer::RecordCursor& cursor = impl_->cursor();
  if (!cursor.lease_next(deadline_after(timeout))) return std::nullopt;
  consumer::RecordCursor::Lease& lease = cursor.lease();
  const wire::Notification& source = lease.pending->notification;
  const SegmentId segment{source.segment()};
  BatchNotification notification{format::segment_path(impl_->client().info().data_directory,
                                                      lease.state->topic->info.id, segment),
                                 segment,
                                 from_wire(source.extent()),
                                 source.first_offset(),
                                 std::exchange(lease.batch.first_offset, lease.batch.end_offset),
                                 Timestamp{std::chrono::nanoseconds{source.commit_time_ns()}},
                                 source.end_offset()};
  cursor.end_lease();
  return notification;
}

bool BrokerConsumer::ended() const { return impl_->cursor().ended(); }

void BrokerConsumer::send_ack(const BatchNotification& notification) {
  impl_->cursor().mark_processed(impl_->topic, notification.extent.partition,
                                 notification.end_offset);
  impl_->store_positions();
}

void BrokerConsumer::close() { impl_->close(); }

}  // namespace runnel
