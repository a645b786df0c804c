#pragma once

#include "producer/appender.h"
#include "producer/intake.h"

namespace runnel::producer {

/// One writer, from records to commits: it moves flushes from the intake to the appender, and
/// notifies the broker of each one that is stored. Only intake() is for other threads.
class Pipeline final : public Connection::Observer {
 public:
  /// Call it on the loop.
  static std::shared_ptr<Pipeline> start(EventLoop& loop, Connection& connection,
                                         Registration registration, const WriterOptions& options);

  Intake& intake() { return *intake_; }
  [[nodiscard]] const Registration& registration() const { return registration_; }

  /// Lets go of the segment's file, once all is committed.
  void finish(const Task& done) { appender_->write_closing_mark(done); }

  void on_connected() override;
  void on_push(wire::Message& message) override;

 private:
  Pipeline(Connection& connection, Registration registration, const WriterOptions& options);

  void advance();
  void notify_stored();
  void on_answer(Result<wire::CommittedT>& answer);
  void fail(const Error& error);

  Connection& connection_;
  const Registration registration_;
  const std::function<void(std::uint64_t)> on_commit_;
  std::weak_ptr<Pipeline> self_;
  std::unique_ptr<Intake> intake_;
  std::shared_ptr<Appender> appender_;
  /// One for each of the oldest flushes, which await the broker's answer.
  std::deque<Connection::RequestId> notified_;
  /// Grows with each refusal, which voids the notifications that were sent behind the refused one.
  std::uint64_t epoch_ = 0;
  std::uint64_t reported_ = 0;
};

/// Throws invalid_argument for options that make no sense.
void check_options(const WriterOptions& options);

}  // namespace runnel::producer
