// Users: their tokens, what they may know, and what happens to them while they are connected.
#include "stream/protocol/admin_messages.h"
#include "tests/support/raw_client.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using testing::Not;

class Users : public StreamTest {
 protected:
  /// One that reads and writes the topics under its name, in the groups under its name.
  ClientOptions team(const std::string& name) {
    Admin administrator = admin();
    ClientOptions options{.token = administrator.create_user(name)};
    administrator.grant(name, Right::read, {.topic = name + "/*", .group = name + "/*"});
    administrator.grant(name, Right::write, {.topic = name + "/*"});
    return options;
  }

  Finished as(const ClientOptions& user, const Strings& arguments, std::string_view input = "") {
    return run(command_as(user, arguments), input);
  }
  [[nodiscard]] Strings command_as(const ClientOptions& user, const Strings& arguments) const {
    Strings words = command(arguments);
    words.insert(words.begin(), {"env", "RUNNEL_TOKEN=" + user.token});
    return words;
  }

  [[nodiscard]] bool gets_in(const ClientOptions& user) const {
    return !fails_with(ErrorCode::access_denied, [&] { Admin{address, user}; }, "wrong token");
  }

  static Strings names_of(const auto& all) {
    Strings names;
    for (const auto& one : all) names.push_back(one.name);
    return names;
  }
};

TEST_F(Users, AreManagedFromTheCommandLine) {
  const Finished made = runnel({"user", "create", "bob", "--max-rate", "1MiB"});
  ASSERT_THAT(made.out, testing::MatchesRegex("runnel[.]bob[.][0-9a-f]{64}\n"));
  EXPECT_EQ(made.err, "");
  const ClientOptions bob{.token = made.out.substr(0, made.out.size() - 1)};
  EXPECT_TRUE(complains(as(bob, {"produce", "a/1"}, "x\n"), 1,
                        "user 'bob' lacks the right to write topic 'a/1'"));
  runnel({"user", "grant", "bob", "write", "--topic", "a/*"});
  runnel({"user", "grant", "bob", "read", "--topic", "a/*", "--group", "g"});
  EXPECT_EQ(as(bob, {"produce", "a/1"}, "x\n").status, 0);
  EXPECT_EQ(as(bob, {"consume", "a/1", "--group", "g"}).out, "x\n");
  EXPECT_TRUE(complains(as(bob, {"topic", "delete", "a/1"}), 1, "right to manage topic 'a/1'"));
  EXPECT_THAT(as(bob, {"info", "--json"}).out, HasSubstr(R"("access":"relayed","user":"bob")"));
  EXPECT_TRUE(complains(as(bob, {"info", "--access", "direct"}), 1, "always relayed"));
  EXPECT_THAT(as(bob, {"user", "describe", "bob"}).out, HasSubstr("1 MiB/s"));
  EXPECT_THAT(runnel({"user", "list", "--json"}).out, HasSubstr(R"({"right":"read","group":"g"})"));

  EXPECT_TRUE(complains(runnel({"user", "create", "bob"}), 1, "exists already"));
  EXPECT_TRUE(complains(runnel({"user", "create", "admin"}), 1, "exists already"));
  EXPECT_THAT(runnel({"user", "create", "a b"}).err, HasSubstr("a user's name has"));
  EXPECT_THAT(runnel({"user", "grant", "bob", "read"}).err, HasSubstr("needs a pattern"));
  EXPECT_THAT(runnel({"user", "grant", "bob", "all"}).err, HasSubstr("is not a right"));
  EXPECT_TRUE(complains(runnel({"user", "revoke", "bob", "read", "--topic", "a/1"}), 1,
                        "as it was granted"));
  runnel({"user", "revoke", "bob", "read"});
  EXPECT_TRUE(complains(as(bob, {"consume", "a/1"}), 1, "right to read topic 'a/1'"));
  runnel({"user", "delete", "bob"});
  EXPECT_FALSE(gets_in(bob));
  EXPECT_TRUE(complains(runnel({"user", "describe", "bob"}), 1, "no user 'bob'"));
}

