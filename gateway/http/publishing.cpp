// Publishing: records in Runnel's own form, and what log shippers send.

#include "gateway/http/body.h"
#include "gateway/http/services.h"
#include "gateway/http/shipment.h"

namespace runnel::gateway {
namespace {

Async<std::vector<RecordPosition>> store_records(Call& call, std::span<const Record> records) {
  async::Producer& producer = call.services.clients.producer;
  // The topic is made in the caller's name here. The shared writer would make it with the gateway's
  // own rights.
  const TopicSettings defaults;
  if (!producer.has_writer(call.name))
    co_await call.admin().create_topic(call.name, defaults, Creation::on_first_use);
  co_return co_await producer.produce(call.name, records);
}

json_forms::Draft draft_of(Call& call, std::string_view text) {
  json_forms::Draft draft;
  std::size_t parsed_bytes = 0;
  for_each_json_element(text.empty() ? "{}" : text, [&](std::string_view& rest) {
    std::size_t bytes = 0;
    boost::json::value value = take_json(rest, bytes);
    parsed_bytes += bytes;
    if (parsed_bytes > http_limits::json_bytes) throw Refusal{413, "the JSON has too many parts"};
    for (const Fields& fields : Fields{std::move(value)}.one_or_many("records")) {
      fields.allow_only(
          {"value", "value_base64", "key", "key_base64", "headers", "timestamp", "partition"});
      fields.add_to(draft);
    }
    if (draft.records.size() > http_limits::records)
      throw Refusal{413, "the body has more than 10000 records"};
  });
  account_for(call, text.size(), parsed_bytes);
  return draft;
}

Async<Response> publish_records(Call& call) {
  const json_forms::Draft draft = draft_of(call, co_await read_text(call, http_limits::body_bytes));
  const auto positions = co_await store_records(call, draft.records);
  boost::json::array places;
  for (const RecordPosition& place : positions)
    places.push_back({{"partition", place.partition}, {"offset", place.offset}});
  co_return json_response(boost::json::object{{"records", std::move(places)}}, 201);
}

Async<Response> publish_lines(Call& call) {
  // About what a record takes in memory beside its bytes, with its position.
  constexpr std::size_t bytes_per_record = 160;
  Shipment shipment{call};
  const std::string text =
      co_await read_text(call, http_limits::unpacked_lines_bytes, Charsets::like_ascii);
  shipment.add_all(media_type(call.exchange), text);
  account_for(call, text.size(), shipment.records.size() * bytes_per_record);
  co_await store_records(call, shipment.records);
  co_return json_response(boost::json::object{{"count", shipment.records.size()}}, 201);
}

}  // namespace

Routes publishing_routes() {
  return {{"POST", "/v1/topics/{}/records", Needs::token, on_topic<Right::write>, publish_records},
          {"POST", "/v1/topics/{}/lines", Needs::token, on_topic<Right::write>, publish_lines}};
}

}  // namespace runnel::gateway
