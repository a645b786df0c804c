#include "broker/journal/follower.h"

#include <algorithm>

#include "broker/catalog/schema.h"
#include "broker/directory/audit.h"
#include "broker/journal/image_file.h"
#include "broker/journal/replay.h"
#include "stream/base/logging.h"
#include "stream/base/random.h"
#include "stream/base/rare_path.h"
#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

constexpr Duration time_for_first_snapshot = 10min;
constexpr Duration most_time_for_upgrade = 1h;

Error gone_back(std::string_view evidence) {
  return make_error(ErrorCode::damaged,
                    "the journal has gone back in time: {}. Nothing was changed. Restore "
                    "PostgreSQL to its latest state, or use `leave_journal` with no `journal` on "
                    "the broker that led last",
                    evidence);
}

void require_same_entry(const Journal::Entry& entry, const JournalPlace& place) {
  if (entry.stamp == place.stamp) return;
  throw gone_back(fmt::format("its entry {} is not the one that this broker has", entry.position));
}

}  // namespace

std::optional<Journal::Term> Follower::step(std::optional<Duration> patience) {
  const auto start_over = [this] {
    journal_.disconnect();
    copy_.reset();
    found_at_.reset();
  };
  try {
    try {
      return follow(patience);
    } catch (const CatalogFailure& failure) {
      if (failure.error().code() != ErrorCode::damaged || !disk_.open(label_path())) throw;
      rare_path<"journal: a damaged copy is made anew">();
      log(LogLevel::warning, "{}: it is made anew from the journal", failure.what());
      discard_copy();
      return follow(patience);
    }
  } catch (const CatalogFailure& failure) {
    start_over();
    throw Error{failure.error()};
  } catch (const Error&) {
    start_over();
    throw;
  }
}

std::optional<Journal::Term> Follower::follow(std::optional<Duration> patience) {
  if (!found_at_) {
    if (!find_journal(patience)) return std::nullopt;
    found_at_ = catch_up();
  }
  catch_up();
  if (!patience || !journal_.try_to_lock(*patience)) return std::nullopt;
  require_mounted(disk_, config_.data_directory);
  catch_up();
  Journal::Term term = begin_term();
  if (copy_.value().version() < copy_.value().latest_version()) upgrade(term, *patience);
  copy_.reset();
  found_at_.reset();
  return term;
}

Journal::Term Follower::begin_term() {
  Journal::Term term = journal_.raise_epoch();
  const std::uint64_t end = catch_up(term.position);
  term.is_unbroken = end > found_at_;
  if (const auto reached = directory().reached(); reached > end) {
    throw gone_back(
        fmt::format("it ends at entry {}, and a leader has seen it at {}", end, *reached));
  }
  if (term.position != end)
    throw Error{ErrorCode::broker_unavailable, "another broker has taken the lead first"};
  return term;
}

// The migration runs here before the journal hears of it, so one that fails leaves the journal to
// the older version. It commits here only afterwards, so this copy is never ahead of the journal.
void Follower::upgrade(Journal::Term& term, Duration patience) {
  // The lock must outlast the migration, so its time-out doubles with each attempt. A long one from
  // the start would keep the other brokers waiting if this host died meanwhile.
  time_for_upgrade_ = std::max(patience, std::min(2 * time_for_upgrade_, most_time_for_upgrade));
  journal_.set_patience(time_for_upgrade_);
  Catalog& copy = copy_.value();
  // A journal that has gone back can still be restored, as long as nothing is appended to it.
  if (!term.is_unbroken) audit(copy);
  const Journal::Entry entry = migration_entry(term.position + 1, copy.latest_version());
  replay(copy, {&entry, 1});
  if (!journal_.append_migration(term.epoch, entry, copy.version()))
    throw Error{ErrorCode::broker_unavailable, "another broker has taken the lead first"};
  copy.end_transaction();
  term.position = entry.position;
  term.backlog_bytes += entry.changes.size() + Journal::entry_overhead_bytes;
  rare_path<"journal: it is upgraded">();
  log(LogLevel::info, "the journal is now of format {}", copy.version());
}

void Follower::audit(Catalog& catalog) {
  const std::vector<std::string> findings = audit_catalog(disk_, config_.data_directory, catalog);
  if (!findings.empty()) throw stale_catalog(findings.front());
}

bool Follower::find_journal(std::optional<Duration> patience) {
  // The marks are read before the journal is asked, since another broker may be starting it just
  // now.
  const bool was_led = std::ranges::any_of(
      JournalDirectory::ids(disk_, config_.data_directory), [&](const auto& id) {
        return JournalDirectory{disk_, config_.data_directory, id}.reached().has_value();
      });
  if (!journal_.id()) {
    if (was_led) throw gone_back("it is empty, or is not the one that this store has used");
    if (!config_.has_the_catalog) {
      throw Error{ErrorCode::broker_unavailable,
                  "the journal is empty, and only the broker that has the store's catalog can "
                  "start it"};
    }
    if (!patience || !journal_.try_to_lock(time_for_first_snapshot)) return false;
    if (!journal_.id()) begin_journal();
  }
  id_ = journal_.id().value_or("");
  if (std::ranges::count(JournalDirectory::ids(disk_, config_.data_directory), id_) == 0) {
    throw make_error(ErrorCode::invalid_argument,
                     "the journal belongs to another store than {}: all its brokers need the same "
                     "data directory, and each store a database or a schema of its own",
                     quote(config_.data_directory.native()));
  }
  return true;
}

