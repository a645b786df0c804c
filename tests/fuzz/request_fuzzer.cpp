// A few clients send mostly well-formed requests to a real broker on the simulated machine.
// RUNNEL_SIM_LOG=1 prints each request and refusal, which tells what an input means.
#include <runnel/format/segment.h>

#include <iostream>

#include "stream/base/environment.h"
#include "stream/protocol/admin_messages.h"
#include "stream/protocol/bookmarks.h"
#include "tests/fuzz/choices.h"
#include "tests/sim/machine.h"

namespace runnel::fuzz {
namespace {

constexpr std::size_t max_steps = 200;
constexpr std::uint64_t batch_bytes = 128;

void require(bool holds, std::string_view otherwise) {
  if (holds) return;
  std::cerr << "the broker " << otherwise << '\n';
  std::abort();
}

void narrate(std::string_view line) {
  static const bool wanted = !environment("RUNNEL_SIM_LOG").empty();
  if (wanted) std::cerr << line << '\n';
}

/// What a client has learnt from the broker, with which its next requests get past the checks.
struct Knowledge : Connection::Observer {
  void on_connected() override { ++connections; }
  void on_push(wire::Message& message) override {
    if (const auto* assignment = message.AsAssignment()) grants = assignment->grants;
  }

  int connections = 0;
  std::uint64_t topic = 1;
  std::uint64_t writer = 0;
  std::uint64_t sequence = 1;
  std::uint64_t segment = 0;
  std::uint64_t position = 0;
  std::vector<wire::Grant> grants;
};

struct Peer {
  explicit Peer(sim::Machine& machine) : process{machine} { process.connection.observe(known); }

  sim::ClientProcess process;
  std::shared_ptr<Knowledge> known = std::make_shared<Knowledge>();
};

class Run {
 public:
  explicit Run(std::span<const std::uint8_t> input) : choose_{input} {
    require(machine_.start_broker().has_value(), "does not start");
    learn(machine_.create_topic("a", {.partitions = 2}).value());
    for (auto& peer : peers_) peer = std::make_unique<Peer>(machine_);
  }

  void play() {
    Peer bystander{machine_};
    ping(bystander);
    for (std::size_t step = 0; step < max_steps && !choose_.used_up(); ++step) {
      const std::size_t index = choose_.below(peers_.size());
      peer_ = peers_.at(index).get();
      narrate(fmt::format("client {}:", index));
      act(index);
      // Requests that do not wait for each other share a round.
      if (!choose_.rarely()) machine_.run_until([&] { return unanswered_ == 0; }, 1s);
    }
    machine_.run_for(sim::Machine::session_timeout);
    ping(bystander);
    require(bystander.known->connections == 1, "dropped a client that did nothing wrong");
    require(machine_.stop_broker().has_value(), "does not stop cleanly");
    if (const Result<> started = machine_.start_broker(); !started)
      require(false, fmt::format("does not start again: {}", started.error().what()));
  }

 private:
  void ping(Peer& peer) {
    const auto answered = std::make_shared<bool>();
    peer.process.connection.call(wire::PingT{}, [answered](const Result<wire::DoneT>& answer) {
      *answered = answer.has_value();
    });
    require(machine_.run_until([&] { return *answered; }, 10s), "does not answer a bystander");
  }

  template <class Reply = wire::DoneT, class Request>
  void ask(Request request,
           const std::type_identity_t<std::function<void(const Reply&)>>& then = {}) {
    narrate(wire::EnumNameBody(wire::BodyUnionTraits<Request>::enum_value));
    ++unanswered_;
    peer_->process.connection.call<Reply>(std::move(request), [this, then](Result<Reply> answer) {
      unanswered_ = std::max(unanswered_ - 1, 0);
      if (!answer) {
        narrate(answer.error().what());
        return require(answer.error().code() != ErrorCode::internal,
                       fmt::format("failed inside: {}", answer.error().what()));
      }
      if (then) then(answer.value());
    });
  }

  void act(std::size_t index) {
    switch (choose_.below(10)) {
      case 9:
        return use_queues();
      case 8:
        return manage_users();
      case 0:
        return manage_topics();
      case 1:
        return manage_groups();
      case 2:
        return manage_writer();
      case 3:
      case 4:
        return commit();
      case 5:
      case 6:
        return read();
      default:
        return disturb(index);
    }
  }

  std::unique_ptr<wire::TokenT> verifier() {
    const std::string key(choose_.about(32U) % 64, 'k');
    return std::make_unique<wire::TokenT>(wire::TokenT{
        .fingerprint = fmt::format("{:064}", few()), .stored_key = key, .server_key = key});
  }

