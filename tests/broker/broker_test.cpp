#include <runnel/broker_server.h>

#include <csignal>
#include <thread>

#include "broker/directory/data_directory.h"
#include "format/wire.h"
#include "stream/client.h"
#include "tests/support/raw_socket.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;
using Broker = StreamTest;

TEST_F(Broker, StopsCleanlyOnSigintAndSigterm) {
  for (const int signal : {SIGINT, SIGTERM}) {
    store({"kept"}, {.durability = Durability::buffered});
    broker->signal(signal);
    EXPECT_EQ(broker->finish().status, 0);
    EXPECT_FALSE(fs::exists(data() / "catalog.db-wal"));
    start_broker();
  }
  EXPECT_THAT(stored(), ElementsAre("kept", "kept"));
}

TEST_F(Broker, RunsInsideAnApplication) {
  BrokerServer embedded{{.data_directory = scratch() / "new/nested", .listen = "127.0.0.1:0"}};
  Producer{embedded.address()}.create_topic("t").write_record("inside");
  EXPECT_EQ(Consumer{embedded.address()}.open_topic("t").read_record().value, "inside");
  embedded.stop();
  EXPECT_TRUE(fails_with(
      ErrorCode::broker_unavailable, [&] { Admin{embedded.address()}; }, embedded.address()));
}

TEST_F(Broker, OneInMemoryClearsAwayThoseThatWereKilled) {
  const BrokerServer living = BrokerServer::in_memory();
  const TemporaryDirectory dead{"/dev/shm", "runnel-in-memory"};
  write_file(dead.path() / "broker.lock", "127.0.0.1:1");
  const BrokerServer next = BrokerServer::in_memory();
  EXPECT_FALSE(exists(dead.path()));
  EXPECT_TRUE(exists(living.data_directory() / "token"));
}

TEST_F(Broker, Fault12_SecondOneOnTheSameDirectoryIsRefused) {
  store({"safe"});
  EXPECT_TRUE(
      complains(run({program("broker-server"), "--data", data(), "--listen", "127.0.0.1:0"}), 1,
                "another broker is using"));
  EXPECT_THAT(stored(), ElementsAre("safe"));
}

TEST_F(Broker, TakesItsOptionsFromAFileAsPeopleSaveIt) {
  const fs::path file = scratch() / "broker.conf";
  write_file(file,
             "\xef\xbb\xbf# comment\r\n\r\nmax-topics = 1\r\nshare-with-group=true\r\nlisten = "
             "overridden\r\ncatalog = " +
                 (scratch() / "a b,c").native());
  broker->kill();
  fs::remove_all(data());
  start_broker({"--config", file});
  store({"one"});
  EXPECT_TRUE(complains(runnel({"topic", "create", "second"}), 1, "limit of 1 topics"));
  EXPECT_TRUE(exists(scratch() / "a b,c/catalog.db"));
  EXPECT_EQ(fs::status(data()).permissions() & fs::perms::group_all, fs::perms::group_all);
  Strings words = broker_command();
  words.insert(words.end(), {"--config", file});
  for (const auto& [text, cause] : {std::pair{"\nmax-topics 1", "line 2"},
                                    {"lisen = x", "'lisen'"},
                                    {"no-tls =", "needs a value"},
                                    {"max-topics = x", "max-topics"}}) {
    write_file(file, text);
    EXPECT_TRUE(complains(run(words), 2, cause));
  }
}

TEST_F(Broker, SaysWhyItCannotStart) {
  const auto start = [&](const fs::path& directory, const std::string& listen) {
    return run({program("broker-server"), "--data", directory, "--listen", listen}, "",
               drop_file_privileges);
  };
  EXPECT_TRUE(complains(start(scratch() / "other", address), 1, "Address already in use"));
  EXPECT_TRUE(complains(start(scratch() / "other", "7450"), 2, "no port"));
  EXPECT_TRUE(complains(start(data() / "token", "127.0.0.1:0"), 1, "Not a directory"));
  EXPECT_TRUE(
      complains(start(scratch(), "127.0.0.1:0"), 2, "neither empty nor a Runnel data directory"));
  fs::permissions(scratch() / "other", fs::perms::none);
  EXPECT_TRUE(complains(start(scratch() / "other", "127.0.0.1:0"), 1, "Permission denied"));
  fs::permissions(scratch() / "other", fs::perms::owner_all);
}

TEST(SharedDirectory, IsNotRefusedWhileAnotherBrokerFillsIt) {
  for (int round = 1; round <= 5; ++round) {
    const TemporaryDirectory root{temporary_files(), "runnel-test"};
    BrokerOptions options;
    options.data_directory = root.path() / "data";
    options.catalog_directory = root.path() / "catalog";
    options.journal = "postgresql://127.0.0.1/unused";
    fs::create_directory(options.data_directory);
    fs::permissions(options.data_directory, fs::perms::owner_all);
    fs::create_directory(options.catalog_directory);
    // Links to the catalog's directory are let pass, and make the listing take a while.
    for (int link = 0; link < 3000; ++link)
      fs::create_symlink("../catalog", options.data_directory / fmt::format("{:0100}", link));
    const std::jthread other{[&] {
      std::this_thread::sleep_for(round * 1ms);
      write_file(options.data_directory / broker::lock_file, "");
      std::error_code is_there;
      fs::create_directory(options.data_directory / "topics", is_there);
    }};
    EXPECT_NO_THROW(broker::DataDirectory(options, "")) << "in round " << round;
  }
}

