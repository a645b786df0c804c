#pragma once

#include "broker/log/context.h"

namespace runnel::broker {

/// Handles a request that the broker makes of itself, as the client `the_broker`. Returns the
/// answer, or throws the refusal.
using AskSelf = std::function<wire::Message(wire::Message)>;

/// A writer of the broker's own, for one small flush at a time. It registers and commits with a
/// client's requests, so the same checks and the same recovery hold for it. After any failure it
/// must be closed.
class OwnWriter {
 public:
  OwnWriter(Context& context, const AskSelf& ask, const Topic& topic);

  [[nodiscard]] TopicKey topic() const { return topic_; }
  /// Gets a segment for the next flush, unless it has one with room. That segment's row must be
  /// synced before store().
  void prepare(const AskSelf& ask);
  [[nodiscard]] SegmentId segment() const { return header_.segment; }

  // A helper thread may call these two, while nothing else uses this writer.
  void add(const Record& record);
  /// Makes the records durable, if there are any. It blocks.
  void store(Timestamp now);

  /// Adds the flush that was stored to a commit, if there is one.
  void notify(wire::NotifyT& commit);
  void close(const AskSelf& ask) const;

 private:
  Disk& disk_;
  const std::filesystem::path data_directory_;
  const TopicKey topic_;
  const std::string name_;
  const Compression codec_;
  format::SegmentHeader header_;
  std::uint64_t segment_bytes_ = 0;
  std::shared_ptr<File> file_;
  FilePosition end_{};
  std::uint64_t sequence_ = 1;

  std::string records_;
  std::uint32_t count_ = 0;
  std::unique_ptr<wire::FlushT> stored_;
};

}  // namespace runnel::broker
