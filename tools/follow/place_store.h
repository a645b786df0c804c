#pragma once

#include <map>

#include "tools/follow/place.h"

namespace runnel::tools::follow {

/// A topic's bookmarks, as an AtomicWriter has them.
class Bookmarks {
 public:
  virtual ~Bookmarks() = default;
  virtual std::string get(const std::string& name) = 0;
  virtual void set(const std::string& name, const std::string& value) = 0;
};

/// Keeps the places of one source in bookmarks. A long value takes several, of which only those
/// that change are set. Load a value before saving it.
class PlaceStore {
 public:
  PlaceStore(Bookmarks& bookmarks, std::string source)
      : bookmarks_{bookmarks}, source_{std::move(source)} {}

  std::optional<Place> load_place(const std::string& name);
  /// It is absent too if a later version has taken the path over.
  std::optional<Place> load_place_of_version_2(const std::string& real_path);
  std::optional<Matches> load_matches(const std::string& pattern);
  /// These return how many bookmarks they have set.
  std::size_t save(const std::string& name, const Place& place);
  std::size_t save(const std::string& pattern, const Matches& matches);
  std::size_t erase_place(const std::string& name);

 private:
  [[nodiscard]] std::string key_of(std::string_view kind, const std::string& path) const;
  std::string load_value(const std::string& key);
  std::size_t save_value(const std::string& key, std::string_view value);

  Bookmarks& bookmarks_;
  std::string source_;
  /// The pages that are stored, by the name of the first.
  std::map<std::string, std::vector<std::string>> pages_;
};

}  // namespace runnel::tools::follow
