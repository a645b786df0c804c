// What people type and paste: URLs for paths, invisible characters, and secrets in the wrong place.
#include <runnel/broker_server.h>
#include <runnel/maintenance.h>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class TypedInput : public StreamTest {
 protected:
  void SetUp() override {
    start_broker();
    create_directory(here());
  }

  [[nodiscard]] std::filesystem::path here() const { return scratch() / "here"; }

  /// In a directory that must stay empty. The words may start with variables.
  [[nodiscard]] Finished run_here(Strings words) const {
    words.insert(words.begin(), {"timeout", "20", "env", "-C", here(), "RUNNEL_BROKER=" + address,
                                 "AWS_EC2_METADATA_DISABLED=true"});
    const Finished result = run(words);
    EXPECT_TRUE(is_empty(here())) << words.back();
    return result;
  }

  [[nodiscard]] Strings configured(const std::string& text) const {
    write_file(scratch() / "conf", text);
    return {server, "--listen", "127.0.0.1:0", "--config", scratch() / "conf"};
  }

  const std::string cli = program("runnel");
  const std::string server = program("broker-server");
  const Strings invisibles{"\u00a0", "\u00ad", "\u2003", "\u200b", "\u200e", "\u202f",
                           "\u2060", "\u2800", "\u3000", "\ufe0f", "\ufeff", "\U000e0020"};
};

TEST_F(TypedInput, UrlIsRefusedWhereverAPathIsTaken) {
  store({"one"});
  const std::string url = "s3://key:hunter2@bucket/x";
  for (const Strings& words :
       std::vector<Strings>{{cli, "backup", data(), url},
                            {cli, "backup", data(), "s3:/bucket"},
                            {cli, "backup", data(), "me@host:/backups"},
                            {cli, "backup", data(), "me@host:backups"},
                            {cli, "backup", data(), "s3:bucket/x"},
                            {cli, "backup", data(), here() / url},
                            {cli, "salvage", data(), url},
                            {cli, "salvage", data(), "new", "--catalog", url},
                            {cli, "verify", "file://" + data().native()},
                            {cli, "backup", data(), "r2:bucket/copy"},
                            {cli, "backup", data(), "S3:bucket"},
                            {cli, "backup", data(), "arn:aws:s3:::bucket"},
                            {cli, "bench", "--data", url},
                            {cli, "produce", "new", url},
                            {cli, "produce", "new", "--follow", url},
                            {cli, "info", "--mount", url},
                            {"RUNNEL_MOUNT=" + url, cli, "info"},
                            {"RUNNEL_TOKEN_FILE=" + url, cli, "info"},
                            {"RUNNEL_TLS_CA=" + url, cli, "info"},
                            {server, "--listen", "127.0.0.1:0", "--data", url},
                            {server, "--listen", "127.0.0.1:0", "--catalog", url},
                            {server, "--config", url},
                            configured("data = " + url)}) {
    const Finished result = run_here(words);
    EXPECT_TRUE(complains(result, 2, "starts a URL")) << words[1];
    EXPECT_THAT(result.err, testing::Not(HasSubstr("hunter2")));
  }
  EXPECT_EQ(admin().list_topics().size(), 1);
  EXPECT_EQ(runnel({"backup", data(), scratch() / "at 12:30:/copy"}).status, 0);
}

TEST_F(TypedInput, LibraryRefusesUrlsToo) {
  const std::filesystem::path url = here() / "s3://bucket";
  const std::string listen = "127.0.0.1:0";
  for (const std::function<void()>& call : std::vector<std::function<void()>>{
           [&] { back_up_store(data(), url); }, [&] { verify_store(url); },
           [&] { BrokerServer{{.data_directory = url, .listen = listen}}.stop(); },
           [&] {
             BrokerServer{
                 {.data_directory = here() / "d", .catalog_directory = url, .listen = listen}}
                 .stop();
           },
           [&] { Admin{address, {.token_file = url}}.stats(); }})
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, call, "starts a URL"));
  EXPECT_TRUE(is_empty(here()));
}

TEST_F(TypedInput, InvisibleCharacterInAValueIsNamed) {
  for (const std::string& mark : invisibles) {
    for (const std::string& value :
         {mark + "store", "store" + mark, "store" + mark + "# why", "\"" + mark + "store\""})
      EXPECT_TRUE(complains(run_here(configured("data =" + value)), 2, "invisible character U+"));
  }
  EXPECT_TRUE(complains(run_here(configured("data =\xa0store")), 2, "not UTF-8"));
}

TEST_F(TypedInput, InvisibleCharactersAroundNamesAndCommentsChangeNothing) {
  std::string marks;
  for (const std::string& mark : invisibles) marks += mark;
  const std::filesystem::path wanted = scratch() / "a\u3000b";
  const Process started{configured(marks + "\n" + marks + "# one\u2028" + marks + "data" + marks +
                                   "= '" + wanted.native() + "'" + marks + "# two" + marks)};
  EXPECT_TRUE(eventually([&] { return !started.out().empty() || !started.err().empty(); }));
  EXPECT_TRUE(eventually([&] { return exists(wanted / "catalog.db"); })) << started.err();
}

TEST_F(TypedInput, InvisibleCharactersAroundTokensAndVariablesChangeNothing) {
  const std::string token = admin().create_user("bob");
  const auto wrapped = [](const std::string& text) { return "\ufeff\u00a0" + text + "\u200b\r"; };
  write_file(scratch() / "token", wrapped(token) + '\n');
  for (const std::string& variable :
       {"RUNNEL_TOKEN=" + wrapped(token), "RUNNEL_TOKEN_FILE=" + wrapped(scratch() / "token")}) {
    EXPECT_THAT(run_here({variable, "RUNNEL_BROKER=" + wrapped(address), cli, "info"}).out,
                HasSubstr("bob"));
  }
  EXPECT_TRUE(
      complains(run_here({"RUNNEL_TOKEN=\u00a0", cli, "info"}), 1, "does not hold a token"));
}

TEST_F(TypedInput, ErrorRepeatsNoSecret) {
  const std::string own = read_file(data() / "token");
  const std::string token = admin().create_user("bob");
  const std::string url = "postgresql://me:hunter2==@127.0.0.1:1/db";
  for (const Strings& words :
       std::vector<Strings>{{server, url},
                            {server, "postgresql://127.0.0.1:1/db?password=hunter2"},
                            {server, "--jornal=" + url},
                            {server, "--listen", url},
                            {server, "--max-bytes", url},
                            {server, "--leave-journal=" + url},
                            configured("journal: " + url),
                            {cli, "info", token},
                            {cli, "info", own},
                            {cli, "user", "describe", token},
                            {cli, "info", "--broker", token}}) {
    const Finished result = run_here(words);
    EXPECT_NE(result.status, 0);
    for (const std::string& secret : {std::string{"hunter2"}, own, token.substr(token.size() - 64)})
      EXPECT_THAT(result.err, testing::Not(HasSubstr(secret)));
  }
}

TEST_F(TypedInput, ConsoleNeedsHttpAndJsonWithHalfAPairIsNamed) {
  EXPECT_TRUE(complains(runnel({"console"}), 1, "--http"));
  EXPECT_TRUE(complains(runnel({"produce", "t", "--json"}, R"({"value": "\ud83d"})"), 1,
                        "half of a surrogate pair"));
}

}  // namespace
}  // namespace runnel::test
