#pragma once

#include "broker/catalog/sqlite.h"
#include "stream/io/disk.h"

namespace runnel::broker {

/// Writes a catalog into a new file, whose first page comes last. So whatever a crash leaves is
/// never taken for a whole one. It blocks, and throws Error.
class ImageFile {
 public:
  ImageFile(Disk& disk, std::filesystem::path path);

  /// Takes whole pages, in order.
  void add(std::string_view pages);
  void finish();

 private:
  Disk& disk_;
  std::filesystem::path path_;
  std::shared_ptr<File> file_;
  std::string first_page_;
  FilePosition end_{};
};

/// Writes all of a database, in which everything is committed. Damage in it is a CatalogFailure.
void write_image(Disk& disk, Database& database, const std::filesystem::path& path);

/// Removes a catalog's file and its log, durably.
void remove_catalog(Disk& disk, const std::filesystem::path& path);

/// Copies a finished image. Throws `damaged` if it is missing, unfinished or fails a checksum.
void copy_image(Disk& disk, const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace runnel::broker
