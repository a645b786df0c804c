#include "broker/journal/journal_keeper.h"

#include "broker/catalog/journal_table.h"
#include "stream/base/logging.h"
#include "stream/base/random.h"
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
      directory_{loop.disk(), config.data_directory, JournalTable{catalog}.place().value().id} {
  if (JournalTable{catalog_}.place().value().position != term_.position)
    throw Error{ErrorCode::io_error, "this broker's copy of the catalog has just lost commits"};
  changes_.start_recording();
  catalog_.keep_in(*this);
  confirm();
  directory_.mark(marked_);
}

// A leader marks its progress now and then, because one that is killed leaves no mark at its end.
void JournalKeeper::mark() {
  ticks_since_mark_ = 0;
  marked_ = term_.position;
  loop_.offload(
      [directory = directory_, position = marked_]() mutable { directory.mark(position); }, [] {});
}

// The journal gets a transaction before SQLite commits it, so this copy is never ahead of the
// journal.
bool JournalKeeper::keep_changes() {
  if (!changes_.any()) return false;
  Journal::Entry entry{.position = term_.position + 1, .stamp = random_id()};
  JournalTable{catalog_}.advance(entry.position, entry.stamp);
  entry.changes = changes_.take();
  require_current([&] { return journal_.append(term_.epoch, entry); });
  term_.position = entry.position;
  term_.backlog_bytes += entry.changes.size() + Journal::entry_overhead_bytes;
  return true;
}

void JournalKeeper::confirm() {
  require_current([&] { return journal_.is_current(term_.epoch); });
}

void JournalKeeper::tick() {
  // A leader that has lost the shared file system resigns, since another broker may still have it.
  require_mounted(loop_.disk(), config_.data_directory);
  if (ticks_to_retry_ > 0) --ticks_to_retry_;
  ++ticks_since_mark_;
}

// A snapshot waits until the entries since the last one are as large as the catalog. So snapshots
// never cost more than the journal does.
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
  require_current([&] {
    trimmed = journal_.trim(*trim_before_, most);
    return true;
  });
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
  snapshot_->path = directory_.new_snapshot(term_.position);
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
  const DiskDone done = rounds_.in_round([this, is_last](const Result<>& written) {
    if (!written) {
      give_up_snapshot(written.error());
    } else if (is_last) {
      finish_snapshot();
    } else {
      write_next_part();
    }
  });
  loop_.offload_attempt(
      [file = snapshot.file, part = std::move(part)] {
        if (part.empty()) {
          file->finish();
        } else {
          file->add(part);
        }
      },
      done);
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
  // Damage ends the term, after which the broker makes its copy anew.
  if (cause.code() == ErrorCode::damaged) throw CatalogFailure{cause};
  log(LogLevel::error, "the journal grows, since no snapshot can be taken: {}", cause.what());
  ticks_to_retry_ = ticks_between_failed_snapshots;
  if (snapshot_) {
    loop_.disk().remove(snapshot_->path.parent_path(), {snapshot_->path.filename()},
                        [](const Result<>&) {});
  }
  snapshot_.reset();
}

}  // namespace runnel::broker
