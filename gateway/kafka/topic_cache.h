#pragma once

#include "async/clients.h"
#include "gateway/kafka/configs.h"
#include "gateway/kafka/sequences.h"

namespace runnel::kafka {

/// What the gateway knows of the topic of one name, so that most requests need not ask the broker.
class CachedTopic {
 public:
  CachedTopic(async::Clients& clients, std::string name)
      : clients_{clients}, name_{std::move(name)} {}

  /// Asks the broker. Calls that overlap share a request, if it is sent after they began. Throws
  /// unknown_topic.
  Async<> refresh();
  /// Throws Refusal unless the topic has the partition. It asks the broker only if the topic has
  /// not been described, or seems to lack the partition.
  Async<> require(std::int32_t partition);
  void learn(const KnownTopic& topic);

  // These need one of the above to have succeeded.
  [[nodiscard]] const std::shared_ptr<const KnownTopic>& known() const { return known_; }
  [[nodiscard]] const std::shared_ptr<async::TopicTail>& tail() const { return tail_; }
  [[nodiscard]] std::size_t max_batch_bytes() const { return max_batch_bytes_; }
  /// The gateway's writer of the topic, which it opens if there is none that works.
  Async<Sequences::Writer> writer();
  /// The sequences that belong to a writer which writer() gave, and which has not failed since.
  Sequences& sequences_of(const Sequences::Writer& writer);

  /// Until this time some consumer is taken to be waiting at the end of a partition, so it pays to
  /// keep new batches for it.
  Instant followed_until;

 private:
  friend class TopicCache;
  [[nodiscard]] bool has_partition(std::int32_t index) const;

  async::Clients& clients_;
  const std::string name_;
  std::shared_ptr<const KnownTopic> known_;
  bool is_doubted_ = true;
  std::shared_ptr<async::TopicTail> tail_;
  std::size_t max_batch_bytes_ = 0;
  async::Mutex describing_;
  std::uint64_t descriptions_begun_ = 0;
  std::uint64_t last_description_ = 0;
  std::shared_ptr<Sequences> sequences_;
  bool is_used_ = true;
};

class TopicCache {
 public:
  explicit TopicCache(async::Clients& clients) : clients_{clients} {}

  /// The entry for this name, whether or not there is such a topic.
  std::shared_ptr<CachedTopic> find(const std::string& name);
  /// Tells the entry for this topic, if there is one.
  void learn(const KnownTopic& topic);
  /// The topic may have been deleted, so the next request for it asks the broker.
  void doubt(const std::string& name);
  /// Forgets the topics that were not used since the last call.
  void sweep();

 private:
  async::Clients& clients_;
  std::unordered_map<std::string, std::shared_ptr<CachedTopic>> topics_;
};

}  // namespace runnel::kafka
