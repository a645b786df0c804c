#pragma once

// A subscriber that waits for a broker holds up its own. This finds the waits that would close a
// circle, over any number of brokers, each of which is known by its address.
namespace runnel::pubsub::detail {

/// Marks this thread as working for a broker.
struct Inside {
  explicit Inside(const void* owner);
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside();

  [[nodiscard]] bool covers(const void* other) const {
    return broker == other || (outer != nullptr && outer->covers(other));
  }

  const void* broker;
  const Inside* outer;
};

/// Notes that this thread waits for a broker, unless that could never end.
class Waiting {
 public:
  explicit Waiting(const void* broker);
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();

  [[nodiscard]] bool would_deadlock() const { return would_deadlock_; }

 private:
  [[nodiscard]] bool leads_here(const void* broker) const;

  const void* awaited_;
  const Inside* held_up_;
  bool would_deadlock_ = false;
};

}  // namespace runnel::pubsub::detail
