#include <runnel/admin.h>

#include "python/src/bindings.h"
#include "stream/base/durability.h"
#include "stream/base/topic_settings.h"

namespace runnel::python {
namespace {

using namespace nb::literals;

void bind_infos(nb::module_& module) {
  Class<PartitionInfo>{module, "PartitionInfo"}
      .def_ro("index", &PartitionInfo::index)
      .def_ro("first_offset", &PartitionInfo::first_offset)
      .def_ro("end_offset", &PartitionInfo::end_offset)
      .plain()
      .def("__repr__", [](const PartitionInfo& partition) {
        return fmt::format("<PartitionInfo {}, offsets {} up to {}>", partition.index,
                           partition.first_offset, partition.end_offset);
      });
  Class<TopicInfo> topic_info{module, "TopicInfo"};
  for_each_topic_setting([&]<class Value, class Wire>(const TopicSetting<Value, Wire>& setting) {
    topic_info.def_prop_ro(setting.name, [value = setting.value](const TopicInfo& topic) {
      if constexpr (std::is_same_v<Value, Compression>) {
        return std::string{format_compression(topic.*value)};
      } else if constexpr (std::is_scalar_v<Value>) {
        return topic.*value;
      } else {
        return in_seconds(topic.*value);
      }
    });
  });
  topic_info.def_ro("name", &TopicInfo::name)
      .def_prop_ro("id", [](const TopicInfo& topic) { return topic.id.to_string(); })
      .def_prop_ro(
          "durability",
          [](const TopicInfo& topic) { return std::string{format_durability(topic.durability)}; })
      .def_ro("partitions", &TopicInfo::partitions)
      .def_prop_ro("records", &TopicInfo::records)
      .def_ro("bytes", &TopicInfo::bytes)
      .def_ro("cold_bytes", &TopicInfo::cold_bytes)
      .def_ro("open_writers", &TopicInfo::open_writers)
      .plain()
      .def("__repr__", [](const TopicInfo& topic) {
        return nb::str{"<TopicInfo {!r}, {} records>"}.format(topic.name, topic.records());
      });
  Class<GroupPartition>{module, "GroupPartition"}
      .def_ro("topic", &GroupPartition::topic)
      .def_ro("partition", &GroupPartition::partition)
      .def_prop_ro("position",
                   [](const GroupPartition& own) {
                     return own.has_position ? std::optional{own.position} : std::nullopt;
                   })
      .def_ro("end_offset", &GroupPartition::end_offset)
      .def_ro("lag", &GroupPartition::lag)
      .def_prop_ro("lag_seconds",
                   [](const GroupPartition& own) { return in_seconds(own.lag_time); })
      .def_prop_ro("member",
                   [](const GroupPartition& own) {
                     return own.member.empty() ? std::nullopt : std::optional{own.member};
                   })
      .def_ro("missed", &GroupPartition::missed);
  Class<GroupMember>{module, "GroupMember"}
      .def_prop_ro("id", [](const GroupMember& own) { return own.client.id; })
      .def_prop_ro("name", [](const GroupMember& own) { return own.client.name; })
      .def_prop_ro("host", [](const GroupMember& own) { return own.client.host; })
      .def_prop_ro("pid", [](const GroupMember& own) { return own.client.pid; })
      .def_prop_ro("user", [](const GroupMember& own) { return own.client.user; })
      .def_prop_ro("seconds_since_ack",
                   [](const GroupMember& own) { return in_seconds(own.since_ack); })
      .plain()
      .def("__repr__", [](const GroupMember& own) {
        return nb::str{"<GroupMember {} {!r}>"}.format(own.client.id, own.client.name);
      });
  Class<GroupInfo>{module, "GroupInfo"}
      .def_ro("name", &GroupInfo::name)
      .def_ro("members", &GroupInfo::members)
      .def_prop_ro("lag", &GroupInfo::lag)
      .def_prop_ro("lag_seconds",
                   [](const GroupInfo& group) { return in_seconds(group.lag_time()); })
      .def_prop_ro("missed", &GroupInfo::missed)
      .def_ro("readers", &GroupInfo::readers)
      .def_ro("partitions", &GroupInfo::partitions)
      .plain()
      .def("__repr__", [](const GroupInfo& group) {
        return nb::str{"<GroupInfo {!r}, lag {}>"}.format(group.name, group.lag());
      });
}

void bind_admin(nb::module_& module) {
  using Self = const Handle<Admin>&;
  const auto with_settings = [](auto method) {
    return [method](Self self, const std::string& name, const nb::kwargs& settings) {
      return ask(self, method, name, topic_settings_of(settings));
    };
  };
  auto admin = closing_class<Admin>(module, "Admin");
  bind_users(module, admin);
  admin.def("__init__", connect<Admin>, "broker"_a = nb::none(), "options"_a)
      .def("create_topic", with_settings(&Admin::create_topic), "name"_a, "settings"_a)
      .def("alter_topic", with_settings(&Admin::alter_topic), "name"_a, "settings"_a)
      .def("console_link", by_names(&Admin::console_link))
      .def("list_topics", by_names(&Admin::list_topics))
      .def("describe_topic", by_names(&Admin::describe_topic), "name"_a)
      .def("compact_topic", by_names(&Admin::compact_topic), "name"_a)
      .def("clean_topic", by_names(&Admin::clean_topic), "name"_a)
      .def("delete_topic", by_names(&Admin::delete_topic), "name"_a)
      .def("list_groups", by_names(&Admin::list_groups))
      .def("describe_group", by_names(&Admin::describe_group), "name"_a)
      .def("delete_group", by_names(&Admin::delete_group), "name"_a)
      .def("evict_member", by_names(&Admin::evict_member), "group"_a, "member"_a)
      .def("forget_topic", by_names(&Admin::forget_topic), "group"_a, "topic"_a)
      .def(
          "reset_group",
          [](Self self, const std::string& name, nb::handle to,
             const std::optional<std::string>& topic, std::optional<std::uint32_t> partition,
             bool event_time) {
            return ask(self, &Admin::reset_group, name, place_of(to, event_time),
                       GroupScope{topic, partition});
          },
          "name"_a, "to"_a = "start", "topic"_a = nb::none(), "partition"_a = nb::none(),
          "event_time"_a = false);
}

void start_broker(Handle<BrokerServer>* self, const std::optional<std::filesystem::path>& directory,
                  const std::string& listen, const nb::kwargs& keywords) {
  if (!directory && (listen != "127.0.0.1:0" || !keywords.empty()))
    throw Error{ErrorCode::invalid_argument,
                "a broker in memory picks its own port, and takes no options"};
  BrokerOptions options = broker_options_of(keywords);
  options.data_directory = directory.value_or("");
  options.listen = listen;
  new (self) Handle<BrokerServer>{interruptibly([directory, options] {
    return directory ? BrokerServer{options} : BrokerServer::in_memory();
  })};
}

}  // namespace

void bind_managing(nb::module_& module) {
  closing_class<BrokerServer>(module, "Broker")
      .def("__init__", start_broker, "data_directory"_a = nb::none(), "listen"_a = "127.0.0.1:0",
           "options"_a)
      .def_prop_ro("address",
                   [](const Handle<BrokerServer>& self) { return self.get().address(); });
  bind_infos(module);
  bind_admin(module);
}

}  // namespace runnel::python
