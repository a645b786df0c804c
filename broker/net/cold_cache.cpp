#include "broker/net/cold_cache.h"

#include "stream/base/rare_path.h"

namespace runnel::broker {
namespace {

// A block that has come is kept this long for its reader, whoever else wants the room.
constexpr Duration time_to_collect = 1s;
constexpr Duration longest_unread = 30s;
constexpr Duration longest_wait = 30s;
constexpr std::size_t idle_blocks = 4;

}  // namespace

ColdCache::ColdCache(const Config& config, EventLoop& loop)
    : loop_{loop},
      cold_{*config.cold},
      block_bytes_{config.thresholds.cold_block_bytes},
      capacity_{cold_.settings.cache_bytes / block_bytes_},
      most_ahead_{config.thresholds.cold_blocks_ahead},
      pool_{std::make_shared<BufferPool>(idle_blocks * block_bytes_)} {}

std::pair<std::uint64_t, std::uint64_t> ColdCache::blocks_of(const ColdObject& object,
                                                             FilePosition position,
                                                             std::size_t bytes) const {
  if (raw(position) >= object.size) return {};
  const std::uint64_t end = std::min(object.size, raw(position) + bytes);
  return {raw(position) / block_bytes_, (end + block_bytes_ - 1) / block_bytes_};
}

void ColdCache::read(const SegmentName& name, FilePosition position, std::span<char> bytes,
                     bool afresh, ReadDone done) {
  Result<std::size_t> count = tl::unexpected{missing_file()};
  if (const std::optional<ColdObject> object = cold_.index.find(name.id)) {
    if (afresh) drop([&](const Key& key, const Block&) { return key.first == name.id; });
    bool is_here = true;
    for (auto [number, end] = blocks_of(*object, position, bytes.size()); number < end; ++number)
      is_here = want(*object, number).is_ready && is_here;
    count = is_here ? copy_out(*object, position, bytes) : tl::unexpected{not_fetched()};
    start_wanted();
  }
  loop_.post([done = std::move(done), count = std::move(count)] { done(count); });
}

Result<std::size_t> ColdCache::copy_out(const ColdObject& object, FilePosition position,
                                        std::span<char> bytes) {
  std::size_t count = 0;
  const auto [first, end] = blocks_of(object, position, bytes.size());
  for (std::uint64_t number = first; number < end; ++number) {
    const Block& entry = blocks_.at({object.segment, number});
    if (entry.damage)
      return tl::unexpected{*blocks_.extract({object.segment, number}).mapped().damage};
    const Buffer& block = *entry.bytes;
    const std::size_t start = number == first ? raw(position) % block_bytes_ : 0;
    const std::size_t size =
        std::min(block.size() - std::min(block.size(), start), bytes.size() - count);
    std::copy_n(block.data() + start, size, bytes.data() + count);
    count += size;
    if (block.size() < block_bytes_) break;
  }
  // Only now, since fetching ahead may push any block out.
  for (std::uint64_t number = first; number < end; ++number) {
    if (const auto found = blocks_.find({object.segment, number}); found != blocks_.end())
      note_read(found->first, found->second);
  }
  return count;
}

void ColdCache::await(const SegmentName& name, FilePosition position, std::size_t bytes,
                      bool may_wait, DiskDone done) {
  const std::optional<ColdObject> object = cold_.index.find(name.id);
  Block* missing = nullptr;
  if (object) {
    for (auto [number, end] = blocks_of(*object, position, bytes); number < end; ++number) {
      if (Block& block = want(*object, number); !block.is_ready) missing = &block;
    }
  }
  if (missing == nullptr) return loop_.post([done = std::move(done)] { done({}); });
  if (may_wait) {
    // If another is still missing then, its reader asks again.
    missing->waiters.push_back({loop_.now(), std::move(done)});
  } else {
    // Nobody else would ever hear why it does not come.
    const auto failed = cold_.failed_read();
    const bool has_failed = failed && failed->key == missing->object.key();
    missing->is_polled = true;
    loop_.post([done = std::move(done), error = has_failed ? failed->error : not_fetched()] {
      done(tl::unexpected{error});
    });
  }
  start_wanted();
}

ColdCache::Block& ColdCache::want(const ColdObject& object, std::uint64_t number) {
  const auto [entry, fresh] =
      blocks_.try_emplace({object.segment, number}, Block{.object = object});
  if (fresh) wanted_.push_back(entry->first);
  entry->second.touched = loop_.now();
  return entry->second;
}

void ColdCache::note_read(const Key& key, Block& block) {
  block.touched = loop_.now();
  if (std::exchange(block.was_read, true)) return;
  const bool is_in_order = block.is_ahead || blocks_.contains({key.first, key.second - 1});
  fetch_ahead(block.object, key.second, is_in_order ? most_ahead_ : 1);
}

void ColdCache::fetch_ahead(ColdObject object, std::uint64_t number, std::size_t count) {
  auto unread = static_cast<std::size_t>(
      std::ranges::count_if(blocks_, [](const auto& entry) { return !entry.second.was_read; }));
  for (; count > 0 && wanted_.empty(); --count) {
    if (++number * block_bytes_ >= object.size) {
      const std::optional<ColdObject> next = cold_.index.after(object);
      if (!next) return;
      object = *next;
      number = 0;
    }
    const Key key{object.segment, number};
    if (blocks_.contains(key)) continue;
    if (2 * ++unread > capacity_ || !make_room()) return;
    rare_path<"cold: a block is fetched ahead">();
    start(key, blocks_[key] = {.object = object, .is_ahead = true, .touched = loop_.now()});
  }
}

bool ColdCache::make_room() {
  if (blocks_.size() - wanted_.size() < capacity_) return true;
  const Instant collected = loop_.now() - time_to_collect;
  auto oldest = blocks_.end();
  for (auto next = blocks_.begin(); next != blocks_.end(); ++next) {
    const Block& block = next->second;
    if (block.is_ready && (block.was_read || block.touched < collected) &&
        (oldest == blocks_.end() || block.touched < oldest->second.touched))
      oldest = next;
  }
  if (oldest == blocks_.end()) return false;
  rare_path<"cold: a block makes room">();
  blocks_.erase(oldest);
  return true;
}

void ColdCache::start_wanted() {
  for (; !wanted_.empty() && make_room(); wanted_.pop_front())
    start(wanted_.front(), blocks_.at(wanted_.front()));
  cold_.cached_bytes = (blocks_.size() - wanted_.size()) * block_bytes_;
}

void ColdCache::start(const Key& key, Block& block) {
  block.bytes = pool_->take(block_bytes_);
  const auto fetch = [&cold = cold_, object = block.object, bytes = block.bytes,
                      position = FilePosition{key.second * block_bytes_}] {
    bytes->truncate(cold.fetch(object, position, bytes->span()));
  };
  cold_.offload(loop_, ObjectStore::Lane::reading, fetch,
                [this, key](const Result<>& fetched) { finish(key, fetched); });
}

void ColdCache::finish(const Key& key, const Result<>& fetched) {
  Block& block = blocks_.at(key);
  block.is_ready = true;
  block.touched = loop_.now();
  const std::vector<Waiter> waiters = std::exchange(block.waiters, {});
  // One who polls must get as far as the read, which then reports the damage.
  if (failed_with(fetched, ErrorCode::damaged) && block.is_polled) {
    block.damage = fetched.error();
  } else if (!fetched) {
    blocks_.erase(key);
  }
  start_wanted();
  for (const Waiter& waiter : waiters) waiter.done(fetched);
}

void ColdCache::drop(const std::function<bool(const Key&, const Block&)>& chosen) {
  std::erase_if(blocks_, [&](const auto& entry) {
    return entry.second.is_ready && chosen(entry.first, entry.second);
  });
}

void ColdCache::tick() {
  const Instant now = loop_.now();
  drop([&](const Key&, const Block& block) { return now - block.touched > longest_unread; });
  std::vector<DiskDone> late;
  for (auto& [key, block] : blocks_) {
    std::erase_if(block.waiters, [&](const Waiter& waiter) {
      if (now - waiter.since > longest_wait) late.push_back(waiter.done);
      return now - waiter.since > longest_wait;
    });
  }
  wanted_.remove_if([&](const Key& key) {
    const Block& block = blocks_.at(key);
    return block.waiters.empty() && now - block.touched > time_to_collect && blocks_.erase(key) > 0;
  });
  start_wanted();
  for (const DiskDone& waiter : late) {
    waiter(tl::unexpected{
        make_error(ErrorCode::cold_store_unavailable,
                   "the cold store {} has not given the bytes within {} s: it is slow, or has "
                   "too many readers",
                   cold_.settings.location, longest_wait / 1s)});
  }
}

}  // namespace runnel::broker
