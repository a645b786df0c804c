// Produce and InitProducerId.
#include "gateway/kafka/call.h"
#include "gateway/net/transport.h"

namespace runnel::kafka {
namespace {

constexpr std::size_t max_intake_bytes = 32_MiB;
constexpr std::size_t kept_unpacking_bytes = 4_MiB;
constexpr std::size_t largest_offered_bytes = 2_MiB;
constexpr std::size_t most_failures_noted = 4096;
constexpr Version first_with_record_batches = 3;
constexpr Meanings about_a_batch{.invalid_argument = Code::invalid_record};

void check_produce(const Produce& request, Version version) {
  if (version < first_with_record_batches)
    throw Refusal{Code::unsupported_version,
                  "this client is too old: it needs Kafka 0.11's batches"};
  if (request.transaction)
    throw Refusal{Code::transactional_id_authorization_failed, "{}", no_transactions};
  if (request.acks < -1 || request.acks > 1)
    throw Refusal{Code::invalid_required_acks, "acks must be 0, 1 or all"};
}

/// One batch on its way into a partition. It refers only to what its pending answer keeps.
class Delivery {
 public:
  Delivery(Requester& requester, std::shared_ptr<PendingAnswer> pending, const std::string& name,
           Produce::Outcome& outcome, std::int32_t sequence)
      : requester_{requester},
        pending_{std::move(pending)},
        name_{name},
        outcome_{outcome},
        sequence_{sequence} {}

  [[nodiscard]] Async<> begin(std::string_view bytes) const {
    Services::Intake& intake = requester_.services.intake;
    requester_.user().require(Right::write, On::topic, name_);
    const std::shared_ptr<CachedTopic> topic = requester_.services.topics.find(name_);
    co_await topic->require(outcome_.index);
    if (bytes.size() > topic->max_batch_bytes()) {
      throw Refusal{Code::message_too_large,
                    "the batch has {} bytes, and the topic's max.message.bytes is {}", bytes.size(),
                    topic->max_batch_bytes()};
    }
    outcome_.first_offset =
        static_cast<std::int64_t>(topic->known()->info.partitions[outcome_.index].first_offset);
    while (true) {
      while (intake.bytes >= max_intake_bytes) co_await intake.room.wait();
      const Sequences::Writer writer = co_await topic->writer();
      if (!writer->write_buffer().has_room_for_bundle()) co_await async::room_for_bundle(*writer);
      Sequences& sequences = topic->sequences_of(writer);
      const std::optional<Stamp> unknown = hand_over(*topic, sequences, bytes);
      if (!unknown) co_return;
      const async::Completion<> recalled;
      sequences.recall(*unknown, outcome_.index, recalled);
      co_await recalled.result();
    }
  }

  void fail(Status status) const {
    outcome_.error = status.code;
    outcome_.message = std::move(status.message);
    // No client sends a batch again after these errors, so later batches cannot overtake it.
    if (sequence_ < 0 || status.code == Code::message_too_large ||
        status.code == Code::invalid_record || status.code == Code::topic_authorization_failed)
      return;
    // If there is no room to note the failure, the connection is closed. The client then starts
    // again with its first batch that is not acked, which keeps the order too.
    if (requester_.failed_sequences.size() == most_failures_noted)
      return requester_.transport.stop();
    std::int32_t& lowest =
        requester_.failed_sequences.try_emplace({name_, outcome_.index}, sequence_).first->second;
    lowest = std::min(lowest, sequence_);
  }

 private:
  [[nodiscard]] bool follows_a_failure() const {
    const auto& failed = requester_.failed_sequences;
    const auto found = failed.empty() ? failed.end() : failed.find({name_, outcome_.index});
    return found != failed.end() && found->second < sequence_;
  }

  /// Returns the stamp of a producer that must be recalled first, having taken nothing.
  std::optional<Stamp> hand_over(const CachedTopic& topic, Sequences& sequences,
                                 std::string_view bytes) const {
    Services::Intake& intake = requester_.services.intake;
    if (intake.unpacked.capacity() > kept_unpacking_bytes) intake.unpacked = {};
    const IncomingBatch batch{bytes, intake.unpacked};
    if (!sequences.knows(batch.stamp(), outcome_.index)) return batch.stamp();
    const std::size_t size = batch.stored_bytes();
    intake.bytes += size;
    ++pending_->uncommitted;
    const auto copy = std::make_shared<std::string>();
    const auto done = [*this, size, copy, known = topic.known(),
                       count = batch.size()](Result<Offset> first) {
      if (!first) {
        fail(status_of(first.error(), about_a_batch));
      } else {
        succeed(first.value());
        if (!copy->empty())
          requester_.services.batches.offer(*known, outcome_.index, first.value(),
                                            first.value() + count, std::move(*copy));
      }
      settle(size);
    };
    bool is_new = false;
    try {
      is_new = sequences.write(outcome_.index, batch, follows_a_failure(), done);
    } catch (...) {
      settle(size);
      throw;
    }
    if (is_new && size <= largest_offered_bytes && requester_.loop().now() < topic.followed_until)
      *copy = batch.for_consumers();
    return std::nullopt;
  }

  void succeed(Offset first) const {
    outcome_.offset = static_cast<std::int64_t>(first);
    if (!requester_.failed_sequences.empty())
      requester_.failed_sequences.erase({name_, outcome_.index});
  }

  void settle(std::size_t size) const {
    requester_.services.intake.bytes -= size;
    requester_.services.intake.room.notify_all();
    if (--pending_->uncommitted == 0) pending_->committed.notify_all();
  }

  Requester& requester_;
  std::shared_ptr<PendingAnswer> pending_;
  const std::string& name_;
  Produce::Outcome& outcome_;
  std::int32_t sequence_;
};

}  // namespace

Async<std::shared_ptr<PendingAnswer>> take(Requester& requester, const Produce& request) {
  const auto pending = std::make_shared<PendingAnswer>(
      PendingAnswer{.header = requester.header, .is_wanted = request.acks != 0});
  // Each delivery refers to its outcome, so the vectors must not grow later.
  pending->response.topics.reserve(request.topics.size());
  for (const auto& [name, partitions] : request.topics) {
    OfTopic<Produce::Outcome>& outcomes = pending->response.topics.emplace_back();
    outcomes.name = name;
    outcomes.partitions.reserve(partitions.size());
    pending->partitions += partitions.size();
    for (const Produce::Partition& partition : partitions) {
      if (requester.turn.is_over()) co_await requester.turn.give_way();
      Produce::Outcome& outcome = outcomes.partitions.emplace_back();
      outcome.index = partition.index;
      const std::string_view bytes = partition.batches.pieces.at(0).bytes;
      const Delivery delivery{requester, pending, outcomes.name, outcome, first_sequence_in(bytes)};
      try {
        check_produce(request, requester.header.version);
        co_await delivery.begin(bytes);
      } catch (const std::exception&) {
        delivery.fail(requester.current_status(about_a_batch));
      }
    }
  }
  co_return pending;
}

// Ids are random, so that nobody can guess another producer's and the gateway need not store them.
Async<InitProducerId::Response> answer(Requester& /*requester*/, const InitProducerId& request) {
  InitProducerId::Response response;
  if (request.transaction) {
    response.error = Code::transactional_id_authorization_failed;
  } else {
    response.producer = static_cast<std::int64_t>(random_id() >> 1);
  }
  co_return response;
}

}  // namespace runnel::kafka
