#pragma once

#include "async/clients.h"
#include "gateway/kafka/configs.h"
#include "gateway/kafka/topic_writer.h"

namespace runnel::kafka {

/// What the gateway knows of the topic of one name, so that most requests need not ask the broker.
class OpenTopic {
 public:
  OpenTopic(async::Clients& clients, std::string name)
      : clients_{clients}, name_{std::move(name)} {}

  /// Asks the broker, together with all who call meanwhile. Throws unknown_topic.
  Async<> refresh();
  /// Asks only if it has not been described, or seems to lack the partition. Throws Refusal if it
  /// does.
  Async<> require(std::int32_t partition);
  void learn(const KnownTopic& topic);

  // These need one of the above to have succeeded.
  [[nodiscard]] const std::shared_ptr<const KnownTopic>& known() const { return known_; }
  [[nodiscard]] const std::shared_ptr<async::TopicTail>& tail() const { return tail_; }
  [[nodiscard]] std::size_t max_batch_bytes() const { return max_batch_bytes_; }
  /// One that is not closed.
  Async<std::shared_ptr<TopicWriter>> writer();

  /// Until then, a consumer counts as being at the end of a partition.
  Instant followed_until;

 private:
  friend class OpenTopics;
  [[nodiscard]] bool has_partition(std::int32_t index) const;
  [[nodiscard]] bool has_writer() const { return writer_ && !writer_->is_closed(); }
  /// Unless it is busy.
  void close_writer(const Task& done = [] {});

  async::Clients& clients_;
  const std::string name_;
  std::shared_ptr<const KnownTopic> known_;
  bool is_doubted_ = true;
  std::shared_ptr<async::TopicTail> tail_;
  std::size_t max_batch_bytes_ = 0;
  async::Mutex describing_;
  std::uint64_t descriptions_begun_ = 0;
  std::uint64_t last_description_ = 0;
  async::Mutex opening_;
  std::shared_ptr<TopicWriter> writer_;
  Instant written_at_;
  bool is_used_ = true;
};

class OpenTopics {
 public:
  explicit OpenTopics(async::Clients& clients) : clients_{clients} {}

  /// Whether or not there is such a topic.
  std::shared_ptr<OpenTopic> find(const std::string& name);
  /// Tells the entry for this topic, if there is one.
  void learn(const KnownTopic& topic);
  /// It may have been deleted.
  void doubt(const std::string& name);
  /// Closes idle writers, and forgets the topics that were not used since the last call.
  void sweep();
  /// Call it when no commit is under way.
  Async<> close();

 private:
  async::Clients& clients_;
  std::unordered_map<std::string, std::shared_ptr<OpenTopic>> topics_;
};

}  // namespace runnel::kafka
