// The forms that existing clients rely on.
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "gateway/services.h"

namespace runnel::gateway {
namespace {

constexpr std::string_view simple_queue = "simple";

Response plain_text(unsigned status, std::string text) {
  return {status, "text/plain; charset=utf-8", std::move(text)};
}

boost::json::value processed(std::uint64_t size, const boost::json::value& item) {
  return {{"message", "Processed OK"}, {"queue_size", size}, {"item", item}};
}

void enqueue_line(Services& services, const Call& call) {
  const Fields fields = call.fields();
  const std::string file = fields.required_text("file");
  const boost::json::value item{{"filename", file.substr(file.find_last_of("/\\") + 1)},
                                {"text", fields.required_text("text")}};
  const std::string value = boost::json::serialize(item);
  services.queues.use(simple_queue, Queues::create, [&](WorkQueue& queue) {
    queue.add(std::array{Record{.value = value}});
    call.answer(processed(queue.counts().ready, item));
  });
}

// The topic can also be written to in other ways.
boost::json::value line_in(std::string_view value) {
  boost::system::error_code error;
  boost::json::value item = boost::json::parse(value, error);
  if (item.is_object() && item.get_object().contains("text")) return item;
  boost::json::object wrapped{{"filename", ""}};
  set_bytes(wrapped, "text", value);
  return wrapped;
}

void dequeue_line(Services& services, const Call& call) {
  services.queues.use(simple_queue, Queues::create, [&](WorkQueue& queue) {
    const bool had_one = queue.hand_over([&](std::string_view value, std::uint64_t left) {
      return call.answer(processed(left, line_in(value))) && call.exchange.confirm_delivery();
    });
    if (!had_one) throw Refusal{400, "the queue is empty"};
  });
}

/// Its clients know one form of error, and one status for what is wrong with a request's content.
std::function<void(const Call&)> in_simple_form(Services& services,
                                                void (*run)(Services&, const Call&)) {
  return [&services, run](const Call& call) {
    const auto fail = [&](unsigned status, std::string_view why) {
      call.answer(
          {{"message", "There was an error processing your request"}, {"detail", escape(why)}},
          status);
    };
    try {
      run(services, call);
    } catch (const Refusal& refusal) {
      fail(refusal.status == 400 || refusal.status == 415 ? 500 : refusal.status, refusal.what());
    } catch (const Error& error) {
      fail(500, explain(error));
    }
  };
}

Response health(Admin& admin) try {
  if (const auto trouble = storage_trouble(admin))
    return plain_text(503, "Healthcheck: " + *trouble);
  return plain_text(200, "Healthcheck: OK!");
} catch (const Error& error) {
  return plain_text(503, std::string{"Healthcheck: "} + error.what());
}

}  // namespace

void add_simple_routes(Routes& routes, Services& services) {
  const auto hello = [](const Call& call) {
    // Java asks for HTML first, whatever its program wants.
    const bool browser = call.exchange.header("Accept").starts_with("text/html") &&
                         !call.exchange.header("User-Agent").starts_with("Java/");
    call.exchange.respond(browser ? Response{.status = 303, .headers = {{"Location", "/console"}}}
                                  : plain_text(200, "Hello, World!"));
  };
  const auto check = [&](const Call& call) {
    call.exchange.respond(health(services.clients.admin));
  };
  for (const std::string_view method : {"GET", "HEAD"}) {
    routes.push_back({method, "/", Needs::locality, hello});
    routes.push_back({method, "/api/v1.0/healthcheck", Needs::locality, check});
  }
  routes.push_back({"POST", "/api/v1.0/queue/items/enqueue", Needs::own_user,
                    in_simple_form(services, enqueue_line)});
  routes.push_back({"GET", "/api/v1.0/queue/items/dequeue", Needs::own_user,
                    in_simple_form(services, dequeue_line)});
}

}  // namespace runnel::gateway
