#include "tests/sim/sim_journal.h"

#include "stream/base/rare_path.h"

namespace runnel::sim {

class JournalServer::Client final : public broker::Journal,
                                    public std::enable_shared_from_this<Client> {
 public:
  Client(JournalServer& server, Owner life) : server_{server}, life_{std::move(life)} {}

  std::optional<std::string> id() override {
    is_connected_ = true;
    return call([this] { return server_.id_; });
  }

  std::vector<Entry> read(std::uint64_t position, std::size_t most) override {
    return call([&] {
      std::vector<Entry> found;
      const std::uint64_t oldest = server_.entries_.front().position;
      for (std::size_t at = std::max(position, oldest) - oldest;
           at < server_.entries_.size() && found.size() < most; ++at)
        found.push_back(server_.entries_[at]);
      if (!found.empty() && found[0].position == position) found[0].changes.clear();
      return found;
    });
  }

  bool try_to_lock(Duration patience) override {
    return call([&] {
      const auto holder = server_.holder_.lock();
      if (holder && holder.get() != this && !holder->has_lapsed()) return false;
      server_.holder_ = weak_from_this();
      patience_ = patience;
      return true;
    });
  }

  void set_patience(Duration patience) override {
    call([&] { return patience_ = patience; });
  }

  void disconnect() override {
    is_connected_ = false;
    if (server_.holder_.lock().get() == this) server_.drop_lock();
  }

  void create(const std::string& id) override {
    call([&] {
      if (server_.id_) throw away();
      server_.entries_.emplace_back();
      return server_.id_ = id;
    });
  }

  void destroy() override { throw away(); }

  Term raise_epoch() override {
    return call([this] {
      Term term{++server_.epoch_, server_.entries_.back().position, server_.snapshot_};
      for (const Entry& entry : server_.entries_) {
        if (entry.position > term.snapshot)
          term.backlog_bytes += entry.changes.size() + entry_overhead_bytes;
      }
      return term;
    });
  }

  bool is_current(std::uint64_t epoch) override {
    return call([&] { return epoch == server_.epoch_; });
  }

  bool append(std::uint64_t epoch, const Entry& entry) override {
    const auto insert = [&server = server_, epoch, entry] {
      const bool fits =
          epoch == server.epoch_ && entry.position == server.entries_.back().position + 1;
      if (fits) server.entries_.push_back(entry);
      return fits;
    };
    const bool was_sent = is_connected_ && life_->alive;
    try {
      return call(insert);
    } catch (const Error&) {
      if (was_sent) server_.late_.emplace_back(insert);
      throw;
    }
  }

  bool note_snapshot(std::uint64_t epoch, std::uint64_t position) override {
    return call([&] {
      if (epoch == server_.epoch_) server_.snapshot_ = position;
      return epoch == server_.epoch_;
    });
  }

  std::size_t trim(std::uint64_t position, std::size_t most) override {
    return call([&] {
      std::size_t count = 0;
      for (; count < most && server_.entries_.front().position < position; ++count)
        server_.entries_.pop_front();
      return count;
    });
  }

 private:
  static Error away() { return {ErrorCode::broker_unavailable, "cannot use the journal"}; }

  [[nodiscard]] bool has_lapsed() const {
    return !life_->alive || server_.scheduler_.now() > last_heard_ + patience_;
  }

  template <class Statement>
  std::invoke_result_t<Statement> call(const Statement& statement) {
    if (!server_.late_.empty() && one_in(4)) {
      rare_path<"simulation: an append arrives late">();
      for (const Task& append : std::exchange(server_.late_, {})) append();
    }
    const bool is_failing = server_.fails && server_.fails(*life_);
    if (!life_->alive || (is_failing && one_in(2))) is_connected_ = false;
    if (!is_connected_) throw away();
    last_heard_ = server_.scheduler_.now();
    auto result = statement();
    if (!is_failing) return result;
    is_connected_ = false;
    throw away();
  }

  JournalServer& server_;
  Owner life_;
  bool is_connected_ = false;
  Duration last_heard_{};
  Duration patience_{};
};

std::shared_ptr<broker::Journal> JournalServer::client_for(Owner broker) {
  return std::make_shared<Client>(*this, std::move(broker));
}

}  // namespace runnel::sim
