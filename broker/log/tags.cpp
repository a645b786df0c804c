#include "broker/log/tags.h"

#include <algorithm>

#include "broker/common/limits.h"
#include "stream/protocol/bookmarks.h"

namespace runnel::broker {
namespace {

// The stored time is this long before a tag ends, whatever its life.
constexpr Duration usual_tag_life = std::chrono::weeks{1};
constexpr std::size_t tags_per_sweep = 20'000;

TopicKey topic_of_tags(const wire::NotifyT& request) {
  return TopicKey{request.flushes.empty() ? request.topic : request.flushes[0]->topic};
}

}  // namespace

bool TagStore::check_replacement(const Topic& topic, const wire::TagT& tag, bool may_be_a_repeat) {
  const std::optional<Tag> stored = table_.find(topic.key, tag.name);
  if ((stored ? stored->value : "") == tag.replaces) return !stored;
  if (may_be_a_repeat && stored && stored->value == tag.value) return false;
  rare_path<"commit: its bookmark has been moved">();
  throw make_error(ErrorCode::conflict, "another writer has moved {} of topic {}", quote(tag.name),
                   quote(topic.name));
}

void TagStore::check(ClientId client, const wire::NotifyT& request) {
  const Topic& topic = topics_.at(topic_of_tags(request));
  // Without a flush there is no sequence to tell a repeat by, and no harm in one.
  const bool has_flush = !request.flushes.empty();
  std::size_t new_bookmarks = 0;
  for (const auto& tag : request.tags) {
    limits::check("bytes in a bookmark", tag->name.size() + tag->value.size(), limits::note_bytes);
    if (tag->is_checked) {
      if (check_replacement(topic, *tag, !has_flush) && tag->name.starts_with(bookmark_prefix))
        ++new_bookmarks;
    } else if (!has_flush) {
      throw Error{ErrorCode::bad_notification, "only a bookmark can be set with no records"};
    } else if (!writers_.at(client, topic.key, WriterId{request.flushes[0]->writer}).may_tag) {
      throw Error{ErrorCode::closed, "another Kafka gateway writes to the topic now"};
    }
  }
  if (new_bookmarks == 0) return;
  limits::check("bookmarks in a topic",
                table_.count(topic.key, std::string{bookmark_prefix}) + new_bookmarks,
                limits::bookmarks_per_topic);
}

void TagStore::save(const wire::NotifyT& request, const std::vector<Offset>& offsets,
                    Timestamp now) {
  std::span<const wire::Extent> extents;
  if (!request.flushes.empty()) extents = request.flushes[0]->extents;
  for (const auto& tag : request.tags) {
    const auto extent =
        std::ranges::lower_bound(extents, tag->partition, {}, &wire::Extent::partition);
    const bool has_offset = extent != extents.end() && extent->partition() == tag->partition;
    if (!has_offset && !tag->is_checked) continue;
    const Duration life = tag->life_s == 0
                              ? usual_tag_life
                              : std::min(std::chrono::seconds{tag->life_s}, bookmark_life);
    table_.save(topic_of_tags(request),
                {tag->name, tag->value, has_offset ? offsets.at(extent - extents.begin()) : 0},
                now + life - usual_tag_life);
  }
}

wire::TagsT TagStore::find(ClientId client, const wire::FindTagsT& request) {
  Topic& topic = topics_.at(TopicKey{request.topic});
  // The last commit of a gateway that has died may still be on its way.
  if (request.writer != 0) {
    const Writer& asker = writers_.at(client, topic.key, WriterId{request.writer});
    if (asker.may_tag && topic.tagging_writer != asker.id) {
      writers_.end_tagging_of_others(asker);
      topic.tagging_writer = asker.id;
    }
  }
  std::vector<Tag> tags;
  if (request.names.empty()) tags = table_.find_all(topic.key, request.prefix, request.first);
  for (const std::string& name : request.names) {
    if (auto tag = table_.find(topic.key, name)) tags.push_back(std::move(*tag));
  }
  wire::TagsT found;
  for (const auto& [name, value, offset] : tags) {
    found.tags.push_back(
        std::make_unique<wire::TagT>(wire::TagT{.name = name, .value = value, .offset = offset}));
  }
  return found;
}

void TagStore::tick() {
  if (context_.loop.now() < next_sweep_) return;
  const auto rest = table_.forget_before(context_.clock.for_age(usual_tag_life) - usual_tag_life,
                                         swept_up_to_, tags_per_sweep);
  swept_up_to_ = rest.value_or(TagTable::Place{});
  if (!rest) next_sweep_ = context_.loop.now() + 10min;
}

}  // namespace runnel::broker
