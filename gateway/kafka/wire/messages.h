#pragma once

#include "gateway/kafka/wire/group_messages.h"
#include "gateway/kafka/wire/record_messages.h"
#include "gateway/kafka/wire/session_messages.h"
#include "gateway/kafka/wire/topic_messages.h"

namespace runnel::kafka {

/// The one list of what is served. `visit` gets the type of each request as a template argument.
template <class Visit>
void for_each_request(const Visit& visit) {
  [&]<class... Requests>(std::tuple<Requests...>*) {
    (visit.template operator()<Requests>(), ...);
  }(static_cast<
      std::tuple<Produce, Fetch, ListOffsets, Metadata, OffsetCommit, OffsetFetch, FindCoordinator,
                 JoinGroup, Heartbeat, LeaveGroup, SyncGroup, DescribeGroups, ListGroups,
                 SaslHandshake, ApiVersions, CreateTopics, DeleteTopics, DeleteRecords,
                 InitProducerId, DescribeConfigs, AlterConfigs, SaslAuthenticate, CreatePartitions,
                 DeleteGroups, IncrementalAlterConfigs, OffsetDelete>*>(nullptr));
}

}  // namespace runnel::kafka
