#include "queue/intake.h"

#include "queue/dead_letter.h"
#include "queue/item_tags.h"
#include "stream/protocol/bookmarks.h"

namespace runnel::queue {
namespace {

std::string redrive_bookmark(const KnownTopic& dead, std::uint32_t partition) {
  return "redrive/" + dead.info.partition_id(partition).to_string();
}

}  // namespace

Async<> Intake::recall_delays() {
  const wire::FindTagsT request = delays_request(items_.key, this_moment().wall);
  const wire::TagsT found = co_await clients_.admin.ask<wire::TagsT>(request);
  for (const auto& [item, until] : delays_in(found, this_moment())) events_.stored(item, until);
}

Async<> Intake::open_writer() {
  if (closed_) throw Error{ErrorCode::closed, "the queue was closed"};
  const std::vector topics{items_};
  if (!writer_) writer_ = co_await async::AtomicWriter::open(clients_.connection, topics);
}

Async<Offset> Intake::commit(std::vector<wire::TagT> tags, std::vector<Instant> not_before) {
  events_.committing(true);
  try {
    const std::vector<Offset> first = co_await writer_->commit(std::move(tags));
    for (std::size_t place = 0; place < not_before.size(); ++place)
      events_.stored(first.at(0) + place, not_before[place]);
    events_.committing(false);
    co_return first.at(0);
  } catch (const Error& error) {
    writer_.reset();
    // Otherwise only a new start can tell what the topic holds.
    if (error.outcome() == Outcome::failed) events_.committing(false);
    throw;
  }
}

std::vector<Intake::Addition*> Intake::next_round() {
  std::vector<Addition*> round;
  // Each has at most 8 MiB, and the commit's tags must fit one message.
  constexpr std::size_t most_calls = 1000;
  std::size_t items = 0;
  std::size_t bytes = 0;
  for (; !waiting_.empty() && round.size() < most_calls && items < limits::items_per_add &&
         bytes < limits::bytes_per_add;
       waiting_.pop_front()) {
    for (const NewItem& item : round.emplace_back(waiting_.front())->items) {
      ++items;
      bytes += item.record.value.size() + format::metadata_size(item.record);
    }
  }
  return round;
}

Async<std::vector<Offset>> Intake::add(std::span<const NewItem> items) {
  Addition own{items};
  waiting_.push_back(&own);
  const async::Mutex::Lock lock = co_await writing_.lock();
  while (!own.is_done) {
    const std::vector<Addition*> round = next_round();
    MaybeError failure;
    try {
      co_await add_together(round);
    } catch (const Error& error) {
      failure = error;
    } catch (const std::exception& error) {
      failure.emplace(ErrorCode::internal, error.what(), Outcome::unknown);
    }
    for (Addition* const addition : round) {
      addition->failure = failure;
      addition->is_done = true;
    }
  }
  if (own.failure) throw Error{*own.failure};
  co_return std::move(own.ids);
}

Async<std::map<std::string, Offset>> Intake::find_known(std::span<Addition* const> round) {
  wire::FindTagsT request;
  request.topic = items_.key;
  for (const Addition* addition : round) {
    for (const NewItem& item : addition->items) {
      if (!item.dedup_id.empty()) request.names.push_back(id_tag_name(item.dedup_id));
    }
  }
  wire::TagsT found;
  if (!request.names.empty()) found = co_await clients_.admin.ask<wire::TagsT>(request);
  co_return items_in(found);
}

Async<> Intake::add_together(std::span<Addition* const> round) {
  co_await open_writer();
  ItemTags tags{co_await find_known(round), this_moment()};
  for (const Addition* addition : round) {
    for (const NewItem& item : addition->items) {
      if (tags.add(item)) writer_->write(0, item.record);
    }
  }
  Offset first = 0;
  if (!tags.not_before().empty()) first = co_await commit(tags.take(), tags.not_before());
  const std::vector<Offset> ids = tags.ids(first);
  auto next = ids.begin();
  for (Addition* const addition : round) {
    addition->ids.assign(next, next + std::ssize(addition->items));
    next += std::ssize(addition->items);
  }
}

Async<std::string> Intake::redriven(const KnownTopic& dead, std::uint32_t partition) {
  const wire::TagsT found = co_await clients_.admin.ask<wire::TagsT>(
      bookmark_request(items_.key, redrive_bookmark(dead, partition)));
  co_return bookmark_in(found);
}

Async<> Intake::delete_letters(const KnownTopic& dead, std::uint32_t partition, Offset end) {
  if (end <= dead.info.partitions[partition].first_offset) co_return;
  wire::CleanTopicT request;
  request.topic = dead.key;
  request.starts.resize(partition + 1);
  request.starts.back() = end;
  co_await clients_.admin.ask(request);
}

Async<> Intake::finish_redrive(const std::string& dead_letters) {
  const std::optional<KnownTopic> dead = co_await clients_.admin.find_topic(dead_letters);
  for (std::uint32_t partition = 0;
       dead && dead->info.records() > 0 && partition < dead->partitions(); ++partition) {
    const std::string place = co_await redriven(*dead, partition);
    co_await delete_letters(
        *dead, partition,
        std::min(whole_number(place).value_or(0), dead->info.partitions[partition].end_offset));
  }
}

Async<std::uint64_t> Intake::redrive(const std::string& dead_letters, std::uint64_t most,
                                     const async::Waiter& caller) {
  // Items that die again meanwhile stay dead.
  const std::optional<KnownTopic> dead = co_await clients_.admin.find_topic(dead_letters);
  std::uint64_t moved = 0;
  for (std::uint32_t partition = 0; dead && partition < dead->partitions(); ++partition)
    moved += co_await redrive_partition(*dead, partition, most - moved, caller);
  co_return moved;
}

Async<std::uint64_t> Intake::redrive_partition(const KnownTopic& dead, std::uint32_t partition,
                                               std::uint64_t most, const async::Waiter& caller) {
  const PartitionInfo& range = dead.info.partitions[partition];
  std::uint64_t moved = 0;
  for (Offset next = range.first_offset; moved < most && !caller.cancelled();) {
    const async::Mutex::Lock lock = co_await writing_.lock();
    const std::string place = co_await redriven(dead, partition);
    next = std::max(next, whole_number(place).value_or(0));
    if (next >= range.end_offset) break;
    co_await open_writer();
    const async::SharedReads::Wanted wanted{partition, next, range.end_offset,
                                            limits::items_per_add, limits::bytes_per_add};
    const auto fetched = co_await clients_.reads.fetch(dead, wanted);
    next = std::min(fetched->end_offset, range.end_offset);
    std::size_t count = 0;
    for (const auto& part : fetched->parts) {
      if (std::holds_alternative<Gap>(part)) continue;
      for (Batch batch = std::get<Batch>(part); !batch.empty() && batch.first_offset < next;
           batch.pop_front()) {
        const format::StoredRecord letter = format::decode_record(batch.next);
        writer_->write(
            0, {letter.key, letter.value, DeadLetter::own_headers(letter), letter.timestamp});
        if (moved + ++count == most) next = batch.first_offset + 1;
      }
    }
    if (count == 0) continue;
    std::vector tags{bookmark_tag(redrive_bookmark(dead, partition), std::to_string(next), place)};
    std::vector<Instant> at_once(count);
    co_await commit(std::move(tags), std::move(at_once));
    moved += count;
    co_await delete_letters(dead, partition, next);
  }
  co_return moved;
}

Async<> Intake::close() {
  const async::Mutex::Lock lock = co_await writing_.lock();
  closed_ = true;
  if (writer_) co_await writer_->finish();
  writer_.reset();
}

}  // namespace runnel::queue
