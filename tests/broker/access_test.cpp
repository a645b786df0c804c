// Who gets in, and how: tokens, mounts, TLS, and the catalog's place.
#include <runnel/broker_server.h>

#include "tests/support/certificate.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;

class Entry : public StreamTest {
 protected:
  [[nodiscard]] std::string token() const { return read_file(data() / "token"); }

  /// Runs a command that cannot open the data directory, with these variables set.
  Finished from_outside(Strings variables, const Strings& arguments, std::string_view input = "") {
    variables.insert(variables.begin(), {"env", "RUNNEL_ACCESS="});
    std::ranges::copy(command(arguments), std::back_inserter(variables));
    fs::permissions(data(), fs::perms::none);
    Finished result = run(variables, input, drop_file_privileges);
    fs::permissions(data(), fs::perms::owner_all);
    return result;
  }

  Finished start_another(const Strings& flags) {
    Strings words{program("broker-server"), "--data", scratch() / "other"};
    words.insert(words.end(), flags.begin(), flags.end());
    return run(words);
  }

  void serve_tls(const Certificate& certificate) {
    restart_broker({"--tls-cert", certificate.file, "--tls-key", certificate.key});
  }
  [[nodiscard]] std::string own_ip() const { return "IP:" + address.substr(0, address.rfind(':')); }
};

TEST_F(Entry, ClientWithTheTokenAndNoDirectoryIsRelayedAndSaysSo) {
  const std::string variable = "RUNNEL_TOKEN=" + token();
  EXPECT_THAT(from_outside({variable}, {"info", "--json"}).out, HasSubstr(R"("access":"relayed")"));
  EXPECT_TRUE(
      complains(from_outside({variable}, {"info", "--access", "direct"}), 1, "wrong mount"));
  EXPECT_TRUE(complains(from_outside({}, {"info"}), 1, "RUNNEL_TOKEN"));
  for (const Access access : {Access::direct, Access::relayed})
    EXPECT_EQ((Producer{address, {.access = access}}.connection().access), access);
}

TEST_F(Entry, TokenFileMayHaveAByteOrderMarkAndLineEnds) {
  const fs::path file = scratch() / "saved";
  write_file(file, "\xef\xbb\xbf" + token() + "\r\n\r\n");
  EXPECT_EQ(from_outside({"RUNNEL_TOKEN_FILE=" + file.native()}, {"info"}).status, 0);
  write_file(file, "\n");
  EXPECT_TRUE(complains(runnel({"info", "--token-file", file}), 1, "does not hold a token"));
}

TEST_F(Entry, WrongTokenIsNamedAndNoTokenIsLogged) {
  const Finished result = from_outside({"RUNNEL_TOKEN=not-the-token"}, {"info"});
  EXPECT_TRUE(complains(result, 1, "wrong token"));
  const Finished mistaken = runnel({"info", "--token-file", token()});
  EXPECT_EQ(mistaken.status, 1);
  const std::string logs = runnel({"info", "--token=" + token()}).err + result.err + mistaken.err +
                           broker->err() + broker->out();
  EXPECT_EQ(logs.find(token()), std::string::npos);
  EXPECT_EQ(logs.find("not-the-token"), std::string::npos);
}

TEST_F(Entry, OperatorCanSetTheTokenButNotAShortOne) {
  const std::string chosen(40, 'k');
  write_file(scratch() / "chosen", chosen + '\n');
  restart_broker({"--token-file", scratch() / "chosen"});
  EXPECT_EQ(from_outside({"RUNNEL_TOKEN=" + chosen}, {"info"}).status, 0);
  EXPECT_EQ(runnel({"info"}).status, 0);
  write_file(data() / "token", std::string(40, 'j') + '\n');
  restart_broker();
  EXPECT_EQ(from_outside({"RUNNEL_TOKEN=" + std::string(40, 'j')}, {"info"}).status, 0);
  write_file(scratch() / "short", "secret");
  EXPECT_TRUE(
      complains(start_another({"--listen", "127.0.0.1:0", "--token-file", scratch() / "short"}), 2,
                "at least 32"));
}

