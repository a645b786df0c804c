#include <runnel/broker_consumer.h>
#include <runnel/format/segment.h>

#include "consumer/borrowed_batches.h"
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
  consumer::BorrowedBatches borrowed;
  Instant asked_at = std::chrono::steady_clock::now();

  // The broker keeps a batch in its place only for wire::file_hold after it has sent the
  // notification. Pausing drops those that have waited here, so each one that is handed out has
  // half of that left.
  void renew_notifications() {
    const Instant now = std::chrono::steady_clock::now();
    if (now - asked_at < wire::file_hold / 2 || cursor().ended()) return;
    asked_at = now;
    for (const bool paused : {true, false}) cursor().set_paused(topic, std::nullopt, paused);
  }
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
  impl_->renew_notifications();
  consumer::RecordCursor& cursor = impl_->cursor();
  if (!cursor.borrow_next(deadline_after(timeout))) return std::nullopt;
  consumer::RecordCursor::Loan& loan = cursor.loan();
  const wire::Notification& source = loan.pending->notification;
  const SegmentId segment{source.segment()};
  const Uuid& topic = loan.state->topic->info.id;
  const ConnectionInfo info = impl_->client().info();
  BatchNotification notification{format::segment_path(info.data_directory, topic, segment),
                                 segment,
                                 from_wire(source.extent()),
                                 source.first_offset(),
                                 loan.batch.first_offset,
                                 Timestamp{std::chrono::nanoseconds{source.commit_time_ns()}},
                                 source.end_offset()};
  Result<> fetched;
  if (std::error_code unknown; info.has_cold_store && !exists(notification.path, unknown)) {
    fetched = attempt(
        [&] { notification.path = impl_->borrowed.fetch(impl_->client(), topic, notification); });
  }
  // If the batch is not in the cold store either, the program gets the notification and finds the
  // file missing. After any other failure, the next call tries the batch again.
  const bool comes_again = !fetched && fetched.error().code() != ErrorCode::damaged;
  if (!comes_again) loan.batch.first_offset = loan.batch.end_offset;
  cursor.end_loan();
  if (comes_again) throw Error{fetched.error()};
  return notification;
}

bool BrokerConsumer::ended() const { return impl_->cursor().ended(); }

void BrokerConsumer::send_ack(const BatchNotification& notification) {
  impl_->cursor().mark_processed(impl_->topic, notification.extent.partition,
                                 notification.end_offset);
  impl_->borrowed.give_back(notification);
  impl_->store_positions();
}

void BrokerConsumer::close() { impl_->close(); }

}  // namespace runnel
