#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <boost/json.hpp>
#include <csignal>

#include "tests/support/raw_socket.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using namespace std::string_literals;
using Cli = StreamTest;

/// A pipe or a pair of sockets between the test and a child.
struct Channel {
  explicit Channel(bool socket = false) {
    std::array<int, 2> ends{};
    EXPECT_EQ(socket ? ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())
                     : ::pipe2(ends.data(), O_CLOEXEC),
              0);
    reading = Descriptor{ends[0]};
    writing = Descriptor{ends[1]};
  }

  [[nodiscard]] std::function<void()> as_output() const {
    return [this] { ::dup2(writing.get(), STDOUT_FILENO); };
  }
  [[nodiscard]] std::size_t unread() const {
    int bytes = 0;
    ::ioctl(reading.get(), FIONREAD, &bytes);
    return bytes;
  }
  /// Fewer than `most` only at the end.
  [[nodiscard]] std::string take(std::size_t most) const {
    std::string text(most, '\0');
    std::size_t size = 0;
    for (ssize_t count = 1; count > 0 && size < most; size += std::max<ssize_t>(count, 0))
      count = ::read(reading.get(), text.data() + size, most - size);
    return text.substr(0, size);
  }

  Descriptor reading;
  Descriptor writing;
};

TEST_F(Cli, BytesPassThroughUntouched) {
  const std::string text =
      "\xef\xbb\xbf"
      "bom\r\n\n\r\nnul\0inside\n\xff\xfe not utf-8\n\n"s +
      std::string(700'000, 'x') + "\nlast";
  write_file(scratch() / "[a,b]", text);
  EXPECT_EQ(runnel({"produce", "t", scratch() / "[a,b]", "-"}, text).status, 0);
  EXPECT_TRUE(runnel({"consume", "t"}).out == text + "\n" + text + "\n");
}

TEST_F(Cli, ExamplePairCopiesAnyFileByteForByte) {
  const std::string text = std::string(65'535, 'a') + "\n" + std::string(65'536, 'b') + "\n" +
                           read_file(program("stream-consumer")).substr(0, 3_MiB) + "end";
  write_file(scratch() / "file", text);
  Process consumer{{program("stream-consumer"), address, "t", scratch() / "copy"}};
  EXPECT_EQ(run({program("stream-producer"), address, "t", scratch() / "file"}).status, 0);
  EXPECT_EQ(consumer.finish().status, 0);
  EXPECT_TRUE(read_file(scratch() / "copy") == text);
}

TEST_F(Cli, ConsumeStartsCountsAndRemembers) {
  store(numbered(0, 10));
  EXPECT_EQ(runnel({"consume", "t", "--from", "7"}).out, as_lines(numbered(7, 10)));
  EXPECT_EQ(runnel({"consume", "t", "--from", "end"}).out, "");
  EXPECT_EQ(runnel({"consume", "t", "--group", "g", "--count", "4"}).out, as_lines(numbered(0, 4)));
  EXPECT_EQ(runnel({"consume", "t", "--group", "g"}).out, as_lines(numbered(4, 10)));
  EXPECT_EQ(runnel({"consume", "t", "--group", "g"}).out, "");
}

TEST_F(Cli, ConsumePrintsJson) {
  const std::vector<Header> headers{{"name", "\xff"}};
  writer().write_record(
      {.key = "\xff", .value = "a\"\n\0"s, .headers = headers, .timestamp = Timestamp{1500ms}});
  const std::string id = admin().describe_topic("t").partition_id(0).derive(0).to_string();
  EXPECT_EQ(
      runnel({"consume", "t", "--json"}).out,
      R"({"topic":"t","partition":0,"offset":0,"timestamp":"1970-01-01T00:00:01.500000000Z","id":")" +
          id +
          R"(","key_base64":"/w==","value":"a\"\n\u0000","headers":[{"name":"name","value_base64":"/w=="}]})"
          "\n");
}

