#pragma once

#include <sys/types.h>

#include <span>

#include "stream/io/tls.h"

// The seam for the gateways' connections. A Socket pushes whatever arrives at its owner, which must
// copy it. A gateway has to choose when it reads, and into which memory, so it pulls instead.
// TCP then holds back a client that sends faster than it is served.
namespace runnel {

/// What has become of the bytes that were sent to a peer.
enum class Arrival : std::uint8_t {
  /// The peer's host has them all.
  confirmed,
  /// The peer had closed its connection before they came.
  missed,
  unknown
};

/// An accepted connection, which takes one read and one write at a time. Its handlers run on the
/// loop, and never inside a call to it. It must outlive a transfer, unless the loop has stopped.
class PulledSocket {
 public:
  virtual ~PulledSocket() = default;

  /// Gets the number of bytes that were moved, or nothing if the transfer failed or was cancelled.
  /// The end of the input counts as a failure.
  using Done = std::function<void(std::optional<std::size_t> bytes)>;
  using Parts = std::span<const std::string_view>;

  /// Does the server's part of a handshake. From then on all transfers are encrypted.
  virtual void begin_tls(const Tls& tls, Done done) = 0;
  /// Sends TLS's closing alert, and does not wait for the peer's.
  virtual void end_tls(Done done) = 0;

  /// Reads at least one byte. It fills `first` before `second`.
  virtual void read(std::span<char> first, std::span<char> second, Done done) = 0;
  /// Writes the start of `parts`: at least one byte, and at most `most_bytes`.
  virtual void write(Parts parts, std::size_t most_bytes, Done done) = 0;
  /// Writes what it can without waiting, which may be nothing, and returns how much that was.
  virtual std::size_t write_now(Parts parts) = 0;
  /// Runs `task` once there is input, its end, or a cancel(), unless the socket is destroyed first.
  virtual void when_readable(Task task) = 0;
  /// Makes the transfers that are waiting fail.
  virtual void cancel() = 0;
  /// A read then fails where it would have waited.
  virtual void stop_reading() = 0;
  /// Writes then fail, and the peer sees the end of its input.
  virtual void stop_writing() = 0;

  [[nodiscard]] virtual bool has_input() = 0;
  /// Whether the peer has closed its side, even if some of its bytes are still unread.
  [[nodiscard]] virtual bool has_hung_up() = 0;
  /// The bytes that have arrived, plus those that the peer has acked.
  [[nodiscard]] virtual std::uint64_t bytes_moved() = 0;
  /// Nothing while some of the bytes that were written are still on their way.
  [[nodiscard]] virtual std::optional<Arrival> arrival() = 0;

  [[nodiscard]] virtual Address peer() const = 0;
  [[nodiscard]] virtual Address local_address() const = 0;
  [[nodiscard]] virtual bool is_loopback() const = 0;
  /// The account of a peer on loopback, if the kernel names one.
  [[nodiscard]] virtual std::optional<uid_t> local_user() = 0;
};

/// One address that a gateway listens on. Connections wait in the kernel until they are asked for.
class Acceptor {
 public:
  virtual ~Acceptor() = default;

  using Accepted = Result<std::shared_ptr<PulledSocket>>;
  /// Takes one call at a time.
  virtual void accept(std::function<void(Accepted)> done) = 0;
  /// Frees the port. An accept() that is waiting fails.
  virtual void close() = 0;
  [[nodiscard]] virtual Address address() const = 0;
};
using Acceptors = std::vector<std::unique_ptr<Acceptor>>;

}  // namespace runnel
