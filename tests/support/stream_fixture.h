#pragma once

#include <gmock/gmock.h>
#include <runnel/admin.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>

#include "stream/base/temporary_directory.h"
#include "tests/support/process.h"

namespace runnel::test {

using Strings = std::vector<std::string>;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// "<prefix><first>" up to but not including "<prefix><end>".
Strings numbered(std::size_t first, std::size_t end, const std::string& prefix = "record ");
std::string as_lines(const Strings& values);
Strings read_all(StreamReader& reader);
Strings read_some(StreamReader& reader, std::size_t count);
Strings values_of(const Records& records);
void write_all(StreamWriter& writer, const Strings& values);
/// The last count that `produce --print-acks` has printed.
std::size_t last_ack(const Process& producer);
/// 0 if the file is gone, as one that a running broker had a moment ago may be.
std::uint64_t size_unless_removed(const std::filesystem::path& file);
void flip_bit(const std::filesystem::path& path, std::uint64_t byte);

/// Whether `call` throws an Error with this code and with `text` in its message.
testing::AssertionResult fails_with(ErrorCode code, const std::function<void()>& call,
                                    std::string_view text = "");
/// Whether a program ended with `status` and one line on standard error that has `text` in it.
testing::AssertionResult complains(const Finished& result, int status, std::string_view text);

/// Runs broker-server on a temporary directory.
class StreamTest : public testing::Test {
 protected:
  void SetUp() override { start_broker(); }

  /// After the first start it listens on the same address again.
  void start_broker(const Strings& flags = {});
  void restart_broker(const Strings& flags = {});
  /// Kills the broker, and starts it on what `runnel salvage` makes of its segments.
  void salvage_in_place();
  [[nodiscard]] Strings broker_command() const;
  [[nodiscard]] std::string printed_address(const std::string& service) const;

  [[nodiscard]] std::filesystem::path scratch() const { return scratch_.path(); }
  [[nodiscard]] std::filesystem::path data() const { return scratch() / "data"; }
  /// Oldest first.
  [[nodiscard]] std::vector<std::filesystem::path> segment_files() const;
  /// The size of the segment files.
  [[nodiscard]] std::uint64_t bytes_on_disk() const;

  [[nodiscard]] Strings command(Strings arguments) const;
  Finished runnel(const Strings& arguments, std::string_view input = "") {
    return run(command(arguments), input);
  }

  [[nodiscard]] Admin admin() const { return Admin{address}; }
  /// For a test in which a writer gets on without its broker.
  [[nodiscard]] StreamWriter direct_writer(const WriterOptions& options) const {
    return Producer{address, {.access = Access::direct}}.create_topic("t", options);
  }
  [[nodiscard]] StreamWriter writer(const WriterOptions& options = {},
                                    std::string_view topic = "t") const;
  [[nodiscard]] StreamReader reader(const ReaderOptions& options = {.until = Until::current_end},
                                    std::string_view topic = "t") const;
  /// Writes and commits the values, with a writer of their own.
  void store(const Strings& values, const WriterOptions& options = {},
             std::string_view topic = "t") const;
  /// The sum of the group's stored positions, which is 0 before it has any.
  [[nodiscard]] std::uint64_t records_passed_by(std::string_view group) const;
  [[nodiscard]] Strings stored(std::string_view topic = "t") const;

 private:
  TemporaryDirectory scratch_{std::filesystem::temp_directory_path(), "runnel-test"};

 protected:
  std::string address;
  std::unique_ptr<Process> broker;
};

}  // namespace runnel::test
