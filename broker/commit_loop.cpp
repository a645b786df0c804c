#include "broker/commit_loop.h"

#include "broker/broker_state.h"
#include "broker/net/relay.h"
#include "broker/rules.h"
#include "stream/base/logging.h"
#include "stream/base/names.h"
#include "stream/protocol/credentials.h"
#include "stream/protocol/trouble.h"

namespace runnel::broker {
namespace {

constexpr std::size_t max_listed_clients = 10'000;

/// Runs `task`, and returns the error if it failed in a way that leaves the store unusable.
Result<> attempt_on_store(const Task& task) {
  try {
    task();
    return {};
  } catch (const CatalogFailure& failure) {
    return tl::unexpected{failure.error()};
  } catch (const Error& error) {
    return tl::unexpected{error};
  } catch (const std::exception& error) {
    return tl::unexpected{make_error(ErrorCode::internal, "{}{}", bug_prefix, error.what())};
  }
}

}  // namespace

CommitLoop::CommitLoop(Config config, EventLoop& loop, Relay& relay)
    : config_{std::move(config)},
      loop_{loop},
      relay_{relay},
      sessions_{config_, *this},
      ballast_{loop.disk(), config_.catalog_directory, config_.thresholds.ballast_bytes},
      own_token_{verifier_of(config_.token)} {
  if (config_.journal) {
    succession_.emplace(config_, loop_, ballast_, std::bind_front(&CommitLoop::lead, this));
  } else {
    open_state();
  }
  if (outage_) throw Error{*outage_};
  ballast_.try_to_hold();
  try {
    ballast_.require();
  } catch (const Error& shortage) {
    log(LogLevel::warning, "{}", shortage.what());
  }
  work([] {});
  loop_.after(config_.tick(), [this] { tick(); });
}

CommitLoop::~CommitLoop() = default;

void CommitLoop::open_state(Journal::Term* term) {
  if (stays_down_) return;
  const auto open = [&] {
    state_ = std::make_shared<BrokerState>(config_, loop_, static_cast<Rounds&>(*this),
                                           relay_.permits(), ballast_, damage_, term);
  };
  outage_ = error_of(attempt_on_store(open));
  if (outage_ && outage_->code() == ErrorCode::disk_full && term == nullptr) {
    ballast_.give_up();
    outage_ = error_of(attempt_on_store(open));
  }
}

Result<> CommitLoop::lead(Journal::Term& term) {
  // The copy has been checked since.
  damage_ = {};
  stays_down_ = false;
  open_state(&term);
  if (!outage_) {
    outage_ = error_of(attempt_on_store([this] {
      if (config_.claim_directory) config_.claim_directory(config_);
      own_token_ = verifier_of(config_.token);
      config_.journal->set_patience(config_.session_timeout);
    }));
  }
  if (outage_) state_.reset();
  work([] {});
  return as_result(outage_);
}

void CommitLoop::guard(const Task& task) {
  if (!state_) return;
  const std::size_t fenced = damage_.unwritable.size();
  const Result<> result = attempt_on_store(task);
  if (result) return;
  if (result.error().code() == ErrorCode::damaged) {
    damage_.cause = result.error();
    // Damage that no one topic accounts for would only be met again.
    stays_down_ = damage_.unwritable.size() == fenced;
  }
  fail(result.error());
}

void CommitLoop::work(const Task& task) {
  guard(task);
  // The loop runs this after the other requests that have already arrived.
  if (!std::exchange(round_open_, true)) loop_.post([this] { finish_round(); });
}

void CommitLoop::finish_round() {
  for (const ChoiceOfCallers& chosen : std::exchange(to_disconnect_, {})) {
    relay_.disconnect(chosen);
    sessions_.close_those_of(chosen);
  }
  round_open_ = false;
  bool more = false;
  guard([&] {
    state_->serve_takes();
    state_->commit();
    more = state_->notify_readers();
    send_ready();
    more = state_->do_chores() || more;
    send_ready();
    // A push that a chore has made may wait for that chore's writes.
    if (!outbox_.is_empty() && !state_->catalog().is_committed()) more = true;
  });
  if (more) work([] {});
}

void CommitLoop::send_ready() {
  relay_.permits().appends.note_synced(state_->catalog().synced());
  for (const Instant arrival : outbox_.send_ready(state_->catalog().synced()))
    meters_.commit_answered(loop_.now() - arrival);
}

void CommitLoop::push(ClientId client, wire::Message message) {
  // Recovery seals segments before anyone is connected.
  if (!is_connected(client)) return;
  outbox_.add(client, {.bytes = wire::encode(0, std::move(message)),
                       .after = state_->catalog().last(Sync::before_telling),
                       .is_push = true});
}

void CommitLoop::answer(const Asker& asker, wire::Message message) {
  if (asker.request == 0) return;
  if (const auto* const failure = message.AsFailure()) count_refusal(from_wire(*failure).code());
  outbox_.add(asker.client, {.bytes = wire::encode(asker.request, std::move(message)),
                             .after = state_->catalog().last(Sync::before_telling)});
}

void CommitLoop::announce(ClientId client, const Topic& topic, wire::NotificationsT batches) {
  outbox_.add(client, {.bytes = wire::encode(0, wire::wrap(std::move(batches))),
                       .after = topic.head_point,
                       .order = Order::loose,
                       .is_push = true});
}

DiskDone CommitLoop::in_round(DiskDone done) {
  return [this, store = std::weak_ptr{state_}, done = std::move(done)](const Result<>& result) {
    if (!store.expired()) work([&] { done(result); });
  };
}

bool CommitLoop::is_connected(ClientId client) const { return sessions_.is_connected(client); }

void CommitLoop::disconnect(ChoiceOfCallers chosen) { to_disconnect_.push_back(std::move(chosen)); }

void CommitLoop::change_token(const std::string& token) {
  own_token_ = verifier_of(token);
  disconnect([current = own_token_.fingerprint](const Caller& caller) {
    return caller.user == admin_id && caller.token.fingerprint != current;
  });
  work([] {});
}

Caller CommitLoop::identify(const wire::HelloT& hello) {
  if (succession_ && !state_) throw succession_->refusal();
  if (hello.user.empty()) return {admin_id, std::string{admin_name}, own_token_};
  if (!state_) throw Error{ErrorCode::broker_unavailable, "the broker cannot use its store now"};
  const User* const user = state_->users().find(hello.user);
  const Verifier* const token = user != nullptr ? user->find_token(hello.fingerprint) : nullptr;
  if (token == nullptr) throw wrong_token();
  return {user->id, user->name, *token, user->max_connections, user->max_bytes_per_second};
}

bool CommitLoop::admit(Socket& socket, const Caller& caller, const wire::ProofT& proof) {
  if (proof.purpose == wire::Purpose::Files) {
    relay_.take_over(socket, caller, proof);
    return false;
  }
  if (outage_) throw Error{*outage_};
  return true;
}

void CommitLoop::on_client_joined(const Caller& caller, const wire::ProofT& proof) {
  state_->users().enter(ClientId{proof.client}, caller.user);
  if (proof.purpose == wire::Purpose::Relayed) relay_.permits().enter(ClientId{proof.client});
  clients_[ClientId{proof.client}] = {
      .id = proof.client,
      .address = sessions_.peer(ClientId{proof.client}),
      .relayed = proof.purpose == wire::Purpose::Relayed,
      .connected_at_ns = loop_.wall_time().time_since_epoch().count(),
      .user = caller.name,
      .name = escape(proof.name.substr(0, max_client_name_bytes)),
      .host = escape(proof.host.substr(0, max_client_name_bytes)),
      .pid = proof.pid};
}

wire::StatsT CommitLoop::stats(const User& user) const {
  wire::StatsT stats = meters_.report();
  if (damage_.cause) stats.trouble = damage_.cause->what();
  if (ballast_.shortage()) stats.trouble = ballast_.shortage()->what();
  stats.connections = clients_.size();
  stats.refused_connections = sessions_.refusals();
  for (const auto& [id, client] : clients_) {
    if (stats.clients.size() < max_listed_clients)
      stats.clients.push_back(std::make_unique<wire::ClientStateT>(client));
  }
  state_->add_to(stats);
  if (user.sees_all_topics()) return stats;
  withhold_topic(stats.trouble);
  withhold_topic(stats.rewriting_trouble);
  if (stats.cold) withhold_topic(stats.cold->trouble);
  return stats;
}

const User& CommitLoop::user_behind(ClientId client, const wire::EnvelopeT& request) const {
  const User* user = state_->users().of(client);
  if (user != nullptr && request.behalf) {
    user->require_admin("act for others");
    user = state_->users().find(request.behalf->user);
  }
  if (user == nullptr) throw wrong_token();
  return *user;
}

void CommitLoop::record(AuditLog& audit, ClientId client, const wire::EnvelopeT& request,
                        std::string_view deed) {
  const wire::ClientStateT& sender = clients_.at(client);
  if (request.behalf && sender.user == admin_name)
    return audit.add(request.behalf->user, request.behalf->address, deed);
  audit.add(sender.user, sender.address, deed);
}

void CommitLoop::pass_to(ClientId client, std::uint64_t request, wire::Message message) {
  outbox_.add(client, {.bytes = wire::encode(request, std::move(message))});
}

Answer CommitLoop::answer_to(ClientId client, wire::EnvelopeT& request) try {
  const User& user = user_behind(client, request);
  authorize(user, request.body, state_->topics(), config_);
  if (request.body.AsGetStats() != nullptr) return state_->once_durable(wire::wrap(stats(user)));
  if (request.body.AsConsoleLink() != nullptr)
    return {wire::wrap(console_.new_link(sessions_.caller(client)))};
  if (const auto* const console = request.body.AsServeConsole()) {
    console_.serve(client, *console);
    return {wire::wrap(wire::DoneT{})};
  }
  const std::string change = config_.log_changes ? change_in(request.body, state_->topics()) : "";
  const SyncPoint writes = state_->catalog().last(Sync::none);
  Answer answer = state_->handle({client, request.request}, user, request.body);
  if (!change.empty() &&
      (state_->catalog().last(Sync::none) > writes || request.body.AsEvictMember() != nullptr))
    record(changes_, client, request, change);
  if (auto* const group = answer.message.AsGroup()) {
    for (const auto& reader : group->readers) {
      const auto known = clients_.find(ClientId{reader->client->id});
      if (known != clients_.end()) *reader->client = known->second;
    }
  }
  return answer;
} catch (const Error& error) {
  if (error.code() == ErrorCode::access_denied)
    record(refusals_, client, request, fmt::format("was refused: {}", error.what()));
  return state_->once_durable(wire::wrap(to_wire(error)));
}

void CommitLoop::count_refusal(ErrorCode code) {
  // Asking after a topic, a group or a user is how clients learn that there is none.
  if (code != ErrorCode::unknown_topic && code != ErrorCode::unknown_group &&
      code != ErrorCode::unknown_user && code != ErrorCode::not_fetched)
    meters_.request_refused();
}

Outbox::Frame CommitLoop::frame_for(ClientId client, wire::EnvelopeT& request) {
  const Catalog& catalog = state_->catalog();
  const SyncPoint before = catalog.last(Sync::none);
  const Instant arrival = loop_.now();
  Answer answer = answer_to(client, request);
  Outbox::Frame frame{.after = answer.after, .order = answer.order};
  if (catalog.last(Sync::none) > before) frame.writing_request = request.request;
  if (answer.message.AsCommitted() != nullptr) frame.commit_arrival = arrival;
  if (const auto* const failure = answer.message.AsFailure())
    count_refusal(from_wire(*failure).code());
  if (request.request == 0 || answer.message.type == wire::Body::NONE) return frame;
  frame.bytes = wire::encode(request.request, std::move(answer.message));
  if (frame.bytes.size() > wire::max_frame_bytes) {
    const Error too_large{ErrorCode::limit_exceeded,
                          "the answer is over the limit of 16 MiB for a message"};
    frame.bytes = wire::encode(request.request, wire::wrap(to_wire(too_large)));
  }
  return frame;
}

void CommitLoop::on_request(ClientId client, wire::EnvelopeT& request) {
  work([&] {
    try {
      Outbox::Frame frame = frame_for(client, request);
      if (!frame.bytes.empty()) outbox_.add(client, std::move(frame));
    } catch (...) {
      // The catalog has failed, and this request is to hear of it.
      outbox_.add(client, {.writing_request = request.request});
      throw;
    }
  });
}

void CommitLoop::on_client_gone(ClientId client) {
  outbox_.forget(client);
  relay_.permits().leave(client);
  clients_.erase(client);
  console_.client_gone(client);
  work([&] { state_->client_gone(client); });
}

// A commit that failed can still be in the log. So the broker does what a restart would: it
// forgets all that is in memory, and clients reconnect to whatever the catalog turns out to hold.
// Requests that only read get no answer, and so are sent again.
void CommitLoop::fail(const Error& error) {
  rare_path<"catalog: it fails, and is opened anew">();
  log(LogLevel::error, "{}", error.what());
  // With the ballast gone there is room for what just failed, so its client simply sends it again.
  if (error.code() == ErrorCode::disk_full && !ballast_.shortage()) {
    rare_path<"catalog: the ballast makes room">();
    outbox_.clear();
  }
  // The next leader can answer, once this one's journal or disk has failed.
  if (succession_ &&
      (error.code() == ErrorCode::broker_unavailable || error.code() == ErrorCode::io_error))
    outbox_.clear();
  outbox_.fail(to_wire(with_outcome(error, Outcome::unknown)));
  sessions_.close_all();
  relay_.permits().clear();
  clients_.clear();
  console_.clear();
  meters_.catalog_failed();
  state_.reset();
  outage_ = error;
  if (error.code() == ErrorCode::disk_full) ballast_.give_up();
  if (succession_) {
    relay_.disconnect([](const Caller&) { return true; });
    return succession_->resign(error);
  }
  // At once the first time, and then only with each tick, so that a lasting fault does not spin.
  if (!stopped_ && !std::exchange(reopened_this_tick_, true)) open_state();
}

void CommitLoop::tick() {
  if (stopped_) return;
  loop_.after(config_.tick(), [this] { tick(); });
  reopened_this_tick_ = false;
  sessions_.tick();
  if (!state_ && !succession_) open_state();
  ballast_.try_to_hold();
  work([this] { state_->tick(); });
  ticks_short_of_room_ = state_ && ballast_.shortage() ? ticks_short_of_room_ + 1 : 0;
  // It cannot tell whether a standby would do better. If none does, it leads again in a moment.
  if (succession_ && ticks_short_of_room_ > config_.ticks_per_session()) {
    fail(make_error(ErrorCode::broker_unavailable,
                    "this broker offers the lead to others, since {}",
                    ballast_.shortage().value().what()));
  }
}

void CommitLoop::stop() {
  stopped_ = true;
  if (is_standing_by()) outage_.reset();
  guard([this] {
    state_->catalog().require(Sync::with_commit);
    state_->commit();
    send_ready();
    state_->close();
  });
  sessions_.close_all();
  state_.reset();
  if (succession_) succession_->stop();
  const std::optional<Error> failure =
      std::exchange(outage_, Error{ErrorCode::broker_unavailable, "the broker is stopping"});
  if (failure) throw Error{*failure};
}

}  // namespace runnel::broker
