// Topics and groups.
#include "gateway/listing.h"
#include "gateway/services.h"
#include "stream/durability.h"

namespace runnel::gateway {
namespace {

TopicSettings settings_in(const Fields& fields) {
  fields.allow_only({"partitions", "durability", "segment_bytes", "retain_bytes", "retain_ms",
                     "retain_until_acked"});
  TopicSettings settings{.partitions = fields.number("partitions", 0, UINT32_MAX),
                         .segment_bytes = fields.number("segment_bytes", 0, INT64_MAX),
                         .retain_bytes = fields.number("retain_bytes", 0, INT64_MAX),
                         .retain_until_acked = fields.flag("retain_until_acked")};
  if (const auto age = fields.number("retain_ms", 0, INT64_MAX)) settings.retain_age.emplace(*age);
  if (const auto level = fields.text("durability")) settings.durability = parse_durability(*level);
  return settings;
}

void list_topics(Admin& admin, const Call& call) {
  Listing listing{call, "topics"};
  for_each_topic(admin, listing.after(),
                 [&](const TopicInfo& topic) { return listing.add(to_json(topic)); });
  listing.finish();
}

void list_groups(Admin& admin, const Call& call) {
  Listing listing{call, "groups"};
  for_each_group(admin, listing.after(),
                 [&](const GroupInfo& group) { return listing.add(to_json(group)); });
  listing.finish();
}

void create_topic(Admin& admin, const Call& call) {
  const TopicSettings settings = settings_in(call.fields());
  const bool is_new = !find_topic(admin, call.name);
  call.answer(to_json(admin.create_topic(call.name, settings)), is_new ? 201 : 200);
}

void reset_group(Admin& admin, const Call& call) {
  const Fields fields = call.fields();
  fields.allow_only({"to", "topic", "partition"});
  const GroupScope scope{fields.text("topic"), fields.number("partition", 0, UINT32_MAX)};
  call.answer(to_json(admin.reset_group(call.name, place_in(fields, "to", From::start()), scope)));
}

}  // namespace

void add_admin_routes(Routes& routes, Services& services) {
  Admin& admin = services.clients.admin;
  const auto order = [&admin](void (Admin::*action)(std::string_view)) {
    return [&admin, action](const Call& call) {
      (admin.*action)(call.name);
      call.answer_nothing();
    };
  };
  routes.insert(
      routes.end(),
      {{"GET", "/v1/topics", Needs::reading, [&](const Call& call) { list_topics(admin, call); }},
       {"GET", "/v1/topics/{}", Needs::reading,
        [&](const Call& call) { call.answer(to_json(admin.describe_topic(call.name))); }},
       {"PUT", "/v1/topics/{}", Needs::token, [&](const Call& call) { create_topic(admin, call); }},
       {"PATCH", "/v1/topics/{}", Needs::token,
        [&](const Call& call) {
          call.answer(to_json(admin.alter_topic(call.name, settings_in(call.fields()))));
        }},
       {"DELETE", "/v1/topics/{}", Needs::token, order(&Admin::delete_topic)},
       {"POST", "/v1/topics/{}/clean", Needs::token, order(&Admin::clean_topic)},
       {"GET", "/v1/groups", Needs::reading, [&](const Call& call) { list_groups(admin, call); }},
       {"GET", "/v1/groups/{}", Needs::reading,
        [&](const Call& call) { call.answer(to_json(admin.describe_group(call.name))); }},
       {"DELETE", "/v1/groups/{}", Needs::token, order(&Admin::delete_group)},
       {"POST", "/v1/groups/{}/reset", Needs::token,
        [&](const Call& call) { reset_group(admin, call); }}});
}

}  // namespace runnel::gateway
