#include "broker/catalog/queue_tables.h"

namespace runnel::broker {
namespace {

std::vector<ItemRun> read_runs(Query rows, Offset end, std::size_t most) {
  std::vector<ItemRun> runs;
  while (runs.size() < most && rows.step()) {
    ItemRun run;
    std::uint64_t size = 0;
    rows.read(run.end, size, run.stage, run.tries, run.secret, run.due, run.reason);
    run.first = run.end - size;
    if (run.first >= end) break;
    if (runs.emplace_back(std::move(run)).end >= end) break;
  }
  return runs;
}

}  // namespace

std::vector<StoredQueue> QueueTables::all() const {
  std::vector<StoredQueue> queues;
  for (Query rows = catalog_.query("SELECT * FROM queues"); rows.step();) {
    StoredQueue& queue = queues.emplace_back();
    rows.read(queue.topic, queue.rules.max_tries, queue.rules.backoff, queue.rules.max_backoff,
              queue.fresh, queue.counts, queue.time, queue.wall_time);
    queue.counts.resize(stages);
  }
  return queues;
}

void QueueTables::save(const StoredQueue& queue) const {
  catalog_.write(Sync::none, "REPLACE INTO queues VALUES (?, ?, ?, ?, ?, ?, ?, ?)", queue.topic,
                 queue.rules.max_tries, queue.rules.backoff, queue.rules.max_backoff, queue.fresh,
                 queue.counts, queue.time, queue.wall_time);
}

void QueueTables::forget(TopicKey topic) const {
  catalog_.write(Sync::none, "DELETE FROM queues WHERE topic = ?", topic);
}

void QueueTables::save_run(TopicKey topic, const ItemRun& run) const {
  catalog_.write(Sync::none, "REPLACE INTO queue_items VALUES (?, ?, ?, ?, ?, ?, ?, ?)", topic,
                 run.end, run.size(), run.stage, run.tries, run.secret, run.due,
                 as_blob(run.reason));
}

void QueueTables::forget_run(TopicKey topic, const ItemRun& run) const {
  catalog_.write(Sync::none, "DELETE FROM queue_items WHERE topic = ? AND end_item = ?", topic,
                 run.end);
}

std::vector<ItemRun> QueueTables::runs_within(TopicKey topic, Offset first, Offset end,
                                              std::size_t most) const {
  return read_runs(catalog_.query("SELECT end_item, size, stage, tries, secret, due, reason FROM "
                                  "queue_items WHERE topic = ? AND end_item > ? ORDER BY end_item",
                                  topic, first),
                   end, most);
}

std::vector<ItemRun> QueueTables::runs_in(TopicKey topic, Stage stage, const ItemRun& after,
                                          QueueTime time, std::size_t most) const {
  return read_runs(
      catalog_.query(
          "SELECT end_item, size, stage, tries, secret, due, reason FROM queue_items INDEXED BY "
          "queue_items_by_time WHERE topic = ? AND stage = ? AND (due, end_item) > (?, ?) AND "
          "due <= ? ORDER BY due, end_item",
          topic, stage, after.due, after.end, time),
      UINT64_MAX, most);
}

}  // namespace runnel::broker
