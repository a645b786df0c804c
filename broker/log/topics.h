#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "broker/log/context.h"

namespace runnel::broker {

enum class TopicChange : std::uint8_t {
  created,
  /// It has a new flush. This is on the path of each commit, so a listener must be quick.
  flushed,
  /// It has other settings, or more partitions.
  altered,
  /// Commit times that lay in the future have been lowered.
  times_corrected,
  /// A writer has gone or has lost a segment, or a mandate has begun or ended.
  writers_changed,
  /// A group has moved or come or gone.
  positions_moved,
  starts_raised,
  floor_raised,
  /// A copy has taken the place of some flushes.
  rewritten,
  /// `is_being_copied` has ended, with or without a result.
  copy_ended,
  cold_bytes_changed,
  /// It is removed right after its listeners have run.
  deleting,
};

/// The topics that exist, by name and by key, and the news of their changes. A Topic stays where
/// it is until it is removed.
class Topics {
 public:
  explicit Topics(Context& context);

  using Listener = std::function<void(Topic&)>;
  /// There is no way to stop listening, so this is for parts that live as long as the store.
  void on(std::initializer_list<TopicChange> changes, const Listener& listener);
  /// Whoever changes a topic calls this, in the same transaction.
  void publish(TopicChange change, Topic& topic) {
    for (const Listener& listener : listeners_.at(raw(change))) listener(topic);
  }

  /// While one lives, each topic that is looked up first takes in what its exclusive writer has
  /// committed under a mandate. So its end covers every commit that returned before the request
  /// came.
  class CatchingUp {
   public:
    explicit CatchingUp(Topics& topics) : topics_{topics} {
      topics_.request_ = ++topics_.requests_;
    }
    CatchingUp(const CatchingUp&) = delete;
    CatchingUp& operator=(const CatchingUp&) = delete;
    ~CatchingUp() { topics_.request_ = 0; }

   private:
    Topics& topics_;
  };
  void catch_up_with(std::function<Result<>(Topic&)> take_in) { take_in_ = std::move(take_in); }

  /// Reads all flushes of the topics that may have holes and have not counted them, once.
  void count_holes_of_older_formats();

  /// Returns the existing topic if `settings` do not contradict it.
  Topic& create(const std::string& name, const wire::SettingsT& settings, bool on_first_use,
                const std::string& note);
  /// Throws if others have no room for so many more partitions of the topic.
  using CheckRoom = std::function<void(const Topic&, std::uint32_t added)>;
  Topic& alter(const std::string& name, const wire::SettingsT& settings, const std::string& note,
               const CheckRoom& check_room);
  /// The records before these offsets count as deleted from now on.
  void set_starts(Topic& topic, std::vector<Offset> starts);
  void remove(Topic& topic);

  /// Throws unknown_topic, or why it cannot catch up.
  Topic& named(const std::string& name);
  /// Throws topic_deleted, or why it cannot catch up.
  Topic& at(TopicKey key);
  /// Null if it was deleted. Like the listings, it gives a topic that cannot catch up as it is.
  Topic* find(TopicKey key);
  [[nodiscard]] bool exists(std::string_view name) const { return by_name_.contains(name); }
  std::unordered_map<TopicKey, Topic>& all() { return by_key_; }

  /// Visits the matching topics whose names come after `after`, in order, while it returns true.
  void for_each_match(std::string_view pattern, std::string_view after,
                      const std::function<bool(const Topic&)>& visit);
  /// Like describe(), but it may read the topic's history to make the count of records exact.
  [[nodiscard]] wire::TopicStateT report(const Topic& topic) const;
  [[nodiscard]] wire::TopicPageT page(const wire::ListTopicsT& request, const User& user);

 private:
  Topic& insert(Topic topic);
  Result<> catch_up(Topic& topic);

  Context& context_;
  std::unordered_map<TopicKey, Topic> by_key_;
  std::map<std::string_view, Topic*> by_name_;
  std::size_t partitions_ = 0;
  std::array<std::vector<Listener>, raw(TopicChange::deleting) + 1> listeners_;
  std::function<Result<>(Topic&)> take_in_;
  std::uint64_t requests_ = 0;
  /// The number of the request that is catching up, or 0.
  std::uint64_t request_ = 0;
};

/// Throws invalid_argument for one that is out of its range.
void check_settings(const wire::SettingsT& settings);
/// The topic's first offsets, each raised to its start. Throws if a start is past the end.
std::vector<Offset> raised_starts(const Topic& topic, std::span<const Offset> starts);
wire::TopicStateT describe(const Topic& topic);

}  // namespace runnel::broker
