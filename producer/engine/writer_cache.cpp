#include "producer/engine/writer_cache.h"

#include "stream/base/logging.h"
#include "stream/base/names.h"
#include "stream/base/rare_path.h"
#include "stream/protocol/admin_messages.h"

namespace runnel::producer {
namespace {

// The cache is not told when another thread lets go of a writer, so it has to look.
constexpr Duration room_poll_interval = 2ms;
constexpr int looks_per_idle_time = 8;

bool has_work_under_way(FlushCommitter& writer) {
  return writer.write_buffer().has_uncommitted() && !writer.write_buffer().stalled();
}

}  // namespace

WriterCache::Writer WriterCache::find(std::string_view topic) {
  const std::lock_guard lock{mutex_};
  const auto found = writers_.find(topic);
  if (found == writers_.end() || found->second.writer->write_buffer().is_dead()) return nullptr;
  found->second.last_use = connection_.loop().now();
  return found->second.writer;
}

void WriterCache::open(const std::string& topic, Opened done) {
  open(topic, nullptr, std::move(done));
}

void WriterCache::open(const KnownTopic& topic, Opened done) {
  open(topic.info.name, &topic, std::move(done));
}

void WriterCache::open(const std::string& name, const KnownTopic* topic, Opened done) {
  if (const Writer writer = find(name)) return done(writer);
  check_name("topic", name);
  std::unique_lock lock{mutex_};
  const auto dead = writers_.extract(name);
  lock.unlock();
  if (dead) retire(dead.mapped().writer);
  Wanted& wanted = wanted_[name];
  wanted.waiting.push_back(std::move(done));
  if (wanted.waiting.size() > 1) return;
  if (topic != nullptr) wanted.topic = *topic;
  waiting_for_room_.push_back(name);
  if (!awaits_room_) open_waiting();
}

void WriterCache::open_waiting() {
  for (; !waiting_for_room_.empty() && make_room(); waiting_for_room_.pop_front())
    start_opening(waiting_for_room_.front());
  awaits_room_ = !waiting_for_room_.empty();
  if (awaits_room_) later(room_poll_interval, &WriterCache::open_waiting);
}

// A writer is closed only if it has nothing under way. Otherwise the next writer of its topic could
// overtake its records.
bool WriterCache::make_room() {
  std::unique_lock lock{mutex_};
  if (writers_.size() + wanted_.size() - waiting_for_room_.size() < options_.max_writers)
    return true;
  const auto oldest = std::ranges::min_element(writers_, {}, [](const auto& entry) {
    const auto& [writer, last_use] = entry.second;
    return std::tuple{writer.use_count() > 1, has_work_under_way(*writer), last_use};
  });
  if (oldest == writers_.end() || oldest->second.writer.use_count() > 1) return false;
  const Writer writer = oldest->second.writer;
  if (has_work_under_way(*writer)) {
    writer->write_buffer().commit();
    return false;
  }
  rare_path<"writer cache: a writer is closed to make room">();
  writers_.erase(oldest);
  lock.unlock();
  retire(writer);
  return true;
}

void WriterCache::start_opening(const std::string& topic) {
  const auto finish = [weak = weak_from_this(), topic](Result<WriterIdentity> registered) {
    if (const auto self = weak.lock()) self->finish_opening(topic, std::move(registered));
  };
  if (const std::optional<KnownTopic>& known = wanted_.at(topic).topic)
    return register_writer(connection_, *known, finish);
  connection_.call<wire::TopicStateT>(
      create_request(topic, {}, Creation::on_first_use),
      [&connection = connection_, finish](Result<wire::TopicStateT> made) {
        if (!made) return finish(tl::unexpected{made.error()});
        register_writer(connection, from_wire(made.value()), finish);
      });
}

void WriterCache::finish_opening(const std::string& topic, Result<WriterIdentity> registered) {
  const std::vector<Opened> waiting = std::move(wanted_.extract(topic).mapped().waiting);
  if (!registered) {
    for (const Opened& done : waiting) done(tl::unexpected{registered.error()});
    return;
  }
  EventLoop& loop = connection_.loop();
  Writer owner = FlushCommitter::start(connection_, registered.value(), options_.writer, pool_);
  FlushCommitter* const committer = owner.get();
  // A writer must be destroyed on the loop, whichever thread is the last to hold it.
  const Writer writer{committer, [&loop, cache = weak_from_this(),
                                  owner = std::move(owner)](FlushCommitter*) mutable {
                        Writer last = std::move(owner);
                        if (!cache.expired()) loop.post([last = std::move(last)] {});
                      }};
  writer->after_death(task_for(writer, &WriterCache::retire_if_cached));
  {
    const std::lock_guard lock{mutex_};
    writers_[topic] = {writer, loop.now()};
  }
  if (options_.idle_time && !std::exchange(awaits_idleness_, true))
    later(*options_.idle_time / looks_per_idle_time, &WriterCache::close_idle);
  for (const Opened& done : waiting) done(writer);
}

bool WriterCache::lacks_partition(const Writer& writer, std::span<const Record> records) {
  return std::ranges::any_of(records, [&](const Record& record) {
    return record.partition.value_or(0) >= writer->write_buffer().partitions();
  });
}

void WriterCache::renew(const Writer& writer, Opened done) {
  const auto compare = [weak = weak_from_this(), writer,
                        done = std::move(done)](Result<wire::TopicStateT> found) {
    const auto self = weak.lock();
    if (!self) return;
    const KnownTopic& known = writer->identity().topic;
    if (!found && found.error().code() != ErrorCode::unknown_topic)
      return done(tl::unexpected{found.error()});
    if (found && found.value().key == known.key) {
      writer->follow(from_wire(found.value()));
      return done(writer);
    }
    self->drop(writer, naming_topic({ErrorCode::topic_deleted, ""}, known.info.name));
    self->open(known.info.name, done);
  };
  connection_.call<wire::TopicStateT>(describe_topic_request(writer->identity().topic.info.name),
                                      compare);
}

void WriterCache::drop(const Writer& writer, const Error& cause) {
  const Error failure = with_outcome(cause, Outcome::unknown);
  writer->write_buffer().fail(failure, true);
  // Only the loop may tell those who wait there. The writer's death then has it retired.
  connection_.loop().post([writer, failure] { writer->fail(failure, true); });
}

void WriterCache::retire_if_cached(const Writer& writer) {
  std::unique_lock lock{mutex_};
  const auto found = writers_.find(writer->identity().topic.info.name);
  if (found == writers_.end() || found->second.writer != writer) return;
  writers_.erase(found);
  lock.unlock();
  retire(writer);
}

void WriterCache::close_idle() {
  const Duration idle_time = options_.idle_time.value_or(Duration{});
  const std::lock_guard lock{mutex_};
  std::erase_if(writers_, [&](const auto& entry) {
    const auto& [writer, last_use] = entry.second;
    const bool is_idle = writer.use_count() == 1 && !has_work_under_way(*writer) &&
                         last_use + idle_time <= connection_.loop().now();
    if (is_idle) retire(writer);
    return is_idle;
  });
  awaits_idleness_ = !writers_.empty();
  if (awaits_idleness_) later(idle_time / looks_per_idle_time, &WriterCache::close_idle);
}

void WriterCache::close(Task done) {
  std::unique_lock lock{mutex_};
  const auto all = std::exchange(writers_, {});
  lock.unlock();
  for (const auto& [topic, cached] : all) retire(cached.writer);
  if (retiring_.empty()) return done();
  closed_ = std::move(done);
}

void WriterCache::retire(const Writer& writer) {
  retiring_.insert(writer);
  if (has_work_under_way(*writer)) writer->write_buffer().commit();
  finish_retiring(writer);
}

void WriterCache::finish_retiring(const Writer& writer) {
  if (has_work_under_way(*writer))
    return writer->after_progress(task_for(writer, &WriterCache::finish_retiring));
  if (!writer->write_buffer().stalled())
    return writer->finish(task_for(writer, &WriterCache::say_farewell));
  // The writer's callers have heard of its failure, and should not wait for it a second time.
  connection_.deregister(writer->identity().farewell(writer->write_buffer().has_uncommitted()));
  task_for(writer, &WriterCache::forget)();
}

void WriterCache::say_farewell(const Writer& writer) {
  const auto tried = [ended = task_for(writer, &WriterCache::forget)](const Result<>& closed) {
    if (!closed) log(LogLevel::error, "a writer did not close cleanly: {}", closed.error().what());
    ended();
  };
  connection_.deregister(writer->identity().farewell(), tried);
}

void WriterCache::forget(const Writer& writer) {
  retiring_.erase(writer);
  if (retiring_.empty() && closed_) std::exchange(closed_, nullptr)();
}

Task WriterCache::task_for(const Writer& writer, void (WriterCache::*step)(const Writer&)) {
  return
      [&loop = connection_.loop(), cache = weak_from_this(), weak = std::weak_ptr{writer}, step] {
        loop.post([cache, weak, step] {
          const auto self = cache.lock();
          const Writer held = weak.lock();
          if (self && held) std::invoke(step, *self, held);
        });
      };
}

void WriterCache::later(Duration delay, void (WriterCache::*step)()) {
  connection_.loop().after(delay, [weak = weak_from_this(), step] {
    if (const auto self = weak.lock()) std::invoke(step, *self);
  });
}

}  // namespace runnel::producer
