#pragma once

#include <map>
#include <set>

#include "producer/engine/flush_committer.h"

namespace runnel::producer {

/// One writer for each topic that was used lately, shared by all who write to it. It makes missing
/// topics. Only find() and drop() are for other threads than the loop's.
class WriterCache : public std::enable_shared_from_this<WriterCache> {
 public:
  /// While anyone holds it, it is not closed to make room.
  using Writer = std::shared_ptr<FlushCommitter>;
  using Opened = std::function<void(Result<Writer>)>;
  struct Options {
    /// Each writer holds a file open, so their number has a limit.
    std::size_t max_writers = 256;
    /// A writer that has not been used for this long is closed soon afterwards.
    std::optional<Duration> idle_time;
    WriterOptions writer;
  };

  WriterCache(Connection& connection, Options options)
      : connection_{connection}, options_{std::move(options)} {}

  /// Null if the topic has no writer that can still work.
  Writer find(std::string_view topic);
  /// At the limit, it waits until another writer has committed all its records and is not in use.
  void open(const std::string& topic, Opened done);
  /// The same for a topic that is not to be made, so it can fail with topic_deleted. If the name
  /// has a writer already, `done` gets that one, even if it is for another topic of that name.
  void open(const KnownTopic& topic, Opened done);
  /// Whether a record names a partition that the writer does not know.
  static bool lacks_partition(const Writer& writer, std::span<const Record> records);
  /// Asks the broker about the writer's topic. `done` gets the same writer, or a new one if the
  /// topic has been deleted. A writer only learns that from a commit, so one that refuses records
  /// for their partition would never find out by itself.
  void renew(const Writer& writer, Opened done);
  /// Gives up a writer that has failed, which would otherwise try its records again.
  void drop(const Writer& writer, const Error& cause);
  /// Commits and closes every writer, and logs what fails.
  void close(Task done);

 private:
  struct Cached {
    Writer writer;
    Instant last_use;
  };

  struct Wanted {
    /// Absent if the topic is to be found, or made, by its name.
    std::optional<KnownTopic> topic;
    std::vector<Opened> waiting;
  };

  void open(const std::string& name, const KnownTopic* topic, Opened done);
  void open_waiting();
  bool make_room();
  void start_opening(const std::string& topic);
  void finish_opening(const std::string& topic, Result<WriterIdentity> registered);
  void close_idle();
  void retire_if_cached(const Writer& writer);
  void retire(const Writer& writer);
  void finish_retiring(const Writer& writer);
  void say_farewell(const Writer& writer);
  void forget(const Writer& writer);
  /// Runs `step` on the loop, unless the cache has ended by then.
  Task task_for(const Writer& writer, void (WriterCache::*step)(const Writer&));
  void later(Duration delay, void (WriterCache::*step)());

  Connection& connection_;
  const Options options_;
  /// All writers share one pool, so that spare memory does not grow with their number.
  const std::shared_ptr<BufferPool> pool_ =
      std::make_shared<BufferPool>(WriterOptions{}.buffer_bytes);
  std::mutex mutex_;
  /// Under the mutex.
  std::map<std::string, Cached, std::less<>> writers_;
  /// Those who wait for each topic's writer, and the topics among them that have no room yet.
  std::map<std::string, Wanted> wanted_;
  std::deque<std::string> waiting_for_room_;
  bool awaits_room_ = false;
  bool awaits_idleness_ = false;
  std::set<Writer> retiring_;
  Task closed_;
};

}  // namespace runnel::producer
