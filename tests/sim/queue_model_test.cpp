// QueueState on a real catalog, against a model that has a plain row for each item.
#include <gmock/gmock.h>

#include "broker/queues/queue_state.h"
#include "tests/sim/machine.h"
#include "tests/sim/sim_disk.h"

namespace runnel::sim {
namespace {

using broker::ItemRun;
using broker::Stage;
using wire::Verdict;

class Trial {
 public:
  explicit Trial(std::uint64_t seed) : machine_{seed} {
    process_.disk().make_directory("/data");
    catalog_.emplace("/data/catalog.db", mount_for_sqlite(machine_.storage, process_.life, 0),
                     "catalog");
    catalog_->migrate();
    state_.emplace(*catalog_, process_, broker::StoredQueue{.wall_time = process_.wall_time()});
    alter();
  }

  void step() {
    (this->*one_of({&Trial::add, &Trial::add, &Trial::take, &Trial::take, &Trial::take,
                    &Trial::settle, &Trial::settle, &Trial::settle, &Trial::settle, &Trial::wait,
                    &Trial::alter, &Trial::bury, &Trial::clean, &Trial::restart}))();
    while (state_->catch_up(first_stored_, 1 + below(3))) {
    }
    compare();
  }

 private:
  struct Item {
    /// Nothing once it is done.
    std::optional<Stage> stage = Stage::ready;
    std::uint32_t tries = 0;
    std::uint64_t secret = 0;
    Instant due{};
  };

  void add() {
    const Offset first = items_.size();
    items_.resize(first + 1 + below(8));
    if (!one_in(3)) return;
    const Duration delay = 1s * (1 + below(9));
    const Offset delayed = first + below(items_.size() - first);
    state_->delay(delayed, items_.size(), delay);
    std::fill(items_.begin() + static_cast<long>(delayed), items_.end(),
              Item{Stage::delayed, 0, 0, process_.now() + delay});
  }

  void take() {
    const auto oldest = std::ranges::find(items_, Stage::ready, &Item::stage);
    const std::vector<ItemRun> rows = state_->runs(Stage::ready, 1);
    ItemRun run = rows.empty() ? ItemRun{state_->fresh(), items_.size()} : rows[0];
    ASSERT_EQ(run.first, oldest - items_.begin());
    if (run.size() == 0) return;
    run.end = run.first + 1 + below(run.size());
    const auto lease = one_in(5) ? std::nullopt : std::optional<Duration>{1s * (1 + below(7))};
    const ItemRun taken = state_->take(run, ++secrets_, lease);
    for (Offset id = run.first; id < run.end; ++id) {
      Item& item = items_[id];
      item = {lease ? Stage::leased : Stage::held, item.tries + (lease ? 1 : 0), secrets_,
              process_.now() + lease.value_or(0s)};
      ASSERT_EQ(taken.tries, item.tries);
      leases_.emplace_back(id, secrets_, 0);
    }
  }

  void end_try(Item& item, Instant time, std::optional<Duration> delay) const {
    const auto doubled = std::min(rules_.backoff * (1 << (item.tries - 1)), rules_.max_backoff);
    item.due = time + delay.value_or(doubled);
    item.stage = item.due > process_.now() ? Stage::delayed : Stage::ready;
    if (item.tries >= rules_.max_tries) item.stage = Stage::dead;
  }

  void settle() {
    wire::SettleItemsT request{.verdict = one_of({Verdict::Ack, Verdict::Release, Verdict::Reject,
                                                  Verdict::Extend, Verdict::GiveBack})};
    std::optional<Duration> time;
    if (request.verdict == Verdict::Extend || one_in(2)) time = 1s * (1 + below(5));
    if (time) request.time_ms = *time / 1ms;
    const auto is_current = [this](const wire::QueueLease& lease) {
      const Item& item = items_[lease.item()];
      return (item.stage == Stage::leased || item.stage == Stage::held) &&
             item.secret == lease.secret();
    };
    const std::uint64_t stale_odds = one_in(4) ? 20 : UINT32_MAX;
    for (const wire::QueueLease& lease : leases_) {
      if (one_in(is_current(lease) ? 2 : stale_odds))
        request.leases.insert(request.leases.begin(), 1 + below(2), lease);
    }
    const Result<> settled = attempt([&] { state_->settle(request, items_.size()); });
    if (request.verdict != Verdict::GiveBack && !std::ranges::all_of(request.leases, is_current)) {
      const bool are_all_done =
          std::ranges::all_of(request.leases, [this](const wire::QueueLease& lease) {
            return items_[lease.item()].stage.value_or(Stage::dead) == Stage::dead;
          });
      ASSERT_FALSE(settled);
      ASSERT_EQ(settled.error().code(), are_all_done ? ErrorCode::item_done : ErrorCode::conflict);
      return;
    }
    ASSERT_TRUE(settled) << settled.error().what();
    for (const wire::QueueLease& lease : request.leases) {
      if (is_current(lease)) apply(items_[lease.item()], request.verdict, time);
    }
  }

