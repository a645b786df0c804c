#pragma once

#include "tests/sim/operator.h"
#include "tests/sim/queue_actor.h"
#include "tests/sim/shipper_actor.h"

namespace runnel::sim {

/// The clients of a world, which the seed picks. One that has ended is replaced by its like.
class Cast {
 public:
  /// Makes the topics too.
  Cast(World& world, Operator& topics);

  /// Starts those that are not running.
  void revive();
  [[nodiscard]] std::vector<Actor*> actors() const;
  /// The groups that are kept reading `topic`.
  [[nodiscard]] std::vector<std::string> groups_on(const History& topic) const;
  /// Checks what only one kind of client promises.
  void audit(bool at_rest) const;
  [[nodiscard]] bool has_emptied_its_queue() const;

 private:
  /// Null if there is nothing for it to work on.
  using Make = std::function<std::unique_ptr<Actor>()>;
  struct Role {
    Make make;
    std::unique_ptr<Actor> actor;
  };

  void add(std::uint64_t count, const Make& make);
  void add_group(const std::string& name);
  void add_copiers(Operator& topics);
  void add_queue(Operator& topics);
  void add_gateway(Operator& topics);
  void add_shippers(Operator& topics);
  void add_kafka(Operator& topics);
  /// So that the topic has records.
  void add_writer_of(History& topic);
  std::vector<History*> open_topics();
  std::unique_ptr<Actor> make_writer();
  std::unique_ptr<Actor> make_atomic_writer();
  std::unique_ptr<Actor> make_reader();

  World& world_;
  std::optional<QueueHistory> queue_;
  Shipping shipping_;
  std::vector<Role> roles_;
  std::map<std::string, std::function<bool(const History&)>> groups_;
  std::vector<Task> audits_;
};

}  // namespace runnel::sim
