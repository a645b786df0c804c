#pragma once

#include <deque>
#include <map>

#include "broker/directory/ballast.h"
#include "broker/log/context.h"
#include "broker/meters.h"
#include "broker/net/sessions.h"

namespace runnel::broker {

class Relay;
class BrokerState;

/// Joins the sessions to the store, in rounds that share one transaction and one sync. It runs on
/// its loop's thread and must outlive the loop's last task.
class CommitLoop final : private Rounds, private Sessions::Handler {
 public:
  /// Opens the store, or throws Error.
  CommitLoop(Config config, EventLoop& loop, Relay& relay);
  CommitLoop(const CommitLoop&) = delete;
  CommitLoop& operator=(const CommitLoop&) = delete;
  ~CommitLoop() override;

  void accept(std::shared_ptr<Socket> socket) { sessions_.accept(std::move(socket)); }
  /// Finishes the round, makes everything durable and closes the catalog, or throws Error.
  void stop();

 private:
  struct PendingFrames {
    std::string frames;
    /// The requests that wrote to the catalog.
    std::vector<std::uint64_t> writers;
    bool has_push = false;
  };
  /// An answer that waits for a sync in the background, while notifications go on.
  struct AwaitingSync {
    std::uint64_t request = 0;
    std::string frame;
    std::uint64_t writes = 0;
  };

  void push(ClientId client, wire::Message message) override;
  DiskDone in_round(DiskDone done) override;
  [[nodiscard]] bool is_connected(ClientId client) const override;
  void on_request(ClientId client, wire::EnvelopeT& request) override;
  void on_client_joined(const wire::ProofT& proof) override;
  void on_client_gone(ClientId client) override;
  bool admit(Socket& socket, const wire::ProofT& proof) override;

  [[nodiscard]] wire::StatsT stats() const;
  wire::Message answer_to(ClientId client, wire::Message& request);
  void open_state();
  void work(const Task& task);
  void guard(const Task& task);
  void finish_round();
  /// Moves to the held frames those late answers that `writes` cover.
  void release_synced(ClientId client, std::uint64_t writes);
  void release_all_synced(std::uint64_t writes);
  void send_pending();
  void fail(const Error& error);
  void tick();

  Config config_;
  EventLoop& loop_;
  Relay& relay_;
  Sessions sessions_;
  Ballast ballast_;
  CatalogDamage damage_;
  std::shared_ptr<BrokerState> state_;
  /// Why there is no store.
  MaybeError outage_;
  std::map<ClientId, PendingFrames> pending_;
  std::map<ClientId, std::deque<AwaitingSync>> awaiting_sync_;
  std::map<ClientId, wire::ClientStateT> clients_;
  Meters meters_;
  bool round_open_ = false;
  bool reopened_this_tick_ = false;
  bool stays_down_ = false;
  bool stopped_ = false;
};

}  // namespace runnel::broker