TEST_F(Users, SurviveAKillAndARestoreAndNoSecretIsKept) {
  const ClientOptions a = team("a");
  Producer{address, a}.publish("a/1", {}, "x");
  ASSERT_EQ(run({program("runnel"), "backup", data(), scratch() / "backup"}).status, 0);
  std::string kept = broker->err() + runnel({"user", "describe", "a", "--json"}).out;
  restart_broker();
  EXPECT_EQ(as(a, {"consume", "a/1"}).out, "x\n");
  broker->kill();
  for (const auto& entry : std::filesystem::recursive_directory_iterator{data()}) {
    if (entry.is_regular_file()) kept += read_file(entry.path());
  }
  EXPECT_EQ(kept.find(a.token.substr(a.token.size() - 32)), std::string::npos);
  std::filesystem::remove_all(data());
  std::filesystem::rename(scratch() / "backup", data());
  start_broker();
  EXPECT_EQ(as(a, {"consume", "a/1"}).out, "x\n");
  EXPECT_TRUE(complains(as(a, {"produce", "b"}, "x\n"), 1, "lacks the right"));
}

TEST_F(Users, OldTokenLastsForTheOverlapAndAClientTakesTheNewOneFromItsFile) {
  const ClientOptions first = team("a");
  write_file(scratch() / "a.token", first.token);
  Producer from_file{address, {.token_file = scratch() / "a.token"}};
  Producer fixed{address, first};
  const ClientOptions second{.token = admin().rotate_token("a")};
  EXPECT_TRUE(admin().describe_user("a").old_tokens_until);
  restart_broker();
  EXPECT_TRUE(gets_in(first) && gets_in(second));
  fixed.publish("a/1", {}, "one");

  const ClientOptions third{.token = admin().rotate_token("a", 300ms)};
  write_file(scratch() / "a.token", third.token);
  EXPECT_TRUE(eventually([&] { return !gets_in(first) && !gets_in(second); }));
  EXPECT_FALSE(admin().describe_user("a").old_tokens_until);
  EXPECT_TRUE(fails_with(ErrorCode::access_denied, [&] { fixed.publish("a/1", {}, "late"); }));
  EXPECT_EQ(Admin(address, third).describe_topic("a/1").records(), 1);
  // It may have been refused once, if the token ended before the file was written.
  EXPECT_TRUE(eventually([&] {
    return !fails_with(ErrorCode::access_denied, [&] { from_file.publish("a/2", {}, "two"); });
  }));
  admin().rotate_token("a", 0s);
  EXPECT_FALSE(gets_in(third));
}

TEST_F(Users, LearnNoNameThatTheyHaveNoRightTo) {
  const ClientOptions a = team("a");
  admin().grant("a", Right::write, {.topic = "inbox"});
  for (const char* topic : {"a/1", "inbox", "secret"}) store({topic}, {}, topic);
  for (const char* group : {"a/g", "hidden"}) runnel({"consume", "*", "--group", group});

  Admin own{address, a};
  EXPECT_THAT(names_of(own.list_topics()), ElementsAre("a/1", "inbox"));
  EXPECT_THAT(names_of(own.list_groups()), ElementsAre("a/g"));
  EXPECT_EQ(topics_of(own.describe_group("a/g")), (std::set<std::string>{"a/1", "inbox"}));
  for (const Strings& words : {Strings{"topic", "describe"},
                               {"consume"},
                               {"topic", "delete"},
                               {"group", "describe"},
                               {"produce"}}) {
    const auto refusal_for = [&](const std::string& name) {
      Strings all = words;
      all.push_back(name);
      std::string text = as(a, all).err;
      return text.erase(text.find(name), name.size());
    };
    EXPECT_EQ(refusal_for("secret"), refusal_for("absent"));
    EXPECT_EQ(refusal_for("hidden"), refusal_for("absent"));
  }

  Process follower{command_as(a, {"consume", "*", "--follow", "--group", "a/new"})};
  ASSERT_TRUE(eventually([&] { return follower.out() == "a/1\n"; })) << follower.err();
  store({"later secret"}, {}, "secret2");
  store({"later"}, {}, "a/2");
  EXPECT_TRUE(eventually([&] { return follower.out() == "a/1\nlater\n"; })) << follower.out();
  EXPECT_EQ(topics_of(admin().describe_group("a/new")), (std::set<std::string>{"a/1", "a/2"}));
  admin().grant("a", Right::read, {.topic = "secret"});
  EXPECT_TRUE(eventually([&] { return follower.out() == "a/1\nlater\nsecret\n"; }));
}

