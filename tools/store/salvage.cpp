#include "tools/store/salvage.h"

#include <runnel/admin.h>
#include <runnel/broker_server.h>
#include <runnel/producer.h>
#include <runnel/records.h>

#include <algorithm>

#include "broker/directory/audit.h"
#include "broker/directory/cold_owner.h"
#include "broker/directory/data_directory.h"
#include "broker/maintenance/own_objects.h"
#include "broker/maintenance/segment_scan.h"
#include "stream/os/loop_thread.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"

namespace runnel::tools {
namespace {

namespace fs = std::filesystem;
using broker::TopicScan;
using Flush = std::span<const TopicScan::FoundBatch>;

/// Each header counts the batches that follow it. A first one that is missing goes unnoticed.
bool is_whole(Flush flush) { return flush.front().header.batches_after + 1U == flush.size(); }

class Salvager {
 public:
  Salvager(Disk& disk, const std::string& broker)
      : disk_{disk}, admin_{broker}, producer_{broker} {}

  void save_topic(const std::vector<fs::path>& files) {
    const TopicScan scan =
        broker::scan_topic(disk_, files, [this](const format::BatchHeader& header) {
          progress_.update(records_, bytes_ += header.batch_bytes());
        });
    notes_ = scan.unreadable;
    const std::string name = choose_name(scan);
    const bool buffered = scan.header && scan.header->buffered != 0;
    admin_.create_topic(name, {.partitions = scan.partitions,
                               .durability = buffered ? Durability::buffered : Durability::durable,
                               .compression = scan.compression});
    StreamWriter writer = producer_.open_topic(name);
    copied_ends_.assign(scan.partitions, 0);
    for (const Flush flush : in_order(scan)) {
      for (const TopicScan::FoundBatch& batch : flush)
        copy(scan.files[batch.file], batch.header, writer);
    }
    writer.close();
    progress_.clear();
    print(fmt::format("topic {}: {} records salvaged\n", quote(name), writer.committed_records()));
    for (const std::string& note : notes_) print("  " + note + '\n');
  }

 private:
  std::string choose_name(const TopicScan& scan) {
    std::string stored =
        scan.header ? std::string{scan.header->name.data(), scan.header->name_bytes} : "";
    if (!stored.empty() && names_.insert(stored).second) return stored;
    notes_.push_back(stored.empty()
                         ? "its name is not known"
                         : fmt::format("it is an older, deleted topic {}", quote(stored)));
    return "salvaged/" + scan.files[0].parent_path().filename().native();
  }

  /// Each writer's flushes by sequence, rewritten batches by offset, and those among each other by
  /// time.
  std::vector<Flush> in_order(const TopicScan& scan) {
    // Equal times stay in the order in which they are added.
    std::multimap<std::int64_t, Flush> timed;
    std::vector<std::int64_t> partition_times(scan.partitions, INT64_MIN);
    for (const TopicScan::FoundBatch& batch : scan.rewritten) {
      std::int64_t& time = partition_times[batch.header.partition];
      timed.emplace(time = std::max(time, batch.header.time_ns), Flush{&batch, 1});
    }
    std::uint64_t unconfirmed = 0;
    std::uint64_t missing = 0;
    std::uint64_t torn = 0;
    for (const auto& [id, writer] : scan.writers) {
      std::int64_t time = INT64_MIN;
      std::uint64_t next =
          writer.flushes.empty() ? writer.answered + 1 : writer.flushes.begin()->first;
      for (const auto& [sequence, batches] : writer.flushes) {
        missing += sequence - std::exchange(next, sequence + 1);
        time = std::max(time, batches.front().header.time_ns);
        if (!is_whole(batches)) {
          ++torn;
          // A flush shows whole or not at all, and nothing says that this one was committed.
          if (sequence > writer.answered) continue;
        }
        timed.emplace(time, batches);
        if (sequence <= writer.answered) continue;
        for (const auto& batch : batches) unconfirmed += batch.header.record_count;
      }
      if (writer.answered >= next) missing += writer.answered + 1 - next;
    }
    if (torn > 0) {
      notes_.push_back(fmt::format(
          "flushes that lack a batch, and are left out unless they were committed: {}", torn));
    }
    // Merging leaves gaps in the sequences too.
    if (missing > 0 && scan.rewritten.empty())
      notes_.push_back(fmt::format("flushes that are missing: {}", missing));
    if (unconfirmed > 0) {
      notes_.push_back(fmt::format(
          "records that are included, but may never have been committed: {}", unconfirmed));
    }

    std::vector<Flush> order(timed.size());
    std::ranges::transform(timed, order.begin(), [](const auto& entry) { return entry.second; });
    return order;
  }

