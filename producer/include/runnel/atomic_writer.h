#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>
#include <runnel/format/record.h>
#include <runnel/group.h>

#include <memory>

namespace runnel {

class Client;
struct KnownTopic;
struct WriterOptions;

/// Writes to several durable topics, and commits their records together with a group's position:
/// all of it shows, or none. Nothing is committed until commit(). One thread at a time.
class AtomicWriter {
 public:
  AtomicWriter(AtomicWriter&& other) noexcept;
  AtomicWriter& operator=(AtomicWriter&& other) noexcept;
  /// Closes the writer.
  ~AtomicWriter();

  /// Throws limit_exceeded, and takes nothing, if the commit would pass 128 MiB.
  void write_record(std::string_view topic, const Record& record);
  void write_record(std::string_view topic, std::string_view value) {
    write_record(topic, Record{.value = value});
  }

  /// A bookmark is a writer's place in its source, such as a file. It is kept with the topic, for a
  /// year after it was last set, and all of the topic's writers share the names. This asks the
  /// broker for it. It is empty if there is none.
  [[nodiscard]] std::string bookmark(std::string_view name);
  /// Sets it with the next commit. That fails with `conflict` if the stored one is
  /// no longer what this writer last read or committed, so no record is written twice. A writer
  /// with bookmarks has one topic, and a name and a value have at most 4 KiB together.
  void set_bookmark(std::string_view name, std::string_view value);

  /// Commits all that was written, and `progress` if it is given. Call it on the reader's thread.
  ///
  /// If it throws with Outcome::failed, as it does for an evicted member, the records are dropped
  /// and the reader is rewound to its stored positions: carry on reading. With Outcome::unknown,
  /// call it again before anything else. That settles the same commit, whatever its argument.
  void commit(GroupProgress progress = {});
  /// Begins that commit and returns. Call commit() next, which does not wait once the I/O thread
  /// has called `when_ready`. Leave the reader alone in between.
  void begin_commit(GroupProgress progress, std::function<void()> when_ready);
  /// Drops all that was written since the last commit. See StreamReader::rewind().
  void abort();
  /// Drops what is uncommitted, and tells the broker that this writer is done.
  /// Throws timed_out after `timeout`, and is closed all the same.
  void close(std::chrono::nanoseconds timeout = no_timeout);

 private:
  friend class Producer;
  AtomicWriter(std::shared_ptr<Client> client, std::vector<KnownTopic> topics,
               const WriterOptions& options);
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