TEST_F(Users, LoseARightAlsoOnOpenConnections) {
  const ClientOptions a = team("a");
  StreamWriter out = Producer{address, a}.create_topic("a/1", {.exclusive = true});
  out.write_record("before");
  out.commit();
  StreamReader in = Consumer{address, a}.open_topic("a/1", {.until = Until::never});
  EXPECT_EQ(in.read_record().value, "before");

  admin().revoke("a", Right::write);
  EXPECT_TRUE(
      fails_with(ErrorCode::access_denied, [&] { out.write_record("x"), out.commit(); }, "write"));
  EXPECT_TRUE(eventually([&] { return admin().describe_topic("a/1").open_writers == 0; }));
  store({"by another"}, {}, "a/1");
  EXPECT_EQ(in.read_record().value, "by another");

  admin().revoke("a", Right::read);
  store({"after"}, {}, "a/1");
  EXPECT_TRUE(fails_with(ErrorCode::access_denied, [&] { in.read_record(); }, "read"));
}

TEST_F(Users, PatternGoesOnWithTheTopicsThatAreLeft) {
  for (const std::string group : {"", "a/g"}) {
    const std::string name = group.empty() ? "alone" : "member";
    const ClientOptions user{.token = admin().create_user(name)};
    for (const std::string topic : {"/kept", "/revoked"}) {
      admin().grant(name, Right::read, {.topic = name + topic, .group = "a/g"});
      store({"before"}, {}, name + topic);
    }
    StreamReader in =
        Consumer{address, user}.open_topic(name + "/*", {.group = group, .until = Until::never});
    EXPECT_EQ(in.read_record().value, "before");
    EXPECT_EQ(in.read_record().value, "before");
    admin().revoke(name, Right::read, {.topic = name + "/revoked"});
    store({"hidden"}, {}, name + "/revoked");
    store({"after"}, {}, name + "/kept");
    std::string value;
    while ((value = in.read_record().value) == "before") continue;
    EXPECT_EQ(value, "after");
    in.close();
  }
}

TEST_F(Users, SubscriberStartsThoughOneOfItsTopicsIsRevoked) {
  const ClientOptions a = team("a");
  admin().grant("a", Right::read, {.topic = "other"});
  ASSERT_EQ(as(a, {"subscribe", "a/s"}, "subscribe a/1\nsubscribe other\nexit\n").status, 0);
  admin().revoke("a", Right::read, {.topic = "other"});
  const Finished resumed = as(a, {"subscribe", "a/s"}, "unsubscribe other\nexit\n");
  EXPECT_EQ(resumed.status, 0) << resumed.err;
  EXPECT_THAT(resumed.err, HasSubstr("lacks the right to read topic 'other'"));
  EXPECT_THAT(as(a, {"subscribe", "a/s"}, "exit\n").err, Not(HasSubstr("lacks the right")));
}

TEST_F(Users, GroupOfAQueueGoesByItsTopic) {
  const ClientOptions a = team("a");
  admin().grant("a", Right::read, {.group = "*"});
  store({"x"}, {}, "a/1");
  EXPECT_TRUE(
      complains(as(a, {"consume", "a/1", "--group", "queues/q"}), 1, "manage topic 'queues/q'"));
  ASSERT_EQ(runnel({"consume", "a/1", "--group", "queues/q"}).out, "x\n");
  EXPECT_THAT(Admin(address, a).list_groups(), IsEmpty());
}

