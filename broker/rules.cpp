#include "broker/rules.h"

#include <fmt/ranges.h>

#include "stream/base/names.h"
#include "stream/base/topic_settings.h"
#include "stream/protocol/bookmarks.h"
#include "stream/protocol/queue_messages.h"
#include "stream/protocol/user_messages.h"

namespace runnel::broker {
namespace {

using wire::Body;

class Rules {
 public:
  Rules(const User& user, Topics& topics, const Config& config)
      : user_{user}, topics_{topics}, config_{config} {}

  // It has no default, so a new message does not compile until it has a rule.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
  void check(const wire::Message& request) const {
    using enum Right;
    switch (request.type) {
      // These show only what the user may see, or touch only what its connection has.
      case Body::Ping:
      case Body::ListTopics:
      case Body::WatchTopics:
      case Body::ListGroups:
      case Body::DeregisterProducer:
      case Body::DeregisterConsumer:
      case Body::Fetch:
      case Body::RemovePattern:
      case Body::ConsoleLink:
      case Body::EndWait:
        return;

      case Body::DescribeTopic:
        return user_.require_any(On::topic, request.AsDescribeTopic()->name);
      case Body::CreateTopic:
        return create(*request.AsCreateTopic());
      case Body::AlterTopic:
        return user_.require(manage, On::topic, request.AsAlterTopic()->name);
      case Body::CompactTopic:
        return on_topic(manage, request.AsCompactTopic()->topic);
      case Body::CleanTopic:
        return on_topic(manage, request.AsCleanTopic()->topic);
      case Body::DeleteTopic:
        return on_topic(manage, request.AsDeleteTopic()->topic);

      case Body::RegisterProducer:
        return on_topic(write, request.AsRegisterProducer()->topic);
      case Body::OpenSegment:
        return on_topic(write, request.AsOpenSegment()->topic);
      case Body::Notify:
        for (const auto& flush : request.AsNotify()->flushes) on_topic(write, flush->topic);
        set_tags(*request.AsNotify());
        return moves(*request.AsNotify());

      case Body::Locate:
        return on_topic(read, request.AsLocate()->topic);
      case Body::FindBatches:
        return on_topic(read, request.AsFindBatches()->topic);
      case Body::RegisterConsumer:
        return subscribe(*request.AsRegisterConsumer());
      case Body::Ack:
        return moves(*request.AsAck());
      case Body::ClaimSubscriber:
        return join(request.AsClaimSubscriber()->release ? "" : request.AsClaimSubscriber()->name);
      case Body::AddPattern:
        if (const std::string& name = request.AsAddPattern()->pattern; !has_wildcard(name))
          user_.require(read, On::topic, name);
        return join(request.AsAddPattern()->group);

      case Body::DescribeGroup:
        return user_.require_any(On::group, request.AsDescribeGroup()->name);
      case Body::ResetGroup:
        return reset(*request.AsResetGroup());
      case Body::StorePositions:
        for (const auto& one : request.AsStorePositions()->positions) on_topic(read, one->topic);
        return user_.require(read, On::group, request.AsStorePositions()->group);
      case Body::DeleteGroup:
        return user_.require(manage, On::group, request.AsDeleteGroup()->name);

      case Body::OpenQueue:
        return user_.require(request.AsOpenQueue()->alters ? manage : write, On::topic,
                             items_of(*request.AsOpenQueue()));
      case Body::DescribeQueue:
        return user_.require_any(On::topic, items_of(*request.AsDescribeQueue()));
      case Body::ListItems:
        return user_.require_any(On::topic, items_of(*request.AsListItems()));
      case Body::TakeItems:
        return user_.require(read, On::topic, items_of(*request.AsTakeItems()));
      case Body::SettleItems:
        return user_.require(read, On::topic, items_of(*request.AsSettleItems()));
      case Body::Redrive:
        return user_.require(manage, On::topic, items_of(*request.AsRedrive()));
      case Body::ServeQueues:
      case Body::QueueCall:
      case Body::QueueAnswer:
        throw Error{
            ErrorCode::unsupported_version,
            "this broker cannot serve the queue client of Runnel 0.2.0: upgrade the client"};

      case Body::GetStats:
        return user_.require_monitor();
      case Body::EvictMember:
        return user_.require(manage, On::group, request.AsEvictMember()->group);
      case Body::ForgetTopic:
        return user_.require(manage, On::group, request.AsForgetTopic()->group);
      case Body::FindTags:
        return find_tags(*request.AsFindTags());
      case Body::ServeConsole:
      case Body::HoldGroup:
        return user_.require_admin("be a gateway");
      case Body::TakeMandate:
      case Body::TakeSnapshot:
      case Body::ReadSnapshot:
        return user_.require_admin("use the store's files");
      case Body::DescribeUser:
        if (request.AsDescribeUser()->name == user_.name && !request.AsDescribeUser()->watch)
          return;
        [[fallthrough]];
      case Body::ListUsers:
      case Body::AddUser:
      case Body::AlterUser:
      case Body::RotateToken:
      case Body::ChangeRights:
      case Body::DeleteUser:
        return user_.require_admin("manage users");

      // The relay takes these on a connection of its own, and only for segments that it permits.
      case Body::WriteSegment:
      case Body::SyncSegment:
      case Body::ReadSegment:
      case Body::AwaitSegment:
      case Body::ReleaseSegment:
      case Body::CloseSegment:
      // The handshake, answers and pushes.
      case Body::NONE:
      case Body::Hello:
      case Body::Challenge:
      case Body::Proof:
      case Body::Welcome:
      case Body::Done:
      case Body::Failure:
      case Body::TopicState:
      case Body::TopicPage:
      case Body::TopicAltered:
      case Body::Compacting:
      case Body::Segment:
      case Body::Sealed:
      case Body::Fenced:
      case Body::Committed:
      case Body::Tags:
      case Body::Mandate:
      case Body::MandateHolder:
      case Body::Located:
      case Body::Assignment:
      case Body::Notifications:
      case Body::WritersClosed:
      case Body::Cancelled:
      case Body::Group:
      case Body::GroupPage:
      case Body::Patterns:
      case Body::SnapshotPart:
      case Body::Stats:
      case Body::Transferred:
      case Body::User:
      case Body::UserPage:
      case Body::QueueState:
      case Body::TakenItems:
      case Body::Redriven:
      case Body::ItemPage:
        break;
    }
    throw make_error(ErrorCode::protocol, "{} is not a request", wire::EnumNameBody(request.type));
  }
#pragma GCC diagnostic pop

