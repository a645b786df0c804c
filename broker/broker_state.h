#pragma once

#include "broker/catalog/snapshots.h"
#include "broker/cold/cold_tier.h"
#include "broker/common/answer.h"
#include "broker/directory/ballast.h"
#include "broker/journal/journal_keeper.h"
#include "broker/log/buffered_topics.h"
#include "broker/log/cold_searches.h"
#include "broker/log/collector.h"
#include "broker/log/mandates.h"
#include "broker/log/retention.h"
#include "broker/log/sequencer.h"
#include "broker/log/store_cap.h"
#include "broker/log/tags.h"
#include "broker/queues/queues.h"
#include "broker/readers/evictions.h"
#include "broker/readers/group_holds.h"
#include "broker/readers/named_subscribers.h"
#include "broker/readers/notifier.h"
#include "broker/readers/watchers.h"
#include "broker/rewriting/rewriter.h"

namespace runnel::broker {

/// The catalog and all that is derived from it, and the routing of requests to its parts. After a
/// CatalogFailure it must be destroyed and opened anew.
class BrokerState final : private UpperParts {
 public:
  /// Opens the catalog, checks it against the segments, and recovers. `term` is null unless there
  /// is a journal.
  BrokerState(const Config& config, EventLoop& loop, Rounds& rounds, SegmentPermits& permits,
              const Ballast& ballast, CatalogDamage& damage, Journal::Term* term);

  /// For a request that authorize() has passed. Returns the answer, or throws the refusal, having
  /// changed nothing. An answer with no message is given later.
  Answer handle(const Asker& asker, const User& user, wire::Message& request);
  /// For a message that may show anything in the store. It waits for all writes so far that no
  /// client may learn of before they are durable.
  [[nodiscard]] Answer once_durable(wire::Message message) const {
    return {std::move(message), catalog_.last(Sync::before_telling)};
  }
  Users& users() { return users_; }
  Topics& topics() { return topics_; }
  Catalog& catalog() { return catalog_; }
  /// Fills in what each client writes and reads, and how the cold store is.
  void add_to(wire::StatsT& stats) const;
  void client_gone(ClientId client);
  void tick();

  /// Hands out items to the takes that wait. Call it last before commit().
  void serve_takes() { queues_.takers().serve(); }
  /// Commits this round's changes. Their sync may be left to do_chores(), which starts it in the
  /// background.
  void commit();
  // These may only see what is committed. They return whether they need another round.
  bool notify_readers();
  bool do_chores();
  /// Makes everything durable, for a clean stop.
  void close();

 private:
  std::vector<Offset> acked(const Topic& topic) override { return positions_.lowest(topic); }
  void count_missed(const Topic& topic, std::span<const Offset> starts) override {
    positions_.count_missed(topic, starts);
  }
  FlushIndex first_held_flush(const Topic& topic) override {
    return notifier_.first_held_flush(topic);
  }
  bool is_being_backed_up() override { return snapshots_.any(); }
  bool is_short_of_room() override { return ballast_.shortage().has_value(); }
  bool awaits_uploads(const Topic& topic) override { return cold_ && cold_->awaits_uploads(topic); }
  bool has_merged(const Topic& topic, FlushIndex goal, FlushIndex limit) override {
    return rewriter_.has_merged(topic, goal, limit);
  }

  [[nodiscard]] bool may_shrink_catalog() const;
  wire::Message route(const Asker& asker, const User& user, wire::Message& request);
  Answer notify(ClientId client, const wire::NotifyT& request);
  void catch_up_to(const std::vector<wire::Move>& moves);
  void sync_in_background();
  const Topic* first_topic_of(const wire::NotifyT& request);
  void check_whole(ClientId client, const wire::NotifyT& request);
  wire::SegmentT open_segment(ClientId client, const wire::OpenSegmentT& request);
  wire::LocatedT subscribe(ClientId client, const wire::RegisterConsumerT& request);

  void unsubscribe(ClientId client, std::uint32_t subscription);
  Answer ack(ClientId client, const wire::AckT& request);
  [[nodiscard]] std::set<ClientId> readers_of(const std::string& group) const;
  wire::GroupT describe_group(const wire::DescribeGroupT& request, const User& user);
  void evict(const wire::EvictMemberT& request);
  void forget_topic(const wire::ForgetTopicT& request);
  void delete_group(const std::string& name);
  void clean_topic(const wire::CleanTopicT& request);
  const Topic& alter_topic(const wire::AlterTopicT& request);
  wire::CompactingT compact_topic(const wire::CompactTopicT& request);
  void delete_topic(TopicKey key);
  const User& change_rights(const wire::ChangeRightsT& request);
  [[nodiscard]] bool has_room_for_mandate(const Topic& topic) const;
  Topic& topic(std::uint64_t key) { return topics_.at(TopicKey{key}); }

  const Ballast& ballast_;
  Catalog catalog_;
  std::unique_ptr<JournalKeeper> keeper_;
  CommitClock clock_;
  Users users_;
  ColdSearches cold_searches_;
  Scheduler scheduler_;
  Context context_;
  Topics topics_{context_};
  StoreCap cap_{context_, topics_};
  ColdObjects objects_{context_, topics_};
  Writers writers_{context_, topics_};
  Sequencer sequencer_{context_, topics_, writers_};
  TagStore tags_{context_, topics_, writers_};
  Mandates mandates_{context_, topics_, writers_, sequencer_};
  BufferedTopics buffered_{context_, topics_, writers_};
  Notifier notifier_{context_, topics_};
  GroupPositions positions_{context_, topics_};
  GroupAttendance attendance_{context_};
  GroupMembers members_{context_, topics_, positions_, attendance_};
  NamedSubscribers subscribers_{context_, topics_, positions_, members_};
  GroupHolds holds_{context_, topics_, positions_, attendance_};
  Evictions evictions_;
  Collector collector_{context_, topics_, objects_};
  Retention retention_{context_, topics_, writers_};
  Snapshots snapshots_;
  Rewriter rewriter_{context_, topics_, writers_, collector_, objects_, cap_};
  std::optional<ColdTier> cold_;
  Watchers watchers_{context_, topics_};
  Queues queues_{context_, topics_, positions_, [this](wire::Message request) {
                   return handle({the_broker}, *users_.find(admin_id), request).message;
                 }};
  Chore<> shrinking_{scheduler_,
                     [this](OnlyKey) { catalog_.shrink_if_sparse(); },
                     {.may_run = [this] { return may_shrink_catalog(); }}};
  std::shared_ptr<File> log_;
  bool log_syncing_ = false;
};

}  // namespace runnel::broker
