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
    /// It can be told to come back with an id, so that a join whose answer is lost leaves no
    /// member.
    bool takes_an_id_first = false;
    std::string user{};
    /// The id under which it was a member until the coordinator no longer knew it, or empty.
    std::string former{};
  };
  using Joined = std::function<void(JoinGroup::Response)>;
  using Synced = std::function<void(SyncGroup::Response)>;
  /// Gets the hold_of() a group whose members may have changed.
  using Counted = std::function<void(wire::HoldGroupT hold)>;

  explicit Coordinator(Counted counted) : counted_{std::move(counted)} {}

  // These two call back exactly once, at once or later.
  void join(const JoinGroup& request, const Client& client, Instant now, const Joined& done);
  void sync(const SyncGroup& request, Instant now, const Synced& done);

  Code heartbeat(const Heartbeat& request, Instant now);
  Code leave(const std::string& name, const LeaveGroup::Member& leaving, Instant now);
  /// Whether these positions may be stored now.
  Code check_commit(const OffsetCommit& request, Instant now);
  /// The client has asked where these topics start, as a member does that is to read all of them.
  void note_starts(const Client& client, const std::set<std::string>& topics);
  /// Drops silent members, and ends rebalances that have taken too long.
  void tick(Instant now);
  /// Answers all who wait, forgets everyone, and lets nobody join any more.
  void close();

  [[nodiscard]] std::size_t members_of(const std::string& name) const;
  [[nodiscard]] bool is_of_consumers(const std::string& name) const;
  /// What tells the broker of the group's members.
  [[nodiscard]] wire::HoldGroupT hold_of(const std::string& name) const;
  /// What the broker knows a member by.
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
    /// Those that it subscribes to or was assigned, each with whether it has asked for its start.
    std::map<std::string, bool> topics;
    Bytes assignment;
    Instant heard_at;
    /// Set while it waits.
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
    /// Of joining or of syncing.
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

  [[nodiscard]] Code objection_to(const JoinGroup& request, const Group& group) const;
  void admit(Group& group, const JoinGroup& request, const Client& client, Instant now,
             const Joined& done);
  /// Counts it as heard from, if it is of the group's current generation.
  template <class Request>
  Code hear(const Request& request, Instant now);
  /// With `has_left`, whoever is gone from the group has said so.
  void changed(const std::string& name, bool has_left = false);

  Counted counted_;
  std::map<std::string, Group> groups_;
  /// Ids that were handed out, until when they can be used.
  std::map<std::string, Instant> promised_;
  /// Counted at each tick, and raised in between.
  std::size_t bytes_ = 0;
  std::optional<Instant> last_tick_;
  /// Until then, a member's silence may be due to a pause of this process.
  Instant excused_until_;
  bool is_closed_ = false;
};

}  // namespace runnel::kafka
