#include "gateway/kafka/open_topics.h"

#include "stream/base/descriptor.h"
#include "stream/base/names.h"

namespace runnel::kafka {
namespace {

constexpr Duration idle_writer_time = 60s;
constexpr std::size_t usual_most_writers = 1024;

}  // namespace

Async<> OpenTopic::refresh() {
  const std::uint64_t too_early = descriptions_begun_;
  const async::Mutex::Lock lock = co_await describing_.lock();
  if (last_description_ > too_early) co_return;
  const std::uint64_t number = ++descriptions_begun_;
  try {
    learn(co_await clients_.admin.describe_topic(name_));
  } catch (const Error&) {
    is_doubted_ = true;
    throw;
  }
  last_description_ = number;
}

bool OpenTopic::has_partition(std::int32_t index) const {
  return !is_doubted_ && index >= 0 && std::cmp_less(index, known_->partitions());
}

Async<> OpenTopic::require(std::int32_t partition) {
  if (has_partition(partition)) co_return;
  co_await refresh();
  if (!has_partition(partition))
    throw Refusal{Code::unknown_topic_or_partition, "topic {} has no partition {}", quote(name_),
                  partition};
}

void OpenTopic::learn(const KnownTopic& topic) {
  if (!known_ || known_->note != topic.note)
    max_batch_bytes_ = kafka::max_batch_bytes(configs_of(topic.info, topic.note));
  if (known_ && known_->key != topic.key) {
    close_writer();
    writer_.reset();
  }
  if (writer_) writer_->follow(topic.info);
  tail_ = clients_.tails->follow(topic);
  known_ = std::make_shared<const KnownTopic>(topic);
  is_doubted_ = false;
}

Async<std::shared_ptr<TopicWriter>> OpenTopic::writer() {
  written_at_ = clients_.loop.now();
  if (has_writer()) co_return writer_;
  const async::Mutex::Lock lock = co_await opening_.lock();
  while (!has_writer()) {
    co_await refresh();
    const async::Completion<producer::WriterIdentity> registered;
    producer::register_writer(clients_.connection, *known_, registered);
    producer::WriterIdentity identity = co_await registered.result();
    const bool is_replaced = identity.topic.key != known_->key;
    writer_ = std::make_shared<TopicWriter>(clients_.connection, std::move(identity));
    is_replaced ? close_writer() : writer_->follow(known_->info);
  }
  co_return writer_;
}

void OpenTopic::close_writer(const Task& done) {
  writer_ && writer_->is_idle() ? std::exchange(writer_, nullptr)->close(done) : done();
}

std::shared_ptr<OpenTopic> OpenTopics::find(const std::string& name) {
  auto found = topics_.find(name);
  if (found == topics_.end()) {
    check_name("topic", name);
    found = topics_.emplace(name, std::make_shared<OpenTopic>(clients_, name)).first;
  }
  found->second->is_used_ = true;
  return found->second;
}

void OpenTopics::learn(const KnownTopic& topic) {
  if (const auto found = topics_.find(topic.info.name); found != topics_.end())
    found->second->learn(topic);
}

void OpenTopics::doubt(const std::string& name) {
  if (const auto found = topics_.find(name); found != topics_.end())
    found->second->is_doubted_ = true;
}

void OpenTopics::sweep() {
  // Each holds a file open.
  const bool are_too_many = std::cmp_greater(
      std::ranges::count_if(topics_, [](const auto& entry) { return entry.second->has_writer(); }),
      std::min(usual_most_writers, open_file_limit() / 8));
  const Instant long_ago = clients_.loop.now() - (are_too_many ? 0s : idle_writer_time);
  std::erase_if(topics_, [&](const auto& entry) {
    OpenTopic& topic = *entry.second;
    if (topic.written_at_ < long_ago) topic.close_writer();
    return !std::exchange(topic.is_used_, false) && !topic.has_writer() &&
           entry.second.use_count() == 1;
  });
}

Async<> OpenTopics::close() {
  std::vector<async::Completion<>> closings(topics_.size());
  for (auto closed = closings.begin(); const auto& [name, topic] : topics_)
    topic->close_writer(*closed++);
  for (const async::Completion<>& closed : closings) co_await closed.result();
  topics_.clear();
}

}  // namespace runnel::kafka
