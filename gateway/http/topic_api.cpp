// Managing topics.
#include "gateway/http/long_answer.h"
#include "gateway/http/services.h"
#include "stream/base/durability.h"
#include "stream/base/topic_settings.h"

namespace runnel::gateway {
namespace {

using json_forms::to_json;

TopicSettings settings_in(const Fields& fields) {
  std::vector<std::string_view> names{"partitions", "durability"};
  for_each_topic_setting([&](const auto& setting) { names.emplace_back(setting.stored_name); });
  fields.allow_only(names);
  TopicSettings settings{.partitions = fields.number("partitions", 0, UINT32_MAX)};
  if (const auto level = fields.text("durability")) settings.durability = parse_durability(*level);
  for_each_topic_setting([&]<class Setting>(const Setting& setting) {
    if constexpr (std::is_same_v<typename Setting::Value, bool>) {
      settings.*setting.wanted = fields.flag(setting.stored_name);
    } else if constexpr (std::is_same_v<typename Setting::Value, Compression>) {
      if (const auto name = fields.text(setting.stored_name))
        settings.*setting.wanted = parse_compression(*name);
    } else if (const auto number = fields.number(setting.stored_name, 0, INT64_MAX)) {
      settings.*setting.wanted = Setting::from_number(*number);
    }
  });
  return settings;
}

Async<Response> list_topics(Call& call) {
  Listing listing = co_await Listing::open(call, "topics");
  const auto add = [&](const TopicInfo& topic) { return listing.add(to_json(topic)); };
  co_await call.admin().for_each_topic(listing.after(), add);
  co_return co_await listing.finish();
}

Async<Response> describe_topic(Call& call) {
  const KnownTopic topic = co_await call.admin().describe_topic(call.name);
  co_return json_response(to_json(topic.info));
}

Async<Response> create_topic(Call& call) {
  const TopicSettings settings = settings_in(co_await call.fields());
  const std::optional<KnownTopic> before = co_await call.admin().find_topic(call.name);
  const KnownTopic topic = co_await call.admin().create_topic(call.name, settings);
  co_return json_response(to_json(topic.info), before ? 200 : 201);
}

Async<Response> alter_topic(Call& call) {
  const TopicSettings settings = settings_in(co_await call.fields());
  const KnownTopic topic = co_await call.admin().alter_topic(call.name, settings);
  co_return json_response(to_json(topic.info));
}

Async<Response> compact_topic(Call& call) {
  co_await call.admin().compact_topic(call.name, call.exchange.waiter());
  if (call.exchange.waiter().cancelled())
    throw Error{ErrorCode::closed, "the request ended before the compaction", Outcome::unknown};
  co_return co_await describe_topic(call);
}

}  // namespace

Routes topic_routes() {
  return {{"GET", "/v1/topics", Needs::reading, left_to_the_broker, list_topics},
          {"GET", "/v1/topics/{}", Needs::reading, left_to_the_broker, describe_topic},
          {"PUT", "/v1/topics/{}", Needs::token, on_topic<Right::manage>, create_topic},
          {"PATCH", "/v1/topics/{}", Needs::token, left_to_the_broker, alter_topic},
          {"DELETE", "/v1/topics/{}", Needs::token, on_topic<Right::manage>,
           order<&async::Admin::delete_topic>},
          {"POST", "/v1/topics/{}/clean", Needs::token, on_topic<Right::manage>,
           order<&async::Admin::clean_topic>},
          {"POST", "/v1/topics/{}/compact", Needs::token, on_topic<Right::manage>, compact_topic}};
}

}  // namespace runnel::gateway
