#include "queue/journal_codec.h"

#include <runnel/format/record.h>

#include <utility>

namespace runnel::queue {
namespace {

/// Exactly as stored. The entries follow.
struct JournalHeader {
  Uuid items;
  Offset floor = 0;
  std::uint32_t max_tries = 0;
  std::uint32_t is_snapshot = 0;
};
static_assert(sizeof(JournalHeader) == 32 &&
              std::has_unique_object_representations_v<JournalHeader>);

using JournalEntry = QueueState::JournalEntry;
// An entry for this item has the back-off in place of a secret, and its cap in place of a time.
constexpr Offset backoff_entry = UINT64_MAX;

constexpr std::size_t snapshot_interval_bytes = JournalCodec::retained_bytes / 4;
constexpr std::size_t batch_overhead_bytes = 72;

constexpr std::size_t record_size(std::size_t entries) {
  return sizeof(JournalHeader) + entries * sizeof(JournalEntry);
}

}  // namespace

void JournalCodec::replay(std::string_view record, QueueState& state, Moment now,
                          Timestamp written) {
  // A lease that was stored under a clock that ran ahead is no longer for it.
  now.wall = std::max(now.wall, written);
  if (record.size() < sizeof(JournalHeader)) return;
  const auto header = format::load<JournalHeader>(record.data());
  if (header.items != items_) return;
  if (header.is_snapshot != 0) {
    state.raise_floor(std::exchange(state, {}).floor());
    replayed_snapshot_ = true;
  }
  state.raise_floor(header.floor);
  record.remove_prefix(sizeof header);
  QueueRules rules{.max_tries = header.max_tries};
  if (record.size() >= sizeof(JournalEntry) &&
      format::load<Offset>(record.data()) == backoff_entry) {
    const auto entry = format::load<JournalEntry>(record.data());
    rules.backoff = std::chrono::milliseconds{entry.secret};
    rules.max_backoff = std::chrono::milliseconds{entry.expires_ns};
    record.remove_prefix(sizeof entry);
  }
  state.apply(rules);
  // Retention has deleted what these changes build on.
  if (!replayed_snapshot_) return;
  for (; record.size() >= sizeof(JournalEntry); record.remove_prefix(sizeof(JournalEntry)))
    state.apply(format::load<JournalEntry>(record.data()), now);
}

std::string JournalCodec::make_record(QueueState& state, std::span<const Offset> buried,
                                      Moment now) {
  bytes_since_snapshot_ +=
      record_size(1 + state.changed_items() + buried.size()) + batch_overhead_bytes;
  const bool snapshot =
      std::exchange(needs_snapshot_, false) || bytes_since_snapshot_ > snapshot_interval_bytes;
  if (snapshot) bytes_since_snapshot_ = 0;
  std::vector<JournalEntry> entries = state.take_changes(snapshot, buried, now);
  const QueueRules& rules = state.rules();
  if (rules != QueueRules{.max_tries = rules.max_tries}) {
    entries.insert(entries.begin(),
                   {backoff_entry, static_cast<std::uint64_t>(rules.backoff.count()),
                    rules.max_backoff.count()});
  }
  std::string record(record_size(entries.size()), '\0');
  char* at = format::store(
      record.data(), JournalHeader{items_, state.floor(), rules.max_tries, snapshot ? 1U : 0U});
  for (const JournalEntry& entry : entries) at = format::store(at, entry);
  return record;
}

}  // namespace runnel::queue
