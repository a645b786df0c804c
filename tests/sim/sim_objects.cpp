#include "tests/sim/sim_objects.h"

namespace runnel::sim {

class ObjectServer::Client final : public broker::ObjectStore {
 public:
  Client(ObjectServer& server, Owner process) : server_{server}, process_{std::move(process)} {}

  void run(Lane /*lane*/, Task work) override {
    server_.scheduler_.at(process_, up_to(server_.slowest), std::move(work));
  }

  void run_last(Task work) override { work(); }

  std::size_t get(const std::string& key, std::uint64_t first, std::span<char> bytes) override {
    request([] {});
    const auto found = server_.objects.find(key);
    if (found == server_.objects.end())
      throw make_error(ErrorCode::damaged, "its object {} is missing", key);
    return found->second.copy(bytes.data(), bytes.size(), std::min(first, found->second.size()));
  }

  void put(const std::string& key, std::string_view bytes) override {
    request([&server = server_, key, stored = received(bytes)] { server.objects[key] = stored; });
  }

  void remove(const std::string& key) override {
    request([&server = server_, key] { server.objects.erase(key); });
  }

  std::map<std::string, std::uint64_t> list(const std::string& prefix) override {
    request([] {});
    std::map<std::string, std::uint64_t> sizes;
    for (const auto& [key, bytes] : server_.objects) {
      if (key.starts_with(prefix)) sizes[key] = bytes.size();
    }
    return sizes;
  }

  std::string begin_upload(const std::string& key) override {
    // A retry after a lost answer begins another.
    if (one_in(10)) server_.uploads[{key, std::to_string(++server_.last_upload_)}];
    std::string id = std::to_string(++server_.last_upload_);
    request([&server = server_, key, id] { server.uploads[{key, id}]; });
    return id;
  }

  std::string put_part(const std::string& key, const std::string& upload, std::size_t number,
                       std::string_view bytes) override {
    if (!server_.uploads.contains({key, upload})) throw outage();
    request([&server = server_, name = std::pair{key, upload}, number, stored = received(bytes)] {
      if (server.uploads.contains(name)) server.uploads[name][number] = stored;
    });
    return std::to_string(number);
  }

  void complete_upload(const std::string& key, const std::string& upload,
                       std::span<const std::string> tags) override {
    request([&server = server_, key, upload, count = tags.size()] {
      const auto parts = server.uploads.extract({key, upload});
      if (!parts) return;
      std::string whole;
      for (std::size_t number = 1; number <= count; ++number) whole += parts.mapped().at(number);
      server.objects[key] = whole;
    });
  }

  void abort_uploads(const std::string& key) override {
    request([&server = server_, key] {
      std::erase_if(server.uploads, [&](const auto& entry) { return entry.first.first == key; });
    });
  }

 private:
  static Error outage() { return {ErrorCode::cold_store_unavailable, "the cold store is away"}; }

  [[nodiscard]] std::string received(std::string_view bytes) const {
    std::string stored{bytes};
    if (server_.garbles && server_.garbles()) stored[below(stored.size())] ^= 1;
    return stored;
  }

  void request(const Task& effect) {
    if (!process_->alive) throw outage();
    if (!server_.fails || !server_.fails()) return effect();
    if (one_in(2))
      server_.scheduler_.at(server_.life_, one_in(2) ? Duration{} : up_to(latest_effect), effect);
    throw outage();
  }

  ObjectServer& server_;
  Owner process_;
};

std::shared_ptr<broker::ObjectStore> ObjectServer::client_for(Owner process) {
  return std::make_shared<Client>(*this, std::move(process));
}

}  // namespace runnel::sim
