#pragma once

#include "broker/commit_loop.h"
#include "broker/net/relay.h"
#include "stream/protocol/connection.h"
#include "tests/sim/network.h"
#include "tests/sim/sim_journal.h"
#include "tests/sim/sim_memory.h"
#include "tests/sim/sim_objects.h"
#include "tests/sim/storage.h"

namespace runnel::sim {

class Machine;

/// A promise was broken.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void violate(fmt::format_string<Args...> text, Args&&... args) {
  throw Violation{fmt::format(text, std::forward<Args>(args)...)};
}

template <class... Args>
void expect(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) violate(otherwise, std::forward<Args>(args)...);
}

/// A simulated process, which is the event loop of the real code that runs in it.
class Process : public EventLoop {
 public:
  /// One that is `remote` lives through the machine's power losses, and must not use its disk.
  explicit Process(Machine& machine, bool remote = false);
  ~Process() override { life->alive = false; }

  [[nodiscard]] Instant now() const override;
  [[nodiscard]] Timestamp wall_time() const override;
  void post(Task task) override { after({}, std::move(task)); }
  void lend_thread(Task task, Lending /*lending*/) override {
    one_in(4) ? post(std::move(task)) : task();
  }
  void after(Duration delay, Task task) override;
  std::unique_ptr<Timer> make_timer(Task task) override;
  void offload(Task work, Task done) override {
    after(up_to(one_in(20) ? 50ms : 1ms), [this, work = std::move(work), done = std::move(done)] {
      work();
      after(up_to(1ms), done);
    });
  }
  void connect(const Address& address,
               std::function<void(Result<std::shared_ptr<Socket>>)> done) override;
  Address listen(const Address& address,
                 std::function<void(std::shared_ptr<Socket>)> on_accept) override;
  std::shared_ptr<Socket> adopt(int /*descriptor*/, bool /*ipv6*/) override {
    violate("a simulated socket has no descriptor");
  }
  Disk& disk() override { return *disk_; }
  std::shared_ptr<SharedMemory> make_shared_memory(std::size_t bytes) override;
  bool ask_for_view(const std::filesystem::path& path, ViewDone done) override;

  const Owner life = std::make_shared<Life>();

 private:
  Machine& machine_;
  std::unique_ptr<Disk> disk_;
};

class ClientProcess : public Process {
 public:
  /// It is relayed or not, as the machine chooses. If so, it has `relayed_token`, unless that is
  /// empty.
  explicit ClientProcess(Machine& machine);
  ClientProcess(Machine& machine, const std::string& token_of_a_user);
  struct AsAdministrator {};
  ClientProcess(Machine& machine, AsAdministrator);
  /// It has direct access, and knows only this broker's address.
  struct BesideBroker {
    std::size_t broker;
  };
  ClientProcess(Machine& machine, BesideBroker place);
  Connection connection;

 private:
  ClientProcess(Machine& machine, bool relayed, const std::string& token,
                std::vector<Address> brokers = {});
};

class Machine {
 public:
  static constexpr Duration session_timeout = 2s;

  explicit Machine(std::uint64_t seed);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  /// Starts each that does not run. Returns why one did not start, if one did not.
  Result<> start_broker();
  /// The brokers that start from now on have one more migration.
  void release_new_version();
  /// Whether all do.
  [[nodiscard]] bool broker_runs() const;
  /// These two mostly take the one that leads.
  Life& broker_life() { return *some_broker().life; }
  Result<> stop_broker();
  void kill_brokers();
  /// Kills a broker, whose catalog is then gone.
  void lose_catalog();
  [[nodiscard]] bool has_leader() const;
  /// Null unless this broker runs and believes that it leads.
  [[nodiscard]] Owner life_if_leading(std::size_t broker) const;
  [[nodiscard]] Duration longest_pause_of_a_broker() const;
  [[nodiscard]] std::string catalog_directory(std::size_t broker) const;
  [[nodiscard]] std::size_t brokers() const { return uses_journal ? 2 : 1; }

  std::shared_ptr<broker::ColdStore> cold_store_for(const Owner& process);

  /// Any of these may be called from inside an operation, which then fails for the dead.
  void kill(Life& life);
  void lose_power();
  /// The volume goes away and is mounted again: as a power loss, but the machine stays up.
  void lose_volume();

  /// Returns whether `done` came to hold within `patience`.
  bool run_until(const std::function<bool()>& done, Duration patience = 120s);
  void run_for(Duration time) {
    run_until([] { return false; }, time);
  }

  /// Makes one request, and runs the machine until it is answered.
  template <class Reply, class Request>
  Result<Reply> request(ClientProcess& client, Request message) {
    const auto answer = std::make_shared<std::optional<Result<Reply>>>();
    client.connection.call<Reply>(std::move(message),
                                  [answer](Result<Reply> result) { *answer = std::move(result); });
    run_until([&] { return *answer || !client.life->alive; });
    return *answer ? std::move(**answer)
                   : tl::unexpected{
                         Error{ErrorCode::broker_unavailable, "no answer", Outcome::unknown}};
  }
  /// The same from a new client.
  template <class Reply = wire::DoneT, class Request>
  Result<Reply> request(Request message) {
    ClientProcess client{*this, ClientProcess::AsAdministrator{}};
    Result<Reply> answer = request<Reply>(client, std::move(message));
    kill(*client.life);
    return answer;
  }
  Result<wire::TopicStateT> create_topic(const std::string& name, const TopicSettings& settings);

  Scheduler scheduler;
  Storage storage;
  Network network{scheduler};
  HostMemory memory{scheduler, storage};
  JournalServer journal{scheduler};
  ObjectServer s3{scheduler};
  /// 0 if the brokers have no cold store.
  std::uint64_t cold_cache_bytes = 0;
  /// Then clients know two addresses, and the catalog is apart from the segments.
  bool plans_journal = false;
  std::vector<std::string> later_migrations;
  bool uses_journal = false;
  bool shared_file_system = false;
  broker::Thresholds thresholds;
  IoThresholds io_thresholds;
  // For the broker's next start.
  TopicSettings topic_defaults;
  bool auto_create = true;
  std::uint64_t max_bytes = 0;
  /// Says whether a new client is on another host, and so is relayed.
  std::function<bool()> relays = [] { return false; };
  std::string relayed_token;

 private:
  friend class Process;
  struct BrokerProcess : Process {
    using Process::Process;
    ~BrokerProcess() override { life->alive = false; }
    std::optional<broker::Relay> relay;
    std::optional<broker::CommitLoop> core;
    bool leads = false;
  };
  Result<> start(std::size_t index);
  BrokerProcess& some_broker();
  void settle();

  std::vector<std::weak_ptr<Life>> lives_;
  using Witnesses = std::array<broker::Witness, 2>;
  std::unique_ptr<Witnesses> witnesses_ = std::make_unique<Witnesses>();
  std::array<std::unique_ptr<BrokerProcess>, 2> brokers_;
  std::optional<std::string> bug_;
  bool power_is_off_ = false;
  bool cache_is_lost_ = false;
  bool someone_died_ = false;
};

}  // namespace runnel::sim
