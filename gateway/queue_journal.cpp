#include "gateway/queue_journal.h"

namespace runnel::gateway {
namespace {

AtomicWriter open_writer(Clients& clients, const QueueTopics& topics) {
  if (!find_topic(clients.admin, topics.state))
    clients.admin.create_topic(
        topics.state, {.segment_bytes = 1_MiB, .retain_bytes = JournalCodec::retained_bytes});
  return clients.producer.open_atomic({topics.state, topics.dead}, {.buffer_bytes = 128_MiB});
}

}  // namespace

QueueJournal::QueueJournal(Clients& clients, QueueTopics topics)
    : clients_{clients}, topics_{std::move(topics)}, writer_{open_writer(clients, topics_)} {}

void QueueJournal::replay(const std::function<void(const RecordView&)>& take) const {
  StreamReader reader = clients_.consumer.open_topic(
      topics_.state, {.until = Until::current_end, .on_gap = [](const Gap&) {}});
  while (reader.has_more_records()) take(reader.read_record());
}

void QueueJournal::add_dead_letter(const Delivery& last, const StoredItem& item) {
  const format::StoredRecord fields = item.fields();
  const std::string id = std::to_string(last.lease.item);
  const std::string tries = std::to_string(last.tries);
  std::vector<Header> headers{{"id", id}, {"tries", tries}};
  const std::size_t added = headers.size();
  for (const Header header : HeadersView{fields.packed_headers}) headers.push_back(header);
  Record letter{fields.key, fields.value, headers, fields.timestamp};
  if (letter.value.size() + format::metadata_size(letter) > max_record_bytes)
    letter.headers = letter.headers.subspan(added);
  writer_.write_record(topics_.dead, letter);
}

void QueueJournal::commit(std::string_view record) try {
  writer_.write_record(topics_.state, {.value = record, .partition = 0});
  writer_.commit();
} catch (const Error& error) {
  // Each failure leaves a segment, which stays until its writer commits or closes.
  if (is_refusal_of_full_disk(error)) writer_ = open_writer(clients_, topics_);
  throw;
}

}  // namespace runnel::gateway
