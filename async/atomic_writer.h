#pragma once

#include "async/waiting.h"
#include "producer/engine/atomic_batch.h"
#include "producer/engine/atomic_committer.h"

namespace runnel::async {

/// Commits to several topics at once, without blocking. One call at a time.
class AtomicWriter {
 public:
  static Async<std::unique_ptr<AtomicWriter>> open(Connection& connection,
                                                   const std::vector<KnownTopic>& topics);
  explicit AtomicWriter(Connection& connection)
      : connection_{connection}, batch_{connection.loop(), {.buffer_bytes = spare_bytes}} {}
  AtomicWriter(const AtomicWriter&) = delete;
  AtomicWriter& operator=(const AtomicWriter&) = delete;
  /// Tells the broker, and does not wait.
  ~AtomicWriter();

  /// `topic` is its place in the list that this was opened with.
  void write(std::size_t topic, const Record& record) { batch_.write(topic, record); }
  /// After a failure whose outcome is unknown, this writer is of no more use.
  /// The tags go to the first topic that has records. Returns each batch's first offset.
  Async<std::vector<Offset>> commit(std::vector<wire::TagT> tags = {});
  /// Marks the ends of its segments, as a writer that closes does.
  Async<> finish();

 private:
  /// What it keeps between commits. A gateway may have a thousand of these.
  static constexpr std::uint64_t spare_bytes = 16_KiB;

  Connection& connection_;
  producer::AtomicBatch batch_;
  std::vector<producer::WriterIdentity> writers_;
  std::shared_ptr<producer::AtomicCommitter> engine_;
  bool unsettled_ = false;
};

}  // namespace runnel::async
