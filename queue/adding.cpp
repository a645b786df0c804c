// The part of Queues that adds items, as records with tags.
#include "queue/queues.h"

namespace runnel::queue {
namespace {

constexpr std::size_t most_remembered_queues = 1024;
// A call is refused only because another has just added one of the ids in its commit.
constexpr int most_tries = 100;

/// A tag of format 2 has the first offset of its commit, and the item's place there as its value.
Offset item_of(const wire::TagT& id) {
  return id.offset + (id.value.size() >= 4 ? format::load<std::uint32_t>(id.value.data()) : 0);
}

}  // namespace

/// Keeps other calls from adding the same ids meanwhile. The broker checks a commit's tags against
/// those that are stored, and would not notice one id twice in a commit.
class Queues::IdsInUse {
 public:
  IdsInUse(Queues& queues, const wire::FindTagsT& ids) : queues_{queues}, ids_{ids} {
    for (const std::string& name : ids_.names) queues_.ids_in_use_.emplace(ids_.topic, name);
  }
  IdsInUse(const IdsInUse&) = delete;
  IdsInUse& operator=(const IdsInUse&) = delete;
  ~IdsInUse() {
    for (const std::string& name : ids_.names) queues_.ids_in_use_.erase({ids_.topic, name});
    if (!ids_.names.empty()) queues_.ids_freed_.notify_all();
  }

 private:
  Queues& queues_;
  const wire::FindTagsT& ids_;
};

Async<std::shared_ptr<const KnownTopic>> Queues::open(async::Admin& caller,
                                                      std::string_view queue) {
  if (const auto known = opened_.find(queue); known != opened_.end()) co_return known->second;
  const std::string name = items_topic(queue);
  const TopicSettings defaults;
  KnownTopic topic = co_await caller.create_topic(name, defaults, Creation::on_first_use);
  const wire::OpenQueueT request{.queue = std::string{queue}};
  co_await caller.ask<wire::QueueStateT>(request);
  // Opening may have changed its segment size.
  topic = co_await clients_.admin.describe_topic(name);
  if (opened_.size() == most_remembered_queues) opened_.clear();
  co_return opened_[request.queue] = std::make_shared<const KnownTopic>(std::move(topic));
}

Async<std::vector<Offset>> Queues::add(async::Admin& caller, std::string_view queue,
                                       std::span<const NewItem> items) {
  limits::check(items);
  for (int tries = 1;; ++tries) {
    const std::shared_ptr<const KnownTopic> topic = co_await open(caller, queue);
    try {
      co_return co_await add_new(*topic, items);
    } catch (const Error& error) {
      const bool is_deleted = error.code() == ErrorCode::topic_deleted;
      const bool is_outrun =
          error.code() == ErrorCode::conflict && error.outcome() == Outcome::failed;
      if (is_deleted) opened_.erase(std::string{queue});
      if (tries == most_tries || !(is_deleted || is_outrun)) throw;
    }
  }
}

Async<std::vector<Offset>> Queues::add_new(const KnownTopic& topic,
                                           std::span<const NewItem> items) {
  wire::FindTagsT ids{.topic = topic.key};
  for (const NewItem& item : items) {
    if (!item.dedup_id.empty()) ids.names.push_back(id_tag_name(item.dedup_id));
  }
  const auto is_in_use = [&](const std::string& name) {
    return ids_in_use_.contains({ids.topic, name});
  };
  while (std::ranges::any_of(ids.names, is_in_use)) co_await ids_freed_.wait();
  const IdsInUse in_use{*this, ids};
  wire::TagsT stored;
  if (!ids.names.empty()) stored = co_await clients_.admin.ask<wire::TagsT>(ids);

  /// A stored item's id, or a new item's place among the records.
  struct Number {
    bool is_new = false;
    Offset value = 0;
  };
  std::map<std::string_view, Number> by_id;
  for (const auto& tag : stored.tags) by_id[tag->name] = {false, item_of(*tag)};
  std::vector<Number> numbers;
  std::vector<Record> records;
  std::vector<producer::RecordTag> tags;
  std::vector<std::pair<std::size_t, DelayTag>> delays;
  auto id = ids.names.begin();
  for (const NewItem& item : items) {
    const std::size_t place = records.size();
    Number& number = numbers.emplace_back(Number{true, place});
    if (!item.dedup_id.empty()) {
      const auto [earlier, is_first] = by_id.try_emplace(*id++, number);
      number = earlier->second;
      if (!is_first) continue;
      tags.push_back({place,
                      {.name = std::string{earlier->first},
                       .value = "+",
                       .is_checked = true,
                       .life_s = static_cast<std::uint32_t>(limits::dedup_id_life.count())}});
    }
    records.push_back(item.record);
    if (item.delay == 0ms) continue;
    const auto length = static_cast<std::uint32_t>(item.delay.count());
    if (delays.empty() || delays.back().second.milliseconds != length ||
        delays.back().first + delays.back().second.items != place)
      delays.emplace_back(place, DelayTag{0, length});
    ++delays.back().second.items;
  }
  for (const auto& [place, delay] : delays)
    tags.push_back({place, {.name = std::string{delay_tag_name}, .value = delay.bytes()}});

  std::vector<RecordPosition> positions;
  if (!records.empty())
    positions = co_await clients_.producer.produce_together(topic, records, std::move(tags));
  std::vector<Offset> offsets;
  offsets.reserve(numbers.size());
  for (const auto& [is_new, value] : numbers)
    offsets.push_back(is_new ? positions[value].offset : value);
  co_return offsets;
}

}  // namespace runnel::queue
