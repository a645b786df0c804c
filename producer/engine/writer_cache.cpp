#include "producer/engine/writer_cache.h"

#include "stream/base/logging.h"
#include "stream/base/names.h"
#include "stream/base/rare_path.h"
#include "stream/protocol/admin_messages.h"

namespace runnel::producer {
namespace {

// Another thread that lets go of a writer does not say so.
constexpr Duration room_poll_interval = 2ms;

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
  if (const Writer writer = find(topic)) return done(writer);
  check_name("topic", topic);
  std::unique_lock lock{mutex_};
  const auto dead = writers_.extract(topic);
  lock.unlock();
  if (dead) retire(dead.mapped().writer);
  wanted_[topic].push_back(std::move(done));
  if (wanted_[topic].size() > 1) return;
  waiting_for_room_.push_back(topic);
  if (!awaits_room_) open_waiting();
}

void WriterCache::open_waiting() {
  for (; !waiting_for_room_.empty() && make_room(); waiting_for_room_.pop_front())
    start_opening(waiting_for_room_.front());
  awaits_room_ = !waiting_for_room_.empty();
  if (awaits_room_) later(room_poll_interval, &WriterCache::open_waiting);
}

// Only a writer with nothing under way goes, so its topic's next one cannot overtake its records.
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
  connection_.call<wire::TopicStateT>(
      create_request(topic, {}, Creation::on_first_use),
      [&connection = connection_, finish](Result<wire::TopicStateT> made) {
        if (const Error* error = made.error()) return finish(*error);
        register_writer(connection, from_wire(made.value()), finish);
      });
}

void WriterCache::finish_opening(const std::string& topic, Result<WriterIdentity> registered) {
  const std::vector<Opened> waiting = std::move(wanted_.extract(topic).mapped());
  if (const Error* error = registered.error()) {
    for (const Opened& done : waiting) done(*error);
    return;
  }
  EventLoop& loop = connection_.loop();
  Writer owner =
      FlushCommitter::start(loop, connection_, registered.value(), options_.writer, pool_);
  FlushCommitter* const committer = owner.get();
  // It must end on the loop, whichever thread is the last to hold it.
  const Writer writer{committer, [&loop, cache = weak_from_this(),
                                  owner = std::move(owner)](FlushCommitter*) mutable {
                        Writer last = std::move(owner);
                        if (!cache.expired()) loop.post([last = std::move(last)] {});
                      }};
  {
    const std::lock_guard lock{mutex_};
    writers_[topic] = {writer, loop.now()};
  }
  if (options_.idle_time && !std::exchange(awaits_idleness_, true))
    later(*options_.idle_time, &WriterCache::close_idle);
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
    const Error* const error = found.error();
    if (error != nullptr && error->code() != ErrorCode::unknown_topic) return done(*error);
    if (error == nullptr && found.value().key == known.key) {
      writer->follow(from_wire(found.value()).info);
      return done(writer);
    }
    self->drop(writer, naming_topic({ErrorCode::topic_deleted, ""}, known.info.name));
    self->open(known.info.name, done);
  };
  connection_.call<wire::TopicStateT>(describe_topic_request(writer->identity().topic.info.name),
                                      compare);
}

void WriterCache::drop(const Writer& writer, const Error& cause) {
  const std::lock_guard lock{mutex_};
  const auto found = writers_.find(writer->identity().topic.info.name);
  if (found == writers_.end() || found->second.writer != writer) return;
  writers_.erase(found);
  writer->write_buffer().fail(with_outcome(cause, Outcome::unknown), true);
  connection_.loop().post([weak = weak_from_this(), writer] {
    if (const auto self = weak.lock()) self->retire(writer);
  });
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
  if (awaits_idleness_) later(idle_time, &WriterCache::close_idle);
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
  // Its callers have heard of the failure, and should not wait for it a second time.
  connection_.deregister(writer->identity().farewell(writer->write_buffer().has_uncommitted()));
  task_for(writer, &WriterCache::forget)();
}

void WriterCache::say_farewell(const Writer& writer) {
  connection_.deregister(
      writer->identity().farewell(),
      [ended = task_for(writer, &WriterCache::forget)](const MaybeError& failure) {
        if (failure) log(LogLevel::error, "a writer did not close cleanly: {}", failure->what());
        ended();
      });
}

void WriterCache::forget(const Writer& writer) {
  retiring_.erase(writer);
  if (retiring_.empty() && closed_) std::exchange(closed_, nullptr)();
}

Task WriterCache::task_for(const Writer& writer, void (WriterCache::*step)(const Writer&)) {
  return
      [&loop = connection_.loop(), cache = weak_from_this(), weak = std::weak_ptr{writer}, step] {
        loop.post([cache, weak, step] {
          if (const auto self = cache.lock()) std::invoke(step, *self, weak.lock());
        });
      };
}

void WriterCache::later(Duration delay, void (WriterCache::*step)()) {
  connection_.loop().after(delay, [weak = weak_from_this(), step] {
    if (const auto self = weak.lock()) std::invoke(step, *self);
  });
}

}  // namespace runnel::producer
