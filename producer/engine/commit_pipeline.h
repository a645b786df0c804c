#pragma once

#include <runnel/group.h>

#include <bitset>

#include "producer/engine/appender.h"
#include "producer/engine/topic_mandate.h"

namespace runnel::producer {

/// The engine behind every writer. It takes the flushes of each commit to disk, notifies the
/// broker, and deals with the answer. A commit has at most one flush for each of the pipeline's
/// topics, and may carry tags and a group's positions.
///
/// Many commits can be under way. The broker takes them in the order in which they were added, so a
/// failure is always that of the oldest one, and none behind it is stored unless it is.
///
/// A subclass supplies the commits and hears what becomes of them. All runs on the I/O thread.
class CommitPipeline : public Connection::Observer,
                       public std::enable_shared_from_this<CommitPipeline> {
 public:
  static constexpr std::size_t max_topics = 64;

  /// Marks the end of each segment and lets go of its file. Call it once all is committed.
  virtual void finish(const Task& done);
  /// Takes on a topic's new settings.
  void follow(const KnownTopic& topic);

  void on_connected() override;
  void on_push(wire::Message& message) override;

 protected:
  /// `writers` has a registered writer for each topic.
  CommitPipeline(Connection& connection, std::vector<WriterIdentity> writers);
  /// Call it once a shared_ptr owns the pipeline. An exclusive writer must have just one topic.
  void open(const WriterOptions& options);

  /// `flushes` has a packed flush, or null, for each topic. The tags go to the topic of the first
  /// flush. Under a mandate the broker may find a flush by itself, so there must be no tags then.
  void add(std::span<const std::shared_ptr<Flush>> flushes, std::vector<wire::TagT> tags = {},
           const GroupProgress* progress = nullptr);
  /// Starts all that can start. After a failure, that means trying the oldest commit again.
  void advance();
  /// Gives up the oldest commit, which has failed with Outcome::failed, and returns its first
  /// flush, or null. The next advance() goes on with the commits behind it.
  std::shared_ptr<Flush> drop_oldest();

  [[nodiscard]] Connection& connection() const { return connection_; }
  [[nodiscard]] const std::vector<WriterIdentity>& writers() const { return writers_; }
  [[nodiscard]] const Appender& appender(std::size_t topic) const { return *appenders_[topic]; }
  [[nodiscard]] std::size_t unanswered() const { return commits_.size(); }
  /// Whether the broker has yet to answer a commit that was made under a mandate.
  [[nodiscard]] bool is_ahead_of_broker() const { return mandated_ > 0; }
  /// True from a failure until the next advance().
  [[nodiscard]] bool is_stopped() const { return is_stopped_; }

 private:
  /// A call to advance() is due.
  virtual void on_progress() = 0;
  /// The broker has answered the commit of this flush, so the pipeline lets go of it.
  virtual void on_answered(const Flush& /*flush*/) {}
  /// The next commit is stored. Under a mandate, this comes before its answer. `first` is its first
  /// flush, or null. The offsets are those of its batches, by topic and then by partition.
  virtual void on_committed(const Flush* first, const std::vector<Offset>& first_offsets) = 0;
  /// The pipeline has stopped. The outcome says whether the oldest commit may be stored even so.
  /// A writer that is fenced while it has no commits hears of that here too.
  virtual void on_failure(const Error& error) = 0;
  virtual void on_altered(std::size_t topic, const TopicInfo& info) = 0;

  struct Attachments {
    std::vector<wire::TagT> tags;
    std::string group;
    std::vector<wire::Move> moves;
  };
  struct Commit {
    /// The topics for which it has a flush. The flushes themselves are with the appenders.
    std::bitset<max_topics> topics;
    /// Null for a commit of records alone.
    std::unique_ptr<Attachments> attachments;
    Connection::RequestId request = 0;
  };

  void refresh();
  void commit_under_mandate();
  [[nodiscard]] bool may_notify_next() const;
  void notify_next();
  void accept(const wire::CommittedT& answer);
  void handle_refusal(const Error& error);
  void note_append_failure(std::size_t topic, const Error& error);
  void stop(const Error& error);

  Connection& connection_;
  const std::vector<WriterIdentity> writers_;
  std::vector<std::shared_ptr<Appender>> appenders_;
  std::deque<Commit> commits_;
  /// How many of the oldest commits await their answer, and how many flushes of each topic they
  /// have.
  std::size_t notified_ = 0;
  std::vector<std::size_t> notified_flushes_;
  /// Only an exclusive writer has a mandate. `mandated_` of the oldest commits were made under it.
  std::shared_ptr<TopicMandate> mandate_;
  std::size_t mandated_ = 0;
  /// Grows with each refusal, which voids the notifications that were sent behind the refused one.
  std::uint64_t epoch_ = 0;
  /// An answer was lost, so the broker may have taken commits that it has not confirmed.
  bool is_in_doubt_ = false;
  /// A failure to store a flush. It is reported once the commits ahead of it are answered.
  std::optional<Error> append_failure_;
  bool is_stopped_ = false;
};

}  // namespace runnel::producer
