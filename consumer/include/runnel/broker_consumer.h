#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>
#include <runnel/format/batch.h>
#include <runnel/reader_options.h>

#include <memory>

namespace runnel {

/// Says where a committed batch is.
struct BatchNotification {
  /// Merging and the cold tier leave the batch there for five minutes at least.
  /// For a batch in the cold store, it is a temporary file, which goes with the ack or the
  /// consumer.
  std::filesystem::path path;
  SegmentId segment{};
  format::Extent extent;
  /// The offset of the batch's first record.
  Offset first_offset = 0;
  /// The first record that is wanted, which is later when the reader started inside the batch.
  Offset next_offset = 0;
  /// For a batch that the broker has merged, that of its last record or a little later.
  Timestamp commit_time;
  /// The offset after its last record. On a compacted topic, BatchContent::runs has those between.
  Offset end_offset = 0;
};

/// The broker's side of one reader, for a program that reads segment files itself. It reconnects
/// by itself, and gets each notification once. One thread at a time.
class BrokerConsumer {
 public:
  /// Connects and registers. Positions are stored only by send_ack(), whatever the ack mode.
  BrokerConsumer(std::string_view broker, std::string_view topic, const ReaderOptions& options = {},
                 const ClientOptions& client = {});
  BrokerConsumer(BrokerConsumer&& other) noexcept;
  BrokerConsumer& operator=(BrokerConsumer&& other) noexcept;
  ~BrokerConsumer();

  /// Nothing on a time-out or at the end. Taking a notification makes room for another.
  std::optional<BatchNotification> receive_notification(std::chrono::nanoseconds timeout);
  [[nodiscard]] bool ended() const;
  /// For a group: stores the position after this batch, and waits until that is durable.
  void send_ack(const BatchNotification& notification);
  /// Deregisters.
  void close();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
