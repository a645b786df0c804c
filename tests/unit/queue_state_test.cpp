// RC_PARAMS=seed=N repeats a run. RapidCheck prints the seed.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <runnel/format/record.h>

#include <algorithm>

#include "queue/item_tags.h"
#include "queue/journal_codec.h"

namespace runnel::queue {
namespace {

using Verdict = QueueState::Verdict;
constexpr Uuid items_id{{1}};

/// What a queue should do, said as plainly as can be: a row for every item that it ever had.
struct Model {
  enum class Stage : std::uint8_t { ready, held, leased, delayed, dead, done };
  struct Row {
    Stage stage = Stage::ready;
    std::uint64_t secret = 0;
    Duration expires{};
    std::uint32_t tries = 0;
  };

  [[nodiscard]] std::vector<Offset> in(Stage stage) const {
    std::vector<Offset> items;
    for (Offset item = 0; item < rows.size(); ++item) {
      if (rows[item].stage == stage) items.push_back(item);
    }
    return items;
  }
  [[nodiscard]] Offset floor() const {
    return std::ranges::find_if(rows, [](const Row& row) { return row.stage != Stage::done; }) -
           rows.begin();
  }
  [[nodiscard]] bool is_current(const Lease& lease) const {
    if (lease.item >= rows.size()) return false;
    const Row& row = rows[lease.item];
    return (row.stage == Stage::held || row.stage == Stage::leased) && row.secret == lease.secret;
  }
  void settle(Offset item, const QueueState::Settlement& settlement, Duration time) {
    Row& row = rows[item];
    const bool was_a_try = row.stage == Stage::leased;
    if (settlement.verdict == Verdict::ack) {
      row.stage = Stage::done;
    } else if (settlement.verdict == Verdict::give_back) {
      row.stage = Stage::ready;
      row.tries -= was_a_try ? 1 : 0;
    } else if (settlement.verdict == Verdict::reject ||
               (was_a_try && row.tries >= rules.max_tries)) {
      row.stage = Stage::dead;
    } else {
      const auto delay = was_a_try ? settlement.delay.value_or(std::min(
                                         rules.backoff * (1 << (row.tries - 1)), rules.max_backoff))
                                   : 0ms;
      row.stage = delay > 0s ? Stage::delayed : Stage::ready;
      row.expires = time + delay;
    }
  }

  std::vector<Row> rows;
  QueueRules rules;
};

/// Takes a QueueState, its journal and the model through the same steps.
class Trial {
 public:
  void step(std::uint8_t kind, std::uint8_t choice) {
    constexpr std::array steps{&Trial::add,    &Trial::take,      &Trial::take,   &Trial::take,
                               &Trial::settle, &Trial::settle,    &Trial::settle, &Trial::extend,
                               &Trial::wait,   &Trial::set_tries, &Trial::commit, &Trial::commit,
                               &Trial::restart};
    (this->*steps.at(kind % steps.size()))(choice);
    compare();
  }

 private:
  using Stage = Model::Stage;

  [[nodiscard]] Moment now() const { return {boot_ + time_, Timestamp{1000h} + time_}; }

  void add(unsigned choice) {
    model_.rows.resize(model_.rows.size() + 1 + choice % 5);
    if (choice % 3 != 0) return;
    model_.rows.back() = {.stage = Stage::delayed, .expires = time_ + 1s * (1 + choice % 11)};
    state_.delay_new(model_.rows.size() - 1, boot_ + model_.rows.back().expires);
    tagged_delays_[model_.rows.size() - 1] = model_.rows.back().expires;
  }

  void take(unsigned choice) {
    const bool hold = choice % 5 == 0;
    const Duration lease = 1s * (1 + choice % 7);
    const std::uint64_t secret = leases_.size() + 1;
    const auto delivery = state_.take(model_.rows.size(), secret,
                                      hold ? std::nullopt : std::optional{now().steady + lease});
    const std::vector<Offset> ready = model_.in(Stage::ready);
    RC_ASSERT(delivery.has_value() == !ready.empty());
    if (!delivery) return;
    Model::Row& row = model_.rows[ready.front()];
    row = {hold ? Stage::held : Stage::leased, secret, time_ + lease, row.tries + (hold ? 0 : 1)};
    RC_ASSERT(delivery->lease.item == ready.front());
    RC_ASSERT(delivery->tries == row.tries);
    leases_.push_back(delivery->lease);
  }

  [[nodiscard]] std::optional<Lease> pick(unsigned choice, bool or_hold) const {
    std::vector<Offset> items = model_.in(Stage::leased);
    if (or_hold) std::ranges::copy(model_.in(Stage::held), std::back_inserter(items));
    if (items.empty()) return std::nullopt;
    const Offset item = items[choice % items.size()];
    return Lease{item, model_.rows[item].secret};
  }