// The journal's directory is made first, since it keeps out a broker that has no journal. After a
// crash, each step can be repeated.
void Follower::begin_journal() {
  check_catalog_exists(disk_, config_.data_directory, config_.catalog_directory);
  Catalog catalog{copy_path(), config_.sqlite_vfs, copy_path(), config_.later_migrations};
  const std::vector<std::string> ids = JournalDirectory::ids(disk_, config_.data_directory);
  const auto place = JournalTable{catalog}.place();
  if (place && (place->position > 0 || std::ranges::count(ids, place->id) == 0))
    throw copy_from_another_journal(config_.catalog_directory);
  audit(catalog);
  catalog.migrate();
  id_ = ids.empty() ? random_uuid().to_string() : ids.front();
  directory().make();
  directory().remove_snapshots_before(1);
  JournalTable{catalog}.join(id_);
  write_image(disk_, catalog.database(), directory().new_snapshot(0));
  journal_.create(id_, catalog.version());
}

std::uint64_t Follower::catch_up(std::optional<std::uint64_t> durable) {
  while (true) {
    const std::optional<JournalPlace> place = open_copy();
    const std::size_t most = place ? config_.thresholds.entries_per_read + 1 : 2;
    const Journal::Excerpt excerpt = read_from(place ? place->position : 0, most);
    std::span entries{excerpt.entries};
    const Journal::Entry& first = entries.front();
    const std::uint64_t end = entries.back().position;
    const bool follows_on = place && first.position == place->position;
    if (follows_on) require_same_entry(first, *place);
    if (follows_on && entries.size() == 1) return end;
    // PostgreSQL shows a commit whose wait for the replica was cancelled, and a promotion may then
    // lose it. A copy that had that entry would take the journal for gone back. Only the last entry
    // can be such a one, since a leader appends only once all earlier ones are durable.
    if (excerpt.may_lose_last && durable < end && directory().reached() < end) {
      rare_path<"journal: its last entry is held back">();
      entries = entries.first(entries.size() - 1);
    }
    if (entries.empty()) return end;
    if (place && !follows_on) rare_path<"journal: a standby is too far behind">();
    if (!follows_on) {
      restore(first.position);
      continue;
    }
    Catalog& copy = copy_.value();
    if (entries.size() > 1) replay(copy, entries.subspan(1));
    copy.end_transaction();
    copy.database().fold_log_if_due(config_.thresholds.log_pages_per_fold);
    if (excerpt.entries.size() < most) return end;
  }
}

Journal::Excerpt Follower::read_from(std::uint64_t position, std::size_t most) {
  Journal::Excerpt excerpt = journal_.read(position, most);
  const std::size_t latest = migrations().size() + config_.later_migrations.size();
  if (excerpt.version > latest) {
    rare_path<"journal: a broker of an older version is refused">();
    throw make_error(ErrorCode::unsupported_version,
                     "the journal is of format {}, and this Runnel of {}: upgrade this broker",
                     excerpt.version, latest);
  }
  if (excerpt.entries.empty())
    throw gone_back(fmt::format("it lacks entry {}, which this broker has", position));
  return excerpt;
}

std::optional<JournalPlace> Follower::open_copy() {
  if (copy_) return JournalTable{*copy_}.place();
  if (const auto file = disk_.open(copy_path()); !file || file->size_now() == 0)
    return std::nullopt;
  Catalog& copy =
      copy_.emplace(copy_path(), config_.sqlite_vfs, copy_path(), config_.later_migrations);
  std::optional<JournalPlace> place = JournalTable{copy}.place();
  if (!place || place->id != id_) throw copy_from_another_journal(config_.catalog_directory);
  label_copy();
  if (is_in_doubt_) copy.check_integrity();
  is_in_doubt_ = false;
  return place;
}

void Follower::label_copy() {
  if (disk_.open(label_path())) return;
  disk_.make_directory(config_.catalog_directory);
  disk_.create(label_path());
  disk_.sync_directory(config_.catalog_directory);
}

void Follower::restore(std::uint64_t least_position) {
  std::string why = "there is none";
  label_copy();
  for (const std::filesystem::path& snapshot : directory().snapshots_from(least_position)) {
    discard_copy();
    try {
      return copy_image(disk_, snapshot, copy_path());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::damaged) throw;
      why = error.what();
    }
  }
  throw make_error(ErrorCode::io_error, "this broker needs a snapshot of the catalog, and {}", why);
}

void Follower::discard_copy() {
  copy_.reset();
  remove_catalog(disk_, copy_path());
}

void Follower::mark(std::uint64_t position) { directory().mark(position); }

}  // namespace runnel::broker
