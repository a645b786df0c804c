#pragma once

#include "broker/catalog/sqlite.h"
#include "stream/base/descriptor.h"

namespace runnel::broker {

/// The database as one file, as it was when this was made, to be read in order while commits and
/// folds go on. Nothing is copied but the pages in the log, and the unread ones that a fold is
/// about to replace. Those go to TMPDIR, because the catalog's disk may be full.
///
/// It fails with a plain Error, which leaves the database usable.
class CatalogImage {
 public:
  /// Everything must be committed.
  explicit CatalogImage(Database& database);
  CatalogImage(const CatalogImage&) = delete;
  CatalogImage& operator=(const CatalogImage&) = delete;
  ~CatalogImage();

  /// The next part, which is empty at the end. `position` must not be before the last part's end.
  std::string read(std::uint64_t position);

 private:
  void keep(std::int64_t index, const Page& page);
  void keep_what_the_log_replaces();
  void read_pages(std::int64_t first, std::span<char> pages);

  Database& database_;
  Database::FoldWatchers::iterator watcher_;
  /// A sparse file, with each kept page at its own position.
  Descriptor kept_pages_;
  /// It has an entry for each page of the image.
  std::vector<bool> is_kept_;
  std::int64_t next_page_ = 0;
  std::optional<Error> failure_;
};

}  // namespace runnel::broker
