#include "tests/sim/backup.h"

#include <fstream>

#include "broker/catalog/flush_table.h"
#include "broker/catalog/object_table.h"
#include "broker/catalog/topic_table.h"
#include "broker/log/stored_batches.h"
#include "stream/base/temporary_directory.h"

namespace runnel::sim {
namespace {

Result<> read_all(Disk& disk, broker::ColdStore* cold, const std::string& image,
                  const std::vector<std::string>& later_migrations) try {
  // The simulated file system is the broker's alone, as far as SQLite goes.
  const TemporaryDirectory scratch{"/dev/shm", "runnel-sim"};
  const std::filesystem::path path = scratch.path() / broker::catalog_file;
  std::ofstream{path, std::ios::binary} << image;
  broker::Catalog catalog{path, "", path, later_migrations};
  for (const broker::StoredObject& object : broker::ObjectTable{catalog}.all()) {
    if (object.is_readable()) cold->index.add(object);
  }
  for (const broker::Topic& topic : broker::TopicTable{catalog}.all()) {
    // A failed sync may have taken any of its bytes.
    if (topic.buffered) continue;
    broker::StoredBatches batches{{disk, "/data", broker::objects_in(cold, 4_KiB)}, topic};
    broker::FlushTable{catalog}.scan(
        topic, topic.floor.flush, [&](const broker::StoredFlush& flush) {
          for (const broker::PlacedExtent& placed : flush.extents)
            batches.scan(flush, placed, [](const broker::FoundRecord&) { return false; });
          return true;
        });
  }
  return {};
} catch (const broker::CatalogFailure& failure) {
  return tl::unexpected{failure.error()};
} catch (const Error& error) {
  return tl::unexpected{error};
}

}  // namespace

void check_backup(World& world, const Task& meanwhile) {
  Machine& machine = world.machine;
  ClientProcess tool{machine, ClientProcess::AsAdministrator{}};
  const auto part_at = [&](std::uint64_t position) {
    return machine.request<wire::SnapshotPartT>(tool, wire::ReadSnapshotT{.position = position});
  };
  std::string image;
  bool is_held = machine.request<wire::DoneT>(tool, wire::TakeSnapshotT{}).has_value();
  if (is_held) meanwhile();
  while (is_held) {
    auto part = part_at(image.size());
    is_held = part.has_value();
    if (!is_held || part.value().bytes.empty()) break;
    image += part.value().bytes;
  }
  const Result<> read = is_held ? read_all(tool.disk(), machine.cold_store_for(tool.life).get(),
                                           image, machine.later_migrations)
                                : Result<>{};
  const bool is_excused = !read && world.explains(read.error());
  if (is_held && part_at(INT64_MAX)) {
    rare_path<"simulation: a backup is read">();
    if (!read && !is_excused) violate("a backup has lost its files: {}", read.error().what());
  }
  machine.kill(*tool.life);
}

}  // namespace runnel::sim
