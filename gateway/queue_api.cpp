// Named work queues.
#include <charconv>

#include "gateway/draft.h"
#include "gateway/listing.h"
#include "gateway/services.h"

namespace runnel::gateway {
namespace {

constexpr std::uint64_t max_items_per_take = 1000;

Duration lease_in(const Fields& fields) {
  return 1ms * fields.number("lease_ms", 1, QueueState::longest_lease.count()).value_or(30'000);
}

/// "ITEM-SECRET", both in decimal.
Lease parse_lease(const boost::json::value& value) {
  const std::string_view text = value.is_string() ? std::string_view{value.get_string()} : "";
  const auto read = [](std::string_view digits, std::uint64_t& number) {
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    return error == std::errc{} && end == digits.data() + digits.size();
  };
  const std::size_t dash = text.find('-');
  Lease lease;
  if (dash == std::string_view::npos || !read(text.substr(0, dash), lease.item) ||
      !read(text.substr(dash + 1), lease.secret))
    throw Refusal{400, quote(text) + " is not a lease"};
  return lease;
}

std::vector<Lease> leases_in(const Fields& fields) {
  std::vector<Lease> leases;
  if (const auto* one = fields.find("lease")) leases.push_back(parse_lease(*one));
  std::ranges::transform(fields.list("leases"), std::back_inserter(leases), parse_lease);
  if (leases.empty() && fields.find("leases") == nullptr)
    throw Refusal{400, "'lease' or 'leases' is missing"};
  return leases;
}

void describe_queue(Queues& queues, Queues::IfMissing if_missing, const Call& call) {
  const Fields fields = call.fields();
  fields.allow_only({"max_tries"});
  const auto tries =
      if_missing == Queues::create ? fields.number("max_tries", 1, 1'000'000) : std::nullopt;
  queues.use(call.name, if_missing, [&](WorkQueue& queue) {
    if (tries) queue.set_max_tries(static_cast<std::uint32_t>(*tries));
    queue.tidy();
    const QueueCounts counts = queue.counts();
    call.answer({{"name", call.name},
                 {"ready", counts.ready},
                 {"leased", counts.leased},
                 {"floor", counts.floor},
                 {"max_tries", counts.max_tries},
                 {"dead_letter_topic", QueueTopics{call.name}.dead}});
  });
}

void add_items(Queues& queues, const Call& call) {
  Draft draft;
  for (const Fields& item : call.fields().one_or_many("items")) {
    item.allow_only({"value", "value_base64", "key", "key_base64", "headers"});
    draft.add(item);
  }
  queues.use(call.name, Queues::create, [&](WorkQueue& queue) {
    const std::vector<Offset> ids = queue.add(draft.records);
    call.answer(boost::json::object{{"ids", boost::json::array(ids.begin(), ids.end())}}, 201);
  });
}

void take_items(Queues& queues, const Call& call) {
  const Fields fields = call.fields();
  fields.allow_only({"count", "lease_ms", "wait_ms"});
  const std::size_t count = fields.number("count", 1, max_items_per_take).value_or(1);
  const Duration lease = lease_in(fields);
  const Instant deadline =
      deadline_after(1ms * fields.number("wait_ms", 0, http_limits::long_poll.count()).value_or(0));
  queues.use(call.name, Queues::create_once, [&](WorkQueue& queue) {
    boost::json::array items;
    for (const TakenItem& taken :
         queue.take(count, lease, deadline, [&] { return call.exchange.abandoned(); })) {
      const auto [given, tries] = taken.delivery;
      boost::json::object item{{"id", given.item},
                               {"lease", fmt::format("{}-{}", given.item, given.secret)},
                               {"tries", tries}};
      const format::StoredRecord content = taken.content.fields();
      set_content(item, content.key, content.value, HeadersView{content.packed_headers});
      items.emplace_back(std::move(item));
    }
    call.answer(boost::json::object{{"items", std::move(items)}});
  });
}

void settle_items(Queues& queues, QueueState::Verdict verdict, const Call& call) {
  const Fields fields = call.fields();
  fields.allow_only({"lease", "leases"});
  const std::vector<Lease> leases = leases_in(fields);
  queues.use(call.name, Queues::refuse, [&](WorkQueue& queue) { queue.settle(leases, verdict); });
  call.answer_nothing();
}

void extend_leases(Queues& queues, const Call& call) {
  const Fields fields = call.fields();
  fields.allow_only({"lease", "leases", "lease_ms"});
  const std::vector<Lease> leases = leases_in(fields);
  queues.use(call.name, Queues::refuse,
             [&](WorkQueue& queue) { queue.extend(leases, lease_in(fields)); });
  call.answer_nothing();
}

void list_queues(Queues& queues, const Call& call) {
  Listing listing{call, "queues"};
  queues.for_each_name(listing.after(), [&](std::string_view name) {
    return listing.add(boost::json::value(name));
  });
  listing.finish();
}

void delete_queue(Queues& queues, const Call& call) {
  queues.remove(call.name);
  call.answer_nothing();
}

}  // namespace

void add_queue_routes(Routes& routes, Services& services) {
  using enum QueueState::Verdict;
  const auto add = [&](std::string_view method, std::string_view path, auto run, auto... leading) {
    routes.push_back(
        {method, path, Needs::token, std::bind_front(run, std::ref(services.queues), leading...)});
  };
  add("GET", "/v1/queues", list_queues);
  add("GET", "/v1/queues/{}", describe_queue, Queues::refuse);
  add("PUT", "/v1/queues/{}", describe_queue, Queues::create);
  add("DELETE", "/v1/queues/{}", delete_queue);
  add("POST", "/v1/queues/{}/items", add_items);
  add("POST", "/v1/queues/{}/take", take_items);
  add("POST", "/v1/queues/{}/ack", settle_items, ack);
  add("POST", "/v1/queues/{}/release", settle_items, release);
  add("POST", "/v1/queues/{}/reject", settle_items, reject);
  add("POST", "/v1/queues/{}/extend", extend_leases);
}

}  // namespace runnel::gateway
