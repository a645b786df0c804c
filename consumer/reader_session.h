#pragma once

#include "consumer/outlet.h"
#include "stream/client.h"

namespace runnel::consumer {

/// What StreamReader and BrokerConsumer share: a client, a feed on it, and the calls that wait for
/// the broker.
class ReaderSession {
 public:
  ReaderSession(std::string_view broker, const ClientOptions& client, const ReaderOptions& options,
                Feed::Mode mode);
  ReaderSession(const ReaderSession&) = delete;
  ReaderSession& operator=(const ReaderSession&) = delete;
  ~ReaderSession();

  /// Throws `closed` after close().
  Outlet& outlet() {
    if (closed_) throw Error{ErrorCode::closed, "the reader is closed"};
    return *outlet_;
  }
  Client& client() { return client_; }

  void subscribe(std::string_view topic, std::optional<From> from = {});
  /// With no topic, from all of them.
  void unsubscribe(const std::optional<std::string>& topic);
  void store_positions();
  void close();

 private:
  Client client_;
  std::shared_ptr<Outlet> outlet_;
  bool closed_ = false;
};

}  // namespace runnel::consumer
