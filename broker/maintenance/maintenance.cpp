#include <runnel/maintenance.h>

#include <map>
#include <thread>

#include "broker/catalog/flush_table.h"
#include "broker/catalog/object_table.h"
#include "broker/catalog/segment_table.h"
#include "broker/catalog/topic_table.h"
#include "broker/directory/audit.h"
#include "broker/maintenance/backup_run.h"
#include "broker/maintenance/store_view.h"
#include "stream/base/damage.h"
#include "stream/base/small_files.h"
#include "stream/io/segment_reader.h"
#include "stream/io/segments.h"

namespace runnel {
namespace broker {
namespace {

namespace fs = std::filesystem;

/// Reads every batch that a snapshot of the catalog names, but for those before `passed_over`.
class StoreChecker {
 public:
  StoreChecker(Disk& disk, fs::path root, StoreView& snapshot, const ScanCallbacks& callbacks,
               SegmentEnds passed_over = {}, SegmentFiles::OpenObject copies = {})
      : disk_{disk},
        root_{std::move(root)},
        snapshot_{snapshot},
        catalog_{snapshot.catalog()},
        files_{snapshot.segment_files(std::move(copies))},
        callbacks_{callbacks},
        passed_over_{std::move(passed_over)} {
    if (snapshot.is_live() && disk.network_file_system(root_))
      all_visible_at_ = deadline_after(ClientOptions{}.visibility_timeout);
  }

  ScanTotals run() {
    catalog_.check_integrity();
    if (!snapshot_.is_live() && !fs::exists(root_ / backup_under_way_file)) {
      for (const std::string& finding : audit_catalog(disk_, root_, catalog_)) report(finding);
    }
    const std::vector<Topic> topics = TopicTable{catalog_}.all();
    for (const Topic& topic : topics) totals_.expected_bytes += topic.stored_bytes();
    for (const Topic& topic : topics) check_topic(topic);
    return totals_;
  }

  /// Where the damage begins in each damaged segment.
  [[nodiscard]] const SegmentEnds& damage() const { return damage_; }

 private:
  void check_topic(const Topic& topic) {
    ++totals_.topics;
    std::vector<Offset> next = topic.floor.ends;
    file_segment_ = {};
    headers_checked_.clear();
    FlushTable{catalog_}.scan(topic, topic.floor.flush, [&](const StoredFlush& flush) {
      for (const PlacedExtent& placed : flush.extents) {
        const Offset expected = std::exchange(next[placed.extent.partition], placed.end_offset());
        const bool may_skip =
            topic.buffered || placed.first_offset <= topic.compacted_end(placed.extent.partition);
        if (placed.first_offset < expected || (placed.first_offset > expected && !may_skip)) {
          report(fmt::format("in partition {} of topic {}, the catalog goes from offset {} to {}",
                             placed.extent.partition, quote(topic.name), expected,
                             placed.first_offset));
        }
        check_extent(topic, flush.segment, placed);
      }
      if (callbacks_.on_progress) callbacks_.on_progress(totals_);
      return true;
    });
    for (const auto& [partition, damage] : std::exchange(open_ranges_, {}))
      report(damage.describe());
  }

  void check_extent(const Topic& topic, SegmentId segment, const PlacedExtent& placed) {
    const format::Extent& extent = placed.extent;
    totals_.records += extent.new_records;
    totals_.bytes += extent.num_bytes;
    if (const auto known = passed_over_.find(segment);
        known != passed_over_.end() && extent.file_offset + extent.num_bytes <= known->second)
      return;
    std::string why;
    try {
      why = defect_of(topic, segment, placed);
    } catch (const Error& error) {
      // An outage is not damage, so it ends the check.
      if (error.code() == ErrorCode::cold_store_unavailable ||
          error.code() == ErrorCode::broker_unavailable)
        throw;
      why = error.what();
    }
    if (why.empty()) return;
    damage_.try_emplace(segment, extent.file_offset);
    const Damage damage{topic.name,
                        extent.partition,
                        placed.first_offset,
                        placed.end_offset(),
                        snapshot_.place_of(topic.id, segment),
                        extent.file_offset,
                        why};
    const auto [range, fresh] = open_ranges_.try_emplace(extent.partition, damage);
    if (fresh) return;
    Damage& open = range->second;
    if (open.end_offset == damage.first_offset && open.path == damage.path && open.why == why) {
      open.end_offset = damage.end_offset;
    } else {
      report(std::exchange(open, damage).describe());
    }
  }

  static std::string_view defect_in(ReadableFile& file, SegmentId segment,
                                    const PlacedExtent& placed) {
    SegmentReader reader{file};
    if (const auto defect = reader.read(segment, placed.extent)) return *defect;
    return format::has_offsets(reader.content(), placed.first_offset, placed.end_offset())
               ? ""
               : format::other_offsets;
  }

