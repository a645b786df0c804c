#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>
#include <runnel/format/segment.h>
#include <runnel/topic.h>

#include <memory>

namespace runnel {

/// Says that these batches, in ascending order of partition, follow each other in the segment.
struct FlushNotification {
  SegmentId segment{};
  std::vector<format::Extent> extents;
};

struct FlushAck {
  std::uint64_t sequence = 0;
  /// The offset of each extent's first record.
  std::vector<Offset> first_offsets;
};

/// The broker's side of one writer, for a program that writes segment files itself, as
/// docs/format.md lays them out. It reconnects and resends by itself. One thread at a time.
class BrokerProducer {
 public:
  struct Segment {
    SegmentId id{};
    /// Create this file, write `header` at its start, and sync its directory.
    std::filesystem::path path;
    std::string header;
  };

  /// Connects, and registers as a writer of a topic that exists.
  BrokerProducer(std::string_view broker, std::string_view topic,
                 const ClientOptions& options = {});
  BrokerProducer(BrokerProducer&& other) noexcept;
  BrokerProducer& operator=(BrokerProducer&& other) noexcept;
  ~BrokerProducer();

  [[nodiscard]] const TopicInfo& topic() const;
  Segment open_segment();

  /// The sequence that the next notification gets, and the last one acked: for batch headers.
  [[nodiscard]] std::uint64_t next_sequence() const;
  [[nodiscard]] std::uint64_t answered_sequence() const;

  /// Does not wait. On a durable topic or a shared file system, sync the batches first. At most 32
  /// may be unacked.
  void send_notification(const FlushNotification& notification);
  /// Waits for the ack of the oldest unacked notification. If that throws, none counts as sent any
  /// more: send them again, the same ones if the outcome is unknown.
  FlushAck receive_ack();

  /// Deregisters.
  void close();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
