#include "tests/sim/twin.h"

#include "stream/protocol/credentials.h"
#include "tests/sim/sim_disk.h"

namespace runnel::sim {
namespace {

constexpr const char* twin_directory = "/twin";

Address twin_address() { return {"localhost", 3}; }

}  // namespace

Twin::Twin(Machine& machine) : machine_{machine} {
  const std::string original = "/data";
  Storage& storage = machine.storage;
  const Life copier;
  std::vector<std::string> paths = storage.paths_under(original);
  paths.insert(paths.begin(), original);
  std::vector<std::string> directories{""};
  for (const std::string& path : paths) {
    const Storage::Node from = storage.find(path);
    const std::string copy = twin_directory + path.substr(original.size());
    expect(storage.create(copier, copy, from->is_directory) == 0, "cannot copy {}", path);
    Inode& to = *storage.find(copy);
    to.durable = to.cached = from->cached;
    if (from->is_directory) directories.push_back(copy);
  }
  for (const std::string& directory : directories) storage.sync_directory(copier, directory);
}

void Twin::start() {
  machine_.run_for({});
  if (broker_ && broker_->life->alive) return;
  broker_.reset();
  Broker& process = *(broker_ = std::make_unique<Broker>(machine_));
  const broker::Config config{.data_directory = twin_directory,
                              .catalog_directory = twin_directory,
                              .token = std::string{token_file},
                              .run_id = std::string{run_id_file},
                              .witness = &process.witness,
                              .session_timeout = Machine::session_timeout,
                              .max_topics = 100,
                              .max_groups = 100,
                              .max_connections = 100,
                              .sqlite_vfs = mount_for_sqlite(machine_.storage, process.life, 1),
                              .thresholds = machine_.thresholds,
                              .cold = machine_.cold_store_for(process.life)};
  broker::CommitLoop& core =
      process.core.emplace(config, process, process.relay.emplace(config, process));
  process.listen(twin_address(),
                 [&core](std::shared_ptr<Socket> socket) { core.accept(std::move(socket)); });
}

void Twin::stop() {
  broker_->core.value().stop();
  kill();
}

void Twin::delete_topic(std::uint64_t key) {
  Process client{machine_, true};
  Connection connection{
      client, {twin_address()}, {.access = Access::relayed, .token = std::string{token_file}}};
  bool is_deleted = false;
  connection.call(wire::DeleteTopicT{.topic = key},
                  [&is_deleted](const auto& answer) { is_deleted = answer.has_value(); });
  const bool has_answered = machine_.run_until([&] { return is_deleted; });
  machine_.kill(*client.life);
  expect(has_answered, "a snapshot's broker does not delete a topic");
}

}  // namespace runnel::sim