  void copy(const fs::path& path, const format::BatchHeader& header, StreamWriter& writer) {
    const auto file = disk_.open(path);
    auto reader = file ? std::optional{SegmentReader{*file}} : std::nullopt;
    if (!reader || reader->read(header.segment, extent_of(header)))
      throw make_error(ErrorCode::io_error, "{} changed while it was being salvaged",
                       quote(path.native()));
    const format::BatchContent& content = reader->content();
    const char* at = content.records.data();
    std::uint32_t left = header.record_count;
    // A copy that a crash cut short may have the same offsets as another.
    for (const format::Run& run : content.runs) {
      Offset& end = copied_ends_[header.partition];
      for (Offset offset = run.first_offset; offset < std::min(end, run.end_offset());
           ++offset, --left)
        at = format::next_record(at);
      end = std::max(end, run.end_offset());
    }
    std::vector<Header> headers;
    for (; left > 0; --left, at = format::next_record(at)) {
      const format::StoredRecord record = format::decode_record(at);
      headers.clear();
      for (const Header each : HeadersView{record.packed_headers}) headers.push_back(each);
      writer.write_record({record.key, record.value, headers,
                           record.timestamp.value_or(header.time()), header.partition});
    }
    progress_.update(records_ += header.record_count, bytes_ += header.batch_bytes());
  }

  Disk& disk_;
  Admin admin_;
  Producer producer_;
  /// By partition: where the rewritten records that were copied end.
  std::vector<Offset> copied_ends_;
  /// The bytes are counted twice: when they are scanned and when they are copied.
  Progress progress_{"salvaged"};
  std::uint64_t records_ = 0;
  std::uint64_t bytes_ = 0;
  std::set<std::string> names_;
  std::vector<std::string> notes_;
};

}  // namespace

void salvage(const fs::path& source, const fs::path& destination,
             const fs::path& catalog_directory) {
  const auto loop = LoopThread::start(IoBackend::pwrite);
  broker::TopicFiles topics;
  broker::for_each_topic_directory(loop->disk(), source,
                                   [&](const fs::path& directory, const auto& names) {
                                     std::vector<fs::path>& files = topics.emplace_back();
                                     for (const std::string& name : names)
                                       files.push_back(directory / name);
                                   });
  print(broker::keep_own_objects(loop->disk(), source, topics));
  if (topics.empty())
    throw make_error(ErrorCode::invalid_argument, "there are no segment files under {}",
                     quote(source.native()));
  // Of two topics with one name, the one with the later segments gets it.
  std::ranges::sort(topics, std::greater{},
                    [](const auto& files) { return files.back().filename(); });

  broker::make_new_directory(destination, source);
  if (!catalog_directory.empty()) broker::make_new_directory(catalog_directory, source);
  BrokerServer server{{.data_directory = destination,
                       .catalog_directory = catalog_directory,
                       .listen = "127.0.0.1:0",
                       .token_file = broker::usable_token_file(source)}};
  const fs::path marker = destination / broker::unfinished_file;
  loop->disk().create(marker);
  loop->disk().sync_directory(destination);
  Salvager salvager{loop->disk(), server.address()};
  for (const auto& files : topics) salvager.save_topic(files);
  server.stop();
  loop->disk().remove_now(marker);
  loop->disk().sync_directory(destination);
  print(
      "Segments do not hold the following, so it is new or missing:\n"
      "  offsets, ids and commit times; the order between writers, which is now by the writers' "
      "clocks;\n"
      "  groups and their positions; retention, compaction and segment sizes; topics that had no "
      "records.\n"
      "Records that were deleted but still on disk are back.\n");
  if (fs::exists(source / broker::cold_owner_file)) {
    print(
        "The store has had a cold store. Its records are here only if you copied its objects into\n"
        "the folder 'topics' first.\n");
  }
}

}  // namespace runnel::tools
