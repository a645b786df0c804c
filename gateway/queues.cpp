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

Queues::Queues(Clients& clients)
    : clients_{clients}, thread_{[this](const std::stop_token& stop) {
        open_existing();
        std::mutex unshared;
        std::unique_lock lock{unshared};
        for (std::condition_variable_any pause;
             !pause.wait_for(lock, stop, tidy_interval, [&] { return stop.stop_requested(); });)
          tidy_all();
      }} {}

void Queues::use(std::string_view name, IfMissing if_missing,
                 const std::function<void(WorkQueue&)>& work) {
  const QueueTopics topics = topics_of(name);
  for (int retries_left = 2;; --retries_left) {
    const std::shared_ptr<WorkQueue> queue = open(topics, if_missing);
    try {
      return work(*queue);
    } catch (const Error& error) {
      close(queue);
      if (retries_left == 0 || !passes_on_reopening(error)) throw;
      if (if_missing == create_once) if_missing = refuse;
    }
  }
}

std::shared_ptr<WorkQueue> Queues::open(const QueueTopics& topics, IfMissing if_missing) {
  const std::lock_guard lock{mutex_};
  auto found = open_.find(topics.items);
  if (found == open_.end()) {
    if (if_missing == refuse) require_exists(topics);
    if (open_.size() >= max_open_queues)
      throw Refusal{429, "1000 queues are in use, which is the limit"};
    found = open_.emplace(topics.items, Open{std::make_shared<WorkQueue>(clients_, topics)}).first;
  }
  found->second.last_use = std::chrono::steady_clock::now();
  return found->second.queue;
}

void Queues::require_exists(const QueueTopics& topics) {
  if (!find_topic(clients_.admin, topics.items))
    throw Refusal{404, "there is no queue " + quote(topics.items.substr(queue_prefix.size()))};
}

// Under the lock, so that it has let go of its group before the next one opens.
void Queues::close(const std::shared_ptr<WorkQueue>& queue) {
  const std::lock_guard lock{mutex_};
  if (std::erase_if(open_, [&](const auto& entry) { return entry.second.queue == queue; }) > 0)
    queue->close();
}

std::vector<std::string> Queues::names() {
  std::vector<std::string> all;
  for (const TopicInfo& topic : clients_.admin.list_topics()) {
    if (topic.name.starts_with(queue_prefix)) all.push_back(topic.name.substr(queue_prefix.size()));
  }
  return all;
}

void Queues::remove(std::string_view name) {
  const QueueTopics topics = topics_of(name);
  const std::lock_guard lock{mutex_};
  require_exists(topics);
  if (const auto removed = open_.extract(topics.items)) removed.mapped().queue->close();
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
  for (const GroupInfo& group : clients_.admin.list_groups()) {
    if (group.name.starts_with(queue_prefix) && group.lag() > 0 && ++opened < max_open_queues / 2)
      open(QueueTopics{group.name.substr(queue_prefix.size())}, refuse);
  }
} catch (const std::exception& error) {
  log(LogLevel::warning, "cannot open the work queues ahead of their use: {}", error.what());
}

void Queues::tidy_all() {
  std::unique_lock lock{mutex_};
  const std::map<std::string, Open> all = open_;
  lock.unlock();
  for (const auto& [topic, entry] : all) {
    try {
      entry.queue->tidy();
      // The map and this copy hold it. Anyone else is a request.
      const bool idle = entry.last_use + idle_queue_time < std::chrono::steady_clock::now() &&
                        entry.queue.use_count() <= 2;
      if (!idle || entry.queue->counts().leased > 0) continue;
    } catch (const Error& error) {
      if (!passes_on_reopening(error))
        log(LogLevel::error, "closing {}: {}", quote(topic), error.what());
    }
    close(entry.queue);
  }
}

}  // namespace runnel::gateway
