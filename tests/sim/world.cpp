#include "tests/sim/world.h"

namespace runnel::sim {

History& World::history_of(const Uuid& topic) {
  for (History& history : topics) {
    if (history.topic.info.id == topic) return history;
  }
  violate("topic {} has records, and nobody has written to it", topic.to_string());
}

std::vector<History*> World::living_topics() {
  std::vector<History*> living;
  for (History& history : topics) {
    if (!history.doomed) living.push_back(&history);
  }
  return living;
}

void World::put_unsynced_at_risk() {
  for (History& history : topics) history.put_unsynced_at_risk();
}

void World::excuse(std::initializer_list<ErrorCode> codes) {
  for (const ErrorCode code : codes) excused_until_[code] = Duration::max();
}

void World::end_excuses() {
  // A client may be paused for three session time-outs, and then try to reconnect.
  const Duration grace = 5 * Machine::session_timeout;
  for (auto& [code, until] : excused_until_)
    until = std::min(until, machine.scheduler.now() + grace);
}

bool World::explains(const Error& error) const {
  if (always_excused.contains(error.code())) return true;
  if (has_exclusive_writers &&
      (error.code() == ErrorCode::fenced ||
       (error.code() == ErrorCode::conflict &&
        std::string_view{error.what()}.find("exclusive") != std::string::npos)))
    return true;
  const auto found = excused_until_.find(error.code());
  return found != excused_until_.end() && machine.scheduler.now() <= found->second;
}

}  // namespace runnel::sim
