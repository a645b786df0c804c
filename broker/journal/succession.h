#pragma once

#include "broker/directory/ballast.h"
#include "broker/journal/follower.h"

namespace runnel::broker {

/// Moves a broker between standing by and leading. It runs on the broker's thread, and leaves the
/// following to a helper, so that a standby answers at once while the journal does not.
class Succession {
 public:
  /// Opens the store for a term, which lasts until resign() or stop().
  using Open = std::function<Result<>(Journal::Term&)>;

  Succession(const Config& config, EventLoop& loop, Ballast& ballast, Open open);

  /// Takes the first step on this thread. Throws what waiting would not cure.
  void start();
  /// Ends the term, after the store has failed and has been closed.
  void resign(const Error& cause);
  void stop();

  /// What a client is told while this broker stands by. The client has not shown its token yet, so
  /// the details are only in the log.
  [[nodiscard]] Error refusal() const {
    return {ErrorCode::broker_unavailable, "the broker is " + standing_.reason};
  }

 private:
  using Step = Result<std::optional<Journal::Term>>;

  [[nodiscard]] std::function<Step()> next_step() const;
  void step_after(Duration delay);
  Result<> take(Step step);
  Result<> lead(const Journal::Term& term);
  void end_term();
  void note_trouble(const Error& cause);
  void report(bool ends_tenure, std::string reason);

  const Config& config_;
  EventLoop& loop_;
  Ballast& ballast_;
  Open open_;
  /// A step that is under way on the helper thread keeps it alive.
  std::shared_ptr<Follower> follower_;
  std::optional<Journal::Term> term_;
  Standing standing_;
  std::uint64_t tenures_ = 0;
  std::uint64_t last_epoch_ = 0;
  /// How long opening the store may take. It doubles whenever that was not enough.
  Duration patience_;
  /// Until this time the broker leaves the lead to others.
  Instant holds_back_until_;
  std::string last_trouble_;
  bool stopped_ = false;
};

}  // namespace runnel::broker
