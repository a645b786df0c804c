#include "broker/broker_state.h"

#include "broker/catalog/journal_table.h"
#include "broker/directory/audit.h"
#include "broker/log/seek.h"
#include "stream/base/names.h"
#include "stream/io/segments.h"
#include "stream/protocol/user_messages.h"

namespace runnel::broker {
namespace {

Catalog open_catalog(const Config& config, Disk& disk) {
  require_mounted(disk, config.data_directory);
  check_catalog_exists(disk, config.data_directory, config.catalog_directory);
  const auto path = config.catalog_directory / catalog_file;
  return Catalog{path, config.sqlite_vfs, path, config.later_migrations};
}

// A catalog that fails the audit is left as it is, in whatever version.
Catalog& make_ready(Catalog& catalog, const Config& config, Disk& disk, const Journal::Term* term) {
  if (!config.journal && JournalTable{catalog}.place())
    throw copy_from_another_journal(config.catalog_directory);
  // The audit could find nothing after an unbroken term. It is skipped because a shared file system
  // may hold up reads of a file for minutes when the host that was writing it has vanished.
  if (term != nullptr && term->is_unbroken) return catalog;
  std::vector<std::filesystem::path> strays;
  const std::vector<std::string> findings = audit_catalog(
      disk, config.data_directory, catalog, [&](const auto& path) { strays.push_back(path); });
  if (!findings.empty()) throw stale_catalog(findings.front());
  catalog.migrate();
  for (const auto& path : strays) {
    try {
      disk.remove_now(path);
    } catch (const Error& error) {
      log(LogLevel::warning, "{}", error.what());
    }
  }
  return catalog;
}

// Catching up reads a segment, and may sync it. A writer's own requests do not ask for a topic's
// end.
bool needs_current_ends(wire::Body request) {
  using enum wire::Body;
  return request != OpenSegment && request != TakeMandate && request != RegisterProducer &&
         request != DeregisterProducer && request != FindTags;
}

template <class T>
const T& required(const std::unique_ptr<T>& field) {
  if (!field) throw Error{ErrorCode::protocol, "the request is incomplete"};
  return *field;
}

}  // namespace

BrokerState::BrokerState(const Config& config, EventLoop& loop, Rounds& rounds,
                         SegmentPermits& permits, const Ballast& ballast, CatalogDamage& damage,
                         Journal::Term* term)
    : ballast_{ballast},
      catalog_{open_catalog(config, loop.disk())},
      keeper_{term != nullptr
                  ? std::make_unique<JournalKeeper>(config, loop, rounds, catalog_, *term)
                  : nullptr},
      clock_{loop, make_ready(catalog_, config, loop.disk(), term),
             config.thresholds.clock_probation},
      users_{catalog_, loop, rounds},
      cold_searches_{config, loop, rounds},
      scheduler_{loop, config.tick(),
                 [&loop, &rounds](Duration wait) {
                   loop.after(wait, [wake = rounds.in_round([](const Result<>&) {})] { wake({}); });
                 }},
      context_{config, loop,   catalog_,       rounds,     permits, clock_,
               damage, users_, cold_searches_, scheduler_, *this} {
  if (config.cold) cold_.emplace(context_, topics_, writers_, objects_, collector_);
  topics_.on({TopicChange::rewritten}, [this](const Topic&) { shrinking_.at_once(); });
  loop.disk().make_directory(format::topics_directory(config.data_directory));
  loop.disk().sync_directory(config.data_directory);
  if (config.catalog_directory != config.data_directory)
    loop.disk().sync_directory(config.catalog_directory);
  buffered_.recover();
  topics_.count_holes_of_older_formats();
  mandates_.end_all();
  for (const auto& [key, recovered] : topics_.all()) cap_.count(recovered);
  queues_.recover();
  commit();
  catalog_.database().limit_cache(config.thresholds.cached_catalog_pages);
  catalog_.database().reserve_space(config.thresholds.reserved_log_bytes);
  log_ = loop.disk().open(config.catalog_directory / catalog_log_file);
  if (!log_) throw file_error("open", config.catalog_directory / catalog_log_file, ENOENT);
}

Answer BrokerState::handle(const Asker& asker, const User& user, wire::Message& request) {
  // These two are frequent. So they wait for just their own writes, and catch up with a mandate
  // only for a position that lies past a topic's end.
  if (const auto* const commit = request.AsNotify()) return notify(asker.client, *commit);
  if (const auto* const progress = request.AsAck()) return ack(asker.client, *progress);
  return once_durable(route(asker, user, request));
}

wire::Message BrokerState::route(const Asker& asker, const User& user, wire::Message& request) {
  using wire::Body;
  using wire::wrap;
  const ClientId client = asker.client;
  std::optional<Topics::CatchingUp> catching_up;
  if (needs_current_ends(request.type)) catching_up.emplace(topics_);
  switch (request.type) {
    case Body::Ping:
      break;
    case Body::CreateTopic: {
      const auto& wanted = *request.AsCreateTopic();
      return wrap(
          describe(topics_.create(wanted.name, required(wanted.settings),
                                  wanted.creation == wire::Creation::OnFirstUse, wanted.note)));
    }
    case Body::DescribeTopic:
      return wrap(topics_.report(topics_.named(request.AsDescribeTopic()->name)));
    case Body::ListTopics:
      return wrap(topics_.page(*request.AsListTopics(), user));
    case Body::WatchTopics:
      watchers_.watch(client, *request.AsWatchTopics());
      break;
    case Body::AlterTopic:
      return wrap(topics_.report(alter_topic(*request.AsAlterTopic())));
    case Body::CompactTopic:
      return wrap(compact_topic(*request.AsCompactTopic()));
    case Body::CleanTopic:
      clean_topic(*request.AsCleanTopic());
      break;
    case Body::DeleteTopic:
      delete_topic(TopicKey{request.AsDeleteTopic()->topic});
      break;
    case Body::RegisterProducer: {
      const auto& producer = *request.AsRegisterProducer();
      writers_.add(client, user, topic(producer.topic), producer);
      break;
    }
    case Body::DeregisterProducer: {
      const auto& producer = *request.AsDeregisterProducer();
      writers_.close(client, TopicKey{producer.topic}, WriterId{producer.writer},
                     producer.abandoned);
      break;
    }
    case Body::OpenSegment:
      return wrap(open_segment(client, *request.AsOpenSegment()));
    case Body::TakeMandate:
      if (!has_room_for_mandate(topic(request.AsTakeMandate()->topic)))
        throw Error{ErrorCode::conflict, "the store is too near its cap for a mandate"};
      return wrap(mandates_.grant(client, *request.AsTakeMandate()));
    case Body::FindTags:
      return wrap(tags_.find(client, *request.AsFindTags()));
    case Body::Locate:
      return wrap(locate(context_, topic(request.AsLocate()->topic), *request.AsLocate()));
    case Body::RegisterConsumer:
      return wrap(subscribe(client, *request.AsRegisterConsumer()));
    case Body::DeregisterConsumer:
      unsubscribe(client, request.AsDeregisterConsumer()->subscription);
      break;
    case Body::Fetch:
      // The notifier keeps its own pointer to the topic, which only a look-up makes current.
      if (const auto key = notifier_.topic_of(client, request.AsFetch()->subscription))
        std::ignore = topics_.find(*key);
      notifier_.fetch(client, *request.AsFetch());
      break;
    case Body::FindBatches:
      return wrap(
          notifier_.find(client, topic(request.AsFindBatches()->topic), *request.AsFindBatches()));
    case Body::ListGroups:
      return wrap(positions_.page(*request.AsListGroups(), user));
    case Body::DescribeGroup:
      return wrap(describe_group(*request.AsDescribeGroup(), user));
    case Body::ResetGroup:
      positions_.reset(*request.AsResetGroup());
      break;
    case Body::EvictMember:
      evict(*request.AsEvictMember());
      break;
    case Body::ForgetTopic:
      forget_topic(*request.AsForgetTopic());
      break;
    case Body::HoldGroup:
      holds_.set(client, *request.AsHoldGroup());
      break;
    case Body::StorePositions:
      holds_.store(client, *request.AsStorePositions());
      break;
    case Body::DeleteGroup:
      delete_group(request.AsDeleteGroup()->name);
      break;
    case Body::ClaimSubscriber: {
      const auto& claim = *request.AsClaimSubscriber();
      if (!claim.release) evictions_.require_welcome(claim.name, client);
      if (!claim.name.empty() && !claim.release)
        return wrap(subscribers_.claim(claim.name, client, user));
      subscribers_.release(client, claim.name);
      break;
    }
    case Body::AddPattern:
      subscribers_.add_pattern(client, user, *request.AsAddPattern());
      break;
    case Body::RemovePattern:
      subscribers_.remove_pattern(client, request.AsRemovePattern()->pattern);
      break;
    case Body::OpenQueue:
      return wrap(queues_.open(*request.AsOpenQueue()));
    case Body::DescribeQueue:
      return wrap(queues_.describe(request.AsDescribeQueue()->queue));
    case Body::ListItems:
      return wrap(queues_.list(*request.AsListItems()));
    case Body::TakeItems:
      queues_.takers().add(asker, user.id, *request.AsTakeItems());
      return {};
    case Body::EndWait:
      queues_.takers().end_wait(client, *request.AsEndWait());
      break;
    case Body::SettleItems:
      return queues_.settle(asker, *request.AsSettleItems());
    case Body::Redrive:
      queues_.redrive(asker, *request.AsRedrive());
      return {};
    case Body::TakeSnapshot:
      mandates_.catch_up_all();
      commit();
      snapshots_.take(client, catalog_);
      break;
    case Body::ReadSnapshot:
      return wrap(snapshots_.read(client, request.AsReadSnapshot()->position));
    case Body::ListUsers:
      return wrap(users_.page_after(request.AsListUsers()->after));
    case Body::DescribeUser:
      if (request.AsDescribeUser()->watch) users_.watch(client);
      return wrap(
          to_wire(users_.named(request.AsDescribeUser()->name), request.AsDescribeUser()->watch));
    case Body::AddUser:
      return wrap(to_wire(users_.create(*request.AsAddUser())));
    case Body::AlterUser:
      return wrap(to_wire(users_.alter(*request.AsAlterUser())));
    case Body::RotateToken:
      return wrap(to_wire(users_.rotate(*request.AsRotateToken())));
    case Body::ChangeRights:
      return wrap(to_wire(change_rights(*request.AsChangeRights())));
    case Body::DeleteUser:
      users_.remove(request.AsDeleteUser()->name);
      break;
    default:
      throw Error{broken_invariant("each request that has a rule is handled")};
  }
  return wrap(wire::DoneT{});
}

wire::SegmentT BrokerState::open_segment(ClientId client, const wire::OpenSegmentT& request) {
  const Topic& target = topic(request.topic);
  if (context_.is_read_only())
    throw file_error("write to", context_.config.catalog_directory, EROFS);
  ballast_.require();
  cap_.require_room(target, 0);
  return {
      .id = raw(writers_.open_segment(writers_.at(client, target.key, WriterId{request.writer}))),
      .segment_bytes = target.segment_bytes};
}

Answer BrokerState::notify(ClientId client, const wire::NotifyT& request) {
  wire::CommittedT answer;
  const auto add = [&answer](const std::vector<Offset>& offsets) {
    answer.first_offsets.insert(answer.first_offsets.end(), offsets.begin(), offsets.end());
  };
  const Topic* const target = first_topic_of(request);
  const auto committed_at = [&](SyncPoint point) {
    answer.offset_limit = target != nullptr && target->mandate != 0 ? target->offset_limit() : 0;
    return Answer{wire::wrap(std::move(answer)), point, Order::loose};
  };
  // A commit under a mandate cannot be refused, so the mandate must end before the store is full.
  if (target != nullptr && target->mandate != 0 && !has_room_for_mandate(*target))
    writers_.end_mandate_of(*target);
  std::size_t repeats = 0;
  for (const auto& flush : request.flushes) {
    if (const auto offsets = sequencer_.earlier_answer(client, *flush)) {
      add(*offsets);
      ++repeats;
    }
  }
  if (repeats > 0 && repeats == request.flushes.size()) {
    // The first attempt may not be durable yet, and its topic may have been deleted since.
    const bool is_buffered = target != nullptr && target->buffered;
    return committed_at(is_buffered ? target->head_point : catalog_.last(Sync::before_telling));
  }

  catch_up_to(request.moves);
  check_whole(client, request);
  queues_.check_delays(request);
  const Timestamp now = clock_.for_commit();
  SyncPoint point = request.flushes.empty() ? catalog_.last(Sync::before_telling) : SyncPoint{};
  for (const auto& flush : request.flushes) {
    add(sequencer_.commit(client, *flush, now));
    point = topic(flush->topic).head_point;
  }
  tags_.save(request, answer.first_offsets, now);
  queues_.apply_delays(request, answer.first_offsets);
  if (request.flushes.empty() && !request.tags.empty())
    point = catalog_.require(Sync::before_telling);
  for (const wire::Move& step : request.moves)
    point = members_.apply(request.group, step, Sync::before_telling);
  return committed_at(point);
}

bool BrokerState::has_room_for_mandate(const Topic& topic) const {
  return cap_.admits(topic, (wire::max_unanswered_flushes + 1) * wire::max_mandate_flush_bytes);
}

// A reader may have had records from a writer's tail before the broker has heard of them.
void BrokerState::catch_up_to(const std::vector<wire::Move>& moves) {
  for (const wire::Move& step : moves) {
    Topic* const read = topics_.find(TopicKey{step.topic()});
    if (read == nullptr || step.partition() >= read->partitions() ||
        step.to() <= read->head.ends[step.partition()])
      continue;
    or_throw(mandates_.catch_up(*read));
  }
}

const Topic* BrokerState::first_topic_of(const wire::NotifyT& request) {
  return request.flushes.empty() ? nullptr : topics_.find(TopicKey{request.flushes[0]->topic});
}

void BrokerState::check_whole(ClientId client, const wire::NotifyT& request) {
  for (const wire::Move& step : request.moves) {
    Move move = members_.move_in(step);
    move.from = step.from();
    // A commit with no flush has no sequence by which a repeat is known, and a repeat of it is
    // harmless.
    move.may_repeat = request.flushes.empty();
    positions_.check(request.group, move);
  }
  const bool atomic = request.flushes.size() > 1 || !request.moves.empty();
  std::set<std::uint64_t> writers;
  for (const auto& flush : request.flushes) {
    if (!writers.insert(flush->writer).second || (atomic && topic(flush->topic).buffered)) {
      throw Error{ErrorCode::bad_notification,
                  "an atomic commit takes one flush of each writer, on durable topics"};
    }
    sequencer_.check(client, *flush);
  }
  if (!request.flushes.empty() || !request.tags.empty()) {
    tags_.check(client, request);
    ballast_.require();
  }
  std::uint64_t bytes = 0;
  for (const auto& flush : request.flushes) {
    for (const wire::Extent& extent : flush->extents) bytes += extent.num_bytes();
  }
  for (const auto& flush : request.flushes) cap_.require_room(topic(flush->topic), bytes);
}

wire::LocatedT BrokerState::subscribe(ClientId client, const wire::RegisterConsumerT& request) {
  const wire::LocateT& start = required(request.start);
  Topic& source = topic(start.topic);
  // The group's stored positions override the start that is asked for, which then need not exist.
  const bool resumes =
      positions_.is_placed(request.group, source, chosen_partitions(source, start));
  wire::LocatedT located = locate(context_, source, resumes ? wire::LocateT{} : start);
  if (request.end) located.end_offsets = locate_end(context_, source, *request.end);
  evictions_.require_welcome(request.group, client);
  positions_.require_open_to(request.group, Party::members, client);
  if (!request.group.empty()) positions_.check_room(request.group, source);
  notifier_.subscribe(client, source, request);
  if (!request.group.empty())
    members_.join(request.group, client, request.subscription, source, start, located.offsets);
  return located;
}

void BrokerState::unsubscribe(ClientId client, std::uint32_t subscription) {
  if (const auto key = notifier_.unsubscribe(client, subscription)) members_.leave(client, *key);
}

// Unlike the other requests, an ack stores the positions that it can before it refuses the rest.
Answer BrokerState::ack(ClientId client, const wire::AckT& request) {
  for (const wire::Credit& credit : request.credits) notifier_.credit(client, credit);
  catch_up_to(request.moves);
  Answer answer = once_durable(wire::wrap(wire::DoneT{}));
  for (const wire::Move& step : request.moves) {
    try {
      positions_.check(request.group, members_.move_in(step));
      answer.after = members_.apply(request.group, step, Sync::background);
      answer.order = Order::loose;
    } catch (const Error& error) {
      answer.message = wire::wrap(to_wire(error));
    }
  }
  return answer;
}

std::set<ClientId> BrokerState::readers_of(const std::string& group) const {
  std::set<ClientId> readers = members_.of(group);
  readers.insert(subscribers_.holder_of(group));
  readers.erase(nobody);
  return readers;
}

wire::GroupT BrokerState::describe_group(const wire::DescribeGroupT& request, const User& user) {
  wire::GroupT group = positions_.describe(request, user);
  group.now_ns = context_.loop.wall_time().time_since_epoch().count();
  for (const ClientId reader : readers_of(request.name)) {
    wire::MemberT& member = *group.readers.emplace_back(std::make_unique<wire::MemberT>());
    member.client = std::make_unique<wire::ClientStateT>(wire::ClientStateT{.id = raw(reader)});
    member.last_ack_ns =
        attendance_.last_ack(request.name, reader).value_or(Timestamp{}).time_since_epoch().count();
  }
  group.members = static_cast<std::uint32_t>(group.readers.size());
  holds_.describe(group);
  return group;
}

void BrokerState::evict(const wire::EvictMemberT& request) {
  const ClientId member{request.member};
  // A Kafka consumer would only join again, and the broker is no member of its own groups.
  if (const GroupOwner owner = positions_.owner_of(request.group);
      owner.party == Party::gateway || owner.party == Party::broker)
    throw owner.refusal(request.group);
  if (!readers_of(request.group).contains(member)) return;
  rare_path<"groups: an operator evicts a member">();
  evictions_.add(request.group, member);
  for (const auto& [key, subscription] : members_.subscriptions_of(request.group, member)) {
    notifier_.cancel({member, subscription}, Evictions::notice(request.group));
    members_.leave(member, key);
  }
  subscribers_.release(member, request.group);
}

void BrokerState::forget_topic(const wire::ForgetTopicT& request) {
  const Topic& unread = topic(request.topic);
  // Members that read only other topics may stay.
  if (positions_.owner_of(request.group).party != Party::members)
    positions_.require_open_to(request.group, Party::administrator);
  if (members_.has_any(request.group, unread.key)) {
    throw make_error(ErrorCode::conflict, "a member of group {} is reading topic {}: stop it first",
                     quote(request.group), quote(unread.name));
  }
  members_.forget(request.group, unread.key);
  positions_.forget(request.group, unread.key);
}

void BrokerState::delete_group(const std::string& name) {
  positions_.require_open_to(name, Party::administrator);
  subscribers_.forget_group(name);
  attendance_.forget_group(name);
  positions_.forget_group(name);
}

void BrokerState::clean_topic(const wire::CleanTopicT& request) {
  Topic& cleaned = topic(request.topic);
  if (request.starts.empty()) {
    rewriter_.start_over(cleaned);
    retention_.raise_floor(cleaned, cleaned.head);
    return;
  }
  std::vector<Offset> starts = raised_starts(cleaned, request.starts);
  positions_.count_missed(cleaned, starts);
  topics_.set_starts(cleaned, std::move(starts));
}

const Topic& BrokerState::alter_topic(const wire::AlterTopicT& request) {
  const std::uint32_t before = topics_.named(request.name).partitions();
  const Topic& altered = topics_.alter(request.name, required(request.settings), request.note,
                                       [this](const Topic& growing, std::uint32_t added) {
                                         notifier_.check_growth(growing, added);
                                         positions_.check_growth(growing, added);
                                       });
  if (altered.partitions() > before) {
    notifier_.topic_grown(altered);
    positions_.topic_grown(altered, before);
    members_.topic_grown(altered);
  }
  std::set<ClientId> clients = writers_.clients_of(altered.key);
  clients.merge(notifier_.clients_of(altered));
  wire::TopicAlteredT news;
  news.topic = std::make_unique<wire::TopicStateT>(describe(altered));
  for (const ClientId client : clients) context_.rounds.push(client, wire::wrap(news));
  return altered;
}

wire::CompactingT BrokerState::compact_topic(const wire::CompactTopicT& request) {
  Topic& target = topic(request.topic);
  const FlushIndex goal =
      request.goal == 0 ? target.head.flush : std::min(request.goal, target.head.flush);
  const bool rewritten = rewriter_.hurry(target, goal, request.goal == 0);
  if (!rewritten || (!snapshots_.any() && collector_.has_files_to_free())) return {.goal = goal};
  if (cold_) cold_->hurry_deletions(target);
  if (cold_ && cold_->awaits_deletions(target)) return {.goal = goal};
  if (target.has_damage()) throw gone_around_damage(target);
  return {.goal = goal, .done = true};
}

void BrokerState::delete_topic(TopicKey key) {
  Topic* const doomed = topics_.find(key);
  if (doomed == nullptr) return;
  writers_.end_mandate_of(*doomed);
  topics_.remove(*doomed);
}

const User& BrokerState::change_rights(const wire::ChangeRightsT& request) {
  const User before = users_.named(request.name);
  const User& after = users_.change_rights(request);
  watchers_.rights_changed(before, after, topics_);
  return after;
}

void BrokerState::add_to(wire::StatsT& stats) const {
  if (cold_) stats.cold = std::make_unique<wire::ColdStatsT>(cold_->stats());
  if (const std::string trouble = objects_.complaint(); !trouble.empty())
    stats.cold = std::make_unique<wire::ColdStatsT>(wire::ColdStatsT{.trouble = trouble});
  stats.rewriting_trouble = rewriter_.trouble();
  auto writers = writers_.count_by_client();
  for (const auto& client : stats.clients) {
    client->writers = writers[ClientId{client->id}];
    client->subscriptions = notifier_.subscriptions_of(ClientId{client->id});
  }
}

void BrokerState::client_gone(ClientId client) {
  notifier_.client_gone(client);
  members_.client_gone(client);
  subscribers_.release(client);
  holds_.client_gone(client);
  watchers_.client_gone(client);
  queues_.client_gone(client);
  snapshots_.release(client);
  users_.leave(client);
}

void BrokerState::tick() {
  scheduler_.tick();
  if (keeper_) keeper_->tick();
  users_.tick();
  writers_.tick();
  members_.tick();
  for (const std::string& group : attendance_.tick()) holds_.settle(group);
  buffered_.tick();
  sequencer_.tick();
  retention_.tick();
  notifier_.tick();
  cold_searches_.tick();
  if (cold_) cold_->tick();
}

void BrokerState::commit() {
  members_.assign_partitions();
  // A sync on this thread ends sooner than one in the background. But it would hold up the commits
  // of buffered topics, which need none.
  if (catalog_.last(Sync::before_telling) > catalog_.synced()) {
    if (buffered_.are_written()) {
      rare_path<"commit: it is synced in the background">();
    } else {
      catalog_.require(Sync::with_commit);
    }
  }
  catalog_.commit();
  buffered_.committed();
  writers_.committed();
}

bool BrokerState::notify_readers() { return notifier_.pump(); }

// The kernel reports a failure to every descriptor that was open, so a commit that syncs meanwhile
// cannot miss it.
void BrokerState::sync_in_background() {
  if (catalog_.last(Sync::background) <= catalog_.synced() || std::exchange(log_syncing_, true))
    return;
  log_->sync(
      context_.rounds.in_round([this, writes = catalog_.last(Sync::none)](const Result<>& synced) {
        if (!synced) throw CatalogFailure{synced.error()};
        log_syncing_ = false;
        catalog_.note_synced(writes);
      }));
}

bool BrokerState::do_chores() {
  sync_in_background();
  catalog_.database().fold_log_if_due(context_.config.thresholds.log_pages_per_fold);
  const bool journaling = keeper_ && keeper_->step();
  require(catalog_.is_committed(), "chores begin after the sync");
  return scheduler_.run() || journaling;
}

// Shrinking moves the pages that a snapshot is reading, and more pages may be about to come free.
bool BrokerState::may_shrink_catalog() const {
  return !snapshots_.any() && !(keeper_ && keeper_->is_taking_snapshot()) &&
         !collector_.has_files_to_free() && rewriter_.is_idle();
}

void BrokerState::close() {
  mandates_.end_all();
  buffered_.sync_all();
  catalog_.require(Sync::with_commit);
  commit();
  if (cold_) cold_->close();
  // Closing would do this too, but would not say if it failed.
  try {
    catalog_.database().fold_log();
    catalog_.close_cleanly();
  } catch (const CatalogFailure& failure) {
    // All is in the log, which stays.
    if (failure.error().code() != ErrorCode::disk_full) throw;
  }
}

}  // namespace runnel::broker