TEST_F(Entry, RelayedWriterCarriesOnWithANewTokenAndCertificateInItsFiles) {
  const fs::path file = scratch() / "chosen";
  const fs::path stem = scratch() / "broker";
  const auto renew = [&](char letter) {
    broker->kill();
    write_file(file, std::string(40, letter));
    const Certificate certificate{stem, own_ip()};
    start_broker(
        {"--token-file", file, "--tls-cert", certificate.file, "--tls-key", certificate.key});
  };
  renew('a');
  const Strings flags{"--access", "relayed", "--tls-ca", stem.native() + ".pem"};
  Strings words = command({"produce", "t", "--print-acks"});
  words.insert(words.begin(), {"env", "RUNNEL_TOKEN_FILE=" + file.native()});
  words.insert(words.end(), flags.begin(), flags.end());
  Process producer{words};
  producer.feed(as_lines(numbered(0, 100)));
  ASSERT_TRUE(eventually([&] { return last_ack(producer) == 100; })) << producer.err();
  renew('b');
  producer.feed(as_lines(numbered(100, 400)));
  EXPECT_EQ(producer.finish().status, 0) << producer.err();
  restart_broker();
  EXPECT_EQ(stored(), numbered(0, 400));
}

TEST_F(Entry, TokenFileIsReadAgainAndItsLastTokenOutlastsIt) {
  const fs::path file = scratch() / "chosen";
  write_file(file, token());
  Producer producer{address, {.access = Access::relayed, .token_file = file}};
  producer.publish("t", {}, "first");
  write_file(file, std::string(40, 'b'));
  restart_broker({"--token-file", file});
  producer.publish("t", {}, "second");
  fs::remove(file);
  restart_broker();
  producer.publish("t", {}, "third");
  EXPECT_THAT(stored(), ElementsAre("first", "second", "third"));
}

TEST_F(Entry, AnyCertificateOfTheChainMayBeTheTrustedOne) {
  const Certificate root{scratch() / "root", "DNS:root.test"};
  const Certificate intermediate{scratch() / "intermediate", "DNS:intermediate.test", root};
  const Certificate own{scratch() / "own", own_ip(), intermediate};
  const std::string chain = scratch() / "chain.pem";
  write_file(chain, read_file(own.file) + read_file(intermediate.file));
  restart_broker({"--tls-cert", chain, "--tls-key", own.key});
  for (const std::string& trusted : {root.file, intermediate.file, own.file, chain})
    EXPECT_EQ(runnel({"info", "--tls-ca", trusted}).status, 0) << trusted;
  const Certificate sibling{scratch() / "sibling", own_ip(), intermediate};
  EXPECT_TRUE(complains(runnel({"info", "--tls-ca", sibling.file}), 1, "is not trusted"));
}

TEST_F(Entry, DirectoryMayBeAtAnotherPathButMustBeTheSameOne) {
  fs::create_directory_symlink(data(), scratch() / "mount");
  EXPECT_EQ(
      runnel({"produce", "t", "--access", "direct", "--mount", scratch() / "mount"}, "a\n").status,
      0);
  EXPECT_THAT(stored(), ElementsAre("a"));
  EXPECT_TRUE(complains(runnel({"info", "--mount", scratch()}), 1, "wrong mount"));
}

