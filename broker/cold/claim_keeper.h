#pragma once

#include "broker/catalog/claim_table.h"
#include "broker/cold/claim_exchange.h"
#include "broker/log/cold_objects.h"

namespace runnel::broker {

/// Keeps the store's claim in the bucket, and lets an object be deleted only when no copy of the
/// store claims it.
///
/// Each claim has a new random name, which is in the catalog before it is in the bucket. So a
/// broker knows all claims of its own past, and S3 needs no conditional requests.
///
/// A broker replaces its claim when it starts, when it stops, each minute, when its objects change,
/// and when it finds the claim gone. So a copy that has run has a claim that no other catalog
/// knows. The one exception is an original that has not replaced its claim since a snapshot was
/// made. The snapshot's broker removes that claim as its own, and waits for the original to notice.
class ClaimKeeper {
 public:
  /// `on_cleared` runs when next_to_delete() has something new.
  ClaimKeeper(Context& context, ColdObjects& objects, Task on_cleared);

  /// A released object that no other store claimed when the bucket was last asked, a moment ago.
  std::optional<StoredObject> next_to_delete();
  /// Spares the topic's objects their own wait, but not the one that follows a start or an outage.
  void hurry(TopicKey topic);

  /// The key of the claim that should be in the bucket. Empty if there is none.
  [[nodiscard]] const std::string& key() const { return key_; }
  void found_missing(const std::string& key);
  /// The bucket cannot be reached. Copies of the store may not reach it either, so they get their
  /// time to answer anew.
  void lost_contact();
  void retry_now() { turns_.retry_now(); }
  [[nodiscard]] std::optional<Error> trouble() const {
    return turns_.trouble() ? turns_.trouble() : damaged_claim_;
  }

  void tick();
  /// Leaves a claim that no earlier snapshot knows. It commits, and blocks for a moment.
  void close();

 private:
  struct Known {
    StoredClaim claim;
    /// From this time on, no late request can put the claim back into the bucket.
    Instant settled;
    /// It was made before this start, so another broker may still count it as its own.
    bool is_inherited = false;
  };
  struct Waiting {
    StoredObject object;
    /// When the object may be deleted. The first exchange after its release sets this.
    std::optional<Instant> due{};
    bool is_shared = false;
  };
  /// An exchange, from when its claim's row is written until it has ended.
  struct Turn {
    std::shared_ptr<ClaimExchange> exchange = std::make_shared<ClaimExchange>();
    Instant began;
    std::vector<Waiting> fresh;
    std::vector<Waiting> due;
  };

  void take_released();
  [[nodiscard]] bool is_due(const Waiting& waiting) const;
  [[nodiscard]] bool is_turn_wanted() const;
  [[nodiscard]] Duration answer_time() const;
  void begin_turn();
  void prepare();
  void add_claim(ClaimExchange& exchange);
  void finish(const Result<>& result);
  void settle_claims(const Turn& turn);
  void settle_objects(Turn& turn);

  Context& context_;
  ClaimTable table_{context_.catalog};
  ColdStore& cold_ = *context_.config.cold;
  ColdObjects& objects_;
  Task on_cleared_;
  /// By key, and so oldest first.
  std::map<std::string, Known> known_;
  std::string key_;
  std::optional<Turn> turn_;
  std::vector<Waiting> waiting_;
  std::deque<StoredObject> cleared_;
  Instant cleared_until_;
  /// By this time each running copy of the store has been able to make its claim.
  std::optional<Instant> answered_by_;
  /// The longest that this broker, or an earlier one of this store, takes to replace a claim that
  /// has gone.
  Duration wait_ = answer_time();
  Chore<> turns_;
  /// Only a turn that seeks objects reads the claims of others, and so can tell that this is over.
  std::optional<Error> damaged_claim_;
  /// The ticks since the last turn began.
  std::int64_t ticks_ = 0;
  bool adopts_ = false;
  bool has_news_ = false;
  /// Whether a copy may have appeared, which the log should then name.
  bool looks_for_copies_ = true;
  bool has_named_copies_ = false;
};

}  // namespace runnel::broker
