#pragma once

#include "gateway/journal_codec.h"
#include "gateway/queue_items.h"

namespace runnel::gateway {

inline constexpr std::string_view queue_prefix = "queues/";

/// The topics behind a work queue. Its group is named like the first.
struct QueueTopics {
  explicit QueueTopics(std::string_view queue)
      : items{std::string{queue_prefix}.append(queue)},
        state{std::string{"queue-state/"}.append(queue)},
        dead{std::string{"dead-letters/"}.append(queue)} {}

  std::string items;
  std::string state;
  std::string dead;
};

/// After such an error the commit is known not to be stored, and the journal can go on.
inline bool is_refusal_of_full_disk(const Error& error) {
  return error.code() == ErrorCode::disk_full && error.outcome() == Outcome::failed;
}

/// The topics of a queue's state and of its dead letters, which are committed together.
class QueueJournal {
 public:
  QueueJournal(Clients& clients, QueueTopics topics);

  void replay(const std::function<void(const RecordView&)>& take) const;
  /// It goes into the next commit.
  void add_dead_letter(const Delivery& last, const StoredItem& item);
  void commit(std::string_view record);
  /// Asks the broker, which costs less than a commit that fails.
  [[nodiscard]] bool may_have_room() const { return !storage_trouble(clients_.admin); }

 private:
  Clients& clients_;
  QueueTopics topics_;
  AtomicWriter writer_;
};

}  // namespace runnel::gateway