TEST_F(Entry, TlsCarriesRecordsAndMaintenanceStillWorks) {
  const Certificate certificate{scratch() / "broker", own_ip()};
  serve_tls(certificate);
  const std::string lines = as_lines(numbered(0, 200'000));
  EXPECT_EQ(runnel({"produce", "t", "--tls-ca", certificate.file}, lines).status, 0);
  EXPECT_TRUE(runnel({"consume", "t", "--tls-ca", certificate.file}).out == lines);
  EXPECT_TRUE((Admin{address, {.tls_ca = certificate.file}}.connection().encrypted));
  EXPECT_EQ(run({program("runnel"), "verify", data()}).status, 0);
}

TEST_F(Entry, EachTlsFaultHasItsOwnMessage) {
  const auto connect = [&](const Certificate& trusted) {
    return runnel({"info", "--tls-ca", trusted.file});
  };
  const Certificate good{scratch() / "good", own_ip()};
  EXPECT_TRUE(complains(connect(good), 1, "does not use TLS"));
  serve_tls(good);
  EXPECT_TRUE(complains(runnel({"info"}), 1, "the broker requires TLS"));
  EXPECT_TRUE(complains(runnel({"info", "--tls", "on"}), 1, "is not trusted"));
  const Certificate expired{scratch() / "expired", own_ip(), 0};
  serve_tls(expired);
  EXPECT_TRUE(
      eventually([&] { return static_cast<bool>(complains(connect(expired), 1, "has expired")); }));
  const Certificate elsewhere{scratch() / "elsewhere", "DNS:elsewhere.test"};
  serve_tls(elsewhere);
  EXPECT_TRUE(complains(connect(elsewhere), 1, "for another host"));
  EXPECT_TRUE(complains(
      start_another({"--listen", "127.0.0.1:0", "--tls-cert", good.file, "--tls-key", expired.key}),
      1, "as the TLS key"));
}

TEST_F(Entry, HostNameIsChecked) {
  for (const std::string name : {"localhost", "elsewhere.test"}) {
    const Certificate certificate{scratch() / name, "DNS:" + name};
    const BrokerServer server{{.data_directory = scratch() / "other",
                               .listen = "127.0.0.1:0",
                               .tls_certificate = certificate.file,
                               .tls_key = certificate.key}};
    const std::string named = "localhost" + server.address().substr(server.address().rfind(':'));
    const auto connect = [&] { Admin{named, {.tls_ca = certificate.file}}; };
    EXPECT_EQ(static_cast<bool>(fails_with(ErrorCode::access_denied, connect, "another host")),
              name != "localhost");
  }
}

TEST_F(Entry, ListeningBeyondLoopbackNeedsTls) {
  EXPECT_TRUE(complains(start_another({"--listen", "0.0.0.0:0"}), 2, "--no-tls"));
  EXPECT_FALSE(exists(scratch() / "other"));
}

TEST_F(Entry, CatalogCanMoveToADirectoryOfItsOwn) {
  store({"kept"});
  broker->kill();
  const fs::path own = scratch() / "catalog";
  Strings apart = broker_command();
  apart.insert(apart.end(), {"--catalog", own});
  EXPECT_TRUE(complains(run(apart), 2, "move its files"));
  create_directory(own);
  for (const char* name : {"catalog.db", "catalog.db-wal"}) fs::rename(data() / name, own / name);
  start_broker({"--catalog", own});
  EXPECT_THAT(stored(), ElementsAre("kept"));
  broker->kill();
  EXPECT_EQ(run({program("runnel"), "backup", data(), scratch() / "backup"}).status, 0);
  EXPECT_TRUE(exists(scratch() / "backup/catalog.db"));
  EXPECT_TRUE(complains(run(broker_command()), 2, "name that with --catalog"));
  EXPECT_TRUE(
      complains(start_another({"--listen", "127.0.0.1:0", "--catalog", own}), 2, "is it mounted?"));

  BrokerServer{{.data_directory = scratch() / "other", .listen = "127.0.0.1:0"}}.stop();
  fs::remove(scratch() / "other/catalog.db");
  EXPECT_TRUE(
      complains(start_another({"--listen", "127.0.0.1:0", "--catalog", own}), 2, "another store"));

  fs::remove_all(data());
  fs::rename(scratch() / "backup", data());
  EXPECT_TRUE(complains(run(apart), 2, "To restore a backup"));
  fs::remove_all(own);
  create_directory(own);
  fs::rename(data() / "catalog.db", own / "catalog.db");
  start_broker({"--catalog", own});
  EXPECT_THAT(stored(), ElementsAre("kept"));
}

TEST_F(Entry, NothingCountsAsLostOrRemovedWhileTheDataDirectoryIsAway) {
  broker->kill();
  fs::remove_all(data());
  const Strings apart{"--catalog", scratch() / "catalog"};
  start_broker(apart);
  store({"record"});
  Admin manager = admin();
  StreamReader in = reader({.from = From::end(), .until = Until::never, .skip_damage = true});
  in.seek("t", From::start());
  in.read_record();
  fs::rename(data(), scratch() / "away");
  // The file stays open for a moment.
  EXPECT_TRUE(eventually([&]() -> bool {
    in.seek("t", From::start());
    return fails_with(ErrorCode::io_error, [&] { in.read_record(); }, "is it mounted?");
  }));
  manager.clean_topic("t");
  ASSERT_TRUE(
      eventually([&] { return broker->err().find("is it mounted?") != std::string::npos; }));
  fs::rename(scratch() / "away", data());
  restart_broker(apart);
  EXPECT_TRUE(eventually([&] { return segment_files().empty(); }));
}

}  // namespace
}  // namespace runnel::test
