#include "tools/follow/place_store.h"

#include <runnel/format/batch.h>

#include "stream/base/errors.h"
#include "stream/protocol/credentials.h"

namespace runnel::tools::follow {
namespace {

constexpr std::size_t page_bytes = 3900;

/// It starts a value's first page. So that page changes with every other, and of two runs that
/// change one value, the second fails.
struct ValueHeader {
  std::uint32_t bytes = 0;
  std::uint32_t crc = 0;
};

std::string page_name(const std::string& key, std::size_t page) {
  return page == 0 ? key : fmt::format("{}/{}", key, page);
}

// Each page ends in this, so that one which never changes is still set before its year is over.
char month_stamp() {
  return static_cast<char>(wall_time() / std::chrono::nanoseconds{std::chrono::months{1}}.count());
}

}  // namespace

// It is hashed, since the topic's other writers share the names.
std::string PlaceStore::key_of(std::string_view kind, const std::string& path) const {
  return fmt::format("{}/{}", kind, fingerprint_of(source_ + '\n' + path));
}

std::string PlaceStore::load_value(const std::string& key) {
  std::vector<std::string> pages;
  std::string bytes;
  ValueHeader header;
  while (bytes.size() < sizeof header + header.bytes) {
    const std::string& page = pages.emplace_back(bookmarks_.get(page_name(key, pages.size())));
    if (page.size() < 2) break;
    bytes.append(page, 0, page.size() - 1);
    if (bytes.size() >= sizeof header) header = format::load<ValueHeader>(bytes.data());
  }
  if (pages[0].empty()) return {};
  bytes.erase(0, sizeof header);
  if (bytes.empty() || format::crc32c(bytes) != header.crc) {
    if (bookmarks_.get(key) != pages[0])
      throw Error{ErrorCode::conflict, "another run has moved a place meanwhile"};
    throw make_error(ErrorCode::damaged, "the bookmark {} holds no place of a file", quote(key));
  }
  pages_[key] = std::move(pages);
  return bytes;
}

std::size_t PlaceStore::save_value(const std::string& key, std::string_view value) {
  const ValueHeader header{static_cast<std::uint32_t>(value.size()), format::crc32c(value)};
  std::string bytes;
  if (!value.empty())
    bytes.append(reinterpret_cast<const char*>(&header), sizeof header).append(value);
  std::vector<std::string>& pages = pages_[key];
  const std::size_t needed = (bytes.size() + page_bytes - 1) / page_bytes;
  pages.resize(std::max(pages.size(), needed));
  std::size_t changed = 0;
  for (std::size_t index = 0; index < pages.size(); ++index) {
    std::string page;
    if (index < needed) page = bytes.substr(index * page_bytes, page_bytes) + month_stamp();
    if (page == pages[index]) continue;
    bookmarks_.set(page_name(key, index), page);
    pages[index] = std::move(page);
    ++changed;
  }
  if (needed == 0) pages_.erase(key);
  return changed;
}

std::optional<Place> PlaceStore::load_place(const std::string& name) {
  if (const std::string bytes = load_value(key_of("place", name)); !bytes.empty())
    return decode_place(bytes);
  // Version 0.2.0 knew a file by its directory's real path, and so may an earlier run have.
  std::error_code is_absent;
  const std::string real =
      std::filesystem::canonical(directory_of(name), is_absent) / file_name_of(name);
  if (!is_absent && real != name) return load_place(real);
  return load_place_of_version_2(name);
}

std::optional<Place> PlaceStore::load_place_of_version_2(const std::string& real_path) {
  const std::string bytes = bookmarks_.get(key_of("file", real_path));
  if (bytes.empty() || !bookmarks_.get(key_of("place", real_path)).empty()) return std::nullopt;
  return decode_place_of_version_2(bytes);
}

std::optional<Matches> PlaceStore::load_matches(const std::string& pattern) {
  const std::string bytes = load_value(key_of("matches", pattern));
  return bytes.empty() ? std::nullopt : std::optional{decode_matches(bytes)};
}

std::size_t PlaceStore::save(const std::string& name, const Place& place) {
  return save_value(key_of("place", name), encode(place));
}

std::size_t PlaceStore::save(const std::string& pattern, const Matches& matches) {
  return save_value(key_of("matches", pattern), encode(matches));
}

std::size_t PlaceStore::erase_place(const std::string& name) {
  return save_value(key_of("place", name), "");
}

}  // namespace runnel::tools::follow
