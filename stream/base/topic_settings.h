#pragma once

#include <runnel/topic.h>
#include <runnel/units.h>

#include "format/wire.h"
#include "stream/base/compression.h"

namespace runnel {

/// A topic's setting that can be altered: a size, a time, a switch or a codec.
template <class T, class Wire>
struct TopicSetting {
  using Value = T;

  std::optional<T> TopicSettings::* wanted;
  T TopicRules::* value;
  std::optional<Wire> wire::SettingsT::* sent;
  /// In C++ and Python.
  const char* name;
  /// In JSON and in the catalog, where a time is in milliseconds.
  const char* stored_name;
  const char* flag;
  /// For messages.
  std::string_view title;
  const char* help;
  /// The range of its number. Where that has 0, 0 is off.
  std::uint64_t least = 0;
  std::uint64_t most = UINT64_MAX;

  static Wire to_number(T given) {
    if constexpr (std::is_scalar_v<T>) {
      return static_cast<Wire>(given);
    } else {
      return given.count();
    }
  }
  static T from_number(std::uint64_t number) { return T(number); }
};

/// The one list of them. The wire, the catalog, the broker's checks, JSON, the command line and
/// Python all go by it.
template <class Visit>
void for_each_topic_setting(const Visit& visit) {
  using Size = TopicSetting<std::uint64_t, std::uint64_t>;
  using Time = TopicSetting<std::chrono::milliseconds, std::uint64_t>;
  using Switch = TopicSetting<bool, bool>;
  using Codec = TopicSetting<Compression, std::uint8_t>;
  constexpr std::uint64_t century = std::chrono::milliseconds{std::chrono::years{100}}.count();
#define RUNNEL_SETTING(name, stored_name) \
  &TopicSettings::name, &TopicRules::name, &wire::SettingsT::stored_name, #name, #stored_name

  visit(Size{RUNNEL_SETTING(segment_bytes, segment_bytes), "--segment-size",
             "segment size in bytes", "Where segment files roll (default: 1GiB)", 4_KiB, 1024_GiB});
  visit(Size{RUNNEL_SETTING(retain_bytes, retain_bytes), "--retain-bytes", "retention in bytes",
             "Keep about this much, and delete what is older"});
  visit(Time{RUNNEL_SETTING(retain_age, retain_ms), "--retain-age", "retention age in milliseconds",
             "Delete records this long after their commit", 0, century});
  visit(Switch{RUNNEL_SETTING(retain_until_acked, retain_until_acked), "--retain-until-acked",
               "retention until acked", "Delete what every group has acked"});
  visit(Codec{RUNNEL_SETTING(compression, compression), "--compression", "compression",
              "none (default), lz4 or zstd", 0, compression_names.size() - 1});
  visit(Switch{RUNNEL_SETTING(compact, compact), "--compact", "compaction",
               "Keep only the latest record of each key"});
  visit(Time{RUNNEL_SETTING(tombstone_age, tombstone_ms), "--tombstone-age",
             "tombstone age in milliseconds",
             "How long a tombstone stays after compaction (default: 1d)", 1, century});
  visit(Time{RUNNEL_SETTING(cold_after, cold_after_ms), "--cold-after",
             "age for the cold store in milliseconds",
             "Move records to the cold store this long after their commit", 0, century});
  visit(Time{RUNNEL_SETTING(compact_after, compact_after_ms), "--compact-after",
             "age for compaction in milliseconds",
             "Compaction leaves records alone until they are this old (default: 1h)", 0, century});
#undef RUNNEL_SETTING
}

}  // namespace runnel
