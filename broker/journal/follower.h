#pragma once

#include "broker/catalog/journal_table.h"
#include "broker/common/config.h"
#include "broker/directory/journal_directory.h"

namespace runnel::broker {

/// A standby's side of the journal: it keeps this broker's copy of the catalog up to date, and
/// takes the lead when nobody has it. Calls block, and throw Error.
class Follower {
 public:
  Follower(Config config, Disk& disk) : config_{std::move(config)}, disk_{disk} {}

  /// Catches up. Given a `patience` for the lock, it also tries to lead. If that succeeds, the copy
  /// is whole and closed, and it and the journal have this broker's latest version.
  std::optional<Journal::Term> step(std::optional<Duration> patience);
  /// Has the next step read all of the copy, and make it anew if it is damaged.
  void doubt_copy() { is_in_doubt_ = true; }
  /// Notes in the data directory that the journal has come this far.
  void mark(std::uint64_t position);

 private:
  std::optional<Journal::Term> follow(std::optional<Duration> patience);
  bool find_journal(std::optional<Duration> patience);
  void begin_journal();
  Journal::Term begin_term();
  void upgrade(Journal::Term& term, Duration patience);
  void audit(Catalog& catalog);
  /// Returns the position of the journal's last entry. The copy may lack that one, unless the
  /// journal is known to be `durable` up to there.
  std::uint64_t catch_up(std::optional<std::uint64_t> durable = std::nullopt);
  /// Throws unless there is at least one entry, and this broker knows the journal's version.
  Journal::Excerpt read_from(std::uint64_t position, std::size_t most);
  /// Returns nothing if there is no copy.
  std::optional<JournalPlace> open_copy();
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
  Duration time_for_upgrade_{};
  /// Where the journal ended when the present connection was made.
  std::optional<std::uint64_t> found_at_;
  bool is_in_doubt_ = false;
};

}  // namespace runnel::broker
