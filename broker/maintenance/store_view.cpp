#include "broker/maintenance/store_view.h"

#include <fcntl.h>
#include <sys/file.h>

#include <fstream>

#include "broker/catalog/journal_table.h"
#include "broker/catalog/object_table.h"
#include "broker/common/thresholds.h"
#include "broker/directory/audit.h"
#include "broker/directory/catalog_directory.h"
#include "broker/directory/data_directory.h"
#include "stream/protocol/credentials.h"

namespace runnel::broker {

namespace fs = std::filesystem;

StoreView::StoreView(Disk& disk, fs::path data_directory)
    : disk_{disk}, data_directory_{std::move(data_directory)} {
  refuse_unfinished(data_directory_);
  const fs::path catalog_directory = find_catalog_directory(data_directory_);
  const fs::path lock_path = data_directory_ / lock_file;
  lock_ = Descriptor{::open(lock_path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!lock_ && errno != ENOENT) throw file_error("open", lock_path, errno);
  if (has_journal(data_directory_)) {
    copy_from_leader();
  } else if (lock_ && ::flock(lock_.get(), LOCK_SH | LOCK_NB) != 0) {
    copy_from_broker();
  } else {
    check_catalog_exists(disk, data_directory_, catalog_directory);
    if (!fs::exists(catalog_directory / catalog_file)) {
      throw make_error(ErrorCode::invalid_argument, "{} is not a Runnel data directory",
                       quote(data_directory_.native()));
    }
    // Opening the original would recover its log, and so change it.
    for (const std::string_view name : {catalog_file, catalog_log_file}) {
      if (!fs::exists(catalog_directory / name)) continue;
      fs::copy_file(catalog_directory / name, scratch_.path() / name);
      fs::permissions(scratch_.path() / name, fs::perms::owner_write, fs::perm_options::add);
    }
  }
  catalog_.emplace(scratch_.path() / catalog_file, "", catalog_directory / catalog_file);
  // The snapshot may become a backup, which is a store of its own with no journal.
  if (is_live()) JournalTable{*catalog_}.leave();
  for (const StoredObject& object : ObjectTable{*catalog_}.all()) {
    if (object.is_readable()) objects_.add(object);
  }
}

SegmentFiles StoreView::segment_files(SegmentFiles::OpenObject copies) {
  return {disk_, data_directory_, [this, copies = std::move(copies)](SegmentId segment) {
            const std::shared_ptr<ReadableFile> copy = copies ? copies(segment) : nullptr;
            return copy ? copy : open_cold(segment);
          }};
}

fs::path StoreView::place_of(const Uuid& topic, SegmentId segment) {
  const std::optional<ColdObject> object = objects_.find(segment);
  fs::path file = format::segment_path(data_directory_, topic, segment);
  if (!object || fs::exists(file)) return file;
  return ObjectTable{*catalog_}.location() + '/' + object->key();
}

std::shared_ptr<ReadableFile> StoreView::open_cold(SegmentId segment) {
  const std::optional<ColdObject> object = objects_.find(segment);
  if (!object) return nullptr;
  const std::size_t block_bytes = Thresholds{}.cold_block_bytes;
  if (client_) {
    // The first read passes by the broker's cache, because the point is to check the object itself.
    auto fetch = [this, name = SegmentName{object->topic, segment}, afresh = true](
                     FilePosition position, std::span<char> bytes) mutable {
      return client_->read(name, position, bytes, std::exchange(afresh, false));
    };
    return std::make_shared<ObjectFile>(std::move(fetch), block_bytes);
  }
  if (!cold_) {
    const std::string location = ObjectTable{*catalog_}.location();
    const Result<> opened = attempt(
        [&] { cold_.emplace(S3Store::open(S3Target::of(location)), ColdStore::Settings{}); });
    if (!opened) {
      throw make_error(ErrorCode::cold_store_unavailable,
                       "the store has records in {}, and no broker runs to read them: {}", location,
                       opened.error().what());
    }
  }
  return open_object(cold_.value(), *object, block_bytes);
}

void StoreView::copy_from_leader() try { copy_from_broker(); } catch (const Error& error) {
  throw make_error(error.code(),
                   "the store has a journal, so this needs its leader, and to run on that host: {}",
                   error.what());
}

void StoreView::copy_from_broker() {
  std::string address;
  std::ifstream{data_directory_ / address_file} >> address;
  if (address.empty()) {
    throw make_error(ErrorCode::broker_unavailable,
                     "the store's broker has not put its address in {}: it is still starting, or "
                     "is older than this program. Try again, or stop it first",
                     quote((data_directory_ / address_file).native()));
  }
  client_ =
      std::make_unique<Client>(address, ClientOptions{.data_directory = data_directory_,
                                                      .access = Access::direct,
                                                      .token_file = data_directory_ / token_file,
                                                      .encryption = Encryption::none});
  client_->request(wire::TakeSnapshotT{});
  const fs::path path = scratch_.path() / catalog_file;
  std::ofstream copy{path, std::ios::binary};
  for (std::uint64_t position = 0;;) {
    const std::string part =
        client_->request<wire::SnapshotPartT>(wire::ReadSnapshotT{.position = position}).bytes;
    if (part.empty()) break;
    if (!(copy << part << std::flush)) throw file_error("write to", path, errno);
    position += part.size();
  }
}

void StoreView::check_still_held() {
  if (client_) client_->request<wire::SnapshotPartT>(wire::ReadSnapshotT{.position = INT64_MAX});
}

}  // namespace runnel::broker
