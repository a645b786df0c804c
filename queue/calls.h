#pragma once

#include "stream/protocol/connection.h"

// How a client makes a call on a queue. All of it runs on the connection's loop.
namespace runnel::queue {

inline Error client_closed() { return {ErrorCode::closed, "the queue client is closed"}; }

/// The queues' server stops a moment before its broker does, and the call can then be made again.
inline bool has_lost_server(const Connection& connection, const Error* error) {
  return error != nullptr && connection.connected() &&
         error->code() == ErrorCode::broker_unavailable && error->outcome() == Outcome::unknown;
}

/// `call` must live until `done` has run.
inline void send_call(Connection& connection, const wire::QueueCallT& call, bool may_be_resent,
                      const std::function<void(Result<wire::QueueAnswerT>)>& done) {
  const auto answered = [=, &call, &connection](Result<wire::QueueAnswerT> answer) {
    if (may_be_resent && has_lost_server(connection, answer.error()))
      return send_call(connection, call, true, done);
    done(std::move(answer));
  };
  const Connection::RequestId request = connection.call<wire::QueueAnswerT>(call, answered);
  if (!may_be_resent) connection.never_resend(request);
}

}  // namespace runnel::queue
