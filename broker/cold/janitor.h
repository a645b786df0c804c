#pragma once

#include "broker/cold/claim_keeper.h"

namespace runnel::broker {

/// Deletes the objects that no store needs. An object's row goes only afterwards, so a start finds
/// what a crash has left.
class Janitor {
 public:
  Janitor(Context& context, ColdObjects& objects, ClaimKeeper& claims);

  /// The claims have cleared some objects.
  void wake() { cleared_.at_once(); }
  /// For an upload that this broker has seen fail, and which no copy of the store can need.
  void delete_failed(const StoredObject& object);
  [[nodiscard]] std::optional<Error> trouble() const {
    return cleared_.trouble() ? cleared_.trouble() : unfinished_.trouble();
  }
  void retry_now();

 private:
  void delete_next_cleared();
  void delete_object(const StoredObject& object);
  void finished_one_ended(const StoredObject& object, const Result<>& deleted);
  void unfinished_one_ended(const StoredObject& object, const Result<>& deleted);

  Context& context_;
  ColdObjects& objects_;
  ClaimKeeper& claims_;
  Chore<> cleared_;
  /// By the id of the object. Each has its own pause, so one that cannot be deleted holds up no
  /// other.
  Chore<std::uint64_t> unfinished_;
  std::map<std::uint64_t, StoredObject> unfinished_objects_;
  bool is_deleting_ = false;
};

}  // namespace runnel::broker
