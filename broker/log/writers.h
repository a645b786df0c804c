#pragma once

#include "broker/log/topics.h"

namespace runnel::broker {

/// Who is writing, and into which segments.
class Writers {
 public:
  Writers(Context& context, Topics& topics);
  /// `end_mandate` runs before a writer loses a segment that it may still be using.
  void end_mandates_with(std::function<Result<>(Writer&)> end_mandate) {
    end_mandate_ = std::move(end_mandate);
  }

  void add(ClientId client, const User& user, Topic& topic, const wire::RegisterProducerT& request);
  /// `abandoned` says that the writer gave up records that it had not committed.
  void close(ClientId client, TopicKey topic, WriterId id, bool abandoned);
  /// Throws bad_notification unless the writer is this client's and this topic's.
  Writer& at(ClientId client, TopicKey topic, WriterId id);
  Writer& known(WriterId id) { return writers_.at(id); }
  /// Throws if the topic has a mandate that cannot be ended.
  void end_mandate_of(const Topic& topic);

  void end_tagging_of_others(const Writer& writer);

  SegmentId open_segment(Writer& writer);
  /// Null if the segment is sealed.
  OpenSegment* find_segment(SegmentId id);
  /// Takes no more flushes for the segment, and tells its writer, unless a mandate cannot be ended.
  void seal(SegmentId id);
  /// Seals the writer's segments before `current`, since it never goes back to them.
  void seal_before(Writer& writer, SegmentId current);
  /// Call it after each commit. It tidies the files of the segments whose seals are now durable.
  void committed();
  /// Fails the next flush of the writer of this segment, if it is still open.
  void report_failure(SegmentId id, const Error& error);
  /// Throws if the writer is fenced. It also throws, once, the error that report_failure() was
  /// given.
  void check_failure(const Writer& writer);
  [[nodiscard]] bool has_failure(const Writer& writer) const {
    return failures_.contains(writer.id);
  }

  [[nodiscard]] std::unordered_map<ClientId, std::uint32_t> count_by_client() const;
  [[nodiscard]] std::set<ClientId> clients_of(TopicKey topic) const;

  /// When the broker gave up on the writer that has been away the longest. Zero if there is none.
  [[nodiscard]] Timestamp first_loss() const {
    return lost_.empty() ? Timestamp{} : lost_.begin()->first;
  }

  /// Gives up on writers whose client stays away or may no longer write, and takes back those that
  /// return.
  void tick();

 private:
  struct SealedSegment {
    OpenSegment segment;
    UserId user{};
  };

  static void count_out(Topic& topic);
  void topic_deleted(const Topic& topic);
  void refuse_rival(const Topic& topic, bool exclusive) const;
  void check_take_over(const User& user, const Topic& topic) const;
  [[nodiscard]] bool has_lost_its_right(const Writer& writer) const;
  void fence(Topic& topic, Writer& writer);
  void seal_without_mandate(SegmentId id);
  void tidy(const SealedSegment& sealed);
  void seal_all(Writer& writer);
  void give_up(Writer& writer);
  void take_back(Writer& writer);
  void forget(Writer& writer);

  Context& context_;
  Topics& topics_;
  std::function<Result<>(Writer&)> end_mandate_;
  std::unordered_map<WriterId, Writer> writers_;
  /// The writers that were given up on or fenced, oldest first.
  std::set<std::pair<Timestamp, WriterId>> lost_;
  std::unordered_map<SegmentId, OpenSegment> segments_;
  std::vector<SealedSegment> newly_sealed_;
  std::unordered_map<WriterId, std::int64_t> ticks_away_;
  std::unordered_map<WriterId, Error> failures_;
};

}  // namespace runnel::broker
