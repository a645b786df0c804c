#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/config.h"
#include "broker/directory/journal_directory.h"

namespace runnel::broker {

/// A standby's side of the journal: it keeps this broker's copy of the catalog up to date, and
/// takes the lead when nobody has it. Calls block, and throw Error.
class Follower {
 public:
  Follower(Config config, Disk& disk) : config_{std::move(config)}, disk_{disk} {}

  /// Catches up. Given a `patience` for the lock, it also tries to lead. If that succeeds, the copy
  /// is whole and closed.
  std::optional<Journal::Term> step(std::optional<Duration> patience);
  /// Has the next step read all of the copy, and make it anew if it is damaged.
  void doubt_copy() { is_in_doubt_ = true; }
  /// Notes in the data directory that the journal has come this far.
  void mark(std::uint64_t position);

 private:
  std::optional<Journal::Term> follow(std::optional<Duration> patience);
  bool find_journal(std::optional<Duration> patience);
  void begin_journal();
  void catch_up();
  void open_copy();
  void restore(std::uint64_t least_position);
  void label_copy();
  void discard_copy();
  /// Only a catalog with this label beside it is ever discarded.
  [[nodiscard]] std::filesystem::path label_path() const {
    return config_.catalog_directory / ("copy-of-" + id_);
  }
  [[nodiscard]] JournalDirectory directory() const { return {disk_, config_.data_directory, id_}; }
  [[nodiscard]] std::filesystem::path copy_path() const {
    return config_.catalog_directory / catalog_file;
  }

  const Config config_;
  Disk& disk_;
  Journal& journal_ = *config_.journal;
  std::string id_;
  std::optional<Catalog> copy_;
  std::uint64_t position_ = 0;
  /// Where the journal ended when the present connection was made.
  std::optional<std::uint64_t> found_at_;
  bool is_in_doubt_ = false;
};

}  // namespace runnel::broker