  void settle(unsigned choice) {
    const auto verdict = static_cast<Verdict>(choice % 4);
    if (const auto lease = pick(choice / 4, verdict != Verdict::reject)) {
      QueueState::Settlement settlement{verdict};
      if (choice % 3 == 0) settlement.delay = 1s * (choice % 7);
      state_.settle(*lease, settlement, now().steady);
      model_.settle(lease->item, settlement, time_);
    }
  }

  void extend(unsigned choice) {
    if (const auto lease = pick(choice, false)) {
      state_.extend(*lease, now().steady + 1s * (choice % 9));
      model_.rows[lease->item].expires = time_ + 1s * (choice % 9);
    }
  }

  void wait(unsigned choice) {
    time_ += 1s * (choice % 4);
    state_.expire(now().steady);
    for (const Offset item : model_.in(Stage::leased)) {
      if (model_.rows[item].expires <= time_)
        model_.settle(item, {Verdict::release}, model_.rows[item].expires);
    }
    for (const Offset item : model_.in(Stage::delayed)) {
      if (model_.rows[item].expires <= time_) model_.rows[item].stage = Stage::ready;
    }
  }

  void set_tries(unsigned choice) {
    model_.rules = {1 + choice % 4, 1s * (choice % 3), 3s};
    state_.alter({model_.rules.max_tries, model_.rules.backoff, model_.rules.max_backoff});
  }

  void commit(unsigned choice) {
    if (!state_.has_changes() && !behind_) {
      stored_floor_ = state_.floor();
      stored_ = model_;
      return;
    }
    std::vector<Offset> buried;
    for (const auto& [last, reason] : state_.dead(choice % 4)) buried.push_back(last.lease.item);
    std::string record = codec_.make_record(state_, buried, now());
    behind_ = choice % 5 == 0;
    if (behind_) return codec_.record_lost();
    journal_.push_back(std::move(record));
    state_.bury(buried);
    for (const Offset item : buried) model_.rows[item].stage = Stage::done;
    stored_ = model_;
  }

  void restart(unsigned choice) {
    boot_ += 1h * choice;
    state_ = {};
    codec_ = JournalCodec{items_id};
    behind_ = false;
    state_.raise_floor(stored_floor_);
    for (const std::string& record : journal_) codec_.replay(record, state_, now());
    stored_.rows.resize(model_.rows.size());
    for (const Offset item : stored_.in(Stage::held)) stored_.rows[item].stage = Stage::ready;
    // With no letter stored, the item's last lease still stands.
    for (const Offset item : stored_.in(Stage::dead)) stored_.rows[item].stage = Stage::leased;
    for (const auto& [item, until] : tagged_delays_) {
      state_.delay_new(item, boot_ + until);
      Model::Row& row = stored_.rows[item];
      if (row.tries == 0 && row.stage == Stage::ready)
        row = {.stage = Stage::delayed, .expires = until};
    }
    model_ = stored_;
    // A delay that has ended is stored like one that has not.
    wait(0);
  }

  void compare() const {
    const QueueCounts counts = state_.counts(model_.rows.size());
    RC_ASSERT(state_.floor() == model_.floor());
    RC_ASSERT(counts.ready == model_.in(Stage::ready).size());
    RC_ASSERT(counts.leased == model_.in(Stage::leased).size() + model_.in(Stage::held).size());
    RC_ASSERT(counts.delayed == model_.in(Stage::delayed).size());
    RC_ASSERT(state_.rules() == model_.rules);
    std::vector<Offset> dead;
    for (const auto& [last, reason] : state_.dead(SIZE_MAX)) {
      dead.push_back(last.lease.item);
      RC_ASSERT(last.tries == model_.rows.at(last.lease.item).tries);
    }
    RC_ASSERT(dead == model_.in(Stage::dead));
    for (const Lease& lease : leases_)
      RC_ASSERT(state_.is_current(lease) == model_.is_current(lease));
  }

