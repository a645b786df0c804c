#pragma once

#include <runnel/client_options.h>

#include <mutex>

namespace runnel {

/// Keeps connections with the store that the first of them reached. A store knows the run ids of
/// all brokers that have served it, so the latest of those names it. Any thread may use it.
class StoreTie {
 public:
  struct Run {
    /// Empty until a broker has been reached.
    std::string id;
    /// False for Runnel 0.2.0, whose restart cannot be told from another store.
    bool is_remembered = false;
  };

  [[nodiscard]] Run last_run() const {
    const std::lock_guard lock{mutex_};
    return last_run_;
  }

  void reach(Run run) {
    const std::lock_guard lock{mutex_};
    last_run_ = std::move(run);
  }

 private:
  mutable std::mutex mutex_;
  Run last_run_;
};

/// All connections that are made with the result stay with one store.
inline ClientOptions tied_to_one_store(ClientOptions options) {
  if (!options.store_tie) options.store_tie = std::make_shared<StoreTie>();
  return options;
}

inline constexpr std::string_view another_store =
    "the broker has another store than the one that this client first reached, or a copy or a "
    "restored backup of it. Only a new client can use it";

}  // namespace runnel
