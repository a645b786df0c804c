#include "broker/journal/follower.h"

#include <algorithm>

#include "broker/catalog/catalog_image.h"
#include "broker/directory/audit.h"
#include "broker/journal/image_file.h"
#include "stream/base/logging.h"
#include "stream/base/random.h"
#include "stream/base/rare_path.h"
#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

constexpr Duration time_for_first_snapshot = 10min;

Error gone_back(std::string_view evidence) {
  return make_error(ErrorCode::damaged,
                    "the journal has gone back in time: {}. Nothing was changed. Restore "
                    "PostgreSQL to its latest state, or use `leave_journal` with no `journal` on "
                    "the broker that led last",
                    evidence);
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
    catch_up();
    found_at_ = position_;
  }
  catch_up();
  if (!patience || !journal_.try_to_lock(*patience)) return std::nullopt;
  require_mounted(disk_, config_.data_directory);
  catch_up();
  Journal::Term term = journal_.raise_epoch();
  catch_up();
  term.is_unbroken = position_ > found_at_;
  if (const auto reached = directory().reached(); reached > position_) {
    throw gone_back(
        fmt::format("it ends at entry {}, and a leader has seen it at {}", position_, *reached));
  }
  if (term.position != position_)
    throw Error{ErrorCode::broker_unavailable, "another broker has taken the lead first"};
  copy_.reset();
  found_at_.reset();
  return term;
}

bool Follower::find_journal(std::optional<Duration> patience) {
  // Before the journal is asked, since another broker may be starting it just now.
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

// The directory comes first, since it keeps a broker with no journal out. Each step can be
// repeated.
void Follower::begin_journal() {
  check_catalog_exists(disk_, config_.data_directory, config_.catalog_directory);
  Catalog catalog{copy_path(), config_.sqlite_vfs, copy_path()};
  const std::vector<std::string> ids = JournalDirectory::ids(disk_, config_.data_directory);
  const auto place = catalog.journal_place();
  if (place && (place->position > 0 || std::ranges::count(ids, place->id) == 0))
    throw copy_from_another_journal(config_.catalog_directory);
  const std::vector<std::string> findings = audit_catalog(disk_, config_.data_directory, catalog);
  if (!findings.empty()) throw stale_catalog(findings.front());
  catalog.migrate();
  id_ = ids.empty() ? random_uuid().to_string() : ids.front();
  directory().make();
  directory().remove_snapshots_before(1);
  catalog.join_journal(id_);
  CatalogImage image{catalog.database()};
  ImageFile file{disk_, directory().new_snapshot(0)};
  for (std::uint64_t written = 0;;) {
    const std::string part = image.read(written);
    if (part.empty()) break;
    file.add(part);
    written += part.size();
  }
  file.finish();
  journal_.create(id_);
}

void Follower::catch_up() {
  const std::size_t most = config_.thresholds.entries_per_read;
  while (true) {
    if (!copy_) open_copy();
    Catalog& copy = copy_.value();
    const Catalog::JournalPlace place = copy.journal_place().value();
    position_ = place.position;
    const std::vector<Journal::Entry> entries = journal_.read(position_, most);
    if (entries.empty())
      throw gone_back(fmt::format("it lacks entry {}, which this broker has", position_));
    if (entries.front().position != position_) {
      rare_path<"journal: a standby is too far behind">();
      restore(entries.front().position);
      continue;
    }
    if (entries.front().stamp != place.stamp)
      throw gone_back(fmt::format("its entry {} is not the one that this broker has", position_));
    if (entries.size() > 1) copy.replay(std::span{entries}.subspan(1));
    position_ = entries.back().position;
    copy.fold_log_if_due(config_.thresholds.log_pages_per_fold);
    if (entries.size() < most) return;
  }
}

void Follower::open_copy() {
  const auto file = disk_.open(copy_path());
  if (!file || file->size_now() == 0) restore(0);
  Catalog& copy = copy_.emplace(copy_path(), config_.sqlite_vfs, copy_path());
  const std::optional<Catalog::JournalPlace> place = copy.journal_place();
  if (!place || place->id != id_) throw copy_from_another_journal(config_.catalog_directory);
  label_copy();
  if (is_in_doubt_) copy.check_integrity();
  is_in_doubt_ = false;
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

// The database goes first: without its log it could be torn, and still pass for whole.
void Follower::discard_copy() {
  copy_.reset();
  for (const std::string_view name : {catalog_file, catalog_log_file}) {
    disk_.remove_now(config_.catalog_directory / name);
    disk_.sync_directory(config_.catalog_directory);
  }
}

void Follower::mark(std::uint64_t position) { directory().mark(position); }

}  // namespace runnel::broker