TEST_F(Cli, ConsumeIntoHeadEndsQuietly) {
  store(numbered(0, 100'000));
  store({"record 0"}, {}, "short");
  for (const std::string topic : {"t", "short"}) {
    const Finished result =
        run({"bash", "-o", "pipefail", "-c",
             R"("$0" consume "$2" --follow --broker "$1" 2> >(grep -v io_uring >&2) | head -n 1)",
             program("runnel"), address, topic});
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.out + result.err, "record 0\n");
  }
}

TEST_F(Cli, ConsumeStoresNoPositionForWhatItCouldNotWrite) {
  store(numbered(0, 10));
  const auto fill_output = [] { ::dup2(::open("/dev/full", O_WRONLY | O_CLOEXEC), STDOUT_FILENO); };
  EXPECT_TRUE(complains(run(command({"consume", "t", "--group", "g"}), "", fill_output), 1,
                        "No space left"));
  EXPECT_EQ(runnel({"consume", "t", "--group", "g"}).out, as_lines(numbered(0, 10)));
}

TEST_F(Cli, ConsumeWaitsOnAFullPipeAndStopsOnASignal) {
  store(numbered(0, 100'000));
  for (const int mode : {0, O_NONBLOCK}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::pipe2(ends.data(), O_CLOEXEC | mode), 0);
    const std::array owned{Descriptor{ends[0]}, Descriptor{ends[1]}};
    Process consumer{command({"consume", "t"}), [&] { ::dup2(ends[1], STDOUT_FILENO); }};
    pollfd room{ends[1], POLLOUT, 0};
    ASSERT_TRUE(eventually([&] { return ::poll(&room, 1, 0) == 0; }));
    consumer.signal(SIGTERM);
    EXPECT_TRUE(complains(consumer.finish(), 1, "interrupted"));
  }
}

TEST_F(Cli, GroupPositionCoversOnlyWholeLinesThatLeftThePipe) {
  // The first fits in the pipe, and the second does not.
  for (const std::size_t count : {100, 20'000}) {
    const std::string topic = std::to_string(count);
    store(numbered(0, count), {}, topic);
    Channel pipe;
    Process consumer{command({"consume", topic, "--group", "g"}), pipe.as_output()};
    const std::string taken = as_lines(numbered(0, 3)) + "record 3";
    ASSERT_EQ(pipe.take(taken.size()), taken);
    pipe.reading = {};
    EXPECT_EQ(consumer.finish().status, 0);
    EXPECT_TRUE(runnel({"consume", topic, "--group", "g"}).out == as_lines(numbered(3, count)));
  }
}

TEST_F(Cli, InterruptedGroupStoresWhatLeftThePipeInEachPartition) {
  store(numbered(0, 2000), {.partitions = 4, .flush_bytes = 1_KiB});
  const Channel pipe;
  Process consumer{command({"consume", "t", "--group", "g", "--follow"}), pipe.as_output()};
  Strings seen = split_lines(pipe.take(10'000));
  consumer.signal(SIGTERM);
  EXPECT_EQ(consumer.finish().status, 0);
  std::ranges::copy(split_lines(runnel({"consume", "t", "--group", "g"}).out),
                    std::back_inserter(seen));
  Strings expected = numbered(0, 2000);
  std::ranges::sort(seen);
  std::ranges::sort(expected);
  EXPECT_TRUE(seen == expected) << seen.size();
}

TEST_F(Cli, GroupPositionWaitsForTheReaderOfAPipeOrASocket) {
  store(numbered(0, 10));
  const std::string all = as_lines(numbered(0, 10));
  for (const bool socket : {false, true}) {
    const Strings consume{"consume", "t", "--group", socket ? "socket" : "pipe"};
    Channel ignored{socket};
    Process first{command(consume), ignored.as_output()};
    ASSERT_TRUE(eventually([&] { return ignored.unread() == all.size(); }));
    ignored.reading = {};
    EXPECT_EQ(first.finish().status, 0);

    Channel emptied{socket};
    Process second{command(consume), emptied.as_output()};
    emptied.writing = {};
    EXPECT_EQ(emptied.take(1_KiB), all);
    EXPECT_EQ(second.finish().status, 0);
    EXPECT_EQ(runnel(consume).out, "");
  }
}

TEST_F(Cli, SubscriberKeepsWhatNobodyTookFromItsPipe) {
  store({"one", "two"});
  Channel pipe;
  Process subscriber{command({"subscribe", "id", "--from", "start"}), pipe.as_output()};
  subscriber.feed("subscribe t\n");
  ASSERT_EQ(pipe.take(6), "t one\n");
  subscriber.feed("exit\n");
  pipe.reading = {};
  EXPECT_EQ(subscriber.finish().status, 0);
  EXPECT_EQ(admin().describe_group("id").lag(), 1);
}

TEST_F(Cli, ListsAreFetchedAsTheyArePrinted) {
  const Strings names = numbered(10, 30, "t");
  for (const std::string& name : names) {
    admin().create_topic(name, {.partitions = 4096});
    if (name < "t13") admin().reset_group(name, From::start(), {.topic = name});
  }
  // What changes while the first item fills the pipe shows in a later one.
  const auto list_while = [&](const std::string& noun, const std::function<void()>& change) {
    Channel pipe;
    Process listing{command({noun, "list", "--json"}), pipe.as_output()};
    pipe.writing = {};
    const std::string start = pipe.take(1);
    change();
    const auto items = boost::json::parse(start + pipe.take(64_MiB)).as_array();
    EXPECT_EQ(listing.finish().status, 0);
    Strings listed;
    for (const auto& item : items) listed.emplace_back(item.at("name").as_string());
    return listed;
  };
  EXPECT_EQ(list_while("topic", [&] { admin().create_topic("t30"); }), numbered(10, 31, "t"));
  EXPECT_THAT(list_while("group", [&] { admin().delete_group("t11"); }), ElementsAre("t10", "t12"));
  EXPECT_EQ(split_lines(runnel({"topic", "list"}).out).size(), 22);
}

TEST_F(Cli, GroupHearsOfAGapOnce) {
  store(numbered(0, 5));
  runnel({"consume", "t", "--group", "g", "--count", "1"});
  admin().clean_topic("t");
  EXPECT_TRUE(complains(runnel({"consume", "t", "--group", "g"}), 0, "offsets 1 to 4"));
  EXPECT_THAT(runnel({"consume", "t", "--group", "g"}).err, testing::Not(HasSubstr("offsets")));
}

TEST_F(Cli, ClientWaitsForABrokerThatIsJustStarting) {
  broker->kill();
  Process producer{command({"produce", "t"})};
  producer.feed("early\n");
  start_broker();
  EXPECT_EQ(producer.finish().status, 0);
  EXPECT_THAT(stored(), ElementsAre("early"));
}

TEST_F(Cli, TopicLifeCycle) {
  EXPECT_EQ(runnel({"topic", "create", "a/b", "--durability", "buffered", "--segment-size", "1.5M"})
                .status,
            0);
  EXPECT_EQ(runnel({"produce", "a/b", "--print-acks", "--flush-interval", "1h"}, "1\n2\n").out,
            "2\n");
  EXPECT_THAT(runnel({"topic", "list"}).out, testing::ContainsRegex("a/b +1 +buffered +2 "));
  EXPECT_EQ(runnel({"topic", "clean", "a/b", "--yes"}).status, 0);
  const auto topic = boost::json::parse(runnel({"topic", "describe", "a/b", "--json"}).out);
  EXPECT_EQ(topic.at("segment_bytes"), 1536 * 1024);
  EXPECT_EQ(topic.at("records"), 0);
  EXPECT_EQ(topic.at("partitions").at(0).at("first_offset"), 2);
  EXPECT_EQ(runnel({"topic", "delete", "a/b", "--yes"}).status, 0);
  EXPECT_EQ(
      run({"env", "RUNNEL_BROKER=" + address, program("runnel"), "topic", "list", "--json"}).out,
      "[]\n");
}

TEST_F(Cli, BadInputGetsOneMessageAndChangesNothing) {
  store({"safe"});
  write_file(scratch() / "good", "line\n");
  EXPECT_TRUE(complains(runnel({"consume", "missing"}), 1, "there is no topic 'missing'"));
  EXPECT_TRUE(complains(runnel({"topic", "delete", "missing"}), 1, "there is no topic 'missing'"));
  EXPECT_TRUE(complains(runnel({"produce", "a b"}), 2, "white space"));
  EXPECT_TRUE(complains(runnel({"produce", "a\n\x1b[2J"}), 2, R"('a\x0a\x1b[2J')"));
  EXPECT_TRUE(complains(runnel({"produce", "t", scratch() / "good", scratch() / "typo"}), 1,
                        "No such file"));
  EXPECT_TRUE(complains(runnel({"produce", "t", scratch()}), 1, "Is a directory"));
  EXPECT_TRUE(complains(runnel({"produce", "t", "--flush-bytes", "-1"}), 2, "--flush-bytes"));
  EXPECT_TRUE(complains(runnel({"produce", "t", "--flush-bytes", "0"}), 2, "flush size"));
  EXPECT_TRUE(complains(runnel({"produce", "t", "--flush-interval", "10"}), 2, "a time such as"));
  EXPECT_TRUE(complains(runnel({"consume", "t", "--count", "-1"}), 2, "whole number"));
  EXPECT_TRUE(complains(runnel({"consume", "t", "--group", ""}), 2, "--group"));
  EXPECT_TRUE(complains(runnel({"consume", "t", "--nonsense"}), 2, "--nonsense"));
  EXPECT_TRUE(
      complains(runnel({"topic", "create", "u", "--segment-size", "1"}), 2, "segment size"));
  EXPECT_TRUE(complains(runnel({"topic"}), 2, "command is required"));
  EXPECT_THAT(stored(), ElementsAre("safe"));
  EXPECT_EQ(admin().list_topics().size(), 1);
}

TEST_F(Cli, LineOverTheLimitIsRefusedAndEarlierOnesAreKept) {
  EXPECT_TRUE(
      complains(runnel({"produce", "t"}, "first\n" + std::string(64_MiB + 1, 'x') + "\nlast\n"), 1,
                "line 2 of standard input"));
  EXPECT_TRUE(complains(runnel({"produce", "t", "/dev/zero"}), 1, "64 MiB"));
  EXPECT_THAT(stored(), ElementsAre("first"));
}

TEST_F(Cli, InterruptedProduceCommitsWhatItRead) {
  Process producer{command({"produce", "t", "--print-acks"})};
  producer.feed("whole\nhalf a li");
  ASSERT_TRUE(eventually([&] { return producer.out() == "1\n"; }));
  producer.signal(SIGINT);
  ASSERT_TRUE(eventually([&] { return !producer.running(); }));
  EXPECT_TRUE(complains(producer.finish(), 1, "interrupted"));
  EXPECT_THAT(stored(), ElementsAre("whole"));
}

TEST_F(Cli, InterruptThatAlsoEndsTheInputStoresOnlyWholeLines) {
  for (const std::string text : {"whole\nhalf a li", "whole\n"}) {
    const std::string topic = std::to_string(text.size());
    Channel pipe;
    Process producer{command({"produce", topic, "--print-acks"}),
                     [&] { ::dup2(pipe.reading.get(), STDIN_FILENO); }};
    ASSERT_EQ(::write(pipe.writing.get(), text.data(), text.size()), std::ssize(text));
    ASSERT_TRUE(eventually([&] { return producer.out() == "1\n"; }));
    // The kernel then sends the signal in the very step that ends the input.
    ::fcntl(pipe.reading.get(), F_SETOWN, producer.pid());
    ::fcntl(pipe.reading.get(), F_SETSIG, SIGINT);
    ::fcntl(pipe.reading.get(), F_SETFL, O_ASYNC);
    pipe.writing = {};
    EXPECT_TRUE(complains(producer.finish(), 1, "interrupted; records committed before it: 1"));
    EXPECT_THAT(stored(topic), ElementsAre("whole"));
  }
}

TEST_F(Cli, KeyedLinesAreReadAsPeopleSaveThem) {
  const Strings keyed{"produce", "t", "--key-separator", ":"};
  EXPECT_EQ(runnel(keyed, "\xef\xbb\xbfk:1\r\n\r\n \t\n\n\xef\xbb\xbfl:2\n:\r\n\n").status, 0);
  EXPECT_TRUE(complains(runnel(keyed, "\xff\xfek\0:\0v\0"s), 1, "UTF-16"));
  EXPECT_TRUE(complains(runnel(keyed, "k:1\rl:2\r"), 1, "CR alone"));
  EXPECT_TRUE(complains(runnel(keyed, "\n\nno separator\n"), 1, "line 3"));
  Strings pairs;
  for (StreamReader records = reader(); records.has_more_records();) {
    const RecordView record = records.read_record();
    pairs.push_back(std::string{record.key.value()} + "=" + std::string{record.value});
  }
  EXPECT_THAT(pairs, ElementsAre("k=1", "l=2", "="));
}

TEST_F(Cli, ConfigFileTakesQuotesCommentsAndAnySpellingOfAName) {
  const std::filesystem::path file = scratch() / "broker.conf";
  const std::filesystem::path catalog = scratch() / "a #b";
  write_file(file, "MAX_TOPICS = 1\t# few\r\n--max-groups='2';two\rCatalog = \"" +
                       catalog.native() + "\" # it's \"local\"\n");
  broker->kill();
  remove_all(data());
  start_broker({"--config", file});
  store({"one"});
  EXPECT_TRUE(complains(runnel({"topic", "create", "second"}), 1, "limit of 1 topics"));
  EXPECT_TRUE(exists(catalog / "catalog.db"));

  Strings words = broker_command();
  words.insert(words.end(), {"--config", file});
  for (const auto& [text, cause] : {std::pair{"catalog = \"x", "no closing quote"},
                                    {"catalog = 'x' y", "after its closing quote"},
                                    {"catalog = \"\"", "needs a value"},
                                    {"catalog = # none", "needs a value"},
                                    {"catalog = ~/x", "whole path"},
                                    {"catalog = $HOME/x", "whole path"},
                                    {"catalog == x", "second ="},
                                    {"catalog = /x/${NAME}", "no meaning"},
                                    {"catalog = ./$USER/x", "no meaning"},
                                    {"catalog => x", "no meaning"},
                                    {"catalog = x;", "no meaning"},
                                    {"catalog = x // why", "no meaning"},
                                    {"catalog = “x”", "curly quotes"},
                                    {"catalog = x\nCATALOG = y", "set twice"},
                                    {"[broker]\ncatalog = x", "section"},
                                    {"\xff\xfex", "UTF-16"}}) {
    write_file(file, text);
    EXPECT_TRUE(complains(run(words), 2, cause));
  }
}

TEST_F(Cli, BrokerOutlivesAHangUp) {
  broker->signal(SIGHUP);
  broker->signal(SIGTERM);
  EXPECT_EQ(broker->finish().status, 0);
}

TEST(CliAlone, Fault25_NoBrokerOrTheWrongServiceIsNamed) {
  const RawSocket service = RawSocket::bind();
  const Strings command{program("runnel"), "topic", "list", "--broker", service.address()};
  EXPECT_TRUE(complains(run(command), 1, "cannot reach a Runnel broker at " + service.address()));
  service.listen();
  Process client{command};
  const RawSocket connection = service.accept();
  connection.send("HTTP/1.1 400 Bad Request\r\n\r\n");
  EXPECT_TRUE(complains(client.finish(), 1, "speaks HTTP"));
}

TEST(CliAlone, HelpOfEachCommandThatConnectsSaysHow) {
  for (Strings words :
       {Strings{"info"}, {"produce"}, {"consume"}, {"subscribe"}, Strings{"topic", "list"}}) {
    words.insert(words.begin(), program("runnel"));
    words.emplace_back("--help");
    EXPECT_THAT(run(words).out, HasSubstr("--token-file")) << words[1];
  }
}

TEST(CliAlone, LoadsNoLibraryThatOnlyABrokerNeeds) {
  const std::string libraries = run({"ldd", program("runnel")}).out;
  EXPECT_THAT(libraries, HasSubstr("libc.so"));
  EXPECT_THAT(libraries, testing::Not(testing::ContainsRegex("libcurl|libpq|libsqlite")));
}

TEST_F(Cli, StoreCommandsRunThroughALinkAndNameTheProgramThatACopyLacks) {
  std::filesystem::create_symlink(program("runnel"), scratch() / "link");
  EXPECT_TRUE(complains(run({scratch() / "link", "--broker", address, "verify", data()}), 0,
                        "problems: 0"));
  std::filesystem::copy(program("runnel"), scratch() / "copy");
  EXPECT_TRUE(complains(run({scratch() / "copy", "verify", data()}), 1,
                        (scratch() / "runnel-store").native()));
}

TEST(CliAlone, BenchChecksItsRecordsAndCleansUp) {
  const TemporaryDirectory directory{std::filesystem::temp_directory_path(), "runnel-test"};
  for (const Strings& options : std::vector<Strings>{
           {"--partitions", "5", "--writers", "2", "--threads", "3", "--readers", "2"},
           {"--replay", "--durability", "buffered", "--record-size", "16"},
           {"--commit-each", "--threads", "16"},
           {"--rate", "5000"}}) {
    Strings command{program("runnel"), "bench", "--data", directory.path(),
                    "--records",       "1000",  "--json"};
    command.insert(command.end(), options.begin(), options.end());
    const Finished result = run(command);
    ASSERT_EQ(result.status, 0) << result.err;
    const auto report = boost::json::parse(result.out).as_object();
    EXPECT_EQ(report.at("records"), 1000);
    EXPECT_GT(report.at("records_per_second").to_number<double>(), 0);
    EXPECT_EQ(report.contains("latency_us"), options[0] == "--rate");
    EXPECT_THAT(result.out, HasSubstr(R"("kernel":"Linux )"));
    EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
  }
}

}  // namespace
}  // namespace runnel::test
