#pragma once

#include <runnel/error.h>

namespace runnel::producer {

/// The one rule for whether a commit that failed may be stored all the same. It may have been sent
/// several times, so one lost answer leaves a doubt that most later refusals do not clear.
class CommitDoubt {
 public:
  /// Takes the failure of one more try, and returns whether there is a doubt after it.
  bool remains_after(const Error& failure) {
    in_doubt_ = !proves_not_committed(failure.code()) &&
                (in_doubt_ || failure.outcome() == Outcome::unknown);
    return in_doubt_;
  }
  /// All that was sent has had its true answer.
  void clear() { in_doubt_ = false; }

 private:
  // The broker gives these only after it has looked for an earlier answer to the same commit.
  // Others, such as disk_full, can also come from a broker that never saw the request.
  static bool proves_not_committed(ErrorCode code) {
    return code == ErrorCode::evicted || code == ErrorCode::conflict ||
           code == ErrorCode::topic_deleted || code == ErrorCode::segment_sealed ||
           code == ErrorCode::fenced;
  }

  bool in_doubt_ = false;
};

}  // namespace runnel::producer
