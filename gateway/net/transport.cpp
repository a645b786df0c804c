#include "gateway/net/transport.h"

#include <runnel/units.h>

namespace runnel::gateway {
namespace {

constexpr auto longest_silence_at_the_end = 2s;
constexpr auto time_after_a_stop = 5s;
constexpr std::size_t most_bytes_at_once = 4_KiB;

/// Suspends a coroutine until the transfer that `start` begins is done. It resumes the coroutine
/// from the socket's own handler, which saves a turn of the loop.
template <class Start>
class Transfer : public std::suspend_always {
 public:
  explicit Transfer(const Start& start) : start_{&start} {}
  void await_suspend(std::coroutine_handle<> caller) {
    (*start_)([this, caller](std::optional<std::size_t> bytes) {
      bytes_ = bytes;
      caller.resume();
    });
  }
  // NOLINTNEXTLINE(modernize-use-nodiscard): a caller need not care how a transfer has ended.
  std::optional<std::size_t> await_resume() const { return bytes_; }

 private:
  const Start* start_;
  std::optional<std::size_t> bytes_;
};

template <class Start>
Transfer<Start> transfer(const Start& start) {
  return Transfer<Start>{start};
}

Transport::Parts without_first(Transport::Parts parts, std::size_t bytes) {
  for (; !parts.empty() && bytes >= parts.front().size(); parts = parts.subspan(1))
    bytes -= parts.front().size();
  if (!parts.empty()) parts.front().remove_prefix(bytes);
  return parts;
}

}  // namespace

Transport::Transport(EventLoop& loop, std::shared_ptr<PulledSocket> socket, std::optional<Tls> tls,
                     Stalls& stalls)
    : loop_{loop},
      socket_{std::move(socket)},
      tls_{std::move(tls)},
      stalls_{stalls},
      peer_{socket_->peer().to_string()},
      alarm_{loop.make_timer([this] { on_alarm(); })} {}

Async<bool> Transport::shake_hands() {
  if (!tls_) co_return true;
  const auto start = [this](PulledSocket::Done done) {
    socket_->begin_tls(*tls_, std::move(done));
  };
  const std::optional<std::size_t> shaken = co_await transfer(start);
  co_return shaken.has_value();
}

Async<std::size_t> Transport::read(std::span<char> first, std::span<char> second) {
  const auto start = [&](PulledSocket::Done done) {
    socket_->read(first, second, std::move(done));
  };
  const std::optional<std::size_t> bytes = co_await transfer(start);
  co_return bytes.value_or(0);
}

Transport::Parts Transport::write_at_once(Parts parts) {
  std::size_t bytes = 0;
  for (const std::string_view part : parts) bytes += part.size();
  return without_first(parts, bytes > most_bytes_at_once ? 0 : socket_->write_now(parts));
}

Async<bool> Transport::write(Parts parts, std::size_t step_bytes) {
  const Stalls::Watch watch{*this};
  const auto start = [&](PulledSocket::Done done) {
    socket_->write(parts, step_bytes, std::move(done));
  };
  while (!parts.empty()) {
    const std::optional<std::size_t> bytes = co_await transfer(start);
    if (!bytes) co_return false;
    parts = without_first(parts, *bytes);
  }
  co_return true;
}

Async<Arrival> Transport::await_arrival(Duration time) {
  const Instant deadline = loop_.deadline_after(time);
  const auto sleeper = std::make_shared<async::Waiter>();
  // The client's next request brings the ack, and must not wait for the end of a pause.
  socket_->when_readable([sleeper] { sleeper->wake(); });
  for (Duration pause = 50us;; pause = std::min<Duration>(2 * pause, 5ms)) {
    if (const std::optional<Arrival> arrival = socket_->arrival()) co_return *arrival;
    if (loop_.now() >= std::min(deadline, last_deadline_)) co_return Arrival::unknown;
    co_await sleeper->sleep_for(pause);
  }
}

Async<> Transport::finish(Duration longest) {
  const Instant deadline = loop_.deadline_after(longest);
  if (tls_) {
    allow(longest_silence_at_the_end);
    const auto start = [this](PulledSocket::Done done) { socket_->end_tls(std::move(done)); };
    co_await transfer(start);
  }
  socket_->stop_writing();
  static thread_local std::array<char, 64_KiB> unwanted;
  for (std::size_t bytes = 1; bytes > 0 && loop_.now() < std::min(deadline, last_deadline_);) {
    allow(std::min<Duration>(longest_silence_at_the_end, longest));
    bytes = co_await read(unwanted);
  }
}

// Most deadlines are lifted in time, so the alarm is moved only if it would come too late.
void Transport::allow(Duration time) {
  deadline_ = std::min(loop_.deadline_after(time), last_deadline_);
  if (deadline_ < alarm_due_) set_alarm(deadline_);
}

void Transport::set_alarm(Instant time) {
  alarm_due_ = time;
  if (time != Instant::max()) alarm_->set(time);
}

void Transport::on_alarm() {
  if (!is_overdue()) return set_alarm(deadline_);
  socket_->cancel();
  // No transfer may have been waiting just now, so the next one is cancelled by another alarm.
  set_alarm(loop_.deadline_after(100ms));
}

async::Waiter& Transport::begin_waiting() {
  is_waiting_ = true;
  if (std::exchange(is_watching_, true)) return waiter_;
  if (socket_->has_input()) {
    // Bytes that the client has sent ahead keep the socket readable, so a hang-up is polled for.
    if (!next_look_) next_look_ = loop_.make_timer([this] { look_for_hang_up(); });
    next_look_->set(loop_.deadline_after(250ms));
  } else {
    socket_->when_readable([this] { look_for_hang_up(); });
  }
  return waiter_;
}

void Transport::look_for_hang_up() {
  is_watching_ = false;
  if (!is_waiting_) return;
  if (socket_->has_hung_up()) {
    waiter_.cancel();
  } else {
    begin_waiting();
  }
}

void Transport::stop() {
  last_deadline_ = loop_.deadline_after(time_after_a_stop);
  if (deadline_ != Instant::max()) allow(deadline_ - loop_.now());
  waiter_.cancel();
  socket_->stop_reading();
}

void Transport::cut_off() {
  stop();
  socket_->stop_writing();
}

}  // namespace runnel::gateway
