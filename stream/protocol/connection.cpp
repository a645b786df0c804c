#include "stream/protocol/connection.h"

namespace runnel {

void Connection::deregister(const wire::DeregisterProducerT& request,
                            const std::function<void(const MaybeError&)>& tried) {
  call(request, [this, request, tried](const Result<wire::DoneT>& answer) {
    const Error* const error = answer.error();
    if (error != nullptr && (!connected() || error->outcome() == Outcome::unknown))
      unanswered_farewells_.push_back(request);
    if (tried) tried(answer.status());
  });
}

void Connection::on_admitted() {
  if (info().access == Access::direct) {
    segments_ = direct_segments(loop(), info().data_directory, info().shared_file_system);
  } else if (line_for_files_ == nullptr) {
    auto line = std::make_unique<Channel>(*this, ForFiles{});
    line_for_files_ = line.get();
    segments_ = relayed_segments(std::move(line));
  } else {
    line_for_files_->follow(*this);
  }
  for (const auto& request : std::exchange(unanswered_farewells_, {})) deregister(request);
}

}  // namespace runnel
