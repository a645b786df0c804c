#include "broker/journal/postgres_journal.h"

#include "broker/catalog/catalog.h"
#include "broker/journal/postgres_connection.h"

namespace runnel::broker {
namespace {

/// Names what could make PostgreSQL lose a commit, or is NULL. A reload can change these under a
/// leader, so each append checks them.
constexpr std::string_view flaw_sql = R"sql(CASE
  WHEN current_setting('fsync') = 'off' THEN 'fsync = off'
  WHEN current_setting('full_page_writes') = 'off' THEN 'full_page_writes = off'
  WHEN current_setting('synchronous_commit') = 'off' THEN 'synchronous_commit = off'
  WHEN current_setting('synchronous_commit') = 'local'
    AND current_setting('synchronous_standby_names') <> '' THEN 'synchronous_commit = local'
  END)sql";

class PostgresJournal final : public Journal {
 public:
  PostgresJournal(std::string url, Duration timeout) : url_{std::move(url)}, timeout_{timeout} {
    PostgresConnection::check_url(url_);
  }

  std::optional<std::string> id() override {
    if (!connection_) connection_.emplace(url_, timeout_);
    // A schema further along the search path may hold another store's journal.
    const auto facts = run(fmt::format(R"sql(
      WITH own AS (SELECT relpersistence FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE nspname = current_schema() AND relname IN ('runnel_head', 'runnel_entries'))
      SELECT coalesce({}, (SELECT min('an unlogged table') FROM own WHERE relpersistence <> 'p')),
             EXISTS (SELECT FROM own),
             current_setting('server_version_num')::bigint,
             has_schema_privilege(current_schema(), 'CREATE'))sql",
                                       flaw_sql));
    if (const std::string flaw = facts.bytes(0, 0); !flaw.empty()) {
      throw make_error(ErrorCode::invalid_argument,
                       "the journal is refused: with {}, PostgreSQL may lose a commit", flaw);
    }
    if (facts.number(0, 2) < 140'000)
      throw Error{ErrorCode::unsupported_version, "the journal needs PostgreSQL 14 or later"};
    if (facts.number(0, 1) == 0 && facts.number(0, 3) == 0) {
      throw Error{ErrorCode::access_denied,
                  "the journal cannot be made: its search path has no schema, or its role may not "
                  "create tables there. Make the role the database's owner"};
    }
    if (facts.number(0, 1) == 0) return std::nullopt;
    const auto head = run("SELECT id, format FROM runnel_head");
    if (head.number(0, 1) != Catalog::layout()) {
      throw make_error(ErrorCode::unsupported_version,
                       "the journal is of format {}, and this Runnel of {}: see the changelog",
                       head.number(0, 1), Catalog::layout());
    }
    return head.bytes();
  }

  std::vector<Entry> read(std::uint64_t position, std::size_t most) override {
    const auto rows =
        run("SELECT position, stamp, CASE WHEN position <> $1::bigint THEN changes END "
            "FROM runnel_entries WHERE position >= $1 ORDER BY position LIMIT $2",
            position, most);
    std::vector<Entry> entries;
    entries.reserve(rows.size());
    for (int row = 0; row < rows.size(); ++row)
      entries.push_back({rows.number(row, 0), rows.number(row, 1), rows.bytes(row, 2)});
    return entries;
  }

  // In one statement, so that the lock is never held with no time-out.
  bool try_to_lock(Duration patience) override {
    return run("SELECT set_config('idle_session_timeout', $1, false), "
               "set_config('idle_in_transaction_session_timeout', $1, false), "
               "set_config('tcp_user_timeout', $1, false) "
               "WHERE pg_try_advisory_lock(hashtext('runnel'), hashtext(current_schema()))",
               std::to_string(patience / 1ms))
               .size() > 0;
  }

  // A session gets the lock that it holds.
  void set_patience(Duration patience) override { try_to_lock(patience); }

  void disconnect() override { connection_.reset(); }

  void create(const std::string& id) override {
    run("BEGIN");
    run("CREATE TABLE runnel_head(id text PRIMARY KEY, format bigint NOT NULL, "
        "epoch bigint NOT NULL, snapshot bigint NOT NULL)");
    run("CREATE TABLE runnel_entries(position bigint PRIMARY KEY, stamp bigint NOT NULL, "
        "changes bytea NOT NULL)");
    run("INSERT INTO runnel_head VALUES ($1, $2, 0, 0)", id, Catalog::layout());
    run("INSERT INTO runnel_entries VALUES (0, 0, '')");
    run("COMMIT");
  }

  void destroy() override { run("DROP TABLE runnel_head, runnel_entries"); }

  // An append that is under way has locked the row, so this waits for its outcome, and the second
  // statement sees that.
  Term raise_epoch() override {
    const auto head = run("UPDATE runnel_head SET epoch = epoch + 1 RETURNING epoch, snapshot");
    const auto rest =
        run("SELECT max(position), sum(octet_length(changes) + $1::bigint)::bigint "
            "FROM runnel_entries WHERE position >= $2",
            entry_overhead_bytes, head.number(0, 1));
    return {.epoch = head.number(0, 0),
            .position = rest.number(0, 0),
            .snapshot = head.number(0, 1),
            .backlog_bytes = rest.number(0, 1)};
  }

  bool is_current(std::uint64_t epoch) override { return run(is_current_sql_, epoch).size() > 0; }

  bool append(std::uint64_t epoch, const Entry& entry) override {
    return run(append_sql_, epoch, entry.position, entry.stamp, entry.changes).changed() > 0;
  }

  bool note_snapshot(std::uint64_t epoch, std::uint64_t position) override {
    return run("UPDATE runnel_head SET snapshot = $2 WHERE epoch = $1", epoch, position).changed() >
           0;
  }

  std::size_t trim(std::uint64_t position, std::size_t most) override {
    return run("DELETE FROM runnel_entries WHERE position < "
               "least($1::bigint, (SELECT min(position) FROM runnel_entries) + $2::bigint)",
               position, most)
        .changed();
  }

 private:
  // It never connects again by itself: the lock has gone with the old connection.
  template <class... Args>
  PostgresConnection::Rows run(const std::string& sql, const Args&... args) {
    if (!connection_) throw Error{ErrorCode::broker_unavailable, "the journal is not connected"};
    return connection_->run(sql, args...);
  }

  const std::string url_;
  const Duration timeout_;
  const std::string is_current_sql_ =
      fmt::format("SELECT FROM runnel_head WHERE epoch = $1 AND {} IS NULL", flaw_sql);
  const std::string append_sql_ = fmt::format(
      "INSERT INTO runnel_entries SELECT $2::bigint, $3::bigint, $4::bytea FROM runnel_head "
      "WHERE epoch = $1 AND {} IS NULL FOR SHARE",
      flaw_sql);
  std::optional<PostgresConnection> connection_;
};

}  // namespace

std::shared_ptr<Journal> postgres_journal(const std::string& url, Duration timeout) {
  return std::make_shared<PostgresJournal>(url, timeout);
}

}  // namespace runnel::broker