  QueueState state_;
  JournalCodec codec_{items_id};
  std::vector<std::string> journal_;
  Offset stored_floor_ = 0;
  bool behind_ = false;
  Model model_;
  /// The model as of the last commit.
  Model stored_;
  std::vector<Lease> leases_;
  std::map<Offset, Duration> tagged_delays_;
  Instant boot_;
  Duration time_{};
};

RC_GTEST_PROP(QueueModel, StateFollowsTheModelThroughLostRecordsAndRestarts, ()) {
  const auto byte = rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::uint8_t>(0, 255));
  using Steps = std::vector<std::pair<std::uint8_t, std::uint8_t>>;
  Trial trial;
  for (const auto& [kind, choice] :
       *rc::gen::scale(4, rc::gen::container<Steps>(rc::gen::pair(byte, byte))))
    trial.step(kind, choice);
}

constexpr Moment start{};
constexpr Instant later = start.steady + 1h;

TEST(QueueModel, RecordsThatRetentionLeavesRestoreAQueueFarPastAHeldLease) {
  constexpr Offset end = 150'000;
  QueueState state;
  JournalCodec codec{items_id};
  const Lease held = state.take(end, 7, later).value().lease;
  std::vector<std::string> journal;
  while (const auto delivery = state.take(end, 8, later)) {
    state.settle(delivery->lease, {Verdict::ack}, later);
    if (delivery->lease.item % 1000 == 999) journal.push_back(codec.make_record(state, {}, start));
  }
  auto kept = journal.end();
  for (std::size_t bytes = 0; bytes < JournalCodec::retained_bytes; bytes += (--kept)->size())
    ASSERT_NE(kept, journal.begin());

  QueueState restored;
  JournalCodec reader{items_id};
  for (; kept != journal.end(); ++kept) reader.replay(*kept, restored, start);
  EXPECT_EQ(restored.counts(end).ready, 0);
  ASSERT_TRUE(restored.is_current(held));
  restored.settle(held, {Verdict::ack}, later);
  EXPECT_EQ(restored.floor(), end);
}

TEST(QueueModel, OpenItemsAreBoundedAndAnyAckMakesRoom) {
  constexpr Offset end = QueueState::max_open_items + 1;
  QueueState state;
  while (state.take(end, 1, std::nullopt)) {
  }
  EXPECT_EQ(state.counts(end).ready, 1);
  state.settle({500, 1}, {Verdict::ack}, later);
  EXPECT_EQ(state.take(end, 1, later).value().lease.item, end - 1);
}

TEST(QueueModel, DelayedItemsHoldUpNoOther) {
  constexpr Offset last = QueueState::max_delayed_items;
  QueueState state;
  for (Offset item = 0; item < last; ++item) state.delay_new(item, later);
  EXPECT_EQ(state.take(last + 1, 1, later).value().lease.item, last);
  EXPECT_EQ(state.counts(last + 1).delayed, last);
}

TEST(QueueModel, EntryThatNoQueueMadeIsDamage) {
  QueueState state;
  EXPECT_THROW(state.apply({.item = Offset{1} << 40, .tries = 1}, start), Error);
}

// Release 0.1.0 gave each done item an entry of its own, and none to an item that was merely held.
TEST(QueueModel, JournalOfTheFirstReleaseOpensWhole) {
  const auto record = [](Offset floor, std::uint32_t is_snapshot,
                         const std::vector<QueueState::JournalEntry>& entries) {
    std::string bytes(32 * (1 + entries.size()), '\0');
    char* at = format::store(format::store(bytes.data(), items_id), floor);
    at = format::store(format::store(at, std::uint32_t{9}), is_snapshot);
    for (const QueueState::JournalEntry& entry : entries) at = format::store(at, entry);
    return bytes;
  };
  const std::int64_t expires = Duration{1h}.count();
  QueueState state;
  JournalCodec codec{items_id};
  codec.replay(record(3, 1, {{3, 70, expires, 1, 0}, {4, 71, expires, 2, 0}, {6, 0, 0, 1, 1}}),
               state, start);
  codec.replay(record(4, 0, {{7, 0, 0, 3, 0}, {8, 0, 0, 1, 1}}), state, start);

  EXPECT_EQ(state.floor(), 4);
  EXPECT_EQ(state.rules(), QueueRules{.max_tries = 9});
  EXPECT_TRUE(state.is_current({4, 71}));
  std::vector<std::pair<Offset, std::uint32_t>> taken;
  while (const auto next = state.take(10, 1, later))
    taken.emplace_back(next->lease.item, next->tries);
  EXPECT_EQ(taken, (decltype(taken){{5, 1}, {7, 4}, {9, 1}}));
}

TEST(QueueDelays, OneThatWasStoredUnderAClockThatRanAheadIsNoLongerForIt) {
  const Moment now{Instant{1h}, Timestamp{1000h}};
  ItemTags tags{{}, {now.steady, now.wall + 500h}};
  tags.add({.delay = 5s});
  wire::TagsT stored;
  stored.tags.push_back(std::make_unique<wire::TagT>(tags.take().at(0)));
  EXPECT_EQ(delays_in(stored, now).at(0), now.steady + 5s);
}

}  // namespace
}  // namespace runnel::queue
