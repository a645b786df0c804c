#include "stream/protocol/connection.h"

namespace runnel {

void Connection::deregister(const wire::DeregisterProducerT& request,
                            const std::function<void(const Result<>&)>& tried) {
  call(request, [this, request, tried](const Result<wire::DoneT>& answer) {
    if (!answer && (!connected() || answer.error().outcome() == Outcome::unknown))
      unanswered_farewells_.push_back(request);
    if (tried) tried(without_value(answer));
  });
}

void Connection::on_admitted() {
  const bool is_direct = info().access == Access::direct;
  if (line_for_files_ != nullptr) {
    line_for_files_->follow(*this);
  } else if (!is_direct || info().has_cold_store) {
    auto line = std::make_unique<Channel>(*this, ForFiles{});
    line_for_files_ = line.get();
    relay_ = relayed_segments(std::move(line));
  }
  segments_ =
      is_direct ? direct_segments(loop(), info().data_directory, info().shared_file_system, relay_)
                : relay_;
  for (const auto& request : std::exchange(unanswered_farewells_, {})) deregister(request);
}

}  // namespace runnel