  void manage_users() {
    switch (choose_.below(5)) {
      case 0: {
        wire::AddUserT request;
        request.name = name();
        request.token = verifier();
        return ask<wire::UserT>(std::move(request));
      }
      case 1: {
        wire::RotateTokenT request;
        request.name = name();
        request.token = verifier();
        request.overlap_ms = static_cast<std::int64_t>(small());
        return ask<wire::UserT>(std::move(request));
      }
      case 2: {
        wire::ChangeRightsT request;
        request.name = name();
        (choose_.rarely() ? request.revoked : request.granted)
            .push_back(std::make_unique<wire::PermissionT>(wire::PermissionT{
                .right = static_cast<std::uint8_t>(few()), .pattern = pattern()}));
        return ask<wire::UserT>(std::move(request));
      }
      case 3:
        return ask<wire::UserT>(wire::DescribeUserT{.name = name(), .watch = true});
      default:
        return ask(wire::DeleteUserT{.name = name()});
    }
  }

  void use_queues() {
    const std::string queue = choose_.rarely() ? name() : "q";
    const auto time = [this] { return static_cast<std::int64_t>(small()); };
    switch (choose_.below(8)) {
      case 0:
        ask<wire::TopicStateT>(create_request("queues/q", {}));
        return ask<wire::QueueStateT>(wire::OpenQueueT{
            .queue = queue, .alters = true, .max_tries = few(), .backoff_ms = time()});
      case 1:
        return ask<wire::QueueStateT>(wire::DescribeQueueT{.queue = queue});
      case 2:
        return ask<wire::TagsT>(bookmark_request(topic(), name()));
      case 3:
        return ask<wire::TakenItemsT>(
            wire::TakeItemsT{
                .queue = queue, .count = few(), .lease_ms = time(), .waits = choose_.rarely()},
            [this](const wire::TakenItemsT& taken) { leases_ = taken.leases; });
      case 4:
        return ask(wire::EndWaitT{.request = small(), .takes_none = choose_.rarely()});
      case 5:
        return ask<wire::RedrivenT>(wire::RedriveT{
            .queue = queue, .count = small(), .ends = std::vector(choose_.below(3), small())});
      case 6:
        return ask<wire::ItemPageT>(wire::ListItemsT{.queue = queue,
                                                     .state = static_cast<std::uint8_t>(few()),
                                                     .most = few(),
                                                     .due = time(),
                                                     .first = small()});
      default:
        if (choose_.rarely()) leases_.emplace_back(small(), small(), 0);
        return ask(wire::SettleItemsT{
            .queue = queue,
            .verdict = wire::Verdict{static_cast<std::uint8_t>(choose_.below(7))},
            .leases = leases_,
            .time_ms = time()});
    }
  }

  void manage_topics() {
    switch (choose_.below(8)) {
      case 0:
        return ask(wire::CleanTopicT{.topic = topic(),
                                     .starts = choose_.some(2, [&] { return small(); })});
      case 1:
        return ask(wire::DeleteTopicT{.topic = topic()});
      case 2:
        return ask<wire::TopicStateT>(wire::DescribeTopicT{.name = name()});
      case 3:
        return ask<wire::TopicPageT>(wire::ListTopicsT{.after = name(), .pattern = pattern()});
      case 4:
        return ask(wire::WatchTopicsT{.patterns = choose_.some(3, [&] { return pattern(); })});
      case 5:
        return ask<wire::TopicStateT>(with_settings<wire::AlterTopicT>());
      default:
        return ask<wire::TopicStateT>(with_settings<wire::CreateTopicT>(),
                                      [this](const wire::TopicStateT& made) { learn(made); });
    }
  }

  void manage_groups() {
    switch (choose_.below(11)) {
      case 9:
        return ask(wire::ForgetTopicT{.group = name(), .topic = topic()});
      case 10:
        return ask<wire::GroupT>(wire::DescribeGroupT{.name = name(), .with_times = true},
                                 [this](const wire::GroupT& group) { evict_one(group); });
      case 0:
        return ask<wire::GroupPageT>(wire::ListGroupsT{.after = name(), .worst = few()});
      case 1:
        return ask<wire::GroupT>(
            wire::DescribeGroupT{.name = name(), .with_notes = choose_.flag()});
      case 2:
        return ask(wire::DeleteGroupT{.name = name()});
      case 3:
        return ask<wire::PatternsT>(wire::ClaimSubscriberT{.name = name()});
      case 4:
        return ask(wire::AddPatternT{.pattern = pattern(), .origin = origin(), .value = small()});
      case 5:
        return ask(wire::RemovePatternT{.pattern = pattern()});
      case 6: {
        wire::HoldGroupT hold;
        hold.name = name();
        hold.members = choose_.below(2);
        hold.listed = choose_.some(2, [&] {
          return std::make_unique<wire::ClientStateT>(wire::ClientStateT{.id = few()});
        });
        return ask(std::move(hold));
      }
      case 7: {
        wire::StorePositionsT request;
        request.group = name();
        request.positions = choose_.some(2, [&] {
          return std::make_unique<wire::PositionT>(wire::PositionT{.topic = topic(),
                                                                   .partition = choose_.below(3),
                                                                   .offset = small(),
                                                                   .forget = choose_.rarely()});
        });
        return ask(std::move(request));
      }
      default:
        wire::ResetGroupT reset;
        reset.name = name();
        reset.targets = choose_.some(2, [&] { return place(); });
        return ask(std::move(reset));
    }
  }

