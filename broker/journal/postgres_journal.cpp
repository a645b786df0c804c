#include "broker/journal/postgres_journal.h"

#include <algorithm>
#include <array>

#include "broker/journal/postgres_connection.h"

namespace runnel::broker {
namespace {

/// The column `format` is the catalog's version times this. Runnel 0.2.0 added its count of a
/// topic's columns.
constexpr std::uint64_t formats_per_version = 1000;

/// With one of these off, only the storage under PostgreSQL can keep its commits safe.
constexpr std::array<std::string_view, 2> storage_settings{"fsync", "full_page_writes"};

// A schema further along the search path may hold another store's journal.
constexpr std::string_view own_tables_sql = R"sql(
  SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
  WHERE nspname = current_schema() AND relname IN ('runnel_head', 'runnel_entries'))sql";

/// An expression that names what could make PostgreSQL lose a commit, or is NULL. All of it can
/// change under a leader, so each statement that must be durable checks it. It then pins
/// synchronous_commit for its transaction: a reload could still come before the commit, and
/// remote_write does not wait for the replica's disk.
std::string flaw_sql(const std::vector<std::string>& safe_without) {
  for (const std::string& setting : safe_without) {
    if (std::ranges::count(storage_settings, setting) > 0) continue;
    throw make_error(ErrorCode::invalid_argument,
                     "`journal_safe_without` takes fsync and full_page_writes, and not {}",
                     quote(setting));
  }
  std::string cases;
  for (const std::string_view setting : storage_settings) {
    if (std::ranges::count(safe_without, setting) == 0)
      cases += fmt::format("WHEN current_setting('{0}') = 'off' THEN '{0} = off' ", setting);
  }
  return fmt::format(R"sql(CASE {}
    WHEN current_setting('synchronous_commit') = 'off' THEN 'synchronous_commit = off'
    WHEN current_setting('synchronous_commit') = 'local'
      AND current_setting('synchronous_standby_names') <> '' THEN 'synchronous_commit = local'
    WHEN current_setting('max_wal_senders') = '0'
      AND current_setting('synchronous_standby_names') <> '' THEN 'max_wal_senders = 0'
    WHEN EXISTS ({} AND relpersistence <> 'p') THEN 'an unlogged table'
    WHEN set_config('synchronous_commit',
      CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,
      true) IS NULL THEN 'no synchronous_commit'
    END)sql",
                     cases, own_tables_sql);
}

Error refusal_of(std::string_view flaw) {
  const std::string_view setting = flaw.substr(0, flaw.find(' '));
  const std::string advice =
      std::ranges::count(storage_settings, setting) == 0
          ? ""
          : fmt::format(". If its storage is safe all the same, name {} in `journal_safe_without`",
                        setting);
  return make_error(ErrorCode::invalid_argument,
                    "the journal is refused: with {}, PostgreSQL may lose a commit{}", flaw,
                    advice);
}

class PostgresJournal final : public Journal {
 public:
  PostgresJournal(std::string url, Duration timeout, const std::vector<std::string>& safe_without)
      : url_{std::move(url)}, timeout_{timeout}, flaw_sql_{flaw_sql(safe_without)} {
    PostgresConnection::check_url(url_);
  }

  std::optional<std::string> id() override {
    if (!connection_) connection_.emplace(url_, timeout_);
    const auto facts =
        run(fmt::format("SELECT {}, EXISTS ({}), current_setting('server_version_num')::bigint, "
                        "has_schema_privilege(current_schema(), 'CREATE')",
                        flaw_sql_, own_tables_sql));
    require_no_flaw(facts);
    if (facts.number(0, 2) < 140'000)
      throw Error{ErrorCode::unsupported_version, "the journal needs PostgreSQL 14 or later"};
    if (facts.number(0, 1) == 0 && facts.number(0, 3) == 0) {
      throw Error{ErrorCode::access_denied,
                  "the journal cannot be made: its search path has no schema, or its role may not "
                  "create tables there. Make the role the database's owner"};
    }
    if (facts.number(0, 1) == 0) return std::nullopt;
    return run("SELECT id FROM runnel_head").bytes();
  }

  // This is one statement, so that no entry is of a later version than the one that it returns.
  // Where PostgreSQL waits for no replica, an entry that can be seen is durable.
  Excerpt read(std::uint64_t position, std::size_t most) override {
    const auto rows = run(R"sql(
      SELECT format, current_setting('synchronous_standby_names') <> '', position, stamp, changes
      FROM runnel_head LEFT JOIN (
        SELECT position, stamp, CASE WHEN position <> $1::bigint THEN changes END AS changes
        FROM runnel_entries WHERE position >= $1 ORDER BY position LIMIT $2) entries ON true
      ORDER BY position)sql",
                          position, most);
    Excerpt excerpt{.version = static_cast<std::uint32_t>(rows.number(0, 0) / formats_per_version),
                    .may_lose_last = rows.number(0, 1) != 0};
    if (rows.bytes(0, 2).empty()) return excerpt;
    excerpt.entries.reserve(rows.size());
    for (int row = 0; row < rows.size(); ++row)
      excerpt.entries.push_back({rows.number(row, 2), rows.number(row, 3), rows.bytes(row, 4)});
    return excerpt;
  }

