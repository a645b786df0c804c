#include "queue/item_reader.h"

#include <algorithm>

namespace runnel::queue {
namespace {

constexpr std::size_t bytes_ahead = 256_KiB;
constexpr std::size_t most_kept = 64;
constexpr Duration keeping_time = 1s;
// A taker waits only this long for another's read, which may be stuck at the cold store.
constexpr Duration longest_wait_for_another = 100ms;

}  // namespace

std::optional<StoredItem> ItemReader::Stretch::find(Offset item) {
  if (!fetched) return std::nullopt;
  if (item < cursor.first_offset || item >= cursor.end_offset) {
    const auto holds_it = [item](const auto& part) {
      const Batch* const batch = std::get_if<Batch>(&part);
      return batch != nullptr && batch->first_offset <= item && item < batch->end_offset;
    };
    const auto found = std::ranges::find_if(fetched->parts, holds_it);
    if (found == fetched->parts.end()) return std::nullopt;
    cursor = std::get<Batch>(*found);
  }
  while (cursor.first_offset < item) cursor.pop_front();
  return StoredItem{fetched, cursor.next};
}

std::optional<StoredItem> ItemReader::find_kept(std::uint64_t topic, Offset item) {
  const auto kept = kept_->find(topic);
  if (kept == kept_->end()) return std::nullopt;
  std::optional<StoredItem> found = kept->second.find(item);
  if (item + 1 >= kept->second.fetched->end_offset) kept_->erase(kept);
  return found;
}

Async<std::optional<StoredItem>> ItemReader::read(const KnownTopic& topic, Offset item,
                                                  std::size_t ahead, Stretch& last) {
  std::optional<StoredItem> found = last.find(item);
  if (!found) found = find_kept(topic.key, item);
  if (found) co_return found;

  // Many takers are often served from one batch at once, and should not each read all of it.
  const std::shared_ptr<Loading> loading = loadings_.find_or_make(topic.key);
  const Instant patience = clients_.loop.now() + longest_wait_for_another;
  while (loading->is_under_way && clients_.loop.now() < patience) {
    async::Waiter waiter;
    co_await loading->ended.wait(waiter, patience);
    found = find_kept(topic.key, item);
    if (found) co_return found;
  }
  const async::SharedReads::Wanted wanted{0, item, topic.info.partitions.at(0).end_offset, ahead,
                                          bytes_ahead};
  last = {};
  loading->is_under_way = true;
  std::exception_ptr failure;
  try {
    last.fetched = co_await clients_.reads.fetch(topic, wanted);
    if (item + 1 < last.fetched->end_offset) keep(topic.key, last);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  loading->is_under_way = false;
  loading->ended.notify_all();
  if (failure) std::rethrow_exception(failure);
  co_return last.find(item);
}

void ItemReader::keep(std::uint64_t topic, const Stretch& stretch) {
  if (kept_->size() == most_kept || clients_.memory.is_tight()) return;
  (*kept_)[topic] = stretch;
  clients_.loop.after(
      keeping_time, [all = std::weak_ptr{kept_}, topic, fetched = std::weak_ptr{stretch.fetched}] {
        const std::shared_ptr<Kept> kept = all.lock();
        if (kept && kept->contains(topic) && kept->at(topic).fetched == fetched.lock())
          kept->erase(topic);
      });
}

}  // namespace runnel::queue