  void evict_one(const wire::GroupT& group) {
    const std::uint64_t member = group.readers.empty() ? 1 : group.readers[0]->client->id;
    ask(wire::EvictMemberT{.group = group.name, .member = member});
  }

  void manage_writer() {
    Knowledge& known = *peer_->known;
    const std::uint32_t choice = choose_.below(4);
    if (choice == 3) {
      return ask(wire::DeregisterProducerT{.topic = choose_.about(known.topic),
                                           .writer = choose_.about(known.writer),
                                           .abandoned = choose_.flag()});
    }
    if (choice < 2) {
      known.topic = topic();
      known.writer = choose_.about(++last_writer_);
      known.sequence = 1;
      ask(wire::RegisterProducerT{.topic = known.topic, .writer = known.writer});
    }
    ask<wire::SegmentT>(wire::OpenSegmentT{.topic = choose_.about(known.topic),
                                           .writer = choose_.about(known.writer)},
                        [this, peer = peer_, key = known.topic](const wire::SegmentT& segment) {
                          fill(*peer, key, segment.id);
                        });
  }

  /// Makes the segment's file, so that commits name bytes that exist.
  void fill(Peer& peer, std::uint64_t key, std::uint64_t segment) {
    static const std::string zeros(64 * batch_bytes, '\0');
    peer.known->segment = segment;
    peer.known->position = raw(format::first_batch_position);
    try {
      const auto file =
          peer.process.connection.segments().create({ids_[key], SegmentId{segment}}, 0);
      file->write({}, zeros, [file](const Result<>&) {});
    } catch (const Error& topic_is_gone) {
      narrate(topic_is_gone.what());
    }
  }

  void commit() {
    wire::NotifyT notify;
    for (int left = choose_.about(1) & 3; left > 0; --left) notify.flushes.push_back(flush());
    if (choose_.below(4) == 3) {
      notify.group = name();
      notify.moves = moves();
    }
    notify.topic = topic();
    if (choose_.below(4) == 3)
      notify.tags.push_back(std::make_unique<wire::TagT>(bookmark_tag(name(), name(), name())));
    Knowledge& known = *peer_->known;
    std::uint64_t sequence = known.sequence;
    std::uint64_t position = known.position;
    if (!notify.flushes.empty() && !notify.flushes.back()->extents.empty()) {
      const wire::Extent& last = notify.flushes.back()->extents.back();
      sequence = notify.flushes.back()->sequence + 1;
      position = last.file_offset() + last.num_bytes();
    }
    ask<wire::CommittedT>(std::move(notify), [&known, sequence, position](const wire::CommittedT&) {
      known.sequence = sequence;
      known.position = position;
    });
  }

  std::unique_ptr<wire::FlushT> flush() {
    const Knowledge& known = *peer_->known;
    auto flush = std::make_unique<wire::FlushT>(
        wire::FlushT{.topic = choose_.about(known.topic),
                     .writer = choose_.about(known.writer),
                     .sequence = choose_.about(known.sequence),
                     .answered_sequence = choose_.about(known.sequence - 1),
                     .segment = choose_.about(known.segment)});
    std::uint64_t position = known.position;
    const std::uint32_t count = choose_.about(1 + choose_.below(2)) & 3;
    for (std::uint32_t index = 0; index < count; ++index) {
      const wire::Extent extent{choose_.about(index), choose_.about(1 + choose_.below(3)),
                                choose_.about(batch_bytes), choose_.about(position)};
      position += extent.num_bytes();
      flush->extents.push_back(extent);
    }
    return flush;
  }

