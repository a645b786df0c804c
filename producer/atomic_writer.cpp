#include <runnel/atomic_writer.h>

#include <algorithm>

#include "producer/engine/atomic_committer.h"
#include "producer/registering.h"
#include "stream/base/logging.h"
#include "stream/protocol/bookmarks.h"

namespace runnel {

using producer::AtomicCommitter;

class AtomicWriter::Impl {
 public:
  Impl(std::shared_ptr<Client> client, const WriterOptions& options)
      : client_{std::move(client)},
        segment_bytes_{options.segment_bytes},
        batch_{client_->loop(), options} {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    // If a commit is unsettled, the broker is most likely away, so its answer is not awaited.
    close_or_log("an atomic writer", [this] {
      if (unsettled_) return deregister_soon();
      close(no_timeout);
    });
    client_->loop().post([engine = std::move(engine_)] {});
  }

  void open(std::vector<KnownTopic> topics) {
    for (KnownTopic& topic : topics) {
      batch_.add_topic(topic.info);
      writers_.push_back(producer::register_writer(*client_, std::move(topic)));
    }
    client_->loop().run([this] {
      engine_ = AtomicCommitter::start(client_->connection(), writers_, segment_bytes_);
    });
  }

  void write(std::string_view topic, const Record& record) {
    require_settled();
    engine_->pass_on_alterations(batch_);
    batch_.write(index_of(topic), record);
  }

  std::string bookmark(std::string_view name) {
    require_bookmarks();
    const auto found = client_->request<wire::TagsT>(bookmark_request(writers_[0].topic.key, name));
    return known_bookmarks_[std::string{name}] = bookmark_in(found);
  }

  void set_bookmark(std::string_view name, std::string_view value) {
    require_bookmarks();
    if (name.size() + value.size() > 4_KiB || (new_bookmarks_.size() >= max_bookmarks_per_commit &&
                                               !new_bookmarks_.contains(std::string{name})))
      throw Error{ErrorCode::limit_exceeded, "a commit has at most 1,000 bookmarks, of 4 KiB each"};
    new_bookmarks_[std::string{name}] = value;
  }

  void begin_commit(GroupProgress progress, Task when_ready) {
    if (begun_.valid()) throw Error{ErrorCode::invalid_argument, "a commit has been begun already"};
    const Start start = starter(std::move(progress));
    const auto verdict = std::make_shared<std::promise<AtomicCommitter::Verdict>>();
    begun_ = verdict->get_future();
    client_->loop().post([start, verdict, when_ready = std::move(when_ready)] {
      start([verdict, when_ready](const AtomicCommitter::Verdict& given) {
        verdict->set_value(given);
        if (when_ready) when_ready();
      });
    });
  }

  void commit(GroupProgress progress) {
    const auto verdict =
        begun_.valid()
            ? begun_.get()
            : client_->loop().await<AtomicCommitter::Verdict>(starter(std::move(progress)));
    if (!verdict.is_pending()) {
      settle_bookmarks(!verdict.failure);
      const auto settle = std::exchange(unsettled_, std::nullopt).value().settle;
      if (settle) settle(!verdict.failure);
    }
    if (verdict.failure) throw Error{*verdict.failure};
  }

  void abort() {
    require_settled();
    batch_.clear();
    new_bookmarks_.clear();
  }

  void close(Duration timeout) {
    if (std::exchange(closed_, true)) return;
    const Instant deadline = deadline_after(timeout);
    try {
      if (engine_) {
        client_->loop().await<void>(
            [engine = engine_](const auto& done) { engine->finish([done] { done({}); }); },
            deadline);
      }
      for (const auto& writer : writers_)
        client_->request(writer.farewell(unsettled_.has_value()), deadline);
    } catch (const Error&) {
      deregister_soon();
      throw;
    }
  }

 private:
  using Start = std::function<void(const AtomicCommitter::Done&)>;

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

  void require_bookmarks() const {
    require_settled();
    if (writers_.size() != 1)
      throw Error{ErrorCode::invalid_argument, "only an atomic writer of one topic has bookmarks"};
  }

  void settle_bookmarks(bool are_stored) {
    for (auto& [name, value] : std::exchange(new_bookmarks_, {})) {
      if (are_stored) known_bookmarks_[name] = std::move(value);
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

  /// What to run on the loop for the commit that is unsettled, or else for a new one.
  Start starter(GroupProgress progress) {
    if (unsettled_) return [engine = engine_](const auto& done) { engine->retry(done); };
    require_settled();
    unsettled_ = std::move(progress);
    const auto stays = [](const GroupProgress::Step& step) { return step.from == step.to; };
    if (batch_.empty() && new_bookmarks_.empty() && std::ranges::all_of(unsettled_->steps, stays))
      return [](const auto& done) { done({}); };
    std::vector<wire::TagT> tags;
    tags.reserve(new_bookmarks_.size());
    for (const auto& [name, value] : new_bookmarks_)
      tags.push_back(bookmark_tag(name, value, known_bookmarks_[name]));
    return [engine = engine_, flushes = batch_.take(), progress = *unsettled_,
            tags](const auto& done) { engine->commit(flushes, progress, done, tags); };
  }

  std::shared_ptr<Client> client_;
  std::optional<std::uint64_t> segment_bytes_;
  producer::AtomicBatch batch_;
  std::shared_ptr<AtomicCommitter> engine_;
  std::vector<producer::WriterIdentity> writers_;
  std::optional<GroupProgress> unsettled_;
  std::map<std::string, std::string> known_bookmarks_;
  std::map<std::string, std::string> new_bookmarks_;
  std::future<AtomicCommitter::Verdict> begun_;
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
void AtomicWriter::begin_commit(GroupProgress progress, std::function<void()> when_ready) {
  impl_->begin_commit(std::move(progress), std::move(when_ready));
}
void AtomicWriter::abort() { impl_->abort(); }
void AtomicWriter::close(std::chrono::nanoseconds timeout) { impl_->close(timeout); }

std::string AtomicWriter::bookmark(std::string_view name) { return impl_->bookmark(name); }

void AtomicWriter::set_bookmark(std::string_view name, std::string_view value) {
  impl_->set_bookmark(name, value);
}

}  // namespace runnel
