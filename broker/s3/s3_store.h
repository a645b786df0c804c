#pragma once

#include "broker/common/object_store.h"
#include "broker/s3/s3_target.h"

namespace runnel::broker {

class S3Store : public ObjectStore {
 public:
  static std::shared_ptr<S3Store> open(const S3Target& target);

  /// Makes all calls fail soon, now and later.
  virtual void cancel() = 0;
  /// Ends the lanes' threads, and drops the work that waits. Nothing may use run() any more.
  virtual void stop() = 0;
};

}  // namespace runnel::broker