TEST_F(Users, ThatAreDeletedAreCutOffAndANamesakeInheritsNothing) {
  const ClientOptions a = team("a");
  store({"before"}, {}, "a/1");
  Process follower{command_as(a, {"consume", "a/1", "--follow", "--reconnect-timeout", "1h"})};
  ASSERT_TRUE(eventually([&] { return follower.out() == "before\n"; }));
  admin().delete_user("a");
  store({"after"}, {}, "a/1");
  const Finished ended = follower.finish();
  EXPECT_TRUE(complains(ended, 1, "wrong token"));
  EXPECT_EQ(ended.out, "before\n");
  const ClientOptions namesake{.token = admin().create_user("a")};
  EXPECT_THAT(Admin(address, namesake).list_topics(), IsEmpty());
  EXPECT_FALSE(gets_in(a));
}

TEST_F(Users, CannotUseAnothersSessionWriterOrSegments) {
  const ClientOptions a = team("a");
  const ClientOptions b = team("b");
  admin().grant("b", Right::write, {.topic = "a/*"});
  store({"private"}, {}, "a/1");
  RawClient victim{address, a.token, wire::Purpose::Relayed, 7};
  const std::uint64_t key = victim.ask(describe_topic_request("a/1")).AsTopicState()->key;
  victim.ask(wire::RegisterProducerT{.topic = key, .writer = 5});
  const wire::ReadSegmentT reading{
      .segment = victim.ask(wire::FindBatchesT{.topic = key, .count = 1})
                     .AsNotifications()
                     ->items.at(0)
                     .segment(),
      .bytes = 8};
  RawClient own_files{address, a.token, wire::Purpose::Files, 7};
  EXPECT_NE(own_files.ask(reading).AsTransferred(), nullptr);

  RawClient rival{address, b.token, wire::Purpose::Direct, 7};
  RawClient rival_files{address, b.token, wire::Purpose::Files, 7};
  EXPECT_NE(rival_files.ask(reading).AsFailure(), nullptr);
  EXPECT_NE(rival.ask(wire::OpenSegmentT{.topic = key, .writer = 5}).AsFailure(), nullptr);
  const auto take_over = [&] { Producer{address, b}.open_topic("a/1", {.take_over = true}); };
  EXPECT_TRUE(fails_with(ErrorCode::access_denied, take_over, "manage topic 'a/1'"));
  EXPECT_NE(victim.ask(wire::OpenSegmentT{.topic = key, .writer = 5}).AsSegment(), nullptr);
  Producer{address, a}.open_topic("a/1", {.take_over = true});

  admin().revoke("a", Right::read);
  EXPECT_THROW(own_files.ask(reading), std::exception);
  EXPECT_NE(RawClient(address, a.token, wire::Purpose::Files, 7).ask(reading).AsFailure(), nullptr);
}

TEST_F(Users, GetAnothersSubscriberOnlyByItsVeryName) {
  const ClientOptions a = team("a");
  const ClientOptions b = team("b");
  admin().grant("b", Right::read, {.group = "*"});
  const auto resume = [&](const ClientOptions& user) {
    return Consumer{address, user}.open_topics({}, {.subscriber = "a/desk"});
  };
  resume(a).subscribe("*");
  restart_broker();
  store({"x"}, {}, "b/1");
  EXPECT_THAT(admin().describe_group("a/desk").partitions, IsEmpty());
  resume({});
  EXPECT_TRUE(fails_with(ErrorCode::access_denied, [&] { resume(b); }, "another user's"));
  resume(a);
  admin().grant("b", Right::read, {.group = "a/desk"});
  EXPECT_EQ(resume(b).read_record().value, "x");
}

