#include "tests/sim/network.h"

#include <runnel/units.h>

namespace runnel::sim {

class Network::End final : public Socket, public std::enable_shared_from_this<End> {
 public:
  End(Scheduler& scheduler, Owner life) : owner{std::move(life)}, scheduler_{scheduler} {}

  void start(OnBytes on_bytes, OnEnd on_end) override {
    on_bytes_ = std::move(on_bytes);
    on_end_ = std::move(on_end);
    started_ = true;
    wake();
  }

  void send(std::string_view bytes, std::shared_ptr<const void> /*owner*/) override {
    const auto far = other.lock();
    if (!owner->alive || closed || !far || far->deaf) return;
    far->arriving_.append(bytes);
    far->wake();
  }

  void close() override {
    closed = true;
    stop_writing();
  }

  // There is no kernel behind this socket, so it goes on delivering.
  void limit_reads(std::size_t /*bytes*/) override {}

  void stop_writing() const {
    if (const auto far = other.lock(); far && !far->deaf) far->hang_up(false);
  }

  [[nodiscard]] std::size_t in_flight() const {
    const auto far = other.lock();
    return far ? far->arriving_.size() : 0;
  }

  std::shared_ptr<Socket> move_to(EventLoop& /*loop*/) override {
    started_ = false;
    return shared_from_this();
  }

  [[nodiscard]] std::size_t unsent_bytes() const override { return 0; }
  [[nodiscard]] std::string peer() const override { return "simulated"; }

  void hang_up(bool lose_bytes) {
    if (lose_bytes) arriving_.resize(below(arriving_.size() + 1));
    deaf = hung_up_ = true;
    wake();
  }

  Owner owner;
  std::weak_ptr<End> other;
  bool closed = false;
  bool deaf = false;

 private:
  void wake() {
    if (!started_ || std::exchange(waking_, true)) return;
    scheduler_.at(owner, up_to(one_in(50) ? 30ms : 300us),
                  [self = shared_from_this()] { self->deliver(); });
  }

  void deliver() {
    waking_ = false;
    if (closed || !started_) return;
    if (arriving_.empty()) {
      closed = hung_up_;
      if (hung_up_) on_end_({ErrorCode::broker_unavailable, "it closed the connection"});
      return;
    }
    const std::string piece =
        arriving_.substr(0, one_in(8) ? 1 + below(arriving_.size()) : arriving_.size());
    arriving_.erase(0, piece.size());
    if (!arriving_.empty() || hung_up_) wake();
    on_bytes_(piece);
  }

  Scheduler& scheduler_;
  OnBytes on_bytes_;
  OnEnd on_end_;
  bool started_ = false;
  std::string arriving_;
  bool waking_ = false;
  bool hung_up_ = false;
};

void Network::listen(Owner owner, std::uint16_t port, Accept accept) {
  listeners_[port] = {std::move(owner), std::move(accept)};
}

void Network::connect(const Owner& owner, std::uint16_t port,
                      const std::function<void(Result<std::shared_ptr<Socket>>)>& done) {
  scheduler_.at(owner, up_to(300us), [this, owner, port, done] {
    const Owner listener = listeners_[port].first;
    if (!listener || !listener->alive)
      return done(tl::unexpected{Error{ErrorCode::broker_unavailable, "Connection refused"}});
    std::erase_if(links_,
                  [](const auto& link) { return link.first->closed && link.second->closed; });
    const auto client = std::make_shared<End>(scheduler_, owner);
    const auto server = std::make_shared<End>(scheduler_, listener);
    client->other = server;
    server->other = client;
    links_.emplace_back(client, server);
    scheduler_.at(listener, up_to(300us),
                  [accept = listeners_[port].second, server] { accept(server); });
    done(std::shared_ptr<Socket>{client});
  });
}

std::size_t Network::in_flight(const Socket& socket) {
  return dynamic_cast<const End&>(socket).in_flight();
}

void Network::stop_writing(Socket& socket) { dynamic_cast<End&>(socket).stop_writing(); }

void Network::for_some(bool all, const std::function<void(End&, End&)>& fault) {
  for (const auto& [client, server] : links_) {
    if (all || one_in(2)) fault(*client, *server);
  }
}

void Network::close_orphans() {
  for_some(true, [](End& client, End& server) {
    for (End* end : {&client, &server}) {
      if (!end->owner->alive && !end->closed) end->close();
    }
  });
}

void Network::cut(bool all) {
  for_some(all, [](End& client, End& server) {
    client.hang_up(true);
    server.hang_up(true);
  });
}

void Network::lose_answers(bool all) {
  for_some(all, [](End& client, End&) { client.deaf = true; });
}

}  // namespace runnel::sim