 private:
  // Keys are random, so that one stands for no topic tells nothing.
  void on_topic(Right right, std::uint64_t key) const {
    const Topic* const topic = topics_.find(TopicKey{key});
    if (topic == nullptr || user_.may(right, On::topic, topic->name)) return;
    throw user_.lacks(fmt::format("{} {}", format_right(right),
                                  user_.sees(On::topic, topic->name)
                                      ? format_subject(On::topic, topic->name)
                                      : "this topic"));
  }

  static bool is_bookmark(const std::string& tag) { return tag.starts_with(bookmark_prefix); }

  static bool is_dedup_id(const std::string& tag) { return tag.starts_with(queue::id_tag_prefix); }

  // A user's tags are a few bookmarks, or those of the items that it adds to a queue.
  void set_tags(const wire::NotifyT& request) const {
    if (request.tags.empty()) return;
    if (request.flushes.empty()) on_topic(Right::write, request.topic);
    const Topic* const topic =
        request.flushes.empty() ? nullptr : topics_.find(TopicKey{request.flushes[0]->topic});
    // The commit to a topic that has been deleted may be a repeat, which is answered as before.
    const bool adds_items = !request.flushes.empty() && !request.flushes[0]->extents.empty() &&
                            (topic == nullptr || topic->name.starts_with(queue_prefix));
    const std::size_t items = adds_items ? request.flushes[0]->extents[0].new_records() : 0;
    std::size_t bookmarks = 0;
    std::size_t ids = 0;
    std::size_t delays = 0;
    for (const auto& tag : request.tags) {
      if (tag->name == queue::delay_tag_name) ++delays;
      if (tag->is_checked && is_bookmark(tag->name)) ++bookmarks;
      if (tag->is_checked && is_dedup_id(tag->name) && tag->replaces.empty() &&
          tag->life_s == queue::limits::dedup_id_life.count())
        ++ids;
    }
    if (bookmarks + ids + delays < request.tags.size() || bookmarks > max_bookmarks_per_commit ||
        std::max(ids, delays) > items)
      user_.require_admin("be a gateway");
  }

  void find_tags(const wire::FindTagsT& request) const {
    const bool asks_for_a_bookmark = request.names.size() == 1 && is_bookmark(request.names[0]);
    const bool asks_for_ids = !request.names.empty() &&
                              request.names.size() <= queue::limits::items_per_add &&
                              std::ranges::all_of(request.names, is_dedup_id);
    if (request.writer != 0 || !(asks_for_a_bookmark || asks_for_ids))
      user_.require_admin("be a gateway");
    on_topic(Right::write, request.topic);
  }

