#include "consumer/read_ahead.h"

#include <runnel/format/segment.h>

#include <algorithm>

#include "stream/damage.h"
#include "stream/rare_path.h"

namespace runnel::consumer {
namespace {

// Also the bound on open files.
constexpr std::size_t max_reads = 16;
constexpr std::uint64_t max_merged_bytes = 2_MiB;
constexpr int longest_retry_shift = 8;
constexpr int retries_before_asking = 6;

const wire::Extent& extent_of(const Entry& entry) { return entry.notification.extent(); }

bool holds_memory(const Entry& entry) {
  return entry.state == Entry::State::loading || entry.state == Entry::State::ready;
}

bool is_drained(const Lane& lane, const Entry& entry) {
  return !lane.paused && !lane.revoked && entry.batch.first_offset < lane.limit;
}

void mark_failed(Entry& entry, ErrorCode code, const std::filesystem::path& path,
                 std::string_view why) {
  entry.state = Entry::State::failed;
  const Damage damage{entry.batch.partition->topic,
                      entry.batch.partition->index,
                      entry.notification.first_offset(),
                      entry.notification.end_offset(),
                      path,
                      FilePosition{extent_of(entry).file_offset()},
                      std::string{why}};
  entry.failure = Error{code, damage.describe()};
}

}  // namespace

struct ReadAhead::Read {
  SegmentName segment;
  /// For messages.
  std::filesystem::path path;
  /// The broker has said again that its records exist.
  bool confirmed = false;
  int retries = 0;
  std::shared_ptr<Buffer> buffer;
  std::vector<Pick> picks;
  /// Copies, which can be worked on without the lock.
  std::vector<Entry> drafts;
};

ReadAhead::ReadAhead(EventLoop& loop, Connection& connection, std::uint64_t budget_bytes,
                     ChangedLanes& changed, Apply apply)
    : loop_{loop},
      connection_{connection},
      budget_bytes_{budget_bytes},
      changed_{changed},
      apply_{std::move(apply)},
      pool_{std::make_shared<BufferPool>(budget_bytes)} {}

void ReadAhead::recount(Lane& lane) {
  held_bytes_ -= std::exchange(lane.held_bytes, 0);
  lane.loaded = 0;
  if (lane.gone) return;
  for (const auto& entry : lane.queue) {
    if (entry->state == Entry::State::announced) break;
    // A lane that is not being read from must not use up the budget of those that are.
    if (holds_memory(*entry) && is_drained(lane, *entry))
      lane.held_bytes += extent_of(*entry).num_bytes();
    ++lane.loaded;
  }
  held_bytes_ += lane.held_bytes;
}

bool ReadAhead::pick_next(const std::shared_ptr<Lane>& lane, std::vector<Pick>& picks) {
  if (lane->gone || lane->paused || (lane->revoked && lane->loaded > 0) ||
      lane->loaded >= lane->queue.size())
    return false;
  const std::shared_ptr<Entry>& entry = lane->queue[lane->loaded++];
  if (entry->state == Entry::State::announced && entry->batch.first_offset < lane->limit) {
    lane->held_bytes += extent_of(*entry).num_bytes();
    held_bytes_ += extent_of(*entry).num_bytes();
    picks.push_back({lane, entry});
  }
  return true;
}

std::vector<ReadAhead::Pick> ReadAhead::choose(const Lanes& changed) {
  std::vector<Pick> picks;
  for (const auto& lane : changed) {
    recount(*lane);
    // Other partitions' unread batches must not keep the application from the one it waits for.
    if (lane->wanted && lane->loaded == 0) pick_next(lane, picks);
    if (lane->loaded < lane->queue.size()) turns_.push_back(lane);
  }
  // Waiting for a good part of the budget lets the batches of one flush share a read.
  if (held_bytes_ > budget_bytes_ - budget_bytes_ / 4) return picks;
  while (!turns_.empty() && held_bytes_ < budget_bytes_) {
    const std::shared_ptr<Lane> lane = turns_.pop_front();
    if (pick_next(lane, picks)) turns_.push_back(lane);
  }
  return picks;
}

void ReadAhead::fill(const Lanes& changed) {
  std::vector<Pick> picks = choose(changed);
  const auto place = [](const Pick& pick) {
    return std::pair{pick.entry->notification.segment(), extent_of(*pick.entry).file_offset()};
  };
  std::ranges::sort(picks, {}, place);
  for (std::size_t first = 0, end = 0; first < picks.size(); first = end) {
    auto [segment, position] = place(picks[first]);
    const std::uint64_t limit = position + max_merged_bytes;
    do {
      position += extent_of(*picks[end++].entry).num_bytes();
    } while (end < picks.size() && place(picks[end]) == std::pair{segment, position} &&
             position + extent_of(*picks[end].entry).num_bytes() <= limit);
    const auto read = std::make_shared<Read>();
    read->segment = {picks[first].lane->topic->info.id, SegmentId{segment}};
    read->path = format::segment_path(connection_.info().data_directory, read->segment.topic,
                                      read->segment.id);
    for (const Pick& pick : std::span{picks}.subspan(first, end - first)) {
      pick.entry->state = Entry::State::loading;
      read->confirmed = read->confirmed || pick.lane->rechecked == pick.lane->delivered;
      read->picks.push_back(pick);
      read->drafts.push_back(*pick.entry);
    }
    waiting_.push_back(read);
  }
  start_waiting();
}

void ReadAhead::start_waiting() {
  for (; !waiting_.empty() && reads_under_way_ < max_reads; waiting_.pop_front()) {
    ++reads_under_way_;
    const std::shared_ptr<Read> read = waiting_.front();
    const wire::Extent& last = extent_of(read->drafts.back());
    read->buffer = pool_->take(last.file_offset() + last.num_bytes() -
                               extent_of(read->drafts.front()).file_offset());
    start(read);
  }
}

void ReadAhead::start(const std::shared_ptr<Read>& read) {
  const auto done = [this, apply = apply_, read](Result<std::size_t> filled) {
    const bool missing = filled.error() != nullptr && filled.error()->code() == ErrorCode::damaged;
    std::vector<Entry> drafts = check(*read, std::move(filled));
    apply([&] {
      if (!may_yet_appear(*read, drafts, missing)) return finish(read, std::move(drafts));
      rare_path<"reader: it waits for bytes from another host">();
      loop_.after(1ms * (1 << std::min(read->retries++, longest_retry_shift)),
                  [this, apply, read] { apply([&] { start(read); }); });
    });
  };
  connection_.segments().read(read->segment,
                              FilePosition{extent_of(read->drafts.front()).file_offset()},
                              read->buffer->span(), read->retries > 0, done);
}

void ReadAhead::finish(const std::shared_ptr<Read>& read, std::vector<Entry> drafts) {
  --reads_under_way_;
  for (std::size_t index = 0; index < drafts.size(); ++index) {
    *read->picks[index].entry = std::move(drafts[index]);
    changed_.add(read->picks[index].lane);
  }
}

// On a shared file system a notification can overtake its bytes.
bool ReadAhead::may_yet_appear(const Read& read, const std::vector<Entry>& drafts,
                               bool missing) const {
  if (!connection_.info().shared_file_system) return false;
  // What is missing, or stays unreadable, was most likely deleted, which the broker can say at
  // once.
  if (!read.confirmed && (missing || read.retries >= retries_before_asking) &&
      std::ranges::all_of(drafts, [](const Entry& entry) {
        return !entry.failure || entry.failure->code() == ErrorCode::damaged;
      }))
    return false;
  return std::ranges::any_of(drafts, [&](const Entry& entry) {
    const bool unreadable = entry.failure && (entry.failure->code() == ErrorCode::damaged ||
                                              entry.failure->code() == ErrorCode::io_error);
    const auto waited =
        std::chrono::duration_cast<std::chrono::milliseconds>(loop_.now() - entry.announced_at);
    return unreadable && (read.retries == 0 || waited < connection_.options().visibility_timeout);
  });
}

std::vector<Entry> ReadAhead::check(const Read& read, Result<std::size_t> filled) {
  std::vector<Entry> drafts = read.drafts;
  const Error* const error = filled.error();
  std::string_view rest{read.buffer->data(), error == nullptr ? filled.value() : 0};
  for (Entry& entry : drafts) {
    const format::Extent extent = from_wire(extent_of(entry));
    const std::string_view bytes = rest.substr(0, extent.num_bytes);
    rest.remove_prefix(bytes.size());
    entry.ungranted = error != nullptr && error->code() == ErrorCode::not_granted;
    if (error != nullptr) {
      mark_failed(entry, error->code(), read.path, error->what());
    } else if (const auto defect =
                   format::check_batch(bytes, SegmentId{entry.notification.segment()}, extent)) {
      mark_failed(
          entry,
          defect == format::newer_batch ? ErrorCode::unsupported_version : ErrorCode::damaged,
          read.path, *defect);
    } else {
      Batch& batch = entry.batch;
      const Offset wanted = std::exchange(batch.first_offset, entry.notification.first_offset());
      batch.memory = read.buffer;
      batch.next = bytes.data() + sizeof(format::BatchHeader);
      batch.time = Timestamp{
          std::chrono::nanoseconds{format::load<format::BatchHeader>(bytes.data()).time_ns}};
      while (batch.first_offset < wanted) batch.pop_front();
      entry.state = Entry::State::ready;
    }
  }
  return drafts;
}

}  // namespace runnel::consumer
