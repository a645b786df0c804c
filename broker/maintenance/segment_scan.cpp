#include "broker/maintenance/segment_scan.h"

#include <algorithm>

#include <runnel/units.h>

#include "format/rewritten.h"

namespace runnel::broker {
namespace {

constexpr std::size_t batch_header_bytes = sizeof(format::BatchHeader);

using ReplacedParts = std::multimap<SegmentId, format::Replaced>;

class SegmentScanner {
 public:
  SegmentScanner(TopicScan& scan, ReplacedParts& replaced, std::size_t index, File& file)
      : scan_{scan}, replaced_{replaced}, index_{index}, file_{file} {}

  void run(const std::function<void(const format::BatchHeader&)>& on_batch) {
    TopicScan::FoundWriter& writer = scan_.writers[identify()];
    std::uint64_t sound_end = sizeof(format::SegmentHeader);
    const auto take = [&](const format::BatchHeader& header) {
      if (header.format_version > format::version) throw newer_version();
      on_batch(header);
      writer.answered = std::max(writer.answered, header.answered_sequence);
      if (header.record_count > 0 && reader_.read(header.segment, extent_of(header))) return true;
      const FilePosition gap{sound_end};
      if (header.position != format::next_block(gap) || !reader_.is_zeros(gap, header.position))
        note_unreadable(sound_end, raw(header.position));
      sound_end = raw(header.position) + header.batch_bytes();
      if (header.record_count == 0) {
        if (header.is_rewritten()) note_replaced(header);
        return true;
      }
      scan_.partitions = std::max<std::uint32_t>(scan_.partitions, header.partition + 1);
      if (header.compression() != Compression::none) scan_.compression = header.compression();
      if (header.is_rewritten()) {
        scan_.rewritten.push_back({index_, header, reader_.content().runs.front().first_offset});
        return true;
      }
      // A flush is written again, into a later segment, only if the earlier copy was not committed.
      std::vector<TopicScan::FoundBatch>& batches = writer.flushes[header.sequence];
      if (!batches.empty() && batches.front().file != index_) batches.clear();
      batches.push_back({index_, header});
      return true;
    };
    reader_.walk(format::first_batch_position, SegmentReader::AtDamage::search_on, take);
    // A writer that was cut off leaves the zeros that it had put ahead of itself.
    const FilePosition end{file_.size_now()};
    if (FilePosition{sound_end} == format::first_batch_position || end != format::next_block(end) ||
        !reader_.is_zeros(FilePosition{sound_end}, end))
      note_unreadable(sound_end, raw(end));
  }

 private:
  [[nodiscard]] const std::filesystem::path& path() const { return scan_.files[index_]; }

  [[nodiscard]] Error newer_version() const {
    return make_error(ErrorCode::unsupported_version, "{} was written by a newer version of Runnel",
                      quote(path().native()));
  }

  WriterId identify() {
    const auto header = reader_.header();
    if (!header) {
      if (std::filesystem::file_size(path()) > sizeof(format::SegmentHeader)) {
        scan_.unreadable.push_back(
            fmt::format("the header of {} is damaged, so its writer is not known: its records may "
                        "be out of order or repeated",
                        quote(path().native())));
      }
      return WriterId{2 * index_};  // Real ids are odd.
    }
    if (header->format_version > format::version) throw newer_version();
    scan_.header = header;
    scan_.partitions = std::max<std::uint32_t>(scan_.partitions, header->partitions);
    return header->writer;
  }

  void note_replaced(const format::BatchHeader& header) {
    const std::string list =
        file_.read_now(header.position + batch_header_bytes, header.payload_bytes);
    if (format::crc32c(list) != header.payload_crc) {
      scan_.unreadable.push_back(
          fmt::format("{} does not say all that it was copied from, so records may be repeated",
                      quote(path().native())));
      return;
    }
    for (std::size_t at = 0; at + sizeof(format::Replaced) <= list.size();
         at += sizeof(format::Replaced)) {
      const auto part = format::load<format::Replaced>(&list[at]);
      replaced_.emplace(part.segment, part);
    }
  }

  void note_unreadable(std::uint64_t first, std::uint64_t end) {
    if (first >= end) return;
    const bool looks_freed = reader_.is_zeros(
        FilePosition{first}, FilePosition{std::min(end, first + batch_header_bytes)});
    scan_.unreadable.push_back(fmt::format(
        "bytes {} to {} of {} are damaged, or were {}", first, end - 1, quote(path().native()),
        looks_freed ? "freed by retention or merging" : "never committed"));
  }

  TopicScan& scan_;
  ReplacedParts& replaced_;
  std::size_t index_;
  File& file_;
  SegmentReader reader_{file_};
};

void drop_replaced(TopicScan& scan, const ReplacedParts& replaced) {
  const auto is_replaced = [&](const auto& flush) {
    const format::BatchHeader& header = flush.second.front().header;
    const auto [first, end] = replaced.equal_range(header.segment);
    return std::any_of(first, end, [&](const auto& entry) {
      return entry.second.first <= header.position && header.position < entry.second.end;
    });
  };
  for (auto& [id, writer] : scan.writers) std::erase_if(writer.flushes, is_replaced);
}

}  // namespace

TopicScan scan_topic(Disk& disk, std::vector<std::filesystem::path> files,
                     const std::function<void(const format::BatchHeader&)>& on_batch) {
  TopicScan scan{.files = std::move(files)};
  ReplacedParts replaced;
  for (std::size_t index = 0; index < scan.files.size(); ++index) {
    if (const auto file = disk.open(scan.files[index]))
      SegmentScanner{scan, replaced, index, *file}.run(on_batch);
  }
  drop_replaced(scan, replaced);
  std::ranges::sort(scan.rewritten, {}, [](const TopicScan::FoundBatch& batch) {
    return std::pair{batch.header.partition, batch.first_offset};
  });
  return scan;
}

}  // namespace runnel::broker
