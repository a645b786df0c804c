#include "queue/queue_items.h"

#include "stream/base/logging.h"

namespace runnel::queue {

Async<std::shared_ptr<QueueItems>> QueueItems::open(async::Clients& clients,
                                                    const std::string& topic) {
  const TopicSettings needed{.partitions = 1, .durability = Durability::durable};
  KnownTopic known = co_await clients.admin.create_topic(topic, needed, Creation::on_first_use);
  // A producer may have made it first. Rules that someone has chosen stay.
  if (!known.info.retain_until_acked && known.info.retain_bytes == 0 &&
      known.info.retain_age == 0ms) {
    const TopicSettings freeing{.segment_bytes = 64_MiB, .retain_until_acked = true};
    known = co_await clients.admin.alter_topic(topic, freeing);
  }
  const auto items = std::make_shared<QueueItems>(clients, std::move(known));
  clients.connection.observe(items);
  co_await items->claim();
  co_return items;
}

QueueItems::~QueueItems() {
  close_or_log("a queue", [this] { release(); });
}

Async<> QueueItems::claim() {
  const std::string& name = topic_.info.name;
  const wire::ClaimSubscriberT request{.name = name};
  claimed_ = true;
  co_await async::call<wire::PatternsT>(clients_.connection, request);
  const wire::AddPatternT pattern{.pattern = name, .group = name};
  co_await async::call(clients_.connection, pattern);
  const GroupInfo group = co_await clients_.admin.describe_group(name);
  for (const GroupPartition& partition : group.partitions) {
    if (partition.topic == name) stored_floor_ = partition.position;
  }
}

void QueueItems::on_connected() {
  if (!claimed_) return;
  clients_.connection.call<wire::PatternsT>(
      wire::ClaimSubscriberT{.name = topic_.info.name},
      [lost = lost_claim_](const Result<wire::PatternsT>& answer) { *lost = answer.status(); });
}

void QueueItems::release() {
  if (!std::exchange(claimed_, false)) return;
  clients_.connection.call(wire::ClaimSubscriberT{.name = topic_.info.name, .release = true},
                           [](const auto&) {});
}

// Others may write to the topic, clean it or delete it.
Async<Offset> QueueItems::end(Offset floor) {
  const std::optional<KnownTopic> topic = co_await clients_.admin.find_topic(topic_.info.name);
  if (const MaybeError& lost = *lost_claim_) throw Error{ErrorCode::closed, lost->what()};
  if (!topic || topic->key != topic_.key || topic->info.partitions[0].first_offset > floor)
    throw items_deleted();
  co_return topic->info.partitions[0].end_offset;
}

Async<> QueueItems::store_floor(Offset floor) {
  if (floor <= stored_floor_) co_return;
  wire::ResetGroupT request =
      reset_request(topic_.info.name, {topic_.key}, std::nullopt, From::offset(floor));
  co_await async::call(clients_.connection, std::move(request));
  stored_floor_ = floor;
}

}  // namespace runnel::queue
