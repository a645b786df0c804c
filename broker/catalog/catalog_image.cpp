#include "broker/catalog/catalog_image.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "stream/base/temporary_directory.h"

namespace runnel::broker {
namespace {

// Reading this many holds up a round about as long as a sync does.
constexpr std::int64_t pages_per_part = 1024;

// The file's directory is removed at once, so not even a crash leaves the file behind.
Descriptor nameless_file() {
  const TemporaryDirectory directory{temporary_files(), "runnel-snapshot"};
  const std::filesystem::path path = directory.path() / "pages";
  Descriptor file{::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  if (!file) throw file_error("create", path, errno);
  return file;
}

}  // namespace

CatalogImage::CatalogImage(Database& database) try
    : database_{database}, kept_pages_{nameless_file()} {
  is_kept_.resize(database_.page_count());
  database_.scan_log([this](const LogFrame& frame) {
    if (frame.page_index() >= std::ssize(is_kept_)) return;
    Page page = frame.page;
    seal_page(page, frame.page_index());
    keep(frame.page_index(), page);
  });
  Database::FoldWatchers& watchers = database_.fold_watchers();
  watcher_ = watchers.emplace(watchers.end(), [this] { keep_what_the_log_replaces(); });
} catch (const CatalogFailure& failure) {
  throw Error{failure.error()};
}

CatalogImage::~CatalogImage() { database_.fold_watchers().erase(watcher_); }

std::string CatalogImage::read(std::uint64_t position) try {
  if (failure_) throw Error{*failure_};
  const auto first = static_cast<std::int64_t>(position / page_bytes);
  if (first >= std::ssize(is_kept_)) {
    next_page_ = std::ssize(is_kept_);
    kept_pages_ = {};
    return {};
  }
  if (first < next_page_ || position % page_bytes != 0)
    throw Error{ErrorCode::protocol, "a snapshot must be read in order"};
  const std::int64_t count = std::min(pages_per_part, std::ssize(is_kept_) - first);
  std::string part(count * page_bytes, '\0');
  read_pages(first, part);
  next_page_ = first + count;
  return part;
} catch (const CatalogFailure& failure) {
  throw Error{failure.error()};
}

void CatalogImage::read_pages(std::int64_t first, std::span<char> pages) {
  database_.read_file(first, pages);
  for (std::int64_t index = first; !pages.empty(); ++index, pages = pages.subspan(page_bytes)) {
    if (is_kept_[index] &&
        ::pread(kept_pages_.get(), pages.data(), page_bytes, index * page_bytes) != page_bytes)
      throw file_error("read a file in", temporary_files(), errno);
    if (index != lock_page && !is_sealed(pages.first<page_bytes>(), index)) {
      database_.fail(ErrorCode::damaged,
                     fmt::format("it is malformed: page {} fails its checksum", index));
    }
  }
}

void CatalogImage::keep(std::int64_t index, const Page& page) {
  const ssize_t written = ::pwrite(kept_pages_.get(), page.data(), page_bytes, index * page_bytes);
  if (written != page_bytes)
    throw file_error("write to a file in", temporary_files(), written < 0 ? errno : ENOSPC);
  is_kept_[index] = true;
}

void CatalogImage::keep_what_the_log_replaces() try {
  if (failure_ || next_page_ == std::ssize(is_kept_)) return;
  database_.scan_log([this](const LogFrame& frame) {
    const std::int64_t index = frame.page_index();
    if (index < next_page_ || index >= std::ssize(is_kept_) || is_kept_[index]) return;
    Page page;
    database_.read_file(index, page);
    keep(index, page);
  });
} catch (const CatalogFailure& failure) {
  failure_ = failure.error();
} catch (const Error& error) {
  failure_ = error;
}

}  // namespace runnel::broker
