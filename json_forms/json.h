#pragma once

#include <runnel/group.h>
#include <runnel/queue_types.h>
#include <runnel/records.h>
#include <runnel/topic.h>
#include <runnel/user.h>

#include <boost/json/value.hpp>

// The JSON forms that the HTTP API and the command line share.
namespace runnel::json_forms {

/// Sets `name` to `bytes`, or `name`_base64 if they are not UTF-8. Absent ones are null.
void set_bytes(boost::json::object& object, std::string_view name, std::string_view bytes);

/// RFC 3339, in UTC.
std::string format_time(Timestamp time);
/// RFC 3339, also with a space for the T or as a date alone. With no zone it is UTC. Returns
/// nothing for text that does not look like a time. One that is centuries away is brought nearer.
std::optional<Timestamp> parse_time(std::string_view text);
/// The same, but exact. Throws invalid_argument for a time that a record cannot have.
std::optional<Timestamp> parse_event_time(std::string_view text);

/// Sets the fields that a record and a queue's item have in common.
void set_content(boost::json::object& object, std::optional<std::string_view> key,
                 std::string_view value, HeadersView headers);

/// The fields of a record but for its content.
boost::json::object place_of(const RecordView& record);
boost::json::value to_json(const RecordView& record);
boost::json::value to_json(const TopicInfo& topic);
boost::json::value to_json(const GroupInfo& group);
/// Null if the group has none there.
boost::json::value position_of(const GroupPartition& partition);
boost::json::value to_json(const ClientInfo& client);
boost::json::value to_json(const QueueInfo& queue);
boost::json::value to_json(const ListedItem& item);
boost::json::value to_json(const UserInfo& user);

}  // namespace runnel::json_forms
