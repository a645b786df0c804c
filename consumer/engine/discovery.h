#pragma once

#include "consumer/engine/fetcher.h"

namespace runnel::consumer {

/// Subscribes a fetcher to the topics that match its patterns, now and later, and keeps a named
/// subscriber's claim on its id. It runs on the I/O thread.
class Discovery final : public Connection::Observer {
 public:
  Discovery(Connection& connection, std::shared_ptr<Fetcher> fetcher)
      : connection_{connection}, fetcher_{std::move(fetcher)} {}

  /// Starts finding topics for `pattern`. Those that exist are read from `from`. One that the
  /// broker has stored already stays, also if its topic may not be read now.
  void add(const std::string& pattern, From from, const Fetcher::Done& done,
           bool is_stored = false);
  /// Drops a pattern, but not the subscriptions that came of it. Returns whether it was there.
  bool remove(const std::string& pattern);
  void stop();
  [[nodiscard]] std::vector<std::string> patterns() const;

  /// From now on, each new connection claims the subscriber's id again.
  void keep_claim();
  void on_connected() override;
  void on_push(wire::Message& message) override;

 private:
  struct Search;

  void store(const std::string& pattern, From from, const Fetcher::Done& done);
  void watch(wire::WatchTopicsT change, const Fetcher::Done& done);
  void search(const std::string& pattern, From from, const Fetcher::Done& done);
  void next_page(const std::shared_ptr<Search>& search, const std::string& after);
  [[nodiscard]] bool is_live() const { return fetcher_->options().until != Until::current_end; }
  [[nodiscard]] Fetcher::Done in_background() const;

  Connection& connection_;
  std::shared_ptr<Fetcher> fetcher_;
  /// For each pattern, whether its first search is over. Any topic that turns up then is a new one.
  std::map<std::string, bool> patterns_;
  std::uint64_t connections_ = 0;
  bool claims_ = false;
};

}  // namespace runnel::consumer
