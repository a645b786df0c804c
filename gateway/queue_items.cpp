#include "gateway/queue_items.h"

#include "stream/errors.h"
#include "stream/logging.h"

namespace runnel::gateway {
namespace {

constexpr auto read_patience = 100ms;
// Reading past a few items is cheaper than a seek, which reads their batch again.
constexpr Offset most_items_passed = 256;

TopicInfo open_items(Admin& admin, const std::string& name) {
  TopicInfo topic = admin.create_topic(name, {.partitions = 1, .durability = Durability::durable});
  // A producer may have made it first. Rules that someone has chosen stay.
  if (topic.retain_until_acked || topic.retain_bytes > 0 || topic.retain_age > 0ms) return topic;
  return admin.alter_topic(name, {.segment_bytes = 64_MiB, .retain_until_acked = true});
}

Error items_deleted() { return {ErrorCode::topic_deleted, "the queue's items were deleted"}; }

}  // namespace

// As a named subscriber it is the only one, and need not wait for its own past self to time out.
QueueItems::QueueItems(Clients& clients, const std::string& topic)
    : clients_{clients},
      topic_{open_items(clients.admin, topic)},
      reader_{clients.consumer.open_topic(
          topic, {.subscriber = topic, .ack_mode = AckMode::manual, .read_ahead_bytes = 1_MiB})} {
  for (const GroupPartition& partition : clients.admin.describe_group(topic).partitions) {
    if (partition.topic == topic) stored_floor_ = partition.position;
  }
  seek(std::max(stored_floor_, topic_.partitions[0].first_offset));
}

// Others may write to the topic, clean it or delete it.
Offset QueueItems::end(Offset floor) {
  const std::optional<TopicInfo> topic = find_topic(clients_.admin, topic_.name);
  if (!topic || topic->id != topic_.id || topic->partitions[0].first_offset > floor)
    throw items_deleted();
  return topic->partitions[0].end_offset;
}

std::shared_ptr<StreamWriter> QueueItems::writer() try {
  const std::lock_guard lock{writer_mutex_};
  if (writer_) return writer_;
  StreamWriter opened = clients_.producer.open_topic(topic_.name);
  if (opened.topic().id != topic_.id) throw items_deleted();
  return writer_ = std::make_shared<StreamWriter>(std::move(opened));
} catch (const Error& error) {
  throw error.code() == ErrorCode::unknown_topic ? items_deleted() : error;
}

std::vector<Offset> QueueItems::add(std::span<const Record> items) {
  const std::shared_ptr<StreamWriter> shared = writer();
  std::vector<std::future<RecordPosition>> places;
  places.reserve(items.size());
  try {
    for (const Record& item : items) places.push_back(shared->write_tracked(item));
    shared->commit();
    std::vector<Offset> ids;
    ids.reserve(places.size());
    for (auto& place : places) ids.push_back(place.get().offset);
    return ids;
  } catch (const Error& error) {
    // It would go on trying what this caller is told has failed.
    const std::lock_guard lock{writer_mutex_};
    if (writer_ == shared) writer_.reset();
    throw places.empty() ? error : with_outcome(error, Outcome::unknown);
  }
}

void QueueItems::seek(Offset item) {
  reader_.seek(topic_.name, From::offset(item));
  next_ = item;
}

StoredItem QueueItems::read(Offset item) {
  const std::lock_guard lock{reader_mutex_};
  if (item < next_ || item - next_ > most_items_passed) seek(item);
  while (true) {
    const Records records = reader_.poll(read_patience, 1);
    if (records.empty()) {
      end(next_);
      continue;
    }
    const Batch& one = records.batches().front();
    if (one.partition->id != partition_id_ || one.first_offset != next_)
      throw Error{ErrorCode::records_missed, "the queue's reader has lost its place"};
    if (next_++ == item) return StoredItem{one.next};
  }
}

Offset QueueItems::stored_floor() {
  const std::lock_guard lock{reader_mutex_};
  return stored_floor_;
}

void QueueItems::store_floor(Offset floor) {
  const std::lock_guard lock{reader_mutex_};
  if (floor <= stored_floor_) return;
  // A reader can ack only what it has passed.
  if (next_ < floor) seek(floor);
  reader_.ack(RecordView{.topic = topic_.name, .offset = floor - 1});
  stored_floor_ = floor;
}

void QueueItems::close() {
  const std::lock_guard lock{reader_mutex_};
  close_or_log("a queue", [this] { reader_.close(); });
}

}  // namespace runnel::gateway
