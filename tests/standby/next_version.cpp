// Takes the place of the broker's schema in `broker-server-next`, a later version with one more
// migration.
#include <vector>

#include "broker/catalog/schema.h"

namespace runnel::broker {
std::span<const Migration> released_migrations();
}

#define migrations released_migrations  // NOLINT(readability-identifier-naming)
#include "broker/catalog/schema.cpp"
#undef migrations

std::span<const runnel::broker::Migration> runnel::broker::migrations() {
  static const std::vector<Migration> all = [] {
    std::vector<Migration> known{released_migrations().begin(), released_migrations().end()};
    known.push_back({.version = known.back().version + 1,
                     .sql = "ALTER TABLE topics ADD COLUMN later_setting DEFAULT 7"});
    return known;
  }();
  return all;
}
