// Named work queues.
#include "gateway/http/long_answer.h"
#include "gateway/http/services.h"

namespace runnel::gateway {
namespace {

using queue::Lease;
using queue::QueueState;

using std::chrono::milliseconds;

std::optional<milliseconds> time_in(const Fields& fields, std::string_view name,
                                    std::uint64_t least, milliseconds most) {
  const std::optional<std::uint64_t> count = fields.number(name, least, most.count());
  return count ? std::optional{milliseconds{*count}} : std::nullopt;
}

milliseconds lease_in(const Fields& fields) {
  return time_in(fields, "lease_ms", 1, queue::limits::lease).value_or(30s);
}

std::optional<milliseconds> delay_in(const Fields& fields, std::string_view name) {
  return time_in(fields, name, 0, queue::limits::delay);
}

Lease parse_lease(const boost::json::value& value) {
  return queue::parse_lease(value.is_string() ? std::string_view{value.get_string()} : "");
}

std::vector<Lease> leases_in(const Fields& fields) {
  std::vector<Lease> leases;
  if (const auto* one = fields.find("lease")) leases.push_back(parse_lease(*one));
  std::ranges::transform(fields.list("leases"), std::back_inserter(leases), parse_lease);
  if (leases.empty() && fields.find("leases") == nullptr)
    throw Refusal{400, "'lease' or 'leases' is missing"};
  return leases;
}

Async<Response> describe_queue(Call& call) {
  const QueueInfo info = co_await call.services.queues.describe(call.name);
  co_return json_response(json_forms::to_json(info));
}

Async<Response> create_queue(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"max_tries", "backoff_ms", "max_backoff_ms"});
  const QueueSettings settings{fields.number("max_tries", 1, queue::limits::tries),
                               delay_in(fields, "backoff_ms"), delay_in(fields, "max_backoff_ms")};
  const QueueInfo info = co_await call.services.queues.create(call.admin(), call.name, settings);
  co_return json_response(json_forms::to_json(info));
}

Async<Response> add_items(Call& call) {
  const Fields fields = co_await call.fields();
  json_forms::Draft draft;
  std::vector<NewItem> items;
  for (const Fields& item : fields.one_or_many("items")) {
    item.allow_only(
        {"value", "value_base64", "key", "key_base64", "headers", "dedup_id", "delay_ms"});
    item.add_to(draft);
    if (item.text("dedup_id") == "") throw Refusal{400, "'dedup_id' must not be empty"};
    items.push_back({draft.records.back(), item.text("dedup_id").value_or(""),
                     delay_in(item, "delay_ms").value_or(0ms)});
  }
  const queue::AddedItems added = co_await call.services.queues.add(call.admin(), call.name, items);
  co_return json_response(
      boost::json::object{{"ids", boost::json::array(added.ids.begin(), added.ids.end())}}, 201);
}

queue::Taking take_options_in(const Fields& fields) {
  fields.allow_only({"count", "lease_ms", "wait_ms"});
  return {fields.number("count", 1, queue::limits::items_per_take).value_or(1), lease_in(fields),
          deadline_after(1ms *
                         fields.number("wait_ms", 0, http_limits::long_poll.count()).value_or(0))};
}

Async<> send_items(Call& call, std::span<const queue::TakenItem> taken) {
  LongAnswer answer = co_await LongAnswer::open(call);
  answer.add(R"({"items":[)");
  for (const queue::TakenItem& item : taken) {
    if (&item != taken.data()) answer.add(",");
    const Lease& lease = item.delivery.lease;
    boost::json::object fields{
        {"id", lease.item}, {"lease", queue::format_lease(lease)}, {"tries", item.delivery.tries}};
    const format::StoredRecord content = item.content.fields();
    const HeadersView headers{content.packed_headers};
    co_await answer.add_record(std::move(fields), content.key, content.value, headers);
  }
  answer.add("]}");
  co_await answer.finish();
}

Async<Response> take_items(Call& call) {
  const queue::Taking options = take_options_in(co_await call.fields());
  std::vector<queue::TakenItem> taken;
  try {
    taken = co_await call.services.queues.take(call.name, options, call.exchange.waiter());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_topic) throw;
    // A worker may start before the first item is added.
    co_return json_response({{"items", boost::json::array{}}, {"warning", error.what()}});
  }
  std::vector<Lease> leases;
  leases.reserve(taken.size());
  for (const queue::TakenItem& item : taken) leases.push_back(item.delivery.lease);
  std::exception_ptr failure;
  try {
    co_await send_items(call, taken);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  taken.clear();
  Arrival arrival = Arrival::missed;
  if (!failure && !leases.empty()) arrival = co_await call.exchange.await_arrival();
  // In doubt the leases stand, since some proxies reset a connection once they have the answer.
  const QueueState::Settlement undone{QueueState::Verdict::give_back};
  if (arrival == Arrival::missed && !leases.empty())
    co_await call.services.queues.settle(call.name, leases, undone);
  if (failure) std::rethrow_exception(failure);
  co_return already_sent();
}

template <QueueState::Verdict Verdict>
Async<Response> settle_items(Call& call) {
  const Fields fields = co_await call.fields();
  std::vector<std::string_view> names{"lease", "leases"};
  if (Verdict == QueueState::Verdict::release) names.emplace_back("delay_ms");
  if (Verdict == QueueState::Verdict::reject) names.emplace_back("reason");
  fields.allow_only(names);
  const std::vector<Lease> leases = leases_in(fields);
  const QueueState::Settlement settlement{Verdict, delay_in(fields, "delay_ms"),
                                          fields.text("reason").value_or("")};
  try {
    co_await call.services.queues.settle(call.name, leases, settlement);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::item_done) throw;
    co_return json_response({{"error", error.what()}, {"done", true}}, 409);
  }
  co_return no_content();
}

Async<Response> redrive_letters(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"count"});
  const std::uint64_t most = fields.number("count", 1, INT64_MAX).value_or(UINT64_MAX);
  const std::uint64_t moved =
      co_await call.services.queues.redrive(call.name, most, call.exchange.waiter());
  if (call.exchange.waiter().cancelled())
    throw Error{ErrorCode::closed, "the request ended before all were moved", Outcome::unknown};
  co_return json_response(boost::json::object{{"count", moved}});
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
          {"POST", "/v1/queues/{}/redrive", Needs::token, on_queue<manage>, redrive_letters},
          {"POST", "/v1/queues/{}/extend", Needs::token, on_queue<read>, extend_leases}};
}

}  // namespace runnel::gateway