TEST_F(Users, CannotMakeTopicsByWritingIfTheBrokerMakesNone) {
  const ClientOptions a = team("a");
  restart_broker({"--auto-create", "off"});
  const auto make = [&] { Producer{address, a}.create_topic("a/1"); };
  EXPECT_TRUE(fails_with(ErrorCode::access_denied, make, "manage"));
  admin().create_topic("a/1");
  make();
}

TEST_F(Users, KeepToTheirLimitOfConnections) {
  const ClientOptions a = team("a");
  admin().alter_user("a", {.max_connections = 2});
  std::optional<Admin> first{std::in_place, address, a};
  Producer second{address, a};
  second.publish("a/1", {}, "x");
  EXPECT_TRUE(complains(as(a, {"info"}), 1, "user 'a' is at its limit of 2 connections"));
  EXPECT_EQ(as(team("b"), {"info"}).status, 0);
  first.reset();
  EXPECT_TRUE(eventually([&] { return as(a, {"info"}).status == 0; }));
}

TEST_F(Users, OverTheirRateWaitAndOthersDoNot) {
  const ClientOptions a = team("a");
  admin().alter_user("a", {.max_bytes_per_second = 1});
  StreamWriter slow = Producer{address, a}.create_topic("a/1");
  slow.write_record(std::string(1_KiB, 'x'));
  const auto committed = slow.commit_async();
  Producer other{address, team("b")};
  for (int count = 0; count < 20; ++count) other.publish("b/1", {}, std::string(100_KiB, 'x'));
  EXPECT_EQ(admin().describe_topic("a/1").records(), 0);
  admin().alter_user("a", {.max_bytes_per_second = 0});
  committed.wait();
  EXPECT_EQ(stored("a/1").size(), 1);
}

TEST_F(Users, ChangesAndRefusalsAreLoggedAtABoundedRate) {
  const ClientOptions a = team("a");
  const ClientOptions b = team("b");
  Producer{address, a}.publish("a/1", {}, "x");
  Admin flooder{address, a};
  for (int count = 0; count < 3000; ++count) EXPECT_THROW(flooder.delete_topic("b/1"), Error);
  as(b, {"topic", "create", "a/2"});
  const std::string forged = a.token.substr(0, a.token.size() - 4) + "zzzz";
  as({.token = forged}, {"info"});
  admin().delete_topic("a/1");
  const std::string log = broker->err();
  for (const char* line :
       {"user 'admin' at 127[0-9.:]* made user 'a'", "granted read on topic 'a/[*]'",
        "user 'a' at 127[0-9.:]* made topic 'a/1'", "user 'admin' at [0-9.:]* deleted topic 'a/1'",
        "user 'b' at [0-9.:]* was refused: .* manage topic 'a/2'", "as user 'a': wrong token"})
    EXPECT_THAT(log, testing::ContainsRegex(line));
  EXPECT_LT(split_lines(log).size(), 1500);
  EXPECT_THAT(log, Not(HasSubstr(forged.substr(10, 40))));
}

TEST_F(Users, DatagramsHaveTheRightsOfTheirUser) {
  restart_broker({"--udp", "127.0.0.1:0", "--udp-user", "a"});
  const RawSocket out = RawSocket::connect(printed_address("UDP"), SOCK_DGRAM);
  const auto is_refused = [&](const std::string& topic) {
    return eventually([&] {
      out.send(topic + " x");
      return broker->err().find("right to write topic '" + topic) != std::string::npos;
    });
  };
  EXPECT_TRUE(is_refused("a/early"));
  team("a");
  EXPECT_TRUE(eventually([&] { return out.send("a/1 x"), !admin().list_topics().empty(); }));
  EXPECT_TRUE(is_refused("b/1"));
  EXPECT_THROW(admin().describe_topic("b/1"), Error);
  admin().delete_user("a");
  EXPECT_TRUE(is_refused("a/late"));
}

}  // namespace
}  // namespace runnel::test
