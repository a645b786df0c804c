// Every message of the protocol against every pair of a right on a topic and one on a group.
#include "stream/protocol/admin_messages.h"
#include "stream/protocol/bookmarks.h"
#include "stream/protocol/user_messages.h"
#include "tests/support/raw_client.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using wire::Body;
using wire::wrap;

struct Held {
  std::optional<Right> topic;
  std::optional<Right> group;
};

struct Row {
  wire::Message request;
  bool is_allowed;
};

wire::Message subscription(std::uint64_t key, const std::string& group) {
  wire::RegisterConsumerT request;
  request.start = std::make_unique<wire::LocateT>(wire::LocateT{.topic = key});
  request.group = group;
  return wrap(std::move(request));
}

wire::Message commit(std::uint64_t key, bool flushes, bool moves) {
  wire::NotifyT request;
  request.group = "g";
  if (flushes)
    request.flushes.push_back(std::make_unique<wire::FlushT>(wire::FlushT{.topic = key}));
  if (moves) request.moves.emplace_back(key, 1, 0, 0, 0, false);
  return wrap(std::move(request));
}

wire::Message tagged_commit(std::uint64_t key) {
  wire::Message request = commit(key, true, false);
  request.AsNotify()->tags.push_back(std::make_unique<wire::TagT>());
  return request;
}

wire::Message bookmarked_commit(std::uint64_t key) {
  wire::Message request = commit(key, true, false);
  request.AsNotify()->tags.push_back(std::make_unique<wire::TagT>(bookmark_tag("b", "1", "")));
  return request;
}

wire::Message bookmark_alone(std::uint64_t key) {
  wire::Message request = bookmarked_commit(key);
  request.AsNotify()->flushes.clear();
  request.AsNotify()->topic = key;
  return request;
}

wire::Message subscription_with_files(std::uint64_t key) {
  wire::Message request = subscription(key, "");
  request.AsRegisterConsumer()->opens_files = true;
  return request;
}

wire::Message with_tag(wire::Message request, wire::TagT tag) {
  request.AsNotify()->flushes[0]->extents.emplace_back(0, 1, 0, 0);
  request.AsNotify()->tags.push_back(std::make_unique<wire::TagT>(std::move(tag)));
  return request;
}

wire::Message stored_position(std::uint64_t key) {
  wire::StorePositionsT request;
  request.group = "g";
  request.positions.push_back(std::make_unique<wire::PositionT>(wire::PositionT{.topic = key}));
  return wrap(std::move(request));
}

