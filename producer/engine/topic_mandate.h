#pragma once

#include "producer/engine/flush.h"
#include "producer/engine/writer_identity.h"

namespace runnel::producer {

/// An exclusive writer's right to count a small flush as committed once it is stored, with offsets
/// that it works out itself. The broker ends the mandate by unlinking its name, and only then reads
/// the segments: so it finds each flush that was stored while the name stood. For the I/O thread.
class TopicMandate : public std::enable_shared_from_this<TopicMandate> {
 public:
  TopicMandate(Connection& connection, const WriterIdentity& identity)
      : connection_{connection}, identity_{identity} {}

  /// Commits the flush that follows all that are committed, and shows it to readers. Returns the
  /// first offset of each of its batches, or nothing if the mandate does not cover it.
  std::optional<std::vector<Offset>> commit(const Flush& flush, SegmentId segment,
                                            std::uint64_t sequence);
  /// The broker has answered this flush. Asks for a mandate if there is none.
  void answered(const Flush& flush, std::uint64_t sequence, const wire::CommittedT& answer);

 private:
  void ask();
  void take(Result<wire::MandateT>& answer);
  [[nodiscard]] bool covers(const Flush& flush, SegmentId segment, std::uint64_t sequence) const;

  Connection& connection_;
  const WriterIdentity& identity_;
  std::shared_ptr<SharedMemory> tail_;
  std::shared_ptr<Offer> offer_;
  /// The terms move on with each commit, so their `sequence` is that of the next flush.
  std::optional<wire::MandateT> terms_;
  std::uint64_t answered_ = 0;
  bool asking_ = false;
  Instant next_try_;
};

}  // namespace runnel::producer
