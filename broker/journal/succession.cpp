#include "broker/journal/succession.h"

#include "stream/base/logging.h"
#include "stream/base/rare_path.h"

namespace runnel::broker {
namespace {

constexpr Duration follow_interval = 100ms;
constexpr Duration retry_interval = 250ms;
/// Gateways stay up through a short outage of the journal.
constexpr Duration tenure_grace = 2s;
constexpr int most_timeouts_for_opening = 64;

}  // namespace

Succession::Succession(const Config& config, EventLoop& loop, Ballast& ballast, Open open)
    : config_{config},
      loop_{loop},
      ballast_{ballast},
      open_{std::move(open)},
      follower_{std::make_shared<Follower>(config, loop.disk())},
      standing_{.reason = "standing by"},
      patience_{config.session_timeout} {}

void Succession::start() {
  const Result<> taken = take(next_step()());
  if (!taken && taken.error().code() != ErrorCode::broker_unavailable) throw Error{taken.error()};
  if (!taken) note_trouble(taken.error());
  if (!term_) step_after(follow_interval);
}

std::function<Succession::Step()> Succession::next_step() const {
  const auto patience = loop_.now() < holds_back_until_ ? std::nullopt : std::optional{patience_};
  return [follower = follower_, patience]() -> Step {
    try {
      return follower->step(patience);
    } catch (const Error& error) {
      return tl::unexpected{error};
    } catch (const std::exception& error) {
      return tl::unexpected{Error{ErrorCode::internal, error.what()}};
    }
  };
}

void Succession::step_after(Duration delay) {
  loop_.after(delay, [this] {
    if (stopped_) return;
    const auto step = std::make_shared<Step>(std::optional<Journal::Term>{});
    loop_.offload([step, work = next_step()] { *step = work(); },
                  [this, step] {
                    if (stopped_) return;
                    const Result<> taken = take(std::move(*step));
                    if (!taken) note_trouble(taken.error());
                    if (!term_) step_after(taken ? follow_interval : retry_interval);
                  });
  });
}

Result<> Succession::take(Step step) {
  if (!step) return tl::unexpected{step.error()};
  if (const std::optional<Journal::Term>& term = step.value()) return lead(*term);
  last_trouble_.clear();
  report(true, ballast_.shortage() ? "standing by, and short of room" : "standing by");
  return {};
}

Result<> Succession::lead(const Journal::Term& term) {
  const bool continues = standing_.tenure != 0 && term.epoch == last_epoch_ + 1;
  if (!continues) report(true, standing_.reason);
  last_epoch_ = term.epoch;
  Result<> opened = open_(term_.emplace(term));
  if (!opened) {
    patience_ = std::min(2 * patience_, most_timeouts_for_opening * config_.session_timeout);
    if (opened.error().code() == ErrorCode::damaged) follower_->doubt_copy();
    end_term();
    return opened;
  }
  if (continues) rare_path<"journal: a leader goes on after a failure">();
  if (!continues) standing_.tenure = ++tenures_;
  log(LogLevel::info, "this broker leads, in epoch {}", term.epoch);
  patience_ = config_.session_timeout;
  last_trouble_.clear();
  report(false, "");
  return {};
}

void Succession::end_term() {
  if (!term_) return;
  // The mark is made before the lock is released, so that the next leader finds it.
  follower_->mark(term_->position);
  config_.journal->disconnect();
  term_.reset();
}

void Succession::resign(const Error& cause) {
  end_term();
  if (cause.code() == ErrorCode::damaged) follower_->doubt_copy();
  last_trouble_ = cause.what();
  note_trouble(cause);
  step_after({});
  // After the grace the gateways stop, since another broker may lead without this one knowing.
  loop_.after(tenure_grace, [this, epoch = last_epoch_] {
    if (!term_ && last_epoch_ == epoch && !stopped_) report(true, standing_.reason);
  });
}

void Succession::note_trouble(const Error& cause) {
  if (std::exchange(last_trouble_, cause.what()) != cause.what())
    log(LogLevel::error, "{}", cause.what());
  if (cause.code() == ErrorCode::disk_full) ballast_.give_up();
  // When the journal comes back after an outage, the last leader should get the lock: it knows best
  // how far the journal came, and its gateways are still up. So a standby holds back for a moment,
  // and so does a broker with trouble of its own.
  const bool is_away = cause.code() == ErrorCode::broker_unavailable && !ballast_.shortage();
  if (!is_away || standing_.tenure == 0) holds_back_until_ = loop_.now() + 3 * retry_interval;
  report(false, is_away ? "standing by: it cannot use its journal, and its log says why"
                        : "standing by: it cannot lead, and its log says why");
}

void Succession::report(bool ends_tenure, std::string reason) {
  if (ends_tenure) standing_.tenure = 0;
  standing_.reason = std::move(reason);
  if (config_.report_standing) config_.report_standing(standing_);
}

void Succession::stop() {
  stopped_ = true;
  end_term();
}

}  // namespace runnel::broker
