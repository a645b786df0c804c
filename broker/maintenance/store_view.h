#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/segment_files.h"
#include "broker/s3/s3_store.h"
#include "stream/base/descriptor.h"
#include "stream/base/temporary_directory.h"
#include "stream/client.h"

namespace runnel::broker {

/// A private copy of a store's catalog. For as long as it lives, the files that it names stay.
class StoreView {
 public:
  StoreView(Disk& disk, std::filesystem::path data_directory);

  Catalog& catalog() { return *catalog_; }
  /// Cold segments come from `copies`, or else through the broker, or with none from S3 itself.
  SegmentFiles segment_files(SegmentFiles::OpenObject copies = {});
  /// Its file, or its object if it has one.
  std::filesystem::path place_of(const Uuid& topic, SegmentId segment);
  /// Whether a broker has the store, so that there can be files that are newer than the snapshot.
  [[nodiscard]] bool is_live() const { return client_ != nullptr; }
  /// Throws if the broker has been away, and so may have deleted files.
  void check_still_held();

 private:
  void copy_from_leader();
  void copy_from_broker();

  std::shared_ptr<ReadableFile> open_cold(SegmentId segment);

  Disk& disk_;
  std::filesystem::path data_directory_;
  TemporaryDirectory scratch_{temporary_files(), "runnel-snapshot"};
  Descriptor lock_;
  std::unique_ptr<Client> client_;
  std::optional<Catalog> catalog_;
  ColdIndex objects_;
  std::optional<ColdStore> cold_;
};

}  // namespace runnel::broker