  void read() {
    switch (choose_.below(7)) {
      case 0:
        return ask<wire::LocatedT>(std::move(*place()));
      case 4:
        return ask<wire::NotificationsT>(wire::FindBatchesT{
            .topic = topic(),
            .partition = few(),
            .offset = small(),
            .count = few(),
            .cursors = choose_.some(2, [&] { return wire::Cursor{small(), few(), 0, few()}; })});
      case 1:
        return ask(wire::DeregisterConsumerT{.subscription = few()});
      case 2:
        return ask(wire::FetchT{.subscription = few(), .cursors = choose_.some(2, [&] {
                                  return wire::Cursor{small(), few(), few(), choose_.about(8U)};
                                })});
      case 3:
        return ask(wire::AckT{
            .credits = choose_.some(2, [&] { return wire::Credit{few(), few(), few(), few()}; }),
            .group = name(),
            .moves = moves()});
      default:
        wire::RegisterConsumerT subscribe;
        subscribe.subscription = few();
        if (!choose_.rarely()) subscribe.start = place();
        subscribe.group = name();
        subscribe.watch_writers = choose_.flag();
        return ask<wire::LocatedT>(std::move(subscribe));
    }
  }

  void disturb(std::size_t index) {
    switch (choose_.below(6)) {
      case 0:
        return ask(wire::TakeSnapshotT{});
      case 1:
        return ask<wire::SnapshotPartT>(wire::ReadSnapshotT{.position = small()});
      case 2:
        return ask<wire::StatsT>(wire::GetStatsT{});
      case 3:
        return ask(wire::SyncSegmentT{.segment = small()});
      case 4:
        narrate("waits");
        return machine_.run_for(sim::Machine::session_timeout);
      default:
        narrate("dies, and another takes its place");
        machine_.kill(*peer_->process.life);
        machine_.relays = [relayed = choose_.flag()] { return relayed; };
        const Knowledge inherited = *peer_->known;
        peers_.at(index) = std::make_unique<Peer>(machine_);
        *peers_.at(index)->known = inherited;
        unanswered_ = 0;
    }
  }

  void learn(const wire::TopicStateT& state) {
    keys_.push_back(state.key);
    ids_[state.key] = from_wire(state).info.id;
  }

  std::uint32_t few() { return choose_.about(choose_.below(2)); }
  std::uint64_t small() { return choose_.about<std::uint64_t>(choose_.below(8)); }
  std::uint64_t topic() { return choose_.about(choose_.one_of(keys_)); }
  wire::Origin origin() {
    return wire::Origin{choose_.about(static_cast<std::uint8_t>(choose_.below(4)))};
  }

  std::string name() {
    if (!choose_.rarely()) return choose_.one_of(std::array{"a", "", "b", "a/b"});
    return choose_.one_of(std::array<std::string, 6>{"..", "*", "\xff", std::string(1, '\0'),
                                                     std::string(255, 'n'), std::string(256, 'n')});
  }
  std::string pattern() {
    return choose_.flag() ? name() : choose_.one_of(std::array{"*", "a/*", "**", "a*", "*/b"});
  }

  template <class Request>
  Request with_settings() {
    Request request;
    request.name = name();
    if (choose_.rarely()) return request;
    request.settings = std::make_unique<wire::SettingsT>();
    wire::SettingsT& settings = *request.settings;
    if (choose_.flag()) settings.partitions = choose_.about(1 + choose_.below(3));
    if (choose_.flag()) settings.buffered = choose_.flag();
    if (choose_.flag()) settings.segment_bytes = choose_.about<std::uint64_t>(4_KiB);
    if (choose_.flag()) settings.retain_bytes = choose_.about(batch_bytes);
    if (choose_.flag()) settings.retain_ms = small();
    if (choose_.flag()) settings.retain_until_acked = choose_.flag();
    return request;
  }

  std::unique_ptr<wire::LocateT> place() {
    return std::make_unique<wire::LocateT>(
        wire::LocateT{.topic = topic(),
                      .partitions = choose_.some(2, [&] { return few(); }),
                      .origin = origin(),
                      .value = small()});
  }

  std::vector<wire::Move> moves() {
    return choose_.some(2, [&] {
      const wire::Grant held = choose_.one_of(peer_->known->grants);
      return wire::Move{topic(),
                        choose_.about(held.generation()),
                        choose_.about(held.position()),
                        choose_.about(held.position() + choose_.below(3)),
                        choose_.about(held.partition()),
                        choose_.flag()};
    });
  }

  Choices choose_;
  sim::Machine machine_{1};
  std::array<std::unique_ptr<Peer>, 3> peers_;
  /// The one whose turn it is.
  Peer* peer_ = nullptr;
  std::vector<wire::QueueLease> leases_;
  int unanswered_ = 0;
  std::vector<std::uint64_t> keys_;
  std::map<std::uint64_t, Uuid> ids_;
  std::uint64_t last_writer_ = 0;
};

}  // namespace
}  // namespace runnel::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  runnel::fuzz::Run{{data, size}}.play();
  return 0;
}
