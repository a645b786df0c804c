#include "tests/sim/kafka_member.h"

#include "gateway/kafka/wire/consumer_protocol.h"
#include "stream/base/rare_path.h"

namespace runnel::sim {
namespace {

using kafka::Code;

constexpr std::int32_t session_timeout_ms = 6000;

/// A subscription or an assignment, in version 0 of the consumers' protocol.
template <class List>
kafka::Bytes encoded(List list, std::string user_data) {
  kafka::Version version = 0;
  kafka::Bytes data{std::move(user_data)};
  kafka::Encoder encode{version};
  encode(version);
  encode(list);
  encode(data);
  return {std::string{encode.frame().front().substr(sizeof(std::int32_t))}};
}

std::string mark_of(std::int32_t generation) { return fmt::format("generation {}.", generation); }

/// The coordinator turns these down by itself, so the position never reaches the broker.
bool is_refusal_by_coordinator(Code error) {
  return error == Code::illegal_generation || error == Code::rebalance_in_progress ||
         error == Code::fenced_instance_id;
}

}  // namespace

KafkaMember::KafkaMember(World& home, const KafkaSetup& setup, KafkaGroupHistory& group,
                         std::size_t role, bool is_static)
    : KafkaFetcher{home, setup, group.topic},
      group_{group},
      role_{role},
      instance_{is_static ? kafka::NullableText{std::to_string(role)} : std::nullopt} {
  end_term();
  tasks_.spawn(run());
}

void KafkaMember::surprise() {
  ++surprises_;
  if (one_in(2)) KafkaFetcher::surprise();
}

bool KafkaMember::idle() const {
  return group_.is_settled() && has_positions_ && committed_ == places &&
         std::ranges::all_of(places,
                             [this](const auto& place) { return has_caught_up(place.first); });
}

kafka::Version KafkaMember::naming_instance(kafka::Version version) const {
  return instance_ ? version : kafka::Version{1};
}

Async<> KafkaMember::step() {
  if (surprises_ > 0 && one_in(4)) co_await misbehave();
  if (!term_) {
    co_await join();
  } else if (!has_positions_) {
    co_await find_positions();
  } else if (places.empty()) {
    co_await sleep_for(up_to(1s));
  } else {
    co_await fetch();
    if (committed_ != places || one_in(10)) co_await commit(*term_);
  }
  // A commit that the program has asked for may be sent only after the next rebalance.
  if (last_term_ && term_ && one_in(3)) {
    const Term last = *std::exchange(last_term_, std::nullopt);
    co_await commit(last);
  }
  if (term_) co_await beat();
}

Async<> KafkaMember::misbehave() {
  --surprises_;
  if (one_in(2)) {
    co_await sleep_for(up_to(one_in(2) ? 3s : 12s));
    if (term_) co_await commit(*term_);
    co_return;
  }
  // The program restarts, and may say goodbye first.
  const std::string id = std::exchange(id_, {});
  end_term();
  if (!id.empty() && one_in(2)) {
    const kafka::LeaveGroup request{KafkaGroupHistory::name, id, {{id, instance_}}};
    co_await ask(request, naming_instance(3));
  }
  throw KafkaConnection::Lost{};
}

void KafkaMember::end_term() {
  if (term_) last_term_ = std::exchange(term_, std::nullopt);
  has_positions_ = false;
  group_.set_share(role_, std::nullopt);
}

void KafkaMember::fail(Code error, std::string_view request) {
  if (error == Code::unknown_member_id || error == Code::fenced_instance_id) {
    id_.clear();
  } else if (!is_refusal_by_coordinator(error)) {
    return suffer(error, request);
  }
  end_term();
}

Async<> KafkaMember::join() {
  co_await sleep_for(up_to(50ms));
  const kafka::JoinGroup request{KafkaGroupHistory::name,
                                 session_timeout_ms,
                                 rebalance_timeout_ms_,
                                 id_,
                                 instance_,
                                 "consumer",
                                 {{"range", encoded(std::vector{topic_name()}, "")}}};
  const auto reply = co_await ask(request, naming_instance(5), 10s);
  if (reply.error == Code::none || reply.error == Code::member_id_required) id_ = reply.member;
  if (reply.error == Code::none) {
    group_.joined(reply);
    co_await sync(reply);
  } else if (reply.error != Code::member_id_required) {
    fail(reply.error, "JoinGroup");
  }
}

Async<> KafkaMember::sync(const kafka::JoinGroup::Response& joined) {
  std::vector<kafka::OfTopic<std::int32_t>> shares(joined.members.size(), {topic_name()});
  for (std::int32_t index = 0; !shares.empty() && std::cmp_less(index, partitions); ++index)
    shares[below(shares.size())].partitions.push_back(index);
  kafka::SyncGroup request{KafkaGroupHistory::name, joined.generation, id_, instance_};
  for (std::size_t index = 0; index < shares.size(); ++index) {
    request.assignments.push_back({joined.members[index].id, encoded(std::vector{shares[index]},
                                                                     mark_of(joined.generation))});
  }
  const auto reply = co_await ask(request, naming_instance(3), 10s);
  if (reply.error != Code::none) co_return fail(reply.error, "SyncGroup");
  expect(reply.assignment.bytes.ends_with(mark_of(joined.generation)),
         "a Kafka member gets no assignment, or that of another generation");
  const KafkaGroupHistory::Share share{{joined.leader, joined.generation},
                                       kafka::shares_in(reply.assignment).at(0).partitions};
  group_.synced(instance_.value_or(id_), share);
  group_.set_share(role_, share);
  term_ = Term{id_, share};
}

Async<> KafkaMember::find_positions() {
  kafka::OffsetFetch request{KafkaGroupHistory::name};
  request.topics = {{topic_name(), term_.value().share.partitions}};
  const KafkaGroupHistory::Horizons before = group_.horizons();
  const auto reply = co_await ask(request, 2);
  if (reply.error != Code::none) {
    suffer(reply.error, "OffsetFetch");
    co_await sleep_for(up_to(200ms));
    co_return;
  }
  places.clear();
  for (const kafka::OffsetFetch::Outcome& stored : reply.topics.at(0).partitions) {
    expect(stored.error == Code::none, "a Kafka member cannot learn a position");
    places[stored.index] = group_.saw_stored(before, stored.index, stored.offset, stored.metadata);
  }
  committed_ = places;
  has_positions_ = true;
}

Async<> KafkaMember::commit(Term term) {
  const std::int32_t generation = term.share.generation.number;
  kafka::OffsetCommit request{.group = KafkaGroupHistory::name,
                              .generation = generation,
                              .member = term.member,
                              .instance = instance_,
                              .topics = {{topic_name()}}};
  std::map<std::int32_t, std::pair<std::size_t, Offset>> sent;
  for (const std::int32_t index : term.share.partitions) {
    const Offset position = places.contains(index) ? places.at(index) : 0;
    const auto offset = static_cast<std::int64_t>(position + (one_in(10) ? 1000 : 0));
    const std::size_t number = group_.sent(index, position, offset);
    sent[index] = {number, position};
    request.topics[0].partitions.push_back(
        {.index = index, .offset = offset, .metadata = std::to_string(number)});
  }
  const bool is_outdated = group_.is_outdated(term.member, generation);
  const auto reply = co_await ask(request, naming_instance(7));
  // The heartbeat that follows tells the member what to do about a refusal.
  for (const auto& [index, error] : reply.topics.at(0).partitions) {
    const auto [number, position] = sent.at(index);
    if (error == Code::none) {
      expect(!is_outdated,
             "a Kafka member stores the position of a partition that it does not own");
      group_.acked(number);
      if (committed_.contains(index)) committed_[index] = position;
    } else if (is_refusal_by_coordinator(error)) {
      rare_path<"simulation: a Kafka member's position is refused">();
      group_.refused(number);
    } else if (error != Code::unknown_member_id) {
      suffer(error, "OffsetCommit");
    }
  }
}

Async<> KafkaMember::beat() {
  const kafka::Heartbeat request{KafkaGroupHistory::name, term_.value().share.generation.number,
                                 id_, instance_};
  const auto reply = co_await ask(request, naming_instance(3));
  if (reply.error != Code::none) fail(reply.error, "Heartbeat");
}

}  // namespace runnel::sim
