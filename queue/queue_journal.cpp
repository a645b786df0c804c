#include "queue/queue_journal.h"

#include "queue/dead_letter.h"

namespace runnel::queue {

Async<> QueueJournal::open(std::function<void(const RecordView&)> replay) {
  const TopicSettings durable{.durability = Durability::durable};
  const TopicSettings small{.segment_bytes = 1_MiB, .retain_bytes = JournalCodec::retained_bytes};
  const std::optional<KnownTopic> existing = co_await clients_.admin.find_topic(topics_.state);
  known_.resize(2);
  known_[state] = co_await clients_.admin.create_topic(topics_.state, existing ? durable : small);
  known_[dead_letters] = co_await clients_.admin.create_topic(topics_.dead, durable);
  writer_ = co_await async::AtomicWriter::open(clients_.connection, known_);

  const PartitionInfo stored = known_[state].info.partitions.at(0);
  async::SharedReads::Wanted wanted{0, stored.first_offset, stored.end_offset, SIZE_MAX, 1_MiB};
  while (wanted.first < wanted.end) {
    const auto fetched = co_await clients_.reads.fetch(known_[state], wanted);
    for (const auto& part : fetched->parts) {
      if (std::holds_alternative<Gap>(part)) continue;
      for (Batch batch = std::get<Batch>(part); !batch.empty(); batch.pop_front())
        replay(batch.view(batch.next, batch.first_offset));
    }
    wanted.first = fetched->end_offset;
  }
}

void QueueJournal::add_dead_letter(const DeadItem& dead, const StoredItem& item) {
  writer_->write(dead_letters, DeadLetter{dead, item.fields()}.record);
}

Async<> QueueJournal::commit(std::string_view record) {
  writer_->write(state, {.value = record, .partition = 0});
  MaybeError failure;
  try {
    co_await writer_->commit();
  } catch (const Error& error) {
    failure = error;
  }
  if (!failure) co_return;
  // Each failure leaves a segment, which stays until its writer commits or closes.
  if (is_refusal_of_full_disk(*failure))
    writer_ = co_await async::AtomicWriter::open(clients_.connection, known_);
  throw Error{*failure};
}

Async<> QueueJournal::close() {
  if (writer_) co_await writer_->finish();
  writer_.reset();
}

}  // namespace runnel::queue