  std::string defect_of(const Topic& topic, SegmentId segment, const PlacedExtent& placed) {
    const format::Extent& extent = placed.extent;
    while (true) {
      ReadableFile* const file = file_of(topic, segment);
      const std::string_view why =
          file == nullptr ? file_is_missing : defect_in(*file, segment, placed);
      if (why.empty() || std::chrono::steady_clock::now() >= all_visible_at_)
        return std::string{why};
      if (file != nullptr) file->forget_cache_now(extent.file_offset, extent.num_bytes);
      file_segment_ = {};
      std::this_thread::sleep_for(50ms);
    }
  }

  ReadableFile* file_of(const Topic& topic, SegmentId segment) {
    if (file_segment_ == segment) return file_.get();
    file_ = files_.open(topic.id, segment);
    file_segment_ = segment;
    if (file_ && headers_checked_.insert(segment).second) {
      const auto header = SegmentReader{*file_}.header();
      const fs::path path = snapshot_.place_of(topic.id, segment);
      if (header && header->format_version > format::version) {
        report(fmt::format("{} was written by a newer version of Runnel", quote(path.native())));
      } else if (!header || header->segment != segment || header->topic != topic.id) {
        report(fmt::format("the header of {} is damaged, which costs no record",
                           quote(path.native())));
      }
    }
    return file_.get();
  }

  void report(const std::string& problem) {
    snapshot_.check_still_held();
    ++totals_.problems;
    if (callbacks_.on_problem) callbacks_.on_problem(problem);
  }

  Disk& disk_;
  fs::path root_;
  StoreView& snapshot_;
  Catalog& catalog_;
  SegmentFiles files_;
  const ScanCallbacks& callbacks_;
  SegmentEnds passed_over_;
  SegmentEnds damage_;
  ScanTotals totals_;
  /// Until this time, bytes that another host wrote may not be visible here yet.
  Instant all_visible_at_;
  SegmentId file_segment_{};
  std::shared_ptr<ReadableFile> file_;
  std::set<SegmentId> headers_checked_;
  /// By partition: damage that the next batch may continue.
  std::map<std::uint32_t, Damage> open_ranges_;
};

// A broker drops the objects that have no records left soon after its start. But the store may have
// no running broker, or one of 0.2.0, which kept them.
void leave_out_dead_objects(Catalog& snapshot) {
  for (const StoredObject& object : ObjectTable{snapshot}.all()) {
    if (object.is_readable()) SegmentTable{snapshot}.drop_if_dead(object.segment);
  }
  snapshot.commit();
}

/// Runs `work` with the file seam and a snapshot, and turns whatever it throws into an Error.
ScanTotals with_snapshot(const fs::path& data_directory,
                         const std::function<ScanTotals(Disk&, StoreView&)>& work) {
  refuse_url("the data directory", data_directory);
  // Only the seam's blocking calls are used, and those need no loop.
  const auto loop = LoopThread::start(IoBackend::pwrite);
  try {
    StoreView snapshot{loop->disk(), data_directory};
    return work(loop->disk(), snapshot);
  } catch (const CatalogFailure& failure) {
    throw Error{failure.error()};
  } catch (const fs::filesystem_error& error) {
    throw file_error("use", error.path2().empty() ? error.path1() : error.path2(),
                     error.code().value());
  }
}

}  // namespace
}  // namespace broker

ScanTotals verify_store(const std::filesystem::path& data_directory,
                        const ScanCallbacks& callbacks) {
  return broker::with_snapshot(data_directory, [&](Disk& disk, broker::StoreView& snapshot) {
    return broker::StoreChecker{disk, data_directory, snapshot, callbacks}.run();
  });
}

ScanTotals back_up_store(const std::filesystem::path& data_directory,
                         const std::filesystem::path& destination, const ScanCallbacks& callbacks,
                         ColdRecords cold) {
  refuse_url("the backup's directory", destination);
  return broker::with_snapshot(data_directory, [&](Disk& disk, broker::StoreView& snapshot) {
    broker::leave_out_dead_objects(snapshot.catalog());
    broker::BackupRun run{disk, data_directory, destination, snapshot.catalog(), cold};
    ScanTotals totals;
    const Task report_progress = [&] {
      if (callbacks.on_progress) callbacks.on_progress(totals);
    };
    const std::uint64_t fetched =
        cold == ColdRecords::copied ? run.fetch_cold(snapshot.segment_files(), report_progress) : 0;
    broker::SegmentEnds passed_over = run.already_sound();
    if (cold == ColdRecords::left_out) {
      for (const broker::StoredObject& object : broker::ObjectTable{snapshot.catalog()}.all()) {
        if (object.is_readable()) passed_over[object.segment] = FilePosition{object.size};
      }
    }
    broker::StoreChecker checker{
        disk,      data_directory,         snapshot,
        callbacks, std::move(passed_over), std::bind_front(&broker::BackupRun::open_fetched, &run)};
    totals = checker.run();
    if (cold == ColdRecords::copied) broker::ObjectTable{snapshot.catalog()}.forget_all();
    totals.copied_bytes =
        fetched + run.copy_segments(snapshot.segment_files(), checker.damage(), report_progress);
    snapshot.check_still_held();
    run.finish();
    return totals;
  });
}

}  // namespace runnel
