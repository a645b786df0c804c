#pragma once

#include "gateway/kafka/wire/record_batch.h"
#include "producer/engine/atomic_committer.h"

namespace runnel::kafka {

/// Writes the batches of all Kafka producers to one topic. A batch is never cut, and all that come
/// during one commit share the next. An idempotent producer's batch leaves a tag in its commit, by
/// which a repeat is known, also to a later writer. It is used on its connection's loop.
class TopicWriter : public std::enable_shared_from_this<TopicWriter> {
 public:
  /// Gets the offset of the batch's first record.
  using Done = std::function<void(Result<Offset>)>;

  /// `identity` must be registered.
  TopicWriter(Connection& connection, producer::WriterIdentity identity);

  /// Whether write() can judge this producer's next batch. If not, recall() it first.
  [[nodiscard]] bool knows(const Stamp& stamp, std::uint32_t partition) const;
  void recall(const Stamp& stamp, std::uint32_t partition,
              const std::function<void(Result<std::monostate>)>& done);
  /// Throws Refusal or Error, having taken nothing, or else calls `done` in time. A batch
  /// `follows_a_failure` if it was sent behind an earlier one of its producer that was not stored.
  /// Returns false for a repeat.
  bool write(std::uint32_t partition, const IncomingBatch& batch, bool follows_a_failure,
             const Done& done);
  /// The topic has been altered.
  void follow(const TopicInfo& topic) { filling_.follow(0, topic); }

  [[nodiscard]] bool is_idle() const { return rounds_.empty(); }
  /// After a failure too. Only a new writer can tell what became of the last batches.
  [[nodiscard]] bool is_closed() const { return failure_.has_value(); }
  /// Call it when it is idle.
  void close(const Task& done);
  /// For when its loop has ended. A commit that is under way would otherwise keep it alive for
  /// ever.
  void abandon() { engine_.reset(); }

 private:
  /// As a tag has it.
  struct Mark {
    std::uint64_t serial = 0;
    std::int32_t epoch = 0;
    std::int32_t first_sequence = 0;
    std::int32_t records = 0;
    /// How many records of its partition come before it in its flush.
    std::int32_t place = 0;
  };
  struct Taken {
    Mark mark;
    std::uint32_t partition = 0;
    /// Once it is committed.
    std::optional<Offset> offset;
    std::vector<Done> waiting;
  };
  /// The batches of one commit.
  struct Round {
    std::vector<std::shared_ptr<Taken>> batches;
    std::map<std::uint32_t, std::int32_t> records;
    std::vector<wire::TagT> tags;
    std::size_t bytes = 0;
    /// Null while it takes more.
    std::shared_ptr<producer::Flush> flush;
  };
  using Source = std::pair<std::int64_t, std::uint32_t>;
  /// A producer's last batches in one partition, oldest first.
  using Recent = std::deque<std::shared_ptr<Taken>>;

  /// Returns the batch that this one repeats, if any. Throws unless it is a repeat or the next.
  static Taken* judge(const Recent& recent, const IncomingBatch& batch, bool follows_a_failure);
  void learn(const Source& source, const wire::TagsT& found);
  Round& round_with_room(std::size_t bytes);
  void cut();
  void commit_next();
  void settle(const producer::AtomicCommitter::Verdict& verdict);

  Connection& connection_;
  const producer::WriterIdentity identity_;
  std::shared_ptr<producer::AtomicCommitter> engine_;
  producer::AtomicBatch filling_;
  std::deque<Round> rounds_;
  std::map<Source, Recent> producers_;
  MaybeError failure_;
};

}  // namespace runnel::kafka
