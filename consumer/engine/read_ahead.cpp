#include "consumer/engine/read_ahead.h"

#include <runnel/format/segment.h>

#include <algorithm>

#include "stream/base/rare_path.h"

namespace runnel::consumer {
namespace {

// Also the bound on open files.
constexpr std::size_t max_reads = 16;
constexpr std::uint64_t max_merged_bytes = 2_MiB;
constexpr int longest_retry_shift = 8;
constexpr int retries_before_asking = 6;

const wire::Extent& extent_of(const PendingBatch& pending) { return pending.notification.extent(); }

std::uint64_t held_by(const PendingBatch& pending) { return memory_of(pending.notification); }

bool holds_memory(const PendingBatch& pending) {
  return pending.stage == PendingBatch::Stage::loading ||
         pending.stage == PendingBatch::Stage::ready;
}

bool is_drained(const PartitionState& state, const PendingBatch& pending) {
  return !state.window.paused && state.is(Ownership::held) &&
         pending.batch.first_offset < state.progress.limit;
}

}  // namespace

struct ReadAhead::Read {
  SegmentName segment;
  EventWindow window;
  /// For messages.
  std::shared_ptr<const std::filesystem::path> path;
  /// The broker has said again that its records exist.
  bool confirmed = false;
  int retries = 0;
  FilePosition start{};
  std::shared_ptr<Buffer> buffer;
  std::vector<Pick> picks;
  /// Copies, which can be worked on without the lock.
  std::vector<PendingBatch> drafts;
};

ReadAhead::ReadAhead(EventLoop& loop, Connection& connection, const ReaderOptions& options,
                     ChangedPartitions& changed, Apply apply)
    : loop_{loop},
      connection_{connection},
      budget_bytes_{options.read_ahead_bytes},
      window_{EventWindow::of(options)},
      changed_{changed},
      apply_{std::move(apply)},
      pool_{std::make_shared<BufferPool>(budget_bytes_)} {}

void ReadAhead::recount(PartitionState& state) {
  held_bytes_ -= std::exchange(state.window.held_bytes, 0);
  state.window.loaded = 0;
  if (state.is(Ownership::gone)) return;
  for (const auto& pending : state.window.queue) {
    if (pending->stage == PendingBatch::Stage::announced) break;
    // A partition that is not being read from must not use up the budget of those that are.
    if (holds_memory(*pending) && is_drained(state, *pending))
      state.window.held_bytes += held_by(*pending);
    ++state.window.loaded;
  }
  held_bytes_ += state.window.held_bytes;
}

bool ReadAhead::pick_next(const std::shared_ptr<PartitionState>& state, std::vector<Pick>& picks) {
  if (state->is(Ownership::gone) || state->window.paused ||
      (!state->is(Ownership::held) && state->window.loaded > 0) ||
      state->window.loaded >= state->window.queue.size())
    return false;
  const std::shared_ptr<PendingBatch>& pending = state->window.queue[state->window.loaded++];
  if (pending->stage == PendingBatch::Stage::announced &&
      pending->batch.first_offset < state->progress.limit) {
    state->window.held_bytes += held_by(*pending);
    held_bytes_ += held_by(*pending);
    picks.push_back({state, pending});
  }
  return true;
}

std::vector<ReadAhead::Pick> ReadAhead::choose(const PartitionStates& changed) {
  std::vector<Pick> picks;
  for (const auto& state : changed) {
    recount(*state);
    // Other partitions' unread batches must not keep the application from the one it waits for.
    if (state->window.wanted && state->window.loaded == 0) pick_next(state, picks);
    if (state->window.loaded < state->window.queue.size()) turns_.push_back(state);
  }
  // Waiting for a good part of the budget lets the batches of one flush share a read.
  if (held_bytes_ > budget_bytes_ - budget_bytes_ / 4) return picks;
  while (!turns_.empty() && held_bytes_ < budget_bytes_) {
    const std::shared_ptr<PartitionState> state = turns_.pop_front();
    if (pick_next(state, picks)) turns_.push_back(state);
  }
  return picks;
}

void ReadAhead::fill(const PartitionStates& changed) {
  std::vector<Pick> picks = choose(changed);
  const auto place = [](const Pick& pick) { return pick.pending->place(); };
  std::ranges::sort(picks, {}, place);
  for (std::size_t first = 0, end = 0; first < picks.size(); first = end) {
    auto [segment, position] = place(picks[first]);
    const std::uint64_t limit = position + max_merged_bytes;
    do {
      position += extent_of(*picks[end++].pending).num_bytes();
    } while (end < picks.size() && place(picks[end]) == std::pair{segment, position} &&
             position + extent_of(*picks[end].pending).num_bytes() <= limit);
    const auto read = std::make_shared<Read>();
    read->segment = {picks[first].state->topic->info.id, SegmentId{segment}};
    if (std::exchange(last_segment_, read->segment.id) != read->segment.id || !last_path_) {
      last_path_ = std::make_shared<std::filesystem::path>(format::segment_path(
          connection_.info().data_directory, read->segment.topic, read->segment.id));
    }
    read->path = last_path_;
    read->window = window_;
    for (const Pick& pick : std::span{picks}.subspan(first, end - first)) {
      pick.pending->stage = PendingBatch::Stage::loading;
      read->confirmed = read->confirmed || pick.state->window.rechecked == place(pick);
      read->picks.push_back(pick);
      read->drafts.push_back(*pick.pending);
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
    read->start = FilePosition{extent_of(read->drafts.front()).file_offset()};
    FilePosition end{last.file_offset() + last.num_bytes()};
    if (raw(end) - raw(read->start) >= loop_.thresholds.large_flush_bytes &&
        !connection_.info().shared_file_system) {
      read->start = FilePosition{raw(read->start) - raw(read->start) % format::block_bytes};
      end = format::next_block(end);
    }
    read->buffer = pool_->take(raw(end) - raw(read->start));
    start(read);
  }
}

void ReadAhead::start(const std::shared_ptr<Read>& read) {
  const auto done = [this, apply = apply_, read](Result<std::size_t> filled) {
    const bool missing = filled.error() != nullptr && filled.error()->code() == ErrorCode::damaged;
    std::vector<PendingBatch> drafts = check(*read, std::move(filled));
    apply([&] {
      if (!missing && may_be_from_a_bad_ring(*read, drafts)) {
        rare_path<"reader: it reads again, past the ring">();
        ++read->retries;
        return start(read);
      }
      if (!may_yet_appear(*read, drafts, missing)) return finish(read, std::move(drafts));
      rare_path<"reader: it waits for bytes from another host">();
      loop_.after(1ms * (1 << std::min(read->retries++, longest_retry_shift)),
                  [this, apply, read] { apply([&] { start(read); }); });
    });
  };
  connection_.segments().read(read->segment, read->start, read->buffer->span(), read->retries > 0,
                              done);
}

void ReadAhead::finish(const std::shared_ptr<Read>& read, std::vector<PendingBatch> drafts) {
  --reads_under_way_;
  for (std::size_t index = 0; index < drafts.size(); ++index) {
    *read->picks[index].pending = std::move(drafts[index]);
    changed_.add(read->picks[index].state);
  }
}

bool ReadAhead::may_be_from_a_bad_ring(const Read& read,
                                       const std::vector<PendingBatch>& drafts) const {
  return read.retries == 0 && !connection_.info().shared_file_system &&
         std::ranges::any_of(drafts, [](const PendingBatch& pending) {
           return pending.failure && pending.failure->code() == ErrorCode::damaged;
         });
}

// On a shared file system a notification can overtake its bytes.
bool ReadAhead::may_yet_appear(const Read& read, const std::vector<PendingBatch>& drafts,
                               bool missing) const {
  if (!connection_.info().shared_file_system) return false;
  // What is missing, or stays unreadable, was most likely deleted, which the broker can say at
  // once.
  if (!read.confirmed && (missing || read.retries >= retries_before_asking) &&
      std::ranges::all_of(drafts, [](const PendingBatch& pending) {
        return !pending.failure || pending.failure->code() == ErrorCode::damaged;
      }))
    return false;
  return std::ranges::any_of(drafts, [&](const PendingBatch& pending) {
    const bool unreadable = pending.failure && (pending.failure->code() == ErrorCode::damaged ||
                                                pending.failure->code() == ErrorCode::io_error);
    const auto waited =
        std::chrono::duration_cast<std::chrono::milliseconds>(loop_.now() - pending.announced_at);
    return unreadable && (read.retries == 0 || waited < connection_.options().visibility_timeout);
  });
}

std::vector<PendingBatch> ReadAhead::check(const Read& read, Result<std::size_t> filled) {
  std::vector<PendingBatch> drafts = read.drafts;
  const Error* const error = filled.error();
  std::string_view rest{read.buffer->data(), error == nullptr ? filled.value() : 0};
  rest.remove_prefix(
      std::min(rest.size(), extent_of(drafts.front()).file_offset() - raw(read.start)));
  for (PendingBatch& pending : drafts) {
    const format::Extent extent = from_wire(extent_of(pending));
    const std::string_view bytes = rest.substr(0, extent.num_bytes);
    rest.remove_prefix(bytes.size());
    pending.batch.memory = read.buffer;
    pending.ungranted = error != nullptr && error->code() == ErrorCode::not_granted;
    pending.failure =
        error != nullptr
            ? unreadable(pending.batch, pending.notification, *read.path, *error)
            : open_batch(pending.batch, pending.notification, bytes, *read.path, read.window);
    pending.stage = pending.failure ? PendingBatch::Stage::failed : PendingBatch::Stage::ready;
    if (pending.failure) pending.batch.memory.reset();
  }
  return drafts;
}

}  // namespace runnel::consumer
