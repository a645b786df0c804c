#include "gateway/kafka/call.h"

#include <arpa/inet.h>
#include <runnel/format/batch.h>

#include "gateway/net/transport.h"
#include "stream/base/names.h"

namespace runnel::kafka {
namespace {

Code code_of(const Error& error, const Meanings& meanings) {
  if (error.outcome() == Outcome::unknown && error.code() != ErrorCode::topic_deleted)
    return meanings.unavailable;
  switch (error.code()) {
    case ErrorCode::unknown_topic:
    case ErrorCode::topic_deleted:
      return Code::unknown_topic_or_partition;
    case ErrorCode::unknown_group:
      return Code::group_id_not_found;
    case ErrorCode::access_denied:
      return meanings.access_denied;
    case ErrorCode::invalid_name:
      return meanings.invalid_name;
    case ErrorCode::invalid_argument:
      return meanings.invalid_argument;
    case ErrorCode::conflict:
    case ErrorCode::fenced:
      return meanings.conflict;
    case ErrorCode::record_too_large:
      return Code::message_too_large;
    case ErrorCode::limit_exceeded:
      return Code::policy_violation;
    case ErrorCode::out_of_range:
      return Code::offset_out_of_range;
    case ErrorCode::io_error:
    case ErrorCode::disk_full:
    case ErrorCode::cold_store_unavailable:
      return Code::storage_error;
    case ErrorCode::damaged:
    case ErrorCode::unsupported_version:
      return meanings.damaged;
    case ErrorCode::internal:
      return Code::unknown_server_error;
    default:
      return meanings.unavailable;
  }
}

// No host name has a colon, and every IPv6 address does.
bool is_ip_address(const std::string& host) {
  in_addr parsed{};
  return host.find(':') != std::string::npos || ::inet_pton(AF_INET, host.c_str(), &parsed) == 1;
}

}  // namespace

Status status_of(const Error& error, const Meanings& meanings) {
  return {code_of(error, meanings), error.what()};
}

Requester::Requester(Services& all, gateway::Transport& connection, gateway::Credential credential)
    : Visitor{all.visitors, std::move(credential)},
      services{all},
      transport{connection},
      admin{all.clients.admin.on_behalf_of(Visitor::credential().user, connection.peer())} {
  if (!renew())
    throw Refusal{Code::sasl_authentication_failed, "there is no user {}",
                  quote(Visitor::credential().user)};
  if (const auto objection = enter())
    throw Refusal{Code::sasl_authentication_failed, "{}", *objection};
}

void Requester::on_change_of_user() { renew() ? transport.waiter().wake() : transport.stop(); }

Status Requester::current_status(const Meanings& meanings) {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return {refusal.code, refusal.what()};
  } catch (const Error& error) {
    // Clients ask for topics and groups that do not exist all the time, so that is not logged.
    if (error.code() != ErrorCode::unknown_topic && error.code() != ErrorCode::unknown_group &&
        error.code() != ErrorCode::topic_deleted)
      log_refusal(transport.peer(), error.what());
    return status_of(error, meanings);
  }
}

Async<Status> Requester::attempt(Async<> work, const Meanings& meanings) {
  if (turn.is_over()) co_await turn.give_way();
  try {
    co_await std::move(work);
  } catch (const std::exception&) {
    co_return current_status(meanings);
  }
  co_return Status{};
}

Async<> Requester::keep_pace(Instant deadline) {
  async::Waiter& waiter = transport.waiter();
  while (delay() > Duration{} && loop().now() < deadline && !waiter.cancelled())
    co_await waiter.sleep_until(std::min(deadline, loop().now() + delay()));
}

// If the gateway listens on a host name, clients are sent to that name, since the certificate may
// not cover its address.
Address Requester::advertised() const {
  if (!services.options.advertise.empty()) return Address::parse(services.options.advertise);
  Address address = transport.socket().local_address();
  const std::string host = Address::parse(services.options.listen).host;
  if (!is_ip_address(host)) address.host = host;
  if (constexpr std::string_view mapped = "::ffff:"; address.host.starts_with(mapped))
    address.host.erase(0, mapped.size());
  return address;
}

// Each broker has a node id of its own, because a client that saw one node move to a standby's
// address would forget the old address.
std::int32_t Requester::node() const {
  if (!services.options.has_standbys) return the_node;
  return static_cast<std::int32_t>(1 + format::crc32c(advertised().to_string()) % 1'000'000);
}

Coordinator::Client Requester::as_client() const {
  return {.id = header.client,
          .host = '/' + Address::parse(transport.peer()).host,
          .user = user().name,
          .former = forgotten_member_};
}

Code Requester::note_verdict(const std::string& member, Code verdict) {
  constexpr std::size_t longest_id = 512;
  if (verdict == Code::unknown_member_id && !member.empty() && member.size() <= longest_id)
    forgotten_member_ = member;
  return verdict;
}

Status check_group(Requester& requester, const std::string& name, std::optional<Right> right) {
  try {
    check_name("group", name);
    right ? requester.user().require(*right, On::group, name)
          : requester.user().require_any(On::group, name);
  } catch (const Error&) {
    return requester.current_status(about_a_group);
  }
  return {};
}

}  // namespace runnel::kafka
