#include "tests/sim/shipper_actor.h"

#include "stream/protocol/bookmarks.h"

namespace runnel::sim {

ShipperActor::ShipperActor(World& home, Shipping& shipping)
    : Actor{home},
      shipping_{shipping},
      session_{*this, 1, [this](const Error& error) { note(error); }} {
  register_writer(shipping.topic->topic,
                  [this](const auto& writer) { session_.registered(writer); });
}

void ShipperActor::note(const Error& error) {
  Actor::note(error);
  if (error.code() == ErrorCode::closed) exit();
}

void ShipperActor::recall() {
  if (std::exchange(recalling_, true)) return;
  connection.call<wire::TagsT>(
      bookmark_request(shipping_.topic->topic.key, "file"), [this](Result<wire::TagsT> found) {
        recalling_ = false;
        if (!found) return exit(found.error());
        bookmark_ = bookmark_in(found.value());
        shipping_.confirmed = std::max(shipping_.confirmed, whole_number(*bookmark_).value_or(0));
      });
}

bool ShipperActor::act() {
  if (!session_.ready()) return session_.committing() && connection.connected();
  if (!bookmark_) {
    recall();
    return connection.connected();
  }
  const std::uint64_t first = whole_number(*bookmark_).value_or(0);
  const std::uint64_t end = std::min(shipping_.lines, first + below(9));
  // With no lines, the bookmark is committed alone.
  if (first == shipping_.lines) return false;
  for (std::uint64_t line = first; line < end; ++line)
    session_.write(0, 0, {.value = std::to_string(line)});
  const auto settled = [this, end](const Result<>& result) {
    if (!result) return bookmark_.reset();
    bookmark_ = std::to_string(end);
    shipping_.confirmed = std::max(shipping_.confirmed, end);
  };
  session_.commit({}, settled, {bookmark_tag("file", std::to_string(end), *bookmark_)});
  return true;
}

void audit_shipping(World& world, const Shipping& shipping) {
  const std::uint64_t confirmed = shipping.confirmed;
  const ValuesByPlace values = read_to_the_end(world, *shipping.topic)->values;
  for (const auto& [place, value] : values)
    expect(value == std::to_string(place.second),
           "line {} of a file is repeated, or out of its place", value);
  expect(values.size() >= confirmed, "a line that was shipped was lost");
}

}  // namespace runnel::sim
