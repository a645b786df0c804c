// Named work queues.
#include "gateway/http/long_answer.h"
#include "gateway/http/services.h"
#include "stream/base/item_states.h"

namespace runnel::gateway {
namespace {

using queue::Queues;
using wire::Verdict;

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

wire::QueueLease parse_lease(const boost::json::value& value) {
  return queue::parse_lease(value.is_string() ? std::string_view{value.get_string()} : "");
}

std::vector<wire::QueueLease> leases_in(const Fields& fields) {
  std::vector<wire::QueueLease> leases;
  if (const auto* one = fields.find("lease")) leases.push_back(parse_lease(*one));
  std::ranges::transform(fields.list("leases"), std::back_inserter(leases), parse_lease);
  if (leases.empty() && fields.find("leases") == nullptr)
    throw Refusal{400, "'lease' or 'leases' is missing"};
  return leases;
}

Async<Response> describe_queue(Call& call) {
  const QueueInfo info = co_await Queues::describe(call.admin(), call.name);
  co_return json_response(json_forms::to_json(info));
}

Async<Response> create_queue(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"max_tries", "backoff_ms", "max_backoff_ms"});
  const QueueSettings settings{fields.number("max_tries", 1, queue::limits::tries),
                               delay_in(fields, "backoff_ms"), delay_in(fields, "max_backoff_ms")};
  const QueueInfo info = co_await Queues::create(call.admin(), call.name, settings);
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
  const std::vector<Offset> ids = co_await call.services.queues.add(call.admin(), call.name, items);
  co_return json_response(boost::json::object{{"ids", boost::json::array(ids.begin(), ids.end())}},
                          201);
}

// A caller that has only finished sending looks like one that has hung up, and still wants its
// items.
queue::Taking take_options_in(const Fields& fields, const EventLoop& loop) {
  fields.allow_only({"count", "lease_ms", "wait_ms"});
  return {.count = fields.number("count", 1, queue::limits::items_per_take).value_or(1),
          .lease = lease_in(fields),
          .deadline = loop.deadline_after(
              time_in(fields, "wait_ms", 0, http_limits::long_poll).value_or(0ms)),
          .outlasts_cancelling = true};
}

Async<Response> list_items(Call& call) {
  const Fields query = call.parameters();
  query.allow_only({"state", "limit"});
  std::optional<ItemState> state;
  if (call.query.contains("state")) state = queue::parse_item_state(call.text_parameter("state"));
  const std::size_t most = query.number("limit", 1, queue::limits::items_per_page).value_or(1000);
  const std::vector<ListedItem> items =
      co_await Queues::list_items(call.admin(), call.name, state, most);
  Listing listing = co_await Listing::open(call, "items");
  for (const ListedItem& item : items) co_await listing.add(json_forms::to_json(item));
  co_return co_await listing.finish();
}

Async<> send_items(Call& call, std::span<const queue::TakenItem> taken) {
  LongAnswer answer = co_await LongAnswer::open(call);
  answer.add(R"({"items":[)");
  for (const queue::TakenItem& item : taken) {
    if (&item != taken.data()) answer.add(",");
    boost::json::object fields{{"id", item.lease.item()},
                               {"lease", queue::format_lease(item.lease)},
                               {"tries", item.lease.tries()}};
    const format::StoredRecord content = item.content.fields();
    const HeadersView headers{content.packed_headers};
    co_await answer.add_record(std::move(fields), content.key, content.value, headers);
  }
  answer.add("]}");
  co_await answer.finish();
}

Async<Response> take_items(Call& call) {
  const queue::Taking options = take_options_in(co_await call.fields(), call.services.clients.loop);
  queue::Taken taken;
  try {
    taken = co_await call.services.queues.take(call.admin(), call.name, options,
                                               call.exchange.waiter());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_topic) throw;
    // A worker may start before the first item is added.
    co_return json_response({{"items", boost::json::array{}}, {"warning", error.what()}});
  }
  std::vector<wire::QueueLease> leases = taken.leases();
  std::exception_ptr failure;
  try {
    co_await send_items(call, taken.items);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  taken.items.clear();
  Arrival arrival = Arrival::missed;
  if (!failure && !leases.empty()) arrival = co_await call.exchange.await_arrival();
  // In doubt the leases stand, since some proxies reset a connection once they have the answer.
  if (arrival == Arrival::missed)
    co_await call.services.queues.give_back(call.name, std::move(leases));
  if (failure) std::rethrow_exception(failure);
  co_return already_sent();
}

template <Verdict Given>
Async<Response> settle_items(Call& call) {
  const Fields fields = co_await call.fields();
  std::vector<std::string_view> names{"lease", "leases"};
  if (Given == Verdict::Release) names.emplace_back("delay_ms");
  if (Given == Verdict::Reject) names.emplace_back("reason");
  if (Given == Verdict::Extend) names.emplace_back("lease_ms");
  fields.allow_only(names);
  wire::SettleItemsT request{.queue = call.name,
                             .verdict = Given,
                             .leases = leases_in(fields),
                             .reason = fields.text("reason").value_or("")};
  if (const auto delay = delay_in(fields, "delay_ms")) request.time_ms = delay->count();
  if (Given == Verdict::Extend) request.time_ms = lease_in(fields).count();
  try {
    co_await Queues::settle(call.admin(), std::move(request));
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
      co_await call.services.queues.redrive(call.admin(), call.name, most, call.exchange.waiter());
  if (call.exchange.waiter().cancelled())
    throw Error{ErrorCode::closed, "the request ended before all were moved", Outcome::unknown};
  co_return json_response(boost::json::object{{"count", moved}});
}

Async<Response> list_queues(Call& call) {
  Listing listing = co_await Listing::open(call, "queues");
  const auto add = [&](std::string_view name) { return listing.add(boost::json::value(name)); };
  co_await Queues::for_each_name(call.admin(), listing.after(), add);
  co_return co_await listing.finish();
}

Async<Response> delete_queue(Call& call) {
  co_await Queues::remove(call.admin(), call.name);
  co_return no_content();
}

// The gateway writes and reads the items with its own token, so it checks these two rights itself.
template <Right Needed>
void on_queue(const KnownUser& user, const std::string& name) {
  user.require(Needed, On::topic, std::string{queue_prefix} + name);
}

}  // namespace

Routes queue_routes() {
  using enum Verdict;
  using enum Right;
  return {
      {"GET", "/v1/queues", Needs::token, left_to_the_broker, list_queues},
      {"GET", "/v1/queues/{}", Needs::token, left_to_the_broker, describe_queue},
      {"PUT", "/v1/queues/{}", Needs::token, left_to_the_broker, create_queue},
      {"DELETE", "/v1/queues/{}", Needs::token, left_to_the_broker, delete_queue},
      {"GET", "/v1/queues/{}/items", Needs::token, left_to_the_broker, list_items},
      {"POST", "/v1/queues/{}/items", Needs::token, on_queue<write>, add_items},
      {"POST", "/v1/queues/{}/take", Needs::token, on_queue<read>, take_items},
      {"POST", "/v1/queues/{}/ack", Needs::token, left_to_the_broker, settle_items<Ack>},
      {"POST", "/v1/queues/{}/release", Needs::token, left_to_the_broker, settle_items<Release>},
      {"POST", "/v1/queues/{}/reject", Needs::token, left_to_the_broker, settle_items<Reject>},
      {"POST", "/v1/queues/{}/redrive", Needs::token, left_to_the_broker, redrive_letters},
      {"POST", "/v1/queues/{}/extend", Needs::token, left_to_the_broker, settle_items<Extend>}};
}

}  // namespace runnel::gateway
