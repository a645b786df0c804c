#include <runnel/atomic_writer.h>

#include <algorithm>

#include "producer/engine/atomic_batch.h"
#include "producer/engine/atomic_commit.h"
#include "producer/registering.h"
#include "stream/base/logging.h"

namespace runnel {

using producer::AtomicCommit;

class AtomicWriter::Impl {
 public:
  Impl(std::shared_ptr<Client> client, const WriterOptions& options)
      : client_{std::move(client)},
        segment_bytes_{options.segment_bytes},
        batch_{client_->loop(), options} {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    // With a commit unsettled the broker is most likely away.
    close_or_log("an atomic writer", [this] { unsettled_ ? deregister_soon() : close(); });
    client_->loop().post([engine = std::move(engine_)] {});
  }

  void open(std::vector<KnownTopic> topics) {
    for (KnownTopic& topic : topics) {
      batch_.add_topic(topic.info);
      writers_.push_back(producer::register_writer(*client_, std::move(topic)));
    }
    client_->loop().run(
        [this] { engine_ = AtomicCommit::start(client_->connection(), writers_, segment_bytes_); });
  }

  void write(std::string_view topic, const Record& record) {
    require_settled();
    engine_->pass_on_alterations(batch_);
    batch_.write(index_of(topic), record);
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
    batch_.clear();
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
    unsettled_ = std::move(progress);
    const auto stays = [](const GroupProgress::Step& step) { return step.from == step.to; };
    if (batch_.empty() && std::ranges::all_of(unsettled_->steps, stays)) return {};
    const auto flushes = batch_.take();
    return client_->loop().await<AtomicCommit::Verdict>(
        [&](const auto& done) { engine_->commit(flushes, *unsettled_, done); });
  }

  std::shared_ptr<Client> client_;
  std::optional<std::uint64_t> segment_bytes_;
  producer::AtomicBatch batch_;
  std::shared_ptr<AtomicCommit> engine_;
  std::vector<producer::WriterIdentity> writers_;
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
