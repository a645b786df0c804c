#include "queue/item_tags.h"

#include "stream/base/base64.h"
#include "stream/base/random.h"

namespace runnel::queue {
namespace {

constexpr std::chrono::seconds id_life = 1h;
constexpr std::string_view delay_prefix = "queue/delay/";

/// A tag's value: neighbouring items of its commit.
struct TaggedItems {
  std::uint32_t place = 0;
  std::uint32_t count = 0;
  /// When their delay ends.
  std::int64_t until_ns = 0;
  /// One that was stored under a clock that ran ahead is no longer for it.
  std::int64_t length_ns = 0;

  [[nodiscard]] std::string bytes() const {
    return {reinterpret_cast<const char*>(this), sizeof *this};
  }
  static TaggedItems of(const wire::TagT& tag) {
    return tag.value.size() == sizeof(TaggedItems) ? format::load<TaggedItems>(tag.value.data())
                                                   : TaggedItems{};
  }
};

// The names sort by time, so those that are over need not be read.
std::string first_delay_name(Timestamp until) {
  return fmt::format("{}{:016x}", delay_prefix, until.time_since_epoch().count());
}

}  // namespace

std::string id_tag_name(std::string_view dedup_id) { return "queue/id/" + to_base64(dedup_id); }

std::map<std::string, Offset> items_in(const wire::TagsT& found) {
  std::map<std::string, Offset> items;
  for (const auto& tag : found.tags) items[tag->name] = tag->offset + TaggedItems::of(*tag).place;
  return items;
}

wire::FindTagsT delays_request(std::uint64_t topic, Timestamp now) {
  return {.topic = topic, .prefix = std::string{delay_prefix}, .first = first_delay_name(now)};
}

std::map<Offset, Instant> delays_in(const wire::TagsT& found, Moment now) {
  std::map<Offset, Instant> delays;
  for (const auto& tag : found.tags) {
    const TaggedItems items = TaggedItems::of(*tag);
    const Duration left = std::min<Duration>(Duration{items.until_ns} - now.wall.time_since_epoch(),
                                             Duration{items.length_ns});
    for (std::uint32_t index = 0; index < items.count; ++index)
      delays[tag->offset + items.place + index] = now.steady + left;
  }
  return delays;
}

bool ItemTags::add(const NewItem& item) {
  const auto place = static_cast<std::uint32_t>(not_before_.size());
  if (!item.dedup_id.empty()) {
    const std::string name = id_tag_name(item.dedup_id);
    if (const auto stored = known_.find(name); stored != known_.end()) {
      numbers_.push_back({false, stored->second});
      return false;
    }
    if (const auto [earlier, is_first] = places_.try_emplace(name, place); !is_first) {
      numbers_.push_back({true, earlier->second});
      return false;
    }
    tags_.push_back({.name = name,
                     .value = TaggedItems{place, 1}.bytes(),
                     .is_checked = true,
                     .life_s = static_cast<std::uint32_t>(id_life.count())});
  }
  if (item.delay > 0ms) add_delay(place, item.delay);
  numbers_.push_back({true, place});
  not_before_.push_back(item.delay > 0ms ? now_.steady + item.delay : Instant{});
  return true;
}

void ItemTags::add_delay(std::uint32_t place, std::chrono::milliseconds delay) {
  if (place > 0 && not_before_.back() == now_.steady + delay) {
    TaggedItems items = TaggedItems::of(tags_[last_delay_]);
    ++items.count;
    tags_[last_delay_].value = items.bytes();
    return;
  }
  const Timestamp until = now_.wall + delay;
  last_delay_ = tags_.size();
  tags_.push_back(
      {.name = fmt::format("{}/{:x}", first_delay_name(until), random_id()),
       .value =
           TaggedItems{place, 1, until.time_since_epoch().count(), Duration{delay}.count()}.bytes(),
       .is_checked = true,
       .life_s = static_cast<std::uint32_t>((id_life + delay) / 1s)});
}

std::vector<Offset> ItemTags::ids(Offset first) const {
  std::vector<Offset> offsets;
  offsets.reserve(numbers_.size());
  for (const auto& [is_new, value] : numbers_) offsets.push_back(is_new ? first + value : value);
  return offsets;
}

}  // namespace runnel::queue
