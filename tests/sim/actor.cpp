#include "tests/sim/actor.h"

#include "stream/base/logging.h"

namespace runnel::sim {

Actor::Actor(World& home) : ClientProcess{home.machine}, world{home} {
  post([this] { turn(); });
}

Actor::Actor(World& home, AsAdministrator)
    : ClientProcess{home.machine, AsAdministrator{}}, world{home} {
  post([this] { turn(); });
}

Actor::Actor(World& home, BesideBroker place) : ClientProcess{home.machine, place}, world{home} {
  post([this] { turn(); });
}

Actor::Actor(World& home, OnAnotherHost)
    : ClientProcess{home.machine, home.machine.relayed_token}, world{home} {
  post([this] { turn(); });
}

void Actor::turn() {
  bool busy = false;
  try {
    busy = act();
  } catch (const Error& error) {
    note(error);
  }
  after(up_to(busy ? 6ms : 120ms), [this] { turn(); });
}

void Actor::note(const Error& error) {
  log(LogLevel::info, "a client got: {}", error.what());
  expect(!alive() || expects(error) || world.explains(error),
         "a client got an error that no fault explains: {}", error.what());
  errors.push_back(error);
}

void Actor::exit(const Error& error) {
  post([this, error] {
    note(error);
    exit();
  });
}

void Actor::register_writer(const KnownTopic& topic,
                            const std::function<void(const producer::WriterIdentity&)>& then,
                            const WriterOptions& options) {
  const producer::WriterIdentity identity{topic};
  connection.call(identity.registration(options),
                  [this, identity, then](const Result<wire::DoneT>& answer) {
                    if (!answer) return exit(answer.error());
                    then(identity);
                  });
}

}  // namespace runnel::sim
