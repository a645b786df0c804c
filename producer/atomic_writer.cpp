#include <runnel/atomic_writer.h>

#include <algorithm>

#include "producer/atomic_commit.h"
#include "producer/router.h"
#include "stream/logging.h"

namespace runnel {

using producer::AtomicCommit;

constexpr std::uint64_t max_atomic_bytes = 128_MiB;

class AtomicWriter::Impl {
 public:
  Impl(std::shared_ptr<Client> client, const WriterOptions& options)
      : client_{std::move(client)},
        options_{options},
        pool_{std::make_shared<BufferPool>(options.buffer_bytes)} {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    // With a commit unsettled the broker is most likely away.
    close_or_log("an atomic writer", [this] { unsettled_ ? deregister_soon() : close(); });
    client_->loop().post([engine = std::move(engine_)] {});
  }

  void open(std::vector<KnownTopic> topics) {
    for (KnownTopic& topic : topics) {
      routers_.emplace_back(topic.info, options_.partitioner);
      writers_.push_back(producer::register_writer(*client_, std::move(topic)));
    }
    flushes_.resize(writers_.size());
    client_->loop().run([this] {
      engine_ = AtomicCommit::start(client_->connection(), writers_, options_.segment_bytes);
    });
  }

  void write(std::string_view topic, const Record& record) {
    require_settled();
    const std::size_t index = index_of(topic);
    const producer::Router::Route route = routers_[index].route(record, record.value.size());
    if (bytes_ + route.encoded_bytes > max_atomic_bytes)
      throw Error{ErrorCode::limit_exceeded,
                  "an atomic commit holds at most 128 MiB: commit sooner"};
    std::shared_ptr<producer::Flush>& flush = flushes_[index];
    if (!flush)
      flush = std::make_shared<producer::Flush>(pool_->take(0, options_.buffer_bytes),
                                                client_->loop().wall_time());
    format::encode_record(flush->extend(route.encoded_bytes), record);
    flush->keep(routers_[index].settle(route), route.encoded_bytes);
    bytes_ += route.encoded_bytes;
  }

  void commit(GroupProgress progress) {
    const auto verdict = unsettled_ ? client_->loop().await<AtomicCommit::Verdict>(
                                          [this](const auto& done) { engine_->retry(done); })
                                    : submit(std::move(progress));
    if (!verdict.pending) {
      const auto settle = std::exchange(unsettled_, std::nullopt).value().settle;
      if (settle) settle(!verdict.failure);
    }
    if (verdict.failure) throw Error{*verdict.failure};
  }

  void abort() {
    require_settled();
    std::ranges::fill(flushes_, nullptr);
    bytes_ = 0;
  }

  void close() {
    if (std::exchange(closed_, true)) return;
    for (std::size_t index = 0; engine_ && index < writers_.size(); ++index) {
      client_->loop().await<std::monostate>(
          [&](const auto& done) { engine_->finish(index, [done] { done(std::monostate{}); }); });
    }
    try {
      for (const auto& writer : writers_) client_->request(writer.farewell(unsettled_.has_value()));
    } catch (const Error&) {
      deregister_soon();
      throw;
    }
  }

 private:
  void deregister_soon() {
    for (const auto& writer : writers_)
      client_->deregister_soon(writer.farewell(unsettled_.has_value()));
  }

  void require_settled() const {
    if (closed_) throw Error{ErrorCode::closed, "the writer is closed"};
    if (unsettled_) {
      throw Error{ErrorCode::invalid_argument,
                  "the outcome of the last commit is unknown: call commit() again"};
    }
  }

  [[nodiscard]] std::size_t index_of(std::string_view topic) const {
    const auto found = std::ranges::find_if(
        writers_, [&](const auto& writer) { return writer.topic.info.name == topic; });
    if (found == writers_.end()) {
      throw make_error(ErrorCode::invalid_argument, "the atomic writer was not opened on topic {}",
                       quote(topic));
    }
    return found - writers_.begin();
  }

  AtomicCommit::Verdict submit(GroupProgress progress) {
    require_settled();
    for (std::size_t index = 0; index < flushes_.size(); ++index) {
      if (flushes_[index]) flushes_[index]->pack(*pool_, writers_[index].topic.partitions());
      routers_[index].move_on();
    }
    const auto flushes = flushes_;
    abort();
    unsettled_ = std::move(progress);
    const auto stays = [](const GroupProgress::Step& step) { return step.from == step.to; };
    if (std::ranges::all_of(unsettled_->steps, stays) &&
        std::ranges::count(flushes, nullptr) == std::ssize(flushes))
      return {};
    return client_->loop().await<AtomicCommit::Verdict>(
        [&](const auto& done) { engine_->commit(flushes, *unsettled_, done); });
  }

  std::shared_ptr<Client> client_;
  WriterOptions options_;
  std::shared_ptr<BufferPool> pool_;
  std::shared_ptr<AtomicCommit> engine_;
  // One of each for each topic.
  std::vector<producer::Registration> writers_;
  std::vector<producer::Router> routers_;
  std::vector<std::shared_ptr<producer::Flush>> flushes_;
  std::size_t bytes_ = 0;
  std::optional<GroupProgress> unsettled_;
  bool closed_ = false;
};

AtomicWriter::AtomicWriter(std::shared_ptr<Client> client, std::vector<KnownTopic> topics,
                           const WriterOptions& options)
    : impl_{std::make_unique<Impl>(std::move(client), options)} {
  impl_->open(std::move(topics));
}

AtomicWriter::AtomicWriter(AtomicWriter&& other) noexcept = default;
AtomicWriter& AtomicWriter::operator=(AtomicWriter&& other) noexcept = default;
AtomicWriter::~AtomicWriter() = default;

void AtomicWriter::write_record(std::string_view topic, const Record& record) {
  impl_->write(topic, record);
}
void AtomicWriter::commit(GroupProgress progress) { impl_->commit(std::move(progress)); }
void AtomicWriter::abort() { impl_->abort(); }
void AtomicWriter::close() { impl_->close(); }

}  // namespace runnel
