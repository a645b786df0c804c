#include "tests/sim/kafka_host.h"

#include "gateway/kafka/server.h"
#include "stream/base/logging.h"
#include "stream/base/rare_path.h"
#include "tests/sim/sim_acceptor.h"

namespace runnel::sim {

KafkaHost::KafkaHost(World& home, const KafkaSetup& setup, std::size_t broker)
    : Actor{home, BesideBroker{broker}}, setup_{setup}, broker_{broker} {
  if (one_in(2)) thresholds.idle_writer_time = up_to(2s);
}

KafkaHost::~KafkaHost() = default;

void KafkaHost::surprise() {
  if (!server_ || !one_in(2)) return;
  world.excuse({ErrorCode::broker_unavailable});
  stop();
}

bool KafkaHost::act() {
  const Owner leader = world.machine.life_if_leading(broker_);
  if (!served_) {
    served_ = leader;
    if (served_) tasks_.spawn(serve());
  } else if (!served_->alive && setup_.shares_its_brokers_process) {
    exit();
  } else if (!leader && world.machine.uses_journal) {
    stop();
  }
  return false;
}

Async<> KafkaHost::serve() {
  try {
    const wire::PingT ping;
    co_await async::call(connection, ping);
  } catch (const Error& error) {
    exit(error);
    co_return;
  }
  kafka::Settings settings;
  settings.options = {
      .listen = "127.0.0.1:0",
      .anonymous_user = std::string{setup_.takes_anonymous_clients ? admin_name : ""},
      .has_standbys = world.machine.plans_journal};
  if (setup_.is_short_of_memory) {
    // The largest batch must still fit.
    settings.memory_bytes = 48_KiB + below(48_KiB);
    settings.upload_bytes = 4_KiB + below(12_KiB);
  }
  log(LogLevel::info, "the Kafka gateway of broker {} starts", broker_);
  if (broker_ > 0) rare_path<"simulation: Kafka is served by the second broker">();
  server_ = std::make_unique<kafka::Server>(
      connection, settings, open_acceptors(world.machine, *this, KafkaSetup::port_of(broker_)),
      std::nullopt);
  co_await until_stopped_.sleep_until(Instant::max());

  log(LogLevel::info, "the Kafka gateway of broker {} stops", broker_);
  after(60s, [] { violate("a Kafka gateway does not stop"); });
  try {
    co_await server_->close();
    rare_path<"simulation: a Kafka gateway stops in an orderly way">();
  } catch (const Error& error) {
    note(error);
  }
  exit();
}

}  // namespace runnel::sim
