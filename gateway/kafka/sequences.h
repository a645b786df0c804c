#pragma once

#include "gateway/kafka/wire/record_batch.h"
#include "producer/engine/flush_committer.h"

namespace runnel::kafka {

/// Gives the batches of Kafka's producers to one writer, and keeps idempotent producers in
/// sequence. Each batch of such a producer leaves a tag in its commit, by which a later writer can
/// recognise a repeat too. What it knows holds only for its own writer. It is used on the loop.
class Sequences : public std::enable_shared_from_this<Sequences> {
 public:
  using Writer = std::shared_ptr<producer::FlushCommitter>;
  /// Gets the offset of the batch's first record.
  using Done = std::function<void(Result<Offset>)>;

  /// It does not keep the writer open. Whoever makes a call must hold that.
  Sequences(Connection& connection, const Writer& writer)
      : connection_{connection}, writer_{writer} {}

  /// Null once the writer has been closed.
  [[nodiscard]] Writer writer() const { return writer_.lock(); }

  /// Whether write() can judge this producer's next batch. If not, recall() it first.
  [[nodiscard]] bool knows(const Stamp& stamp, std::uint32_t partition) const;
  /// Reads the producer's tags. From then on, no earlier writer of the topic can set any.
  void recall(const Stamp& stamp, std::uint32_t partition,
              const std::function<void(Result<>)>& done);
  /// The writer must have room for a bundle. Throws Refusal or Error, having taken nothing, or else
  /// calls `done` in time. A batch `follows_a_failure` if it was sent behind an earlier one of its
  /// producer that was not stored. Returns false for a repeat.
  bool write(std::uint32_t partition, const IncomingBatch& batch, bool follows_a_failure,
             Done done);

 private:
  /// The value of a batch's tag.
  struct Mark {
    /// Counts the producer's batches in the partition.
    std::uint64_t serial = 0;
    std::int32_t epoch = 0;
    std::int32_t first_sequence = 0;
    std::int32_t records = 0;
    /// How far the batch lies past the tag's offset. It is 0, except in the tags of Runnel 0.2.
    std::int32_t place = 0;
  };
  struct Taken {
    Mark mark;
    /// Absent until the batch is committed.
    std::optional<Offset> offset;
    /// The repeats that have come before that.
    std::vector<Done> repeats{};
  };
  /// A producer and a partition.
  using Source = std::pair<std::int64_t, std::uint32_t>;
  /// The last batches of a source, oldest first.
  using Recent = std::deque<std::shared_ptr<Taken>>;

  /// Returns the batch that this one repeats, if any. Throws unless it is a repeat or the next.
  static Taken* judge(const Recent& recent, const IncomingBatch& batch, bool follows_a_failure);
  void learn(const Source& source, const wire::TagsT& found);
  void store(std::uint32_t partition, const IncomingBatch& batch,
             std::vector<producer::RecordTag> tags, std::shared_ptr<Taken> taken, Done done) const;

  Connection& connection_;
  std::weak_ptr<producer::FlushCommitter> writer_;
  std::map<Source, Recent> producers_;
};

}  // namespace runnel::kafka
