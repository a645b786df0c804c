#include "broker/journal/image_file.h"

#include <runnel/units.h>

#include "broker/catalog/catalog_image.h"
#include "broker/catalog/catalog_pages.h"

namespace runnel::broker {

ImageFile::ImageFile(Disk& disk, std::filesystem::path path)
    : disk_{disk}, path_{std::move(path)} {}

void ImageFile::add(std::string_view pages) {
  if (!file_) {
    file_ = disk_.create(path_);
    first_page_ = pages.substr(0, page_bytes);
    pages.remove_prefix(page_bytes);
    end_ = FilePosition{page_bytes};
  }
  file_->write_now(end_, pages);
  end_ = end_ + pages.size();
  // Each part is synced at once, because commits on the same disk would wait behind one long sync.
  file_->sync_now();
}

void ImageFile::finish() {
  file_->write_now({}, first_page_);
  file_->sync_now();
  disk_.sync_directory(path_.parent_path());
}

void write_image(Disk& disk, Database& database, const std::filesystem::path& path) try {
  CatalogImage image{database};
  ImageFile file{disk, path};
  for (std::uint64_t written = 0;;) {
    const std::string part = image.read(written);
    if (part.empty()) break;
    file.add(part);
    written += part.size();
  }
  file.finish();
} catch (const Error& error) {
  if (error.code() == ErrorCode::damaged) throw CatalogFailure{error};
  throw;
}

// The database is removed before its log. Without the log it could be torn, and still pass for
// whole.
void remove_catalog(Disk& disk, const std::filesystem::path& path) {
  for (const char* const suffix : {"", "-wal"}) {
    disk.remove_now(path.native() + suffix);
    disk.sync_directory(path.parent_path());
  }
}

void copy_image(Disk& disk, const std::filesystem::path& from, const std::filesystem::path& to) {
  const auto damaged = [&] {
    return make_error(ErrorCode::damaged, "{} is unfinished or damaged", quote(from.native()));
  };
  const auto source = disk.open(from);
  const std::uint64_t size = source ? source->size_now() : 0;
  if (size == 0 || size % page_bytes != 0) throw damaged();
  ImageFile copy{disk, to};
  for (std::uint64_t at = 0; at < size; at += 4_MiB) {
    const std::size_t wanted = std::min<std::uint64_t>(4_MiB, size - at);
    const std::string part = source->read_now(FilePosition{at}, wanted);
    if (part.size() != wanted) throw damaged();
    for (std::size_t start = 0; start < wanted; start += page_bytes) {
      const auto index = static_cast<std::int64_t>((at + start) / page_bytes);
      if (index != lock_page &&
          !is_sealed(std::span{part}.subspan(start).first<page_bytes>(), index))
        throw damaged();
    }
    copy.add(part);
  }
  copy.finish();
}

}  // namespace runnel::broker
