#pragma once

#include "broker/cold/claim_keeper.h"

namespace runnel::broker {

/// Deletes the files whose objects are verified, and the objects that are not needed. A row changes
/// only afterwards, so a crash leaves work that the next start finds.
class Janitor {
 public:
  Janitor(Context& context, Topics& topics, ColdObjects& objects, ClaimKeeper& claims);

  [[nodiscard]] const MaybeError& deletion_failure() const { return deletions_.failure(); }
  [[nodiscard]] MaybeError trouble() const {
    return deletions_.failure() ? deletions_.failure() : removals_.failure();
  }
  void try_again_now() { deletions_.cut_short(); }

  void tick();
  /// All that ColdObjects has changed must be committed.
  void step();

 private:
  void remove_file(const StoredObject& object);
  void delete_object(const StoredObject& object);

  Context& context_;
  Topics& topics_;
  ColdObjects& objects_;
  ClaimKeeper& claims_;
  /// Files that wait for the next tick.
  std::vector<StoredObject> put_off_;
  /// Abandoned objects, by when they are deleted once more.
  std::multimap<Instant, StoredObject> watched_;
  Backoff removals_;
  Backoff deletions_;
  bool is_removing_ = false;
  bool is_deleting_ = false;
};

}  // namespace runnel::broker
