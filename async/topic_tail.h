#pragma once

#include <deque>

#include "async/shared_by_key.h"
#include "async/waiting.h"
#include "stream/protocol/connection.h"

namespace runnel::async {

/// For each partition that is read, the next offset.
using Places = std::map<std::uint32_t, Offset>;

class TopicTails;

/// Knows where a topic ends, and wakes those who wait there. They share one subscription, and the
/// broker tells it of a commit only if someone has waited for that commit.
class TopicTail : public std::enable_shared_from_this<TopicTail> {
 public:
  TopicTail(TopicTails& all, const KnownTopic& topic);
  TopicTail(const TopicTail&) = delete;
  TopicTail& operator=(const TopicTail&) = delete;
  ~TopicTail();

  /// The topic has at least this many partitions.
  [[nodiscard]] std::size_t partitions() const { return partitions_.size(); }
  /// The partition goes at least this far.
  [[nodiscard]] Offset end(std::uint32_t partition) const { return partitions_.at(partition).end; }
  /// Waits until end() is past one of the places, which the topic must have reached. It may return
  /// sooner. Throws if the topic is deleted or the broker is away.
  Async<> wait(const Places& places, Waiter& waiter, Instant deadline);
  /// Does what wait() does before it sleeps, for a caller that waits on several topics. Returns the
  /// list to wait in, or null if there is something to read already.
  WaitList* prepare_wait(const Places& places);
  /// Whether each of the places is at its partition's end, and a commit there would be heard of.
  [[nodiscard]] bool is_quiet_at(const Places& places) const;

 private:
  friend class TopicTails;
  enum class State : std::uint8_t { unregistered, registering, registered };
  struct Partition {
    Offset end = 0;
    /// The broker will tell of the next commit.
    bool watched = false;
    WaitList waiting;
  };

  void subscribe();
  void watch(const Places& places);
  void grow_to(std::size_t partitions);
  void raise_end(std::uint32_t partition, Offset end);
  void lose_subscription(const std::optional<Error>& failure);
  void wake_all();

  TopicTails& all_;
  Connection& connection_;
  const std::uint64_t topic_;
  const std::string name_;
  const std::uint32_t subscription_;
  State state_ = State::unregistered;
  std::deque<Partition> partitions_;
  WaitList waiting_for_several_;
  std::optional<Error> failure_;
  std::uint64_t failures_ = 0;
};

/// The tails of the topics that someone follows now.
class TopicTails final : public Connection::Observer,
                         public std::enable_shared_from_this<TopicTails> {
 public:
  explicit TopicTails(Connection& connection) : connection_{connection} {}

  /// Returns the topic's tail, whose ends are at least those in `topic`.
  std::shared_ptr<TopicTail> follow(const KnownTopic& topic);

  void on_connected() override { lose_all({}); }
  void on_gave_up(const Error& error) override { lose_all(error); }
  void on_push(wire::Message& message) override;

 private:
  friend class TopicTail;
  void lose_all(const std::optional<Error>& failure);
  [[nodiscard]] TopicTail* find(std::uint32_t subscription) const;

  Connection& connection_;
  /// By the topic's key.
  SharedByKey<std::uint64_t, TopicTail> tails_;
  std::map<std::uint32_t, TopicTail*> by_subscription_;
  std::uint32_t last_subscription_ = 0;
};

}  // namespace runnel::async
