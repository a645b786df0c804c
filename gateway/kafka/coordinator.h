#pragma once

#include <map>
#include <set>

#include "format/wire.h"
#include "gateway/kafka/wire/group_messages.h"
#include "stream/io/event_loop.h"

namespace runnel::kafka {

/// The members of Kafka's groups, in which one member assigns the partitions. It does no I/O and
/// stores nothing, so after a restart all members join anew. A callback must not call it.
class Coordinator {
 public:
  struct Client {
    std::string id;
    std::string host;
    /// The client can be told to join again with an id. A first join whose answer is lost then
    /// leaves no member behind.
    bool takes_an_id_first = false;
    std::string user{};
    /// The id under which it was a member until the coordinator no longer knew it, or empty.
    std::string former{};
  };
  using Joined = std::function<void(JoinGroup::Response)>;
  using Synced = std::function<void(SyncGroup::Response)>;
  /// Is called with the hold_of() a group whenever its members may have changed.
  using Counted = std::function<void(wire::HoldGroupT hold)>;

  explicit Coordinator(Counted counted) : counted_{std::move(counted)} {}

  // These two call back exactly once, at once or later.
  void join(const JoinGroup& request, const Client& client, Instant now, const Joined& done);
  void sync(const SyncGroup& request, Instant now, const Synced& done);

  Code heartbeat(const Heartbeat& request, Instant now);
  Code leave(const std::string& name, const LeaveGroup::Member& leaving, Instant now);
  /// Whether these positions may be stored now.
  Code check_commit(const OffsetCommit& request, Instant now);
  /// The client has asked for the first offsets of these topics. A member does that when it is
  /// going to read them from the start, so retention must wait for it.
  void note_starts(const Client& client, const std::set<std::string>& topics);
  /// Drops silent members, and ends rebalances that have taken too long.
  void tick(Instant now);
  /// Answers all who wait, forgets everyone, and lets nobody join any more.
  void close();

  [[nodiscard]] bool is_of_consumers(const std::string& name) const;
  /// The message that tells the broker of the group's members.
  [[nodiscard]] wire::HoldGroupT hold_of(const std::string& name) const;
  /// The number by which the broker knows a member.
  static std::uint64_t number_of(const std::string& member);
  /// Nothing if it has no members.
  [[nodiscard]] std::optional<DescribeGroups::Group> describe(const std::string& name) const;
  void count_all() const;

 private:
  enum class State : std::uint8_t { joining, syncing, stable };
  struct Member {
    NullableText instance;
    Client client;
    Duration session_timeout{};
    Duration rebalance_timeout{};
    std::vector<NamedBytes> protocols;
    /// The topics that it subscribes to or was assigned, each with whether it has asked for the
    /// first offsets.
    std::map<std::string, bool> topics;
    Bytes assignment;
    Instant heard_at;
    /// Each is set while the member waits for the answer to that request.
    Joined joined;
    Synced synced;

    [[nodiscard]] const NamedBytes* find(const std::string& protocol) const;
    [[nodiscard]] std::size_t bytes() const;
    void add_topic(const std::string& topic, bool from_start);
    void read_subscription();
    void turn_away(Code why);
  };
  struct Group {
    State state = State::stable;
    std::int32_t generation = 0;
    std::string protocol_type;
    std::string protocol;
    std::string leader;
    std::map<std::string, Member> members;
    /// When the current round of joining or of syncing is cut short.
    Instant deadline;

    /// The id of the member that is this instance, or empty.
    [[nodiscard]] std::string id_of(const NullableText& instance) const;
    [[nodiscard]] Code check(const std::string& id, const NullableText& instance) const;
    [[nodiscard]] bool suits(const JoinGroup& request, const std::string& but_for) const;
    [[nodiscard]] JoinGroup::Response result_for(const std::string& id) const;
    [[nodiscard]] std::string choose_protocol() const;
    [[nodiscard]] std::vector<std::unique_ptr<wire::InterestT>> interests() const;
    [[nodiscard]] Duration longest_session() const;
    void set_deadline(Instant now);
    void rebalance(Instant now);
    void end_joining(Instant now);
    void remove(const std::string& id, Instant now);
    void expire(Instant now);
  };

  [[nodiscard]] std::size_t members_of(const std::string& name) const;
  [[nodiscard]] Code objection_to(const JoinGroup& request, const Group& group) const;
  void admit(Group& group, const JoinGroup& request, const Client& client, Instant now,
             const Joined& done);
  /// Checks the request's member and generation, and renews the member's session if both are
  /// current.
  template <class Request>
  Code hear(const Request& request, Instant now);
  /// Tells the broker of the group's members. `has_left` says that a member has left on purpose,
  /// and so will not return.
  void changed(const std::string& name, bool has_left = false);

  Counted counted_;
  std::map<std::string, Group> groups_;
  /// The ids that were handed out for a second join, each with the time until which it can be used.
  std::map<std::string, Instant> promised_;
  /// The memory that all groups take. It is counted afresh at each tick, and only raised in
  /// between.
  std::size_t bytes_ = 0;
  std::optional<Instant> last_tick_;
  /// Until then, a member's silence may be due to a pause of this process.
  Instant excused_until_;
  bool is_closed_ = false;
};

}  // namespace runnel::kafka
