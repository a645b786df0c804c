#pragma once

#include "async/waiting.h"
#include "gateway/net/stalls.h"
#include "stream/io/pulled_socket.h"

namespace runnel::gateway {

/// One client's connection, with TLS or without, and the time that it is allowed.
class Transport : public async::Link {
 public:
  /// The pieces of what is to be sent. Writing takes bytes off their fronts.
  using Parts = std::span<std::string_view>;

  Transport(EventLoop& loop, std::shared_ptr<PulledSocket> socket, std::optional<Tls> tls,
            Stalls& stalls);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport() = default;

  /// Returns whether it succeeded.
  Async<bool> shake_hands();
  /// Fills `first` before `second`, and returns how many bytes came. That is 0 if the connection
  /// has ended or is overdue.
  Async<std::size_t> read(std::span<char> first, std::span<char> second = {});
  /// Sends a short message with no turn of the loop, and returns what is left for write(). A long
  /// one is left whole, so that other connections get their turns in between.
  Parts write_at_once(Parts parts);
  /// Returns whether all was sent. Other connections get a turn after each `step_bytes`.
  Async<bool> write(Parts parts, std::size_t step_bytes = SIZE_MAX);
  /// Waits at most this long for the peer to ack all that was written.
  Async<Arrival> await_arrival(Duration time);
  /// Ends the output, and discards input until the peer closes or `longest` is over. Closing with
  /// input unread would reset the connection, which could take the last answer with it.
  Async<> finish(Duration longest);

  /// Reads and writes that go on for longer than this fail.
  void allow(Duration time);
  void lift_deadline() { deadline_ = Instant::max(); }
  [[nodiscard]] bool is_overdue() const { return loop_.now() >= deadline_; }

  [[nodiscard]] EventLoop& loop() const { return loop_; }
  [[nodiscard]] Stalls& stalls() const { return stalls_; }
  [[nodiscard]] PulledSocket& socket() const { return *socket_; }
  [[nodiscard]] const std::string& peer() const { return peer_; }
  /// Whether nobody on the way can read the connection's bytes.
  [[nodiscard]] bool is_private() const { return tls_ || socket_->is_loopback(); }

  /// For a request's waits. stop() cancels it.
  async::Waiter& waiter() { return waiter_; }
  /// The same waiter, which until stop_waiting() is also cancelled if the peer hangs up.
  async::Waiter& begin_waiting();
  void stop_waiting() { is_waiting_ = false; }
  /// Ends waits and reads, and leaves an answer a short time to finish.
  void stop();
  /// Ends waits, reads and writes at once.
  void cut_off();
  [[nodiscard]] bool is_stopping() const { return last_deadline_ != Instant::max(); }

 private:
  void set_alarm(Instant time);
  void on_alarm();
  void look_for_hang_up();

  EventLoop& loop_;
  const std::shared_ptr<PulledSocket> socket_;
  const std::optional<Tls> tls_;
  Stalls& stalls_;
  const std::string peer_;
  Instant deadline_ = Instant::max();
  /// Set by stop(). No deadline is later than this.
  Instant last_deadline_ = Instant::max();
  const std::unique_ptr<Timer> alarm_;
  Instant alarm_due_ = Instant::max();
  async::Waiter waiter_;
  std::unique_ptr<Timer> next_look_;
  bool is_waiting_ = false;
  bool is_watching_ = false;
};

}  // namespace runnel::gateway