  // This is one statement, so that the lock is never held with no time-out.
  bool try_to_lock(Duration patience) override {
    return run("SELECT set_config('idle_session_timeout', $1, false), "
               "set_config('idle_in_transaction_session_timeout', $1, false), "
               "set_config('tcp_user_timeout', $1, false) "
               "WHERE pg_try_advisory_lock(hashtext('runnel'), hashtext(current_schema()))",
               std::to_string(patience / 1ms))
               .size() > 0;
  }

  // A session that holds the lock is granted it again, so this only sets the time-outs.
  void set_patience(Duration patience) override { try_to_lock(patience); }

  void disconnect() override { connection_.reset(); }

  void create(const std::string& id, std::uint32_t version) override {
    run("BEGIN");
    run("CREATE TABLE runnel_head(id text PRIMARY KEY, format bigint NOT NULL, "
        "epoch bigint NOT NULL, snapshot bigint NOT NULL)");
    run("CREATE TABLE runnel_entries(position bigint PRIMARY KEY, stamp bigint NOT NULL, "
        "changes bytea NOT NULL)");
    run("INSERT INTO runnel_head VALUES ($1, $2, 0, 0)", id, version * formats_per_version);
    run("INSERT INTO runnel_entries VALUES (0, 0, '')");
    require_no_flaw(run("SELECT " + flaw_sql_));
    run("COMMIT");
  }

  void destroy() override { run("DROP TABLE runnel_head, runnel_entries"); }

  // An append that is under way has locked the row, so this waits for its outcome, and the second
  // statement sees that.
  Term raise_epoch() override {
    const auto head = run(fmt::format(
        "UPDATE runnel_head SET epoch = epoch + 1 RETURNING {}, epoch, snapshot", flaw_sql_));
    require_no_flaw(head);
    const auto rest =
        run("SELECT max(position), sum(octet_length(changes) + $1::bigint)::bigint "
            "FROM runnel_entries WHERE position >= $2",
            entry_overhead_bytes, head.number(0, 2));
    return {.epoch = head.number(0, 1),
            .position = rest.number(0, 0),
            .snapshot = head.number(0, 2),
            .backlog_bytes = rest.number(0, 1)};
  }

  bool is_current(std::uint64_t epoch) override { return run(is_current_sql_, epoch).size() > 0; }

  bool append(std::uint64_t epoch, const Entry& entry) override {
    return run(append_sql_, epoch, entry.position, entry.stamp, entry.changes).changed() > 0;
  }

  bool note_snapshot(std::uint64_t epoch, std::uint64_t position) override {
    return run("UPDATE runnel_head SET snapshot = $2 WHERE " + may_write_sql_, epoch, position)
               .changed() > 0;
  }

  bool append_migration(std::uint64_t epoch, const Entry& entry, std::uint32_t version) override {
    const std::string sql = fmt::format(R"sql(
      WITH head AS (UPDATE runnel_head SET format = $5 WHERE {} RETURNING id)
      INSERT INTO runnel_entries SELECT $2::bigint, $3::bigint, $4::bytea FROM head)sql",
                                        may_write_sql_);
    const std::uint64_t format = version * formats_per_version;
    return run(sql, epoch, entry.position, entry.stamp, entry.changes, format).changed() > 0;
  }

  std::size_t trim(std::uint64_t position, std::size_t most) override {
    return run("DELETE FROM runnel_entries WHERE position < "
               "least($1::bigint, (SELECT min(position) FROM runnel_entries) + $2::bigint)",
               position, most)
        .changed();
  }

 private:
  /// `rows` must have the value of flaw_sql() in its first column.
  static void require_no_flaw(const PostgresConnection::Rows& rows) {
    if (const std::string flaw = rows.bytes(); !flaw.empty()) throw refusal_of(flaw);
  }

  // This never connects again by itself, because the lock has gone with the old connection.
  template <class... Args>
  PostgresConnection::Rows run(const std::string& sql, const Args&... args) {
    if (!connection_) throw Error{ErrorCode::broker_unavailable, "the journal is not connected"};
    return connection_->run(sql, args...);
  }

  const std::string url_;
  const Duration timeout_;
  const std::string flaw_sql_;
  const std::string may_write_sql_ = fmt::format("epoch = $1 AND {} IS NULL", flaw_sql_);
  const std::string is_current_sql_ = "SELECT FROM runnel_head WHERE " + may_write_sql_;
  const std::string append_sql_ = fmt::format(
      "INSERT INTO runnel_entries SELECT $2::bigint, $3::bigint, $4::bytea FROM runnel_head "
      "WHERE {} FOR SHARE",
      may_write_sql_);
  std::optional<PostgresConnection> connection_;
};

}  // namespace

std::shared_ptr<Journal> postgres_journal(const std::string& url, Duration timeout,
                                          const std::vector<std::string>& safe_without) {
  return std::make_shared<PostgresJournal>(url, timeout, safe_without);
}

}  // namespace runnel::broker
