// Named work queues.
#include "gateway/http/long_answer.h"
#include "gateway/http/services.h"

namespace runnel::gateway {
namespace {

using queue::Lease;
using queue::QueueState;

constexpr std::uint64_t max_items_per_take = 1000;

Duration lease_in(const Fields& fields) {
  return 1ms * fields.number("lease_ms", 1, QueueState::longest_lease.count()).value_or(30'000);
}

/// "ITEM-SECRET", both in decimal.
Lease parse_lease(const boost::json::value& value) {
  const std::string_view text = value.is_string() ? std::string_view{value.get_string()} : "";
  const std::size_t dash = std::min(text.find('-'), text.size());
  const auto item = whole_number(text.substr(0, dash));
  const auto secret = whole_number(text.substr(std::min(dash + 1, text.size())));
  if (!item || !secret) throw Refusal{400, quote(text) + " is not a lease"};
  return {*item, *secret};
}

std::vector<Lease> leases_in(const Fields& fields) {
  std::vector<Lease> leases;
  if (const auto* one = fields.find("lease")) leases.push_back(parse_lease(*one));
  std::ranges::transform(fields.list("leases"), std::back_inserter(leases), parse_lease);
  if (leases.empty() && fields.find("leases") == nullptr)
    throw Refusal{400, "'lease' or 'leases' is missing"};
  return leases;
}

Response description(const std::string& name, const queue::QueueCounts& counts) {
  return json_response({{"name", name},
                        {"ready", counts.ready},
                        {"leased", counts.leased},
                        {"floor", counts.floor},
                        {"max_tries", counts.max_tries},
                        {"dead_letter_topic", queue::QueueTopics{name}.dead}});
}

Async<Response> describe_queue(Call& call) {
  const queue::QueueCounts counts = co_await call.services.queues.describe(call.name);
  co_return description(call.name, counts);
}

Async<Response> create_queue(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"max_tries"});
  const std::optional<std::uint32_t> tries = fields.number("max_tries", 1, 1'000'000);
  const queue::QueueCounts counts =
      co_await call.services.queues.create(call.admin(), call.name, tries);
  co_return description(call.name, counts);
}

Async<Response> add_items(Call& call) {
  const Fields fields = co_await call.fields();
  json_forms::Draft draft;
  for (const Fields& item : fields.one_or_many("items")) {
    item.allow_only({"value", "value_base64", "key", "key_base64", "headers"});
    item.add_to(draft);
  }
  const queue::AddedItems added =
      co_await call.services.queues.add(call.admin(), call.name, draft.records);
  co_return json_response(
      boost::json::object{{"ids", boost::json::array(added.ids.begin(), added.ids.end())}}, 201);
}

queue::TakeOptions take_options_in(const Fields& fields) {
  fields.allow_only({"count", "lease_ms", "wait_ms"});
  return {fields.number("count", 1, max_items_per_take).value_or(1), lease_in(fields),
          deadline_after(1ms *
                         fields.number("wait_ms", 0, http_limits::long_poll.count()).value_or(0))};
}

Async<Response> take_items(Call& call) {
  const queue::TakeOptions options = take_options_in(co_await call.fields());
  const auto taken =
      co_await call.services.queues.take(call.admin(), call.name, options, call.exchange.waiter());
  LongAnswer answer = co_await LongAnswer::open(call);
  answer.add(R"({"items":[)");
  for (const queue::TakenItem& item : taken) {
    if (&item != taken.data()) answer.add(",");
    const Lease& lease = item.delivery.lease;
    boost::json::object fields{{"id", lease.item},
                               {"lease", fmt::format("{}-{}", lease.item, lease.secret)},
                               {"tries", item.delivery.tries}};
    const format::StoredRecord content = item.content.fields();
    const HeadersView headers{content.packed_headers};
    co_await answer.add_record(std::move(fields), content.key, content.value, headers);
  }
  answer.add("]}");
  co_await answer.finish();
  co_return already_sent();
}

template <QueueState::Verdict Verdict>
Async<Response> settle_items(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"lease", "leases"});
  const std::vector<Lease> leases = leases_in(fields);
  co_await call.services.queues.settle(call.name, leases, Verdict);
  co_return no_content();
}

Async<Response> extend_leases(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"lease", "leases", "lease_ms"});
  const std::vector<Lease> leases = leases_in(fields);
  co_await call.services.queues.extend(call.name, leases, lease_in(fields));
  co_return no_content();
}

Async<Response> list_queues(Call& call) {
  Listing listing = co_await Listing::open(call, "queues");
  const auto add = [&](std::string_view name) { return listing.add(boost::json::value(name)); };
  co_await queue::Queues::for_each_name(call.admin(), listing.after(), add);
  co_return co_await listing.finish();
}

Async<Response> delete_queue(Call& call) {
  co_await call.services.queues.remove(call.admin(), call.name);
  co_return no_content();
}

void with_any_right(const KnownUser& user, const std::string& name) {
  user.require_any(On::topic, queue::QueueTopics{name}.items);
}

template <Right Needed>
void on_queue(const KnownUser& user, const std::string& name) {
  user.require(Needed, On::topic, queue::QueueTopics{name}.items);
}

}  // namespace

Routes queue_routes() {
  using enum QueueState::Verdict;
  using enum Right;
  return {{"GET", "/v1/queues", Needs::token, left_to_the_broker, list_queues},
          {"GET", "/v1/queues/{}", Needs::token, with_any_right, describe_queue},
          {"PUT", "/v1/queues/{}", Needs::token, on_queue<manage>, create_queue},
          {"DELETE", "/v1/queues/{}", Needs::token, on_queue<manage>, delete_queue},
          {"POST", "/v1/queues/{}/items", Needs::token, on_queue<write>, add_items},
          {"POST", "/v1/queues/{}/take", Needs::token, on_queue<read>, take_items},
          {"POST", "/v1/queues/{}/ack", Needs::token, on_queue<read>, settle_items<ack>},
          {"POST", "/v1/queues/{}/release", Needs::token, on_queue<read>, settle_items<release>},
          {"POST", "/v1/queues/{}/reject", Needs::token, on_queue<read>, settle_items<reject>},
          {"POST", "/v1/queues/{}/extend", Needs::token, on_queue<read>, extend_leases}};
}

}  // namespace runnel::gateway
