#include "broker/journal/journal_keeper.h"

#include "stream/base/logging.h"
#include "stream/base/rare_path.h"
#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

constexpr std::int64_t ticks_between_failed_snapshots = 30;

void require_current(const std::function<bool()>& ask) try {
  if (ask()) return;
  rare_path<"journal: a deposed leader is refused">();
  throw Error{ErrorCode::broker_unavailable, "the journal no longer takes this broker for leader"};
} catch (const Error& error) {
  throw CatalogFailure{error};
}

}  // namespace

JournalKeeper::JournalKeeper(const Config& config, EventLoop& loop, Rounds& rounds,
                             Catalog& catalog, Journal::Term& term)
    : config_{config},
      loop_{loop},
      rounds_{rounds},
      catalog_{catalog},
      journal_{*config.journal},
      term_{term},
      directory_{loop.disk(), config.data_directory, catalog.journal_place().value().id} {
  if (catalog_.journal_place().value().position != term_.position)
    throw Error{ErrorCode::io_error, "this broker's copy of the catalog has just lost commits"};
  catalog_.keep_in(*this);
  confirm();
  directory_.mark(marked_);
}

// Now and then, since a leader that is killed leaves no mark at its end.
void JournalKeeper::mark() {
  ticks_since_mark_ = 0;
  marked_ = term_.position;
  loop_.offload(
      [directory = directory_, position = marked_]() mutable { directory.mark(position); }, [] {});
}

void JournalKeeper::append(const Journal::Entry& entry) {
  require_current([&] { return journal_.append(term_.epoch, entry); });
  term_.position = entry.position;
  term_.backlog_bytes += entry.changes.size() + Journal::entry_overhead_bytes;
}

void JournalKeeper::confirm() {
  require_current([&] { return journal_.is_current(term_.epoch); });
}

void JournalKeeper::tick() {
  // Another broker may still have it.
  require_mounted(loop_.disk(), config_.data_directory);
  if (ticks_to_retry_ > 0) --ticks_to_retry_;
  ++ticks_since_mark_;
}

// So snapshots cost no more than the journal does, however large the catalog is.
bool JournalKeeper::is_snapshot_due() {
  return !snapshot_ && ticks_to_retry_ == 0 &&
         term_.backlog_bytes >= config_.thresholds.journal_bytes_per_snapshot &&
         term_.backlog_bytes >= std::uint64_t{page_bytes} * catalog_.database().page_count();
}

bool JournalKeeper::step() {
  if (is_snapshot_due()) begin_snapshot();
  if (ticks_since_mark_ > config_.ticks_per_session() && marked_ < term_.position) mark();
  if (!trim_before_) return false;
  const std::size_t most = config_.thresholds.entries_per_trim;
  std::size_t trimmed = 0;
  require_current([&] { return trimmed = journal_.trim(*trim_before_, most), true; });
  if (trimmed == most) return true;
  directory_.remove_snapshots_before(*std::exchange(trim_before_, std::nullopt));
  return false;
}

void JournalKeeper::begin_snapshot() {
  try {
    snapshot_.emplace(catalog_.database(), term_);
  } catch (const Error& error) {
    return give_up_snapshot(error);
  }
  snapshot_->path = directory_.new_snapshot(term_.position, journal_.own_layout());
  snapshot_->file = std::make_shared<ImageFile>(loop_.disk(), snapshot_->path);
  write_next_part();
}

void JournalKeeper::write_next_part() {
  Snapshot& snapshot = snapshot_.value();
  std::string part;
  try {
    part = snapshot.image.read(snapshot.written);
  } catch (const Error& error) {
    return give_up_snapshot(error);
  }
  snapshot.written += part.size();
  const bool is_last = part.empty();
  const auto failure = std::make_shared<MaybeError>();
  const DiskDone done = rounds_.in_round([this, is_last](const MaybeError& error) {
    if (error) return give_up_snapshot(*error);
    is_last ? finish_snapshot() : write_next_part();
  });
  loop_.offload(
      [file = snapshot.file, part = std::move(part), failure] {
        *failure = failure_of([&] { part.empty() ? file->finish() : file->add(part); });
      },
      [done, failure] { done(*failure); });
}

// The snapshot before this one stays, with its entries: for a standby that is a little behind, and
// in case this one is damaged.
void JournalKeeper::finish_snapshot() {
  const Snapshot& snapshot = snapshot_.value();
  require_current([&] { return journal_.note_snapshot(term_.epoch, snapshot.position); });
  rare_path<"journal: a snapshot lets it be trimmed">();
  trim_before_ = std::exchange(term_.snapshot, snapshot.position);
  term_.backlog_bytes -= snapshot.backlog_bytes;
  snapshot_.reset();
}

void JournalKeeper::give_up_snapshot(const Error& cause) {
  // The broker then makes its copy anew.
  if (cause.code() == ErrorCode::damaged) throw CatalogFailure{cause};
  log(LogLevel::error, "the journal grows, since no snapshot can be taken: {}", cause.what());
  ticks_to_retry_ = ticks_between_failed_snapshots;
  if (snapshot_) {
    loop_.disk().remove(snapshot_->path.parent_path(), {snapshot_->path.filename()},
                        [](const MaybeError&) {});
  }
  snapshot_.reset();
}

}  // namespace runnel::broker
