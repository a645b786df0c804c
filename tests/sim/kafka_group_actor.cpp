#include "tests/sim/kafka_group_actor.h"

#include "stream/base/rare_path.h"
#include "stream/base/rights.h"

namespace runnel::sim {
namespace {

using kafka::Code;

constexpr const char* kafka_group = "kafka-group";

kafka::Bytes subscription_to(const std::string& topic) {
  kafka::Version version = 0;
  std::vector topics{topic};
  kafka::Encoder encode{version};
  encode(version);
  encode(topics);
  return {std::string{encode.frame().front().substr(sizeof(std::int32_t))}};
}

}  // namespace

KafkaGroupActor::KafkaGroupActor(World& home, KafkaPositions& positions)
    : Actor{home, AsAdministrator{}},
      positions_{positions},
      coordinator_{
          [this](wire::HoldGroupT hold) { connection.tell(wire::wrap(std::move(hold))); }} {
  for (std::uint64_t count = 1 + below(3); count > 0; --count)
    add_member(one_in(2) ? kafka::NullableText{std::to_string(count)} : std::nullopt);
}

void KafkaGroupActor::add_member(const kafka::NullableText& instance) {
  members_.push_back({instance});
}

void KafkaGroupActor::surprise() {
  Member& member = members_[below(members_.size())];
  if (member.step == Step::gone) return add_member(std::nullopt);
  ++member.request;
  if (one_in(2)) {
    member.silent_until = now() + up_to(one_in(2) ? 3s : 12s);
    if (member.step == Step::waiting) member.step = Step::joining;
    return;
  }
  if (one_in(2)) coordinator_.leave(kafka_group, {member.id, member.instance}, now());
  member.step = Step::gone;
  add_member(member.instance);
}

bool KafkaGroupActor::idle() const {
  std::size_t owned = 0;
  for (const Member& member : members_) {
    if (member.step == Step::gone) continue;
    if (member.step != Step::reading || member.generation != generation_) return false;
    owned += member.partitions.size();
  }
  return owned == positions_.topic->topic.partitions();
}

bool KafkaGroupActor::act() {
  coordinator_.tick(now());
  if (surprises_ > 0 && one_in(5)) {
    --surprises_;
    surprise();
  }
  for (Member& member : members_) {
    if (now() < member.silent_until || one_in(3)) continue;
    if (member.step == Step::joining) {
      join(member);
    } else if (member.step == Step::syncing) {
      sync(member);
    } else if (member.step == Step::reading) {
      read(member);
    }
  }
  return false;
}

void KafkaGroupActor::fail(Member& member, Code error) {
  expect(error == Code::unknown_member_id || error == Code::illegal_generation ||
             error == Code::rebalance_in_progress || error == Code::fenced_instance_id,
         "a Kafka member got error {}", raw(error));
  if (error == Code::unknown_member_id || error == Code::fenced_instance_id)
    member.former = std::exchange(member.id, {});
  member.step = Step::joining;
}

void KafkaGroupActor::join(Member& member) {
  member.step = Step::waiting;
  // Generations start again with a group that was empty.
  if (coordinator_.members_of(kafka_group) == 0) generation_ = 0;
  const kafka::JoinGroup request{kafka_group,
                                 6000,
                                 rebalance_timeout_ms_,
                                 member.id,
                                 member.instance,
                                 "consumer",
                                 {{"range", subscription_to(positions_.topic->topic.info.name)}}};
  coordinator_.join(
      request,
      {.takes_an_id_first = one_in(2), .user = std::string{admin_name}, .former = member.former},
      now(),
      [this, &member, number = ++member.request](const kafka::JoinGroup::Response& response) {
        if (response.generation > generation_) owners_.clear();
        generation_ = std::max(generation_, response.generation);
        if (number == member.request) joined(member, response);
      });
}

void KafkaGroupActor::joined(Member& member, const kafka::JoinGroup::Response& response) const {
  if (response.error == Code::member_id_required) {
    member.id = response.member;
    member.step = Step::joining;
    return;
  }
  if (response.error != Code::none) return fail(member, response.error);
  member.id = response.member;
  member.generation = response.generation;
  member.step = Step::syncing;
  member.assignments.clear();
  for (const kafka::JoinGroup::Member& other : response.members)
    member.assignments.push_back({other.id});
  for (char partition = 0; !member.assignments.empty() &&
                           std::cmp_less(+partition, positions_.topic->topic.partitions());
       ++partition)
    member.assignments[below(member.assignments.size())].content.bytes += partition;
}

void KafkaGroupActor::sync(Member& member) {
  member.step = Step::waiting;
  const kafka::SyncGroup request{kafka_group, member.generation, member.id, member.instance,
                                 member.assignments};
  coordinator_.sync(
      request, now(),
      [this, &member, number = ++member.request](const kafka::SyncGroup::Response& response) {
        if (number != member.request) return;
        if (response.error != Code::none) return fail(member, response.error);
        member.step = Step::reading;
        member.partitions = response.assignment.bytes;
        for (const char partition : member.partitions) {
          const std::string owner = member.instance.value_or(member.id);
          expect(owners_.try_emplace(partition, owner).first->second == owner,
                 "two Kafka members have one partition");
        }
      });
}

void KafkaGroupActor::read(Member& member) {
  const bool has_woken = std::exchange(member.silent_until, {}) != Instant{};
  uncommitted_ += has_woken ? 1 : 0;
  if (uncommitted_ > 0 && !member.partitions.empty()) commit(member);
  const Code error =
      coordinator_.heartbeat({kafka_group, member.generation, member.id, member.instance}, now());
  if (error != Code::none) fail(member, error);
}

void KafkaGroupActor::commit(const Member& member) {
  if (coordinator_.check_commit({kafka_group, member.generation, member.id, member.instance},
                                now()) != Code::none)
    return rare_path<"simulation: a Kafka member's position is refused">();
  expect(member.generation == generation_,
         "a Kafka member stores the position of a partition that it does not own");
  --uncommitted_;
  const std::uint32_t partition =
      static_cast<unsigned char>(member.partitions[below(member.partitions.size())]);
  const std::uint64_t number = ++positions_.last_number;
  wire::StorePositionsT request;
  request.group = kafka_group;
  request.positions.push_back(
      std::make_unique<wire::PositionT>(wire::PositionT{.topic = positions_.topic->topic.key,
                                                        .partition = partition,
                                                        .offset = number,
                                                        .note = std::to_string(number)}));
  connection.call(std::move(request), [this, partition, number](const Result<wire::DoneT>& answer) {
    // The last gateway's hold stays until its session is over.
    if (const Error* error = answer.error())
      return error->code() == ErrorCode::conflict ? void() : exit(*error);
    positions_.confirmed[partition] = std::max(positions_.confirmed[partition], number);
  });
}

void audit_kafka_positions(World& world, const KafkaPositions& positions) {
  const std::map<std::uint32_t, std::uint64_t> confirmed = positions.confirmed;
  if (confirmed.empty()) return;
  auto group = world.machine.request<wire::GroupT>(
      wire::DescribeGroupT{.name = kafka_group, .with_notes = true});
  expect(group.error() == nullptr && group.value().topics.size() == 1, "a Kafka group was lost");
  const wire::GroupTopicT& stored = *group.value().topics[0];
  for (const auto& [partition, number] : confirmed) {
    expect(
        stored.positioned.at(partition) && std::stoull('0' + stored.notes.at(partition)) >= number,
        "a stored position of a Kafka group was lost");
    expect(stored.positions[partition] <= stored.end_offsets[partition],
           "a Kafka group's position is past the end");
  }
}

}  // namespace runnel::sim
