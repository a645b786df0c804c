#include "broker/readers/notifier.h"

#include "broker/common/limits.h"
#include "broker/log/seek.h"

namespace runnel::broker {

/// One bounded pass over a topic's flushes that serves all of a feed's cursors.
class Notifier::NotifyScan {
 public:
  explicit NotifyScan(Feed& feed)
      : topic_{*feed.topic}, cursors_{feed.cursors}, first_told_{feed.told_now} {}

  std::vector<wire::Notification> run(Context& context) {
    FlushIndex first = topic_.head.flush;
    for (std::uint32_t partition = 0; partition < cursors_.size(); ++partition) {
      skip_gap(partition, topic_.first_offset(partition), wire::Content::Deleted);
      Cursor& cursor = cursors_[partition];
      if (!is_hungry(partition)) continue;
      ++hungry_;
      cursor.flush = std::max(cursor.flush, topic_.floor.flush);
      first = std::min(first, cursor.flush);
    }
    finish(hungry_ > 0 ? scan(context, first) : topic_.head.flush);
    return std::move(items_);
  }

  [[nodiscard]] bool unfinished() const { return hungry_ > 0; }

 private:
  /// Returns the flush that it has got to.
  FlushIndex scan(Context& context, FlushIndex first) {
    FlushIndex reached = first;
    std::size_t visited = 0;
    bool goes_on = true;
    const auto visit = [&](const StoredFlush& flush) {
      const bool is_cold = topic_.cold_bytes() > 0 && context.is_cold(flush.segment);
      for (const PlacedExtent& placed : flush.extents) offer(flush, placed, is_cold);
      reached = flush.index + 1;
      return goes_on = hungry_ > 0 && ++visited < context.thresholds.flushes_per_scan &&
                       items_.size() < context.thresholds.notifications_per_scan;
    };
    try {
      context.with_history(topic_.key, [&] { context.flush_table.scan(topic_, first, visit); });
    } catch (const Error&) {
      return pass_damage(context, reached);
    }
    return goes_on ? topic_.head.flush : reached;
  }

  // The next checkpoint says which offsets the rows that cannot be read may hold.
  FlushIndex pass_damage(Context& context, FlushIndex damaged) {
    LogPoint next;
    try {
      next = context.with_history(
          topic_.key, [&] { return context.flush_table.checkpoint_after(topic_, damaged); });
    } catch (const Error&) {
      next = topic_.head;
    }
    for (std::uint32_t partition = 0; partition < cursors_.size(); ++partition) {
      if (!is_hungry(partition) || cursors_[partition].flush > damaged) continue;
      skip_gap(partition, next.ends[partition], wire::Content::Damaged);
      cursors_[partition].flush = next.flush;
    }
    return damaged;
  }

  [[nodiscard]] bool is_hungry(std::uint32_t partition) const {
    return cursors_[partition].credit > 0 &&
           cursors_[partition].offset < topic_.head.ends[partition];
  }

  void skip_gap(std::uint32_t partition, Offset end, wire::Content why) {
    Cursor& cursor = cursors_[partition];
    if (cursor.credit == 0 || cursor.offset >= end) return;
    items_.emplace_back(wire::Extent{partition, 0, 0, 0}, 0, cursor.offset, end, 0, cursor.epoch,
                        why, false, wire::Summary{}, topic_.compacted_end(partition));
    cursor.offset = end;
    --cursor.credit;
  }

  /// For offsets that no batch has.
  void skip_missing(std::uint32_t partition, Offset end) {
    skip_gap(partition, std::min(end, topic_.compacted_end(partition)), wire::Content::Compacted);
    skip_gap(partition, end, wire::Content::Lost);
  }

  void offer(const StoredFlush& flush, const PlacedExtent& placed, bool is_cold) {
    const std::uint32_t partition = placed.extent.partition;
    Cursor& cursor = cursors_[partition];
    if (!is_hungry(partition) || placed.end_offset() <= cursor.offset) return;
    cursor.flush = flush.index;
    skip_missing(partition, placed.first_offset);
    if (cursor.credit > 0) {
      items_.emplace_back(to_wire(placed.extent), raw(flush.segment), placed.first_offset,
                          placed.end_offset(), flush.time.time_since_epoch().count(), cursor.epoch,
                          wire::Content::Batch, is_cold, to_wire(placed.summary),
                          topic_.compacted_end(partition));
      first_told_ = std::min(first_told_, flush.index);
      cursor.offset = placed.end_offset();
      cursor.flush = flush.index + 1;
      --cursor.credit;
    }
    if (!is_hungry(partition)) --hungry_;
  }