  template <class Request>
  static std::string items_of(const Request& request) {
    return std::string{queue_prefix} + request.queue;
  }

  void join(const std::string& group) const {
    if (!group.empty()) user_.require(Right::read, On::group, group);
  }

  void subscribe(const wire::RegisterConsumerT& request) const {
    if (request.opens_files) user_.require_admin("open a topic's files");
    join(request.group);
    try {
      if (request.start) on_topic(Right::read, request.start->topic);
    } catch (const Error& denial) {
      throw Error{request.by_pattern ? ErrorCode::unknown_topic : denial.code(), denial.what()};
    }
  }

  template <class Request>
  void moves(const Request& request) const {
    if (!request.moves.empty()) user_.require(Right::read, On::group, request.group);
    for (const wire::Move& move : request.moves) on_topic(Right::read, move.topic());
  }

  // A writer names no more than its layout, and cannot get round a broker that makes no topics.
  void create(const wire::CreateTopicT& request) const {
    if (request.creation == wire::Creation::AskedFor || !request.note.empty())
      return user_.require(Right::manage, On::topic, request.name);
    user_.require(Right::write, On::topic, request.name);
    bool needs_more = request.creation != wire::Creation::OnFirstUse && !config_.auto_create &&
                      !topics_.exists(request.name);
    wire::SettingsT beyond_layout = request.settings ? *request.settings : wire::SettingsT{};
    beyond_layout.segment_bytes = {};
    for_each_topic_setting(
        [&](const auto& setting) { needs_more = needs_more || (beyond_layout.*setting.sent); });
    if (needs_more) user_.require(Right::manage, On::topic, request.name);
  }

  // A position can hold back a topic's retention.
  void reset(const wire::ResetGroupT& request) const {
    if (!user_.may(Right::write, On::group, request.name))
      user_.require(Right::manage, On::group, request.name);
    for (const auto& target : request.targets) {
      const Topic* const topic = topics_.find(TopicKey{target->topic});
      if (topic != nullptr && !user_.may(Right::manage, On::topic, topic->name))
        on_topic(Right::read, target->topic);
    }
  }

  const User& user_;
  Topics& topics_;
  const Config& config_;
};

std::string rights_change(const wire::ChangeRightsT& request) {
  std::vector<std::string> parts;
  for (const bool granted : {true, false}) {
    for (const auto& sent : granted ? request.granted : request.revoked) {
      const auto [right, on, pattern] = from_wire(*sent);
      parts.push_back(fmt::format("{} {} on {}", granted ? "granted" : "revoked",
                                  format_right(right), format_subject(on, pattern)));
    }
  }
  return fmt::format("changed the rights of user {}: {}", quote(request.name),
                     fmt::join(parts, ", "));
}

}  // namespace

void authorize(const User& user, const wire::Message& request, Topics& topics,
               const Config& config) {
  Rules{user, topics, config}.check(request);
}

std::string change_in(const wire::Message& request, Topics& topics) {
  const auto name_of = [&](std::uint64_t key) {
    const Topic* const topic = topics.find(TopicKey{key});
    return quote(topic != nullptr ? topic->name : "");
  };
  switch (request.type) {
    case Body::CreateTopic:
      return "made topic " + quote(request.AsCreateTopic()->name);
    case Body::AlterTopic:
      return "altered topic " + quote(request.AsAlterTopic()->name);
    case Body::CleanTopic:
      return "cleaned topic " + name_of(request.AsCleanTopic()->topic);
    case Body::DeleteTopic:
      return "deleted topic " + name_of(request.AsDeleteTopic()->topic);
    case Body::DeleteGroup:
      return "deleted group " + quote(request.AsDeleteGroup()->name);
    case Body::EvictMember:
      return fmt::format("evicted member {:016x} from group {}", request.AsEvictMember()->member,
                         quote(request.AsEvictMember()->group));
    case Body::ForgetTopic:
      return fmt::format("made group {} forget topic {}", quote(request.AsForgetTopic()->group),
                         name_of(request.AsForgetTopic()->topic));
    case Body::AddUser:
      return "made user " + quote(request.AsAddUser()->name);
    case Body::AlterUser:
      return "changed the limits of user " + quote(request.AsAlterUser()->name);
    case Body::RotateToken:
      return "gave a new token to user " + quote(request.AsRotateToken()->name);
    case Body::ChangeRights:
      return rights_change(*request.AsChangeRights());
    case Body::DeleteUser:
      return "deleted user " + quote(request.AsDeleteUser()->name);
    default:
      return {};
  }
}

}  // namespace runnel::broker
