#include <runnel/admin.h>

#include "stream/client.h"

namespace runnel {

Admin::Admin(std::string_view broker, const ClientOptions& options)
    : client_{std::make_shared<Client>(broker, options)} {}

TopicInfo Admin::create_topic(std::string_view name, const TopicSettings& settings) {
  return client_->create_topic(name, settings).info;
}

std::vector<TopicInfo> Admin::list_topics() {
  std::vector<TopicInfo> topics;
  while (true) {
    const auto page = client_->request<wire::TopicPageT>(
        wire::ListTopicsT{.after = topics.empty() ? "" : topics.back().name});
    if (page.topics.empty()) return topics;
    for (const auto& topic : page.topics) topics.push_back(from_wire(*topic).info);
  }
}

TopicInfo Admin::describe_topic(std::string_view name) { return client_->find_topic(name).info; }

// These go by key, so that a request that is resent cannot hit a new topic of the same name.

void Admin::clean_topic(std::string_view name) {
  client_->request(wire::CleanTopicT{.topic = client_->find_topic(name).key});
}

void Admin::delete_topic(std::string_view name) {
  client_->request(wire::DeleteTopicT{.topic = client_->find_topic(name).key});
}

}  // namespace runnel
