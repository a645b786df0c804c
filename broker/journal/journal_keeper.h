#pragma once

#include "broker/catalog/catalog.h"
#include "broker/catalog/catalog_image.h"
#include "broker/catalog/row_changes.h"
#include "broker/common/config.h"
#include "broker/common/rounds.h"
#include "broker/directory/journal_directory.h"
#include "broker/journal/image_file.h"

namespace runnel::broker {

/// The leader's side of the journal: it appends each of the catalog's transactions, takes
/// snapshots, and trims what they cover. Any failure of the journal is a CatalogFailure.
class JournalKeeper final : private Catalog::Keeper {
 public:
  JournalKeeper(const Config& config, EventLoop& loop, Rounds& rounds, Catalog& catalog,
                Journal::Term& term);

  [[nodiscard]] bool is_taking_snapshot() const { return snapshot_.has_value(); }
  /// Everything must be committed. Returns whether it needs another round.
  bool step();
  void tick();

 private:
  struct Snapshot {
    Snapshot(Database& database, const Journal::Term& term)
        : image{database}, position{term.position}, backlog_bytes{term.backlog_bytes} {}

    CatalogImage image;
    std::uint64_t position;
    std::uint64_t backlog_bytes;
    std::filesystem::path path;
    std::shared_ptr<ImageFile> file;
    std::uint64_t written = 0;
  };

  bool keep_changes() override;
  void drop_changes() override { changes_.drop(); }
  void confirm() override;

  [[nodiscard]] bool is_snapshot_due();
  void begin_snapshot();
  void write_next_part();
  void finish_snapshot();
  void give_up_snapshot(const Error& cause);
  void mark();

  const Config& config_;
  EventLoop& loop_;
  Rounds& rounds_;
  Catalog& catalog_;
  RowChanges changes_{catalog_.database()};
  Journal& journal_;
  Journal::Term& term_;
  JournalDirectory directory_;
  std::optional<Snapshot> snapshot_;
  std::optional<std::uint64_t> trim_before_;
  std::int64_t ticks_to_retry_ = 0;
  std::uint64_t marked_ = term_.position;
  std::int64_t ticks_since_mark_ = 0;
};

}  // namespace runnel::broker
