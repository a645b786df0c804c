#pragma once

#include "async/atomic_writer.h"
#include "queue/journal_codec.h"
#include "queue/queue_items.h"
#include "stream/base/names.h"

namespace runnel::queue {

/// The topics behind a work queue. Its group is named like the first.
struct QueueTopics {
  explicit QueueTopics(std::string_view queue)
      : items{std::string{queue_prefix}.append(queue)},
        state{std::string{"queue-state/"}.append(queue)},
        dead{std::string{dead_letter_prefix}.append(queue)} {}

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
  QueueJournal(async::Clients& clients, QueueTopics topics)
      : clients_{clients}, topics_{std::move(topics)} {}

  /// Makes the topics that are missing, and gives `replay` each stored record.
  Async<> open(std::function<void(const RecordView&)> replay);
  /// It goes into the next commit.
  void add_dead_letter(const DeadItem& dead, const StoredItem& item);
  Async<> commit(std::string_view record);
  Async<> close();

 private:
  /// In the order that the writer has them.
  enum Topic : std::uint8_t { state, dead_letters };

  async::Clients& clients_;
  QueueTopics topics_;
  std::vector<KnownTopic> known_;
  std::unique_ptr<async::AtomicWriter> writer_;
};

}  // namespace runnel::queue