  void apply(Item& item, Verdict verdict, std::optional<Duration> time) const {
    if (verdict == Verdict::Ack) {
      item.stage.reset();
    } else if (verdict == Verdict::Reject) {
      item.stage = Stage::dead;
    } else if (item.stage == Stage::held) {
      item.stage = Stage::ready;
    } else if (verdict == Verdict::GiveBack) {
      item = {Stage::ready, item.tries - 1};
    } else if (verdict == Verdict::Extend) {
      item.due = process_.now() + time.value();
    } else {
      end_try(item, process_.now(), time);
    }
  }

  void wait() {
    machine_.run_for(500ms * below(8));
    for (Item& item : items_) {
      if (item.stage == Stage::leased && item.due <= process_.now()) end_try(item, item.due, {});
      if (item.stage == Stage::delayed && item.due <= process_.now()) item.stage = Stage::ready;
    }
  }

  void alter() {
    rules_ = {1 + static_cast<std::uint32_t>(below(4)), 1s * below(3), 1s * (2 + below(4))};
    state_->alter(rules_);
  }

  void bury() {
    for (const ItemRun& run : state_->runs(Stage::dead, 1 + below(3))) {
      const Offset end = run.first + 1 + below(run.size());
      state_->finish(run.first, end);
      for (Offset id = run.first; id < end; ++id) items_[id].stage.reset();
    }
  }

  void clean() {
    if (!one_in(4)) return;
    first_stored_ += below(items_.size() - first_stored_ + 1);
    for (Offset id = 0; id < first_stored_; ++id) items_[id].stage.reset();
  }

  void restart() {
    if (one_in(2)) wait();
    state_.emplace(*catalog_, process_, broker::QueueTables{*catalog_}.all().at(0));
    for (Item& item : items_) {
      if (item.stage == Stage::held) item.stage = Stage::ready;
    }
  }

  void compare() {
    std::vector<std::optional<Stage>> stored(state_->fresh());
    stored.resize(items_.size(), Stage::ready);
    for (const Stage stage :
         {Stage::ready, Stage::leased, Stage::delayed, Stage::held, Stage::dead}) {
      for (const ItemRun& run : state_->runs(stage, 1000)) {
        for (Offset id = run.first; id < run.end; ++id) {
          stored.at(id) = stage;
          ASSERT_EQ(run.tries, items_[id].tries) << "item " << id;
        }
      }
      ASSERT_EQ(stage == Stage::ready ? state_->ready(items_.size()) : state_->count(stage),
                std::ranges::count(items_, stage, &Item::stage));
    }
    ASSERT_TRUE(std::ranges::equal(stored, items_, {}, {}, &Item::stage));
    ASSERT_EQ(state_->floor(), std::ranges::find_if(items_, [](const Item& item) {
                                 return item.stage.has_value();
                               }) - items_.begin());
  }

  Machine machine_;
  Process process_{machine_};
  std::optional<broker::Catalog> catalog_;
  std::optional<broker::QueueState> state_;
  std::vector<Item> items_;
  QueueRules rules_;
  Offset first_stored_ = 0;
  std::uint64_t secrets_ = 0;
  std::vector<wire::QueueLease> leases_;
};

TEST(QueueModel, RowsFollowTheModelThroughCleaningAndRestarts) {
  for (std::uint64_t seed = 1; seed <= 60; ++seed) {
    Trial trial{seed};
    for (int step = 0; step < 150; ++step) ASSERT_NO_FATAL_FAILURE(trial.step()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace runnel::sim
