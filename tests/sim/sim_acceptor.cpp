#include "tests/sim/sim_acceptor.h"

#include <runnel/units.h>

#include <deque>

#include "stream/base/rare_path.h"

namespace runnel::sim {
namespace {

class SimPulledSocket final : public PulledSocket,
                              public std::enable_shared_from_this<SimPulledSocket> {
 public:
  SimPulledSocket(Process& process, std::shared_ptr<Socket> socket, std::uint16_t port)
      : process_{process}, socket_{std::move(socket)}, port_{port} {
    socket_->start(
        [this](std::string_view bytes) {
          input_ += bytes;
          received_ += bytes.size();
          make_progress();
        },
        [this](const Error&) {
          has_hung_up_ = true;
          make_progress();
        });
  }
  SimPulledSocket(const SimPulledSocket&) = delete;
  SimPulledSocket& operator=(const SimPulledSocket&) = delete;
  ~SimPulledSocket() override { socket_->close(); }

  void begin_tls(const Tls& /*tls*/, Done /*done*/) override { violate("TLS is not simulated"); }
  void end_tls(Done /*done*/) override { violate("TLS is not simulated"); }

  void read(std::span<char> first, std::span<char> second, Done done) override {
    expect(!reading_ && !first.empty(), "a gateway has two reads at once, or an empty one");
    reading_ = Read{first, second, std::move(done)};
    make_progress();
  }

  void write(Parts parts, std::size_t most_bytes, Done done) override {
    expect(!writing_, "a gateway has two writes at once");
    writing_ = Write{parts, most_bytes, std::move(done)};
    make_progress();
  }

  std::size_t write_now(Parts parts) override {
    expect(!writing_, "a gateway has two writes at once");
    return can_write() ? send(parts, SIZE_MAX) : 0;
  }

  void when_readable(Task task) override {
    watchers_.push_back(std::move(task));
    make_progress();
  }

  void cancel() override {
    end(reading_, std::nullopt);
    end(writing_, std::nullopt);
    tell_watchers();
  }

  void stop_reading() override {
    is_reading_stopped_ = true;
    make_progress();
  }

  void stop_writing() override {
    is_writing_stopped_ = true;
    Network::stop_writing(*socket_);
    make_progress();
  }

  bool has_input() override { return !input_.empty(); }
  bool has_hung_up() override { return has_hung_up_ || is_reading_stopped_; }
  std::uint64_t bytes_moved() override { return received_ + sent_ - in_flight(); }
  std::optional<Arrival> arrival() override {
    if (has_hung_up_) return Arrival::unknown;
    return in_flight() == 0 ? std::optional{Arrival::confirmed} : std::nullopt;
  }
  [[nodiscard]] Address peer() const override { return {"127.0.0.1", 0}; }
  [[nodiscard]] Address local_address() const override { return {"127.0.0.1", port_}; }
  [[nodiscard]] bool is_loopback() const override { return true; }
  std::optional<uid_t> local_user() override { return std::nullopt; }

 private:
  struct Read {
    std::span<char> first;
    std::span<char> second;
    Done done;
  };
  struct Write {
    Parts parts;
    std::size_t most_bytes;
    Done done;
  };

  [[nodiscard]] std::size_t in_flight() const { return Network::in_flight(*socket_); }
  [[nodiscard]] bool can_write() const { return !has_hung_up_ && !is_writing_stopped_; }

  std::size_t send(Parts parts, std::size_t most_bytes) {
    const std::size_t room = std::min(most_bytes, window_ - std::min(window_, in_flight()));
    std::string bytes;
    for (const std::string_view part : parts) bytes += part.substr(0, room - bytes.size());
    socket_->send(bytes);
    sent_ += bytes.size();
    return bytes.size();
  }

  template <class Transfer>
  void end(std::optional<Transfer>& transfer, std::optional<std::size_t> bytes) {
    if (!transfer) return;
    process_.post([done = std::move(transfer->done), bytes] { done(bytes); });
    transfer.reset();
  }

  void later(Duration delay, Task task) {
    process_.after(delay, [weak = weak_from_this(), task = std::move(task)] {
      if (!weak.expired()) task();
    });
  }

  void tell_watchers() {
    for (Task& watcher : std::exchange(watchers_, {})) later({}, std::move(watcher));
  }

  void make_progress() {
    if (has_input() || has_hung_up()) tell_watchers();
    if (reading_ && has_input()) {
      std::size_t bytes = input_.copy(reading_->first.data(), reading_->first.size());
      bytes += input_.copy(reading_->second.data(), reading_->second.size(), bytes);
      input_.erase(0, bytes);
      end(reading_, bytes);
    }
    if (has_hung_up()) end(reading_, std::nullopt);
    if (!can_write()) end(writing_, std::nullopt);
    if (!writing_) return;
    if (const std::size_t bytes = send(writing_->parts, writing_->most_bytes); bytes > 0)
      return end(writing_, bytes);
    rare_path<"simulation: a gateway waits for its peer to read">();
    later(up_to(10ms), [this] { make_progress(); });
  }

  Process& process_;
  const std::shared_ptr<Socket> socket_;
  const std::uint16_t port_;
  /// How many bytes may be on their way to the peer.
  const std::size_t window_ = one_in(3) ? 200 + below(4_KiB) : 1_MiB;
  std::string input_;
  std::optional<Read> reading_;
  std::optional<Write> writing_;
  std::vector<Task> watchers_;
  std::uint64_t received_ = 0;
  std::uint64_t sent_ = 0;
  bool has_hung_up_ = false;
  bool is_reading_stopped_ = false;
  bool is_writing_stopped_ = false;
};

class SimAcceptor final : public Acceptor {
 public:
  SimAcceptor(Network& network, Process& process, std::uint16_t port)
      : network_{network}, process_{process}, port_{port} {
    process.listen(address(), [this](std::shared_ptr<Socket> socket) {
      backlog_.push_back(std::move(socket));
      make_progress();
    });
  }

  void accept(std::function<void(Accepted)> done) override {
    done_ = std::move(done);
    process_.post([this] { make_progress(); });
  }

  void close() override {
    is_closed_ = true;
    network_.listen(nullptr, port_, nullptr);
    process_.post([this] { make_progress(); });
  }

  [[nodiscard]] Address address() const override { return {"127.0.0.1", port_}; }

 private:
  void make_progress() {
    if (is_closed_) {
      for (const auto& socket : std::exchange(backlog_, {})) socket->close();
      if (done_)
        std::exchange(done_,
                      nullptr)(tl::unexpected{Error{ErrorCode::closed, "the port is closed"}});
    } else if (done_ && !backlog_.empty()) {
      const std::shared_ptr<PulledSocket> socket =
          std::make_shared<SimPulledSocket>(process_, std::move(backlog_.front()), port_);
      backlog_.pop_front();
      std::exchange(done_, nullptr)(socket);
    }
  }

  Network& network_;
  Process& process_;
  const std::uint16_t port_;
  std::deque<std::shared_ptr<Socket>> backlog_;
  std::function<void(Accepted)> done_;
  bool is_closed_ = false;
};

}  // namespace

Acceptors open_acceptors(Machine& machine, Process& process, std::uint16_t port) {
  Acceptors acceptors;
  acceptors.push_back(std::make_unique<SimAcceptor>(machine.network, process, port));
  return acceptors;
}

}  // namespace runnel::sim
