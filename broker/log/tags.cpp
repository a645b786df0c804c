#include "broker/log/tags.h"

#include <algorithm>

#include "broker/common/limits.h"
#include "stream/protocol/bookmarks.h"
#include "stream/protocol/queue_messages.h"

namespace runnel::broker {
namespace {

// The catalog has one time for each tag, which is this long before the tag ends. So one query finds
// all that have ended, whatever their lives.
constexpr Duration usual_tag_life = std::chrono::weeks{1};
constexpr std::size_t tags_per_sweep = 20'000;

TopicKey topic_of_tags(const wire::NotifyT& request) {
  return TopicKey{request.flushes.empty() ? request.topic : request.flushes[0]->topic};
}

/// The index of the first flush's batch for this partition, if it has one.
std::optional<std::size_t> batch_of(const wire::NotifyT& request, std::uint32_t partition) {
  if (request.flushes.empty()) return std::nullopt;
  const std::vector<wire::Extent>& extents = request.flushes[0]->extents;
  const auto found = std::ranges::lower_bound(extents, partition, {}, &wire::Extent::partition);
  if (found == extents.end() || found->partition() != partition) return std::nullopt;
  return found - extents.begin();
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
  // A commit with no flush has no sequence number, so a repeat of it cannot be recognised. It is
  // taken again if its tags have their new values already, which changes nothing.
  const bool has_flush = !request.flushes.empty();
  std::size_t new_bookmarks = 0;
  for (const auto& tag : request.tags) {
    if (tag->name == queue::delay_tag_name) continue;
    limits::check("bytes in a bookmark", tag->name.size() + tag->value.size(), limits::note_bytes);
    if (const auto batch = batch_of(request, tag->partition);
        batch && tag->offset >= request.flushes[0]->extents[*batch].new_records())
      throw Error{ErrorCode::bad_notification, "a tag names a record that its commit lacks"};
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
  for (const auto& tag : request.tags) {
    const std::optional<std::size_t> batch = batch_of(request, tag->partition);
    if ((!batch && !tag->is_checked) || tag->name == queue::delay_tag_name) continue;
    const Duration life = tag->life_s == 0
                              ? usual_tag_life
                              : std::min(std::chrono::seconds{tag->life_s}, bookmark_life);
    table_.save(topic_of_tags(request),
                {tag->name, tag->value, batch ? offsets.at(*batch) + tag->offset : 0},
                now + life - usual_tag_life);
  }
}

wire::TagsT TagStore::find(ClientId client, const wire::FindTagsT& request) {
  Topic& topic = topics_.at(TopicKey{request.topic});
  // The last commit of a gateway that has died may still be on its way. If it were taken after this
  // answer, the asker would not know of it, so the other writers lose their right to set tags.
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

void TagStore::sweep() {
  const auto rest = table_.forget_before(context_.clock.for_age(usual_tag_life) - usual_tag_life,
                                         swept_up_to_, tags_per_sweep);
  swept_up_to_ = rest.value_or(TagTable::Place{});
  sweeps_.in(rest ? 0min : 10min);
}

}  // namespace runnel::broker
