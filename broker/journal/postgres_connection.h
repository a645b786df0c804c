#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stream/io/event_loop.h"

struct pg_conn;    // NOLINT(readability-identifier-naming)
struct pg_result;  // NOLINT(readability-identifier-naming)

namespace runnel::broker {

/// One connection through libpq, on which no call waits for longer than a time-out. Every failure
/// is an Error, whose message never has the password. A commit that did not wait for its
/// synchronous replica is a failure too, and so is each call after it.
class PostgresConnection {
 public:
  class Rows {
   public:
    explicit Rows(pg_result* result) : result_{result} {}
    [[nodiscard]] int size() const;
    /// How many rows the statement changed.
    [[nodiscard]] std::uint64_t changed() const;
    /// The value of a text or a bytea. Empty for NULL.
    [[nodiscard]] std::string bytes(int row = 0, int column = 0) const;
    /// The value of a bigint or a boolean.
    [[nodiscard]] std::uint64_t number(int row = 0, int column = 0) const;

   private:
    friend class PostgresConnection;
    struct Clear {
      void operator()(pg_result* result) const;
    };
    std::unique_ptr<pg_result, Clear> result_;
  };

  /// Throws invalid_argument unless libpq would read `url` as it is meant.
  static void check_url(const std::string& url);

  PostgresConnection(const std::string& url, Duration timeout);
  PostgresConnection(const PostgresConnection&) = delete;
  PostgresConnection& operator=(const PostgresConnection&) = delete;

  /// Runs one statement, whose parameters are bigints, and texts or byteas.
  template <class... Args>
  Rows run(const std::string& sql, const Args&... args) {
    return run_with(sql, {encode(args)...});
  }

 private:
  struct Finish {
    void operator()(pg_conn* connection) const;
  };

  static std::string encode(std::uint64_t number);
  static std::string encode(const std::string& bytes) { return bytes; }
  Rows run_with(const std::string& sql, const std::vector<std::string>& parameters);
  Rows await_answer(int sent);
  void await_input(bool has_output, Duration& silence);
  void take_notice(const pg_result* notice);

  Duration timeout_;
  std::optional<Error> doubt_;
  std::unique_ptr<pg_conn, Finish> connection_;
  /// A prepared statement is named after its index in this list.
  std::vector<std::string> prepared_;
};

}  // namespace runnel::broker
