#pragma once

#include <map>

#include "broker/directory/ballast.h"
#include "broker/journal/succession.h"
#include "broker/log/context.h"
#include "broker/meters.h"
#include "broker/net/console_desk.h"
#include "broker/net/outbox.h"
#include "stream/io/audit_log.h"

namespace runnel::broker {

class Relay;
class BrokerState;

/// Joins the sessions to the store, in rounds that share one transaction and one sync. It runs on
/// its loop's thread and must outlive the loop's last task.
class CommitLoop final : private Rounds, private Sessions::Handler {
 public:
  /// Opens the store, or throws Error. With a journal it stays closed until this broker leads.
  CommitLoop(Config config, EventLoop& loop, Relay& relay);
  CommitLoop(const CommitLoop&) = delete;
  CommitLoop& operator=(const CommitLoop&) = delete;
  ~CommitLoop() override;

  /// With a journal: leads at once if nobody does, and otherwise when it can. Throws Error for what
  /// waiting would not cure.
  void stand_by() { succession_.value().start(); }
  void accept(std::shared_ptr<Socket> socket) { sessions_.accept(std::move(socket)); }
  /// Disconnects those who came in with the store's token before.
  void change_token(const std::string& token);
  /// Finishes the round, makes everything durable and closes the catalog, or throws Error.
  void stop();

 private:
  void push(ClientId client, wire::Message message) override;
  void answer(const Asker& asker, wire::Message message) override;
  void announce(ClientId client, const Topic& topic, wire::NotificationsT batches) override;
  DiskDone in_round(DiskDone done) override;
  [[nodiscard]] bool is_connected(ClientId client) const override;
  void on_request(ClientId client, wire::EnvelopeT& request) override;
  void disconnect(ChoiceOfCallers chosen) override;
  Caller identify(const wire::HelloT& hello) override;
  void on_client_joined(const Caller& caller, const wire::ProofT& proof) override;
  void on_client_gone(ClientId client) override;
  [[nodiscard]] bool is_standing_by() const override { return succession_ && !state_; }
  bool admit(Socket& socket, const Caller& caller, const wire::ProofT& proof) override;

  [[nodiscard]] wire::StatsT stats(const User& user) const;
  [[nodiscard]] const User& user_behind(ClientId client, const wire::EnvelopeT& request) const;
  void record(AuditLog& audit, ClientId client, const wire::EnvelopeT& request,
              std::string_view deed);
  void pass_to(ClientId client, std::uint64_t request, wire::Message message);
  /// Its message is empty if the answer comes later.
  Answer answer_to(ClientId client, wire::EnvelopeT& request);
  void count_refusal(ErrorCode code);
  Outbox::Frame frame_for(ClientId client, wire::EnvelopeT& request);
  void open_state(Journal::Term* term = nullptr);
  Result<> lead(Journal::Term& term);
  void work(const Task& task);
  void guard(const Task& task);
  void finish_round();
  void send_ready();
  void fail(const Error& error);
  void tick();

  Config config_;
  EventLoop& loop_;
  Relay& relay_;
  Sessions sessions_;
  Outbox outbox_{sessions_};
  ConsoleDesk console_{std::bind_front(&CommitLoop::pass_to, this)};
  Ballast ballast_;
  CatalogDamage damage_;
  std::optional<Succession> succession_;
  std::shared_ptr<BrokerState> state_;
  /// Why there is no store.
  std::optional<Error> outage_;
  std::map<ClientId, wire::ClientStateT> clients_;
  Meters meters_;
  Verifier own_token_;
  AuditLog changes_{loop_, LogLevel::info};
  AuditLog refusals_{loop_, LogLevel::warning};
  std::vector<ChoiceOfCallers> to_disconnect_;
  std::int64_t ticks_short_of_room_ = 0;
  bool round_open_ = false;
  bool reopened_this_tick_ = false;
  bool stays_down_ = false;
  bool stopped_ = false;
};

}  // namespace runnel::broker