/// About topic "t", which has this key, queue "q", group "g", and user "other".
std::vector<Row> rows(std::uint64_t key, const std::string& own_name, Held held) {
  const bool reads = held.topic == Right::read;
  const bool writes = held.topic == Right::write;
  const bool manages = held.topic == Right::manage;
  const bool joins = held.group == Right::read;
  const std::string token = new_token("other");
  return {{wrap(wire::PingT{}), true},
          {wrap(wire::ListTopicsT{}), true},
          {wrap(wire::WatchTopicsT{}), true},
          {wrap(wire::ListGroupsT{}), true},
          {wrap(describe_topic_request("t")), held.topic.has_value()},
          {wrap(create_request("t", {})), manages},
          {wrap(create_request("t", {.partitions = 1}, Creation::for_a_writer)), writes},
          {wrap(create_request("t", {}, Creation::on_first_use)), writes},
          {wrap(create_request("t", {.retain_bytes = 1}, Creation::on_first_use)), false},
          {wrap(alter_request("t", {})), manages},
          {wrap(wire::CompactTopicT{.topic = key}), manages},
          {wrap(wire::CleanTopicT{.topic = key}), manages},
          {wrap(wire::RegisterProducerT{.topic = key, .writer = 1}), writes},
          {wrap(wire::OpenSegmentT{.topic = key, .writer = 1}), writes},
          {wrap(wire::TakeMandateT{.topic = key, .writer = 1}), false},
          {commit(key, true, false), writes},
          {commit(key, false, true), reads && joins},
          {commit(key, true, true), false},
          {tagged_commit(key), false},
          {wrap(wire::FindTagsT{.topic = key}), false},
          {bookmarked_commit(key), writes},
          {bookmark_alone(key), writes},
          {wrap(bookmark_request(key, "b")), writes},
          {wrap(wire::FindTagsT{.topic = key, .names = {"kafka/producer/1/0/0"}}), false},
          {wrap(wire::ConsoleLinkT{}), true},
          {wrap(wire::ServeConsoleT{}), false},
          {wrap(wire::OpenQueueT{.queue = "q"}), writes},
          {wrap(wire::OpenQueueT{.queue = "q", .alters = true}), manages},
          {wrap(wire::DescribeQueueT{.queue = "q"}), held.topic.has_value()},
          {wrap(wire::ListItemsT{.queue = "q"}), held.topic.has_value()},
          {wrap(wire::TakeItemsT{.queue = "q", .count = 1}), reads},
          {wrap(wire::EndWaitT{}), true},
          {wrap(wire::SettleItemsT{.queue = "q"}), reads},
          {wrap(wire::RedriveT{.queue = "q"}), manages},
          {wrap(wire::FindTagsT{.topic = key, .names = {"queue/id/a", "queue/id/b"}}), writes},
          {with_tag(commit(key, true, false), {.name = "queue/delay"}), false},
          {wrap(wire::ServeQueuesT{}), true},
          {wrap(wire::QueueCallT{}), true},
          {wrap(wire::QueueAnswerT{}), true},
          {wrap(wire::EvictMemberT{.group = "g", .member = 1}), held.group == Right::manage},
          {wrap(wire::ForgetTopicT{.group = "g", .topic = key}), held.group == Right::manage},
          {wrap(wire::HoldGroupT{}), false},
          {stored_position(key), reads && joins},
          {wrap(wire::DeregisterProducerT{.topic = key, .writer = 1}), true},
          {wrap(wire::LocateT{.topic = key}), reads},
          {wrap(wire::FindBatchesT{.topic = key}), reads},
          {subscription(key, ""), reads},
          {subscription_with_files(key), false},
          {subscription(key, "g"), reads && joins},
          {wrap(wire::FetchT{}), true},
          {wrap(wire::AckT{}), true},
          {wrap(wire::AckT{.group = "g", .moves = {{key, 1, 0, 0, 0, false}}}), reads && joins},
          {wrap(wire::DeregisterConsumerT{}), true},
          {wrap(wire::AddPatternT{.pattern = "*", .group = "g"}), joins},
          {wrap(wire::AddPatternT{.pattern = "t", .group = "g"}), reads && joins},
          {wrap(wire::ClaimSubscriberT{.name = "g"}), joins},
          {wrap(wire::RemovePatternT{.pattern = "*"}), true},
          {wrap(wire::ClaimSubscriberT{}), true},
          {wrap(describe_group_request("g")), held.group.has_value()},
          {wrap(reset_request("g", {key}, {}, From::start())),
           (reads || manages) && (held.group == Right::write || held.group == Right::manage)},
          {wrap(wire::DeleteGroupT{.name = "g"}), held.group == Right::manage},
          {wrap(wire::GetStatsT{}), held.topic == Right::monitor || held.group == Right::monitor},
          {wrap(wire::TakeSnapshotT{}), false},
          {wrap(wire::ReadSnapshotT{}), false},
          {wrap(describe_user_request(own_name)), true},
          {wrap(wire::DescribeUserT{.name = own_name, .watch = true}), false},
          {wrap(describe_user_request("other")), false},
          {wrap(wire::ListUsersT{}), false},
          {wrap(create_user_request("other", token, {})), false},
          {wrap(alter_user_request(own_name, {})), false},
          {wrap(rotate_request("other", token, 0s)), false},
          {wrap(grant_request(own_name, Right::monitor, {})), false},
          {wrap(wire::DeleteUserT{.name = "other"}), false},
          {wrap(wire::DeleteTopicT{.topic = key}), manages}};
}

