#include "gateway/kafka/batch_cache.h"

#include "gateway/kafka/wire/record_batch.h"

namespace runnel::kafka {
namespace {

constexpr std::size_t cached_bytes = 16_MiB;
constexpr std::size_t usual_batch_bytes = 64_KiB;
constexpr std::size_t most_bytes_read_at_once = 1_MiB;
constexpr std::size_t bytes_per_entry = 256;

std::size_t cost_of(const BatchCache::Entry& entry) {
  return entry.bytes.capacity() + bytes_per_entry;
}

}  // namespace

BatchCache::Source BatchCache::source_of(const KnownTopic& topic, std::uint32_t partition) {
  const TopicInfo& info = topic.info;
  return {topic.key, info.compact ? info.committed_bytes - info.bytes : 0, partition};
}

void BatchCache::offer(const KnownTopic& topic, std::uint32_t partition, Offset first, Offset end,
                       std::string bytes) {
  OutgoingBatch::move(bytes, first);
  if (!clients_.memory.is_tight()) keep(source_of(topic, partition), first, end, std::move(bytes));
}

std::shared_ptr<const BatchCache::Entry> BatchCache::look_up(const Source& source,
                                                             const Wanted& wanted) const {
  const auto after = entries_.upper_bound({source, wanted.offset});
  if (after == entries_.begin() || std::prev(after)->first.first != source) return nullptr;
  const std::shared_ptr<const Entry>& entry = std::prev(after)->second;
  const bool suits =
      wanted.may_start_earlier ? wanted.offset < entry->end : wanted.offset == entry->first;
  return suits ? entry : nullptr;
}

async::Stretch BatchCache::stretch_for(const Wanted& wanted) {
  return {.partition = wanted.partition,
          .first = wanted.offset,
          .end = wanted.end,
          .records = UINT32_MAX,
          .bytes = std::clamp(wanted.bytes, usual_batch_bytes, most_bytes_read_at_once),
          .may_wait_for_cold = false};
}

Async<BatchCache::Found> BatchCache::find(const KnownTopic& topic, const Wanted& wanted,
                                          async::Notifications located) {
  const Source source = source_of(topic, wanted.partition);
  if (const auto batch = look_up(source, wanted)) co_return Found{batch, batch->end};
  const async::Stretch stretch = stretch_for(wanted);
  const auto fetched = co_await clients_.reads.fetch(topic, stretch, std::move(located));
  // Another consumer may have shared the read, and converted it already.
  if (const auto batch = look_up(source, wanted)) co_return Found{batch, batch->end};
  co_return convert(source, wanted.offset, *fetched);
}

BatchCache::Found BatchCache::convert(const Source& source, Offset first,
                                      const async::Fetched& fetched) {
  std::shared_ptr<const Entry> first_entry;
  std::optional<OutgoingBatch> open;
  Offset reached = first;
  std::size_t rest = fetched.bytes;
  // A batch is stretched over any hole after its last record, so that consumers pass the hole.
  const auto finish = [&](Offset next) {
    const Offset end = open->reaches(next - 1) ? next : reached;
    rest -= std::min(rest, open->bytes());
    const auto entry = keep(source, std::exchange(first, end), end, open->finish(end));
    if (!first_entry) first_entry = entry;
    open.reset();
  };
  Offset end = fetched.end_offset;
  for (const auto& part : fetched.parts) {
    if (const Gap* gap = std::get_if<Gap>(&part)) {
      if (gap->cause != Gap::Cause::deleted) continue;
      if (!open) throw Refusal{Code::offset_out_of_range, "{}", gap->message};
      end = gap->first_offset;
      break;
    }
    for (Batch batch = std::get<Batch>(part); !batch.empty(); batch.pop_front()) {
      const Offset offset = batch.first_offset;
      if (open && (open->bytes() >= usual_batch_bytes || !open->reaches(offset))) finish(offset);
      if (!open) open.emplace(offset, std::min(rest, usual_batch_bytes + usual_batch_bytes / 8));
      open->add(batch.view(batch.next, offset));
      reached = offset + 1;
    }
  }
  if (open) finish(end);
  return {first_entry, first_entry ? first_entry->end : end};
}

std::shared_ptr<const BatchCache::Entry> BatchCache::keep(const Source& source, Offset first,
                                                          Offset end, std::string bytes) {
  const auto entry = std::make_shared<Entry>(
      Entry{first, end, std::move(bytes), async::MemoryBudget::Share{clients_.memory}});
  while (!by_age_.empty() && bytes_ + cost_of(*entry) > cached_bytes) drop_oldest();
  entry->share.grow_to(cost_of(*entry));
  if (const auto [place, is_new] = entries_.try_emplace({source, first}, entry); is_new) {
    by_age_.push_back(place);
    bytes_ += cost_of(*entry);
  }
  return entry;
}

void BatchCache::drop_oldest() {
  bytes_ -= cost_of(*by_age_.front()->second);
  entries_.erase(by_age_.front());
  by_age_.pop_front();
  if (old_ > 0) --old_;
}

void BatchCache::sweep() {
  while (old_ > 0) drop_oldest();
  old_ = by_age_.size();
}

}  // namespace runnel::kafka
