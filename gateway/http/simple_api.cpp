// The forms that existing clients rely on.
#include <boost/json/serialize.hpp>

#include "gateway/http/long_answer.h"
#include "gateway/http/services.h"
#include "stream/base/logging.h"
#include "stream/protocol/trouble.h"

namespace runnel::gateway {
namespace {

constexpr std::string_view simple_queue = "simple";

Response plain_text(unsigned status, std::string text) {
  return {status, "text/plain; charset=utf-8", std::move(text)};
}

std::string up_to_the_item(std::uint64_t queue_size) {
  return fmt::format(R"({{"message":"Processed OK","queue_size":{},"item":)", queue_size);
}

std::string line_of(const Fields& fields) {
  const std::string file = fields.required_text("file");
  return boost::json::serialize(
      boost::json::object{{"filename", file.substr(file.find_last_of("/\\") + 1)},
                          {"text", fields.required_text("text")}});
}

/// Asks for the queue's counts, unless that question is under way already.
async::Completion<wire::QueueStateT> ask_for_counts(Services& services) {
  if (services.simple_counts) return *services.simple_counts;
  services.clients.connection.call<wire::QueueStateT>(
      wire::DescribeQueueT{.queue = std::string{simple_queue}},
      [&services](Result<wire::QueueStateT> answer) {
        std::exchange(services.simple_counts, {}).value()(std::move(answer));
      });
  return services.simple_counts.emplace();
}

Async<Response> enqueue_line(Call& call) {
  const std::string line = line_of(co_await call.fields());
  const std::array items{NewItem{{.value = line}}};
  // Asked afterwards, the broker's answer would wait for the sync of the next callers' items.
  const async::Completion<wire::QueueStateT> earlier = ask_for_counts(call.services);
  const std::vector<Offset> ids =
      co_await call.services.queues.add(call.admin(), simple_queue, items);
  wire::QueueStateT counts;
  try {
    counts = co_await earlier.result();
  } catch (const Error& error) {
    // A queue that was missing has only the items that were added since.
    if (error.code() != ErrorCode::unknown_topic) throw with_outcome(error, Outcome::unknown);
  }
  const std::uint64_t size = counts.ready + std::max(ids[0] + 1, counts.end) - counts.end;
  co_return Response{200, "application/json", up_to_the_item(size) + line + "}\n"};
}

// Whether the item has the form that this API stores. Other clients may have written anything to
// the topic.
bool is_line(std::string_view value) try {
  std::size_t memory_bytes = 0;
  const boost::json::value item = parse_json(value, memory_bytes);
  return item.is_object() && item.get_object().contains("text");
} catch (const Refusal&) {
  return false;
}

Async<bool> send_line(Call& call, std::string_view value, std::uint64_t left) {
  LongAnswer answer = co_await LongAnswer::open(call);
  answer.add(up_to_the_item(left));
  if (is_line(value)) {
    co_await answer.add_verbatim(value);
  } else {
    answer.add(R"({"filename":"",)");
    co_await answer.add_field("text", value);
    answer.add("}");
  }
  answer.add("}");
  co_await answer.finish();
  const Arrival arrival = co_await call.exchange.await_arrival();
  co_return arrival == Arrival::confirmed;
}

Async<Response> dequeue_line(Call& call) {
  queue::Queues& queues = call.services.queues;
  const queue::Taking holding{.outlasts_cancelling = true};
  queue::Taken held;
  try {
    held = co_await queues.take(call.admin(), simple_queue, holding, call.exchange.waiter());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_topic) throw;
  }
  if (held.items.empty()) throw Refusal{400, "the queue is empty"};
  wire::SettleItemsT ack{.queue = std::string{simple_queue}, .leases = held.leases()};
  std::exception_ptr failure;
  bool is_done = false;
  try {
    is_done = co_await send_line(call, held.items[0].content.fields().value, held.ready);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  try {
    if (is_done) co_await queue::Queues::settle(call.services.clients.admin, ack);
  } catch (const Error& error) {
    log(LogLevel::error, "item {} of the simple queue was handed out and may come again: {}",
        ack.leases[0].item(), error.what());
    is_done = false;
  }
  if (!is_done) co_await queues.give_back(simple_queue, std::move(ack.leases));
  if (failure) std::rethrow_exception(failure);
  co_return already_sent();
}

Response simple_failure(unsigned status, std::string_view why) {
  return json_response(
      {{"message", "There was an error processing your request"}, {"detail", escape(why)}}, status);
}

/// The clients of this API know one form of error, and one status for whatever is wrong with a
/// request's content.
template <Async<Response> (*Run)(Call&)>
Async<Response> in_simple_form(Call& call) {
  try {
    co_return co_await Run(call);
  } catch (const Refusal& refusal) {
    co_return simple_failure(refusal.status == 400 || refusal.status == 415 ? 500 : refusal.status,
                             refusal.what());
  } catch (const Error& error) {
    if (error.code() == ErrorCode::access_denied) co_return simple_failure(403, error.what());
    co_return simple_failure(error.code() == ErrorCode::limit_exceeded ? 429 : 500, explain(error));
  }
}

Async<Response> greet(Call& call) {
  // Java's HTTP client asks for HTML by default, so the Accept header alone does not show a
  // browser.
  const bool browser = call.exchange.header("Accept").starts_with("text/html") &&
                       !call.exchange.header("User-Agent").starts_with("Java/");
  if (browser) co_return Response{.status = 303, .headers = {{"Location", "/console"}}};
  co_return plain_text(200, "Hello, World!");
}

Async<Response> check_health(Call& call) {
  async::Admin::Trouble trouble;
  try {
    trouble = co_await call.admin().trouble();
  } catch (const Error& error) {
    trouble.storing = error.what();
  }
  if (call.visit->has_no_token()) {
    for (std::string* const cause : {&trouble.storing, &trouble.cold, &trouble.rewriting})
      withhold_topic(*cause);
  }
  if (!trouble.storing.empty()) co_return plain_text(503, "Healthcheck: " + trouble.storing);
  // Lesser trouble still gives 200, since a load balancer must not take away a broker that serves
  // writers and live readers.
  const std::string& lesser = trouble.cold.empty() ? trouble.rewriting : trouble.cold;
  co_return plain_text(200, "Healthcheck: " + (lesser.empty() ? "OK!" : "DEGRADED: " + lesser));
}

template <Right Needed>
void on_simple_queue(const KnownUser& user, const std::string& /*name*/) {
  user.require(Needed, On::topic, queue::items_topic(simple_queue));
}

}  // namespace

Routes simple_routes() {
  return {{"GET", "/", Needs::locality, left_to_the_broker, greet},
          {.method = "GET",
           .path = "/api/v1.0/healthcheck",
           .needs = Needs::locality,
           .rule = to_monitor,
           .run = check_health,
           .serves_past_the_limit = true},
          {"POST", "/api/v1.0/queue/items/enqueue", Needs::own_user, on_simple_queue<Right::write>,
           in_simple_form<enqueue_line>},
          {.method = "GET",
           .path = "/api/v1.0/queue/items/dequeue",
           .needs = Needs::own_user,
           .rule = on_simple_queue<Right::read>,
           .run = in_simple_form<dequeue_line>,
           .serves_head = false}};
}

}  // namespace runnel::gateway
