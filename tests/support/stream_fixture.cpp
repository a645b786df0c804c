#include "tests/support/stream_fixture.h"

#include <fstream>

namespace runnel::test {

namespace fs = std::filesystem;

Strings numbered(std::size_t first, std::size_t end, const std::string& prefix) {
  Strings values;
  for (; first < end; ++first) values.push_back(prefix + std::to_string(first));
  return values;
}

std::string as_lines(const Strings& values) {
  std::string text;
  for (const std::string& value : values) text.append(value).push_back('\n');
  return text;
}

Strings read_all(StreamReader& reader) {
  Strings values;
  while (reader.has_more_records()) values.emplace_back(reader.read_record().value);
  return values;
}

Strings read_some(StreamReader& reader, std::size_t count) {
  Strings values;
  while (values.size() < count) values.emplace_back(reader.read_record().value);
  return values;
}

Strings values_of(const Records& records) {
  Strings values;
  for (const RecordView& record : records) values.emplace_back(record.value);
  return values;
}

void write_all(StreamWriter& writer, const Strings& values) {
  for (const std::string& value : values) writer.write_record(value);
}

std::size_t last_ack(const Process& producer) {
  const Strings acks = split_lines(producer.out());
  return acks.empty() ? 0 : std::stoul(acks.back());
}

std::uint64_t size_unless_removed(const fs::path& file) {
  std::error_code removed;
  const std::uint64_t size = file_size(file, removed);
  return removed ? 0 : size;
}

void flip_bit(const fs::path& path, std::uint64_t byte) {
  std::fstream file{path, std::ios::in | std::ios::out | std::ios::binary};
  const int old = file.seekg(static_cast<std::streamoff>(byte)).get();
  ASSERT_TRUE(file.seekp(static_cast<std::streamoff>(byte)).put(static_cast<char>(old ^ 1)));
}

testing::AssertionResult fails_with(ErrorCode code, const std::function<void()>& call,
                                    std::string_view text) {
  try {
    call();
  } catch (const Error& error) {
    if (error.code() == code &&
        std::string_view{error.what()}.find(text) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "it failed with code " << raw(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it succeeded";
}

testing::AssertionResult complains(const Finished& result, int status, std::string_view text) {
  Strings lines = split_lines(result.err);
  std::erase_if(lines, [](const std::string& line) {
    return line.find("refuses io_uring") != std::string::npos;
  });
  if (result.status == status && lines.size() == 1 && lines[0].find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << result.status << ": " << result.err;
}

void StreamTest::salvage_in_place() {
  broker->kill();
  const Finished result = run({program("runnel"), "salvage", data(), scratch() / "new"});
  ASSERT_EQ(result.status, 0) << result.err;
  std::filesystem::remove_all(data());
  std::filesystem::rename(scratch() / "new", data());
  start_broker();
}

Strings StreamTest::broker_command() const {
  // A loopback address of its own, so that no other test can take the port during a restart.
  const pid_t pid = ::getpid();
  const std::string fresh =
      fmt::format("127.{}.{}.{}:0", 1 + (pid >> 16), (pid >> 8) & 0xff, pid & 0xff);
  return {program("broker-server"), "--data", data(), "--listen",
          address.empty() ? fresh : address};
}

void StreamTest::start_broker(const Strings& flags) {
  Strings words = broker_command();
  words.insert(words.end(), flags.begin(), flags.end());
  broker = std::make_unique<Process>(words);
  ASSERT_TRUE(eventually([&] { return broker->out().ends_with('\n') || !broker->running(); }));
  ASSERT_TRUE(broker->out().starts_with("listening on ")) << broker->err();
  address = printed_address("listening");
}

std::string StreamTest::printed_address(const std::string& service) const {
  for (const std::string& line : split_lines(broker->out())) {
    if (line.starts_with(service + " on ")) return line.substr(line.rfind(' ') + 1);
  }
  return "";
}

void StreamTest::restart_broker(const Strings& flags) {
  broker->kill();
  start_broker(flags);
}

std::vector<fs::path> StreamTest::segment_files() const {
  std::vector<fs::path> files;
  std::error_code removed_meanwhile;
  for (fs::recursive_directory_iterator entry{data()}; !removed_meanwhile && entry != end(entry);
       entry.increment(removed_meanwhile)) {
    if (entry->path().extension() == ".seg") files.push_back(entry->path());
  }
  if (removed_meanwhile) return segment_files();
  std::ranges::sort(files, {}, &fs::path::filename);
  return files;
}

std::uint64_t StreamTest::bytes_on_disk() const {
  std::uint64_t bytes = 0;
  for (const fs::path& file : segment_files()) bytes += size_unless_removed(file);
  return bytes;
}

Strings StreamTest::command(Strings arguments) const {
  arguments.insert(arguments.begin(), program("runnel"));
  arguments.insert(arguments.end(), {"--broker", address});
  return arguments;
}

StreamWriter StreamTest::writer(const WriterOptions& options, std::string_view topic) const {
  return Producer{address}.create_topic(topic, options);
}

StreamReader StreamTest::reader(const ReaderOptions& options, std::string_view topic) const {
  return Consumer{address}.open_topic(topic, options);
}

void StreamTest::store(const Strings& values, const WriterOptions& options,
                       std::string_view topic) const {
  StreamWriter out = writer(options, topic);
  write_all(out, values);
  out.close();
}

std::uint64_t StreamTest::records_passed_by(std::string_view group) const {
  std::uint64_t sum = 0;
  for (const GroupInfo& info : admin().list_groups()) {
    if (info.name != group) continue;
    for (const GroupPartition& partition : info.partitions) sum += partition.position;
  }
  return sum;
}

Strings StreamTest::stored(std::string_view topic) const {
  StreamReader in = reader({.until = Until::current_end}, topic);
  return read_all(in);
}

}  // namespace runnel::test
