#include "tests/sim/sim_journal.h"

#include "stream/base/rare_path.h"

namespace runnel::sim {

class JournalServer::Client final : public broker::Journal,
                                    public std::enable_shared_from_this<Client> {
 public:
  Client(JournalServer& server, Owner life) : server_{server}, life_{std::move(life)} {}

  std::optional<std::string> id() override {
    is_connected_ = true;
    promotions_ = server_.promotions_;
    return call([this] { return tables_.id; });
  }

  Excerpt read(std::uint64_t position, std::size_t most) override {
    return call([&] {
      std::vector<Entry> found;
      const std::uint64_t oldest = tables_.entries.front().position;
      for (std::size_t at = std::max(position, oldest) - oldest;
           at < tables_.entries.size() && found.size() < most; ++at)
        found.push_back(tables_.entries[at]);
      if (!found.empty() && found[0].position == position) found[0].changes.clear();
      return Excerpt{tables_.version, std::move(found), server_.has_replica_};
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

  void create(const std::string& id, std::uint32_t version) override {
    change([&] {
      if (tables_.id) throw away();
      tables_.version = version;
      tables_.entries.emplace_back();
      return tables_.id = id;
    });
  }

  void destroy() override { throw away(); }

  Term raise_epoch() override {
    return change([this] {
      Term term{++tables_.epoch, tables_.entries.back().position, tables_.snapshot};
      for (const Entry& entry : tables_.entries) {
        if (entry.position > term.snapshot)
          term.backlog_bytes += entry.changes.size() + entry_overhead_bytes;
      }
      return term;
    });
  }

  bool is_current(std::uint64_t epoch) override {
    return call([&] { return epoch == tables_.epoch; });
  }

  bool append(std::uint64_t epoch, const Entry& entry) override {
    return append_migration(epoch, entry, 0);
  }

  bool append_migration(std::uint64_t epoch, const Entry& entry, std::uint32_t version) override {
    return change_now_or_late([&tables = tables_, epoch, entry, version] {
      if (epoch != tables.epoch || entry.position != tables.entries.back().position + 1)
        return false;
      tables.entries.push_back(entry);
      tables.version = std::max(tables.version, version);
      return true;
    });
  }

  bool note_snapshot(std::uint64_t epoch, std::uint64_t position) override {
    return change([&] {
      if (epoch == tables_.epoch) tables_.snapshot = position;
      return epoch == tables_.epoch;
    });
  }

  std::size_t trim(std::uint64_t position, std::size_t most) override {
    return change([&] {
      std::size_t count = 0;
      for (; count < most && tables_.entries.front().position < position; ++count)
        tables_.entries.pop_front();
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
      for (const Task& late : std::exchange(server_.late_, {})) late();
    }
    const bool is_failing = server_.fails && server_.fails(*life_);
    if (!life_->alive || promotions_ != server_.promotions_ || (is_failing && one_in(2)))
      is_connected_ = false;
    if (!is_connected_) throw away();
    last_heard_ = server_.scheduler_.now();
    auto result = statement();
    if (!is_failing) return result;
    is_connected_ = false;
    throw away();
  }

  template <class Statement>
  std::invoke_result_t<Statement> change(const Statement& statement) {
    auto result = call(statement);
    if (!server_.stalled_replica_) return result;
    is_connected_ = false;
    throw away();
  }

  bool change_now_or_late(const std::function<bool()>& statement) {
    const bool was_sent = is_connected_ && life_->alive && promotions_ == server_.promotions_;
    try {
      return change(statement);
    } catch (const Error&) {
      if (was_sent) server_.late_.emplace_back(statement);
      throw;
    }
  }

  JournalServer& server_;
  Tables& tables_ = server_.tables_;
  std::uint64_t promotions_ = 0;
  Owner life_;
  bool is_connected_ = false;
  Duration last_heard_{};
  Duration patience_{};
};

void JournalServer::stall_replica() {
  has_replica_ = true;
  if (!stalled_replica_) stalled_replica_ = tables_;
}

void JournalServer::promote_replica() {
  if (!stalled_replica_) return;
  if (tables_.id && stalled_replica_->id &&
      tables_.entries.back().position > stalled_replica_->entries.back().position)
    rare_path<"simulation: a promotion loses an entry">();
  tables_ = *std::exchange(stalled_replica_, std::nullopt);
  ++promotions_;
  late_.clear();
  drop_lock();
}

std::shared_ptr<broker::Journal> JournalServer::client_for(Owner broker) {
  return std::make_shared<Client>(*this, std::move(broker));
}

}  // namespace runnel::sim