TEST_F(Broker, DirectoryIsPrivateUnlessSharedWithItsGroup) {
  using fs::perms;
  const auto access = [](const fs::path& path) {
    return fs::status(path).permissions() & (perms::group_all | perms::others_all);
  };
  store({"before"});
  for (const fs::path& path : {data(), data() / "token", segment_files()[0]})
    EXPECT_EQ(access(path), perms::none);
  restart_broker({"--share-with-group"});
  store({"after"});
  EXPECT_EQ(access(data()), perms::group_all);
  EXPECT_EQ(access(segment_files()[0].parent_path()), perms::group_all);
  for (const fs::path& path : {data() / "token", segment_files()[0]})
    EXPECT_EQ(access(path), perms::group_read);
  EXPECT_EQ(access(segment_files()[1]), perms::group_read | perms::group_write);
}

TEST_F(Broker, ClientNeedsTheDirectoryItself) {
  fs::copy(data(), scratch() / "copy");
  restart_broker();
  const auto connect = [&] {
    Admin{address, {.data_directory = scratch() / "copy", .access = Access::direct}};
  };
  EXPECT_TRUE(fails_with(ErrorCode::access_denied, connect, "is a copy"));
  write_file(scratch() / "copy/token", "guess");
  EXPECT_TRUE(fails_with(ErrorCode::access_denied, connect, "does not hold the token"));

  fs::permissions(data(), fs::perms::none);
  EXPECT_TRUE(
      complains(run(command({"topic", "list"}), "", drop_file_privileges), 1, "Permission denied"));
  fs::permissions(data(), fs::perms::owner_all);
}

TEST_F(Broker, Fault25_StrangersAreTurnedAwayWithTheCause) {
  StreamWriter out = writer();
  const std::string preamble{wire::preamble};
  const std::string hello = preamble + wire::encode(0, wire::wrap(wire::HelloT{}));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"GET / HTTP/1.1\r\n\r\n", "speaks HTTP"},
      {"\x16\x03\x01\x02", "speaks TLS"},
      {std::string{"RUNNEL\x09\0", 8}, "version 9"},
      {preamble + "\xff\xff\xff\x7f", "over the limit"},
      {preamble + std::string{"\x04\0\0\0junk", 8}, "malformed"},
      {preamble + wire::encode(1, wire::wrap(wire::ListTopicsT{})), "skipped the handshake"},
      {hello + wire::encode(0, wire::wrap(wire::ProofT{.proof = "guess", .client = 1})),
       "does not hold"}};
  for (const auto& [bytes, cause] : cases) {
    const RawSocket socket = RawSocket::connect(address);
    socket.send(bytes);
    EXPECT_THAT(socket.receive_until_closed(), HasSubstr(cause));
    EXPECT_THAT(broker->err(), HasSubstr(cause));
  }
  out.write_record("unharmed");
  out.commit();
  EXPECT_THAT(stored(), ElementsAre("unharmed"));
}

TEST_F(Broker, DeletedTopicFreesItsFiles) {
  store(numbered(0, 5000), {.segment_bytes = 16_KiB});
  admin().delete_topic("t");
  restart_broker();
  EXPECT_TRUE(eventually([&] { return fs::is_empty(data() / "topics"); }));
  EXPECT_THAT(admin().list_topics(), IsEmpty());
}

TEST_F(Broker, OneInMemoryReservesNextToNothing) {
  const BrokerServer embedded = BrokerServer::in_memory();
  std::uint64_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator{embedded.data_directory()})
    bytes += entry.is_regular_file() ? size_unless_removed(entry) : 0;
  EXPECT_LT(bytes, 512_KiB);
}

TEST_F(Broker, GivesNoOffsetOutAgainWhenItsVolumeComesBackWithoutTheLatestCommits) {
  StreamWriter out = writer({.durability = Durability::buffered});
  out.write_record("kept");
  out.commit();
  broker->stop();
  fs::copy(data(), scratch() / "snapshot", fs::copy_options::recursive);
  broker->resume();
  out.write_record("lost");
  out.commit();
  broker->kill();
  for (const auto& entry : fs::directory_iterator{data()}) remove_all(entry);
  fs::copy(scratch() / "snapshot", data(), fs::copy_options::recursive);
  start_broker();
  EXPECT_GT(Producer{address}.publish("t", {}, "new").offset, 1);
  EXPECT_THAT(broker->err(), HasSubstr("was not synced"));
}

TEST_F(Broker, HoldsNoMoreAnswersForOneClientThanItsLimit) {
  // All connect first, since a first connection would not outwait a broker that a sanitizer slows.
  StreamWriter other = writer();
  StreamReader in = reader({.until = Until::never});
  Client greedy{address, {.reconnect_timeout = 0ms}};
  Admin maker = admin();
  for (const std::string& name : numbered(0, 12, "wide"))
    maker.create_topic(name, {.partitions = 4096});
  // All of them arrive in one round, and each answer has 768 KiB.
  broker->stop();
  for (int count = 0; count < 600; ++count) greedy.send<wire::TopicPageT>(wire::ListTopicsT{});
  greedy.info();
  broker->resume();
  ASSERT_TRUE(eventually([&] { return broker->err().find("does not read") != std::string::npos; }));
  other.write_record("unharmed");
  other.close();
  EXPECT_THAT(read_some(in, 1), ElementsAre("unharmed"));
}

}  // namespace
}  // namespace runnel::test
