#pragma once

#include "consumer/engine/discovery.h"
#include "consumer/engine/record_cursor.h"
#include "stream/client.h"

namespace runnel::consumer {

/// What StreamReader and BrokerConsumer share: a client, a fetcher on it, and the calls that wait
/// for the broker.
class ReaderSession {
 public:
  ReaderSession(std::string_view broker, const ClientOptions& client, const ReaderOptions& options,
                Fetcher::Mode mode);
  ReaderSession(const ReaderSession&) = delete;
  ReaderSession& operator=(const ReaderSession&) = delete;
  ~ReaderSession();

  /// Throws `closed` after close().
  RecordCursor& cursor() {
    if (closed_) throw Error{ErrorCode::closed, "the reader is closed"};
    return *cursor_;
  }
  Client& client() { return client_; }

  /// Claims the subscriber's id, and takes up the patterns that are stored under it.
  void resume_subscriber();
  /// These take a topic or a pattern.
  void subscribe(std::string_view topic, std::optional<From> from = {});
  void unsubscribe(const std::string& topic);
  std::vector<std::string> patterns();
  void store_positions(Duration timeout = no_timeout);
  void close(Duration timeout = no_timeout);

 private:
  [[nodiscard]] bool is_named() const { return !cursor_->fetcher().options().subscriber.empty(); }
  void add_pattern(const std::string& pattern, From from);
  void leave(const std::function<bool(const Subscription&)>& chosen,
             Instant deadline = Instant::max());
  void await(const std::function<void(const Fetcher::Done&)>& start,
             Instant deadline = Instant::max()) {
    client_.loop().await<void>(start, deadline);
  }

  Client client_;
  std::shared_ptr<RecordCursor> cursor_;
  std::shared_ptr<Discovery> discovery_;
  bool closed_ = false;
  bool last_ack_timed_out_ = false;
};

}  // namespace runnel::consumer
