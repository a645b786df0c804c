#include "broker/journal/postgres_connection.h"

#include <libpq-fe.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>

#include "stream/base/logging.h"

namespace runnel::broker {
namespace {

constexpr int binary_format = 1;

Error journal_error(std::string_view message) {
  return make_error(ErrorCode::broker_unavailable, "cannot use the journal: {}",
                    escape(message.substr(0, message.find('\n'))));
}

// If a commit's wait for the replica is cancelled, PostgreSQL reports success and a warning. That
// warning's text depends on the server's language, and its code is that of any warning.
bool says_that_a_replica_may_lack_the_commit(const pg_result* notice) {
  const auto field = [notice](int code, std::string_view otherwise) {
    const char* const text = PQresultErrorField(notice, code);
    return text != nullptr ? text : otherwise;
  };
  // A pool may pass on only some of the fields.
  return field(PG_DIAG_SEVERITY_NONLOCALIZED, field(PG_DIAG_SEVERITY, "")) == "WARNING" &&
         field(PG_DIAG_SOURCE_FILE, "syncrep.c") == "syncrep.c";
}

}  // namespace

int PostgresConnection::Rows::size() const { return PQntuples(result_.get()); }

std::uint64_t PostgresConnection::Rows::changed() const {
  return std::stoull(PQcmdTuples(result_.get()));
}

std::string PostgresConnection::Rows::bytes(int row, int column) const {
  if (row >= size()) throw journal_error("a table of it has lost its rows");
  return {PQgetvalue(result_.get(), row, column),
          static_cast<std::size_t>(PQgetlength(result_.get(), row, column))};
}

std::uint64_t PostgresConnection::Rows::number(int row, int column) const {
  std::uint64_t value = 0;
  for (const char byte : bytes(row, column)) value = value << 8 | static_cast<unsigned char>(byte);
  return value;
}

void PostgresConnection::Rows::Clear::operator()(pg_result* result) const { PQclear(result); }
void PostgresConnection::Finish::operator()(pg_conn* connection) const { PQfinish(connection); }

// The URL is checked here so that no message shows a password. libpq quotes a URL that it cannot
// parse, and it takes the part of a password after an @ or a / for the name of a host or a
// database.
void PostgresConnection::check_url(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options{
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree};
  const std::size_t start = url.find("://");
  const std::string_view rest = std::string_view{url}.substr(std::min(start, url.size() - 3) + 3);
  const std::size_t last_at = rest.rfind('@');
  if (options && start != std::string::npos &&
      (last_at == std::string_view::npos || last_at == rest.find_first_of("@/")))
    return;
  throw Error{ErrorCode::invalid_argument,
              "`journal` must be a URL such as postgresql://USER@HOST/DATABASE, with any other @ "
              "written as %40, and a / in a password as %2F"};
}

PostgresConnection::PostgresConnection(const std::string& url, Duration timeout)
    : timeout_{timeout} {
  // The URL comes last, so that its parameters override these defaults.
  const std::array<const char*, 5> names{"connect_timeout", "target_session_attrs",
                                         "fallback_application_name", "dbname", nullptr};
  const std::array<const char*, 5> values{"3", "read-write", "runnel", url.c_str(), nullptr};
  connection_.reset(PQconnectdbParams(names.data(), values.data(), 1));
  if (PQstatus(connection_.get()) != CONNECTION_OK || PQsetnonblocking(connection_.get(), 1) != 0)
    throw journal_error(PQerrorMessage(connection_.get()));
  PQsetNoticeReceiver(
      connection_.get(),
      [](void* self, const pg_result* notice) {
        static_cast<PostgresConnection*>(self)->take_notice(notice);
      },
      this);
  // With a higher level, PostgreSQL would not send the warning that a replica may lack a commit.
  run("SET client_min_messages = warning");
}

void PostgresConnection::take_notice(const pg_result* notice) {
  const std::string_view text = PQresultErrorMessage(notice);
  if (says_that_a_replica_may_lack_the_commit(notice)) {
    doubt_ = journal_error(fmt::format("a commit may not be on its replica: {}", text));
  } else {
    log(LogLevel::warning, "{}", journal_error(text).what());
  }
}

std::string PostgresConnection::encode(std::uint64_t number) {
  boost::endian::native_to_big_inplace(number);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

PostgresConnection::Rows PostgresConnection::run_with(const std::string& sql,
                                                      const std::vector<std::string>& parameters) {
  const auto found = std::ranges::find(prepared_, sql);
  const std::string name = std::to_string(found - prepared_.begin());
  if (found == prepared_.end()) {
    await_answer(PQsendPrepare(connection_.get(), name.c_str(), sql.c_str(), 0, nullptr));
    prepared_.push_back(sql);
  }
  std::vector<const char*> values;
  std::vector<int> sizes;
  for (const std::string& parameter : parameters) {
    values.push_back(parameter.data());
    sizes.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector formats(values.size(), binary_format);
  return await_answer(PQsendQueryPrepared(connection_.get(), name.c_str(),
                                          static_cast<int>(values.size()), values.data(),
                                          sizes.data(), formats.data(), binary_format));
}

// PostgreSQL sends a statement's result before it commits, so this reads on to the end of the
// results.
PostgresConnection::Rows PostgresConnection::await_answer(int sent) {
  pg_conn* const connection = connection_.get();
  Duration silence{};
  Rows rows{nullptr};
  while (true) {
    const int unsent = sent == 0 ? -1 : PQflush(connection);
    if (unsent < 0) throw journal_error(PQerrorMessage(connection));
    if (unsent > 0 || PQisBusy(connection) != 0) {
      await_input(unsent > 0, silence);
      continue;
    }
    Rows next{PQgetResult(connection)};
    if (doubt_) throw Error{*doubt_};
    if (!next.result_) return rows;
    const ExecStatusType status = PQresultStatus(next.result_.get());
    if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK)
      throw journal_error(PQresultErrorMessage(next.result_.get()));
    rows = std::move(next);
  }
}

// libpq may leave the end of a decrypted record unread, and polling the socket would then wait for
// ever. OpenSSL can be asked whether it holds such bytes. GSSAPI cannot, so with it the wait is cut
// short now and then.
void PostgresConnection::await_input(bool has_output, Duration& silence) {
  pg_conn* const connection = connection_.get();
  const auto* const tls = static_cast<const SSL*>(PQsslStruct(connection, "OpenSSL"));
  if (tls == nullptr || SSL_pending(tls) == 0) {
    const Duration wait = PQgssEncInUse(connection) != 0 ? Duration{1ms} : timeout_;
    pollfd socket{PQsocket(connection), static_cast<short>(has_output ? POLLIN | POLLOUT : POLLIN)};
    silence = ::poll(&socket, 1, static_cast<int>(wait / 1ms)) == 0 ? silence + wait : Duration{};
    if (silence >= timeout_) throw journal_error("PostgreSQL does not answer");
  }
  if (PQconsumeInput(connection) == 0) throw journal_error(PQerrorMessage(connection));
}

}  // namespace runnel::broker
