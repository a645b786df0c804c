#include "gateway/queue_journal.h"

namespace runnel::gateway {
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

using Entry = QueueState::Entry;
constexpr std::size_t snapshot_interval_bytes = 512_KiB;
constexpr std::size_t batch_overhead_bytes = 72;
// Retention must always leave the last snapshot and all that follows it.
constexpr std::size_t retained_bytes = 2_MiB;
static_assert(retained_bytes >
              snapshot_interval_bytes + 3 * QueueState::max_window_items * sizeof(Entry));

AtomicWriter open_writer(Clients& clients, const QueueTopics& topics) {
  if (!find_topic(clients.admin, topics.state))
    clients.admin.create_topic(topics.state,
                               {.segment_bytes = 1_MiB, .retain_bytes = retained_bytes});
  return clients.producer.open_atomic({topics.state, topics.dead}, {.buffer_bytes = 128_MiB});
}

}  // namespace

QueueJournal::QueueJournal(Clients& clients, QueueTopics topics, const Uuid& items)
    : clients_{clients},
      topics_{std::move(topics)},
      items_{items},
      writer_{open_writer(clients, topics_)} {}

void QueueJournal::restore(QueueState& state, Offset floor) {
  std::vector<Entry> entries;
  StreamReader reader = clients_.consumer.open_topic(
      topics_.state, {.until = Until::current_end, .on_gap = [](const Gap&) {}});
  while (reader.has_more_records()) {
    std::string_view bytes = reader.read_record().value;
    if (bytes.size() < sizeof(JournalHeader)) continue;
    const auto header = format::load<JournalHeader>(bytes.data());
    if (header.items != items_) continue;
    if (header.is_snapshot != 0) entries.clear();
    floor = std::max(floor, header.floor);
    state.max_tries = header.max_tries;
    for (bytes.remove_prefix(sizeof header); bytes.size() >= sizeof(Entry);
         bytes.remove_prefix(sizeof(Entry)))
      entries.push_back(format::load<Entry>(bytes.data()));
  }
  state.restore(floor, entries, std::chrono::steady_clock::now(), std::chrono::system_clock::now());
}

QueueJournal::Commit QueueJournal::prepare(QueueState& state) {
  const bool snapshot = bytes_since_snapshot_ >= snapshot_interval_bytes;
  const std::vector<Entry> entries = state.take_changes(snapshot, std::chrono::steady_clock::now(),
                                                        std::chrono::system_clock::now());
  Commit commit{std::string(sizeof(JournalHeader) + entries.size() * sizeof(Entry), '\0'),
                std::exchange(state.dead, {})};
  char* at =
      format::store(commit.record.data(),
                    JournalHeader{items_, state.floor(), state.max_tries, snapshot ? 1U : 0U});
  for (const Entry& entry : entries) at = format::store(at, entry);
  bytes_since_snapshot_ =
      snapshot ? 0 : bytes_since_snapshot_ + commit.record.size() + batch_overhead_bytes;
  return commit;
}

void QueueJournal::store(const Commit& commit) {
  for (const TakenItem& item : commit.dead) {
    const std::string id = std::to_string(item.lease.item);
    const std::string tries = std::to_string(item.tries);
    const std::array<Header, 2> headers{{{"id", id}, {"tries", tries}}};
    Record letter{.value = *item.value, .headers = headers};
    if (letter.value.size() + format::metadata_size(letter) > max_record_bytes) letter.headers = {};
    writer_.write_record(topics_.dead, letter);
  }
  writer_.write_record(topics_.state, {.value = commit.record, .partition = 0});
  writer_.commit();
}

}  // namespace runnel::gateway