class Rights : public StreamTest {
 protected:
  /// It also has rights on other names, which must not count.
  std::string make_user(const std::string& name, Held held) {
    Admin administrator = admin();
    std::string token = administrator.create_user(name);
    for (const Right right : {Right::read, Right::write, Right::manage})
      administrator.grant(name, right, {.topic = "g", .group = "t"});
    for (const char* topic : {"t", "queues/q"}) {
      if (held.topic) administrator.grant(name, *held.topic, {.topic = topic});
    }
    if (held.group) administrator.grant(name, *held.group, {.group = "g"});
    return token;
  }

  static void check(RawClient& client, const std::string& name, Row row,
                    const wire::BehalfT* behalf) {
    const std::string kind = wire::EnumNameBody(row.request.type);
    client.socket.send(wire::encode(1, std::move(row.request), 0, behalf));
    const wire::Message answer = client.next_answer();
    const auto* const failure = answer.AsFailure();
    const bool is_denied =
        failure != nullptr && ErrorCode{failure->code} == ErrorCode::access_denied;
    EXPECT_EQ(is_denied, !row.is_allowed) << kind << " by " << name;
    if (is_denied) {
      EXPECT_THAT(failure->message, HasSubstr("user '" + name + "' lacks the right to "));
    }
  }

  void check_all(bool through_a_gateway) {
    const std::array<std::optional<Right>, 5> choices{std::nullopt, Right::read, Right::write,
                                                      Right::manage, Right::monitor};
    const std::string own_token = read_file(data() / "token");
    for (const auto on_topic : choices) {
      for (const auto on_group : choices) {
        const std::string name = fmt::format("{}-{}", on_topic ? format_right(*on_topic) : "none",
                                             on_group ? format_right(*on_group) : "none");
        const std::string token = make_user(name, {on_topic, on_group});
        RawClient client{address, through_a_gateway ? own_token : token};
        const wire::BehalfT behalf{.user = name};
        const std::uint64_t key =
            RawClient{address, own_token}.ask(create_request("t", {})).AsTopicState()->key;
        for (Row& row : rows(key, name, {on_topic, on_group}))
          check(client, name, std::move(row), through_a_gateway ? &behalf : nullptr);
      }
    }
  }
};

TEST_F(Rights, EachRequestNeedsJustItsOwn) { check_all(false); }
TEST_F(Rights, GatewayHasOnlyThoseOfItsCaller) { check_all(true); }

TEST_F(Rights, EveryMessageIsInTheTableOrIsNoRequest) {
  std::set<Body> in_the_table{Body::NONE};
  for (const Row& row : rows(1, "user", {})) in_the_table.insert(row.request.type);
  RawClient client{address, read_file(data() / "token")};
  for (const Body kind : wire::EnumValuesBody()) {
    if (in_the_table.contains(kind)) continue;
    flatbuffers::FlatBufferBuilder builder;
    const flatbuffers::Offset<void> empty{builder.EndTable(builder.StartTable())};
    builder.FinishSizePrefixed(wire::CreateEnvelope(builder, 1, kind, empty));
    client.socket.send(
        {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
    const wire::Message answer = client.next_answer();
    ASSERT_NE(answer.AsFailure(), nullptr) << wire::EnumNameBody(kind);
    EXPECT_THAT(answer.AsFailure()->message, HasSubstr("is not a request"));
  }
}

TEST_F(Rights, UserCannotActForAnother) {
  RawClient client{address, admin().create_user("bob")};
  const wire::BehalfT behalf{.user = "admin", .address = "elsewhere"};
  check(client, "bob", {wrap(wire::ListUsersT{}), false}, &behalf);
  EXPECT_THAT(broker->err(), testing::Not(HasSubstr("elsewhere")));
}

}  // namespace
}  // namespace runnel::test
