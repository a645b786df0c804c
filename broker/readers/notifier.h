#pragma once

#include "broker/log/topics.h"

namespace runnel::broker {

/// Pushes notifications to readers. A reader costs one cursor for each partition, however far
/// behind it is, and a partition's credit is its own, so a full one holds up no other.
class Notifier {
 public:
  Notifier(Context& context, Topics& topics);

  void subscribe(ClientId client, const Topic& topic, const wire::RegisterConsumerT& request);
  /// Returns the topic of the subscription, if there was one.
  std::optional<TopicKey> unsubscribe(ClientId client, std::uint32_t id);
  [[nodiscard]] std::optional<TopicKey> topic_of(ClientId client, std::uint32_t id) const {
    const auto found = feeds_.find({client, id});
    return found == feeds_.end() ? std::nullopt : std::optional{found->second.topic->key};
  }
  void client_gone(ClientId client);
  /// A client and its subscription.
  using Key = std::pair<ClientId, std::uint32_t>;
  void cancel(const Key& key, const Error& error);
  void cancel_topic(const Topic& topic);
  [[nodiscard]] std::uint32_t subscriptions_of(ClientId client) const {
    return static_cast<std::uint32_t>(
        std::distance(feeds_.lower_bound({client, 0}), feeds_.upper_bound({client, UINT32_MAX})));
  }

  [[nodiscard]] std::set<ClientId> clients_of(const Topic& topic) const;
  /// The flushes from this one on must stay in their files for now, since a reader that opens
  /// those itself was lately told of one. It is the topic's end if there is no such reader.
  [[nodiscard]] FlushIndex first_held_flush(const Topic& topic) const;
  /// Throws unless there is room for so many more partitions.
  void check_growth(const Topic& topic, std::uint32_t added) const;
  void topic_grown(const Topic& topic);

  void fetch(ClientId client, const wire::FetchT& request);
  /// Answers at once, and keeps no cursor.
  wire::NotificationsT find(ClientId client, const Topic& topic, const wire::FindBatchesT& request);
  void credit(ClientId client, const wire::Credit& credit);
  /// The topic has new flushes, a new floor, another mandate or fewer writers.
  void topic_changed(const Topic& topic);

  void tick();

  /// Sends what is due. Only call it with nothing uncommitted. Returns whether more is due.
  bool pump();

 private:
  struct Cursor {
    Offset offset = 0;
    /// No flush before this one holds `offset`.
    FlushIndex flush = 0;
    std::uint32_t epoch = 0;
    std::uint32_t credit = 0;
  };
  /// What one reader gets of one topic.
  struct Feed {
    const Topic* topic = nullptr;
    bool watch_writers = false;
    std::vector<Cursor> cursors;
    bool opens_files = false;
    /// The topic's mandate, as the reader last heard of it.
    std::uint64_t mandate = 0;
    /// The first flush that the reader was told of in the present period of Thresholds::file_hold,
    /// and in the period before.
    FlushIndex told_now = UINT64_MAX;
    FlushIndex told_before = UINT64_MAX;
  };
  class NotifyScan;

  [[nodiscard]] const std::set<Key>& feeds_of(const Topic& topic) const;
  void set_cursors(Feed& feed, std::span<const wire::Cursor> cursors);
  void permit(ClientId client, const Topic& topic, const wire::NotificationsT& message);

  Context& context_;
  std::map<Key, Feed> feeds_;
  std::unordered_map<TopicKey, std::set<Key>> by_topic_;
  std::set<Key> due_;
  std::size_t cursors_ = 0;
  std::int64_t ticks_in_period_ = 0;
};

}  // namespace runnel::broker
