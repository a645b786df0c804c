#pragma once

#include <map>
#include <unordered_map>

#include "broker/log/context.h"

namespace runnel::broker {

/// The topics that exist, by name and by key. A Topic stays where it is until it is removed.
class Topics {
 public:
  explicit Topics(Context& context);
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
  void remove(const Topic& topic);

  /// Throws unknown_topic.
  Topic& named(const std::string& name);
  /// Throws topic_deleted.
  Topic& at(TopicKey key);
  Topic* find(TopicKey key);
  [[nodiscard]] bool exists(std::string_view name) const { return by_name_.contains(name); }
  std::unordered_map<TopicKey, Topic>& all() { return by_key_; }

  /// Visits the matching topics whose names come after `after`, in order, while it returns true.
  void for_each_match(std::string_view pattern, std::string_view after,
                      const std::function<bool(const Topic&)>& visit) const;
  /// Like describe(), but it may read the topic's history to make the count of records exact.
  [[nodiscard]] wire::TopicStateT report(const Topic& topic) const;
  [[nodiscard]] wire::TopicPageT page(const wire::ListTopicsT& request, const User& user) const;

 private:
  Topic& insert(Topic topic);

  Context& context_;
  std::unordered_map<TopicKey, Topic> by_key_;
  std::map<std::string_view, Topic*> by_name_;
  std::size_t partitions_ = 0;
};

/// Throws invalid_argument for one that is out of its range.
void check_settings(const wire::SettingsT& settings);
/// The topic's first offsets, each raised to its start. Throws if a start is past the end.
std::vector<Offset> raised_starts(const Topic& topic, std::span<const Offset> starts);
wire::TopicStateT describe(const Topic& topic);

}  // namespace runnel::broker
