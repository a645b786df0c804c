#include "tools/commands/following.h"

#include <poll.h>
#include <runnel/producer.h>

#include "stream/base/environment.h"
#include "stream/protocol/store_tie.h"
#include "tools/cli/line_reader.h"
#include "tools/follow/follower.h"
#include "tools/follow/lookout.h"

namespace runnel::tools {
namespace {

constexpr int idle_pause_ms = 50;
constexpr int longest_retry_pause_ms = 2000;

/// An open file can be read to its end even if it is removed, so the follower keeps many open.
void allow_many_open_files() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

/// Commits the files' new lines together with how far that is in each.
class Shipper final : follow::Bookmarks {
 public:
  Shipper(Target target, const Following& following, const LineFormat& format)
      : target_{std::move(target)},
        following_{following},
        format_{format},
        follower_{{following.files, following.source.empty() ? host_name() : following.source,
                   following.bad_lines},
                  *this,
                  say},
        lookout_{following.files} {
    // It tries again for ever, and notices an interrupt between the tries.
    target_.client.reconnect_timeout =
        std::min<std::chrono::milliseconds>(target_.client.reconnect_timeout, 5s);
  }

  void run() {
    while (!interrupted()) {
      try {
        if (!writer_) open();
        ship();
      } catch (const Error& error) {
        recover_from(error);
      }
    }
    // All that it has read is committed, or will be read again, so it need not wait for the broker.
    if (writer_) std::ignore = attempt([&] { writer_->close(5s); });
  }

  [[nodiscard]] bool has_started() const { return has_started_; }
  [[nodiscard]] std::uint64_t committed_records() const { return committed_; }

 private:
  std::string get(const std::string& name) override { return writer_->bookmark(name); }
  void set(const std::string& name, const std::string& value) override {
    writer_->set_bookmark(name, value);
  }

  /// Whether waiting can help. A wrong token, a deleted topic or a new store needs a person.
  [[nodiscard]] bool may_pass(const Error& error) const {
    using enum ErrorCode;
    constexpr std::array passing{broker_unavailable, timed_out, disk_full,      io_error, closed,
                                 limit_exceeded,     evicted,   segment_sealed, internal};
    // Of several brokers, the one that has the right store may come back.
    const bool has_one_broker = target_.broker.find(',') == std::string::npos;
    if (has_one_broker && std::string_view{error.what()}.find(another_store) != std::string::npos)
      return false;
    return std::ranges::count(passing, error.code()) > 0;
  }

  void open() {
    if (!producer_) producer_.emplace(target_.broker, target_.client);
    writer_ = producer_->open_atomic({following_.topic}, following_.writer);
    has_started_ = true;
    follower_.resume();
  }

  void ship() {
    written_ = 0;
    follower_.keep(lookout_.relieve());
    const bool has_more = follower_.look(std::chrono::steady_clock::now(),
                                         [this](const follow::Line& line) { write(line); });
    commit();
    if (std::exchange(trouble_, std::nullopt)) say("shipping again");
    retry_pause_ms_ = idle_pause_ms;
    committed_ += written_;
    if (written_ > 0 && following_.writer.on_commit) following_.writer.on_commit(committed_);
    if (!has_more) ::poll(nullptr, 0, idle_pause_ms);
  }

  void write(const follow::Line& line) {
    if (line.is_first && format_.is_text()) check_text_file(line.text, false);
    parser_.clear();
    std::optional<Record> record = parser_.parse(line.text);
    if (!record) return;
    if (!line.matched_name.empty()) {
      headers_.assign(record->headers.begin(), record->headers.end());
      headers_.push_back({"file", line.matched_name});
      record->headers = headers_;
    }
    writer_->write_record(following_.topic, *record);
    ++written_;
  }

  void commit() {
    for (;;) {
      const Result<> committed = attempt([&] { writer_->commit(); });
      if (committed) return;
      if (committed.error().outcome() != Outcome::unknown || !may_pass(committed.error()) ||
          interrupted())
        throw Error{committed.error()};
      wait_out(committed.error());
    }
  }

  void recover_from(const Error& error) {
    if (writer_ && error.code() == ErrorCode::conflict) {
      say("another run has shipped some of these lines, so this one carries on behind them");
      writer_->abort();
      follower_.resume();
      return;
    }
    if (!may_pass(error)) throw Error{error};
    wait_out(error);
    // The stored places tell what has been committed, whatever has become of this writer.
    if (writer_) std::ignore = attempt([&] { writer_->close(1s); });
    writer_.reset();
  }

  void wait_out(const Error& error) {
    if (std::exchange(trouble_, error.code()) != error.code())
      say(fmt::format("{}; the follower keeps trying", error.what()));
    if (!interrupted()) ::poll(nullptr, 0, retry_pause_ms_);
    retry_pause_ms_ = std::min(2 * retry_pause_ms_, longest_retry_pause_ms);
  }

  Target target_;
  const Following& following_;
  const LineFormat& format_;
  follow::Follower follower_;
  follow::Lookout lookout_;
  std::optional<Producer> producer_;
  std::optional<AtomicWriter> writer_;
  LineParser parser_{format_};
  std::vector<Header> headers_;
  /// What it has last said that it waits out.
  std::optional<ErrorCode> trouble_;
  int retry_pause_ms_ = idle_pause_ms;
  bool has_started_ = false;
  std::uint64_t written_ = 0;
  std::uint64_t committed_ = 0;
};

}  // namespace

int follow_files(const Target& target, const Following& following, const LineFormat& format) {
  allow_many_open_files();
  Shipper shipper{target, following, format};
  catch_interrupts();
  try {
    shipper.run();
    return 0;
  } catch (const Error& error) {
    if (!shipper.has_started()) throw;
    say(fmt::format("{}; records known to be committed: {}", error.what(),
                    shipper.committed_records()));
    return 1;
  }
}

}  // namespace runnel::tools
