#pragma once

#include <sys/types.h>

#include "async/memory_budget.h"
#include "gateway/http/response.h"
#include "stream/io/pulled_socket.h"

namespace runnel::gateway {

/// The client did not take what was sent, so nothing more can be said to it.
struct Disconnected : std::exception {};

/// One request and its answer. Each call that waits does so within a limit.
class Exchange {
 public:
  virtual ~Exchange() = default;

  [[nodiscard]] virtual std::string_view method() const = 0;
  /// The path and the query.
  [[nodiscard]] virtual std::string_view target() const = 0;
  /// Empty if there is none.
  [[nodiscard]] virtual std::string_view header(std::string_view name) const = 0;
  /// The account that owns the client's socket. Nothing unless a process on this host has that
  /// socket open.
  [[nodiscard]] virtual std::optional<uid_t> local_user() const = 0;
  /// HOST:PORT.
  [[nodiscard]] virtual const std::string& peer() const = 0;
  /// `counter` hears of the bytes of the body and of the answer, unless it is empty.
  virtual void count_bytes(std::function<void(std::size_t)> counter) = 0;
  /// The connection is one too many, and was let in only to be told so.
  [[nodiscard]] virtual bool is_past_the_limit() const = 0;

  /// The body is read only when this is called, so that a request can be refused first. `memory`
  /// grows as it arrives. Throws Refusal, or broker_unavailable if there is no memory for it.
  virtual Async<std::string> read_body(async::MemoryBudget::Share& memory) = 0;

  // These throw Disconnected, and send no body for HEAD.

  /// It sends nothing if an answer has begun.
  virtual Async<> respond(Response response) = 0;
  /// Begins an answer whose length is not known. If it is never ended, the client can tell.
  virtual Async<> begin_stream(std::string_view type) = 0;
  virtual Async<> stream(std::string_view bytes) = 0;
  virtual Async<> end_stream() = 0;
  /// Gives the client the whole time limit again, which a stream with no end needs.
  virtual void renew_time_for_answer() = 0;

  /// Waits until the client's host has confirmed all that was sent, and says whether it did.
  virtual Async<Arrival> await_arrival() = 0;
  /// For a long wait. It is cancelled when the client hangs up, or the server stops.
  virtual async::Waiter& waiter() = 0;
};

}  // namespace runnel::gateway
