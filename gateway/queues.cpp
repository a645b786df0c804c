#include "gateway/queues.h"

#include "gateway/exchange.h"
#include "stream/logging.h"
#include "stream/names.h"

namespace runnel::gateway {
namespace {

// Each has a thread and a connection.
constexpr std::size_t max_open_queues = 1000;
constexpr std::size_t max_queue_name_bytes = 240;
constexpr auto tidy_interval = 250ms;
constexpr auto idle_queue_time = 60s;

QueueTopics topics_of(std::string_view name) {
  check_name("queue", name);
  if (name.size() > max_queue_name_bytes)
    throw Refusal{400, "a queue's name has at most 240 bytes"};
  return QueueTopics{name};
}

bool passes_on_reopening(const Error& error) {
  return error.code() == ErrorCode::closed || error.code() == ErrorCode::topic_deleted ||
         error.code() == ErrorCode::records_missed;
}

}  // namespace

/// Keeps a slot in the map. The last visit takes an empty one away.
class Queues::Visit {
 public:
  Visit(Queues& queues, const std::string& topic) : queues_{queues} {
    const std::lock_guard lock{queues_.mutex_};
    entry_ = queues_.slots_.try_emplace(topic).first;
    ++slot().visits;
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    const std::lock_guard lock{queues_.mutex_};
    if (--slot().visits == 0 && !slot().queue) queues_.slots_.erase(entry_);
  }

  [[nodiscard]] Slot& slot() const { return entry_->second; }

 private:
  Queues& queues_;
  std::map<std::string, Slot>::iterator entry_;
};

void Queues::Slot::close() {
  if (queue) std::exchange(queue, nullptr)->close();
}

Queues::Queues(Clients& clients)
    : clients_{clients}, thread_{[this](const std::stop_token& stop) {
        open_existing();
        std::mutex unshared;
        std::unique_lock lock{unshared};
        for (std::condition_variable_any pause;
             !pause.wait_for(lock, stop, tidy_interval, [&] { return stop.stop_requested(); });) {
          for (const std::string& topic : topics_in_use()) tidy(topic);
        }
      }} {}

void Queues::use(std::string_view name, IfMissing if_missing,
                 const std::function<void(WorkQueue&)>& work) {
  const QueueTopics topics = topics_of(name);
  const Visit visit{*this, topics.items};
  Slot& slot = visit.slot();
  for (int retries_left = 2;; --retries_left) {
    const std::shared_ptr<WorkQueue> queue = open(slot, topics, if_missing);
    try {
      return work(*queue);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::disk_full) throw;
      const std::lock_guard lock{slot.mutex};
      if (slot.queue == queue) slot.close();
      if (retries_left == 0 || !passes_on_reopening(error)) throw;
      if (if_missing == create_once) if_missing = refuse;
    }
  }
}

std::shared_ptr<WorkQueue> Queues::open(Slot& slot, const QueueTopics& topics,
                                        IfMissing if_missing) {
  const std::lock_guard lock{slot.mutex};
  if (!slot.queue) {
    if (if_missing == refuse) require_exists(topics);
    if (const std::lock_guard counting{mutex_}; slots_.size() > max_open_queues)
      throw Refusal{429, "1000 queues are in use, which is the limit"};
    slot.queue = std::make_shared<WorkQueue>(clients_, topics);
  }
  slot.last_use = std::chrono::steady_clock::now();
  return slot.queue;
}

void Queues::require_exists(const QueueTopics& topics) {
  if (!find_topic(clients_.admin, topics.items))
    throw Refusal{404, "there is no queue " + quote(topics.items.substr(queue_prefix.size()))};
}

void Queues::for_each_name(std::string_view name,
                           const std::function<bool(std::string_view)>& visit) {
  for_each_topic(clients_.admin, QueueTopics{name}.items, [&](const TopicInfo& topic) {
    return topic.name.starts_with(queue_prefix) && visit(topic.name.substr(queue_prefix.size()));
  });
}

void Queues::remove(std::string_view name) {
  const QueueTopics topics = topics_of(name);
  const Visit visit{*this, topics.items};
  const std::lock_guard lock{visit.slot().mutex};
  require_exists(topics);
  visit.slot().close();
  clients_.admin.delete_topic(topics.items);
  if (find_topic(clients_.admin, topics.state)) clients_.admin.delete_topic(topics.state);
  try {
    clients_.admin.delete_group(topics.items);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_group) throw;
  }
}

// So that the leases from before a restart run out, with or without requests.
void Queues::open_existing() try {
  std::size_t opened = 0;
  for_each_group(clients_.admin, queue_prefix, [&](const GroupInfo& group) {
    if (!group.name.starts_with(queue_prefix)) return false;
    if (group.lag() == 0) return true;
    try {
      use(group.name.substr(queue_prefix.size()), refuse, [](WorkQueue&) {});
    } catch (const std::exception& error) {
      log(LogLevel::warning, "cannot open {}: {}", quote(group.name), error.what());
    }
    return ++opened < max_open_queues / 2;
  });
} catch (const std::exception& error) {
  log(LogLevel::warning, "cannot open the work queues ahead of their use: {}", error.what());
}

std::vector<std::string> Queues::topics_in_use() {
  const std::lock_guard lock{mutex_};
  std::vector<std::string> topics;
  topics.reserve(slots_.size());
  for (const auto& [topic, slot] : slots_) topics.push_back(topic);
  return topics;
}

// It waits for no request, since the other queues would wait too.
void Queues::tidy(const std::string& topic) {
  const Visit visit{*this, topic};
  Slot& slot = visit.slot();
  std::unique_lock lock{slot.mutex, std::try_to_lock};
  if (!lock || !slot.queue) return;
  const std::shared_ptr<WorkQueue> queue = slot.queue;
  lock.unlock();
  Status failure;
  try {
    queue->tidy();
  } catch (const Error& error) {
    failure = error;
  }
  // The slot and this call hold it. Anyone else is a request, which closes it if it has failed.
  if (!lock.try_lock() || slot.queue != queue || queue.use_count() > 2) return;
  const bool idle = slot.last_use + idle_queue_time < std::chrono::steady_clock::now();
  if (failure && !passes_on_reopening(*failure))
    log(LogLevel::error, "closing {}: {}", quote(topic), failure->what());
  if (failure || (idle && queue->is_at_rest())) slot.close();
}

}  // namespace runnel::gateway