  void finish(FlushIndex reached) {
    hungry_ = 0;
    for (std::uint32_t partition = 0; partition < cursors_.size(); ++partition) {
      Cursor& cursor = cursors_[partition];
      if (is_hungry(partition)) cursor.flush = std::max(cursor.flush, reached);
      if (cursor.flush == topic_.head.flush) {
        skip_missing(partition, topic_.head.ends[partition]);
      }
      if (cursor.offset >= topic_.head.ends[partition]) cursor.flush = topic_.head.flush;
      if (is_hungry(partition)) ++hungry_;
    }
  }

  const Topic& topic_;
  std::vector<Cursor>& cursors_;
  FlushIndex& first_told_;
  std::vector<wire::Notification> items_;
  std::size_t hungry_ = 0;
};

Notifier::Notifier(Context& context, Topics& topics) : context_{context} {
  using enum TopicChange;
  topics.on({flushed, writers_changed, floor_raised},
            [this](const Topic& topic) { topic_changed(topic); });
  topics.on({deleting}, [this](const Topic& topic) { cancel_topic(topic); });
}

void Notifier::subscribe(ClientId client, const Topic& topic,
                         const wire::RegisterConsumerT& request) {
  const Key key{client, request.subscription};
  if (feeds_.contains(key)) return;
  limits::check("subscribed partitions", cursors_ + topic.partitions(),
                limits::subscribed_partitions);
  cursors_ += topic.partitions();
  feeds_[key] = {&topic, request.watch_writers, std::vector<Cursor>(topic.partitions()),
                 request.opens_files};
  by_topic_[topic.key].insert(key);
  due_.insert(key);
}

const std::set<Notifier::Key>& Notifier::feeds_of(const Topic& topic) const {
  static const std::set<Key> none;
  const auto found = by_topic_.find(topic.key);
  return found == by_topic_.end() ? none : found->second;
}

std::set<ClientId> Notifier::clients_of(const Topic& topic) const {
  std::set<ClientId> clients;
  for (const Key& key : feeds_of(topic)) clients.insert(key.first);
  return clients;
}

FlushIndex Notifier::first_held_flush(const Topic& topic) const {
  FlushIndex first = topic.head.flush;
  for (const Key& key : feeds_of(topic)) {
    const Feed& feed = feeds_.at(key);
    if (feed.opens_files) first = std::min({first, feed.told_now, feed.told_before});
  }
  return first;
}

void Notifier::tick() {
  if (++ticks_in_period_ * context_.config.tick() < context_.thresholds.file_hold) return;
  ticks_in_period_ = 0;
  for (auto& [key, feed] : feeds_) feed.told_before = std::exchange(feed.told_now, UINT64_MAX);
}

void Notifier::check_growth(const Topic& topic, std::uint32_t added) const {
  limits::check("subscribed partitions", cursors_ + feeds_of(topic).size() * added,
                limits::subscribed_partitions);
}

void Notifier::topic_grown(const Topic& topic) {
  for (const Key& key : feeds_of(topic)) {
    std::vector<Cursor>& cursors = feeds_.at(key).cursors;
    cursors_ += topic.partitions() - cursors.size();
    cursors.resize(topic.partitions());
  }
}

std::optional<TopicKey> Notifier::unsubscribe(ClientId client, std::uint32_t id) {
  const auto removed = feeds_.extract({client, id});
  if (!removed) return std::nullopt;
  const TopicKey topic = removed.mapped().topic->key;
  cursors_ -= removed.mapped().cursors.size();
  due_.erase(removed.key());
  by_topic_[topic].erase(removed.key());
  if (by_topic_[topic].empty()) by_topic_.erase(topic);
  return topic;
}

void Notifier::client_gone(ClientId client) {
  for (auto next = feeds_.lower_bound({client, 0});
       next != feeds_.end() && next->first.first == client;) {
    unsubscribe(client, (next++)->first.second);
  }
}

void Notifier::cancel(const Key& key, const Error& error) {
  wire::CancelledT message;
  message.subscription = key.second;
  message.failure = std::make_unique<wire::FailureT>(to_wire(error));
  context_.rounds.push(key.first, wire::wrap(std::move(message)));
  unsubscribe(key.first, key.second);
}

void Notifier::cancel_topic(const Topic& topic) {
  while (by_topic_.contains(topic.key)) {
    cancel(Key{*by_topic_[topic.key].begin()}, {ErrorCode::topic_deleted, "the topic was deleted"});
  }
}

void Notifier::set_cursors(Feed& feed, std::span<const wire::Cursor> cursors) {
  const Topic& topic = *feed.topic;
  Seeker seeker{context_.catalog, topic};
  const auto flush_before = [&](const wire::Cursor& wanted) {
    try {
      return context_.with_history(
          topic.key, [&] { return seeker.flush_before(wanted.partition(), wanted.offset()); });
    } catch (const Error&) {
      return topic.floor.flush;  // The checkpoints are only a short cut.
    }
  };
  for (const wire::Cursor& wanted : cursors) {
    check_offset(topic, wanted.partition(), wanted.offset());
    feed.cursors[wanted.partition()] = {wanted.offset(), flush_before(wanted), wanted.epoch(),
                                        std::min(wanted.credit(), wire::max_credit)};
  }
}

void Notifier::permit(ClientId client, const Topic& topic, const wire::NotificationsT& message) {
  std::uint64_t permitted = 0;
  for (const wire::Notification& item : message.items) {
    if (item.content() == wire::Content::Batch &&
        std::exchange(permitted, item.segment()) != item.segment())
      context_.permits.allow_read(client, topic.id, SegmentId{permitted});
  }
}

wire::NotificationsT Notifier::find(ClientId client, const Topic& topic,
                                    const wire::FindBatchesT& request) {
  // The answer must fit one message, however many partitions there are.
  constexpr std::size_t most_notifications = 16'384;
  const wire::Cursor alone{request.offset, request.partition, 0, request.count};
  const std::span asked =
      request.cursors.empty() ? std::span{&alone, 1} : std::span{request.cursors};
  limits::check("cursors in a request", asked.size(), topic.partitions());
  const auto share = static_cast<std::uint32_t>(1 + most_notifications / asked.size());
  Feed once{&topic, false, std::vector<Cursor>(topic.partitions())};
  set_cursors(once, asked);
  // Cursors share a scan only if they start at the same checkpoint. One scan for all would also
  // read the flushes that lie between them.
  std::map<FlushIndex, std::vector<std::pair<Cursor*, std::uint32_t>>> credits_by_start;
  for (Cursor& cursor : once.cursors) {
    if (cursor.credit > 0)
      credits_by_start[cursor.flush].emplace_back(&cursor, std::exchange(cursor.credit, 0));
  }
  wire::NotificationsT found;
  for (const auto& [start, credits] : credits_by_start) {
    for (const auto& [cursor, credit] : credits) cursor->credit = std::min(credit, share);
    for (bool more = true; more;) {
      NotifyScan scan{once};
      for (const wire::Notification& item : scan.run(context_)) {
        found.items.push_back(item);
        // Another scan is worth its time only for the cursors that have got nothing yet.
        once.cursors[item.extent().partition()].credit = 0;
      }
      more = scan.unfinished();
    }
  }
  permit(client, topic, found);
  return found;
}

void Notifier::fetch(ClientId client, const wire::FetchT& request) {
  const Key key{client, request.subscription};
  const auto found = feeds_.find(key);
  if (found == feeds_.end()) return;
  Feed& feed = found->second;
  try {
    set_cursors(feed, request.cursors);
    due_.insert(key);
  } catch (const Error& error) {
    cancel(key, error);
  }
}

void Notifier::credit(ClientId client, const wire::Credit& credit) {
  const auto found = feeds_.find({client, credit.subscription()});
  if (found == feeds_.end() || credit.partition() >= found->second.cursors.size()) return;
  Cursor& cursor = found->second.cursors[credit.partition()];
  if (cursor.epoch != credit.epoch()) return;
  cursor.credit += std::min(credit.count(), wire::max_credit - cursor.credit);
  due_.insert(found->first);
}

void Notifier::topic_changed(const Topic& topic) {
  const std::set<Key>& keys = feeds_of(topic);
  due_.insert(keys.begin(), keys.end());
}

bool Notifier::pump() {
  require(context_.catalog.is_committed(), "readers hear only of what is committed");
  for (const Key& key : std::exchange(due_, {})) {
    const auto [client, id] = key;
    Feed& feed = feeds_.at(key);
    const Topic& topic = *feed.topic;
    if (feed.watch_writers && topic.had_writer && topic.open_writers == 0) {
      feed.watch_writers = false;
      context_.rounds.push(client,
                           wire::wrap(wire::WritersClosedT{.subscription = id,
                                                           .end_offsets = topic.head.ends,
                                                           .writer_lost = topic.lost_writers > 0}));
    }
    if (std::exchange(feed.mandate, topic.mandate) != topic.mandate) {
      const WriterId holder = topic.mandate != 0 ? topic.exclusive_writer.value() : WriterId{};
      context_.rounds.push(
          client, wire::wrap(wire::MandateHolderT{.subscription = id, .writer = raw(holder)}));
    }
    NotifyScan scan{feed};
    wire::NotificationsT message{.subscription = id, .items = scan.run(context_)};
    permit(client, topic, message);
    if (!message.items.empty()) context_.rounds.announce(client, topic, std::move(message));
    if (!scan.unfinished()) continue;
    rare_path<"readers: a replay takes several rounds">();
    due_.insert(key);
  }
  return !due_.empty();
}

}  // namespace runnel::broker
