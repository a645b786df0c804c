#include "gateway/kafka/topic_cache.h"

#include "stream/base/names.h"

namespace runnel::kafka {

Async<> CachedTopic::refresh() {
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

bool CachedTopic::has_partition(std::int32_t index) const {
  return !is_doubted_ && index >= 0 && std::cmp_less(index, known_->partitions());
}

Async<> CachedTopic::require(std::int32_t partition) {
  if (has_partition(partition)) co_return;
  co_await refresh();
  if (!has_partition(partition))
    throw Refusal{Code::unknown_topic_or_partition, "topic {} has no partition {}", quote(name_),
                  partition};
}

void CachedTopic::learn(const KnownTopic& topic) {
  if (!known_ || known_->note != topic.note)
    max_batch_bytes_ = kafka::max_batch_bytes(configs_of(topic.info, topic.note));
  tail_ = clients_.tails->follow(topic);
  known_ = std::make_shared<const KnownTopic>(topic);
  is_doubted_ = false;
}

Async<Sequences::Writer> CachedTopic::writer() {
  Sequences::Writer writer = clients_.producer.find_writer(name_);
  if (!writer || writer->identity().topic.key != known_->key) {
    // The last writer may have ended because the topic was deleted, and another may have its name.
    co_await refresh();
    const std::shared_ptr<const KnownTopic> topic = known_;
    writer = co_await clients_.producer.writer_of(*topic);
  }
  // The topic may have grown while the writer was being opened.
  if (writer->write_buffer().partitions() < known_->partitions()) writer->follow(*known_);
  co_return writer;
}

Sequences& CachedTopic::sequences_of(const Sequences::Writer& writer) {
  if (!sequences_ || sequences_->writer() != writer)
    sequences_ = std::make_shared<Sequences>(clients_.connection, writer);
  return *sequences_;
}

std::shared_ptr<CachedTopic> TopicCache::find(const std::string& name) {
  auto found = topics_.find(name);
  if (found == topics_.end()) {
    check_name("topic", name);
    found = topics_.emplace(name, std::make_shared<CachedTopic>(clients_, name)).first;
  }
  found->second->is_used_ = true;
  return found->second;
}

void TopicCache::learn(const KnownTopic& topic) {
  if (const auto found = topics_.find(topic.info.name); found != topics_.end())
    found->second->learn(topic);
}

void TopicCache::doubt(const std::string& name) {
  if (const auto found = topics_.find(name); found != topics_.end())
    found->second->is_doubted_ = true;
}

void TopicCache::sweep() {
  std::erase_if(topics_, [](const auto& entry) {
    CachedTopic& topic = *entry.second;
    // While a writer is open, only its sequences know of the batches that it has under way.
    if (topic.sequences_ && !topic.sequences_->writer()) topic.sequences_.reset();
    return !std::exchange(topic.is_used_, false) && !topic.sequences_ &&
           entry.second.use_count() == 1;
  });
}

}  // namespace runnel::kafka
