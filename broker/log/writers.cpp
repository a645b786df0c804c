#include "broker/log/writers.h"

#include "broker/common/limits.h"
#include "broker/log/sealing.h"
#include "stream/base/logging.h"
#include "stream/io/mandate_tail.h"

namespace runnel::broker {
namespace {

// A writer has a segment for each unanswered flush at most, and abandons some when its disk fails.
constexpr std::size_t max_open_segments = 4 * wire::max_unanswered_flushes;

// A writer may have made the name again after its last mandate ended. A name that cannot be removed
// does no harm.
void remove_mandate_name(Disk& disk, const std::filesystem::path& path) try {
  disk.remove_now(path);
} catch (const Error& error) {
  log(LogLevel::info, "{}", error.what());
}

}  // namespace

Writers::Writers(Context& context, Topics& topics) : context_{context}, topics_{topics} {
  topics_.on({TopicChange::deleting}, std::bind_front(&Writers::topic_deleted, this));
  for (const Writer& writer : context_.writer_table.all()) {
    writers_[writer.id] = writer;
    Topic* const topic = topics_.find(writer.topic);
    if (writer.lost()) lost_.emplace(writer.lost_at, writer.id);
    if (!writer.lost() && topic != nullptr) ++topic->open_writers;
    if ((writer.role == WriterRole::exclusive || writer.role == WriterRole::mandate_holder) &&
        topic != nullptr)
      topic->exclusive_writer = writer.id;
  }
  for (const OpenSegment& segment : context_.segment_table.all_open()) {
    segments_[segment.id] = segment;
    writers_.at(segment.writer).open_segments.insert(segment.id);
  }
}

void Writers::add(ClientId client, const User& user, Topic& topic,
                  const wire::RegisterProducerT& request) {
  const WriterId id{request.writer};
  if (writers_.contains(id)) {
    at(client, topic.key, id);
    return;
  }
  const bool exclusive = request.exclusive || request.take_over;
  if (request.take_over) {
    check_take_over(user, topic);
  } else {
    refuse_rival(topic, exclusive);
  }
  end_mandate_of(topic);
  if (writers_.size() >= context_.thresholds.writers && !lost_.empty()) {
    rare_path<"writers: a dead one makes room">();
    forget(writers_.at(lost_.begin()->second));
  }
  limits::check("writers", writers_.size() + 1, context_.thresholds.writers);
  // Writers that were given up on are fenced too, or they could come back.
  if (topic.exclusive_writer) fence(topic, writers_.at(*topic.exclusive_writer));
  if (exclusive) {
    for (auto& [other, writer] : writers_) {
      if (writer.topic == topic.key && writer.role != WriterRole::fenced) fence(topic, writer);
    }
    topic.exclusive_writer = id;
  }
  const WriterRole role = exclusive ? WriterRole::exclusive : WriterRole::shared;
  context_.writer_table.save(
      writers_[id] = {
          .id = id, .topic = topic.key, .client = client, .role = role, .user = user.id});
  if (topic.open_writers++ == 0 && (!topic.had_writer || topic.lost_writers > 0)) {
    topic.had_writer = true;
    topic.lost_writers = 0;
    context_.topic_table.save(topic);
  }
}

void Writers::end_mandate_of(const Topic& topic) {
  if (topic.exclusive_writer) or_throw(end_mandate_(writers_.at(*topic.exclusive_writer)));
}

void Writers::refuse_rival(const Topic& topic, bool exclusive) const {
  if (topic.exclusive_writer && !writers_.at(*topic.exclusive_writer).lost()) {
    rare_path<"writers: an exclusive one keeps another out">();
    throw make_error(ErrorCode::conflict,
                     "topic {} has an exclusive writer: close that one, or take over from it",
                     quote(topic.name));
  }
  if (exclusive && topic.open_writers > 0) {
    throw make_error(ErrorCode::conflict,
                     "no writer can be exclusive while topic {} has others ({}): close them, or "
                     "take over from them",
                     quote(topic.name), topic.open_writers);
  }
}

void Writers::check_take_over(const User& user, const Topic& topic) const {
  if (user.may(Right::manage, On::topic, topic.name)) return;
  for (const auto& [id, writer] : writers_) {
    if (writer.topic == topic.key && writer.user != user.id && !writer.lost()) {
      throw user.lacks(fmt::format("manage topic {}, which taking over from another user needs",
                                   quote(topic.name)));
    }
  }
}

bool Writers::has_lost_its_right(const Writer& writer) const {
  const Topic* const topic = writer.user == admin_id ? nullptr : topics_.find(writer.topic);
  return topic != nullptr && !context_.users.may(writer.user, Right::write, *topic);
}

// A fenced writer stays known until it closes, so that it can learn what became of its last
// flushes.
void Writers::fence(Topic& topic, Writer& writer) {
  rare_path<"writers: one is fenced">();
  seal_all(writer);
  if (!writer.lost()) {
    count_out(topic);
    lost_.emplace(writer.lost_at = context_.clock.for_commit(), writer.id);
  }
  if (topic.exclusive_writer == writer.id) topic.exclusive_writer.reset();
  writer.role = WriterRole::fenced;
  context_.writer_table.save(writer);
  context_.rounds.push(writer.client, wire::wrap(wire::FencedT{.writer = raw(writer.id)}));
}

Writer& Writers::at(ClientId client, TopicKey topic, WriterId id) {
  const auto found = writers_.find(id);
  if (found == writers_.end()) {
    throw Error{ErrorCode::closed,
                "the broker does not know this writer: it was closed, or away for too long",
                Outcome::unknown};
  }
  if (found->second.client != client || found->second.topic != topic) {
    throw Error{ErrorCode::bad_notification, "the writer belongs to another client or topic"};
  }
  return found->second;
}

void Writers::close(ClientId client, TopicKey topic, WriterId id, bool abandoned) {
  if (!writers_.contains(id)) return;
  Writer& writer = at(client, topic, id);
  or_throw(end_mandate_(writer));
  if (writer.role == WriterRole::fenced) return forget(writer);
  take_back(writer);
  if (abandoned) {
    give_up(writer);
  } else if (Topic* const open = topics_.find(topic)) {
    count_out(*open);
  }
  forget(writer);
}

void Writers::count_out(Topic& topic) {
  require(topic.open_writers > 0, "a topic counts each of its open writers");
  --topic.open_writers;
}

void Writers::end_tagging_of_others(const Writer& writer) {
  for (auto& [id, other] : writers_) {
    if (other.topic != writer.topic || id == writer.id || !other.may_tag) continue;
    // This is stored, since a gateway that was cut off may come back after a restart.
    other.may_tag = false;
    context_.writer_table.save(other);
  }
}

SegmentId Writers::open_segment(Writer& writer) {
  Topic& topic = topics_.at(writer.topic);
  if (writer.role == WriterRole::fenced) throw fenced_from(topic.name);
  if (!topic.has_directory) {
    // A deposed leader would bring back the directory of a topic that has been deleted since.
    if (context_.config.journal) context_.catalog.commit();
    const auto directory = format::topic_directory(context_.config.data_directory, topic.id);
    context_.loop.disk().make_directory(directory);
    context_.loop.disk().sync_directory(directory.parent_path());
    topic.has_directory = true;
  }
  take_back(writer);
  if (writer.open_segments.size() >= max_open_segments) seal(*writer.open_segments.begin());
  const SegmentId id = context_.segment_table.add(topic.key, writer.id);
  segments_[id] = {.id = id, .topic = topic.key, .writer = writer.id};
  writer.open_segments.insert(id);
  if (!context_.permits.is_relayed(writer.client)) return id;
  Appends& appends = context_.permits.appends;
  appends.open(id, {writer.user, topic.id, topic.name, topic.buffered});
  appends.reveal(id, writer.next_sequence - 1, context_.catalog.last(Sync::none));
  context_.permits.allow_create(writer.client, topic.id, id);
  return id;
}

OpenSegment* Writers::find_segment(SegmentId id) {
  const auto found = segments_.find(id);
  return found == segments_.end() ? nullptr : &found->second;
}

void Writers::seal(SegmentId id) {
  const OpenSegment* const segment = find_segment(id);
  if (segment != nullptr && end_mandate_(writers_.at(segment->writer))) seal_without_mandate(id);
}

void Writers::seal_before(Writer& writer, SegmentId current) {
  while (*writer.open_segments.begin() != current)
    seal_without_mandate(*writer.open_segments.begin());
}

void Writers::seal_without_mandate(SegmentId id) {
  const auto segment = segments_.extract(id);
  if (!segment) return;
  Writer& writer = writers_.at(segment.mapped().writer);
  writer.open_segments.erase(id);
  context_.permits.revoke_create(writer.client, id);
  context_.permits.appends.seal(id);
  context_.segment_table.seal(id);
  context_.rounds.push(writer.client, wire::wrap(wire::SealedT{.segment = raw(id)}));
  newly_sealed_.push_back({segment.mapped(), writer.user});
  if (Topic* const topic = topics_.find(writer.topic))
    topics_.publish(TopicChange::writers_changed, *topic);
}

void Writers::committed() {
  Appends& appends = context_.permits.appends;
  std::erase_if(newly_sealed_, [&](const SealedSegment& sealed) {
    if (appends.is_being_written(sealed.segment.id)) return false;
    tidy(sealed);
    appends.forget(sealed.segment.id);
    return true;
  });
}

void Writers::tidy(const SealedSegment& sealed) {
  const auto& [segment, user] = sealed;
  const Topic* const topic = topics_.find(segment.topic);
  if (topic == nullptr) return;
  Disk& disk = context_.loop.disk();
  const std::filesystem::path path = context_.path_of(*topic, segment.id);
  // A shared file system may hold up the use of a file that a host which has gone was writing.
  const bool is_local = !context_.config.shared_file_system;
  if (user != admin_id && (is_local || context_.permits.appends.written_end(segment.id)))
    cut_off_uncommitted(disk, path, segment.end);
  if (is_local) tidy_sealed_segment(disk, path, segment.end);
}

void Writers::seal_all(Writer& writer) {
  require(writer.role != WriterRole::mandate_holder, "a mandate ends before its writer does");
  while (!writer.open_segments.empty()) seal_without_mandate(*writer.open_segments.begin());
}

void Writers::report_failure(SegmentId id, const Error& error) {
  if (const OpenSegment* segment = find_segment(id))
    failures_.insert_or_assign(segment->writer, error);
  seal(id);
}

void Writers::check_failure(const Writer& writer) {
  if (writer.role == WriterRole::fenced) throw fenced_from(topics_.at(writer.topic).name);
  if (const auto failure = failures_.extract(writer.id)) throw Error{failure.mapped()};
}

std::unordered_map<ClientId, std::uint32_t> Writers::count_by_client() const {
  std::unordered_map<ClientId, std::uint32_t> counts;
  for (const auto& [id, writer] : writers_) ++counts[writer.client];
  return counts;
}

std::set<ClientId> Writers::clients_of(TopicKey topic) const {
  std::set<ClientId> clients;
  for (const auto& [id, writer] : writers_) {
    if (writer.topic == topic) clients.insert(writer.client);
  }
  return clients;
}

void Writers::tick() {
  for (auto& [id, writer] : writers_) {
    if (has_lost_its_right(writer)) {
      rare_path<"writers: one has lost its right">();
      if (!writer.lost()) give_up(writer);
    } else if (writer.client == the_broker || context_.rounds.is_connected(writer.client)) {
      ticks_away_.erase(id);
      take_back(writer);
    } else if (!writer.lost() && ++ticks_away_[id] > context_.config.ticks_per_session() &&
               end_mandate_(writer)) {
      give_up(writer);
    }
  }
  const Duration memory = context_.thresholds.lost_writer_memory;
  while (!lost_.empty() && lost_.begin()->first < context_.clock.for_age(memory) - memory) {
    rare_path<"writers: a dead one is forgotten in time">();
    forget(writers_.at(lost_.begin()->second));
  }
}

void Writers::give_up(Writer& writer) {
  ticks_away_.erase(writer.id);
  seal_all(writer);
  lost_.emplace(writer.lost_at = context_.clock.for_commit(), writer.id);
  context_.writer_table.save(writer);
  Topic* const topic = topics_.find(writer.topic);
  if (topic == nullptr) return;
  log(LogLevel::warning,
      "a writer of topic {} went away, or gave up records that it could not commit",
      quote(topic->name));
  count_out(*topic);
  ++topic->lost_writers;
  context_.topic_table.save(*topic);
  topics_.publish(TopicChange::writers_changed, *topic);
}

void Writers::take_back(Writer& writer) {
  if (!writer.lost() || writer.role == WriterRole::fenced) return;
  rare_path<"writers: one that was given up on returns">();
  lost_.erase({std::exchange(writer.lost_at, {}), writer.id});
  context_.writer_table.save(writer);
  Topic* const topic = topics_.find(writer.topic);
  if (topic == nullptr) return;
  ++topic->open_writers;
  if (topic->lost_writers > 0) --topic->lost_writers;
  context_.topic_table.save(*topic);
}

void Writers::forget(Writer& writer) {
  Topic* const topic = topics_.find(writer.topic);
  const WriterId id = writer.id;
  seal_all(writer);
  if (topic != nullptr && writer.role != WriterRole::shared)
    remove_mandate_name(context_.loop.disk(),
                        mandate_path(context_.config.data_directory, topic->id, id));
  context_.writer_table.forget(id);
  context_.segment_table.drop_empty_of(id);
  lost_.erase({writer.lost_at, id});
  ticks_away_.erase(id);
  failures_.erase(id);
  writers_.erase(id);
  if (topic == nullptr) return;
  if (topic->exclusive_writer == id) topic->exclusive_writer.reset();
  topics_.publish(TopicChange::writers_changed, *topic);
}

// The writers stay until they close, so that they can learn what became of their last flushes.
void Writers::topic_deleted(const Topic& topic) {
  for (auto& [id, writer] : writers_) {
    if (writer.topic == topic.key) seal_all(writer);
  }
}

}  // namespace runnel::broker
