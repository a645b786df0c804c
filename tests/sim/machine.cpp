#include "tests/sim/machine.h"

#include <runnel/log.h>

#include <iostream>

#include "stream/protocol/credentials.h"
#include "tests/sim/sim_disk.h"

namespace runnel::sim {
namespace {

Address address_of(std::size_t broker) {
  return {"localhost", static_cast<std::uint16_t>(1 + broker)};
}

std::vector<Address> broker_addresses(const Machine& machine) {
  if (!machine.plans_journal) return {address_of(0)};
  const std::size_t first = below(2);
  return {address_of(first), address_of(1 - first)};
}

// A gateway logs an exception that none of its handlers has expected, and goes on.
bool reports_a_bug(std::string_view message) {
  return message.starts_with(bug_prefix) || message.starts_with("a task of the gateway failed");
}

class SimulatedTimer final : public Timer {
 public:
  SimulatedTimer(EventLoop& loop, Task task) : loop_{loop}, task_{std::move(task)} {}

  void set(Instant time) override {
    pending_ = std::make_shared<Task>(task_);
    loop_.after(std::max(time, loop_.now()) - loop_.now(), [weak = std::weak_ptr{pending_}] {
      if (const auto task = weak.lock()) (*task)();
    });
  }

 private:
  EventLoop& loop_;
  const Task task_;
  std::shared_ptr<Task> pending_;
};

}  // namespace

Process::Process(Machine& machine, bool remote)
    : machine_{machine}, disk_{make_disk(machine.scheduler, machine.storage, life)} {
  thresholds = machine.io_thresholds;
  std::erase_if(machine.lives_, [](const auto& old) { return old.expired(); });
  if (!remote) machine.lives_.push_back(life);
}

Instant Process::now() const { return Instant{machine_.scheduler.now()}; }

Timestamp Process::wall_time() const {
  return Timestamp{std::chrono::years{60} + machine_.scheduler.now() +
                   machine_.scheduler.clock_error};
}

void Process::after(Duration delay, Task task) {
  machine_.scheduler.at(life, delay, std::move(task));
}

std::unique_ptr<Timer> Process::make_timer(Task task) {
  return std::make_unique<SimulatedTimer>(*this, std::move(task));
}

void Process::connect(const Address& address,
                      std::function<void(Result<std::shared_ptr<Socket>>)> done) {
  machine_.network.connect(life, address.port, done);
}

Address Process::listen(const Address& address,
                        std::function<void(std::shared_ptr<Socket>)> on_accept) {
  machine_.network.listen(life, address.port, std::move(on_accept));
  return address;
}

std::shared_ptr<SharedMemory> Process::make_shared_memory(std::size_t bytes) {
  return machine_.memory.make(life, bytes);
}

bool Process::ask_for_view(const std::filesystem::path& path, ViewDone done) {
  return machine_.memory.ask(life, path, done);
}

ClientProcess::ClientProcess(Machine& machine)
    : ClientProcess{machine, machine.relays(), machine.relayed_token} {}
ClientProcess::ClientProcess(Machine& machine, const std::string& token_of_a_user)
    : ClientProcess{machine, true, token_of_a_user} {}
ClientProcess::ClientProcess(Machine& machine, AsAdministrator)
    : ClientProcess{machine, machine.relays(), ""} {}
ClientProcess::ClientProcess(Machine& machine, BesideBroker place)
    : ClientProcess{machine, false, "", {address_of(place.broker)}} {}

ClientProcess::ClientProcess(Machine& machine, bool relayed, const std::string& token,
                             std::vector<Address> brokers)
    : Process{machine, relayed},
      connection{*this,
                 brokers.empty() ? broker_addresses(machine) : std::move(brokers),
                 {.reconnect_timeout = 2s,
                  .access = relayed ? Access::relayed : Access::direct,
                  .token = relayed && !token.empty() ? token : std::string{token_file}}} {}

Machine::Machine(std::uint64_t seed) {
  chance().seed(seed);
  // A Violation names the seed, which an abort would not.
  ::unsetenv("RUNNEL_ABORT_ON_BUG");  // NOLINT(concurrency-mt-unsafe): there is one thread.
  const bool verbose = ::secure_getenv("RUNNEL_SIM_LOG") != nullptr;
  set_log_handler([this, verbose](LogLevel, std::string_view message) {
    if (reports_a_bug(message)) bug_ = message;
    if (verbose) std::cerr << scheduler.now() / 1ms << " ms: " << message << '\n';
  });
  Process installer{*this};
  for (const char* path : {"/data", "/catalog0", "/catalog1"})
    installer.disk().make_directory(path);
  for (const std::string_view name : {token_file, run_id_file}) {
    const std::string path = "/data/" + std::string{name};
    const auto file = installer.disk().create(path);
    storage.write(*installer.life, *storage.find(path), 0, name);
    file->sync_now();
  }
  installer.disk().sync_directory("/data");
  installer.disk().sync_directory("");
}

Machine::~Machine() {
  set_log_handler([](LogLevel, std::string_view) {});
}

std::string Machine::catalog_directory(std::size_t broker) const {
  return plans_journal ? fmt::format("/catalog{}", broker) : "/data";
}

bool Machine::broker_runs() const {
  return std::ranges::all_of(std::span{brokers_}.first(brokers()),
                             [](const auto& broker) { return broker && broker->life->alive; });
}

bool Machine::has_leader() const {
  return std::ranges::any_of(
      brokers_, [](const auto& broker) { return broker && broker->life->alive && broker->leads; });
}

Owner Machine::life_if_leading(std::size_t broker) const {
  const auto& process = brokers_.at(broker);
  return process && process->life->alive && process->leads ? process->life : nullptr;
}

Duration Machine::longest_pause_of_a_broker() const {
  Duration longest{};
  for (const auto& broker : brokers_) {
    if (broker) longest = std::max(longest, broker->life->paused_until - scheduler.now());
  }
  return longest;
}

Machine::BrokerProcess& Machine::some_broker() {
  if (!brokers_[1]) return *brokers_[0];
  const bool second_leads = brokers_[1]->life->alive && brokers_[1]->leads;
  return *brokers_.at(second_leads != one_in(4) ? 1 : 0);
}

std::shared_ptr<broker::ColdStore> Machine::cold_store_for(const Owner& process) {
  if (cold_cache_bytes == 0) return nullptr;
  return std::make_shared<broker::ColdStore>(
      s3.client_for(process),
      broker::ColdStore::Settings{"s3://bucket", 1, false, cold_cache_bytes});
}

// The new column makes each row of a topic wider, so a copy that lacks the step cannot follow.
void Machine::release_new_version() {
  later_migrations.push_back(
      fmt::format("ALTER TABLE topics ADD COLUMN later_{0} DEFAULT {0};"
                  "CREATE TABLE later_{0}(key INTEGER PRIMARY KEY, floor_flush);"
                  "INSERT INTO later_{0} SELECT key, floor_flush FROM topics;",
                  later_migrations.size()));
}

Result<> Machine::start_broker() {
  settle();
  if (!uses_journal) return start(0);
  Result<> result;
  const std::size_t first = below(2);
  for (const std::size_t index : {first, 1 - first}) {
    if (brokers_.at(index) && brokers_.at(index)->life->alive) continue;
    if (Result<> started = start(index); !started) result = std::move(started);
  }
  return result;
}

Result<> Machine::start(std::size_t index) {
  settle();
  brokers_.at(index).reset();
  BrokerProcess& process = *(brokers_.at(index) = std::make_unique<BrokerProcess>(*this));
  try {
    const broker::Config config{
        .data_directory = "/data",
        .catalog_directory = catalog_directory(index),
        .token = std::string{token_file},
        .run_id = std::string{run_id_file},
        .witness = &witnesses_->at(index),
        .session_timeout = session_timeout,
        .max_topics = 100,
        .max_groups = 100,
        .max_connections = 100,
        .sqlite_vfs = mount_for_sqlite(storage, process.life, index),
        .shared_file_system = shared_file_system,
        .thresholds = thresholds,
        .topic_defaults = topic_defaults,
        .auto_create = auto_create,
        .max_bytes = max_bytes,
        .cold = cold_store_for(process.life),
        .later_migrations = later_migrations,
        .journal = uses_journal ? journal.client_for(process.life) : nullptr,
        .has_the_catalog = index == 0,
        .report_standing = [&process](const Standing& now) { process.leads = now.reason.empty(); }};
    broker::CommitLoop& core =
        process.core.emplace(config, process, process.relay.emplace(config, process));
    process.listen(address_of(index),
                   [&core](std::shared_ptr<Socket> socket) { core.accept(std::move(socket)); });
    process.leads = !uses_journal;
    if (uses_journal) core.stand_by();
    return {};
  } catch (const Error& error) {
    kill(*process.life);
    return tl::unexpected{error};
  }
}

Result<> Machine::stop_broker() {
  BrokerProcess& process = some_broker();
  Result<> stopped;
  try {
    process.core.value().stop();
  } catch (const Error& error) {
    stopped = tl::unexpected{error};
  }
  kill(*process.life);
  return stopped;
}

void Machine::kill_brokers() {
  for (const auto& broker : brokers_) {
    if (broker) kill(*broker->life);
  }
}

void Machine::lose_catalog() {
  // Until the journal is there, the first broker's is the only one.
  if (!uses_journal || !has_leader()) return;
  BrokerProcess& process = some_broker();
  kill(*process.life);
  const std::string directory = catalog_directory(&process == brokers_[0].get() ? 0 : 1);
  storage.wipe(directory);
}

void Machine::kill(Life& life) {
  life.alive = false;
  someone_died_ = true;
}

void Machine::lose_power() {
  power_is_off_ = true;
  lose_volume();
}

void Machine::lose_volume() {
  for (const auto& weak : lives_) {
    if (const auto life = weak.lock()) kill(*life);
  }
  cache_is_lost_ = true;
}

void Machine::settle() {
  if (std::exchange(someone_died_, false)) network.close_orphans();
  if (std::exchange(cache_is_lost_, false)) storage.lose_power();
  if (std::exchange(power_is_off_, false)) witnesses_ = std::make_unique<Witnesses>();
  if (bug_) throw Violation{*std::exchange(bug_, std::nullopt)};
}

bool Machine::run_until(const std::function<bool()>& done, Duration patience) {
  const Duration limit = scheduler.now() + patience;
  for (settle(); !done(); settle()) {
    if (scheduler.now() >= limit) return false;
    scheduler.step(limit);
  }
  return true;
}

Result<wire::TopicStateT> Machine::create_topic(const std::string& name,
                                                const TopicSettings& settings) {
  wire::CreateTopicT message;
  message.name = name;
  message.settings = to_wire(settings);
  return request<wire::TopicStateT>(std::move(message));
}

}  // namespace runnel::sim
