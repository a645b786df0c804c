#include "queue/item_reader.h"

#include <algorithm>

namespace runnel::queue {
namespace {

constexpr std::size_t read_ahead_items = 1000;
constexpr std::size_t read_ahead_bytes = 256_KiB;

}  // namespace

std::optional<StoredItem> ItemReader::find_in_memory(Offset item) {
  if (!fetched_) return std::nullopt;
  if (item < cursor_.first_offset || item >= cursor_.end_offset) {
    const auto holds_it = [item](const auto& part) {
      const Batch* const batch = std::get_if<Batch>(&part);
      return batch != nullptr && batch->first_offset <= item && item < batch->end_offset;
    };
    const auto found = std::ranges::find_if(fetched_->parts, holds_it);
    if (found == fetched_->parts.end()) return std::nullopt;
    cursor_ = std::get<Batch>(*found);
  }
  while (cursor_.first_offset < item) cursor_.pop_front();
  fetched_was_used_ = true;
  return StoredItem{item + 1 == fetched_->end_offset ? std::exchange(fetched_, nullptr) : fetched_,
                    cursor_.next};
}

Async<StoredItem> ItemReader::read(Offset item, Offset end) {
  std::optional<StoredItem> found = find_in_memory(item);
  if (!found) {
    // An item that comes again lies apart from the rest.
    const bool is_behind = item < cursor_.first_offset;
    const async::SharedReads::Wanted wanted{0, item, end, is_behind ? 1 : read_ahead_items,
                                            read_ahead_bytes};
    fetched_.reset();
    fetched_ = co_await reads_.fetch(topic_, wanted);
    cursor_ = {};
    found = find_in_memory(item);
  }
  if (!found) throw items_deleted();
  co_return std::move(*found);
}

void ItemReader::drop_unused_memory() {
  if (!std::exchange(fetched_was_used_, false)) fetched_.reset();
}

}  // namespace runnel::queue
