#pragma once

#include <runnel/kafka_gateway.h>

#include "gateway/kafka/batch_cache.h"
#include "gateway/kafka/coordinator.h"
#include "gateway/kafka/topic_cache.h"
#include "gateway/kafka/wire/messages.h"
#include "gateway/net/visitors.h"

namespace runnel::gateway {
class Transport;
}

// What the handlers of requests work with.
namespace runnel::kafka {

struct Settings {
  KafkaOptions options;
  /// The id that clients know the store by.
  std::string cluster;
  /// The budgets for answers, and for requests that are arriving.
  std::size_t memory_bytes = async::Clients::usual_memory_bytes;
  std::size_t upload_bytes = 256_MiB;
};

/// What all connections share.
struct Services {
  Services(Connection& connection, const Settings& settings);

  const KafkaOptions options;
  async::Clients clients;
  gateway::Visitors visitors;
  TopicCache topics{clients};
  BatchCache batches{clients};
  Coordinator coordinator;
  std::string cluster;
  /// Held while a topic is made or altered, since that takes several requests to the broker.
  async::Mutex managing;
  /// Requests that are still arriving have a budget of their own, so that slow ones cannot use up
  /// the memory for fetches.
  async::MemoryBudget uploads;
  std::shared_ptr<BufferPool> frames = std::make_shared<BufferPool>(8_MiB);

  /// The records that have been taken and are not committed yet.
  struct Intake {
    std::size_t bytes = 0;
    async::WaitList room;
    /// The room into which one compressed batch at a time is unpacked.
    Buffer unpacked;
  } intake;
};

/// How one part of a request has ended.
struct Status {
  Code code = Code::none;
  NullableText message{};
};

/// The codes of Kafka's for those errors of Runnel's whose meaning depends on the kind of request.
struct Meanings {
  Code access_denied = Code::topic_authorization_failed;
  Code invalid_name = Code::invalid_topic;
  Code invalid_argument = Code::invalid_request;
  Code conflict = Code::policy_violation;
  Code damaged = Code::storage_error;
  Code unavailable = Code::request_timed_out;
};
inline constexpr Meanings about_a_topic;
inline constexpr Meanings about_a_group{.access_denied = Code::group_authorization_failed,
                                        .invalid_name = Code::invalid_group_id,
                                        .conflict = Code::non_empty_group,
                                        .unavailable = Code::coordinator_not_available};

Status status_of(const Error& error, const Meanings& meanings);

/// A connection whose user is known. It is closed if that user loses its token.
class Requester final : public gateway::Visitor {
 public:
  /// Throws Refusal unless the user may come in.
  Requester(Services& all, gateway::Transport& connection, gateway::Credential credential);

  /// Runs `work`, and turns what it throws into a status.
  Async<Status> attempt(Async<> work, const Meanings& meanings);
  /// The status for the exception that is being handled. Runnel's errors are logged too, since
  /// Kafka's code loses their cause.
  Status current_status(const Meanings& meanings);
  /// Waits until the user is within its bytes a second, the deadline comes, or the connection is
  /// closing.
  Async<> keep_pace(Instant deadline);
  /// The address that clients are to use.
  [[nodiscard]] Address advertised() const;
  [[nodiscard]] std::int32_t node() const;
  /// The names under which the coordinator knows this connection.
  [[nodiscard]] Coordinator::Client as_client() const;
  /// Returns `verdict`. If that says that the member is unknown, its id is kept, so that the next
  /// join on this connection can name whom it succeeds.
  Code note_verdict(const std::string& member, Code verdict);

  Services& services;
  gateway::Transport& transport;
  /// Asks the broker with this user's rights.
  async::Admin admin;
  /// The header of the request that is being served.
  RequestHeader header;
  /// A request with many parts gives way between them.
  async::Turn turn{loop()};
  bool is_java = false;
  /// By topic and partition: the lowest sequence that has failed since the last commit.
  std::map<std::pair<std::string, std::int32_t>, std::int32_t> failed_sequences;

 private:
  void on_change_of_user() override;

  std::string forgotten_member_;
};

inline constexpr std::string_view no_transactions = "Runnel does not offer Kafka's transactions";

/// The answer to a Produce, which is sent once all of its batches are committed or have failed.
struct PendingAnswer {
  RequestHeader header;
  Produce::Response response;
  bool is_wanted = true;
  std::size_t partitions = 0;
  std::size_t uncommitted = 0;
  async::WaitList committed;
};

/// Hands the batches to their writers. It does not wait for the commits, so that the next request
/// can share them.
Async<std::shared_ptr<PendingAnswer>> take(Requester& requester, const Produce& request);

Async<InitProducerId::Response> answer(Requester& requester, const InitProducerId& request);
Async<Fetch::Response> answer(Requester& requester, const Fetch& request);
Async<ListOffsets::Response> answer(Requester& requester, const ListOffsets& request);

Async<Metadata::Response> answer(Requester& requester, const Metadata& request);
Async<CreateTopics::Response> answer(Requester& requester, const CreateTopics& request);
Async<DeleteTopics::Response> answer(Requester& requester, const DeleteTopics& request);
Async<CreatePartitions::Response> answer(Requester& requester, const CreatePartitions& request);
Async<DeleteRecords::Response> answer(Requester& requester, const DeleteRecords& request);

Async<DescribeConfigs::Response> answer(Requester& requester, const DescribeConfigs& request);
Async<AlterConfigs::Response> answer(Requester& requester, const AlterConfigs& request);
Async<IncrementalAlterConfigs::Response> answer(Requester& requester,
                                                const IncrementalAlterConfigs& request);

Async<FindCoordinator::Response> answer(Requester& requester, const FindCoordinator& request);
Async<JoinGroup::Response> answer(Requester& requester, const JoinGroup& request);
Async<SyncGroup::Response> answer(Requester& requester, const SyncGroup& request);
Async<Heartbeat::Response> answer(Requester& requester, const Heartbeat& request);
Async<LeaveGroup::Response> answer(Requester& requester, const LeaveGroup& request);
Async<ListGroups::Response> answer(Requester& requester, const ListGroups& request);
Async<DescribeGroups::Response> answer(Requester& requester, const DescribeGroups& request);
Async<DeleteGroups::Response> answer(Requester& requester, const DeleteGroups& request);

Async<OffsetCommit::Response> answer(Requester& requester, const OffsetCommit& request);
Async<OffsetFetch::Response> answer(Requester& requester, const OffsetFetch& request);
Async<OffsetDelete::Response> answer(Requester& requester, const OffsetDelete& request);

/// Says why the user may not use the group, if that is so. Without a `right`, any right on the
/// group will do.
Status check_group(Requester& requester, const std::string& name, std::optional<Right> right);

}  // namespace runnel::kafka
