#include "tests/sim/machine.h"

#include <runnel/log.h>

#include <iostream>

#include "stream/protocol/credentials.h"
#include "tests/sim/sim_disk.h"

namespace runnel::sim {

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

void Process::connect(const Address& /*address*/,
                      std::function<void(Result<std::shared_ptr<Socket>>)> done) {
  machine_.network.connect(life, done);
}

Address Process::listen(const Address& address,
                        std::function<void(std::shared_ptr<Socket>)> on_accept) {
  machine_.network.listen(life, std::move(on_accept));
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

ClientProcess::ClientProcess(Machine& machine, bool relayed, const std::string& token)
    : Process{machine, relayed},
      connection{*this,
                 {"localhost", 1},
                 {.reconnect_timeout = 2s,
                  .access = relayed ? Access::relayed : Access::direct,
                  .token = relayed && !token.empty() ? token : std::string{token_file}}} {}

Machine::Machine(std::uint64_t seed) {
  chance().seed(seed);
  // A Violation names the seed, which an abort would not.
  ::unsetenv("RUNNEL_ABORT_ON_BUG");  // NOLINT(concurrency-mt-unsafe): there is one thread.
  const bool verbose = ::secure_getenv("RUNNEL_SIM_LOG") != nullptr;
  set_log_handler([this, verbose](LogLevel, std::string_view message) {
    if (message.starts_with(bug_prefix)) bug_ = message;
    if (verbose) std::cerr << scheduler.now() / 1ms << " ms: " << message << '\n';
  });
  Process installer{*this};
  installer.disk().make_directory("/data");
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

MaybeError Machine::start_broker() {
  settle();
  broker_.reset();
  broker_ = std::make_unique<BrokerProcess>(*this);
  try {
    const broker::Config config{"/data",
                                "/data",
                                std::string{token_file},
                                std::string{run_id_file},
                                witness_.get(),
                                session_timeout,
                                100,
                                100,
                                100,
                                mount_for_sqlite(storage, broker_->life),
                                shared_file_system,
                                thresholds,
                                topic_defaults,
                                auto_create,
                                max_bytes};
    broker::CommitLoop& core =
        broker_->core.emplace(config, *broker_, broker_->relay.emplace(config, *broker_));
    broker_->listen({},
                    [&core](std::shared_ptr<Socket> socket) { core.accept(std::move(socket)); });
    return std::nullopt;
  } catch (const Error& error) {
    kill(*broker_->life);
    return error;
  }
}

MaybeError Machine::stop_broker() {
  MaybeError failure;
  try {
    broker_->core->stop();
  } catch (const Error& error) {
    failure = error;
  }
  kill(*broker_->life);
  return failure;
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
  if (std::exchange(power_is_off_, false)) witness_ = std::make_unique<broker::Witness>();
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
