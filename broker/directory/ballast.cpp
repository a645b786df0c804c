#include "broker/directory/ballast.h"

#include <runnel/units.h>

namespace runnel::broker {
namespace {

std::string size_in_words(std::uint64_t bytes) {
  return bytes % 1_MiB == 0 ? fmt::format("{} MiB", bytes / 1_MiB)
                            : fmt::format("{} KiB", (bytes + 1_KiB - 1) / 1_KiB);
}

}  // namespace

void Ballast::give_up() {
  shortage_ =
      make_error(ErrorCode::disk_full, "the disk of {} is full: writing resumes once {} are free",
                 quote(path_.parent_path().native()), size_in_words(2 * bytes_));
  try {
    disk_.remove_now(path_);
  } catch (const Error& error) {
    shortage_ = error;
  }
}

void Ballast::try_to_hold() {
  if (!shortage_) return;
  try {
    // The ballast is taken only if as much again is free. Otherwise the next commit could fail at
    // once.
    allocate(2 * bytes_);
    allocate(bytes_);
    shortage_.reset();
  } catch (const Error& error) {
    give_up();
    if (error.code() != ErrorCode::disk_full) shortage_ = error;
  }
}

void Ballast::allocate(std::uint64_t bytes) {
  disk_.remove_now(path_);
  disk_.create(path_)->allocate_now(bytes);
}

void Ballast::require() const {
  if (shortage_) throw Error{*shortage_};
}

}  // namespace runnel::broker
