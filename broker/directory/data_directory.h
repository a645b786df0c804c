#pragma once

#include <runnel/broker_server.h>

#include <filesystem>
#include <string>

#include "broker/directory/run_history.h"
#include "stream/base/descriptor.h"

namespace runnel::broker {

/// A running broker holds a flock on this file, which only brokers with a journal share. Locks are
/// mandatory on SMB, so no other descriptor may read or write it.
inline constexpr std::string_view lock_file = "broker.lock";

/// Where the broker that holds the lock listens.
inline constexpr std::string_view address_file = "broker.address";

/// This file exists while a salvage fills the directory.
inline constexpr std::string_view unfinished_file = "unfinished";
void refuse_unfinished(const std::filesystem::path& data_directory);

/// The data directory, made private and locked against other brokers for as long as this lives.
class DataDirectory {
 public:
  /// A broker that may stand by calls claim() itself, whenever it comes to lead.
  explicit DataDirectory(const BrokerOptions& options, const std::string& token = {});

  DataDirectory(const DataDirectory&) = delete;
  DataDirectory& operator=(const DataDirectory&) = delete;
  ~DataDirectory();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const std::filesystem::path& catalog_path() const { return catalog_path_; }
  [[nodiscard]] const std::string& token() const { return token_; }
  [[nodiscard]] const std::string& run_id() const { return run_id_; }
  /// It knows the runs only once claim() has been called.
  [[nodiscard]] bool has_had_run(std::string_view run_id) const { return runs_.has(run_id); }

  /// Throws unless `token` is empty, or fit to be the store's.
  static void check_token(std::string_view token);
  /// Sets the token and the run id. An empty `token` keeps the directory's, or makes one.
  void claim(const std::string& token);
  /// Takes `token`, or if that is empty what the directory's own file now holds. Returns whether
  /// the token has changed. If it throws, the old token stays, also in the file.
  bool change_token(const std::string& token);
  /// Tells maintenance tools where the broker listens.
  void announce(std::string address) const;

 private:
  void refuse_foreign_directory(const std::filesystem::path& catalog_directory) const;
  void lock();
  void lock_catalog();
  void store_token() const;
  void remember_run(const std::string& run_id);
  void overwrite(std::string_view name, std::string_view text) const;

  std::filesystem::path path_;
  std::filesystem::path catalog_path_;
  bool is_shared_ = false;
  Descriptor lock_;
  Descriptor catalog_lock_;
  std::string token_;
  std::string run_id_;
  RunHistory runs_;
};

/// The store's token file, or nothing if that holds no token.
std::filesystem::path usable_token_file(const std::filesystem::path& data_directory);

/// Throws unless `path` is missing or empty, and outside the store `source`. Then it makes it, for
/// the owner of that store.
void make_new_directory(const std::filesystem::path& path, const std::filesystem::path& source);

/// Removes this user's stores in `parent` that are named `prefix`* and whose broker has died.
void remove_abandoned_stores(const std::filesystem::path& parent, std::string_view prefix);

}  // namespace runnel::broker
