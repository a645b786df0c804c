#pragma once

#include "gateway/http/exchange.h"
#include "gateway/net/visitors.h"

namespace runnel::gateway {

/// Throws access_denied unless the user may make this request. `name` is the one in its path.
using Rule = void (*)(const KnownUser& user, const std::string& name);
/// For a route that asks the broker for everything in its caller's name, or needs no right.
inline void left_to_the_broker(const KnownUser& /*user*/, const std::string& /*name*/) {}
template <Right Needed>
void on_topic(const KnownUser& user, const std::string& name) {
  user.require(Needed, On::topic, name);
}
inline void to_monitor(const KnownUser& user, const std::string& /*name*/) {
  user.require_monitor();
}

/// One request of one user. If the user loses its token or its right meanwhile, the request's
/// waits are cancelled, and check() throws.
class Visit final : public Visitor {
 public:
  /// Throws Refusal unless the user may begin.
  Visit(Visitors& all, Exchange& exchange, Credential credential, Rule rule, std::string name);
  ~Visit() override { exchange_.count_bytes({}); }

  void check() const {
    if (refusal_) throw Refusal{*refusal_};
  }
  [[nodiscard]] bool has_no_token() const { return credential().fingerprint.empty(); }
  /// Waits until the user is within its bytes a second. Throws Refusal if that is further off than
  /// `patience`. Call it with no share of the memory in hand, since others would wait for that
  /// share.
  Async<> keep_pace(Duration patience);
  /// Waits in the same way, and returns a lock that holds the user's other reads back.
  Async<async::Mutex::Lock> take_turn(Duration patience);

 private:
  void on_change_of_user() override;
  /// Returns whether it may go on.
  bool judge();
  void refuse(unsigned status, const std::string& why);

  Exchange& exchange_;
  const Rule rule_;
  const std::string name_;
  std::optional<Refusal> refusal_;
};

}  // namespace runnel::gateway
